//! Overlaps the cache misses of many lookups in one large value.

use super::{Editor, Large, ValueType, View};
use crate::table::KeyHash;

/// Lookups prepared at a time: about as many loads as a core keeps in flight.
pub const BATCH: usize = 16;

impl<T: Large> View<'_, T> {
    /// Starts loading what lookups of the first `BATCH` of `members` will read.
    #[inline]
    pub fn prefetch_members(self, members: impl ExactSizeIterator<Item: AsRef<[u8]>>) {
        let (View::Large(large), count @ 2..) = (self, members.len()) else { return };
        let mut hashes = [KeyHash::default(); BATCH];
        for (hash, member) in hashes.iter_mut().zip(members) {
            *hash = KeyHash::of(member.as_ref());
            large.prefetch(*hash, false);
        }
        hashes.iter().take(count).for_each(|&hash| large.prefetch(hash, true));
    }

    /// Yields `members` in order, prefetching them a batch at a time.
    #[inline]
    pub fn prefetching<'m>(self, members: &'m [&'m [u8]]) -> impl Iterator<Item = &'m [u8]> {
        let batches = members.chunks(BATCH);
        batches.inspect(move |batch| self.prefetch_members(batch.iter())).flatten().copied()
    }
}

impl<T: ValueType> Editor<'_, T> {
    /// Calls `edit` with `members` in order, prefetching them a batch at a time.
    #[inline]
    pub fn for_each_member(&mut self, members: &[&[u8]], mut edit: impl FnMut(&mut Self, &[u8])) {
        for batch in members.chunks(BATCH) {
            self.view().prefetch_members(batch.iter());
            batch.iter().for_each(|member| edit(self, member));
        }
    }
}
