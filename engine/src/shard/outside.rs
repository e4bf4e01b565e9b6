//! A large value as its database owns it: alone, or shared with a snapshot that has yet to write it.
//!
//! Sharing takes constant time. An edit then works on a copy if that is quick to make, and
//! otherwise on the value itself, which is on `Loan`.

use std::ops::Deref;
use std::sync::Arc;

use super::ledger::Ledger;
use super::loan::{LentEdit, Loan};
use super::shared::Shared;
use crate::memory::{Boxed, Movable, Mover};
use crate::value::Large;
use crate::value::trail::{Outline, Trail};

pub enum Outside {
    Sole(Boxed<dyn Large>),
    Shared(Arc<Shared>, Option<Arc<Loan>>),
}

impl Deref for Outside {
    type Target = dyn Large;

    #[inline(always)]
    fn deref(&self) -> &dyn Large {
        match self {
            Self::Sole(value) => &**value,
            Self::Shared(shared, _) => {
                std::hint::cold_path();
                shared.value()
            }
        }
    }
}

impl Movable for Outside {
    fn relocate(&mut self, mover: &mut Mover) {
        if matches!(self, Self::Shared(..)) && !self.is_needed() {
            self.make_editable();
        }
        match self {
            Self::Sole(value) => value.relocate(mover),
            Self::Shared(..) => mover.pass_over_shared(),
        }
    }
}

impl Outside {
    pub fn new(value: Box<dyn Large>) -> Self {
        Self::Sole(Boxed::from_box(value))
    }

    pub fn share(&mut self, ledger: &Arc<Ledger>) -> Arc<Shared> {
        let shared = match std::mem::replace(self, Self::Shared(Shared::new(None, ledger), None)) {
            Self::Sole(value) => Shared::new(Some(value.into_box()), ledger),
            Self::Shared(shared, _) => shared,
        };
        *self = Self::Shared(Arc::clone(&shared), None);
        shared
    }

    pub fn lend(&mut self, outline: Outline, ledger: &Arc<Ledger>) -> Arc<Loan> {
        let loan = Loan::new(self.share(ledger), outline, ledger);
        self.set_loan(Some(Arc::clone(&loan)));
        loan
    }

    fn set_loan(&mut self, new: Option<Arc<Loan>>) -> Option<Arc<Loan>> {
        let Self::Shared(_, loan) = self else { return None };
        std::mem::replace(loan, new)
    }

    /// Lets the value leave its database without its loan, for `resume_loan` to join them again.
    pub fn suspend_loan(&mut self) -> Option<Arc<Loan>> {
        self.set_loan(None).inspect(|loan| loan.withdraw())
    }

    pub fn resume_loan(&mut self, loan: Arc<Loan>) {
        loan.resume(|ledger| self.share(ledger));
        self.set_loan(Some(loan));
    }

    /// Whether a snapshot has yet to write it.
    fn is_needed(&self) -> bool {
        matches!(self, Self::Shared(shared, _) if Arc::strong_count(shared) > 1)
    }

    /// Whether an edit would add to the backlog of a snapshot that has reached it.
    pub fn adds_to_backlog(&self) -> bool {
        match self {
            Self::Sole(_) => false,
            Self::Shared(_, Some(loan)) => loan.backlog_bytes() > 0,
            Self::Shared(shared, None) => self.is_needed() && !shared.is_huge(),
        }
    }

    /// Makes it sole, by a copy if need be, unless it is on loan.
    #[cold]
    fn make_editable(&mut self) {
        let Self::Shared(shared, loan) = self else { return };
        loan.iter().for_each(|loan| loan.end_if_abandoned());
        if loan.is_none() || Arc::strong_count(shared) == 1 {
            *self = Self::new(shared.reclaim().unwrap_or_else(|| shared.fork()));
        }
    }

    /// The value to change, and its trail if it is on loan. Dropping `lent` ends the edit.
    #[inline(always)]
    pub fn edit<'a: 'e, 'e>(
        &'a mut self,
        lent: &'e mut Option<LentEdit<'a>>,
    ) -> (&'e mut dyn Large, Option<&'e mut Trail>) {
        if let Self::Shared(..) = self {
            self.make_editable();
        }
        match self {
            Self::Sole(value) => (&mut **value, None),
            Self::Shared(shared, loan) => {
                std::hint::cold_path();
                lent.insert(loan.as_ref().expect("it is sole otherwise").edit(shared)).parts()
            }
        }
    }

    /// Comes before it is dropped with its database.
    pub fn leave_if_huge(&self) {
        match self {
            Self::Shared(shared, _) if self.is_needed() && shared.is_huge() => shared.leave(),
            _ => {}
        }
    }

    /// The value, unless a snapshot needs it.
    #[inline(always)]
    pub fn give_up(self) -> Option<Box<dyn Large>> {
        match self {
            Self::Sole(value) => Some(value.into_box()),
            Self::Shared(mut shared, _) => shared.reclaim(),
        }
    }
}
