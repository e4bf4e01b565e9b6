//! Overlaps the cache misses of many lookups in one large value.

use super::{Large, View};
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
}
