//! The two measures of memory that `maxmemory` bounds.
//!
//! `used_memory` is all that the data set has in use, plus an allowance for the holes between its
//! records. Eviction keeps that under `maxmemory`, and compaction keeps the holes within their
//! allowance, so the limit bounds real memory and not just a count. Each database draws credit from
//! the shared total in steps of 0.1%.

use crate::memory::Arena;

/// The fractions between which the allowance for holes moves.
pub const HOLE_ALLOWANCE_DIVISOR: usize = 16;
const LEAST_ALLOWANCE_DIVISOR: usize = 128;
/// For each byte that compaction moves, the allowance grows while this many are evicted.
const STRAIN_PER_BYTE_MOVED: usize = 2;
/// Credit is drawn in steps of this fraction, so few writes touch the shared totals.
const CREDIT_STEP_DIVISOR: usize = 1024;
const CREDIT_STEP_MAX: usize = 16 << 10;

/// What an arena's records are charged extra, as room for the holes between them.
///
/// The less it is, the more bytes compaction must move for each that it frees. But values of one
/// size fill each other's holes and need next to none. So a cache that evicts lends it to keys,
/// and takes it back when compaction has work to do.
#[derive(Clone, Copy, Default)]
pub struct HoleAllowance {
    lent: usize,
    /// The bytes to evict before more is lent.
    strain: usize,
}

impl HoleAllowance {
    #[inline]
    fn bytes(self, arena: &Arena) -> usize {
        let live = arena.live_bytes();
        (live / HOLE_ALLOWANCE_DIVISOR)
            .saturating_sub(self.lent)
            .max(live / LEAST_ALLOWANCE_DIVISOR)
    }

    #[inline]
    pub fn is_half_used(self, arena: &Arena) -> bool {
        arena.hole_bytes() > self.bytes(arena) / 2
    }

    /// Gives the part of the `evicted` bytes that goes to the allowance, and so makes no room.
    #[inline]
    pub fn note_eviction(&mut self, arena: &Arena, evicted: usize) -> usize {
        self.lent = arena.live_bytes() / HOLE_ALLOWANCE_DIVISOR - self.bytes(arena);
        if self.strain > 0 {
            self.strain = self.strain.saturating_sub(evicted);
            return self.take_back(evicted / 2);
        }
        if !self.is_half_used(arena) {
            self.lent += evicted.min(self.bytes(arena) / 8);
        }
        0
    }

    /// Lends most of it at once, as a cache that has been evicting for a while may have.
    pub fn lend_most(&mut self, arena: &Arena) {
        self.lent = self.lent.max(arena.live_bytes() / HOLE_ALLOWANCE_DIVISOR * 3 / 4);
    }

    /// `unused` bytes of `maxmemory` can be taken back at once, with no eviction.
    pub fn note_compaction(&mut self, arena: &Arena, moved: usize, unused: usize) {
        self.strain = (self.strain + moved * STRAIN_PER_BYTE_MOVED).min(arena.live_bytes() / 4);
        self.take_back(unused);
    }

    fn take_back(&mut self, most: usize) -> usize {
        let bytes = self.lent.min(most);
        self.lent -= bytes;
        bytes
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Footprint {
    /// Everything in use, plus the allowance for holes. Eviction lowers it.
    pub charged: usize,
    /// Everything allocated, holes included. Compaction keeps it below `charged`.
    pub committed: usize,
}

impl Footprint {
    #[inline]
    pub fn of(arena: &Arena, allowance: HoleAllowance, beside_arena: usize) -> Self {
        let committed = arena.heap_bytes() + beside_arena;
        Self { charged: committed - arena.hole_bytes() + allowance.bytes(arena), committed }
    }

    /// The bytes in holes beyond their allowance.
    pub fn excess(self) -> usize {
        self.committed.saturating_sub(self.charged)
    }

    #[inline]
    fn step(self) -> usize {
        (self.charged / CREDIT_STEP_DIVISOR).min(CREDIT_STEP_MAX)
    }

    /// Whether this credit is enough for `actual`, and not much more.
    #[inline]
    pub fn covers(self, actual: Self) -> bool {
        let slack = 2 * actual.step();
        self.charged.wrapping_sub(actual.charged) <= slack
            && self.committed.wrapping_sub(actual.committed) <= slack
    }

    /// The credit to draw for this footprint.
    pub fn rounded_up(self) -> Self {
        Self { charged: self.charged + self.step(), committed: self.committed + self.step() }
    }
}
