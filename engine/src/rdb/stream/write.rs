//! Writes a stream in the oldest revision that holds it, a piece at a time.
//!
//! A stream is a sequence of parts, none larger than a chunk. A piece skips the parts that have
//! been written, and ends between two.

use smallvec::SmallVec;

use super::flag;
use crate::memory::copy_bytes;
use crate::rdb::sink::Sink;
use crate::value::element::Element;
use crate::value::stream::listpack::{back_length_bytes, integer_bytes};
use crate::value::stream::{Chunk, Group, Id, Producers, Stream};

/// So many of a template's values are decoded once for its chunk, and the others for each entry.
const LISTED_FIELDS: usize = 32;

pub fn revision_needed(stream: &Stream) -> u8 {
    let (log, groups) = (&stream.log, || stream.groups().iter());
    let mut consumers = groups().flat_map(Group::consumers);
    if groups().any(|group| group.released_count() > 0) {
        5
    } else if stream.producers.is_in_use() {
        4
    } else if consumers.any(|consumer| consumer.active_at != Some(consumer.seen_at)) {
        3
    } else {
        let has_lost_none = log.added == log.len() as u64 && log.max_deleted == Id::ZERO;
        if has_lost_none && !log.is_empty() && stream.groups().is_empty() { 1 } else { 2 }
    }
}

/// Writes into room that has been made for all of it.
struct Listpack<'a> {
    rest: &'a mut [u8],
    count: usize,
}

impl Listpack<'_> {
    const HEADER_BYTES: usize = size_of::<u32>() + size_of::<u16>();

    /// That of Redis's node with the chunk's entries, but for the deleted ones.
    fn of<'b>(chunk: &Chunk, buffer: &'b mut Vec<u8>) -> &'b [u8] {
        buffer.resize(buffer.len().max(chunk.size_in_redis().1 + size_of::<u64>()), 0);
        let mut node = Listpack { rest: &mut buffer[Self::HEADER_BYTES..], count: 0 };
        node.integer(chunk.len() as i64);
        node.integer(0);
        node.integer(chunk.template().len() as i64);
        for (name, _) in chunk.template() {
            node.push(name);
        }
        node.integer(0);
        let mut unlisted = chunk.template().map(|(_, value)| value);
        let listed: SmallVec<[_; LISTED_FIELDS]> = unlisted.by_ref().take(LISTED_FIELDS).collect();
        for entry in chunk.entries() {
            let (start, base) = (node.count, chunk.base());
            node.integer(if entry.has_template_names() { flag::NODE_NAMES } else { 0 });
            node.integer(entry.id.ms.wrapping_sub(base.ms) as i64);
            node.integer(entry.id.sequence.wrapping_sub(base.sequence) as i64);
            if entry.has_template_names() {
                for value in entry.values(listed.iter().copied().chain(unlisted.clone())) {
                    node.push(value);
                }
            } else {
                node.integer(entry.fields().len() as i64);
                for (name, value) in entry.fields() {
                    node.push(name);
                    node.push(value);
                }
            }
            node.integer((node.count - start) as i64);
        }
        node.put(0xFF, 1);
        let (unused, count) = (node.rest.len(), u16::try_from(node.count).unwrap_or(u16::MAX));
        let len = buffer.len() - unused;
        buffer[..4].copy_from_slice(&(len as u32).to_le_bytes());
        buffer[4..6].copy_from_slice(&count.to_le_bytes());
        &buffer[..len]
    }

    /// The lowest `len` bytes of `bits`, lowest first.
    #[inline(always)]
    fn put(&mut self, bits: u64, len: usize) {
        self.rest[..size_of::<u64>()].copy_from_slice(&bits.to_le_bytes());
        self.rest = &mut std::mem::take(&mut self.rest)[len..];
    }

    /// Each element ends with its own length, which takes one byte unless it is a long text.
    #[inline(always)]
    fn integer(&mut self, value: i64) {
        match value {
            0..128 => self.put(value as u64 | 1 << 8, 2),
            -0x1000..0x1000 => {
                self.put(u64::from((0xC000 | value as u16 & 0x1FFF).swap_bytes()) | 2 << 16, 3);
            }
            _ => {
                let width = integer_bytes(value) - 2;
                self.put(0xEF + width.min(5) as u64, 1);
                self.put(value as u64, width);
                self.put(1 + width as u64, 1);
            }
        }
        self.count += 1;
    }

    #[inline(always)]
    fn push(&mut self, element: Element) {
        let text = match element {
            Element::Integer(value) => return self.integer(value),
            Element::Bytes(text) => text,
        };
        let (head, head_len) = match text.len() as u64 {
            len @ ..64 => (0x80 | len, 1),
            len @ ..4096 => ((0xE000 | len as u16).swap_bytes().into(), 2),
            len => (0xF0 | len << 8, 5),
        };
        self.put(head, head_len);
        let out;
        (out, self.rest) = std::mem::take(&mut self.rest).split_at_mut(text.len());
        copy_bytes(out, text);
        match head_len + text.len() {
            len @ ..0x80 => self.put(len as u64, 1),
            len => self.put(back_length(len), back_length_bytes(len)),
        }
        self.count += 1;
    }
}

/// Seven bits a byte, highest first, with the top bit set in all but the first.
#[cold]
fn back_length(len: usize) -> u64 {
    let groups = (0..back_length_bytes(len)).map(|at| (len >> (7 * at)) as u64 & 0x7F);
    groups.fold(0, |bits, group| bits << 8 | 0x80 | group) & !0x80
}

impl Sink<'_> {
    fn id_as_lengths(&mut self, id: Id) {
        self.length(id.ms);
        self.length(id.sequence);
    }

    fn id_as_bytes(&mut self, id: Id) {
        self.out.extend_from_slice(&u128::from(id).to_be_bytes());
    }

    fn time(&mut self, ms: u64) {
        self.out.extend_from_slice(&ms.to_le_bytes());
    }
}

