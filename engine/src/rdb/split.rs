//! The first stage of reading a file: cuts the stream into batches of whole entries.
//!
//! A batch takes over the buffer that was read into, so only the part of an entry at its end is
//! copied. Memory is that of a batch, or of the longest entry.

use std::borrow::Cow;
use std::io::Read;
use std::ops::Range;
use std::sync::Arc;

use super::Attributes;
use super::error::{Cause, Error, ModuleType, Result};
use super::format::{Checksum, Dialect, Layout, opcode};
use super::input::{Head, Input, Strings, take};
use super::templates::Templates;
use super::walk::Walker;
use crate::config::STRING_BYTES_MAX;

const BATCH_BYTES: usize = 256 << 10;
/// What is read at a time beyond a batch, to finish its last entry.
const OVERHANG_BYTES: usize = 32 << 10;
/// An aux field's name or value, or a key, is not expanded past this to be reported.
const REPORTED_BYTES_MAX: usize = 4 << 10;
/// No Lua interpreter may hold more.
const LIBRARY_BYTES_MAX: usize = 1 << 30;
/// A number of 20 digits is stored in 9 bytes, so a collection may be smaller than its text.
const SHRINKAGE_MAX: u64 = 3;
const FIRST_VERSION_WITH_CHECKSUM: u16 = 5;

/// The numbers of keys that a file announces. They are hints, and may be false.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DatabaseSize {
    pub database: u64,
    pub keys: u64,
    pub expiring: u64,
}

struct Span {
    bytes: Range<usize>,
    database: u64,
    expanded: u64,
}

/// What one stretch of a file holds.
pub struct Batch {
    /// Names and values. Those at the head of a file come with its first batch.
    pub aux: Vec<(Vec<u8>, Vec<u8>)>,
    pub sizes: Vec<DatabaseSize>,
    /// The code of function libraries.
    pub libraries: Vec<Vec<u8>>,
    /// The modules whose own data, which belongs to no key, was stepped over.
    pub modules: Vec<ModuleType>,
    /// The keys that were stepped over, each with what `Cause::lacked` names.
    pub unsupported: Vec<Error>,
    /// Where in the file it lies.
    pub offsets: Range<u64>,
    dialect: Dialect,
    templates: Arc<Templates>,
    bytes: Vec<u8>,
    spans: Vec<Span>,
}

/// One key with its attributes and value, not yet decoded.
#[derive(Clone, Copy)]
pub struct RawEntry<'a> {
    pub offset: u64,
    /// As the file has it: it may be out of range.
    pub database: u64,
    /// What its strings say that they expand to. Decoding allocates in proportion to this at most.
    pub expanded_bytes: u64,
    pub(super) dialect: Dialect,
    pub(super) templates: &'a Templates,
    pub(super) bytes: &'a [u8],
}

impl Batch {
    pub fn len(&self) -> usize {
        self.spans.len()
    }

    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    #[inline]
    pub fn entry(&self, index: usize) -> RawEntry<'_> {
        let span = &self.spans[index];
        RawEntry {
            offset: self.offsets.start + span.bytes.start as u64,
            database: span.database,
            expanded_bytes: span.expanded,
            dialect: self.dialect,
            templates: &self.templates,
            bytes: &self.bytes[span.bytes.clone()],
        }
    }

    pub fn entries(&self) -> impl ExactSizeIterator<Item = RawEntry<'_>> {
        (0..self.len()).map(|index| self.entry(index))
    }
}

impl<'a> RawEntry<'a> {
    /// The key, which is copied only if it was stored as a number or compressed.
    #[inline]
    pub fn key(self) -> Result<Cow<'a, [u8]>, Error> {
        let mut input = self.bytes;
        let key = input.attributes().and_then(|_| string_at(input, STRING_BYTES_MAX));
        key.map_err(|cause| Error { offset: self.offset, key: None, cause })
    }

    /// Its attributes, and the least memory that it would take, found without allocating.
    pub fn weigh(self) -> Result<(Attributes, usize), Error> {
        let mut input = self.bytes;
        let weighed = input.attributes().and_then(|(attributes, code)| {
            let layout = Layout::of(code, self.dialect)?;
            let mut walker = Walker {
                input: &mut input,
                templates: self.templates,
                expanded: 0,
                checked_bytes_max: Some(STRING_BYTES_MAX),
            };
            walker.string()?;
            walker.value(layout)?;
            let divisor = if layout == Layout::String { 1 } else { SHRINKAGE_MAX };
            Ok((attributes, (walker.expanded / divisor) as usize))
        });
        weighed.map_err(|cause| self.error(cause))
    }

    /// An error about this entry.
    #[cold]
    pub fn error(self, cause: Cause) -> Error {
        let mut input = self.bytes;
        let key = input.attributes().ok().and_then(|_| reported(input));
        Error { offset: self.offset, key, cause }
    }
}

