//! The copies that a database has made for a snapshot, and how far it has got. See `cut`.

use std::sync::Arc;

use super::Metadata;
use super::forms::{Forms, Stored};
use super::ledger::{Charge, Ledger};
use super::outside::{COPY_IN_PASSING_MAX, Outside, Shared};
use super::record::{self, Record};
use crate::compression::Dictionary;
use crate::memory::Shelf;
use crate::value::View;

/// A larger value is shared with the snapshot instead of being copied.
const COPY_AT_ONCE_MAX: usize = 32 << 10;

/// Keys of one database, as they were at the cut.
#[derive(Default)]
pub struct Saved {
    /// The number that the database had then.
    pub database: usize,
    /// Whole records, end to end.
    pub(super) records: Vec<u8>,
    /// The values of those that have theirs outside, in order.
    pub(super) large: Vec<Arc<Shared>>,
    pub(super) large_bytes: usize,
    /// The part of `large_bytes` that is in copies.
    pub(super) copied_bytes: usize,
    /// Any that its compressed values may need.
    pub(super) dictionaries: Vec<Arc<Dictionary>>,
    pub(super) has_huge_value: bool,
    pub(super) charge: Option<Charge>,
}

impl Saved {
    pub fn entries(&self) -> impl Iterator<Item = (&[u8], Metadata, Stored<'_>)> {
        let (mut rest, mut large) = (&self.records[..], self.large.iter());
        std::iter::from_fn(move || {
            let record = (!rest.is_empty()).then(|| Record::at(rest))?;
            rest = &rest[record.len()..];
            let body = match record.outside() {
                Some(_) => View::Large(large.next()?.value()),
                None => View::Packed(record.value()),
            };
            let metadata = Metadata { deadline: record.deadline(), usage: record.usage() };
            Some((record.key(), metadata, Stored::new(record, body, self.dictionaries.iter())))
        })
    }

    /// See `Shared::recharge`.
    pub fn recharge(&self) {
        self.large.iter().for_each(|shared| shared.recharge());
    }

    pub fn bytes(&self) -> usize {
        self.records.len() + self.large_bytes
    }

    #[cold]
    fn add_dictionaries(&mut self, forms: &Forms) {
        for dictionary in forms.dictionaries() {
            if self.dictionaries.iter().all(|held| !Arc::ptr_eq(held, dictionary)) {
                self.dictionaries.push(Arc::clone(dictionary));
            }
        }
    }

    fn add_large(&mut self, value: &mut Outside, ledger: &Arc<Ledger>) {
        let bytes = value.total_bytes();
        self.large_bytes += bytes;
        self.has_huge_value |= bytes > COPY_IN_PASSING_MAX;
        self.large.push(if bytes > COPY_AT_ONCE_MAX {
            value.share(ledger)
        } else {
            self.copied_bytes += bytes;
            Shared::new(Some(value.duplicate()), ledger)
        });
    }
}

pub struct Cut {
    pub(super) unsaved: usize,
    pub(super) next_page: usize,
    pub(super) saved: Saved,
    pub(super) ledger: Arc<Ledger>,
}

impl Cut {
    /// Saves the record that `bytes` begins with, unless it has `epoch`. Gives its length.
    #[inline]
    pub(super) fn save(
        &mut self,
        bytes: &mut [u8],
        epoch: u8,
        outside: &mut Shelf<Outside>,
        forms: &Forms,
    ) -> usize {
        let record = Record::at(bytes);
        let len = record.len();
        if record.epoch() != epoch {
            if !self.ledger.is_abandoned() {
                self.saved.records.extend_from_slice(&bytes[..len]);
                if record.is_compressed() {
                    self.saved.add_dictionaries(forms);
                }
                if let Some(index) = record.outside() {
                    self.saved.add_large(&mut outside[index], &self.ledger);
                }
            }
            record::set_epoch(bytes, epoch);
            self.unsaved -= 1;
        }
        len
    }

    pub(super) fn hand_over(&mut self) -> Option<Saved> {
        let fresh = Saved { database: self.saved.database, ..Saved::default() };
        (self.saved.bytes() > 0).then(|| std::mem::replace(&mut self.saved, fresh))
    }
}
