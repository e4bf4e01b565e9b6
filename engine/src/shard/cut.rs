//! A database's part in a snapshot: which of its records are still to be saved, and their copies.
//!
//! A cut flips the database's epoch, so every record there is has the other one: it is unsaved.
//! Saving a record copies its bytes and gives it the present epoch. The sweep does that page by
//! page, and every change to a record does it first, so nothing newer than the cut is saved.
//!
//! Invariant (see `validate_cut`): `unsaved` counts the records of the other epoch, and without
//! a cut there are none.

use std::sync::Arc;

use super::ledger::{Charge, Ledger};
use super::loan::Loan;
use super::outside::Outside;
use super::record::{EPOCH, Record};
use super::saved::{Cut, HugeValues, Saved};
use super::{Database, Key};
use crate::memory::Handle;

/// The backlog is charged in multiples of this, so few writes touch the shared total.
const CHARGE_STEP: usize = 2 << 10;

/// A snapshot may go on holding the huge values of a flushed database for long, so they still count.
impl Drop for Database {
    fn drop(&mut self) {
        self.outside.iter().for_each(Outside::leave_if_huge);
    }
}

impl Database {
    /// `number` is the database's.
    pub fn begin_cut(&mut self, number: usize, ledger: &Arc<Ledger>, huge: &Arc<HugeValues>) {
        assert!(self.cut.is_none(), "the last cut was swept to its end");
        let (saved, ledger, huge) = (Saved::new(number), Arc::clone(ledger), Arc::clone(huge));
        let cut = Cut { unsaved: self.len(), next_page: 0, saved, ledger, huge };
        (self.epoch, self.cut) = (self.epoch ^ EPOCH, Some(Box::new(cut)));
    }

    /// Whether a snapshot has more to take from it.
    pub fn is_in_cut(&self) -> bool {
        self.cut.is_some()
    }

    /// Comes before every change to a record.
    #[inline(always)]
    pub fn preserve(&mut self, handle: Handle) {
        if self.cut.is_some() {
            self.save_out_of_turn(handle);
        }
    }

    #[cold]
    #[inline(never)]
    fn save_out_of_turn(&mut self, handle: Handle) {
        let Some(cut) = &mut self.cut else { return };
        cut.save(self.arena.bytes_mut(handle), self.epoch, &mut self.outside, &self.forms);
        let held = cut.saved.records.len() + cut.saved.copied_bytes;
        if held > cut.saved.charge.as_ref().map_or(0, Charge::bytes) {
            cut.saved.charge = Some(cut.ledger.add_to_backlog(held.next_multiple_of(CHARGE_STEP)));
        }
    }

    /// Whether changing the record now would add to the backlog of a snapshot.
    pub fn adds_to_backlog(&self, record: Record) -> bool {
        let value = record.outside().map(|index| &self.outside[index]);
        match self.cut.as_ref().filter(|_| record.epoch() != self.epoch) {
            Some(cut) => value.is_none_or(|value| !cut.ledger.is_huge(value.total_bytes())),
            None => value.is_some_and(|value| value.adds_to_backlog()),
        }
    }

    /// Has `remove` give the record's large value, whatever a snapshot needs. If that was on loan,
    /// `resume_loan` must follow once it has been stored again.
    pub fn detach(&mut self, handle: Handle) -> Option<Arc<Loan>> {
        self.preserve(handle);
        let index = self.record(handle).outside()?;
        let loan = self.outside[index].suspend_loan();
        self.edit(handle, |_, _| {});
        loan
    }

    pub fn resume_loan(&mut self, key: Key, loan: Arc<Loan>) {
        let index = self.find(key).and_then(|handle| self.record(handle).outside());
        self.outside[index.expect("the value has been stored again")].resume_loan(loan);
    }

    /// Saves records up to about `bytes_wanted`, and hands over all that has been saved, if there
    /// is any. The database leaves the cut with the last of them.
    pub fn sweep(&mut self, bytes_wanted: usize) -> Option<Saved> {
        let cut = self.cut.as_mut()?;
        let mut swept = 0;
        while cut.unsaved > 0 && swept.max(cut.saved.bytes()) < bytes_wanted {
            // Compaction may have moved an unsaved record to a page that was passed, so it wraps.
            let page = cut.next_page % self.arena.page_count();
            let is_through = self.arena.visit_page(page, |bytes| {
                let has_enough = cut.saved.large_bytes >= bytes_wanted;
                let len = (!has_enough)
                    .then(|| cut.save(bytes, self.epoch, &mut self.outside, &self.forms))?;
                swept += len;
                Some(len)
            });
            cut.next_page = page + usize::from(is_through);
        }
        let saved = cut.hand_over();
        self.cut.take_if(|cut| cut.unsaved == 0);
        saved
    }

    /// Hands over what writes have saved.
    pub fn take_copies(&mut self) -> Option<Saved> {
        self.cut.as_mut()?.hand_over()
    }

    pub(super) fn validate_cut(&self, handles: &[Handle]) {
        let unsaved = handles.iter().filter(|&&handle| self.record(handle).epoch() != self.epoch);
        assert_eq!(unsaved.count(), self.cut.as_ref().map_or(0, |cut| cut.unsaved));
    }
}
