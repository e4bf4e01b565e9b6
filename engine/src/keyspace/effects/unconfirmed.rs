//! Knows which keys have changes that the append-only file has yet to confirm, so that whoever reads
//! one can wait for the disk while the readers of other keys go on.
//!
//! A table of fixed size holds, for each hash, the log's offset after its latest change. It errs
//! only toward waiting: for the other keys of a slot that two unconfirmed keys share, and for all
//! after a change to very many. A key is entered and looked up while its shard is held.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use crate::table::KeyHash;

const SLOTS: usize = 1 << 14;
/// A slot has the offset above a tag of its key.
const TAG_BITS: u32 = 16;
const ANY_KEY: u16 = 0;
/// A commit with more counts as a change to every key.
const KEYS_MAX: usize = SLOTS / 4;

/// The keys that the running command has changed.
#[derive(Default)]
pub struct Changed {
    hashes: Vec<KeyHash>,
    is_all: bool,
}

impl Changed {
    #[inline]
    pub fn add(&mut self, hash: KeyHash) {
        if self.hashes.len() < KEYS_MAX { self.hashes.push(hash) } else { self.add_all() }
    }

    pub fn add_all(&mut self) {
        self.is_all = true;
    }
}

#[derive(Default)]
pub struct Unconfirmed {
    is_watching: AtomicBool,
    slots: OnceLock<Box<[AtomicU64]>>,
    /// The offset after the latest change to every key.
    all: AtomicU64,
    confirmed: AtomicU64,
}

fn place(hash: KeyHash) -> (usize, u16) {
    (hash.position() as usize % SLOTS, (hash.spread() as u16).max(ANY_KEY + 1))
}

impl Unconfirmed {
    pub fn watch(&self, on: bool) {
        if on {
            self.slots.get_or_init(|| (0..SLOTS).map(|_| AtomicU64::new(0)).collect());
        }
        if self.is_watching() != on {
            self.is_watching.store(on, Relaxed);
        }
    }

    #[inline]
    pub(in crate::keyspace) fn is_watching(&self) -> bool {
        self.is_watching.load(Relaxed)
    }

    /// The file has all before `offset`. That goes back only when the log starts afresh.
    pub fn confirm(&self, offset: u64) {
        if self.confirmed.swap(offset, Relaxed) > offset {
            self.all.store(0, Relaxed);
            self.slots.get().into_iter().flatten().for_each(|slot| slot.store(0, Relaxed));
        }
    }

    #[inline]
    fn is_open(&self, slot: u64) -> bool {
        let confirmed = self.confirmed.load(Relaxed) << TAG_BITS | u64::from(u16::MAX);
        slot != 0 && slot.wrapping_sub(confirmed).cast_signed() > 0
    }

    /// Follows the commit that ends at `offset`, and empties `changed`.
    #[inline]
    pub(in crate::keyspace) fn enter(&self, changed: &mut Changed, offset: u64) {
        let Some(slots) = self.slots.get() else { return };
        if std::mem::take(&mut changed.is_all) {
            self.all.fetch_max(offset, Relaxed);
        }
        for (index, tag) in changed.hashes.drain(..).map(place) {
            _ = slots[index].fetch_update(Relaxed, Relaxed, |old| {
                let new = offset << TAG_BITS;
                Some(if self.is_open(old) && old as u16 != tag {
                    // Another worker's commit may have come later, and been entered sooner.
                    let later = if new.wrapping_sub(old).cast_signed() > 0 { new } else { old };
                    later >> TAG_BITS << TAG_BITS | u64::from(ANY_KEY)
                } else {
                    new | u64::from(tag)
                })
            });
        }
    }

    pub fn has(&self, key: &[u8]) -> bool {
        let (index, tag) = place(KeyHash::of(key));
        let slot = self.slots.get().map_or(0, |slots| slots[index].load(Relaxed));
        self.has_any_before(self.all.load(Relaxed))
            || (self.is_open(slot) && [tag, ANY_KEY].contains(&(slot as u16)))
    }

    pub fn has_any_before(&self, offset: u64) -> bool {
        offset > self.confirmed.load(Relaxed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn enter(table: &Unconfirmed, keys: &[String], offset: u64) {
        let mut changed = Changed::default();
        keys.iter().for_each(|key| changed.add(KeyHash::of(key.as_bytes())));
        table.enter(&mut changed, offset);
    }

    #[test]
    fn a_key_is_unconfirmed_until_its_own_change_is_and_others_seldom_are() {
        let keys: Vec<_> = (0..6000).map(|number| number.to_string()).collect();
        let table = Unconfirmed::default();
        let count = |keys: &[String]| keys.iter().filter(|key| table.has(key.as_bytes())).count();
        table.watch(true);
        enter(&table, &keys[..1000], 200);
        enter(&table, &keys[1000..2000], 100);
        assert_eq!(count(&keys[..2000]), 2000);
        assert!(count(&keys[2000..]) < 200);
        table.confirm(199);
        assert_eq!(count(&keys[..1000]), 1000);
        table.confirm(200);
        assert_eq!(count(&keys), 0);
        enter(&table, &keys[..KEYS_MAX + 1], 300);
        assert_eq!(count(&keys), keys.len());
        table.confirm(50);
        assert_eq!(count(&keys), 0);
    }
}
