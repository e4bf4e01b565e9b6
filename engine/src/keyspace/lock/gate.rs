//! One lock, and the claim of the oldest ticket that waits for it.
//!
//! Claims only decide who goes next, so a race that loses one costs fairness until it is renewed,
//! and never lets two holders in.
//!
//! A shard's lock may also be *shared*. A reader then leaves a mark in its own row and checks that
//! the lock is still shared, while a holder takes the lock and checks that there is no mark. One of
//! them must see the other. That spares readers the lock's cache line and costs a holder a look at
//! every row, so a lock is shared on trial now and then, and stays so only while that pays.

use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};

use super::super::sync::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, SPINS, spin_loop, ticks};
use super::readers::{Mark, ReadCount, Reader, Rows};

/// As a claim, nobody's. As a ticket, that of a command that has not waited.
pub const NO_TICKET: u64 = u64::MAX;
/// Older than every ticket drawn.
pub const FIRST_TICKET: u64 = 0;

const FREE: u8 = 0;
const HELD: u8 = 1;
const SHARED: u8 = 2;
/// Slow readers have kept a holder out, and no more may join them.
const EMPTYING: u8 = 3;

/// A trial lasts for this many holders that have not been paid for by reads.
const TRIAL_CREDIT: u8 = 4;
/// A holder is paid for by this many reads, and by one for each row.
const READS_PER_HOLDER: usize = 2;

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

pub struct Latch {
    state: AtomicU8,
    /// How many more holders will leave it shared. Only a holder changes this or the next.
    credit: AtomicU8,
    /// With credit, the `ReadCount` that the last holder found. Without, the reads since a trial.
    reads: AtomicU16,
    claim: AtomicU64,
    claim_ends: AtomicU32,
}

impl Default for Latch {
    fn default() -> Self {
        let (state, credit, reads, claim_ends) = Default::default();
        Self { state, credit, reads, claim: AtomicU64::new(NO_TICKET), claim_ends }
    }
}

/// A latch, with the place where its readers leave their marks.
#[derive(Clone, Copy)]
pub struct Gate<'a> {
    pub latch: &'a Latch,
    pub rows: &'a Rows,
    pub number: usize,
}

impl<'a> Gate<'a> {
    #[inline(always)]
    pub fn try_enter(self, ticket: u64) -> bool {
        ticket <= self.latch.claim.load(Relaxed)
            && match self.latch.state.swap(HELD, SeqCst) {
                FREE => true,
                HELD => false,
                _ => self.await_readers(),
            }
    }

    #[cold]
    #[inline(never)]
    fn await_readers(self) -> bool {
        let Latch { state, credit, reads, .. } = self.latch;
        let Some(count) = self.rows.await_leaving(self.number) else {
            state.store(EMPTYING, Release);
            return false;
        };
        let paid_for = count.since(ReadCount(reads.load(Relaxed))) / self.reads_per_holder();
        let left = (usize::from(credit.load(Relaxed)) + paid_for - 1).min(u8::MAX.into());
        credit.store(left as u8, Relaxed);
        reads.store(if left == 0 { 0 } else { count.0 }, Relaxed);
        true
    }

    fn reads_per_holder(self) -> usize {
        READS_PER_HOLDER + self.rows.count()
    }

    #[inline(always)]
    pub fn enter_soon(self, ticket: u64) -> bool {
        self.try_enter(ticket) || self.spin(ticket)
    }

    #[cold]
    fn spin(self, ticket: u64) -> bool {
        (0..SPINS).any(|_| {
            spin_loop();
            self.is_open_to(ticket) && self.try_enter(ticket)
        })
    }

    #[inline(always)]
    pub fn leave(self) {
        self.latch.state.store(if self.is_to_be_shared() { SHARED } else { FREE }, Release);
    }

    #[inline(always)]
    fn is_to_be_shared(self) -> bool {
        self.latch.credit.load(Relaxed) > 0
    }

    /// For a holder, so that its next read knows to share.
    #[inline(always)]
    pub fn inform(self, reader: &mut Reader) {
        if self.is_to_be_shared() {
            reader.shared.insert(self.number);
        }
    }

    /// For a holder that only reads. Every `period` of those begin a trial.
    #[inline(always)]
    pub fn count_lone_read(self, period: u16) {
        if !self.is_to_be_shared() {
            let reads = self.latch.reads.load(Relaxed) + 1;
            self.latch.reads.store(reads, Relaxed);
            if reads >= period {
                self.begin_trial();
            }
        }
    }

    #[cold]
    fn begin_trial(self) {
        let count = self.rows.await_leaving(self.number);
        self.latch.reads.store(count.map_or(0, |count| count.0), Relaxed);
        self.latch.credit.store(count.map_or(0, |_| TRIAL_CREDIT), Relaxed);
    }

    /// Nobody holds the lock while the mark lasts.
    #[inline(always)]
    pub fn try_share(self, reader: &mut Reader) -> Option<Mark<'a>> {
        if self.latch.state.load(Relaxed) != SHARED && !self.is_shared_soon(reader) {
            return None;
        }
        let mark = self.rows.mark(reader, self.number)?;
        let is_open = self.latch.state.load(SeqCst) == SHARED;
        (is_open && self.latch.claim.load(Relaxed) == NO_TICKET).then_some(mark)
    }

    /// Readers that met a holder would otherwise all become holders, and end the sharing.
    #[cold]
    fn is_shared_soon(self, reader: &mut Reader) -> bool {
        if !self.is_to_be_shared() {
            reader.shared.remove(self.number);
            return false;
        }
        let look = |_| {
            spin_loop();
            Some(self.latch.state.load(Relaxed)).filter(|&state| state != HELD)
        };
        (0..SPINS).find_map(look) == Some(SHARED)
    }

    /// Also clears an older claim that has run out.
    pub fn is_open_to(self, ticket: u64) -> bool {
        match self.latch.state.load(Relaxed) {
            HELD => return false,
            FREE => {}
            _ if self.rows.has_any_in(self.number) => return false,
            _ => {}
        }
        let claim = self.latch.claim.load(Relaxed);
        if ticket <= claim {
            return true;
        }
        let has_ended = Tick::now().is_past(Tick(self.latch.claim_ends.load(Relaxed)));
        if has_ended {
            self.withdraw(claim);
        }
        has_ended
    }

    /// Keeps readers and younger tickets out until `end`, unless an older one has the claim.
    pub fn claim(self, ticket: u64, end: Tick) {
        if ticket <= self.latch.claim.load(Relaxed) {
            // The end first, so that the claim is not taken for one that has run out.
            self.latch.claim_ends.store(end.0, Relaxed);
            self.latch.claim.fetch_min(ticket, Relaxed);
        }
    }

    pub fn withdraw(self, ticket: u64) {
        _ = self.latch.claim.compare_exchange(ticket, NO_TICKET, Relaxed, Relaxed);
    }
}
