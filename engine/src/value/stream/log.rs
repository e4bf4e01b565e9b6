//! A stream's entries, in chunks, and what it remembers of those that have gone.

use smallvec::SmallVec;

use super::chunk::{Chunk, Entries};
use super::entry::Entry;
use super::id::Id;
use crate::config::Packing;
use crate::memory::movable;
use crate::sorted::Sorted;
use crate::value::element::Element;

/// The most text in one entry, and in a chunk of several.
pub const ENTRY_BYTES_MAX: usize = 1 << 30;
/// A count of entries stops here, since commands and replies spell it as a signed number.
pub const COUNT_MAX: u64 = i64::MAX as u64;
/// A new chunk starts with the size of the one before, up to this.
const EXPECTED_BYTES_MAX: usize = 8 << 10;

#[derive(Clone, Default)]
pub struct Log {
    chunks: Sorted<Chunk>,
    len: usize,
    last_id: Id,
    /// The highest ID that was deleted by name. Trims do not count.
    pub max_deleted: Id,
    /// How many entries there have ever been.
    pub added: u64,
}

movable!(Log { chunks } plain { len, last_id, max_deleted, added });

/// Reads.
impl Log {
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// A new entry's ID must be above it.
    #[inline]
    pub fn last_id(&self) -> Id {
        self.last_id
    }

    #[inline]
    pub fn chunks(&self) -> &Sorted<Chunk> {
        &self.chunks
    }

    #[inline]
    pub fn first(&self) -> Option<Entry<'_>> {
        self.chunks.iter().find_map(|chunk| chunk.entries().next())
    }

    /// Zero if there are no entries.
    #[inline]
    pub fn first_id(&self) -> Id {
        self.first().map_or(Id::ZERO, |entry| entry.id)
    }

    pub fn last(&self) -> Option<Entry<'_>> {
        self.chunks.iter().rev().find_map(|chunk| chunk.entries().last())
    }

    #[inline]
    pub fn get(&self, id: Id) -> Option<Entry<'_>> {
        let chunk = self.chunks.starting_at(&id).next()?;
        chunk.entries().skip_to(id).next().filter(|entry| entry.id == id)
    }

    /// The entries from `start` on.
    #[inline]
    pub fn starting_at(&self, start: Id) -> impl Iterator<Item = Entry<'_>> {
        let mut chunks = self.chunks.starting_at(&start);
        let mut entries =
            chunks.next().map_or_else(Entries::default, |it| it.entries().skip_to(start));
        std::iter::from_fn(move || {
            loop {
                match entries.next() {
                    None => entries = chunks.next()?.entries(),
                    entry => return entry,
                }
            }
        })
    }

    #[inline]
    pub fn after(&self, id: Id) -> impl Iterator<Item = Entry<'_>> {
        self.starting_at(id.next().unwrap_or(id)).filter(move |entry| entry.id > id)
    }

    #[inline]
    pub fn has_after(&self, id: Id) -> bool {
        id < self.last_id && self.after(id).next().is_some()
    }

    /// The entries up to `end`, last first.
    pub fn back_from(&self, end: Id) -> impl Iterator<Item = Entry<'_>> {
        self.chunks.back_from(&end).flat_map(move |chunk| {
            let mut entries = Vec::with_capacity(chunk.len());
            entries.extend(chunk.entries().take_while(|entry| entry.id <= end));
            entries.into_iter().rev()
        })
    }

    /// Whether an entry from `id` on has been deleted by name.
    #[inline]
    pub fn has_gaps_from(&self, id: Id) -> bool {
        !self.is_empty() && self.max_deleted != Id::ZERO && id <= self.max_deleted
    }

    /// How many entries had been added once `id` was, if that can still be known.
    pub fn added_up_to(&self, id: Id) -> Option<u64> {
        let (first, gone) = (self.first_id(), self.added.saturating_sub(self.len as u64));
        if self.added == 0 || (self.is_empty() && id <= self.last_id) {
            Some(self.added)
        } else if id != Id::ZERO && id < self.max_deleted {
            None
        } else if id >= self.last_id {
            (id == self.last_id).then_some(self.added)
        } else {
            (id <= first && !self.has_gaps_from(first)).then(|| gone + u64::from(id == first))
        }
    }

    pub fn validate(&self) {
        self.chunks.validate();
        self.chunks.iter().for_each(Chunk::validate);
        assert!(self.chunks.iter().is_sorted_by(|a, b| a.last() < b.base()));
        assert!(self.chunks.last().is_none_or(|chunk| chunk.last() <= self.last_id));
        assert_eq!(self.len, self.chunks.iter().map(Chunk::len).sum());
    }
}

