//! Turns the simulation's hits and misses into predicted hit ratios, and sums up evicted keys.
//!
//! A miniature's own hit ratio depends on whether the hottest keys are in its sample. But those hit
//! at every size. So a prediction is the measured ratio, plus only what a miniature gains or loses
//! against the one of the real size, which also cancels most of what they all model wrongly.

use std::sync::Arc;

use super::miniature::{REAL_SIZE, SIZES};
use super::simulation::{Simulation, Stored};
use super::{Experience, KeyId};
use crate::config::Config;
use crate::stats::Distribution;

/// The past loses half its weight in this time, and again with each half-life of reads.
const HALF_LIFE_MS: f64 = 600_000.0;
const HALF_LIFE_READS_MIN: f64 = 300_000.0;
/// A large cache takes longer to show what it does.
const HALF_LIFE_READS_PER_KEY: f64 = 16.0;
const AGING_PERIOD_MS: u64 = 50;
/// Until this fraction of `maxmemory` is used, even the smallest size holds everything.
const START_DIVISOR: usize = 8;

/// Counts since the start.
#[derive(Clone, Copy, Default)]
pub struct Reads {
    pub hits: u64,
    pub misses: u64,
}

#[derive(Clone, Default)]
pub struct Forecast {
    /// Of recent reads, at each of `MEMORY_FACTORS`. None is known before any read, nor a smaller
    /// size's without `maxmemory`.
    pub hit_ratios: [Option<f64>; SIZES],
    /// Milliseconds from a key's last write to its eviction, since the start.
    pub evicted_age_ms: Distribution,
    /// Of the keys evicted recently, if there are any: those not read since their last write.
    pub never_read_ratio: Option<f64>,
}

/// Counts since the start that never fade. The difference of two tells of the time between them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Trail {
    /// What each size hit beyond the miniature of the real size.
    pub gains: [f64; SIZES],
    /// How many times over each size has been filled in the present simulation. Before it has been
    /// filled once, a size hits less than it will.
    pub turnovers: [f64; SIZES],
    /// The keys that each followed one stands for, or 0 while there is no simulation.
    pub weight: f64,
    /// Keys lost in flushes that took a good part of all.
    pub flushed_keys: u64,
    /// Times that keys were replaced with no record of which: by `SWAPDB`, or a loss of slots.
    pub upheavals: u64,
}

/// The hit ratio at each size.
pub fn predict(hits: f64, reads: f64, gains: [f64; SIZES]) -> [f64; SIZES] {
    let mut ratios = gains.map(|gain| ((hits + gain) / reads).clamp(0.0, 1.0));
    // Sampling noise must not make more memory look worse.
    for step in 1..=REAL_SIZE {
        ratios[REAL_SIZE - step] = ratios[REAL_SIZE - step].min(ratios[REAL_SIZE - step + 1]);
        ratios[REAL_SIZE + step] = ratios[REAL_SIZE + step].max(ratios[REAL_SIZE + step - 1]);
    }
    ratios
}

/// Sums in which the recent past weighs most.
#[derive(Clone, Copy, Default)]
struct Tally {
    reads: f64,
    hits: f64,
    /// What each size hit beyond the miniature of the real size.
    gains: [f64; SIZES],
    evicted: f64,
    never_read: f64,
}

impl Tally {
    fn add(&mut self, other: &Self, weight: f64) {
        self.reads += other.reads * weight;
        self.hits += other.hits * weight;
        self.gains.iter_mut().zip(other.gains).for_each(|(sum, gain)| *sum += gain * weight);
        self.evicted += other.evicted * weight;
        self.never_read += other.never_read * weight;
    }
}

#[derive(Default)]
pub struct Forecaster {
    config: Config,
    simulation: Option<Box<Simulation>>,
    /// For each shard, whether the simulation has been shown its keys.
    shards_met: Vec<bool>,
    /// Whether a followed key has had a deadline.
    is_timed: bool,
    past: Tally,
    /// Since `aged`.
    fresh: Tally,
    aged: (Reads, u64),
    evicted_age_ms: Distribution,
    /// But for what the simulation knows.
    trail: Trail,
}

/// The settings that a simulation is made for.
fn premises(config: &Config) -> impl PartialEq + use<> {
    let Config { insight, maxmemory, policy, lfu_log_factor, lfu_decay_minutes, .. } = *config;
    (insight, maxmemory, policy, lfu_log_factor, lfu_decay_minutes)
}

impl Forecaster {
    pub fn bound(&self) -> u32 {
        self.simulation.as_ref().map_or(0, |simulation| simulation.bound())
    }

    pub fn heap_bytes(&self) -> usize {
        self.simulation.as_ref().map_or(0, |it| size_of::<Simulation>() + it.heap_bytes())
    }

    /// What was learnt under other settings is dropped.
    pub fn configure(&mut self, config: &Config) {
        if premises(config) != premises(&self.config) {
            (self.past, self.fresh) = Default::default();
            self.stop();
        }
        self.config = *config;
    }

    pub fn should_start(config: &Config, used_memory: usize) -> bool {
        config.insight && config.maxmemory > 0 && used_memory >= config.maxmemory / START_DIVISOR
    }

