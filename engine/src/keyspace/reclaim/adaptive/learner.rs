//! What all workers share under the adaptive policies: a clock that counts requests, and the worth
//! of a key by class and age.
//!
//! Workers read both without a lock. They report their requests in batches, and whoever reports
//! moves the clock, teaches the model and now and then publishes its figures. Nobody waits to report.

use std::array::from_fn;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};

use crossbeam::utils::CachePadded;
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::model::{
    AGE_MAX, Grid, Model, Sighting, TICKS_PER_CAPACITY, age_of, presumed_densities, span_of,
};
use super::scans::{Flow, ScanWatch};
use crate::keyspace::reclaim::budget::Budget;
use crate::shard::{Class, Footprint, Usage};

const CAPACITY_MIN: f64 = 64.0;
/// The sample stands for this many times the keys that fit.
const HORIZON: f64 = 4.0;
const SLOTS: (usize, usize) = (2 << 10, 32 << 10);
/// Between those bounds, the sample takes this fraction of memory.
const SAMPLE_MEMORY_DIVISOR: usize = 256;
/// Evidence loses half its weight in this many capacities of requests.
const HALF_LIFE: f64 = 12.0;
/// Estimates of the capacity and of the clock's pace average about this many reports.
const SMOOTHING: f64 = 256.0;
const REQUESTS_PER_REPORT: (f64, f64) = (4.0, 1024.0);
/// A report is also due once this fraction of memory has been written.
const WRITTEN_PER_REPORT_DIVISOR: usize = 128;
const SIGHTINGS_MAX: usize = 64;
/// The lowest classes, in which keys start.
const ENTRY_CLASSES: usize = 2;
/// Stamps wrap, so the time is noted at each quarter of their range.
const QUARTER: u64 = 1 << 14;

/// A worker's requests since its last report.
#[derive(Default)]
pub struct Tally {
    requests: u32,
    due_at: u32,
    pub evicted_bytes: usize,
    /// The memory in use at that report.
    used: usize,
    flows: [Flow<u32>; ENTRY_CLASSES],
    /// Keys before this position in hash order are in the sample.
    sampled_below: u64,
    sightings: SmallVec<[Sighting; SIGHTINGS_MAX]>,
}

impl Tally {
    #[inline]
    pub fn has_written_much(&self, used: usize, limit: usize) -> bool {
        (used + self.evicted_bytes).saturating_sub(self.used) > limit / WRITTEN_PER_REPORT_DIVISOR
    }

    /// `before` is the class that the key had, if it was known. Says whether a report is due.
    #[inline]
    pub fn add(&mut self, before: Option<Class>, sighting: Sighting) -> bool {
        self.requests += 1;
        for (class, flow) in self.flows.iter_mut().enumerate() {
            let was_in = before == Some(Class::new(class));
            flow.arrivals += u32::from(!was_in && sighting.mark.class == Class::new(class));
            flow.reads += u32::from(was_in && sighting.is_read);
        }
        if u64::from(sighting.hash.position()) < self.sampled_below {
            if self.sightings.len() == SIGHTINGS_MAX {
                return true;
            }
            self.sightings.push(sighting);
        }
        self.requests >= self.due_at || self.sightings.len() == SIGHTINGS_MAX
    }
}

/// The cache as a reporting worker sees it.
pub struct Situation {
    pub now: u64,
    pub limit: usize,
    pub used: usize,
    /// Estimated from one shard.
    pub keys: usize,
}

#[derive(Default)]
struct Study {
    model: Model,
    scans: [ScanWatch; ENTRY_CLASSES],
    reports: f64,
    /// The keys that would fit.
    capacity: f64,
    /// The part of a tick that has passed.
    fraction: f64,
    requests: f64,
    /// `requests` and the clock when the figures were last published.
    published: (f64, u64),
    reported_ms: u64,
    reported_used: usize,
    recent_ticks: f64,
    recent_ms: f64,
    /// When the clock began each of its last three quarters, latest first.
    quarters_ms: [u64; 3],
    credit: Footprint,
}

