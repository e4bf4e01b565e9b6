//! Steps over whole databases. The commands that use them hold every shard.

use rand::RngExt;
use smallvec::SmallVec;

use crate::keyspace::probes::insight::Probe;
use crate::keyspace::reclaim::slot_indexes::SlotIndexer;
use crate::keyspace::{Db, Entry, Lookup};
use crate::memory::Handle;
use crate::shard::{Database, Footprint, Key};
use crate::slots::{Slot, slot_of};
use crate::stats::Count;

/// Tries before `random_key` stops drawing among keys that keep turning out to be expired.
const RANDOM_KEY_TRIES: usize = 100;

impl Db<'_> {
    /// The selected database, in each shard that has some of it.
    fn slices(&self) -> impl Iterator<Item = &Database> {
        (0..self.keyspace.shard_count()).filter_map(|s| self.guard.shard(s).database(self.index))
    }

    /// Expired keys count until they are reclaimed.
    pub fn key_count(&self) -> usize {
        self.slices().map(Database::len).sum()
    }

    /// Empties the databases for which `chosen` is true. Their memory is freed in the background.
    pub fn flush(&mut self, chosen: impl Fn(usize) -> bool) {
        let (mut garbage, mut bytes) = (Vec::with_capacity(self.keyspace.shard_count()), 0);
        Probe { db: self }.note_flush(&chosen);
        self.tell_interested_in(&chosen, false);
        for shard in 0..self.keyspace.shard_count() {
            let shard = self.guard.shard_mut(shard);
            let indexes: SmallVec<[_; 16]> = shard.databases().map(|(index, _)| index).collect();
            for index in indexes.into_iter().filter(|&index| chosen(index)) {
                let mut database = shard.databases.take(index).expect("it was just listed");
                self.local.stats.count(Count::Changes, database.len() as u64);
                let committed = database.credit.committed;
                self.keyspace.budget.exchange(&mut database.credit, Footprint::default());
                if database.is_in_cut() {
                    self.keyspace.cuts.adopt(Box::new(database));
                } else {
                    bytes += committed;
                    garbage.push(database);
                }
            }
        }
        self.keyspace.budget.free(Box::new(garbage), bytes);
        self.keyspace.note_flush_for_export();
        self.mark_for_log();
        self.wake_waiters_in(&chosen);
        if (0..self.keyspace.shard_count())
            .all(|shard| self.guard.shard_mut(shard).databases.summary().keys == 0)
        {
            self.keyspace.workshop.forget(&self.keyspace.budget);
        }
        self.observer.keys_replaced();
    }

    pub fn flush_all(&mut self) {
        self.flush(|_| true);
        self.observer.flushed_all();
    }

    pub fn swap_databases(&mut self, first: usize, second: usize) {
        if first == second {
            return;
        }
        let chosen = |index| index == first || index == second;
        Probe { db: self }.note_swap();
        self.tell_interested_in(&chosen, false);
        for shard in 0..self.keyspace.shard_count() {
            self.guard.shard_mut(shard).databases.swap(first, second);
        }
        self.tell_interested_in(&chosen, true);
        self.mark_for_log();
        self.wake_waiters_in(&chosen);
        self.observer.keys_replaced();
    }

    /// Treats as changed each key of the chosen databases that exists and is watched.
    fn tell_interested_in(&mut self, chosen: &impl Fn(usize) -> bool, has_arrived: bool) {
        for shard in 0..self.keyspace.shard_count() {
            let shard = self.guard.shard(shard);
            if shard.watchers.is_empty() {
                continue;
            }
            let keys = shard.watchers.keys().filter(|&(index, key)| {
                let exists = |database: &Database| {
                    let found = database.find(Key::new(key));
                    // A key that arrives already expired changes nothing.
                    found.is_some_and(|it| {
                        !has_arrived || database.record(it).deadline() >= self.now
                    })
                };
                chosen(index) && shard.database(index).is_some_and(exists)
            });
            for (index, key) in keys.map(|(index, key)| (index, key.to_vec())).collect::<Vec<_>>() {
                self.within(index, |db| db.tell_interested(Key::new(&key), true));
            }
        }
    }

    fn wake_waiters_in(&mut self, chosen: &impl Fn(usize) -> bool) {
        for shard in 0..self.keyspace.shard_count() {
            let keys = self.guard.shard(shard).waiters.keys().filter(|&(index, _)| chosen(index));
            for (index, key) in keys.map(|(index, key)| (index, key.to_vec())).collect::<Vec<_>>() {
                self.within(index, |db| db.wake_waiters(&key));
            }
        }
    }

    /// Visits about `count` keys from `cursor` on, leaving out the expired ones, and returns the
    /// next cursor, 0 at the end. A cursor is a shard and a position in hash order: below 2^40.
    pub fn scan(&mut self, cursor: u64, count: usize, visit: impl FnMut(Entry)) -> u64 {
        self.scan_for(None, cursor, count, visit)
    }

    /// As `scan`, for the keys of one slot. Others that it has to read are among the `count`.
    pub fn scan_slot(
        &mut self,
        slot: Slot,
        cursor: u64,
        count: usize,
        visit: impl FnMut(Entry),
    ) -> u64 {
        if self.slices().any(|database| database.is_indexed_by_slot() != Some(true)) {
            SlotIndexer { db: self }.hasten();
        }
        self.scan_for(Some(slot), cursor, count, visit)
    }

    /// How many keys a whole `scan_slot` of a held slot would give, if that is known without it.
    pub fn count_in_slot(&self, slot: Slot) -> Option<usize> {
        let none_has_expired = |database: &Database| database.next_timer() > self.now;
        self.slices().map(|it| it.count_in_slot(slot).filter(|_| none_has_expired(it))).sum()
    }

    #[inline]
    fn scan_for(
        &mut self,
        slot: Option<Slot>,
        cursor: u64,
        count: usize,
        mut visit: impl FnMut(Entry),
    ) -> u64 {
        let (mut shard, mut position) = ((cursor >> 32) as usize, cursor as u32);
        let (mut seen, mut expired, is_holding) = (0, Vec::new(), self.keyspace.holds_removals());
        let now = self.expiry_time();
        let mut to_pin = Vec::new();
        while shard < self.keyspace.shard_count() && seen < count {
            let hides_keys = self.guard.shard(shard).leftovers_from.is_some()
                || self.keyspace.ownership().is_some_and(|it| it.has_arrival());
            let next = self.guard.shard(shard).database(self.index).and_then(|database| {
                let wanted = count - seen;
                let sifted = slot.filter(|_| database.is_indexed_by_slot() != Some(true));
                let meet = |handle: Handle| {
                    seen += 1;
                    let entry = Entry::new(self, database, handle);
                    if sifted.is_some_and(|slot| slot_of(entry.key()) != slot) {
                        return;
                    }
                    if self.pins_keys {
                        to_pin.push(Key::new(entry.key()).hash);
                    }
                    match entry.deadline() {
                        _ if hides_keys && !self.keyspace.serves_key(entry.key()) => {}
                        Some(deadline) if deadline < now => expired.push(entry.key().to_vec()),
                        _ if is_holding && !entry.outlives(now) => {}
                        _ => visit(entry),
                    }
                };
                match slot {
                    Some(slot) => database.scan_for_slot(slot, position, wanted, meet),
                    None => database.scan(position, wanted, meet),
                }
            });
            (shard, position) = next.map_or((shard + 1, 0), |position| (shard, position));
        }
        to_pin.into_iter().for_each(|hash| self.local.pinned.add(hash));
        expired.iter().for_each(|key| _ = self.entry(key, Lookup::empty()));
        let has_keys =
            |shard| self.guard.shard(shard).database(self.index).is_some_and(|d| d.len() > 0);
        let more = (shard..self.keyspace.shard_count()).any(has_keys);
        if more { (shard as u64) << 32 | u64::from(position) } else { 0 }
    }

    pub fn random_key(&mut self) -> Option<Vec<u8>> {
        let mut rng = self.rng();
        for _ in 0..RANDOM_KEY_TRIES {
            let mut rank = rng.random_range(0..self.key_count().max(1));
            let has_rank =
                |it: &&Database| rank.checked_sub(it.len()).map(|rest| rank = rest).is_none();
            let database = self.slices().find(has_rank)?;
            let key = database.record(database.table().random(&mut rng)?).key().to_vec();
            if self.keyspace.serves_key(&key) && self.entry(&key, Lookup::empty()).is_some() {
                return Some(key);
            }
        }
        let (mut found, mut cursor) = (None, 0);
        loop {
            cursor =
                self.scan(cursor, RANDOM_KEY_TRIES, |entry| found = Some(entry.key().to_vec()));
            if found.is_some() || cursor == 0 {
                return found;
            }
        }
    }
}
