//! What happened in each of the last few hundred seconds, so that the page opens with a history
//! and the advice follows recent traffic. It reads only counters, and takes no shard.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use ebbcache_engine::config::{Config, Policy};
use ebbcache_engine::insight::MissReason;
use ebbcache_engine::stats::{Count, Distribution, Totals};
use parking_lot::Mutex;

use crate::server::Server;

const STEP: Duration = Duration::from_secs(1);
const STEPS_KEPT: usize = 300;
pub const RECENT: Duration = Duration::from_secs(60);

/// What happened in a stretch of time.
#[derive(Clone, Copy, Default)]
pub struct Activity {
    pub duration: Duration,
    pub commands: u64,
    pub hits: u64,
    /// In the order of `MissReason::ALL`.
    pub misses: [u64; 4],
    pub evictions: u64,
    pub expirations: u64,
    pub oom_errors: u64,
    /// Negative if less is used at its end.
    pub memory_growth: i64,
}

#[derive(Clone, Copy)]
pub struct Step {
    pub activity: Activity,
    /// At its end.
    pub used_memory: usize,
    /// The median and the 99th percentile, if a key expired.
    pub expiry_lag_ms: Option<[u64; 2]>,
    premises: Premises,
}

/// The settings that advice is about: `maxmemory`, the policy and `insight`.
type Premises = (usize, Policy, bool);

fn premises(config: &Config) -> Premises {
    (config.maxmemory, config.policy, config.insight)
}

#[derive(Default)]
pub struct Timeline(Mutex<VecDeque<Step>>);

struct Reading {
    at: Instant,
    /// Only its counts are those of that time, so the rest is read beside it.
    totals: Totals,
    commands: u64,
    oom_errors: u64,
    expiry_lag_ms: Distribution,
    used_memory: usize,
    premises: Premises,
}

impl Activity {
    pub fn all_misses(&self) -> u64 {
        self.misses.iter().sum()
    }

    pub fn reads(&self) -> u64 {
        self.hits + self.all_misses()
    }

    fn plus(self, other: Self) -> Self {
        Self {
            duration: self.duration + other.duration,
            commands: self.commands + other.commands,
            hits: self.hits + other.hits,
            misses: std::array::from_fn(|reason| self.misses[reason] + other.misses[reason]),
            evictions: self.evictions + other.evictions,
            expirations: self.expirations + other.expirations,
            oom_errors: self.oom_errors + other.oom_errors,
            memory_growth: self.memory_growth + other.memory_growth,
        }
    }
}

impl Reading {
    fn of(server: &Server) -> Self {
        let totals = server.engine.totals();
        Self {
            at: Instant::now(),
            premises: premises(&server.settings().engine),
            commands: totals.calls(),
            oom_errors: totals.errors().get(&b"OOM"[..]).copied().unwrap_or(0),
            expiry_lag_ms: totals.expiry_lag_ms(),
            totals,
            used_memory: server.engine.keyspace.used_memory(),
        }
    }

    fn step_from(&self, earlier: &Self) -> Step {
        let growth = |count| self.totals.get(count) - earlier.totals.get(count);
        let activity = Activity {
            duration: self.at - earlier.at,
            commands: self.commands - earlier.commands,
            hits: growth(Count::Hits),
            misses: MissReason::ALL.map(|reason| growth(reason.count())),
            evictions: growth(Count::EvictedKeys),
            expirations: growth(Count::ExpiredKeys),
            oom_errors: self.oom_errors - earlier.oom_errors,
            memory_growth: self.used_memory as i64 - earlier.used_memory as i64,
        };
        let lag = self.expiry_lag_ms.clone().since(&earlier.expiry_lag_ms);
        let expiry_lag_ms = (lag.count() > 0).then(|| [50.0, 99.0].map(|it| lag.percentile(it)));
        // A step in which a setting changed counts under the old one.
        Step { activity, used_memory: self.used_memory, expiry_lag_ms, premises: earlier.premises }
    }
}

impl Timeline {
    pub async fn keep(&self, server: &Server) {
        let mut earlier = Reading::of(server);
        loop {
            tokio::time::sleep(STEP).await;
            let reading = Reading::of(server);
            self.push(reading.step_from(&earlier));
            earlier = reading;
        }
    }

    fn push(&self, step: Step) {
        let mut steps = self.0.lock();
        if steps.len() == STEPS_KEPT {
            steps.pop_front();
        }
        steps.push_back(step);
    }

    /// The oldest first.
    pub fn steps(&self) -> Vec<Step> {
        self.0.lock().iter().copied().collect()
    }
}

/// The last minute, or as much of it as had the present settings: advice that was taken must not
/// be given again.
pub fn recent(steps: &[Step], config: &Config) -> Activity {
    let mut sum = Activity::default();
    for step in steps.iter().rev() {
        if step.premises != premises(config) || sum.duration >= RECENT {
            break;
        }
        sum = sum.plus(step.activity);
    }
    sum
}

#[cfg(test)]
mod tests {
    use super::*;

    fn step(hits: u64, config: &Config) -> Step {
        let activity = Activity { duration: STEP, hits, ..Activity::default() };
        Step { activity, used_memory: 0, expiry_lag_ms: None, premises: premises(config) }
    }

    #[test]
    fn five_minutes_are_kept_and_one_is_recent() {
        let (timeline, config) = (Timeline::default(), Config::default());
        (0..1000).for_each(|second| timeline.push(step(second, &config)));
        let steps = timeline.steps();
        assert_eq!((steps.len(), steps[0].activity.hits), (300, 700));
        assert_eq!(recent(&steps, &config).hits, (940..1000).sum::<u64>());
    }

    #[test]
    fn what_happened_under_another_limit_is_not_recent() {
        let (old, new) = (Config::default(), Config { maxmemory: 1 << 20, ..Config::default() });
        let steps = [step(1, &new), step(2, &old), step(4, &new), step(8, &new)];
        assert_eq!((recent(&steps, &new).hits, recent(&steps, &old).hits), (12, 0));
    }
}
