//! Finds where a value ends without decoding it, for the types that ebbcache lacks too.
//!
//! Every turn of every loop consumes a byte, so a false count ends with the input.

use super::compact::Elements;
use super::error::{Cause, ModuleType, Result};
use super::format::{Container, Deadlines, Layout};
use super::input::{Head, Input};
use super::lzf;
use super::templates::Templates;

const STREAM_ID_BYTES: u64 = 16;
const TIME_BYTES: u64 = 8;
/// About the memory that a part of a stream takes beside its strings, which can be far shorter.
const STREAM_PART_BYTES: u64 = 256;
const PENDING_BYTES: u64 = 96;
/// A template's names are expanded to be counted, before any room is made for them.
const NAMES_BYTES_MAX: u64 = 16 << 20;
/// What one of those names takes beside its text while its hash is decoded.
const NAME_BYTES: u64 = 64;
/// From here on the length of a score's text stands for NaN or an infinity.
pub const SCORE_NOT_FINITE: u8 = 253;

pub struct Walker<'a, I> {
    pub input: &'a mut I,
    pub templates: &'a Templates,
    /// The total length of the strings passed, once they are expanded.
    pub expanded: u64,
    /// If set, each compressed string must really expand to what it says, and to no more than this.
    pub checked_bytes_max: Option<usize>,
}

