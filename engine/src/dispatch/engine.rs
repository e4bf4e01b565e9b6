//! The engine as a whole, and one thread's handle on it.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::Registry;
use crate::error::CommandError;
use crate::insight::{Forecast, Reads};
use crate::keyspace::{Driver, Keyspace, Local, Maintenance, Observer, Prefetch};
use crate::stats::{Count, Totals, WorkerStats};

pub struct Engine {
    pub keyspace: Keyspace,
    pub registry: &'static Registry,
    seed: u64,
    stats: Mutex<Vec<Arc<WorkerStats>>>,
}

impl Engine {
    /// `seed` drives all sampling and random choices.
    pub fn new(keyspace: Keyspace, registry: &'static Registry, seed: u64) -> Arc<Self> {
        Arc::new(Self { keyspace, registry, seed, stats: Mutex::default() })
    }

    /// The statistics of all workers since the start.
    pub fn totals(&self) -> Totals {
        Totals::of(self.stats.lock().clone())
    }

    fn reads(&self) -> Reads {
        let totals = self.totals();
        Reads { hits: totals.get(Count::Hits), misses: totals.get(Count::Misses) }
    }

    pub fn forecast(&self) -> Forecast {
        self.keyspace.estimates().forecast(|| self.reads())
    }
}

/// Runs commands and housekeeping on one thread.
pub struct Worker {
    pub(super) engine: Arc<Engine>,
    pub(super) local: Local,
    pub(super) prefetch: Prefetch,
}

impl Worker {
    pub fn new(engine: Arc<Engine>) -> Self {
        let stats = Arc::new(WorkerStats::new(engine.registry.commands().len()));
        let mut all_stats = engine.stats.lock();
        all_stats.push(Arc::clone(&stats));
        let local = Local::new(all_stats.len(), engine.seed, stats);
        drop(all_stats);
        Self { engine, local, prefetch: Prefetch::default() }
    }

    /// Does one slice of housekeeping, and returns how long to pause before the next.
    pub fn maintain(&mut self, maintenance: &mut Maintenance, observer: &dyn Observer) -> Duration {
        self.engine.keyspace.estimates().age_forecast(|| self.engine.reads());
        let pause = maintenance.run_slice(&mut self.driver(observer));
        if !pause.is_zero() {
            self.revisit_waiters(observer);
        }
        pause
    }

    /// Does one slice of compression, and returns how long to pause before the next.
    pub fn compress(&mut self, observer: &dyn Observer) -> Duration {
        self.driver(observer).compressor().run_slice()
    }

    /// Ends every wait for a key with `error`. False if some were out of reach in a busy shard.
    pub fn end_waits(&mut self, observer: &dyn Observer, error: &CommandError) -> bool {
        let (waiters, is_whole) = self.driver(observer).interests().all_waiters();
        waiters.iter().for_each(|waiter| _ = waiter.answer_with(|it| it.error(error.as_bytes())));
        is_whole
    }

    /// Removes what has expired of a key, although removals are held. False once the key has no
    /// deadline left to wait for.
    pub fn expire_own_key(&mut self, observer: &dyn Observer, database: usize, key: &[u8]) -> bool {
        self.driver(observer).expirer().expire_own_key(database, key)
    }

    /// For work that is no command: housekeeping, or a load.
    pub(crate) fn driver<'a>(&'a mut self, observer: &'a dyn Observer) -> Driver<'a> {
        Driver::new(&self.engine.keyspace, &mut self.local, observer)
    }
}