#[inline]
fn string_at(mut input: &[u8], bytes_max: usize) -> Result<Cow<'_, [u8]>> {
    let mut rest = input;
    match rest.head()? {
        Head::Plain(len) => take(&mut rest, len).map(Cow::Borrowed),
        _ => Ok(Strings::new(bytes_max).text(&mut input)?.to_vec().into()),
    }
}

fn reported(input: &[u8]) -> Option<Vec<u8>> {
    string_at(input, REPORTED_BYTES_MAX).ok().map(Cow::into_owned)
}

/// The part of the stream that has been read and not yet handed out.
struct Window<R> {
    source: R,
    bytes: Vec<u8>,
    /// How many of `bytes` have been walked.
    at: usize,
    /// Of `bytes` in the stream.
    offset: u64,
    stream_bytes: u64,
}

impl<R: Read> Input for Window<R> {
    #[inline(always)]
    fn bytes(&mut self, len: u64) -> Result<&[u8]> {
        if len > (self.bytes.len() - self.at) as u64 {
            self.fill(len)?;
        }
        let start = self.at;
        self.at += len as usize;
        Ok(&self.bytes[start..self.at])
    }
}

impl<R: Read> Window<R> {
    /// Reads a step at a time, so that the buffer grows only with what really arrives.
    #[cold]
    fn fill(&mut self, len: u64) -> Result {
        if len > self.stream_bytes.saturating_sub(self.offset + self.at as u64) {
            return Err(Cause::Truncated);
        }
        while len > (self.bytes.len() - self.at) as u64 {
            let step = BATCH_BYTES.saturating_sub(self.bytes.len()) + OVERHANG_BYTES;
            self.bytes.reserve(step);
            let mut source = self.source.by_ref().take(step as u64);
            if source.read_to_end(&mut self.bytes).map_err(Cause::Io)? == 0 {
                return Err(Cause::Truncated);
            }
        }
        Ok(())
    }

    /// Gives up the bytes that have been walked.
    fn cut(&mut self) -> Vec<u8> {
        let mut rest = Vec::with_capacity(BATCH_BYTES + OVERHANG_BYTES);
        rest.extend_from_slice(&self.bytes[self.at..]);
        self.bytes.truncate(self.at);
        (self.offset, self.at) = (self.offset + self.at as u64, 0);
        std::mem::replace(&mut self.bytes, rest)
    }
}

enum State {
    Reading,
    /// Reported once the entries before it have been handed out.
    Failed(Error),
    Ended,
}

/// Yields a file's batches, then its error if it has one, and then `None`.
pub struct Splitter<R> {
    window: Window<R>,
    version: u16,
    dialect: Dialect,
    templates: Arc<Templates>,
    /// Of the longest template's names, which a hash may add to its own bytes.
    template_bytes_max: u64,
    database: u64,
    checksum: Checksum,
    /// Where in the window the key of the entry being walked begins.
    key_at: Option<usize>,
    state: State,
}

impl<R: Read> Splitter<R> {
    /// Reads the header. `stream_bytes` is the length of the source, or `u64::MAX` if unknown.
    pub fn new(source: R, stream_bytes: u64) -> Result<Self, Error> {
        let mut window = Window { source, bytes: Vec::new(), at: 0, offset: 0, stream_bytes };
        let header = window.array().and_then(|header| {
            let version = version_in(&header).ok_or(Cause::NotRdb)?;
            Ok((version, Dialect::of(version)?))
        });
        let (version, dialect) = header.map_err(|cause| Error { offset: 0, key: None, cause })?;
        let (checksum, state) = (Checksum::default(), State::Reading);
        Ok(Self {
            window,
            version,
            dialect,
            templates: Arc::default(),
            template_bytes_max: 0,
            database: 0,
            checksum,
            key_at: None,
            state,
        })
    }

    /// Walks one entry, or one of the things between entries.
    #[inline(always)]
    fn step(&mut self, batch: &mut Batch) -> Result {
        let start = self.window.at;
        self.key_at = None;
        match self.window.attributes()? {
            (_, opcode::KEY_METADATA_OR_IMPORT) if self.dialect == Dialect::Redis => {
                self.walker().key_metadata()?;
                let code = self.window.byte()?;
                _ = self.key_and_value(code)?;
                let cause = Cause::Unsupported("a key with a module's metadata");
                batch.unsupported.push(self.error(start, cause));
            }
            (_, opcode::HASH_TEMPLATE) if self.dialect == Dialect::Redis => self.template()?,
            (_, code @ ..opcode::KEY_METADATA_OR_IMPORT) => match self.key_and_value(code)? {
                Err(lack) => batch.unsupported.push(self.error(start, lack)),
                Ok(expanded) => {
                    let (bytes, database) = (start..self.window.at, self.database);
                    batch.spans.push(Span { bytes, database, expanded });
                }
            },
            (attributes, code) if attributes == Attributes::default() => {
                self.between_entries(code, start, batch)?;
            }
            _ => return Err(Cause::Corrupt("a key is missing after its deadline or usage")),
        }
        Ok(())
    }

