//! Removes expired keys that no client asks for again, a few at a time as their timers fire.
//!
//! Lookups check deadlines themselves, so falling behind wastes memory but never serves stale
//! data. That is why a cycle may stop after any step and resume later.
//!
//! A hash with field TTLs is filed under its earliest deadline, in a second wheel unless the key
//! has a deadline of its own. A command that meets a huge hash full of expired fields waits while
//! they are removed in slices. Inside `MULTI`, or where a script did not declare the key, they go
//! all at once.

use std::sync::atomic::Ordering;

use rand::RngExt;
use smallvec::SmallVec;

use crate::keyspace::Db;
use crate::keyspace::access::expired::FIELDS_IN_PASSING_MAX;
use crate::memory::Handle;
use crate::shard::{Key, Summary};
use crate::table::KeyHash;

/// Keys in one step: enough to overlap their cache misses, few enough to hold a shard briefly.
const STEP_KEYS: usize = 32;
const STEP_FIELDS_PER_KEY: usize = 32;

/// Expires keys and fields in held shards.
pub struct Expirer<'d, 'a> {
    pub(in crate::keyspace) db: &'d mut Db<'a>,
}

impl Expirer<'_, '_> {
    /// Whether some hash has ever had more timed fields than a lookup should remove at once.
    #[inline]
    pub fn may_have_field_backlog(&self) -> bool {
        self.db.keyspace.many_timed_fields.load(Ordering::Relaxed) && self.removes()
    }

    #[inline]
    fn removes(&self) -> bool {
        !self.db.replays && !self.db.keyspace.holds_removals()
    }

    /// Removes some of the expired fields of a key in a held shard, and says whether any are left.
    pub fn reduce_field_backlog(&mut self, key: &[u8]) -> bool {
        let key = self.db.key(key);
        let behind = |db: &Db| {
            let database = db.database(key).filter(|database| database.has_large_values())?;
            let handle = database.find(key)?;
            (database.field_deadline(database.record(handle)) < db.now).then_some(handle)
        };
        let Some(handle) = behind(self.db) else { return false };
        self.db.expire(key, handle, FIELDS_IN_PASSING_MAX);
        behind(self.db).is_some()
    }

    /// See `Worker::expire_own_key`. No shard is held.
    pub fn expire_own_key(&mut self, database: usize, key: &[u8]) -> bool {
        let key = Key::new(key);
        (self.db.index, self.db.writes) = (database, true);
        let is_timed = |db: &mut Db| {
            db.find(key).is_some_and(|handle| db.database_mut(key).record(handle).timer().is_some())
        };
        self.db.visit_to_reclaim(self.db.keyspace.shard_of(key.hash), is_timed).unwrap_or(true)
    }

    /// Handles a few fired timers in a held shard. False if there were none to handle.
    pub fn step(&mut self, shard: usize) -> bool {
        if !self.removes() {
            return false;
        }
        let now = self.db.now;
        let is_due = |summary: &Summary| summary.next_timer <= now;
        let overview = self.db.guard.shard_mut(shard).databases.overview();
        // At random, so that no database waits behind a crowd in another.
        let path = is_due(overview.total()).then(|| self.db.local.rng.random());
        let index = path.and_then(|path| overview.find(path, is_due));
        index.is_some_and(|index| self.db.within(index, |db| Expirer { db }.expire_fired(shard)))
    }

    fn expire_fired(&mut self, shard: usize) -> bool {
        let now = self.db.now;
        let database = self.db.guard.shard_mut(shard).database_mut(self.db.index);
        // The wheel removes fastest from the end.
        let fired = database.fired(now).iter().rev().take(STEP_KEYS);
        let mut batch: SmallVec<[(Handle, KeyHash); STEP_KEYS]> =
            fired.map(|&handle| (handle, KeyHash::default())).collect();
        for &(handle, _) in &batch {
            database.arena().prefetch(handle, 0);
            database.arena().prefetch(handle, 48);
        }
        for (handle, hash) in &mut batch {
            *hash = KeyHash::of(database.record(*handle).key());
            database.table().prefetch(*hash);
        }
        let any = !batch.is_empty();
        let mut name = SmallVec::<[u8; 128]>::new();
        for (handle, hash) in batch {
            let database = self.db.guard.shard_mut(shard).database_mut(self.db.index);
            let record = database.record(handle);
            let mut left = Some(handle);
            if database.due(record) < now {
                name.clear();
                name.extend_from_slice(record.key());
                left = self.db.expire(Key { bytes: &name, hash }, handle, STEP_FIELDS_PER_KEY);
            }
            if let Some(handle) = left {
                let database = self.db.guard.shard_mut(shard).database_mut(self.db.index);
                database.refile(handle, now);
                self.db.keyspace.budget.settle(database);
            }
        }
        any
    }
}
