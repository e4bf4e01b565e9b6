//! The traffic that advice may rest on. None of it is from before the latest change, so advice that
//! was taken is not given again.
//!
//! ```text
//! change                                                     now
//!   |        |------------------- steady ---------------------|
//!   |                              |-------- recent ----------|
//!   |                              |--- earlier ---|- latest -|
//! ```

use std::time::Duration;

use ebbcache_engine::insight::MissReason;

use super::moment::{Activity, Change, Moment, SIZES};
use super::timeline::{Mark, Timeline};

pub const RECENT: Duration = Duration::from_secs(60);
const LATEST: Duration = Duration::from_secs(10);
/// With fewer, a share is uncertain by more than about seven points.
pub const READS_MIN: u64 = 200;
/// More reads of the simulation's keys than this would make a prediction no better, only older.
const SAMPLED_READS_AMPLE: f64 = 10_000.0;
/// Hit ratios that differ by more than this, beyond chance, are of different traffic.
const DRIFT_MAX: f64 = 0.02;
/// A cache that grew by more than this share in the recent past has not settled.
const GROWTH_OF_NOTE: f64 = 0.005;

pub struct Evidence<'a> {
    pub now: Moment,
    marks: &'a [Mark],
    /// Up to a minute.
    pub recent: Activity,
    /// Its end, which has enough reads to judge by, and the rest of it. They tell what lasts from what
    /// has just begun or ended.
    pub latest: Activity,
    pub earlier: Activity,
    /// For predictions, which come from few of the reads: up to an hour, as far back as the hit ratio
    /// was what it is now.
    pub steady: Activity,
}

fn is_alike(one: &Activity, other: &Activity) -> bool {
    // Three standard errors at most.
    let chance = 1.5 / (one.reads().min(other.reads()) as f64).sqrt();
    chance.is_infinite() || (one.hit_ratio() - other.hit_ratio()).abs() <= DRIFT_MAX + chance
}

fn sampled_reads(activity: &Activity, now: &Moment) -> f64 {
    activity.reads() as f64 / now.trail.weight.max(1.0)
}

impl<'a> Evidence<'a> {
    /// The timeline has caught up with `now`.
    pub fn of(timeline: &'a Timeline, now: Moment) -> Self {
        let changed = &timeline.marks[timeline.marks.len() - 1].after;
        let since = changed.at.max(now.at.saturating_sub(RECENT));
        let moments = timeline.steps.iter().map(|step| &step.moment).filter(|it| it.at >= since);
        let start = moments.clone().next().unwrap_or(&now);
        let recent = now.since(start);
        let is_enough = |it: Activity| {
            it.duration >= LATEST.min(recent.duration / 2) && it.reads() >= READS_MIN
        };
        let split = moments.rev().find(|it| is_enough(now.since(it))).unwrap_or(start);
        let minutes = timeline.minutes.iter().rev().filter(|it| it.at > changed.at);
        let mut oldest = start;
        for older in minutes.chain([changed]).filter(|it| it.at < start.at) {
            let has_enough = sampled_reads(&now.since(oldest), &now) >= SAMPLED_READS_AMPLE;
            if has_enough
                || oldest.at - older.at > 2 * RECENT
                || !is_alike(&oldest.since(older), &recent)
            {
                break;
            }
            oldest = older;
        }
        let (latest, earlier, steady) = (now.since(split), split.since(start), now.since(oldest));
        Self { now, marks: &timeline.marks, recent, latest, earlier, steady }
    }

    /// The latest of the changes that `is_wanted` takes, and its age.
    pub fn last(&self, is_wanted: impl Fn(Change) -> bool) -> Option<(&Mark, Duration)> {
        let mark = self.marks.iter().rfind(|mark| is_wanted(mark.change))?;
        Some((mark, self.now.at - mark.after.at))
    }

    /// The predicted hit ratios, unless too few reads were of the simulation's keys.
    pub fn firm_curve(&self) -> Option<[f64; SIZES]> {
        let is_firm = sampled_reads(&self.steady, &self.now) >= READS_MIN as f64;
        self.steady.curve().filter(|_| is_firm && self.now.has_insight && self.now.maxmemory > 0)
    }

    /// Whether the simulation has yet to fill this size, which may then come to hit more.
    pub fn is_unripe(&self, size: usize) -> bool {
        self.now.trail.turnovers[size] < 1.0
    }

    pub fn is_filling(&self) -> bool {
        self.recent.growth > GROWTH_OF_NOTE && self.latest.departures(MissReason::Evicted) == 0
    }

    /// Whether keys have kept leaving for this reason, from before the latest reads until now.
    pub fn is_lasting(&self, reason: MissReason) -> bool {
        self.earlier.sustains(reason) && self.latest.sustains(reason)
    }
}
