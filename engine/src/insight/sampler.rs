//! Decides which events are worth a closer look.

use rand::RngExt;
use rand::rngs::SmallRng;

use super::{KeyId, MissReason, Stored};

/// Events counted exactly in each cycle of housekeeping.
const CREDIT_PER_CYCLE: u32 = 32;
/// When the credit is spent, the intervals double after every so many draws.
const DRAWS_PER_DOUBLING: u32 = 8;
/// More uses of a key within one millisecond than this would tell an eviction policy nothing new.
const STREAK_MAX: u8 = 4;

/// Draws every event while they are few, and fewer as they grow, down to one in `GAP`. After a quiet
/// spell it draws `BURST` in a row. The intervals are random, so that no rhythm in the traffic can
/// hide from it, and no longer than they must be, so that no draw stands for far more than the others.
pub struct Sampler<const GAP: u32, const BURST: u32 = 4096> {
    left: u32,
    /// The length of the interval under way.
    gap: u32,
    /// Their mean length at present.
    mean_gap: u32,
    credit: u32,
}

impl<const GAP: u32, const BURST: u32> Default for Sampler<GAP, BURST> {
    fn default() -> Self {
        Self { left: 1, gap: 1, mean_gap: 1, credit: BURST }
    }
}

impl<const GAP: u32, const BURST: u32> Sampler<GAP, BURST> {
    /// Counts an event. If it is drawn, `draw` must follow.
    #[inline(always)]
    pub fn is_due(&mut self) -> bool {
        self.left -= 1;
        self.left == 0
    }

    /// Starts the next interval, and gives the number of events that this one stands for.
    pub fn draw(&mut self, rng: &mut SmallRng) -> u64 {
        self.credit = self.credit.saturating_sub(1);
        if self.credit == 0 && self.mean_gap < GAP {
            (self.mean_gap, self.credit) = (2 * self.mean_gap, DRAWS_PER_DOUBLING);
        }
        self.left = if self.mean_gap == 1 { 1 } else { rng.random_range(1..2 * self.mean_gap) };
        std::mem::replace(&mut self.gap, self.left).into()
    }

    fn replenish(&mut self) {
        if self.credit >= CREDIT_PER_CYCLE {
            self.mean_gap = self.mean_gap.div_ceil(2);
        }
        self.credit = BURST.min(self.credit + CREDIT_PER_CYCLE);
    }
}

/// One worker's.
#[derive(Default)]
pub struct Samplers {
    pub reads: Sampler<256>,
    pub writes: Sampler<256>,
    pub evictions: Sampler<64>,
    /// Shares of fewer misses than the burst would be off by a point or more from drawing alone.
    pub misses: Sampler<32, 131_072>,
    /// The reason for the last miss that was drawn, which those up to the next are counted under.
    pub reason: MissReason,
    /// The key of that miss.
    pub judged: KeyId,
}

impl Samplers {
    pub fn replenish(&mut self) {
        self.reads.replenish();
        self.writes.replenish();
        self.evictions.replenish();
        self.misses.replenish();
    }
}

/// A shard's latest run of accesses that found one followed key unchanged. It keeps a hot key
/// from taking the forecaster's lock for every command.
#[derive(Default)]
pub struct Streak {
    of: (KeyId, Option<Stored>, u64),
    reads: u8,
    writes: u8,
}

impl Streak {
    /// Whether `admits` would turn away another read.
    #[inline]
    pub fn has_enough_reads(&self, id: KeyId, stored: Stored, now: u64) -> bool {
        self.of == (id, Some(stored), now) && self.reads >= STREAK_MAX
    }

    /// Counts an access, and says whether the forecaster should hear of it.
    #[inline]
    pub fn admits(&mut self, id: KeyId, stored: Option<Stored>, now: u64, is_read: bool) -> bool {
        if self.of != (id, stored, now) {
            *self = Self { of: (id, stored, now), reads: 0, writes: 0 };
        }
        let count = if is_read { &mut self.reads } else { &mut self.writes };
        *count = count.saturating_add(1);
        *count <= STREAK_MAX
    }
}
