//! Gives a key a whole value or a deadline, or removes it.

use super::db::{Db, Touch};
use crate::config::EventClasses;
use crate::event::Event;
use crate::insight::MissReason;
use crate::keyspace::probes::insight::Probe;
use crate::keyspace::reclaim::adaptive::Marker;
use crate::memory::Handle;
use crate::shard::{Key, Metadata};
use crate::value::{Kind, NEVER, Value};

/// What becomes of the deadline when a key is given a new value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ttl {
    Clear,
    Keep,
    /// In UNIX milliseconds.
    Until(u64),
}

impl Db<'_> {
    /// Gives the key a value, whatever it held. An empty collection deletes it.
    #[inline]
    pub fn set(&mut self, key: &[u8], value: Value, ttl: Ttl, event: Event) {
        if value.view().is_emptied() {
            self.remove(key);
            return;
        }
        let key = self.key(key);
        let old = self.find(key);
        let usage = match old {
            Some(old) => self.stamp(key, old, Touch::Overwrite),
            None => Marker { db: self }.first_usage(key, || value.bytes()),
        };
        let deadline = match (ttl, old) {
            (Ttl::Until(deadline), _) => deadline,
            (Ttl::Keep, Some(old)) => self.database_mut(key).record(old).deadline(),
            _ => NEVER,
        };
        if self.records_results() {
            self.results(key).stored(value.view(), deadline);
        }
        let kind = value.kind;
        let old_kind = self.replace(key, old, value, Metadata { deadline, usage });
        if !self.config().events.is_empty() {
            match old_kind {
                Some(old_kind) => self.announce_overwrite(key.bytes, old_kind != kind),
                None => self.announce(Event::NEW, key.bytes),
            }
            self.announce(event, key.bytes);
        }
    }

    /// Gives the kind of the value that was replaced.
    #[inline(always)]
    pub(super) fn replace(
        &mut self,
        key: Key,
        old: Option<Handle>,
        value: Value,
        metadata: Metadata,
    ) -> Option<Kind> {
        let now = self.now;
        let database = self.database_mut(key);
        let old_kind = old.map(|old| database.record(old).kind());
        let replaced = database.put(old, key, value, metadata, now);
        self.discard(replaced);
        self.changed(key, true);
        old_kind
    }

    pub(super) fn announce_overwrite(&self, key: &[u8], changed_type: bool) {
        self.announce(Event::OVERWRITTEN, key);
        if changed_type {
            self.announce(Event::TYPE_CHANGED, key);
        }
    }

    /// Gives a key that exists a deadline in UNIX milliseconds, or takes its deadline away.
    /// One that is not in the future deletes the key.
    pub fn set_deadline(&mut self, key: &[u8], deadline: Option<u64>) {
        if deadline.is_some_and(|deadline| deadline <= self.expiry_time()) {
            self.remove(key);
            return;
        }
        let key = self.key(key);
        let Some(handle) = self.find(key) else { return };
        self.stamp(key, handle, Touch::Edit);
        let shard = self.guard.shard_mut(self.keyspace.shard_of(key.hash));
        let (database, scratch) = (shard.database_mut(self.index), &mut self.local.scratch);
        database.set_deadline(handle, key, deadline.unwrap_or(NEVER), self.now, scratch);
        self.changed(key, true);
        if self.records_results() {
            self.results(key).retimed(deadline.unwrap_or(NEVER));
        }
        self.announce(if deadline.is_some() { Event::EXPIRE } else { Event::PERSIST }, key.bytes);
    }

    /// Deletes the key, and says whether it existed.
    pub fn remove(&mut self, key: &[u8]) -> bool {
        let key = self.key(key);
        let found = self.find(key);
        match found {
            Some(handle) => self.remove_record(key, handle, Event::DEL),
            None => Probe { db: self }.note_deletion_of_missing(key),
        }
        found.is_some()
    }

    pub(in crate::keyspace) fn remove_record(&mut self, key: Key, handle: Handle, event: Event) {
        Probe { db: self }.note_departure(key, handle, MissReason::after(Some(event)));
        if self.config().adapts() {
            Marker { db: self }.mark_removal(key, handle);
        }
        let large = self.database_mut(key).remove(handle, key.hash);
        self.discard(large);
        let by_command = event.class == EventClasses::GENERIC;
        self.changed(key, by_command);
        if self.records_results() || (!by_command && self.keyspace.log.is_recording()) {
            self.results(key).deleted();
        }
        self.announce(event, key.bytes);
    }
}
