//! One simulated cache: which of the tracked keys it holds, and which it would evict.

use rand::RngExt;
use rand::rngs::SmallRng;

use super::tracked::{Tick, Tracked, TrackedKeys};
use crate::config::{Policy, Ranking};

/// The multiples of `maxmemory` that are simulated.
pub const MEMORY_FACTORS: [f64; 5] = [0.25, 0.5, 1.0, 2.0, 4.0];
pub(super) const SIZES: usize = MEMORY_FACTORS.len();
pub(super) const REAL_SIZE: usize = 2;

/// About as selective as the real pool of candidates.
const CANDIDATES: usize = 12;
const ERAS_PER_TURNOVER: f64 = 8.0;
/// A volatile policy gives up after so many keys without a deadline.
const SEARCH_MAX: usize = 256;

/// What the adaptive policies have learnt. It comes from all keys, stored or not, and so holds for
/// a cache of any size.
pub trait Experience: Send + Sync {
    fn tick(&self) -> u16;
    /// The hits per tick to expect from a key that was last used `age` ticks ago.
    fn promise(&self, class: u8, age: u32, ms_to_live: Option<u64>) -> f32;
}

/// What a victim is chosen by.
#[derive(Clone, Copy)]
pub struct Judge<'a> {
    pub policy: Policy,
    /// The clock of `Tracked::used`.
    pub accesses: u32,
    pub now: Tick,
    pub experience: &'a dyn Experience,
}

pub struct Miniature {
    /// Its place in `MEMORY_FACTORS`.
    pub index: usize,
    /// A bit for each slot.
    held: Box<[u64]>,
    pub bytes: u64,
    /// Where the search for candidates goes on.
    hand: usize,
    /// How many times over it has been filled.
    pub turnover: f64,
}

impl Miniature {
    pub fn new(index: usize, slots: usize) -> Self {
        Self { index, held: vec![0; slots.div_ceil(64)].into(), bytes: 0, hand: 0, turnover: 0.0 }
    }

    pub fn heap_bytes(&self) -> usize {
        size_of_val(&*self.held)
    }

    /// Which of a key's deadlines is that of its copy here. Up to the real size it is the real one.
    #[inline]
    pub fn copy(&self) -> usize {
        self.index.saturating_sub(REAL_SIZE)
    }

    /// A coarse clock for the `lrm` policies, under which each size has written a key at another time.
    #[inline]
    pub fn era(&self) -> u8 {
        (self.turnover * ERAS_PER_TURNOVER) as u64 as u8 & Tracked::FREQUENCY_MAX
    }

    #[inline]
    pub fn holds(&self, slot: usize) -> bool {
        self.held[slot / 64] >> (slot % 64) & 1 == 1
    }

    #[inline]
    pub fn set_held(&mut self, slot: usize, key: &Tracked, held: bool) {
        if self.holds(slot) != held {
            self.held[slot / 64] ^= 1 << (slot % 64);
            self.bytes = if held { self.bytes + key.bytes() } else { self.bytes - key.bytes() };
        }
    }

    /// The next slot that it holds, going round. It must hold one.
    #[inline]
    fn advance(&mut self) -> usize {
        let mut word = self.hand / 64;
        let mut bits = self.held[word] & !1 << (self.hand % 64);
        while bits == 0 {
            word = if word + 1 == self.held.len() { 0 } else { word + 1 };
            bits = self.held[word];
        }
        self.hand = word * 64 + bits.trailing_zeros() as usize;
        self.hand
    }

    pub fn victim(
        &mut self,
        keys: &TrackedKeys,
        Judge { policy, accesses, now, experience }: Judge,
        rng: &mut SmallRng,
    ) -> Option<usize> {
        let ranking = policy.ranking().filter(|_| self.bytes > 0)?;
        let (mut worst, mut candidates) = (None, 0);
        if ranking == Ranking::Random {
            self.hand = rng.random_range(0..keys.slots.len());
        }
        for _ in 0..SEARCH_MAX {
            let slot = self.advance();
            let (key, deadline) = (&keys.slots[slot], keys.deadline(slot, self.copy()));
            if deadline == Tick::NEVER && matches!(policy, Policy::Volatile(_)) {
                continue;
            }
            let (idle, frequency) = (accesses.wrapping_sub(key.used), key.frequency(self.index));
            let score = match ranking {
                Ranking::LeastRecentlyUsed => idle.into(),
                Ranking::LeastRecentlyModified => {
                    let eras = self.era().wrapping_sub(frequency) & Tracked::FREQUENCY_MAX;
                    i64::from(eras) << 32 | i64::from(idle)
                }
                Ranking::LeastFrequentlyUsed => i64::from(!frequency) << 32 | i64::from(idle),
                Ranking::SoonestDeadline => now.ms_since(deadline),
                Ranking::Random => rng.random(),
                Ranking::Adaptive => {
                    let left =
                        (deadline != Tick::NEVER).then(|| deadline.ms_since(now).max(0) as u64);
                    let hits = experience.promise(frequency, (idle as u16).into(), left);
                    i64::from(!(hits / key.bytes() as f32).to_bits()) << 16 | i64::from(idle as u16)
                }
            };
            worst = worst.max(Some((score, slot)));
            candidates += 1;
            if candidates == CANDIDATES {
                break;
            }
        }
        worst.map(|(_, slot)| slot)
    }
}
