//! Writes the parts of a file.

use super::Attributes;
use super::format::{Checksum, Version, code, opcode};
use super::sink::{COMPRESSED_BYTES, Sink, write_length, write_prefixed};
use super::stream::write::{StreamWriter, revision_needed};
use crate::value::element::Element;
use crate::value::hash::Hash;
use crate::value::list::List;
use crate::value::set::Set;
use crate::value::sorted_set::{Direction, SortedSet};
use crate::value::stream::Stream;
use crate::value::string::ByteString;
use crate::value::{AnyView, Kind, NEVER, ValueType, View};

/// The members of a large set or hash that are written between two looks at the piece's size.
const SCAN_STEP: usize = 64;

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Whose layouts hash fields' deadlines and streams get. For the header, see `version_needed`.
    pub version: Version,
    pub compression: bool,
    /// Hash fields that expired before this time are left out, and so is a hash with no others.
    pub now: u64,
}

/// A key to write.
#[derive(Clone, Copy)]
pub struct EntryView<'a> {
    pub key: &'a [u8],
    pub value: AnyView<'a>,
    pub attributes: Attributes,
}

/// Always nine bytes, so that one can be written over another.
pub fn write_header(out: &mut Vec<u8>, version: Version) {
    let header = match version {
        Version::Valkey => format!("VALKEY{:03}", version as u16),
        _ => format!("REDIS{:04}", version as u16),
    };
    out.extend_from_slice(header.as_bytes());
}

/// The lowest version that has the layout in which the value is written under `Options::version`.
#[inline]
pub fn version_needed(value: AnyView, version: Version) -> Version {
    match code_of(value, version) {
        code::REDIS_TIMED_HASH => Version::Redis,
        code::VALKEY_TIMED_HASH => Version::Valkey,
        code::STREAM_2 => Version::Redis70,
        code::STREAM_3 => Version::Redis72,
        code::STREAM_4 => Version::Redis86,
        code::STREAM_5 => Version::Redis88,
        _ => Version::Common,
    }
}

pub fn write_aux(out: &mut Vec<u8>, name: &[u8], value: &[u8]) {
    out.push(opcode::AUX);
    let mut sink = Sink { out, compression: false };
    sink.text(name);
    sink.text(value);
}

/// The file must be of `Version::Redis70` at least.
pub fn write_library(out: &mut Vec<u8>, code: &[u8]) {
    out.push(opcode::FUNCTIONS);
    Sink { out, compression: false }.text(code);
}

pub fn write_select(out: &mut Vec<u8>, database: usize) {
    out.push(opcode::SELECT);
    write_length(out, database as u64);
}

/// Tells the reader how many keys to expect in the selected database.
pub fn write_sizes(out: &mut Vec<u8>, keys: usize, expiring: usize) {
    out.push(opcode::SIZES);
    write_length(out, keys as u64);
    write_length(out, expiring as u64);
}

/// `checksum` covers every byte of the file so far, those in `out` too.
pub fn write_trailer(out: &mut Vec<u8>, mut checksum: Checksum) {
    checksum.add(&[opcode::END]);
    out.push(opcode::END);
    out.extend_from_slice(&checksum.value().to_le_bytes());
}

/// Writes an entry in pieces. Each call is given the same entry and options.
#[derive(Clone, Copy, Debug, Default)]
pub struct EntryWriter {
    /// The bytes or elements written, or the cursor of a scan; `None` before the first piece.
    position: Option<u64>,
}

impl EntryWriter {
    /// Appends about `piece_bytes`, and says whether the entry is now whole.
    #[inline]
    pub fn write(
        &mut self,
        out: &mut Vec<u8>,
        entry: EntryView,
        options: Options,
        piece_bytes: usize,
    ) -> bool {
        let full = out.len().saturating_add(piece_bytes.max(1));
        let mut sink = Sink { out, compression: options.compression };
        let code = code_of(entry.value, options.version);
        if self.position.is_none() {
            let Some(count) = count_of(entry.value, options.now) else { return true };
            sink.attributes(entry.attributes);
            sink.out.push(code);
            sink.text(entry.key);
            sink.count(entry.value, code, count);
        }
        self.position = sink.contents(entry.value, code, options.now, self.position, full);
        self.position.is_none()
    }
}

/// The type and the value, as a payload has them. No field may have expired.
pub(super) fn write_value(out: &mut Vec<u8>, value: AnyView, version: Version, compression: bool) {
    let (mut sink, code) = (Sink { out, compression }, code_of(value, version));
    sink.out.push(code);
    sink.count(value, code, count_of(value, 0).unwrap_or(0));
    sink.contents(value, code, 0, None, usize::MAX);
}

