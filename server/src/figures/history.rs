//! What the statistics remember: where `CONFIG RESETSTAT` found the counts, the peak of memory,
//! and the last few readings that rates come from.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use ahash::HashMap;
use ebbcache_engine::stats::{CommandTotals, Distribution, Totals};
use parking_lot::Mutex;

const READING_PERIOD: Duration = Duration::from_millis(100);
const READINGS_KEPT: usize = 16;

/// The counts themselves only grow, as Prometheus expects; `INFO` subtracts these.
#[derive(Clone, Default)]
pub struct Baseline {
    /// By id, with their latencies.
    commands: HashMap<usize, Box<(CommandTotals, Distribution)>>,
    errors: BTreeMap<Vec<u8>, u64>,
    /// By `INFO` field.
    counters: HashMap<&'static str, u64>,
}

/// Each gives what has happened since the baseline.
impl Baseline {
    pub fn counter(&self, field: &str, total: u64) -> u64 {
        total.saturating_sub(self.counters.get(field).copied().unwrap_or(0))
    }

    pub fn commands(&self, totals: &Totals) -> impl Iterator<Item = (usize, CommandTotals)> {
        let recent = |(id, now): (usize, CommandTotals)| {
            (id, self.commands.get(&id).map_or(now, |before| now.since(before.0)))
        };
        totals.commands().map(recent).filter(|(_, it)| it.calls + it.rejected + it.failed > 0)
    }

    /// `None` if no call of the command was timed.
    pub fn latency_nanos(&self, totals: &Totals, id: usize) -> Option<Distribution> {
        let mut nanos = totals.latency_nanos(id);
        if let Some(before) = self.commands.get(&id) {
            nanos = nanos.since(&before.1);
        }
        (nanos.count() > 0).then_some(nanos)
    }

    pub fn errors(&self, totals: &Totals) -> BTreeMap<Vec<u8>, u64> {
        let mut errors = totals.errors();
        errors.retain(|code, count| {
            *count -= self.errors.get(code).unwrap_or(&0);
            *count > 0
        });
        errors
    }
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

    pub fn restart_from(&self, totals: &Totals, counters: Vec<(&'static str, u64)>) {
        let mut shared = self.baseline.lock();
        let baseline = Arc::make_mut(&mut shared);
        for (id, now) in totals.commands() {
            let before = baseline.commands.entry(id).or_default();
            if before.0 != now {
                **before = (now, totals.latency_nanos(id));
            }
        }
        baseline.errors = totals.errors();
        baseline.counters.extend(counters);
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

    /// Runs for ever. `read` gives the memory in use, and the traffic.
    pub async fn keep(&self, read: impl Fn() -> (usize, Traffic)) {
        loop {
            let (used_memory, traffic) = read();
            self.peak_memory(used_memory);
            self.add_reading(traffic);
            tokio::time::sleep(READING_PERIOD).await;
        }
    }

    fn add_reading(&self, traffic: Traffic) {
        let mut readings = self.readings.lock();
        if readings.len() == READINGS_KEPT {
            readings.pop_front();
        }
        readings.push_back((Instant::now(), traffic));
    }
}
