//! Changes the form in which a database stores a value, and not the value.
//!
//! So none of this is a change for a snapshot: the record keeps its epoch, and is saved in
//! whichever form it has when its turn comes.

use std::sync::Arc;

use super::forms::{Forms, compressed_bytes};
use super::record::{self, Draft, Form, Record};
use super::{Database, Key, Metadata};
use crate::compression::{Dictionary, Header};
use crate::memory::{Arena, Handle};
use crate::value::{Body, Large, Value};

impl Database {
    /// Replaces a value with its compressed `bytes`. Returns the large value replaced.
    pub fn store_compressed(
        &mut self,
        old: Handle,
        key: Key,
        bytes: Value,
        dictionary: Option<&Arc<Dictionary>>,
        now: u64,
    ) -> Option<Box<dyn Large>> {
        let stored = compressed_bytes(bytes.view().body);
        let (header, len) = (Header::read(stored).0, stored.len());
        let (_, replaced) = self.recode(old, key, bytes.body, Form::Compressed, now);
        self.forms.add(header, len, dictionary);
        replaced
    }

    /// Replaces a compressed value with its expansion. Returns the record.
    pub fn store_expanded(&mut self, old: Handle, key: Key, value: Value, now: u64) -> Handle {
        self.recode(old, key, value.body, Form::Plain, now).0
    }

    fn recode(
        &mut self,
        old: Handle,
        key: Key,
        body: Body,
        form: Form,
        now: u64,
    ) -> (Handle, Option<Box<dyn Large>>) {
        let record = self.record(old);
        let (epoch, due, value) =
            (record.epoch(), self.due(record), Value { kind: record.kind(), body });
        let metadata = Metadata { deadline: record.deadline(), usage: record.usage() };
        record::set_epoch(self.arena.bytes_mut(old), self.epoch);
        let replaced = self.withdraw(old);
        let handle = self.store(Some(old), key, (value, form), metadata, due, now);
        record::set_epoch(self.arena.bytes_mut(handle), epoch);
        (handle, replaced)
    }

    /// Notes that compression has passed a plain string or hash over, or that it may try again.
    /// Writing the record anew clears the note too.
    pub fn set_passed_over(&mut self, handle: Handle, is_passed_over: bool) {
        let (record, form) = (self.record(handle), [Form::Plain, Form::PassedOver]);
        let (kind, before) = (record.kind(), self.untried_bytes(record));
        record::set_form(self.arena.bytes_mut(handle), kind, form[usize::from(is_passed_over)]);
        self.forms.untried_bytes += self.untried_bytes(self.record(handle));
        self.forms.untried_bytes -= before;
    }

    /// What `bytes_of` would give if the record had this value instead.
    pub fn bytes_with(record: Record, value: &Value) -> usize {
        let (bytes, outside): (&[u8], _) = match &value.body {
            Body::Packed(bytes) => (bytes, 0),
            Body::Large(large) => (&[0; size_of::<u32>()], large.total_bytes()),
        };
        let draft = Draft { value: bytes, ..Draft::of(record) };
        Arena::padded(draft.len()) + outside
    }

    /// About what `bytes_of` would give if the value were plain, found without expanding it.
    pub fn plain_bytes_of(&self, record: Record) -> usize {
        self.compressed(record).map_or(self.bytes_of(record), |compressed| {
            Self::bytes_with(record, &Value::string(&[])) + compressed.header().plain_len
        })
    }

    pub(super) fn validate_forms(&self, handles: &[Handle]) {
        let mut recount = Forms::default();
        for &handle in handles {
            let record = self.record(handle);
            recount.untried_bytes += self.untried_bytes(record);
            if let Some(compressed) = self.compressed(record) {
                let header = compressed.header();
                assert_eq!(compressed.dictionary.map_or(0, |it| it.id), header.dictionary_id);
                assert_eq!(compressed.expand().view().field_deadline(), header.field_deadline);
                recount.add(header, compressed.bytes.len(), compressed.dictionary);
            }
        }
        assert_eq!(self.forms.untried_bytes, recount.untried_bytes);
        assert_eq!(self.forms.compressed, recount.compressed);
        assert_eq!(self.forms.dictionaries().count(), recount.dictionaries().count());
        for id in self.forms.dictionaries().map(|it| it.id) {
            assert_eq!(self.forms.values_needing(id), recount.values_needing(id));
        }
    }
}
