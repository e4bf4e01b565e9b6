//! The accessor's write side: memory accounting, `WATCH`, wake-ups and notifications.

use std::any::Any;
use std::borrow::Cow;
use std::cell::OnceCell;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::db::{Db, Touch};
use super::expansion::Overdraft;
use super::expired::FIELDS_IN_PASSING_MAX;
use crate::config::EventClasses;
use crate::error::{CommandError, Result};
use crate::event::Event;
use crate::insight::MissReason;
use crate::keyspace::probes::insight::Probe;
use crate::keyspace::reclaim::adaptive::Marker;
use crate::memory::Handle;
use crate::rdb::Attributes;
use crate::shard::{Awaited, Key, Loan, Metadata, Usage, Waiter};
use crate::stats::Count;
use crate::value::{Body, Edit, Editing, Editor, Kind, Large, NEVER, Value, ValueType, View};

/// What becomes of the deadline when a key is given a new value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ttl {
    Clear,
    Keep,
    /// In UNIX milliseconds.
    Until(u64),
}

/// A key's value and metadata on their way to another name or database.
pub struct Taken {
    value: Value<'static>,
    metadata: Metadata,
    overdraft: Option<Overdraft>,
    /// A snapshot waits for the value until it is put.
    loan: Option<Arc<Loan>>,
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
    fn replace(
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

    fn announce_overwrite(&self, key: &[u8], changed_type: bool) {
        self.announce(Event::OVERWRITTEN, key);
        if changed_type {
            self.announce(Event::TYPE_CHANGED, key);
        }
    }

    /// Edits the key's value, if it has one. `event` is announced if the editor changed anything,
    /// and an emptied collection is deleted. Changes stay even if `edit` fails, so it checks first.
    #[inline]
    pub fn update<T: ValueType, R>(
        &mut self,
        key: &[u8],
        event: Event,
        edit: impl FnOnce(&mut Editor<T>) -> Result<R>,
    ) -> Result<Option<R>> {
        let key = self.key(key);
        let Some(handle) = self.find(key) else { return Ok(None) };
        self.edit(key, handle, event, edit).map(Some)
    }

    /// As `update`, but a missing key starts out empty, and is created if the editor changes it.
    /// `edit` is told whether the key existed.
    #[inline]
    pub fn upsert<T: ValueType, R>(
        &mut self,
        key: &[u8],
        event: Event,
        edit: impl FnOnce(&mut Editor<T>, bool) -> Result<R>,
    ) -> Result<R> {
        let key = self.key(key);
        if let Some(handle) = self.find(key) {
            return self.edit(key, handle, event, |editor| match editor.view() {
                View::Large(large) if T::is_full(large) => Err(CommandError::VALUE_FULL),
                _ => edit(editor, true),
            });
        }
        self.local.scratch.clear();
        let mut editor = self.local.editor(Editing::Packed(&mut []), self.records_results());
        let result = edit(&mut editor, false);
        let (events, edit) = (editor.events, editor.finish());
        self.store_edit::<T>(key, None, edit, events.unwrap_or(&[event]));
        result
    }

    #[inline]
    fn edit<T: ValueType, R>(
        &mut self,
        key: Key,
        handle: Handle,
        event: Event,
        edit: impl FnOnce(&mut Editor<T>) -> Result<R>,
    ) -> Result<R> {
        if self.database_mut(key).record(handle).kind() != T::KIND {
            self.stamp(key, handle, Touch::Read);
            return Err(CommandError::WRONG_TYPE);
        }
        let (handle, overdraft) = self.make_plain(key, handle);
        let (result, events, edit) = self.run_editor(key, handle, self.records_results(), edit);
        let touch = if matches!(edit, Edit::Nothing) { Touch::Read } else { Touch::Edit };
        self.stamp(key, handle, touch);
        self.store_edit::<T>(key, Some(handle), edit, events.unwrap_or(&[event]));
        overdraft.into_iter().for_each(|overdraft| self.repay(key, overdraft));
        result
    }

    /// The record must hold a `T`.
    #[inline]
    pub(in crate::keyspace) fn run_editor<T: ValueType, R>(
        &mut self,
        key: Key,
        handle: Handle,
        records_fields: bool,
        edit: impl FnOnce(&mut Editor<T>) -> R,
    ) -> (R, Option<&'static [Event]>, Edit) {
        let shard = self.guard.shard_mut(self.keyspace.shard_of(key.hash));
        let (database, local) = (shard.database_mut(self.index), &mut *self.local);
        let outcome = database.edit(handle, |stored, trail| {
            let stored = match stored {
                Editing::Packed(bytes) => Editing::Packed(bytes),
                Editing::Large(large) => Editing::Large(
                    (large as &mut dyn Any).downcast_mut().expect("one type to a kind"),
                ),
            };
            let mut editor = local.editor(stored, records_fields);
            editor.trail = trail;
            (edit(&mut editor), editor.events, editor.finish())
        });
        if let (_, _, Edit::Nothing) = outcome {
            // A large value may have reorganised itself without changing.
            self.keyspace.budget.settle(database);
        }
        outcome
    }

    pub(in crate::keyspace) fn store_edit<T: ValueType>(
        &mut self,
        key: Key,
        old: Option<Handle>,
        edit: Edit,
        events: &[Event],
    ) {
        let now = self.now;
        let is_new = old.is_none() && !matches!(edit, Edit::Nothing);
        let bytes = || if let Edit::Large(large) = &edit { large.total_bytes() } else { 0 };
        let usage =
            if is_new { Marker { db: self }.first_usage(key, bytes) } else { Usage::new(now) };
        let shard = self.guard.shard_mut(self.keyspace.shard_of(key.hash));
        let scratch = &mut self.local.scratch;
        let body = match (edit, old) {
            (Edit::Nothing, _) => return,
            (Edit::InPlace, Some(_)) => None,
            (Edit::InPlace | Edit::Packed, _) => Some(Body::Packed(Cow::Borrowed(scratch))),
            (Edit::Large(large), _) => Some(Body::Large(large)),
        };
        let database = shard.database_mut(self.index);
        let record = old.map(|old| database.record(old));
        let metadata = record.map_or(Metadata { deadline: NEVER, usage }, |r| Metadata {
            deadline: r.deadline(),
            usage: r.usage(),
        });
        let value = body.map(|body| Value { kind: T::KIND, body });
        let view = value.as_ref().map(Value::view).or(record.map(|r| database.value(r)));
        let emptied = view.is_some_and(|view| view.is_emptied());
        if T::HAS_FIELD_DEADLINES
            && !self.keyspace.many_timed_fields.load(Ordering::Relaxed)
            && view.is_some_and(|view| view.timed_fields_outside() > FIELDS_IN_PASSING_MAX)
        {
            self.keyspace.many_timed_fields.store(true, Ordering::Relaxed);
        }
        let garbage = match (value, old) {
            (_, None) if emptied => None,
            (_, Some(old)) if emptied => {
                Probe { db: self }.note_departure(
                    key,
                    old,
                    MissReason::after(events.last().copied()),
                );
                self.database_mut(key).remove(old, key.hash)
            }
            (Some(value), _) => database.put(old, key, value, metadata, now),
            (None, Some(old)) if T::HAS_FIELD_DEADLINES => {
                database.set_deadline(old, key, metadata.deadline, now, &mut Vec::new());
                None
            }
            (None, _) => None,
        };
        self.discard(garbage);
        let by_command = events != [Event::FIELDS_EXPIRED];
        self.changed(key, by_command);
        if self.records_results() || (!by_command && self.keyspace.log.is_recording()) {
            self.record_edit(key, Some(T::KIND), events);
        }
        if !self.config().events.is_empty() {
            self.announce_edit(key.bytes, old.is_none(), events, emptied);
        }
        if T::KIND == Kind::Hash {
            self.local.changed_fields.clear();
        }
    }

    fn announce_edit(&self, key: &[u8], created: bool, events: &[Event], emptied: bool) {
        let fields = self.local.changed_fields.iter().filter(|_| self.config().announces_fields());
        let fields: Vec<_> = fields.map(Vec::as_slice).collect();
        if created {
            self.announce(Event::NEW, key);
        }
        for &event in events {
            self.announce(event, key);
            if !fields.is_empty() {
                self.observer.field_event(self.index, event, key, &fields);
            }
        }
        if emptied {
            self.announce(Event::DEL, key);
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

    /// Removes the key so that `put` can store it elsewhere. A large value is not copied.
    pub fn take(&mut self, key: &[u8]) -> Option<Taken> {
        let key = self.key(key);
        let handle = self.find(key)?;
        let (handle, overdraft) = self.make_plain(key, handle);
        let usage = self.stamp(key, handle, Touch::Edit);
        Probe { db: self }.note_departure(key, handle, MissReason::Deleted);
        let database = self.database_mut(key);
        let loan = database.detach(handle);
        let record = database.record(handle);
        let (kind, deadline, packed) = (record.kind(), record.deadline(), record.value().to_vec());
        let body =
            database.remove(handle, key.hash).map_or(Body::Packed(packed.into()), Body::Large);
        self.changed(key, true);
        Some(Taken {
            value: Value { kind, body },
            metadata: Metadata { deadline, usage },
            overdraft,
            loan,
        })
    }

    /// A copy, for `put`, of a key that this command has already looked up.
    pub fn duplicate(&self, key: &[u8]) -> Option<Taken> {
        let entry = self.again(key)?;
        let (deadline, usage) = (entry.deadline().unwrap_or(NEVER), Usage::new(self.now));
        Some(Taken {
            value: entry.to_value(),
            metadata: Metadata { deadline, usage },
            overdraft: None,
            loan: None,
        })
    }

    /// Stores the key as a new one, whatever it held. `announce` sends the command's own events.
    pub fn put(&mut self, key: &[u8], taken: Taken, announce: impl FnOnce(&mut Self)) {
        self.put_value(key, taken.value, taken.metadata, announce);
        if let Some(loan) = taken.loan {
            let key = self.key(key);
            self.database_mut(key).resume_loan(key, loan);
        }
        taken.overdraft.into_iter().for_each(|overdraft| self.repay(self.key(key), overdraft));
    }

    /// As `put`, for a value from a file or a payload, which is not an empty collection.
    #[inline]
    pub fn restore(
        &mut self,
        key: &[u8],
        value: Value,
        attributes: Attributes,
        announce: impl FnOnce(&mut Self),
    ) {
        if value.view().timed_fields_outside() > FIELDS_IN_PASSING_MAX {
            self.keyspace.many_timed_fields.store(true, Ordering::Relaxed);
        }
        let Attributes { deadline, idle_seconds, frequency } = attributes;
        let usage = Usage::restored(idle_seconds, frequency, self.now, self.config());
        self.put_value(
            key,
            value,
            Metadata { deadline: deadline.unwrap_or(NEVER), usage },
            announce,
        );
    }

    fn put_value(
        &mut self,
        key: &[u8],
        value: Value,
        metadata: Metadata,
        announce: impl FnOnce(&mut Self),
    ) {
        let (key, kind) = (self.key(key), value.kind);
        let old = self.find(key);
        if self.records_results() {
            self.results(key).stored(value.view(), metadata.deadline);
        }
        let old_kind = self.replace(key, old, value, metadata);
        self.announce(Event::NEW, key.bytes);
        announce(self);
        if let Some(old_kind) = old_kind {
            self.announce_overwrite(key.bytes, old_kind != kind);
        }
    }

    #[inline]
    fn discard(&self, large: Option<Box<dyn Large>>) {
        if let Some(large) = large {
            let bytes = large.total_bytes();
            self.keyspace.budget.free(large, bytes);
        }
    }

    /// Follows every change to a key.
    #[inline(always)]
    fn changed(&mut self, key: Key, by_command: bool) {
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
