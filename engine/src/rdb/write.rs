//! Writes the parts of a file.

use super::Attributes;
use super::format::{Checksum, Version, code, opcode};
use super::sink::{COMPRESSED_BYTES, Sink, write_length, write_prefixed};
use super::stream::write::{StreamWriter, revision_needed};
use crate::value::element::Element;
use crate::value::hash::Hash;
use crate::value::list::{End, List};
use crate::value::set::Set;
use crate::value::sorted_set::{Direction, SortedSet};
use crate::value::stream::Stream;
use crate::value::string::ByteString;
use crate::value::trail::{Member, Outline};
use crate::value::{AnyView, Kind, NEVER, ValueType, View};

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
    version_of(code_of(value, version))
}

#[inline]
fn version_of(code: u8) -> Version {
    match code {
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

/// Writes an entry, in pieces if it is a string or a stream. Each call is given the same entry and
/// options.
#[derive(Clone, Copy, Debug, Default)]
pub struct EntryWriter {
    /// The bytes or parts written; `None` before the first piece.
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
            let Some(outline) = unexpired(entry.value, options.now) else { return true };
            sink.head(entry.attributes, code, entry.key);
            sink.count(outline, code);
        }
        self.position = sink.contents(entry.value, code, options.now, self.position, full);
        self.position.is_none()
    }
}

/// Writes an entry that is no stream from its members, whether or not they have expired.
pub struct MemberWriter {
    code: u8,
    earliest_deadline: u64,
    compression: bool,
}

impl MemberWriter {
    /// Writes all that comes before the members.
    pub fn begin(
        out: &mut Vec<u8>,
        (key, attributes, outline): (&[u8], Attributes, Outline),
        Options { version, compression, .. }: Options,
    ) -> Self {
        let code = plain_code(outline.kind, outline.field_deadline, version);
        let mut sink = Sink { out, compression };
        sink.head(attributes, code, key);
        match outline.kind {
            Kind::String => sink.length(outline.len as u64),
            _ => sink.count(outline, code),
        }
        Self { code, earliest_deadline: outline.field_deadline, compression }
    }

    #[inline]
    pub fn write(&self, out: &mut Vec<u8>, member: Member) {
        Sink { out, compression: self.compression }.member(
            member,
            self.code,
            self.earliest_deadline,
        );
    }

    /// See `version_needed`.
    pub fn version_needed(&self) -> Version {
        version_of(self.code)
    }
}

/// The type and the value, as a payload has them. No field may have expired.
pub(super) fn write_value(out: &mut Vec<u8>, value: AnyView, version: Version, compression: bool) {
    let (mut sink, code) = (Sink { out, compression }, code_of(value, version));
    sink.out.push(code);
    sink.count(value.outline(), code);
    sink.contents(value, code, 0, None, usize::MAX);
}

#[inline(always)]
fn typed<T: ValueType>(value: AnyView<'_>) -> View<'_, T> {
    value.typed().expect("the kind was matched")
}

#[inline]
fn code_of(value: AnyView, version: Version) -> u8 {
    if value.kind != Kind::Stream {
        return plain_code(value.kind, value.field_deadline(), version);
    }
    // Valkey has no later revision.
    let latest = if version == Version::Redis { 5 } else { 3 };
    let revision = revision_needed(typed::<Stream>(value).stream()).min(latest);
    code::STREAMS[usize::from(revision) - 1]
}

#[inline]
fn plain_code(kind: Kind, field_deadline: u64, version: Version) -> u8 {
    match (kind, version) {
        (Kind::String, _) => code::STRING,
        (Kind::List, _) => code::LIST,
        (Kind::Set, _) => code::SET,
        (Kind::SortedSet, _) => code::SORTED_SET,
        (Kind::Hash, Version::Redis) if field_deadline != NEVER => code::REDIS_TIMED_HASH,
        (Kind::Hash, Version::Valkey) if field_deadline != NEVER => code::VALKEY_TIMED_HASH,
        (Kind::Hash, _) => code::HASH,
        (Kind::Stream, _) => unreachable!("a stream's code depends on its contents"),
    }
}

/// Without the fields that expired before `now`. `None` if that leaves none.
#[inline(always)]
fn unexpired(value: AnyView, now: u64) -> Option<Outline> {
    let mut outline = value.outline();
    if outline.field_deadline < now {
        outline.len -= typed::<Hash>(value).expired_fields(now);
        return (outline.len > 0).then_some(outline);
    }
    Some(outline)
}

impl Sink<'_> {
    #[inline]
    fn head(&mut self, attributes: Attributes, code: u8, key: &[u8]) {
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
        self.out.push(code);
        self.text(key);
    }

    /// What comes between the key and the elements.
    #[inline]
    fn count(&mut self, outline: Outline, code: u8) {
        if code == code::REDIS_TIMED_HASH {
            self.out.extend_from_slice(&outline.field_deadline.to_le_bytes());
        }
        if !matches!(outline.kind, Kind::String | Kind::Stream) {
            write_length(self.out, outline.len as u64);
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
        match value.kind {
            Kind::String => self.string(typed::<ByteString>(value).bytes(), position, full),
            Kind::Stream => {
                let revision = code::STREAMS.iter().take_while(|&&it| it <= code).count() as u8;
                let stream = typed::<Stream>(value).stream();
                StreamWriter::write(self, (stream, revision), now, position.unwrap_or(0), full)
            }
            Kind::List => self.members(plain(typed::<List>(value).walk(End::Front)), code, NEVER),
            Kind::Set => self.members(plain(typed::<Set>(value).iter()), code, NEVER),
            Kind::SortedSet => {
                // Highest first, which is the order that Redis loads fastest.
                let set = typed::<SortedSet>(value);
                let members = set.range(0..set.len(), Direction::Descending);
                self.members(members.map(|(it, score)| Member::Scored(it, score)), code, NEVER)
            }
            Kind::Hash => {
                let fields = typed::<Hash>(value).iter().filter(|field| field.deadline() >= now);
                self.members(fields.map(Member::from), code, value.field_deadline())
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

    /// Writes them all, so there is nowhere to go on from.
    #[inline(never)]
    fn members<'a>(
        &mut self,
        members: impl Iterator<Item = Member<'a>>,
        code: u8,
        earliest_deadline: u64,
    ) -> Option<u64> {
        members.for_each(|member| self.member(member, code, earliest_deadline));
        None
    }

    #[inline(always)]
    fn member(&mut self, member: Member, code: u8, earliest_deadline: u64) {
        match member {
            Member::Bytes(bytes) => self.out.extend_from_slice(bytes),
            Member::Plain(element) => self.element(element),
            Member::Scored(element, score) => {
                self.element(element);
                self.out.extend_from_slice(&score.to_le_bytes());
            }
            Member::Field(name, value, deadline) => {
                if code == code::REDIS_TIMED_HASH {
                    self.length(deadline.map_or(0, |deadline| deadline - earliest_deadline + 1));
                }
                self.element(name);
                self.element(value);
                if code == code::VALKEY_TIMED_HASH {
                    self.out.extend_from_slice(&deadline.unwrap_or(NEVER).to_le_bytes());
                }
            }
        }
    }
}

#[inline]
fn plain<'a>(elements: impl Iterator<Item = Element<'a>>) -> impl Iterator<Item = Member<'a>> {
    elements.map(Member::Plain)
}
