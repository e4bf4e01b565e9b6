//! Runs the eviction policy at five sizes, on a sample of keys and with memory scaled down to match
//! (Waldspurger et al., "Cache Modeling and Optimization using Miniature Simulations", 2017).
//!
//! The miniatures share one table of keys. When that is full the sample is thinned, so it adapts
//! to the size of the values. Clients are taken to refill what they miss: a miniature that misses
//! a key which the real cache has stores it, and one that hits ignores the real cache's refill.

use std::sync::Arc;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::miniature::{Experience, Judge, MEMORY_FACTORS, Miniature, REAL_SIZE, SIZES};
use super::tracked::{State, Tick, TrackedKeys};
use super::{Allowance, KeyId};
use crate::config::{Config, Ranking};

const POSITIONS: f64 = (1_u64 << 32) as f64;
/// Bounds the share of commands that pay for the simulation.
const RATE_MAX: f64 = 0.25;
const FREQUENCY_AT_BIRTH: u8 = 5;
const MINUTE_MS: u64 = 60_000;
const CALIBRATION_STEP: f64 = 0.02;
/// Expired copies are swept out whenever this fraction of the keys has been stored anew.
const SWEEP_DIVISOR: usize = 32;

/// A key as the real cache has it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Stored {
    /// What it counts toward `maxmemory`.
    pub bytes: usize,
    pub deadline: Option<u64>,
    /// Under an adaptive policy; otherwise 0.
    pub class: u8,
}

pub struct Simulation {
    config: Config,
    experience: Arc<dyn Experience>,
    keys: TrackedKeys,
    miniatures: [Miniature; SIZES],
    /// Ids below it are followed.
    bound: u32,
    accesses: u32,
    now: u64,
    stores_since_sweep: usize,
    rng: SmallRng,
    /// In the followed keys that the real cache has.
    real_bytes: u64,
    /// How much of its nominal share of `maxmemory` the sample gets in the real cache when that is
    /// full. Scaling by it corrects for overheads and for the luck of the draw.
    scale: f64,
}

impl Simulation {
    /// `is_timed` makes room for deadlines, without which they are ignored.
    pub fn new(
        config: &Config,
        experience: Arc<dyn Experience>,
        mean_key_bytes: usize,
        is_timed: bool,
        now: u64,
    ) -> Self {
        let (bytes, mut rng) =
            (Allowance::within(config.maxmemory).simulation, SmallRng::seed_from_u64(now));
        let keys = TrackedKeys::within(bytes, is_timed, &mut rng);
        // Generous, since the largest size may never fill.
        let rate = (keys.slots.len() * mean_key_bytes) as f64 / (2.0 * config.maxmemory as f64);
        Self {
            config: *config,
            experience,
            miniatures: std::array::from_fn(|index| Miniature::new(index, keys.slots.len())),
            keys,
            bound: ((rate.min(RATE_MAX) * POSITIONS) as u32).max(1),
            accesses: 0,
            now,
            stores_since_sweep: 0,
            rng,
            real_bytes: 0,
            scale: 1.0,
        }
    }

    pub fn heap_bytes(&self) -> usize {
        self.keys.heap_bytes() + self.miniatures.iter().map(Miniature::heap_bytes).sum::<usize>()
    }

    pub fn bound(&self) -> u32 {
        self.bound
    }

    pub fn is_timed(&self) -> bool {
        self.keys.is_timed()
    }

    /// The keys that each followed one stands for.
    pub fn weight(&self) -> f64 {
        POSITIONS / f64::from(self.bound)
    }

    /// Whether values have grown so much that the sample has too few.
    pub fn is_starved(&self) -> bool {
        self.keys.len() < self.keys.slots.len() / 16
            && self.weight() > 4.0 / RATE_MAX
            && self.miniatures[REAL_SIZE].bytes > self.capacity(REAL_SIZE) / 2
    }

    /// About how many keys the real cache has room for.
    pub fn real_keys(&self) -> f64 {
        self.keys.len() as f64 * self.weight() / MEMORY_FACTORS[SIZES - 1]
    }

    /// How many times over each size has been filled.
    pub fn turnovers(&self) -> [f64; SIZES] {
        self.miniatures.each_ref().map(|miniature| miniature.turnover)
    }

    fn ranks_by_writes(&self) -> bool {
        self.config.policy.ranking() == Some(Ranking::LeastRecentlyModified)
    }

    fn ranks_by_frequency(&self) -> bool {
        self.config.policy.ranking() == Some(Ranking::LeastFrequentlyUsed)
    }

    fn capacity(&self, size: usize) -> u64 {
        (self.config.maxmemory as f64 * MEMORY_FACTORS[size] * self.scale / self.weight()) as u64
    }

    /// Call this before each access.
    #[inline]
    pub fn advance(&mut self, now: u64) {
        self.accesses = match self.config.adapts() {
            true => self.experience.tick().into(),
            false => self.accesses.wrapping_add(1),
        };
        if now > self.now {
            let before = std::mem::replace(&mut self.now, now);
            let period = u64::from(self.config.lfu_decay_minutes) * MINUTE_MS;
            if period > 0 && self.ranks_by_frequency() && now / period > before / period {
                self.decay_frequencies(now / period - before / period);
            }
        }
    }

