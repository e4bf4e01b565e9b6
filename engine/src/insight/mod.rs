//! Explains the hit ratio: why reads miss, what other sizes would hit, and which keys are used.
//!
//! Every figure is estimated from one of two kinds of sample. A sample of *keys* takes those whose
//! position in hash order is below a bound, and follows all that happens to them. A sample of
//! *events* takes one now and then, whatever its key. An access that is in neither costs a
//! comparison and a countdown. `keyspace::probes` feeds this module; docs/insight.md has the limits.

mod departures;
mod forecast;
mod miniature;
mod miss_reason;
mod names;
mod reasons;
mod sampler;
mod simulation;
#[cfg(test)]
mod tests;
mod tracked;

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam::utils::CachePadded;
use parking_lot::Mutex;

use crate::config::Config;
use crate::table::KeyHash;
pub(crate) use departures::Departures;
pub(crate) use forecast::Forecaster;
pub use forecast::{Forecast, Reads, Trail, predict};
pub(crate) use miniature::Experience;
pub use miniature::MEMORY_FACTORS;
pub use miss_reason::MissReason;
pub(crate) use names::{Access, NameCounts, PrefixSizes};
pub use names::{HotKey, Lookups, PrefixUsage};
pub(crate) use reasons::{Precedents, is_witness};
pub(crate) use sampler::{Samplers, Streak};
pub(crate) use simulation::Stored;

/// What all workers share. Only sampled accesses write to it.
#[derive(Default)]
pub(crate) struct Insight {
    /// The forecaster's bound, for reading without its lock.
    bound: AtomicU32,
    pub precedents: CachePadded<Precedents>,
    forecaster: CachePadded<Mutex<Forecaster>>,
    pub names: CachePadded<Mutex<NameCounts>>,
}

impl Insight {
    pub fn new(config: &Config) -> Self {
        let insight = Self::default();
        insight.configure(config);
        insight
    }

    pub fn configure(&self, config: &Config) {
        self.with_forecaster(|forecaster| forecaster.configure(config));
        self.names.lock().configure(config.insight, config.prefixes);
    }

    /// Whether the forecaster follows the key.
    #[inline(always)]
    pub fn follows(&self, hash: KeyHash) -> bool {
        hash.position() < self.bound.load(Relaxed)
    }

    pub fn follows_none(&self) -> bool {
        self.bound.load(Relaxed) == 0
    }

    pub fn with_forecaster<R>(&self, work: impl FnOnce(&mut Forecaster) -> R) -> R {
        let mut forecaster = self.forecaster.lock();
        let result = work(&mut forecaster);
        if self.bound.load(Relaxed) != forecaster.bound() {
            self.bound.store(forecaster.bound(), Relaxed);
        }
        result
    }
}

/// Stands for a key of one database: its position, with the database mixed into the lowest bits.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct KeyId(u32);

impl KeyId {
    /// The two lowest bits are left clear, for a reason.
    #[inline]
    pub fn new(hash: KeyHash, database: usize) -> Self {
        Self((hash.position() ^ ((database as u32 % 256) << 2)) & !3)
    }

    /// One of `count` places, evenly, although sampled positions are all small.
    #[inline]
    fn place(self, count: usize) -> usize {
        ((u64::from(self.0.wrapping_mul(0x9E37_79B1)) * count as u64) >> 32) as usize
    }
}

/// The bytes that each part may take: together under 1% of a `maxmemory` of 4 MiB or more.
#[derive(Clone, Copy)]
struct Allowance {
    latest_departures: usize,
    sampled_departures: usize,
    simulation: usize,
}

impl Allowance {
    fn within(maxmemory: usize) -> Self {
        let memory = if maxmemory == 0 { usize::MAX } else { maxmemory };
        Self {
            latest_departures: (memory / 1024).clamp(4 << 10, 64 << 10),
            sampled_departures: (memory / 320).clamp(8 << 10, 1 << 20),
            simulation: (memory / 200).clamp(22 << 10, 192 << 10),
        }
    }
}
