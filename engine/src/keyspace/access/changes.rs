//! What follows every change: memory accounting, `WATCH`, wake-ups and notifications.

use std::cell::OnceCell;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::db::Db;
use crate::event::Event;
use crate::keyspace::probes::insight::Probe;
use crate::shard::{Awaited, Key, Waiter};
use crate::stats::Count;
use crate::value::{Kind, Large};

impl Db<'_> {
    #[inline]
    pub(super) fn discard(&self, large: Option<Box<dyn Large>>) {
        if let Some(large) = large {
            let bytes = large.total_bytes();
            self.keyspace.budget.free(large, bytes);
        }
    }

    /// Follows every change to a key.
    #[inline(always)]
    pub(super) fn changed(&mut self, key: Key, by_command: bool) {
        if by_command {
            self.has_changed = true;
            self.note_unconfirmed(key);
            Probe { db: self }.note_write(key);
        }
        let shard = self.guard.shard_mut(self.keyspace.shard_of(key.hash));
        self.keyspace.budget.settle(shard.database_mut(self.index));
        self.local.stats.count(Count::Changes, self.counts_changes.into());
        if !(shard.watchers.is_empty() && shard.waiters.is_empty()) {
            self.tell_interested(key, by_command);
        }
        self.keyspace.note_for_export(key.bytes);
        if self.keyspace.reports_changes.load(Ordering::Relaxed) {
            self.reported_changes = true;
            self.observer.key_changed(key.bytes, by_command && self.acts_for_host);
        }
    }

    #[cold]
    pub(in crate::keyspace) fn tell_interested(&mut self, key: Key, by_command: bool) {
        let shard = self.guard.shard(self.keyspace.shard_of(key.hash));
        shard.watchers.of(self.index, key).for_each(|watch| watch.spoil(by_command));
        self.wake(key);
    }

    /// Has the key's waiters looked at, after a change that is no write to it.
    pub fn wake_waiters(&mut self, key: &[u8]) {
        self.wake(self.key(key));
    }

    fn wake(&mut self, key: Key) {
        let (shard, kind) = (self.guard.shard(self.keyspace.shard_of(key.hash)), OnceCell::new());
        let may_be_ready = |waiter: &Arc<Waiter>| match waiter.awaited {
            Awaited::Kind(awaited) => *kind.get_or_init(|| self.kind_of(key)) == Some(awaited),
            Awaited::Condition(_) => true,
        };
        let is_queued =
            |(database, last): &(usize, Vec<u8>)| *database == self.index && **last == *key.bytes;
        if shard.waiters.of(self.index, key).any(may_be_ready)
            && !self.local.ready.back().is_some_and(is_queued)
        {
            self.local.ready.push_back((self.index, key.bytes.to_vec()));
        }
    }

    /// Follows a change to a key that no reader of its value could see: it is counted and
    /// announced, but spoils no `WATCH` and invalidates nothing.
    #[inline]
    pub fn note_quiet_change(&mut self, key: &[u8], event: Option<Event>) {
        self.keyspace.note_for_export(key);
        self.mark_for_log();
        self.local.stats.count(Count::Changes, 1);
        event.into_iter().for_each(|event| self.announce(event, key));
    }

    /// Frees what a value has shed, which takes up `bytes`, without holding up the caller.
    pub fn free(&self, garbage: Box<dyn Send>, bytes: usize) {
        self.keyspace.budget.free(garbage, bytes);
    }

    pub(super) fn kind_of(&self, key: Key) -> Option<Kind> {
        let database = self.database(key)?;
        Some(database.record(database.find(key)?).kind())
    }

    /// Sends a keyspace notification, if its class is on.
    #[inline]
    pub fn announce(&self, event: Event, key: &[u8]) {
        if self.config().events.intersects(event.class) {
            self.observer.key_event(self.index, event, key);
        }
    }
}
