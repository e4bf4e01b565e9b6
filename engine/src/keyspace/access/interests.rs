//! Registers watchers and waiters on keys, tells them of changes, and takes them off again.

use std::sync::Arc;

use crate::keyspace::{Db, Keyspace, Lookup, ShardSet};
use crate::shard::{Key, Shard, Waiter, Watch};
use crate::value::Kind;

const BYTES_PER_INTEREST: usize = 192;

/// One client's interest in one key.
pub struct Interest {
    database: usize,
    key: Vec<u8>,
    client: Interested,
}

enum Interested {
    Watching(Arc<Watch>),
    Waiting(Arc<Waiter>),
}

impl Interest {
    /// About what it takes, here and in its shard's table.
    pub(crate) fn held_bytes(&self) -> usize {
        2 * self.key.len() + BYTES_PER_INTEREST
    }

    fn remove_from(&self, shard: &mut Shard, key: Key) {
        match &self.client {
            Interested::Watching(watch) => _ = shard.watchers.remove(self.database, key, watch),
            Interested::Waiting(waiter) => remove_waiter(shard, self.database, key, waiter),
        }
    }
}

fn remove_waiter(shard: &mut Shard, database: usize, key: Key, waiter: &Arc<Waiter>) {
    shard.movers -= usize::from(shard.waiters.remove(database, key, waiter) && waiter.moves);
}

impl Keyspace {
    /// Ends an interest now, or if its shard is busy, in a later round of maintenance.
    pub(crate) fn end_interest(&self, interest: Interest) {
        let (key, mut hand) = (Key::new(&interest.key), self.locks.hand());
        let shard = self.shard_of(key.hash);
        if hand.try_add(shard) {
            interest.remove_from(hand.shard_mut(shard), key);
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

impl Db<'_> {
    /// Has `watch` spoiled by the next change to the key. `None` if it watches the key already.
    pub(crate) fn watch(&mut self, key: &[u8], watch: &Arc<Watch>) -> Option<Interest> {
        // A key that expired before now must not count as changing afterwards.
        self.entry(key, Lookup::empty());
        let (key, database) = (self.key(key), self.index);
        let watchers = &mut self.reach(self.keyspace.shard_of(key.hash)).watchers;
        if watchers.of(database, key).any(|other| Arc::ptr_eq(other, watch)) {
            return None;
        }
        watchers.add(database, key, Arc::clone(watch));
        let client = Interested::Watching(Arc::clone(watch));
        Some(Interest { database, key: key.bytes.to_vec(), client })
    }

    pub(crate) fn wait_on(&mut self, key: &[u8], waiter: &Arc<Waiter>) -> Interest {
        let (key, database) = (self.key(key), self.index);
        let shard = self.reach(self.keyspace.shard_of(key.hash));
        shard.waiters.add(database, key, Arc::clone(waiter));
        shard.movers += usize::from(waiter.moves);
        let client = Interested::Waiting(Arc::clone(waiter));
        Interest { database, key: key.bytes.to_vec(), client }
    }

    /// Removes the key if it has expired, which spoils its watchers.
    pub(crate) fn check_expiry(&mut self, interest: &Interest) {
        self.within(interest.database, |db| _ = db.entry(&interest.key, Lookup::empty()));
    }

    pub(crate) fn end_interest(&mut self, interest: Interest) {
        let key = Key::new(&interest.key);
        let shard = self.keyspace.shard_of(key.hash);
        if self.hand.held().shards.contains(shard) {
            interest.remove_from(self.hand.shard_mut(shard), key);
        } else {
            self.keyspace.end_interest(interest);
        }
    }

    #[cold]
    pub(in crate::keyspace) fn tell_interested(&mut self, key: Key) {
        let shard = self.hand.shard(self.keyspace.shard_of(key.hash));
        shard.watchers.of(self.index, key).for_each(|watch| watch.spoil());
        let is_queued =
            |(database, last): &(usize, Vec<u8>)| *database == self.index && **last == *key.bytes;
        // Only a command can give a key the awaited type, so housekeeping never queues one.
        let mut waiters = shard.waiters.of(self.index, key).peekable();
        if waiters.peek().is_some()
            && self.kind_of(key).is_some_and(|kind| waiters.any(|waiter| waiter.kind == kind))
            && !self.local.ready.back().is_some_and(is_queued)
        {
            self.local.ready.push_back((self.index, key.bytes.to_vec()));
        }
    }

    fn kind_of(&self, key: Key) -> Option<Kind> {
        let database = self.database(key)?;
        Some(database.record(database.find(key)?).kind())
    }

    /// Whether one of a waiter's keys has what it waits for. One in a shard that is not held has
    /// not: its writer serves the waiter before letting go.
    pub(crate) fn can_serve(&self, key: &[u8], kind: Kind) -> bool {
        let key = self.key(key);
        self.hand.held().shards.contains(self.keyspace.shard_of(key.hash))
            && self.kind_of(key) == Some(kind)
    }

    /// Makes sure that the key's shard is held.
    pub(crate) fn reach_key(&mut self, key: &[u8]) {
        self.reach(self.keyspace.shard_of(self.key(key).hash));
    }

    /// The next key that was written while clients wait on it, with its database.
    #[inline]
    pub(crate) fn next_ready_key(&mut self) -> Option<(usize, Vec<u8>)> {
        self.local.ready.pop_front()
    }

    /// Takes out of line the longest waiter that the key's value can serve.
    pub(crate) fn next_waiter(&mut self, key: &[u8]) -> Option<Arc<Waiter>> {
        let kind = self.entry(key, Lookup::empty())?.value().kind;
        let (key, database) = (self.key(key), self.index);
        let shard = self.hand.shard_mut(self.keyspace.shard_of(key.hash));
        let waiter = Arc::clone(shard.waiters.of(database, key).find(|w| w.kind == kind)?);
        remove_waiter(shard, database, key, &waiter);
        Some(waiter)
    }
}