    pub fn start(
        &mut self,
        experience: Arc<dyn Experience>,
        used_memory: usize,
        keys: usize,
        now: u64,
    ) {
        if self.simulation.is_none() && Self::should_start(&self.config, used_memory) {
            let mean_key_bytes = used_memory / keys.max(1);
            let simulation =
                Simulation::new(&self.config, experience, mean_key_bytes, self.is_timed, now);
            (self.simulation, self.shards_met) = (Some(Box::new(simulation)), Vec::new());
        }
    }

    /// The next simulation begins from the keys that the real cache has then.
    pub fn stop(&mut self) {
        self.simulation = None;
    }

    pub fn note_flush(&mut self, keys: usize) {
        self.trail.flushed_keys += keys as u64;
    }

    pub fn note_upheaval(&mut self) {
        self.trail.upheavals += 1;
        self.stop();
    }

    pub fn trail(&self) -> Trail {
        let Some(simulation) = &self.simulation else { return self.trail };
        Trail { turnovers: simulation.turnovers(), weight: simulation.weight(), ..self.trail }
    }

    /// True once for each shard, whose followed keys must then be given to `adopt`.
    #[inline]
    pub fn meets(&mut self, shard: usize) -> bool {
        self.shards_met.resize(self.shards_met.len().max(shard + 1), false);
        !std::mem::replace(&mut self.shards_met[shard], true)
    }

    #[inline]
    fn simulation(&mut self, stored: Option<Stored>, now: u64) -> Option<&mut Simulation> {
        self.is_timed |= stored.is_some_and(|it| it.deadline.is_some());
        self.simulation.take_if(|it| it.is_timed() != self.is_timed);
        let simulation = self.simulation.as_deref_mut()?;
        simulation.advance(now);
        Some(simulation)
    }

    pub fn adopt(&mut self, id: KeyId, stored: Stored, idle_ms: u64, was_read: bool, now: u64) {
        if let Some(simulation) = self.simulation(Some(stored), now) {
            simulation.adopt(id, stored, idle_ms, was_read);
        }
    }

    pub fn read(&mut self, id: KeyId, found: Option<Stored>, now: u64) {
        let Some(simulation) = self.simulation(found, now) else { return };
        let (hits, weight) = (simulation.read(id, found), simulation.weight());
        if hits != [hits[REAL_SIZE]; SIZES] {
            for (size, hit) in hits.into_iter().enumerate() {
                let gain = weight * (f64::from(hit) - f64::from(hits[REAL_SIZE]));
                self.fresh.gains[size] += gain;
                self.trail.gains[size] += gain;
            }
        }
    }

    /// `is_real` is false for a write that was refused for lack of memory.
    pub fn write(&mut self, id: KeyId, stored: Stored, is_real: bool, now: u64) {
        if let Some(simulation) = self.simulation(Some(stored), now) {
            simulation.write(id, stored, is_real);
        }
    }

    pub fn resize(&mut self, id: KeyId, bytes: usize) {
        self.simulation.iter_mut().for_each(|simulation| simulation.resize(id, bytes));
    }

    pub fn delete(&mut self, id: KeyId) {
        self.simulation.iter_mut().for_each(|simulation| simulation.delete(id));
    }

    pub fn expire(&mut self, id: KeyId) {
        self.simulation.iter_mut().for_each(|simulation| simulation.expire(id));
    }

    pub fn evict(&mut self, id: KeyId, now: u64) {
        let Some(simulation) = self.simulation(None, now) else { return };
        let Some((age_ms, was_read)) = simulation.evict(id) else { return };
        let weight = simulation.weight();
        self.evicted_age_ms.record_many(age_ms, weight.round() as u64);
        self.fresh.evicted += weight;
        self.fresh.never_read += if was_read { 0.0 } else { weight };
    }

    pub fn is_due_to_age(&self, now: u64) -> bool {
        now.abs_diff(self.aged.1) >= AGING_PERIOD_MS
    }

    /// Lets the past fade.
    pub fn age(&mut self, reads: Reads, now: u64) {
        let (before, then) = self.aged;
        self.aged = (reads, now);
        self.simulation.take_if(|simulation| simulation.is_starved());
        let mut fresh = std::mem::take(&mut self.fresh);
        fresh.hits = (reads.hits - before.hits) as f64;
        fresh.reads = fresh.hits + (reads.misses - before.misses) as f64;
        let keys = self.simulation.as_ref().map_or(0.0, |simulation| simulation.real_keys());
        let by_reads = fresh.reads / HALF_LIFE_READS_MIN.max(HALF_LIFE_READS_PER_KEY * keys);
        let by_time = now.saturating_sub(then) as f64 / HALF_LIFE_MS;
        let past = std::mem::take(&mut self.past);
        self.past.add(&past, (-by_reads - by_time).exp2());
        self.past.add(&fresh, (-by_reads.min(2.0) / 2.0).exp2());
    }

    pub fn forecast(&self) -> Forecast {
        let Tally { reads, hits, gains, evicted, never_read } = self.past;
        let ratios = predict(hits, reads, gains);
        let is_known = |size| reads >= 0.5 && (size >= REAL_SIZE || self.config.maxmemory > 0);
        Forecast {
            hit_ratios: std::array::from_fn(|size| is_known(size).then_some(ratios[size])),
            evicted_age_ms: self.evicted_age_ms.clone(),
            never_read_ratio: (evicted >= 0.5).then(|| never_read / evicted),
        }
    }
}
