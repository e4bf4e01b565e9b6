//! What the builders share. A builder makes a whole collection from a snapshot's elements or a
//! command's result, in one pass: it checks them, and writes the packed or the large form directly.
//!
//! Elements wait in a `Workspace` while the collection may yet be packed.

use std::borrow::Cow;
use std::cell::Cell;
use std::ops::{Deref, DerefMut};

use super::element::Element;
use super::rows::{self, OVERSIZED_BYTES_MAX, ROWS_MAX};
use super::{Body, Kind, PACKED_BYTES_MAX, Value, ValueType};
use crate::error::CommandError;
use crate::memory::Handle;
use crate::table::MapBuilder;

/// Why elements make no collection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    Duplicate,
    NotANumber,
    TooLarge,
}

/// A command's result is distinct and has no NaN, so size is its only possible flaw.
impl From<Flaw> for CommandError {
    fn from(flaw: Flaw) -> Self {
        debug_assert_eq!(flaw, Flaw::TooLarge);
        Self::VALUE_FULL
    }
}

/// Buffers to use again for each value. A packed value borrows from it.
#[derive(Default)]
pub struct Workspace {
    pub(super) draft: Draft,
    /// The members of a set of integers, or the deadline or score of each row of the draft.
    pub(super) numbers: Vec<u64>,
    /// The rows of the draft, in the order that they are packed in.
    pub(super) order: Vec<usize>,
    pub(super) packed: Vec<u8>,
    /// The tags of a list's elements, whose payloads are in `packed`.
    pub(super) tags: Vec<u8>,
}

/// A workspace that a long list element has stretched past this is not kept.
const KEPT_BYTES_MAX: usize = 4 * PACKED_BYTES_MAX;

thread_local! {
    static KEPT: Cell<Workspace> = Cell::default();
}

/// The thread's workspace, so that a command finds its buffers allocated. Dropping gives it back.
pub struct KeptWorkspace(Workspace);

impl KeptWorkspace {
    pub fn take() -> Self {
        Self(KEPT.take())
    }
}

impl Drop for KeptWorkspace {
    fn drop(&mut self) {
        if self.packed.capacity() <= KEPT_BYTES_MAX {
            // A thread that is ending may have dropped its workspace already.
            _ = KEPT.try_with(|kept| kept.set(std::mem::take(&mut self.0)));
        }
    }
}

impl Deref for KeptWorkspace {
    type Target = Workspace;

    fn deref(&self) -> &Workspace {
        &self.0
    }
}

impl DerefMut for KeptWorkspace {
    fn deref_mut(&mut self) -> &mut Workspace {
        &mut self.0
    }
}

impl Workspace {
    #[inline]
    pub(super) fn cleared(&mut self) -> &mut Self {
        let Self { draft, numbers, order, packed, tags } = self;
        draft.clear();
        numbers.clear();
        order.clear();
        packed.clear();
        tags.clear();
        self
    }

    /// Whether what has been packed may be stored so.
    #[inline]
    pub(super) fn packed_fits(&self) -> bool {
        self.packed.len()
            <= if self.draft.oversized { OVERSIZED_BYTES_MAX } else { PACKED_BYTES_MAX }
    }

    #[inline]
    pub(super) fn packed_value(&self, kind: Kind) -> Value<'_> {
        Value { kind, body: Body::Packed(Cow::Borrowed(&self.packed)) }
    }
}

pub fn large_value<T: ValueType>(large: T) -> Value<'static> {
    Value { kind: T::KIND, body: Body::Large(Box::new(large)) }
}

/// Adds an entry to a large form, and returns it with its value to fill in.
#[inline]
pub(super) fn add_entry<'m>(
    map: &'m mut MapBuilder,
    key: Element,
    value_len: usize,
) -> Result<(Handle, &'m mut [u8]), Flaw> {
    map.push(&key.text(), value_len).ok_or(Flaw::TooLarge)
}

/// Encoded rows whose first elements are distinct.
#[derive(Default)]
pub(super) struct Draft {
    bytes: Vec<u8>,
    /// Where each row ends.
    ends: Vec<u16>,
    tags: Vec<u8>,
    /// A bit for each tag in use, which spares most rows a search.
    used_tags: [u64; 4],
    /// Whether an element is longer than the settings allow.
    pub oversized: bool,
}

impl Draft {
    #[inline]
    fn clear(&mut self) {
        self.bytes.clear();
        self.ends.clear();
        self.tags.clear();
        (self.used_tags, self.oversized) = ([0; 4], false);
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub fn row(&self, index: usize) -> &[u8] {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.bytes[start.into()..self.ends[index].into()]
    }

    /// Appends a row to `out`, and gives its tag.
    #[inline]
    pub fn copy_row(&self, index: usize, out: &mut Vec<u8>) -> u8 {
        out.extend_from_slice(self.row(index));
        self.tags[index]
    }

    /// Adds a row, unless the rows would be too many or too long to pack.
    #[inline(always)]
    pub fn try_push<const COLUMNS: usize>(
        &mut self,
        row: [Element; COLUMNS],
        rows_max: usize,
        element_bytes_max: usize,
    ) -> Result<bool, Flaw> {
        let row = row.map(Element::to_store);
        let end = self.bytes.len() + rows::encoded_len(&row);
        if self.len() >= rows_max.min(ROWS_MAX) || end > PACKED_BYTES_MAX {
            return Ok(false);
        }
        let tag = rows::tag_of(row[0]);
        let (word, bit) = (usize::from(tag / 64), 1 << (tag % 64));
        if self.used_tags[word] & bit != 0 && self.has(row[0], tag) {
            return Err(Flaw::Duplicate);
        }
        self.used_tags[word] |= bit;
        for element in row {
            self.oversized |= !element.is_no_longer_than(element_bytes_max);
            element.append_to(&mut self.bytes);
        }
        self.ends.push(end as u16);
        self.tags.push(tag);
        Ok(true)
    }

    fn has(&self, key: Element, tag: u8) -> bool {
        memchr::memchr_iter(tag, &self.tags).any(|index| key.is_at(self.row(index)))
    }
}