    /// Gives the length of the strings, or else what ebbcache lacks to load them.
    #[inline(always)]
    fn key_and_value(&mut self, code: u8) -> Result<Result<u64>> {
        self.key_at = Some(self.window.at);
        let layout = Layout::of(code, self.dialect);
        let mut walker = self.walker();
        let key = walker.string();
        let layout = layout?;
        key?;
        if layout == Layout::Module {
            return Ok(Err(Cause::Module(walker.module()?)));
        }
        walker.value(layout)?;
        let expanded = walker.expanded;
        Ok(match (layout, layout.unsupported()) {
            (_, Some(what)) => Err(Cause::Unsupported(what)),
            (Layout::HashByTemplate(_), _) => Ok(expanded.saturating_add(self.template_bytes_max)),
            _ => Ok(expanded),
        })
    }

    #[cold]
    fn template(&mut self) -> Result {
        let (id, count) = (self.window.length()?, self.window.length()?);
        let start = self.window.at;
        let mut walker = self.walker();
        walker.strings(count)?;
        self.template_bytes_max = walker.expanded.max(self.template_bytes_max);
        let (mut input, mut strings) =
            (&self.window.bytes[start..], Strings::new(STRING_BYTES_MAX));
        let names = (0..count).map(|_| strings.text(&mut input).map(<[u8]>::to_vec));
        self.templates.add(id, names.collect::<Result<_>>()?)
    }

    fn between_entries(&mut self, code: u8, start: usize, batch: &mut Batch) -> Result {
        match code {
            opcode::SELECT => self.database = self.window.length()?,
            opcode::SIZES => {
                let (keys, expiring) = (self.window.length()?, self.window.length()?);
                batch.sizes.push(DatabaseSize { database: self.database, keys, expiring });
            }
            opcode::AUX => {
                let field = (self.aux_string()?, self.aux_string()?);
                if let (Some(name), Some(value)) = field {
                    batch.aux.push((name, value));
                }
            }
            opcode::SLOT_SIZES => self.walker().lengths(3)?,
            opcode::KEY_METADATA_OR_IMPORT => self.walker().slot_import()?,
            opcode::FUNCTIONS => {
                self.walker().string()?;
                let code = string_at(&self.window.bytes[start + 1..], LIBRARY_BYTES_MAX)?;
                batch.libraries.push(code.into_owned());
            }
            opcode::MODULE_AUX => batch.modules.push(self.walker().module()?),
            opcode::END => self.end()?,
            _ => return Err(Cause::UnknownType(code)),
        }
        Ok(())
    }

    fn aux_string(&mut self) -> Result<Option<Vec<u8>>> {
        let start = self.window.at;
        self.walker().string()?;
        Ok(reported(&self.window.bytes[start..]))
    }

    fn end(&mut self) -> Result {
        if self.version >= FIRST_VERSION_WITH_CHECKSUM {
            let mut checksum = self.checksum;
            checksum.add(&self.window.bytes[..self.window.at]);
            if !Checksum::admits(self.window.array()?, checksum.value()) {
                return Err(Cause::Checksum);
            }
        }
        self.state = State::Ended;
        Ok(())
    }

    #[inline(always)]
    fn walker(&mut self) -> Walker<'_, Window<R>> {
        Walker {
            input: &mut self.window,
            templates: &self.templates,
            expanded: 0,
            checked_bytes_max: None,
        }
    }

    #[cold]
    fn error(&self, start: usize, cause: Cause) -> Error {
        let key = self.key_at.and_then(|at| reported(&self.window.bytes[at..]));
        Error { offset: self.window.offset + start as u64, key, cause }
    }
}

impl<R: Read> Iterator for Splitter<R> {
    type Item = Result<Batch, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        match std::mem::replace(&mut self.state, State::Ended) {
            State::Reading => self.state = State::Reading,
            State::Failed(error) => return Some(Err(error)),
            State::Ended => return None,
        }
        let mut batch = Batch {
            aux: Vec::new(),
            sizes: Vec::new(),
            libraries: Vec::new(),
            modules: Vec::new(),
            unsupported: Vec::new(),
            offsets: self.window.offset..self.window.offset,
            dialect: self.dialect,
            templates: Arc::clone(&self.templates),
            bytes: Vec::new(),
            spans: Vec::new(),
        };
        while self.window.at < BATCH_BYTES && matches!(self.state, State::Reading) {
            let start = self.window.at;
            if let Err(cause) = self.step(&mut batch) {
                self.state = State::Failed(self.error(start, cause));
            }
        }
        batch.bytes = self.window.cut();
        batch.offsets.end = self.window.offset;
        self.checksum.add(&batch.bytes);
        Some(Ok(batch))
    }
}

fn version_in(header: &[u8; 9]) -> Option<u16> {
    let digits = header.strip_prefix(b"REDIS").or_else(|| header.strip_prefix(b"VALKEY"))?;
    str::from_utf8(digits).ok()?.parse().ok()
}
