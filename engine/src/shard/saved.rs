//! The copies that a database has made for a snapshot, and how far it has got. See `cut`.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::Metadata;
use super::forms::{Forms, Stored};
use super::ledger::{Charge, Ledger};
use super::loan::{Borrowed, Loan};
use super::outside::Outside;
use super::record::{self, Record};
use super::shared::Shared;
use crate::compression::Dictionary;
use crate::memory::Shelf;
use crate::value::{AnyView, View};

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
    /// Those that went to `HugeValues` count too, so that they end a step of the sweep.
    pub(super) large_bytes: usize,
    /// The part of `large_bytes` that is in copies.
    pub(super) copied_bytes: usize,
    /// Any that its compressed values may need.
    pub(super) dictionaries: Vec<Arc<Dictionary>>,
    /// If set, there is just one record, and this has its value.
    loan: Option<Borrowed>,
    pub(super) charge: Option<Charge>,
}

#[inline]
fn metadata_of(record: Record) -> Metadata {
    Metadata { deadline: record.deadline(), usage: record.usage() }
}

impl Saved {
    pub(super) fn new(database: usize) -> Self {
        Self { database, ..Self::default() }
    }

    pub fn entries(&self) -> impl Iterator<Item = (&[u8], Metadata, Stored<'_>)> {
        let (mut rest, mut large) = (&self.records[..], self.large.iter());
        std::iter::from_fn(move || {
            let record = (!rest.is_empty()).then(|| Record::at(rest))?;
            rest = &rest[record.len()..];
            let body = match record.outside() {
                Some(_) => View::Large(large.next()?.value()),
                None => View::Packed(record.value()),
            };
            let stored = Stored::new(record, body, self.dictionaries.iter());
            Some((record.key(), metadata_of(record), stored))
        })
    }

    /// Its one key, if the value of that is on loan. `entries` does not give it.
    pub fn lent(&self) -> Option<(&[u8], Metadata, &Loan)> {
        let (loan, record) = (self.loan.as_ref()?, Record::at(&self.records));
        Some((record.key(), metadata_of(record), loan))
    }

    /// See `Shared::recharge`.
    pub fn recharge(&self) {
        self.large.iter().for_each(|shared| shared.recharge());
    }

    pub fn bytes(&self) -> usize {
        self.records.len() + self.large_bytes
    }

    #[inline]
    fn add_record(&mut self, bytes: &[u8], forms: &Forms) {
        self.records.extend_from_slice(bytes);
        if Record::at(bytes).is_compressed() {
            self.add_dictionaries(forms);
        }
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
        self.large.push(if bytes > COPY_AT_ONCE_MAX {
            value.share(ledger)
        } else {
            self.copied_bytes += bytes;
            Shared::new(Some(value.duplicate()), ledger)
        });
    }
}

/// The huge values that have been saved, each on its own so that no copy waits behind one. A thread
/// can take them without their shards.
#[derive(Default)]
pub struct HugeValues {
    waiting: Mutex<VecDeque<Saved>>,
    loans: Mutex<Vec<Weak<Loan>>>,
}

impl HugeValues {
    pub fn take_next(&self) -> Option<Saved> {
        self.waiting.lock().pop_front()
    }

    /// Those that have not ended.
    pub fn loans(&self) -> Vec<Arc<Loan>> {
        let mut loans = self.loans.lock();
        loans.retain(|loan| loan.upgrade().is_some_and(|loan| !loan.has_ended()));
        loans.iter().filter_map(Weak::upgrade).collect()
    }

    /// Once every loan has ended.
    pub fn clear(&self) {
        *self.loans.lock() = Vec::new();
    }

    /// `saved` has the value's record, and nothing else.
    #[cold]
    fn add(&self, mut saved: Saved, value: &mut Outside, ledger: &Arc<Ledger>) {
        let record = Record::at(&saved.records);
        // An edit replaces a compressed value.
        if record.is_compressed() || value.shares_with_duplicates() {
            saved.large.push(value.share(ledger));
        } else {
            let outline = AnyView { kind: record.kind(), body: View::Large(&**value) }.outline();
            let loan = value.lend(outline, ledger);
            self.loans.lock().push(Arc::downgrade(&loan));
            saved.loan = Some(Borrowed(loan));
        }
        self.waiting.lock().push_back(saved);
    }
}

pub struct Cut {
    pub(super) unsaved: usize,
    pub(super) next_page: usize,
    pub(super) saved: Saved,
    pub(super) ledger: Arc<Ledger>,
    pub(super) huge: Arc<HugeValues>,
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
                match record.outside() {
                    Some(index) => self.save_large(&bytes[..len], &mut outside[index], forms),
                    None => self.saved.add_record(&bytes[..len], forms),
                }
            }
            record::set_epoch(bytes, epoch);
            self.unsaved -= 1;
        }
        len
    }

    fn save_large(&mut self, record: &[u8], value: &mut Outside, forms: &Forms) {
        self.saved.large_bytes += value.total_bytes();
        if self.ledger.is_huge(value.total_bytes()) {
            let mut alone = Saved::new(self.saved.database);
            alone.add_record(record, forms);
            self.huge.add(alone, value, &self.ledger);
        } else {
            self.saved.add_record(record, forms);
            self.saved.add_large(value, &self.ledger);
        }
    }

    pub(super) fn hand_over(&mut self) -> Option<Saved> {
        let fresh = Saved::new(self.saved.database);
        (self.saved.bytes() > 0).then(|| std::mem::replace(&mut self.saved, fresh))
    }
}