#[inline(always)]
fn typed<T: ValueType>(value: AnyView<'_>) -> View<'_, T> {
    value.typed().expect("the kind was matched")
}

#[inline]
fn code_of(value: AnyView, version: Version) -> u8 {
    match (value.kind, version) {
        (Kind::String, _) => code::STRING,
        (Kind::List, _) => code::LIST,
        (Kind::Set, _) => code::SET,
        (Kind::SortedSet, _) => code::SORTED_SET,
        (Kind::Hash, _) if value.field_deadline() == NEVER => code::HASH,
        (Kind::Hash, Version::Redis) => code::REDIS_TIMED_HASH,
        (Kind::Hash, Version::Valkey) => code::VALKEY_TIMED_HASH,
        (Kind::Hash, _) => code::HASH,
        (Kind::Stream, _) => {
            // Valkey has no later revision.
            let latest = if version == Version::Redis { 5 } else { 3 };
            let revision = revision_needed(typed::<Stream>(value).stream()).min(latest);
            code::STREAMS[usize::from(revision) - 1]
        }
    }
}

/// The number of elements to write, unless there are none.
#[inline]
fn count_of(value: AnyView, now: u64) -> Option<usize> {
    let count = match value.kind {
        Kind::String | Kind::Stream => 1,
        Kind::List => typed::<List>(value).len(),
        Kind::Set => typed::<Set>(value).len(),
        Kind::SortedSet => typed::<SortedSet>(value).len(),
        Kind::Hash => typed::<Hash>(value).len() - typed::<Hash>(value).expired_fields(now),
    };
    (count > 0).then_some(count)
}

impl Sink<'_> {
    #[inline]
    fn attributes(&mut self, attributes: Attributes) {
        if let Some(deadline) = attributes.deadline {
            let deadline = deadline.min(i64::MAX as u64);
            write_prefixed(self.out, opcode::DEADLINE_MS, deadline.to_le_bytes());
        }
        if let Some(seconds) = attributes.idle_seconds {
            self.out.push(opcode::IDLE);
            write_length(self.out, seconds);
        }
        if let Some(frequency) = attributes.frequency {
            write_prefixed(self.out, opcode::FREQUENCY, [frequency]);
        }
    }

    /// What comes between the key and the elements.
    #[inline]
    fn count(&mut self, value: AnyView, code: u8, count: usize) {
        if code == code::REDIS_TIMED_HASH {
            self.out.extend_from_slice(&value.field_deadline().to_le_bytes());
        }
        if !matches!(value.kind, Kind::String | Kind::Stream) {
            write_length(self.out, count as u64);
        }
    }

    /// Writes from `position` on until the output has `full` bytes. Returns where to go on.
    #[inline(always)]
    fn contents(
        &mut self,
        value: AnyView,
        code: u8,
        now: u64,
        position: Option<u64>,
        full: usize,
    ) -> Option<u64> {
        let from = position.unwrap_or(0);
        match value.kind {
            Kind::String => self.string(typed::<ByteString>(value).bytes(), position, full),
            Kind::List => self.list(typed(value), from, full),
            Kind::Set => self.set(typed(value), from, full),
            Kind::SortedSet => self.sorted_set(typed(value), from, full),
            Kind::Hash => self.hash(typed(value), code, now, from, full),
            Kind::Stream => {
                let revision = code::STREAMS.iter().take_while(|&&it| it <= code).count() as u8;
                let stream = typed::<Stream>(value).stream();
                StreamWriter::write(self, (stream, revision), now, from, full)
            }
        }
    }

    #[inline(always)]
    fn string(&mut self, text: &[u8], position: Option<u64>, full: usize) -> Option<u64> {
        if text.len() <= *COMPRESSED_BYTES.end() {
            self.element(Element::new(text));
            return None;
        }
        if position.is_none() {
            write_length(self.out, text.len() as u64);
        }
        let from = position.unwrap_or(0) as usize;
        let to = text.len().min(from.saturating_add(full.saturating_sub(self.out.len())));
        self.out.extend_from_slice(&text[from..to]);
        (to < text.len()).then_some(to as u64)
    }

    fn list(&mut self, list: View<List>, from: u64, full: usize) -> Option<u64> {
        self.counting(list.range(from as usize..list.len()), from, full, Self::element)
    }

    /// Highest first, which is the order that Redis loads fastest.
    fn sorted_set(&mut self, set: View<SortedSet>, from: u64, full: usize) -> Option<u64> {
        let members = set.range(0..set.len() - from as usize, Direction::Descending);
        self.counting(members, from, full, |sink, (member, score)| {
            sink.element(member);
            sink.out.extend_from_slice(&score.to_le_bytes());
        })
    }

    #[inline]
    fn counting<T>(
        &mut self,
        items: impl Iterator<Item = T>,
        from: u64,
        full: usize,
        mut write: impl FnMut(&mut Self, T),
    ) -> Option<u64> {
        for (position, item) in (from..).zip(items) {
            if self.out.len() >= full {
                return Some(position);
            }
            write(self, item);
        }
        None
    }

    fn set(&mut self, set: View<Set>, cursor: u64, full: usize) -> Option<u64> {
        self.scanning(cursor, full, |sink, cursor| {
            set.scan(cursor, SCAN_STEP, |member| sink.element(member))
        })
    }

    fn hash(
        &mut self,
        hash: View<Hash>,
        code: u8,
        now: u64,
        from: u64,
        full: usize,
    ) -> Option<u64> {
        let earliest = hash.earliest_deadline();
        self.scanning(from, full, |sink, cursor| {
            hash.scan(cursor, SCAN_STEP, |field| {
                let deadline = field.deadline();
                if deadline < now {
                    return;
                }
                if code == code::REDIS_TIMED_HASH {
                    write_length(
                        sink.out,
                        if deadline == NEVER { 0 } else { deadline - earliest + 1 },
                    );
                }
                sink.element(field.name);
                sink.element(field.value);
                if code == code::VALKEY_TIMED_HASH {
                    sink.out.extend_from_slice(&deadline.to_le_bytes());
                }
            })
        })
    }

    #[inline]
    fn scanning(
        &mut self,
        mut cursor: u64,
        full: usize,
        mut step: impl FnMut(&mut Self, u64) -> u64,
    ) -> Option<u64> {
        loop {
            cursor = step(self, cursor);
            if cursor == 0 || self.out.len() >= full {
                return (cursor != 0).then_some(cursor);
            }
        }
    }
}
