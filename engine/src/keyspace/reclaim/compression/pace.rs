//! Decides how much of a worker's time compression may take, and when to look for work again.
//!
//! Two allowances must both last. One grows with the time that the worker has to spare. The other
//! grows with the bytes that compression saves, so data that does not shrink costs next to nothing.

use std::time::Duration;

use crate::stats::{Count, WorkerStats};

const WINDOW_NANOS: u64 = 50_000_000;
/// What serving clients and compressing may take of a worker between them.
const BUSY_SHARE_MAX: f64 = 0.85;
/// A worker with no time to spare gives this much, times the share of reads among its accesses:
/// a cache that is being read gains more from the keys than it loses by the time.
const READERS_SHARE: f64 = 1.0 / 3.0;
/// What is always allowed, in order to find out that more would pay.
const TRICKLE_SHARE: f64 = 0.004;
/// Writes have outrun compression if it would take over twice its share to compress what they
/// evict. What it compressed would then be evicted soon after.
const NANOS_PER_BYTE: f64 = 8.0;
/// The most time that a saved byte is worth: several times what it usually takes.
const WORTH_NANOS_PER_BYTE: f64 = 60.0;
const SAVED_UP_NANOS_MAX: f64 = 5e6;
/// Savings must pay for compressing values again with a new dictionary, which saves little itself.
/// Otherwise that would go on at a trickle, and new values would wait behind it.
const WORTH_NANOS_MAX: f64 = 250e6;
/// A slice is half as long as the clients' last turn, within these bounds.
const SLICE_NANOS_BOUNDS: (u64, u64) = (40_000, 500_000);
/// A slice that overruns by more than one step was held up by the system, and is not charged for that.
const STEP_NANOS_MAX: u64 = 200_000;
const REST_BOUNDS: (Duration, Duration) = (Duration::from_millis(1), Duration::from_millis(100));

/// Totals since the worker began.
#[derive(Clone, Copy, Default)]
pub struct Activity {
    wall_nanos: u64,
    cpu_nanos: u64,
    compressing_nanos: u64,
    reads: u64,
    changes: u64,
    evictions: u64,
}

impl Activity {
    pub fn new(wall_nanos: u64, cpu_nanos: u64, stats: &WorkerStats) -> Self {
        let misses: u64 = Count::MISSES_BY_REASON.iter().map(|&count| stats.get(count)).sum();
        Self {
            wall_nanos,
            cpu_nanos,
            compressing_nanos: stats.get(Count::CompressionNanos),
            reads: stats.get(Count::Hits) + misses,
            changes: stats.get(Count::Changes),
            evictions: stats.get(Count::EvictedKeys),
        }
    }

    /// The share of the next window that compression may have.
    fn share_after(self, earlier: Self, bytes_per_key: usize) -> f64 {
        let since = |total: fn(Self) -> u64| total(self).saturating_sub(total(earlier)) as f64;
        let elapsed = since(|it| it.wall_nanos).max(1.0);
        let serving = (since(|it| it.cpu_nanos) - since(|it| it.compressing_nanos)) / elapsed;
        let reading =
            since(|it| it.reads) / (since(|it| it.reads) + since(|it| it.changes)).max(1.0);
        let share = (BUSY_SHARE_MAX - serving).max(READERS_SHARE * reading).max(TRICKLE_SHARE);
        let unmet = since(|it| it.evictions) * bytes_per_key as f64 * NANOS_PER_BYTE / elapsed;
        if unmet > 2.0 * share { TRICKLE_SHARE } else { share }
    }
}

pub struct Pace {
    window_began: Activity,
    share: f64,
    spare_nanos: f64,
    worth_nanos: f64,
    /// Up to when the allowances have grown.
    counted_at: u64,
    /// When the last slice ended, if another was to follow at once.
    paused_at: Option<u64>,
    rest: Duration,
    /// As last seen.
    used_bytes: usize,
    pub bytes_per_key: usize,
}

impl Default for Pace {
    fn default() -> Self {
        Self {
            window_began: Activity::default(),
            share: BUSY_SHARE_MAX,
            spare_nanos: SAVED_UP_NANOS_MAX,
            worth_nanos: SAVED_UP_NANOS_MAX,
            counted_at: 0,
            paused_at: None,
            rest: REST_BOUNDS.1,
            used_bytes: 0,
            bytes_per_key: 0,
        }
    }
}

impl Pace {
    /// Brings the allowances up to `now`, in nanoseconds. `activity` is asked for once a window.
    pub fn advance(&mut self, now: u64, activity: impl FnOnce() -> Activity) {
        if now.abs_diff(self.window_began.wall_nanos) >= WINDOW_NANOS {
            let activity = activity();
            self.share = activity.share_after(self.window_began, self.bytes_per_key);
            self.window_began = activity;
        }
        let elapsed = now.saturating_sub(std::mem::replace(&mut self.counted_at, now)) as f64;
        self.spare_nanos = (self.spare_nanos + elapsed * self.share).min(SAVED_UP_NANOS_MAX);
        self.worth_nanos = (self.worth_nanos + elapsed * TRICKLE_SHARE).min(WORTH_NANOS_MAX);
    }

    /// The length of the slice to work now, or else the time until there may be one.
    pub fn next_slice(&mut self) -> Result<u64, Duration> {
        let turn = self.paused_at.take().map_or(0, |at| self.counted_at.saturating_sub(at));
        let wait = (-self.spare_nanos / self.share).max(-self.worth_nanos / TRICKLE_SHARE);
        match wait > 0.0 {
            true => Err(Duration::from_nanos(wait as u64).clamp(REST_BOUNDS.0, REST_BOUNDS.1)),
            false => Ok((turn / 2).clamp(SLICE_NANOS_BOUNDS.0, SLICE_NANOS_BOUNDS.1)),
        }
    }

    /// Whether it is down to the trickle, and so will not make room soon.
    pub fn is_held_back(&self) -> bool {
        self.share <= TRICKLE_SHARE || self.worth_nanos < 0.0
    }

    /// A slice that was meant to last `planned` has taken `nanos`.
    pub fn note_slice(&mut self, planned: u64, nanos: u64, saved_bytes: usize, goes_on: bool) {
        let worked = nanos.min(planned + STEP_NANOS_MAX) as f64;
        self.spare_nanos -= worked;
        self.worth_nanos += saved_bytes as f64 * WORTH_NANOS_PER_BYTE - worked;
        self.paused_at = goes_on.then_some(self.counted_at + nanos);
    }

    /// Adjusts the rest between two spells of work, so that about `wanted` bytes gather in it.
    pub fn note_backlog(&mut self, bytes: usize, wanted: usize) {
        let factor = (wanted as f64 / bytes.max(1) as f64).clamp(0.1, 1.5);
        self.rest = self.rest.mul_f64(factor).clamp(REST_BOUNDS.0, REST_BOUNDS.1);
    }

    /// As `note_backlog`, while memory is still `distance` bytes from where compression starts.
    pub fn note_growth(&mut self, used: usize, distance: usize) {
        let growth = used.saturating_sub(std::mem::replace(&mut self.used_bytes, used));
        self.note_backlog(growth, (distance / 2).max(1));
    }

    pub fn is_resuming(&self) -> bool {
        self.paused_at.is_some()
    }

    pub fn rest(&self) -> Duration {
        self.rest
    }
}
