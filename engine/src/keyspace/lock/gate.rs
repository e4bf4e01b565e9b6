//! One lock, and the claim of the oldest ticket that waits for it.
//!
//! Claims only decide who goes next, so a race that loses one costs fairness until it is renewed,
//! and never lets two holders in.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::super::sync::{AtomicBool, AtomicU32, AtomicU64, SPINS, spin_loop, ticks};

/// As a claim, nobody's. As a ticket, that of a command that has not waited.
pub const NO_TICKET: u64 = u64::MAX;
/// Older than every ticket drawn.
pub const FIRST_TICKET: u64 = 0;

/// A time in tenths of a millisecond. It wraps, so only times within two days compare.
#[derive(Clone, Copy, Default)]
pub struct Tick(u32);

impl Tick {
    pub fn now() -> Self {
        Self(ticks())
    }

    pub fn after(self, ticks: u32) -> Self {
        Self(self.0.wrapping_add(ticks))
    }

    pub fn far_ahead(self) -> Self {
        self.after(u32::MAX / 4)
    }

    pub fn is_past(self, deadline: Self) -> bool {
        self.0.wrapping_sub(deadline.0).cast_signed() > 0
    }
}

pub struct Gate {
    locked: AtomicBool,
    claim: AtomicU64,
    claim_ends: AtomicU32,
}

impl Default for Gate {
    fn default() -> Self {
        let (locked, claim_ends) = Default::default();
        Self { locked, claim: AtomicU64::new(NO_TICKET), claim_ends }
    }
}

impl Gate {
    #[inline]
    pub fn try_enter(&self, ticket: u64) -> bool {
        ticket <= self.claim.load(Relaxed) && !self.locked.swap(true, Acquire)
    }

    #[inline(always)]
    pub fn enter_soon(&self, ticket: u64) -> bool {
        self.try_enter(ticket) || self.spin(ticket)
    }

    #[cold]
    fn spin(&self, ticket: u64) -> bool {
        (0..SPINS).any(|_| {
            spin_loop();
            self.is_open_to(ticket) && self.try_enter(ticket)
        })
    }

    #[inline]
    pub fn leave(&self) {
        self.locked.store(false, Release);
    }

    /// Also clears an older claim that has run out.
    pub fn is_open_to(&self, ticket: u64) -> bool {
        if self.locked.load(Relaxed) {
            return false;
        }
        let claim = self.claim.load(Relaxed);
        if ticket <= claim {
            return true;
        }
        let has_ended = Tick::now().is_past(Tick(self.claim_ends.load(Relaxed)));
        if has_ended {
            self.withdraw(claim);
        }
        has_ended
    }

    /// Keeps younger tickets out until `end`, unless an older one has the claim.
    pub fn claim(&self, ticket: u64, end: Tick) {
        if ticket <= self.claim.load(Relaxed) {
            // The end first, so that the claim is not taken for one that has run out.
            self.claim_ends.store(end.0, Relaxed);
            self.claim.fetch_min(ticket, Relaxed);
        }
    }

    pub fn withdraw(&self, ticket: u64) {
        _ = self.claim.compare_exchange(ticket, NO_TICKET, Relaxed, Relaxed);
    }
}