pub struct Learner {
    tick: CachePadded<AtomicU64>,
    /// The bits of an `f32`, as are the densities and the trust.
    ticks_per_ms: AtomicU32,
    densities: Grid<AtomicU32>,
    trust: CachePadded<[AtomicU32; Class::COUNT]>,
    /// A stamp from before this time may have wrapped.
    wrapped_before_ms: AtomicU64,
    bytes: AtomicUsize,
    study: CachePadded<Mutex<Option<Box<Study>>>>,
}

impl Default for Learner {
    fn default() -> Self {
        let learner = Self {
            tick: CachePadded::default(),
            ticks_per_ms: AtomicU32::new(1_f32.to_bits()),
            densities: from_fn(|_| from_fn(|_| AtomicU32::default())),
            trust: from_fn(|_| AtomicU32::new(1_f32.to_bits())).into(),
            wrapped_before_ms: AtomicU64::default(),
            bytes: AtomicUsize::default(),
            study: CachePadded::default(),
        };
        learner.publish(&presumed_densities());
        learner
    }
}

impl Learner {
    #[inline]
    pub fn tick(&self) -> u16 {
        self.tick.load(Relaxed) as u16
    }

    /// What it has charged to the budget.
    pub fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    #[inline]
    fn ticks_in(&self, ms: u64) -> f32 {
        ms as f32 * f32::from_bits(self.ticks_per_ms.load(Relaxed))
    }

    /// In ticks. It is estimated from the idle time for a key that was last used under another
    /// policy, or very long ago.
    #[inline]
    pub fn age(&self, usage: Usage, now: u64) -> u32 {
        let idle_ms = usage.idle_ms(now);
        match usage.mark() {
            // Beside a mark the time is rounded down to a second.
            Some(mark) if now + 1000 >= self.wrapped_before_ms.load(Relaxed) + idle_ms => {
                age_of(mark.tick, self.tick()).into()
            }
            Some(_) => (self.ticks_in(idle_ms) as u32).max(AGE_MAX.into()),
            None => self.ticks_in(idle_ms) as u32,
        }
    }

    /// The hits per tick to expect from keeping a key.
    #[inline]
    pub fn density(&self, class: Class, age: u32) -> f32 {
        f32::from_bits(self.densities[class.index()][span_of(age)].load(Relaxed))
            * f32::from_bits(self.trust[class.index()].load(Relaxed))
    }

    /// The density, less for a key that may expire before it is read.
    #[inline]
    pub fn promise(&self, class: Class, age: u32, ms_to_live: Option<u64>) -> f32 {
        let density = self.density(class, age);
        let reads_left = ms_to_live.map(|ms| density * self.ticks_in(ms));
        reads_left.map_or(density, |reads| density * (reads / (1.0 + reads)))
    }

    fn publish(&self, densities: &Grid<f32>) {
        for (shared, density) in self.densities.as_flattened().iter().zip(densities.as_flattened())
        {
            shared.store(density.to_bits(), Relaxed);
        }
    }

    /// Empties the tally, unless another worker is reporting.
    pub fn report(&self, tally: &mut Tally, situation: &Situation, budget: &Budget) {
        let Some(mut study) = self.study.try_lock() else {
            tally.due_at = tally.requests + REQUESTS_PER_REPORT.0 as u32;
            return;
        };
        let study = study.get_or_insert_with(|| {
            let published = (0.0, self.tick.load(Relaxed));
            let (reported_ms, reported_used) = (situation.now, situation.used);
            Box::new(Study { reported_ms, reported_used, published, ..Study::default() })
        });
        for sighting in tally.sightings.drain(..) {
            // A worker that has been idle brings old news.
            if u64::from(self.tick().wrapping_sub(sighting.mark.tick)) < QUARTER / 16 {
                study.model.observe(sighting);
            }
        }
        self.fit_sample(study, situation, budget);
        // Large writes count as the keys that they displace. Otherwise a cache of small keys could
        // fill with large values within a tick, all of them too young to go.
        let before = std::mem::replace(&mut study.reported_used, situation.used);
        let written = (situation.used + tally.evicted_bytes).saturating_sub(before);
        let displaced = study.capacity * (written as f64 / situation.limit as f64).min(1.0);
        self.advance(study, displaced.max(tally.requests.into()), situation.now);
        (tally.requests, tally.evicted_bytes, tally.used) = (0, 0, situation.used);
        self.publish_if_due(study);
        for (class, flow) in std::mem::take(&mut tally.flows).into_iter().enumerate() {
            let trust = study.scans[class].trust_after(flow, study.capacity);
            self.trust[class].store(trust.to_bits(), Relaxed);
        }
        let (slots, parts) = study.model.shape();
        tally.sampled_below = ((slots as u64) << 32).div_ceil(parts as u64);
        let quarter_tick = study.capacity / TICKS_PER_CAPACITY / 4.0;
        tally.due_at = quarter_tick.clamp(REQUESTS_PER_REPORT.0, REQUESTS_PER_REPORT.1) as u32;
    }

