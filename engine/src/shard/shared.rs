//! A large value that a database and a snapshot both hold, and what it costs once only the
//! snapshot does.

use std::sync::Arc;

use parking_lot::Mutex;

use super::ledger::{Charge, Ledger};
use crate::value::Large;

pub struct Shared {
    /// Taken only by the last holder.
    value: Option<Box<dyn Large>>,
    ledger: Arc<Ledger>,
    /// Set once the value lives on for the snapshot alone.
    charge: Mutex<Option<Charge>>,
}

impl Shared {
    pub fn new(value: Option<Box<dyn Large>>, ledger: &Arc<Ledger>) -> Arc<Self> {
        Arc::new(Self { value, ledger: Arc::clone(ledger), charge: Mutex::default() })
    }

    pub fn value(&self) -> &dyn Large {
        self.value.as_deref().expect("a shared value is there while anyone can read it")
    }

    /// Unless the snapshot holds it too.
    pub fn value_mut(self: &mut Arc<Self>) -> Option<&mut dyn Large> {
        Arc::get_mut(self)?.value.as_deref_mut()
    }

    pub fn is_huge(&self) -> bool {
        self.ledger.is_huge(self.value().total_bytes())
    }

    /// Gives the value back if the snapshot is done with it, and otherwise leaves it to that.
    #[cold]
    pub fn reclaim(self: &mut Arc<Self>) -> Option<Box<dyn Large>> {
        if let Some(sole) = Arc::get_mut(self) {
            return sole.value.take();
        }
        self.leave();
        None
    }

    /// Counts the value as the snapshot's from now on.
    pub fn leave(&self) {
        let charge = if self.is_huge() { Ledger::retain } else { Ledger::add_to_backlog };
        self.charge.lock().get_or_insert_with(|| charge(&self.ledger, self.value().total_bytes()));
    }

    /// A copy to change, while the snapshot keeps the value.
    #[cold]
    pub fn fork(&self) -> Box<dyn Large> {
        let copy = self.value().duplicate();
        self.recharge();
        copy
    }

    /// Counts what the snapshot alone keeps of the value, which grows as a copy that shares its
    /// parts lets go of them.
    pub fn recharge(&self) {
        if self.value().shares_with_duplicates()
            && self.is_huge()
            && let Some(charge) = &mut *self.charge.lock()
        {
            *charge = self.ledger.retain(self.value().unshared_bytes());
        }
    }
}
