//! Finds a database's keys by cluster slot: through its `SlotIndex` if that is whole, and else by
//! reading them all.

use super::Database;
use super::slot_index::SlotIndex;
use crate::memory::{Boxed, Handle};
use crate::slots::Slot;
use crate::table::KeyHash;

impl Database {
    #[inline]
    fn whole_slot_index(&self) -> Option<&SlotIndex> {
        self.slot_index.as_deref().filter(|index| index.unindexed_from().is_none())
    }

    /// `None` if it has no index, and else whether that is whole.
    pub fn is_indexed_by_slot(&self) -> Option<bool> {
        self.slot_index.as_ref().map(|index| index.unindexed_from().is_none())
    }

    /// Adds about `count` keys to the index, which it begins if there is none.
    pub fn extend_slot_index(&mut self, count: usize) {
        let mut index = self.slot_index.take().unwrap_or_else(|| Boxed::new(SlotIndex::default()));
        if let Some(position) = index.unindexed_from() {
            let mut handles = Vec::with_capacity(2 * count);
            let next = self.scan(position, count, |handle| handles.push(handle));
            index.extend_to(next, handles.iter().map(|&it| (self.record(it).key(), it)));
        }
        self.slot_index = Some(index);
    }

    /// Gives the index up, with its size.
    pub fn take_slot_index(&mut self) -> Option<(Box<dyn Send>, usize)> {
        let index = self.slot_index.take()?;
        let bytes = index.entry_bytes();
        Some((Box::new(index), bytes))
    }

    /// Expired keys count. `None` if only reading every key could tell.
    #[inline]
    pub fn count_in_slot(&self, slot: Slot) -> Option<usize> {
        Some(self.whole_slot_index()?.count(slot))
    }

    /// As `scan`, but a whole index leaves out the keys of other slots.
    #[inline]
    pub fn scan_for_slot(
        &self,
        slot: Slot,
        position: u32,
        count: usize,
        visit: impl FnMut(Handle),
    ) -> Option<u32> {
        match self.whole_slot_index() {
            Some(index) => index.scan((slot, position), count, |it| self.hash_of(it), visit),
            None => self.scan(position, count, visit),
        }
    }

    fn hash_of(&self, handle: Handle) -> KeyHash {
        KeyHash::of(self.record(handle).key())
    }

    pub(super) fn validate_slot_index(&self, handles: &[Handle]) {
        let Some(index) = self.slot_index.as_deref() else { return };
        let covered = handles.iter().filter(|&&handle| index.covers(self.hash_of(handle)));
        assert_eq!(index.len(), covered.clone().count());
        for &handle in covered {
            let slot = crate::slots::slot_of(self.record(handle).key());
            let (place, mut is_found) = ((slot, self.hash_of(handle).position()), false);
            index.scan(place, 1, |it| self.hash_of(it), |it| is_found |= it == handle);
            assert!(is_found, "the index by slot lacks a record");
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rand::rngs::SmallRng;
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::shard::{Key, Metadata, Usage};
    use crate::slots::slot_of;
    use crate::value::{NEVER, Value};

    fn set(database: &mut Database, name: &[u8], len: usize) {
        let (key, metadata) = (Key::new(name), Metadata { deadline: NEVER, usage: Usage::new(0) });
        database.put(database.find(key), key, Value::string(&vec![b'v'; len]), metadata, 0);
    }

    #[test]
    fn the_index_follows_keys_that_come_move_and_go_while_it_is_built_and_after() {
        let (mut database, mut model) = (Database::default(), BTreeSet::new());
        let mut rng = SmallRng::seed_from_u64(1);
        for step in 0..8000 {
            let name = format!("{{{}}}{}", rng.random_range(0..5), rng.random_range(0..200));
            let key = Key::new(name.as_bytes());
            match (rng.random_range(0..100), database.find(key)) {
                (0, _) => database.compact(0),
                (1..3, _) if step > 1000 => database.extend_slot_index(8),
                (3..30, Some(handle)) => {
                    database.remove(handle, key.hash);
                    model.remove(&name);
                }
                _ => {
                    set(&mut database, key.bytes, rng.random_range(0..60));
                    model.insert(name);
                }
            }
            if step % 200 == 0 {
                database.credit = database.footprint();
                database.validate_moves();
                database.validate();
            }
        }
        for slot in ["0", "1", "2", "3", "4", "5"].map(|tag| slot_of(tag.as_bytes())) {
            let count = model.iter().filter(|name| slot_of(name.as_bytes()) == slot).count();
            assert_eq!(database.count_in_slot(slot), Some(count));
        }
    }

    #[test]
    fn a_search_meets_each_key_once_although_the_index_comes_and_goes() {
        let mut database = Database::default();
        (0..5000).for_each(|n| set(&mut database, format!("{{b}}{n}").as_bytes(), 1));
        for period in [2, 7] {
            let (mut met, mut position, mut step) = (Vec::new(), Some(0), 0);
            while let Some(from) = position {
                let visit = |handle| met.push(database.record(handle).key().to_vec());
                position = database.scan_for_slot(slot_of(b"b"), from, 150, visit);
                step += 1;
                match step % period {
                    0 => drop(database.take_slot_index()),
                    _ => database.extend_slot_index(10_000),
                }
            }
            assert_eq!((met.len(), met.iter().collect::<BTreeSet<_>>().len()), (5000, 5000));
        }
    }
}