    fn fit_sample(&self, study: &mut Study, situation: &Situation, budget: &Budget) {
        let used = situation.used.saturating_sub(self.bytes()).max(1);
        let capacity = situation.keys as f64 * situation.limit as f64 / used as f64;
        study.reports += 1.0;
        study.capacity += (capacity - study.capacity) / study.reports.min(SMOOTHING / 4.0);
        study.capacity = study.capacity.clamp(CAPACITY_MIN, f64::from(u32::MAX) / HORIZON);
        let parts = ((study.capacity * HORIZON) as usize).max(SLOTS.0);
        let slots = situation.limit / SAMPLE_MEMORY_DIVISOR / Model::SLOT_BYTES;
        let slots = slots.clamp(SLOTS.0, SLOTS.1).min(parts);
        let is_near = |old: usize, new: usize| (new / 2..=2 * new).contains(&old);
        let (old_slots, old_parts) = study.model.shape();
        if !(is_near(old_slots, slots) && is_near(old_parts, parts)) {
            study.model.reshape((slots, parts), self.tick());
            self.charge(study, size_of::<Study>() + slots * Model::SLOT_BYTES, budget);
        }
    }

    fn charge(&self, study: &mut Study, bytes: usize, budget: &Budget) {
        budget.exchange(&mut study.credit, Footprint { charged: bytes, committed: bytes });
        self.bytes.store(bytes, Relaxed);
    }

    fn advance(&self, study: &mut Study, requests: f64, now: u64) {
        study.requests += requests;
        study.fraction += requests * TICKS_PER_CAPACITY / study.capacity;
        let ticks = study.fraction as u64;
        if ticks == 0 {
            return;
        }
        study.fraction -= ticks as f64;
        let before = self.tick.fetch_add(ticks, Relaxed);
        if before / QUARTER != (before + ticks) / QUARTER {
            study.quarters_ms = [now, study.quarters_ms[0], study.quarters_ms[1]];
            self.wrapped_before_ms.store(study.quarters_ms[2], Relaxed);
        }
        let ms = now.saturating_sub(std::mem::replace(&mut study.reported_ms, now));
        study.recent_ticks += ticks as f64 - study.recent_ticks / SMOOTHING;
        study.recent_ms += ms as f64 - study.recent_ms / SMOOTHING;
        let pace = study.recent_ticks / (study.recent_ms + 1.0);
        self.ticks_per_ms.store((pace as f32).to_bits(), Relaxed);
    }

    /// Often while the model is new, and later seldom enough to cost a request a few nanoseconds.
    fn publish_if_due(&self, study: &mut Study) {
        let (requests, tick) = (study.requests - study.published.0, self.tick.load(Relaxed));
        let affordable = (2 * study.model.shape().0) as f64;
        let interval = (study.requests / 16.0).min(affordable).max(study.capacity / 4.0);
        if requests >= interval || tick - study.published.1 >= QUARTER {
            let half_life = (HALF_LIFE * study.capacity).max(4.0 * affordable);
            let kept = (-requests / half_life).exp2() as f32;
            let capacities_seen = (study.requests / study.capacity) as f32;
            self.publish(&study.model.densities(tick as u16, capacities_seen, kept));
            study.published = (study.requests, tick);
        }
    }

    /// Frees the model, unless it is busy.
    pub fn forget(&self, budget: &Budget) {
        if self.bytes() > 0
            && let Some(mut guard) = self.study.try_lock()
            && let Some(mut study) = guard.take()
        {
            self.charge(&mut study, 0, budget);
            self.publish(&presumed_densities());
        }
    }
}
