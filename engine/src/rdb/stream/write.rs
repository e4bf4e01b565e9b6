//! Writes a stream in the oldest revision that holds it, a piece at a time.
//!
//! A stream is a sequence of parts, none larger than a chunk. A piece skips the parts that have
//! been written, and ends between two.

use super::flag;
use crate::rdb::sink::Sink;
use crate::value::element::Element;
use crate::value::stream::listpack::{back_length_bytes, integer_bytes};
use crate::value::stream::{Chunk, Group, Id, Producers, Stream};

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

struct Listpack {
    bytes: Vec<u8>,
    count: usize,
}

impl Listpack {
    /// That of Redis's node with the chunk's entries, but for the deleted ones.
    fn of(chunk: &Chunk) -> Vec<u8> {
        let mut node = Self {
            bytes: Vec::with_capacity(chunk.size_in_redis().1 + size_of::<i64>()),
            count: 0,
        };
        node.bytes.resize(size_of::<u32>() + size_of::<u16>(), 0);
        node.integers([chunk.len() as i64, 0, chunk.template().len() as i64]);
        chunk.template().for_each(|(name, _)| node.push(name));
        node.integers([0]);
        for entry in chunk.entries() {
            let (start, base, has_own_names) =
                (node.count, chunk.base(), !entry.has_template_names());
            node.integers([
                if has_own_names { 0 } else { flag::NODE_NAMES },
                entry.id.ms.wrapping_sub(base.ms) as i64,
                entry.id.sequence.wrapping_sub(base.sequence) as i64,
            ]);
            node.integers(has_own_names.then_some(entry.fields().len() as i64));
            for (name, value) in entry.fields() {
                if has_own_names {
                    node.push(name);
                }
                node.push(value);
            }
            node.integers([(node.count - start) as i64]);
        }
        let Self { mut bytes, count } = node;
        bytes.push(0xFF);
        let (len, count) = (bytes.len() as u32, u16::try_from(count).unwrap_or(u16::MAX));
        bytes[..4].copy_from_slice(&len.to_le_bytes());
        bytes[4..6].copy_from_slice(&count.to_le_bytes());
        bytes
    }

    #[inline(always)]
    fn integers(&mut self, values: impl IntoIterator<Item = i64>) {
        for value in values {
            self.push(Element::Integer(value));
        }
    }

    /// Each element ends with its own length, which takes one byte unless it is a long text.
    #[inline(always)]
    fn push(&mut self, element: Element) {
        let out = &mut self.bytes;
        match element {
            Element::Integer(value @ 0..128) => out.extend_from_slice(&[value as u8, 1]),
            Element::Integer(value @ -0x1000..0x1000) => {
                let [high, low] = (0xC000 | value as u16 & 0x1FFF).to_be_bytes();
                out.extend_from_slice(&[high, low, 2]);
            }
            Element::Integer(value) => {
                let width = integer_bytes(value) - 2;
                out.push(0xEF + width.min(5) as u8);
                out.extend_from_slice(&value.to_le_bytes());
                out.truncate(out.len() - size_of::<i64>() + width);
                out.push(1 + width as u8);
            }
            Element::Bytes(text) if text.len() < 64 => {
                out.push(0x80 | text.len() as u8);
                out.extend_from_slice(text);
                out.push(1 + text.len() as u8);
            }
            Element::Bytes(text) => self.push_long(text),
        }
        self.count += 1;
    }

    fn push_long(&mut self, text: &[u8]) {
        let (start, out) = (self.bytes.len(), &mut self.bytes);
        match text.len() {
            len @ ..4096 => out.extend_from_slice(&(0xE000 | len as u16).to_be_bytes()),
            len => out.extend([0xF0].into_iter().chain((len as u32).to_le_bytes())),
        }
        out.extend_from_slice(text);
        let len = out.len() - start;
        let last = back_length_bytes(len) - 1;
        out.extend(
            (0..=last).map(|at| (len >> (7 * (last - at))) as u8 & 0x7F | u8::from(at > 0) << 7),
        );
    }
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
        let node = |sink: &mut Sink, chunk: &Chunk| {
            if !chunk.is_empty() {
                sink.text(&u128::from(chunk.base()).to_be_bytes());
                sink.text(&Listpack::of(chunk));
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
