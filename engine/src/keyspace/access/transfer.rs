//! Stores a key that comes with its metadata: from another name or database, a file or a payload.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::db::{Db, Touch};
use super::expansion::Overdraft;
use super::expired::FIELDS_IN_PASSING_MAX;
use crate::event::Event;
use crate::insight::MissReason;
use crate::keyspace::probes::insight::Probe;
use crate::rdb::Attributes;
use crate::shard::{Loan, Metadata, Usage};
use crate::value::{Body, NEVER, Value};

/// A key's value and metadata on their way to another name or database.
pub struct Taken {
    value: Value<'static>,
    metadata: Metadata,
    overdraft: Option<Overdraft>,
    /// A snapshot waits for the value until it is put.
    loan: Option<Arc<Loan>>,
}

impl Db<'_> {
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
}