    fn decay_frequencies(&mut self, periods: u64) {
        for key in &mut self.keys.slots {
            for size in 0..SIZES {
                let left = u64::from(key.frequency(size)).saturating_sub(periods);
                key.set_frequency(size, left as u8);
            }
        }
    }

    /// Says which sizes would have had the key.
    pub fn read(&mut self, id: KeyId, found: Option<Stored>) -> [bool; SIZES] {
        let Some(slot) = self.keys.find(id) else { return [found.is_some(); SIZES] };
        self.drop_expired(slot);
        let hits = self.miniatures.each_ref().map(|miniature| miniature.holds(slot));
        self.count_use(slot, hits);
        if !self.ranks_by_writes() {
            self.keys.slots[slot].used = self.accesses;
        }
        let key = &mut self.keys.slots[slot];
        key.state |= if found.is_some() { State::READ } else { State::MISSED };
        if found.is_some() && hits != [true; SIZES] {
            let ttl = |ms: u64| ms.saturating_add_signed(Tick::at(self.now).ms_since(key.written));
            let renewed = Tick::deadline(found.and_then(|it| it.deadline).map(ttl), self.now);
            for size in (0..SIZES).filter(|&size| !hits[size]) {
                if size > REAL_SIZE {
                    self.keys.set_deadline(slot, self.miniatures[size].copy(), renewed);
                }
                self.store(slot, size);
            }
        }
        found.into_iter().for_each(|found| self.classify(slot, found));
        self.release_if_unused(slot);
        hits
    }

    /// `is_real` is false for a write that was refused for lack of memory.
    pub fn write(&mut self, id: KeyId, stored: Stored, is_real: bool) {
        let Some(slot) = self.keys.find(id).or_else(|| self.track(id)) else { return };
        self.drop_expired(slot);
        let held = self.miniatures.each_ref().map(|miniature| miniature.holds(slot));
        let is_refill = self.keys.slots[slot].state.contains(State::MISSED);
        let state =
            if is_real { State::STORED } else { self.keys.slots[slot].state & State::STORED };
        self.reweigh(slot, stored.bytes, state);
        let key = &mut self.keys.slots[slot];
        (key.used, key.written) = (self.accesses, Tick::at(self.now));
        if !is_refill {
            self.count_use(slot, held);
        }
        for (miniature, is_held) in self.miniatures.iter().zip(held) {
            let copy = miniature.copy();
            if !(is_refill && is_held && copy > 0) {
                self.keys.set_deadline(slot, copy, Tick::deadline(stored.deadline, self.now));
            }
        }
        for (size, is_held) in held.into_iter().enumerate() {
            if is_held {
                if self.ranks_by_writes() && !is_refill {
                    self.keys.slots[slot].set_frequency(size, self.miniatures[size].era());
                }
                self.make_room(size, 0, slot);
            } else if is_real || size > REAL_SIZE {
                self.store(slot, size);
            }
        }
        self.classify(slot, stored);
        self.release_if_unused(slot);
    }

    /// The key's value has been compressed or expanded, which is no use of it.
    pub fn resize(&mut self, id: KeyId, bytes: usize) {
        if let Some(slot) = self.keys.find(id) {
            self.reweigh(slot, bytes, self.keys.slots[slot].state);
        }
    }

    #[inline]
    fn reweigh(&mut self, slot: usize, bytes: usize, state: State) {
        let held = self.miniatures.each_ref().map(|miniature| miniature.holds(slot));
        self.hold(slot, [false; SIZES]);
        let key = &mut self.keys.slots[slot];
        self.real_bytes -= key.real_bytes();
        key.set_bytes(bytes);
        key.state = state;
        self.real_bytes += key.real_bytes();
        self.hold(slot, held);
    }

    /// Starts to follow a key that the real cache already has.
    pub fn adopt(&mut self, id: KeyId, stored: Stored, idle_ms: u64, was_read: bool) {
        self.write(id, stored, true);
        if let Some(slot) = self.keys.find(id) {
            let key = &mut self.keys.slots[slot];
            key.written = Tick::at(self.now.saturating_sub(idle_ms));
            if !self.config.adapts() {
                key.used = 0_u32.wrapping_sub(idle_ms.min(1 << 30) as u32);
            }
            key.state.set(State::READ, was_read);
        }
    }

    /// Gives the milliseconds since the key was written, and whether it has been read since.
    pub fn evict(&mut self, id: KeyId) -> Option<(u64, bool)> {
        let slot = self.keys.find(id)?;
        let key = self.keys.slots[slot];
        let share = self.real_bytes as f64 * self.weight() / self.config.maxmemory as f64;
        self.scale += (share.clamp(0.5, 1.5) - self.scale) * CALIBRATION_STEP;
        self.unstore(slot);
        let age_ms = Tick::at(self.now).ms_since(key.written).max(0) as u64;
        Some((age_ms, key.state.contains(State::READ)))
    }