pub struct StreamWriter<'a, 'o> {
    sink: &'a mut Sink<'o>,
    revision: u8,
    /// The parts that earlier pieces wrote, and those passed so far.
    written: usize,
    passed: usize,
    /// The length of the output at which the piece ends.
    full: usize,
}

/// Each method gives `None` once the piece is full.
impl<'a, 'o> StreamWriter<'a, 'o> {
    /// Writes the parts from `position` on. Returns where to go on, unless it is through.
    pub fn write(
        sink: &'a mut Sink<'o>,
        (stream, revision): (&Stream, u8),
        now: u64,
        position: u64,
        full: usize,
    ) -> Option<u64> {
        let mut writer = Self { sink, revision, written: position as usize, passed: 0, full };
        writer.stream(stream, now).is_none().then_some(writer.passed as u64)
    }

    fn one(&mut self, write: impl FnOnce(&mut Sink)) -> Option<()> {
        if self.passed >= self.written {
            (self.passed == self.written || self.sink.out.len() < self.full)
                .then(|| write(self.sink))?;
        }
        self.passed += 1;
        Some(())
    }

    /// `items` gives `len` of them, and is called only if some are still to be written.
    fn each<I: IntoIterator>(
        &mut self,
        len: usize,
        items: impl FnOnce() -> I,
        mut write: impl FnMut(&mut Sink, I::Item),
    ) -> Option<()> {
        let skipped = self.written.saturating_sub(self.passed).min(len);
        self.passed += skipped;
        let rest = (skipped < len).then(|| items().into_iter().skip(skipped));
        rest.into_iter().flatten().try_for_each(|item| self.one(|sink| write(sink, item)))
    }

    fn ids<I: IntoIterator<Item = Id>>(
        &mut self,
        len: usize,
        ids: impl FnOnce() -> I,
    ) -> Option<()> {
        self.one(|sink| sink.length(len as u64))?;
        self.each(len, ids, |sink, id| sink.id_as_bytes(id))
    }

    fn stream(&mut self, stream: &Stream, now: u64) -> Option<()> {
        let (log, chunks, revision) = (&stream.log, stream.log.chunks(), self.revision);
        self.one(|sink| sink.length(chunks.iter().filter(|it| !it.is_empty()).count() as u64))?;
        let mut buffer = Vec::new();
        let node = |sink: &mut Sink, chunk: &Chunk| {
            if !chunk.is_empty() {
                sink.text(&u128::from(chunk.base()).to_be_bytes());
                sink.text(Listpack::of(chunk, &mut buffer));
            }
        };
        self.each(chunks.len(), || chunks.iter(), node)?;
        self.one(|sink| {
            sink.length(log.len() as u64);
            sink.id_as_lengths(log.last_id());
            if revision >= 2 {
                sink.id_as_lengths(log.first_id());
                sink.id_as_lengths(log.max_deleted);
                sink.length(log.added);
            }
            sink.length(stream.groups().len() as u64);
        })?;
        stream.groups().iter().try_for_each(|group| self.group(group))?;
        if revision >= 4 { self.producers(&stream.producers, now) } else { Some(()) }
    }

    fn group(&mut self, group: &Group) -> Option<()> {
        let pending = group.pending();
        self.one(|sink| {
            sink.text(group.name());
            sink.id_as_lengths(group.last_delivered);
            sink.length(group.entries_read.unwrap_or(u64::MAX));
            sink.length(pending.len() as u64);
        })?;
        self.each(
            pending.len(),
            || pending.iter(),
            |sink, entry| {
                sink.id_as_bytes(entry.id);
                sink.time(entry.delivered_at);
                sink.length(entry.deliveries);
            },
        )?;
        // Where an entry must have an owner, the released ones get a consumer of their own.
        let needs_stand_in = self.revision < 5 && group.released_count() > 0;
        self.one(|sink| sink.length(group.consumer_count() as u64 + u64::from(needs_stand_in)))?;
        for consumer in group.consumers() {
            self.consumer(&consumer.name, consumer.seen_at, consumer.active_at)?;
            self.ids(consumer.pending.len(), || consumer.pending.iter().copied())?;
        }
        if needs_stand_in {
            let mut name = b"released".to_vec();
            while group.owner_named(&name).is_some() {
                name.push(b'_');
            }
            self.consumer(&name, 0, None)?;
        }
        if needs_stand_in || self.revision >= 5 {
            self.ids(group.released_count(), || group.released())?;
        }
        Some(())
    }

    fn consumer(&mut self, name: &[u8], seen_at: u64, active_at: Option<u64>) -> Option<()> {
        let has_activity = self.revision >= 3;
        self.one(|sink| {
            sink.text(name);
            sink.time(seen_at);
            if has_activity {
                sink.time(active_at.unwrap_or(u64::MAX));
            }
        })
    }

    fn producers(&mut self, producers: &Producers, now: u64) -> Option<()> {
        let (all, retention) = (producers.all(), producers.retention());
        self.one(|sink| {
            sink.length(retention.seconds.into());
            sink.length(retention.messages.into());
            sink.length(all.len() as u64);
        })?;
        self.each(
            all.len(),
            || all.iter(),
            |sink, producer| {
                sink.text(&producer.name);
                sink.length(producers.messages(producer, now).count() as u64);
                for message in producers.messages(producer, now) {
                    sink.text(&message.name);
                    sink.id_as_lengths(message.id);
                }
            },
        )?;
        self.one(|sink| {
            [producers.added, producers.duplicates].into_iter().for_each(|it| sink.length(it))
        })
    }
}
