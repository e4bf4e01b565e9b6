//! Registers watchers and waiters on keys, finds those that are due, and takes them off again.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::keyspace::interest::{Interest, Interested, remove_waiter};
use crate::keyspace::{Db, Entry, Keyspace, Lookup, ShardSet};
use crate::shard::{Key, Waiter, Watch};
use crate::value::Kind;

impl Keyspace {
    /// Ends an interest now, or if its shard is busy, in a later round of maintenance.
    pub(crate) fn end_interest(&self, interest: Interest) {
        let (key, mut guard) = (Key::new(&interest.key), self.locks.guard());
        let shard = self.shard_of(key.hash);
        if guard.try_add(shard) {
            interest.remove_from(guard.shard_mut(shard), key);
        } else {
            self.ended_interests.push(interest);
        }
    }

    pub(crate) fn shards_of_interests(&self, interests: &[Interest]) -> ShardSet {
        let mut shards = ShardSet::default();
        interests.iter().for_each(|it| shards.insert(self.shard_of(Key::new(&it.key).hash)));
        shards
    }
}

/// The watchers and waiters of keys.
pub struct KeyInterests<'d, 'a> {
    pub(in crate::keyspace) db: &'d mut Db<'a>,
}

impl KeyInterests<'_, '_> {
    /// Has `watch` spoiled by the next change to the key. `None` if it watches the key already.
    pub fn watch(&mut self, key: &[u8], watch: &Arc<Watch>) -> Option<Interest> {
        // A key that expired before now must not count as changing afterwards.
        self.db.entry(key, Lookup::empty());
        let (key, database) = (self.db.key(key), self.db.index);
        let watchers = &mut self.db.hold(self.db.keyspace.shard_of(key.hash)).watchers;
        if watchers.of(database, key).any(|other| Arc::ptr_eq(other, watch)) {
            return None;
        }
        watchers.add(database, key, Arc::clone(watch));
        let client = Interested::Watching(Arc::clone(watch));
        Some(Interest { database, key: key.bytes.to_vec(), client })
    }

    pub fn wait_on(&mut self, key: &[u8], waiter: &Arc<Waiter>) -> Interest {
        let (key, database) = (self.db.key(key), self.db.index);
        let shard = self.db.hold(self.db.keyspace.shard_of(key.hash));
        shard.waiters.add(database, key, Arc::clone(waiter));
        shard.movers += usize::from(waiter.moves);
        if waiter.depends_on_time() {
            self.revisit(database, key.bytes.to_vec());
        }
        let client = Interested::Waiting(Arc::clone(waiter));
        Interest { database, key: key.bytes.to_vec(), client }
    }

    /// With no shard held. Also says whether every shard could be looked at.
    pub fn all_waiters(&mut self) -> (Vec<Arc<Waiter>>, bool) {
        let mut all = Vec::new();
        let is_whole = (0..self.db.keyspace.shard_count()).all(|shard| {
            let gather = |db: &mut Db| {
                let waiters = &db.guard.shard(shard).waiters;
                let lines = waiters.keys().map(|(index, key)| waiters.of(index, Key::new(key)));
                all.extend(lines.flatten().cloned());
            };
            self.db.visit(shard, gather).is_some()
        });
        (all, is_whole)
    }

    /// Removes the key if it has expired, which spoils its watchers.
    pub fn check_expiry(&mut self, interest: &Interest) {
        self.db.within(interest.database, |db| _ = db.entry(&interest.key, Lookup::empty()));
    }

    pub fn end_interest(&mut self, interest: Interest) {
        let key = Key::new(&interest.key);
        let shard = self.db.keyspace.shard_of(key.hash);
        if self.db.guard.held().shards.contains(shard) {
            interest.remove_from(self.db.guard.shard_mut(shard), key);
        } else {
            self.db.keyspace.end_interest(interest);
        }
    }

    /// Whether one of a waiter's keys has what it waits for. One in a shard that is not held has
    /// not: its writer serves the waiter before letting go.
    pub fn can_serve(&self, key: &[u8], kind: Kind) -> bool {
        self.holds_key(key) && self.db.kind_of(self.db.key(key)) == Some(kind)
    }

    pub fn holds_key(&self, key: &[u8]) -> bool {
        self.db.guard.held().shards.contains(self.db.keyspace.shard_of(self.db.key(key).hash))
    }

    /// Makes sure that the key's shard is held.
    pub fn hold_key(&mut self, key: &[u8]) {
        self.db.hold(self.db.keyspace.shard_of(self.db.key(key).hash));
    }

    /// The next key that was written while clients wait on it, with its database.
    #[inline]
    pub fn next_ready_key(&mut self) -> Option<(usize, Vec<u8>)> {
        self.db.local.ready.pop_front()
    }

    /// Has housekeeping look at the key's waiters.
    pub fn revisit(&self, database: usize, key: Vec<u8>) {
        self.db.keyspace.keys_to_revisit.lock().insert((database, key));
    }

    /// The keys given to `revisit`, and those that this worker has woken outside a command.
    pub fn take_revisits(&mut self) -> BTreeSet<(usize, Vec<u8>)> {
        let mut keys = std::mem::take(&mut *self.db.keyspace.keys_to_revisit.lock());
        keys.extend(self.db.local.ready.drain(..));
        keys
    }

    /// Takes out of line the longest waiter that can be served. The first `passed` cannot, and
    /// those found not to are added to that number.
    pub fn next_waiter(&mut self, key: &[u8], passed: &mut usize) -> Option<Arc<Waiter>> {
        self.db.entry(key, Lookup::empty());
        let value = self.db.again(key).map(Entry::value);
        let (key, database) = (self.db.key(key), self.db.index);
        let (shard, mut any_timed) = (self.db.keyspace.shard_of(key.hash), false);
        let is_ready = |waiter: &&Arc<Waiter>| {
            let is_ready = waiter.is_ready(key.bytes, value, self.db.now);
            any_timed |= !is_ready && waiter.depends_on_time();
            is_ready
        };
        let line = self.db.guard.shard(shard).waiters.of(database, key);
        let found = line.skip(*passed).inspect(|_| *passed += 1).find(is_ready).cloned();
        if any_timed {
            self.revisit(database, key.bytes.to_vec());
        }
        let waiter = found?;
        *passed -= 1;
        remove_waiter(self.db.guard.shard_mut(shard), database, key, &waiter);
        Some(waiter)
    }
}
