//! Builds a cluster node's indexes by slot while clients search by slot, and drops them after.
//!
//! An index counts toward `maxmemory`, so a single search does not call for one. A cache that may
//! evict any key makes room for it. Any other has one only while that costs no write its room.

use crate::config::Policy;
use crate::keyspace::Db;
use crate::keyspace::ownership::DATABASE;

const STEP_KEYS: usize = 128;
const SEARCH_STEPS: usize = 8;
/// More than an index takes for a key.
const BYTES_PER_KEY: usize = 18;
/// The fraction of the limit that an index leaves free, if nothing may be evicted for it.
const SPARED_DIVISOR: usize = 64;

pub struct SlotIndexer<'d, 'a> {
    pub(in crate::keyspace) db: &'d mut Db<'a>,
}

impl SlotIndexer<'_, '_> {
    /// Does a few microseconds of work in a held shard, and says whether there was any.
    pub fn step(&mut self, shard: usize) -> bool {
        let keyspace = self.db.keyspace;
        let Some(ownership) = keyspace.ownership() else { return false };
        let Some(database) = self.db.guard.shard(shard).database(DATABASE) else { return false };
        let is_whole = database.is_indexed_by_slot();
        let spared = self.db.limit() / SPARED_DIVISOR;
        // It takes more room to begin than to go on, so that none is built only to be dropped.
        let need = match is_whole {
            None => 2 * spared + database.len() * keyspace.shard_count() * BYTES_PER_KEY,
            Some(_) => spared,
        };
        let is_due = ownership.is_searched_often(self.db.now) && self.can_spare(need);
        if is_whole == is_due.then_some(true) {
            return false;
        }
        if is_due {
            let database = self.db.guard.shard_mut(shard).database_mut(DATABASE);
            database.extend_slot_index(STEP_KEYS);
            keyspace.budget.settle(database);
        } else {
            self.drop_index(shard);
        }
        true
    }

    /// For a search that holds every shard and has had to read keys, so that the next need not.
    pub fn hasten(&mut self) {
        for shard in 0..self.db.keyspace.shard_count() {
            if (0..SEARCH_STEPS).take_while(|_| self.step(shard)).count() > 0 {
                return;
            }
        }
    }

    /// Drops the indexes if a write needs their room. That of a busy shard is left to housekeeping.
    #[inline]
    pub fn give_way(&mut self, need: usize) {
        if let Some(ownership) = self.db.keyspace.ownership()
            && ownership.is_searched_often(self.db.now)
            && !self.can_spare(need)
        {
            ownership.forget_searches();
            for shard in 0..self.db.keyspace.shard_count() {
                self.db.visit_to_reclaim(shard, |db| SlotIndexer { db }.drop_index(shard));
            }
        }
    }

    fn drop_index(&mut self, shard: usize) {
        if self.db.guard.shard(shard).database(DATABASE).is_none() {
            return;
        }
        let database = self.db.guard.shard_mut(shard).database_mut(DATABASE);
        if let Some((index, bytes)) = database.take_slot_index() {
            self.db.keyspace.budget.free(index, bytes);
            self.db.keyspace.budget.settle(database);
        }
    }

    fn can_spare(&self, bytes: usize) -> bool {
        let keyspace = self.db.keyspace;
        matches!(self.db.config().policy, Policy::AllKeys(_)) && !keyspace.holds_removals()
            || keyspace.used_memory().saturating_add(bytes) <= self.db.limit()
    }
}
