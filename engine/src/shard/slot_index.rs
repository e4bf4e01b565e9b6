//! A database's records in the order of their cluster slots, at up to about 16 bytes each.
//!
//! ```text
//! entry  | 63..50: slot | 49..32: the leading bits of its position in hash order | 31..0: handle |
//! ```
//! A slot's entries are in hash order, so a search may go on from a cursor of the table's.
//!
//! Invariant (see `Database::validate_slot_index`): it has exactly the records whose positions are
//! below `unindexed_from`. So it can be built a step at a time while keys come and go.

use crate::memory::{Handle, movable};
use crate::slots::{Slot, slot_of};
use crate::sorted::{Item, Sorted};
use crate::table::KeyHash;

const SLOT_SHIFT: u32 = 50;
/// The bits of a position that an entry has no room for.
const LOST_BITS: u32 = 14;

#[derive(Clone, Copy)]
struct Entry(u64);

movable!(plain Entry);

impl Item for Entry {
    type Key = u64;

    #[inline]
    fn key(&self) -> &u64 {
        &self.0
    }
}

impl Entry {
    /// Below every entry of the slot from this position on.
    fn bound(slot: Slot, position: u32) -> u64 {
        u64::from(slot) << SLOT_SHIFT | u64::from(position >> LOST_BITS) << u32::BITS
    }

    fn slot(self) -> Slot {
        (self.0 >> SLOT_SHIFT) as Slot
    }

    /// Rounded down.
    fn position(self) -> u32 {
        ((self.0 >> u32::BITS) as u32) << LOST_BITS
    }

    fn record(self) -> Handle {
        bytemuck::cast(self.0 as u32)
    }
}

#[derive(Default)]
pub struct SlotIndex {
    entries: Sorted<Entry>,
    /// A position in hash order, or 2^32 once it is whole.
    unindexed_from: u64,
}

movable!(SlotIndex { entries } plain { unindexed_from });

impl SlotIndex {
    #[inline]
    pub fn entry_bytes(&self) -> usize {
        self.entries.heap_bytes()
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// `None` once it is whole.
    #[inline]
    pub fn unindexed_from(&self) -> Option<u32> {
        self.unindexed_from.try_into().ok()
    }

    pub fn covers(&self, hash: KeyHash) -> bool {
        u64::from(hash.position()) < self.unindexed_from
    }

    /// Takes in the keys before `position`, or all that are left, as `Table::scan` gave them.
    pub fn extend_to<'k>(
        &mut self,
        position: Option<u32>,
        records: impl Iterator<Item = (&'k [u8], Handle)>,
    ) {
        self.unindexed_from = position.map_or(1 << u32::BITS, u64::from);
        records.for_each(|(key, record)| self.follow(key, KeyHash::of(key), None, Some(record)));
    }

    /// Follows a key that has come, moved or gone.
    #[cold]
    pub fn follow(&mut self, key: &[u8], hash: KeyHash, old: Option<Handle>, new: Option<Handle>) {
        if old == new || !self.covers(hash) {
            return;
        }
        let bound = Entry::bound(slot_of(key), hash.position());
        let entry = |record| bound | u64::from(bytemuck::cast::<Handle, u32>(record));
        if let Some(old) = old {
            self.entries.remove(&entry(old)).expect("the index has the record");
        }
        if let Some(new) = new {
            self.entries.insert(Entry(entry(new)));
        }
    }

    #[inline]
    pub fn count(&self, slot: Slot) -> usize {
        self.entries.count_while(&Entry::bound(slot, 0), |entry| entry.slot() == slot)
    }

    /// As `Table::scan`, for one slot. `hash_of` gives the hash of a record's key.
    #[inline]
    pub fn scan(
        &self,
        (slot, position): (Slot, u32),
        count: usize,
        hash_of: impl Fn(Handle) -> KeyHash,
        mut visit: impl FnMut(Handle),
    ) -> Option<u32> {
        let (entries, mut last) = (self.entries.starting_at(&Entry::bound(slot, position)), 0);
        for (visited, entry) in entries.take_while(|entry| entry.slot() == slot).enumerate() {
            if visited >= count && entry.position() > last.max(position) {
                return Some(entry.position());
            }
            last = entry.position();
            if last >= position || hash_of(entry.record()).position() >= position {
                visit(entry.record());
            }
        }
        None
    }
}