impl<I: Input> Walker<'_, I> {
    #[inline(always)]
    pub fn string(&mut self) -> Result {
        let len = match self.input.head()? {
            Head::Plain(len) => self.fixed(len).map(|()| len)?,
            Head::Integer(_) => size_of::<i32>() as u64,
            Head::Compressed { stored, expanded } => {
                let data = self.input.bytes(stored)?;
                if let Some(bytes_max) = self.checked_bytes_max {
                    lzf::check(data, expanded as usize)?;
                    if expanded > bytes_max as u64 {
                        return Err(Cause::TooLarge);
                    }
                }
                expanded
            }
        };
        self.expanded = self.expanded.saturating_add(len);
        Ok(())
    }

    #[inline(always)]
    fn fixed(&mut self, len: u64) -> Result {
        self.input.bytes(len).map(drop)
    }

    #[inline]
    pub fn lengths(&mut self, count: usize) -> Result {
        (0..count).try_for_each(|_| self.input.length().map(drop))
    }

    /// A count, and that many of something.
    #[inline]
    fn each(&mut self, mut one: impl FnMut(&mut Self) -> Result) -> Result {
        (0..self.input.length()?).try_for_each(|_| one(self))
    }

    /// As `each`, for things that take `bytes` each once they are loaded.
    fn each_of(&mut self, bytes: u64, mut one: impl FnMut(&mut Self) -> Result) -> Result {
        self.each(|it| {
            it.expanded = it.expanded.saturating_add(bytes);
            one(it)
        })
    }

    #[inline(always)]
    pub fn value(&mut self, layout: Layout) -> Result {
        if layout == Layout::String { self.string() } else { self.collection(layout) }
    }

    fn collection(&mut self, layout: Layout) -> Result {
        use Container::Plain;
        if let Layout::Hash(_, Deadlines::AfterEarliest) = layout {
            self.fixed(TIME_BYTES)?;
        }
        match layout {
            Layout::List(Plain) | Layout::Set(Plain) | Layout::Quicklist => self.each(Self::string),
            Layout::Quicklist2 => self.each(|it| it.lengths(1).and_then(|()| it.string())),
            Layout::SortedSet(Plain) => self.each(|it| it.string().and_then(|()| it.fixed(8))),
            Layout::SortedSetWithTextScores => self.each(|it| {
                it.string()?;
                let len = it.input.byte()?;
                it.fixed(if len < SCORE_NOT_FINITE { len.into() } else { 0 })
            }),
            Layout::Hash(Plain, deadlines) => self.each(|it| it.field(deadlines)),
            Layout::Stream(revision) => self.stream(revision),
            Layout::HashWithTemplate(values) => {
                let count = self.own_names()?;
                self.expanded = self.expanded.saturating_add(count * NAME_BYTES);
                if values == Plain { self.strings(count) } else { self.string() }
            }
            Layout::HashByTemplate(Plain) => {
                let names = self.templates.names(self.input.length()?)?;
                self.strings(names.len() as u64)
            }
            Layout::Module => self.module().map(drop),
            Layout::Array => self.array(),
            _ => self.string(),
        }
    }

    pub fn strings(&mut self, count: u64) -> Result {
        (0..count).try_for_each(|_| self.string())
    }

    /// Gives their number.
    fn own_names(&mut self) -> Result<u64> {
        if self.input.names_container()? == Container::Plain {
            let count = self.input.length()?;
            return self.strings(count).map(|()| count);
        }
        let mut buffer = Vec::new();
        let listpack = match self.input.head()? {
            Head::Plain(len) => self.input.bytes(len)?,
            Head::Compressed { stored, expanded: expanded @ ..=NAMES_BYTES_MAX } => {
                lzf::expand(self.input.bytes(stored)?, expanded as usize, &mut buffer)?
            }
            Head::Compressed { .. } => return Err(Cause::TooLarge),
            Head::Integer(_) => &[],
        };
        self.expanded = self.expanded.saturating_add(listpack.len() as u64);
        let mut names = Elements::new(Container::Listpack, listpack)?;
        std::iter::from_fn(|| names.next().transpose())
            .try_fold(0, |count, it| it.and(Ok(count + 1)))
    }

    #[inline(always)]
    fn field(&mut self, deadlines: Deadlines) -> Result {
        if matches!(deadlines, Deadlines::Absolute | Deadlines::AfterEarliest) {
            self.lengths(1)?;
        }
        self.string()?;
        self.string()?;
        if deadlines == Deadlines::Trailing { self.fixed(TIME_BYTES) } else { Ok(()) }
    }

    fn stream(&mut self, revision: u8) -> Result {
        self.each_of(STREAM_PART_BYTES, |node| node.string().and_then(|()| node.string()))?;
        // The length and the last ID; then the first ID, the last deleted and the count added.
        self.lengths(if revision >= 2 { 8 } else { 3 })?;
        self.each_of(STREAM_PART_BYTES, |group| group.consumer_group(revision))?;
        if revision >= 4 {
            // What makes producers idempotent: two limits, their recent IDs, and two counts.
            self.lengths(2)?;
            self.each_of(STREAM_PART_BYTES, |producer| {
                producer.string()?;
                producer
                    .each_of(STREAM_PART_BYTES, |sent| sent.string().and_then(|()| sent.lengths(2)))
            })?;
            self.lengths(2)?;
        }
        Ok(())
    }

    fn consumer_group(&mut self, revision: u8) -> Result {
        let ids = |it: &mut Self| it.each(|id| id.fixed(STREAM_ID_BYTES));
        self.string()?;
        self.lengths(if revision >= 2 { 3 } else { 2 })?;
        self.each_of(PENDING_BYTES, |pending| {
            pending.fixed(STREAM_ID_BYTES + TIME_BYTES).and_then(|()| pending.lengths(1))
        })?;
        self.each_of(STREAM_PART_BYTES, |consumer| {
            consumer.string()?;
            consumer.fixed(if revision >= 3 { 2 * TIME_BYTES } else { TIME_BYTES })?;
            ids(consumer)
        })?;
        if revision >= 5 { ids(self) } else { Ok(()) }
    }

    fn array(&mut self) -> Result {
        let count = self.input.length()?;
        let has_cursor = self.input.length()? != 0;
        self.lengths(has_cursor.into())?;
        (0..count).try_for_each(|_| {
            self.lengths(1)?;
            match self.input.length()? {
                0 | 3 => self.string(),
                1 | 2 => self.fixed(8),
                _ => Err(Cause::Corrupt("an array is malformed")),
            }
        })
    }

    /// A module's ID and data, whether of a key or its own.
    pub fn module(&mut self) -> Result<ModuleType> {
        let id = self.input.length()?;
        self.module_data().map(|()| ModuleType(id))
    }

    /// What modules have attached to the key that follows.
    pub fn key_metadata(&mut self) -> Result {
        self.each(|class| class.fixed(4).and_then(|()| class.module_data()))
    }

    fn module_data(&mut self) -> Result {
        loop {
            match self.input.length()? {
                0 => return Ok(()),
                1 | 2 => self.lengths(1)?,
                3 => self.fixed(4)?,
                4 => self.fixed(8)?,
                5 => self.string()?,
                _ => return Err(Cause::Corrupt("a module's data is malformed")),
            }
        }
    }

    /// The name of a migration, and its ranges of slots.
    pub fn slot_import(&mut self) -> Result {
        self.string()?;
        self.each(|range| range.lengths(2))
    }
}
