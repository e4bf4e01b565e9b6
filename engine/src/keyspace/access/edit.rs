//! Changes part of a key's value, through an `Editor`.

use std::any::Any;
use std::borrow::Cow;
use std::sync::atomic::Ordering;

use super::db::{Db, Touch};
use super::expired::FIELDS_IN_PASSING_MAX;
use crate::error::{CommandError, Result};
use crate::event::Event;
use crate::insight::MissReason;
use crate::keyspace::probes::insight::Probe;
use crate::keyspace::reclaim::adaptive::Marker;
use crate::memory::Handle;
use crate::shard::{Key, Metadata, Usage};
use crate::value::{Body, Edit, Editing, Editor, Kind, NEVER, Value, ValueType, View};

impl Db<'_> {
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
}
