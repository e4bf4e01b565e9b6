//! What the statistics remember: where `CONFIG RESETSTAT` found the counts, the peak of memory,
//! and the last few readings that rates come from.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use ebbcache_engine::stats::Totals;
use parking_lot::Mutex;

use super::Server;

const READING_PERIOD: Duration = Duration::from_millis(100);
const READINGS_KEPT: usize = 16;

/// The counts themselves only grow, as Prometheus expects; `INFO` subtracts these.
#[derive(Default)]
pub struct Baseline {
    pub totals: Totals,
    /// By `INFO` field.
    pub counters: HashMap<&'static str, u64>,
}

/// Counts since the start.
#[derive(Clone, Copy)]
pub struct Traffic {
    pub commands: u64,
    pub bytes_in: u64,
    pub bytes_out: u64,
}

#[derive(Default)]
pub struct History {
    baseline: Mutex<Arc<Baseline>>,
    readings: Mutex<VecDeque<(Instant, Traffic)>>,
    peak_memory: AtomicUsize,
}

impl History {
    /// Take it before the counts that it is subtracted from, or it might be the greater.
    pub fn baseline(&self) -> Arc<Baseline> {
        Arc::clone(&self.baseline.lock())
    }

    pub fn restart_from(&self, baseline: Baseline) {
        *self.baseline.lock() = Arc::new(baseline);
        self.readings.lock().clear();
    }

    /// The growth of a count in a second, over the readings kept.
    pub fn rate(&self, count: fn(&Traffic) -> u64) -> f64 {
        let readings = self.readings.lock();
        match (readings.front(), readings.back()) {
            (Some((from, first)), Some((to, last))) if to > from => {
                (count(last) - count(first)) as f64 / (*to - *from).as_secs_f64()
            }
            _ => 0.0,
        }
    }

    /// The most that has been in use, given what is in use now.
    pub fn peak_memory(&self, used: usize) -> usize {
        self.peak_memory.fetch_max(used, Relaxed).max(used)
    }
}

impl Server {
    /// The engine's statistics since `CONFIG RESETSTAT`.
    pub fn totals_since_reset(&self) -> Totals {
        let baseline = self.history.baseline();
        self.engine.totals().since(&baseline.totals)
    }

    pub fn bytes_in(&self) -> u64 {
        self.workers.iter().map(|worker| worker.bytes_in.get()).sum()
    }

    pub fn bytes_out(&self) -> u64 {
        self.workers.iter().map(|worker| worker.bytes_out.get()).sum()
    }

    pub async fn keep_history(&self) {
        loop {
            self.take_reading();
            tokio::time::sleep(READING_PERIOD).await;
        }
    }

    fn take_reading(&self) {
        self.history.peak_memory(self.engine.keyspace.used_memory());
        let commands = self.engine.totals().calls();
        let traffic = Traffic { commands, bytes_in: self.bytes_in(), bytes_out: self.bytes_out() };
        let mut readings = self.history.readings.lock();
        if readings.len() == READINGS_KEPT {
            readings.pop_front();
        }
        readings.push_back((Instant::now(), traffic));
    }
}