    pub fn expire(&mut self, id: KeyId) {
        let Some(slot) = self.keys.find(id) else { return };
        let real = self.keys.deadline(slot, 0);
        let outlives = |it: &Miniature| real.is_before(self.keys.deadline(slot, it.copy()));
        self.hold(slot, self.miniatures.each_ref().map(|it| it.holds(slot) && outlives(it)));
        self.unstore(slot);
    }

    /// The key need not be in the real cache.
    pub fn delete(&mut self, id: KeyId) {
        if let Some(slot) = self.keys.find(id) {
            self.forget(slot);
        }
    }

    fn forget(&mut self, slot: usize) {
        self.hold(slot, [false; SIZES]);
        self.unstore(slot);
    }

    fn unstore(&mut self, slot: usize) {
        let key = &mut self.keys.slots[slot];
        self.real_bytes -= key.real_bytes();
        key.state = State::empty();
        self.release_if_unused(slot);
    }

    #[inline]
    fn release_if_unused(&mut self, slot: usize) {
        if !self.keys.slots[slot].state.contains(State::STORED)
            && !self.miniatures.iter().any(|miniature| miniature.holds(slot))
        {
            self.keys.remove(slot);
        }
    }

    #[inline]
    fn hold(&mut self, slot: usize, held: [bool; SIZES]) {
        for (miniature, held) in self.miniatures.iter_mut().zip(held) {
            miniature.set_held(slot, &self.keys.slots[slot], held);
        }
    }

    /// Raises the frequency in each of the sizes, as `Usage::counted` does.
    #[inline]
    fn count_use(&mut self, slot: usize, sizes: [bool; SIZES]) {
        if !self.ranks_by_frequency() {
            return;
        }
        let (key, chance) = (&mut self.keys.slots[slot], self.rng.next_u32());
        for size in (0..SIZES).filter(|&size| sizes[size]) {
            let steps = u64::from(key.frequency(size).saturating_sub(FREQUENCY_AT_BIRTH));
            let odds = steps * u64::from(self.config.lfu_log_factor) + 1;
            let is_lucky = u64::from(chance).saturating_mul(odds) < 1 << 32;
            key.set_frequency(size, key.frequency(size) + u8::from(is_lucky));
        }
    }

    /// An adaptive policy remembers the class of an evicted key, so all sizes share the real one.
    #[inline]
    fn classify(&mut self, slot: usize, stored: Stored) {
        if self.config.adapts() {
            (0..SIZES).for_each(|size| self.keys.slots[slot].set_frequency(size, stored.class));
        }
    }

    #[inline]
    fn drop_expired(&mut self, slot: usize) {
        if self.keys.is_timed() {
            let now = Tick::at(self.now);
            let is_live = |it: &Miniature| !self.keys.deadline(slot, it.copy()).is_before(now);
            self.hold(slot, self.miniatures.each_ref().map(|it| it.holds(slot) && is_live(it)));
        }
    }

    fn store(&mut self, slot: usize, size: usize) {
        if self.make_room(size, self.keys.slots[slot].bytes(), slot) {
            let (capacity, by_writes) = (self.capacity(size), self.ranks_by_writes());
            let (miniature, key) = (&mut self.miniatures[size], &mut self.keys.slots[slot]);
            miniature.turnover += key.bytes() as f64 / capacity as f64;
            key.set_frequency(size, if by_writes { miniature.era() } else { FREQUENCY_AT_BIRTH });
            miniature.set_held(slot, key, true);
        }
    }

    /// Says whether `need` bytes now fit. The slot `in_use` stays in the table.
    fn make_room(&mut self, size: usize, need: u64, in_use: usize) -> bool {
        let Some(most) = self.capacity(size).checked_sub(need) else { return false };
        while self.miniatures[size].bytes > most {
            let judge = Judge {
                policy: self.config.policy,
                accesses: self.accesses,
                now: Tick::at(self.now),
                experience: &*self.experience,
            };
            let miniature = &mut self.miniatures[size];
            let Some(slot) = miniature.victim(&self.keys, judge, &mut self.rng) else {
                return false;
            };
            miniature.set_held(slot, &self.keys.slots[slot], false);
            if slot != in_use {
                self.release_if_unused(slot);
            }
        }
        true
    }

    /// Gives a new key a slot, unless thinning the sample to free one leaves the key out.
    fn track(&mut self, id: KeyId) -> Option<usize> {
        self.stores_since_sweep += 1;
        if self.keys.is_timed() && self.stores_since_sweep > self.keys.slots.len() / SWEEP_DIVISOR {
            self.sweep();
        }
        while self.keys.is_full() {
            self.bound = (self.bound - self.bound.div_ceil(16)).max(1);
            self.sweep();
        }
        (id.0 < self.bound).then(|| self.keys.insert(id))
    }

    /// Drops expired copies, and keys that the sample no longer takes.
    fn sweep(&mut self) {
        self.stores_since_sweep = 0;
        for slot in 0..self.keys.slots.len() {
            if !self.keys.is_taken(slot) {
                continue;
            }
            if self.keys.slots[slot].id.0 >= self.bound {
                self.forget(slot);
            } else {
                self.drop_expired(slot);
                self.release_if_unused(slot);
            }
        }
    }
}
