//! Removes what has expired: one key when a lookup meets it, or a few whose timers have fired.
//!
//! Lookups check deadlines themselves, so falling behind wastes memory but never serves stale
//! data. That is why a cycle may stop after any step and resume later.

use std::sync::atomic::Ordering;

use smallvec::SmallVec;

use crate::event::Event;
use crate::keyspace::Db;
use crate::memory::Handle;
use crate::shard::Key;
use crate::stats::Count;
use crate::table::KeyHash;
use crate::value::hash::Hash;

/// Keys in one step: enough to overlap their cache misses, few enough to hold a shard briefly.
const STEP_KEYS: usize = 32;
const STEP_FIELDS_PER_KEY: usize = 32;
/// Removing this many fields takes under a millisecond.
pub(in crate::keyspace) const FIELDS_IN_PASSING_MAX: usize = 4096;

impl Db<'_> {
    /// Removes a key that is past its deadline, or else up to `most_fields` fields that are past
    /// theirs. Returns the record that is left.
    #[cold]
    pub(in crate::keyspace) fn expire(
        &mut self,
        key: Key,
        handle: Handle,
        most_fields: usize,
    ) -> Option<Handle> {
        let (now, deadline) = (self.now, self.database_mut(key).record(handle).deadline());
        if deadline < now {
            self.stats().count(Count::ExpiredKeys, 1);
            self.stats().expiry_lag_ms.record(now - deadline);
            self.remove_record(key, handle, Event::EXPIRED);
            return None;
        }
        let (removed, _, edit) =
            self.run_editor::<Hash, _>(key, handle, |hash| hash.remove_expired(now, most_fields));
        self.stats().count(Count::ExpiredFields, removed as u64);
        self.store_edit::<Hash>(key, Some(handle), edit, &[Event::FIELDS_EXPIRED]);
        self.database_mut(key).find(key)
    }

    /// Whether some hash has ever had more timed fields than a lookup should remove at once.
    #[inline]
    pub(crate) fn may_have_field_backlog(&self) -> bool {
        self.keyspace.many_timed_fields.load(Ordering::Relaxed)
    }

    /// Removes some of the expired fields of a key in a held shard, and says whether any are left.
    pub(crate) fn reduce_field_backlog(&mut self, key: &[u8]) -> bool {
        let key = self.key(key);
        let behind = |db: &Self| {
            let database = db.database(key).filter(|database| database.has_large_values())?;
            let handle = database.find(key)?;
            (database.value(database.record(handle)).field_deadline() < db.now).then_some(handle)
        };
        let Some(handle) = behind(self) else { return false };
        self.expire(key, handle, FIELDS_IN_PASSING_MAX);
        behind(self).is_some()
    }

    /// Handles a few fired timers in each database of a held shard. False if there were none
    /// to handle.
    pub(in crate::keyspace) fn expire_step(&mut self, shard: usize) -> bool {
        let databases = self.hand.shard(shard).databases();
        let fired = databases.filter(|(_, database)| !database.fired(self.now).is_empty());
        let indexes: SmallVec<[usize; 16]> = fired.map(|(index, _)| index).collect();
        let mut any = false;
        for &index in &indexes {
            any |= self.within(index, |db| db.expire_fired(shard));
        }
        any
    }

    fn expire_fired(&mut self, shard: usize) -> bool {
        let now = self.now;
        let database = self.hand.shard_mut(shard).database_mut(self.index);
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
        if self.is_cutting() {
            let database = self.hand.shard(shard).database(self.index).expect("it has timers");
            // The fields of a huge hash wait for the snapshot, as its writers do.
            batch.retain(|&mut (handle, _)| {
                let record = database.record(handle);
                record.deadline() < now || !self.is_too_large_to_copy(database, record)
            });
        }
        let any = !batch.is_empty();
        let mut name = SmallVec::<[u8; 128]>::new();
        for (handle, hash) in batch {
            let database = self.hand.shard_mut(shard).database_mut(self.index);
            let record = database.record(handle);
            let mut left = Some(handle);
            if database.due(record) < now {
                name.clear();
                name.extend_from_slice(record.key());
                left = self.expire(Key { bytes: &name, hash }, handle, STEP_FIELDS_PER_KEY);
            }
            if let Some(handle) = left {
                let database = self.hand.shard_mut(shard).database_mut(self.index);
                database.refile(handle, now);
                self.keyspace.budget.settle(database);
            }
        }
        any
    }
}
