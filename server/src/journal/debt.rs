//! What a client's commands have done since its replies were last let go.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

/// From least to most.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Debt {
    /// It has added to the log, but no change.
    Logged = 1,
    /// Its replies may show a change that the file lacks.
    Saw,
    Wrote,
}

/// Only its client's worker uses it.
#[derive(Default)]
pub struct Debts(AtomicU8);

impl Debts {
    #[inline]
    pub fn add(&self, debt: Debt) {
        self.0.store(self.0.load(Relaxed).max(debt as u8), Relaxed);
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.load(Relaxed) == 0
    }

    /// Gives the greatest.
    pub fn take(&self) -> Option<Debt> {
        let greatest = self.0.load(Relaxed);
        self.0.store(0, Relaxed);
        [Debt::Logged, Debt::Saw, Debt::Wrote].into_iter().find(|&it| it as u8 == greatest)
    }
}