/// Writes.
impl Log {
    /// Adds an entry above `last_id`. `fields` has names and values by turns.
    #[inline]
    pub fn append(&mut self, id: Id, fields: &[&[u8]], packing: &Packing) {
        let (mut names, mut values) = (SmallVec::<[_; 16]>::new(), SmallVec::<[_; 16]>::new());
        let mut text_bytes = 0;
        for [name, value] in fields.as_chunks().0 {
            names.push(Element::new(name));
            values.push(Element::new(value));
            text_bytes += name.len() + value.len();
        }
        let or_most = |limit: usize| if limit == 0 { ENTRY_BYTES_MAX } else { limit };
        let has_room = |chunk: &Chunk| {
            let (entries, bytes) = chunk.size_in_redis();
            entries < or_most(packing.stream_node_entries)
                && bytes + text_bytes < or_most(packing.stream_node_bytes).min(ENTRY_BYTES_MAX)
        };
        let (names, values) = (names.iter().copied(), values.iter().copied());
        if self.chunks.last().is_some_and(has_room) {
            self.chunks.update_last(|chunk| {
                chunk.push(id, (!chunk.has_names(names.clone())).then_some(names), values);
            });
            (self.len, self.last_id) = (self.len + 1, id);
        } else {
            let expected = self.chunks.last().map_or(0, Chunk::used_bytes);
            let mut chunk = Chunk::new(id, names, values.clone(), expected.min(EXPECTED_BYTES_MAX));
            chunk.push(id, None, values);
            self.append_chunk(chunk);
        }
        self.added = (self.added + 1).min(COUNT_MAX);
    }

    /// Its entries must be above `last_id`. They do not count as added.
    pub fn append_chunk(&mut self, chunk: Chunk) {
        self.chunks.update_last(Chunk::seal);
        (self.len, self.last_id) = (self.len + chunk.len(), chunk.last());
        self.chunks.insert(chunk);
    }

    /// No entry may be above `id`.
    pub fn set_last_id(&mut self, id: Id) {
        // New entries must come after the deleted ones too.
        while let Some(chunk) = self.chunks.last().filter(|chunk| chunk.last() > id) {
            if chunk.is_empty() {
                self.chunks.remove(&chunk.last());
            } else {
                self.chunks.update_last(Chunk::cut_deleted_end);
            }
        }
        self.last_id = id;
    }

    /// Deletes an entry by name, and says whether it was there.
    pub fn delete(&mut self, id: Id) -> bool {
        let Some(chunk) = self.chunks.starting_at(&id).next().map(Chunk::last) else {
            return false;
        };
        let deleted = self.delete_in(chunk, id);
        if deleted {
            self.max_deleted = self.max_deleted.max(id);
            self.remove_if_empty(chunk);
        }
        deleted
    }

    /// As `delete`, for a trim. `chunk` is the last ID of the entry's chunk, which stays.
    #[inline]
    pub(super) fn delete_in(&mut self, chunk: Id, id: Id) -> bool {
        let deleted = self.chunks.update(&chunk, |chunk| chunk.delete(id)) == Some(true);
        self.len -= usize::from(deleted);
        deleted
    }

    pub(super) fn remove_if_empty(&mut self, chunk: Id) {
        if self.chunks.get(&chunk).is_some_and(Chunk::is_empty) {
            self.chunks.remove(&chunk);
        }
    }

    /// Removes the first `chunks`, which hold `entries`. Gives back those that are not yet freed.
    pub(super) fn remove_first(&mut self, chunks: usize, entries: usize) -> Sorted<Chunk> {
        self.len -= entries;
        self.chunks.remove_first(chunks)
    }
}
