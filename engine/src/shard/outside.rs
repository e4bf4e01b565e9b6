//! A large value as its database owns it: alone, or shared with a snapshot that has yet to write it.
//!
//! Sharing takes constant time, so a snapshot reads a collection of any size without a lock.

use std::ops::Deref;
use std::sync::Arc;

use parking_lot::Mutex;

use super::ledger::{Charge, Ledger};
use crate::memory::{Boxed, Movable, Mover};
use crate::value::Large;

/// Copying this much takes about 0.1 ms. The writers of a larger value wait for the snapshot.
pub const COPY_IN_PASSING_MAX: usize = 1 << 20;

pub enum Outside {
    Sole(Boxed<dyn Large>),
    Shared(Arc<Shared>),
}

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

    /// Gives the value back if the snapshot is done with it, and otherwise leaves it to that.
    #[cold]
    fn reclaim(self: &mut Arc<Self>) -> Option<Box<dyn Large>> {
        if let Some(sole) = Arc::get_mut(self) {
            return sole.value.take();
        }
        self.charge.lock().get_or_insert_with(|| match self.value().total_bytes() {
            bytes @ ..=COPY_IN_PASSING_MAX => self.ledger.add_to_backlog(bytes),
            bytes => self.ledger.retain(bytes),
        });
        None
    }

    /// A copy to change, while the snapshot keeps the value.
    #[cold]
    fn fork(&self) -> Box<dyn Large> {
        let copy = self.value().duplicate();
        self.recharge();
        copy
    }

    /// Counts what the snapshot alone keeps of the value, which grows as a copy that shares its
    /// parts lets go of them.
    pub fn recharge(&self) {
        if self.value().shares_with_duplicates()
            && self.value().total_bytes() > COPY_IN_PASSING_MAX
            && let Some(charge) = &mut *self.charge.lock()
        {
            *charge = self.ledger.retain(self.value().unshared_bytes());
        }
    }
}

impl Deref for Outside {
    type Target = dyn Large;

    #[inline(always)]
    fn deref(&self) -> &dyn Large {
        match self {
            Self::Sole(value) => &**value,
            Self::Shared(shared) => {
                std::hint::cold_path();
                shared.value()
            }
        }
    }
}

impl Movable for Outside {
    fn relocate(&mut self, mover: &mut Mover) {
        if matches!(self, Self::Shared(_)) && !self.is_lent() {
            self.to_mut();
        }
        match self {
            Self::Sole(value) => value.relocate(mover),
            Self::Shared(_) => mover.pass_over_shared(),
        }
    }
}

impl Outside {
    pub fn new(value: Box<dyn Large>) -> Self {
        Self::Sole(Boxed::from_box(value))
    }

    pub fn share(&mut self, ledger: &Arc<Ledger>) -> Arc<Shared> {
        let shared = match std::mem::replace(self, Self::Shared(Shared::new(None, ledger))) {
            Self::Sole(value) => Shared::new(Some(value.into_box()), ledger),
            Self::Shared(shared) => shared,
        };
        *self = Self::Shared(Arc::clone(&shared));
        shared
    }

    /// Whether a snapshot still needs it as it is.
    pub fn is_lent(&self) -> bool {
        matches!(self, Self::Shared(shared) if Arc::strong_count(shared) > 1)
    }

    /// The value to change: a copy, if it is lent.
    #[inline(always)]
    pub fn to_mut(&mut self) -> &mut dyn Large {
        if let Self::Shared(shared) = self {
            *self = Self::new(shared.reclaim().unwrap_or_else(|| shared.fork()));
        }
        let Self::Sole(value) = self else { unreachable!("it was just made sole") };
        &mut **value
    }

    /// The value, unless it is lent.
    #[inline(always)]
    pub fn give_up(self) -> Option<Box<dyn Large>> {
        match self {
            Self::Sole(value) => Some(value.into_box()),
            Self::Shared(mut shared) => shared.reclaim(),
        }
    }
}
