//! Counts kept per worker, so that the command path writes no shared memory. Readers sum them.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

/// Scripts can invent error codes; those past this many are counted as `OTHER`.
const ERROR_CODES_MAX: usize = 128;

/// Written by one thread and read by any.
#[derive(Default)]
pub struct Counter(AtomicU64);

impl Counter {
    #[inline]
    pub fn add(&self, amount: u64) {
        self.0.store(self.get().wrapping_add(amount), Ordering::Relaxed);
    }

    #[inline]
    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

/// Counts values in buckets a quarter of a doubling wide.
#[repr(C)]
pub struct Histogram {
    sum: Counter,
    buckets: [Counter; Distribution::BUCKETS],
}

impl Default for Histogram {
    fn default() -> Self {
        Self { sum: Counter::default(), buckets: std::array::from_fn(|_| Counter::default()) }
    }
}

impl Histogram {
    #[inline]
    pub fn record(&self, value: u64) {
        self.buckets[Distribution::bucket_of(value)].add(1);
        self.sum.add(value);
    }
}

/// The sum of some histograms.
#[derive(Clone)]
pub struct Distribution {
    pub sum: u64,
    pub counts: [u64; Self::BUCKETS],
}

impl Default for Distribution {
    fn default() -> Self {
        Self { sum: 0, counts: [0; Self::BUCKETS] }
    }
}

impl Distribution {
    pub const BUCKETS: usize = 144;

    #[inline]
    fn bucket_of(value: u64) -> usize {
        // A float's exponent and first two digits, which is quicker than x86's search for a bit.
        let quarters = |value: u64| ((value.min(1 << 40) as i64 as f64).to_bits() >> 50) as usize;
        let bucket = if value < 4 { value as usize } else { quarters(value) - quarters(2) };
        bucket.min(Self::BUCKETS - 1)
    }

    pub(crate) fn record_many(&mut self, value: u64, times: u64) {
        self.counts[Self::bucket_of(value)] += times;
        self.sum = self.sum.wrapping_add(value.wrapping_mul(times));
    }

    /// The values in `bucket` are below this.
    pub fn upper_bound(bucket: usize) -> u64 {
        let shift = (bucket / 4).saturating_sub(1);
        ((bucket - shift * 4 + 1) as u64) << shift
    }

    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// Exact if `bound` is the upper bound of a bucket, as every power of two is.
    pub fn count_below(&self, bound: u64) -> u64 {
        let below = (0..Self::BUCKETS).take_while(|&bucket| Self::upper_bound(bucket) <= bound);
        below.map(|bucket| self.counts[bucket]).sum()
    }

    /// The upper bound of the bucket that holds the given percentile.
    pub fn percentile(&self, percent: f64) -> u64 {
        let wanted = ((self.count() as f64 * percent / 100.0).ceil() as u64).max(1);
        let mut seen = 0;
        let bucket = self.counts.iter().position(|count| {
            seen += count;
            seen >= wanted
        });
        bucket.map_or(0, Self::upper_bound)
    }

    fn of<'a>(histograms: impl IntoIterator<Item = &'a Histogram>) -> Self {
        let mut all = Self::default();
        for histogram in histograms {
            all.sum += histogram.sum.get();
            all.counts.iter_mut().zip(&histogram.buckets).for_each(|(sum, n)| *sum += n.get());
        }
        all
    }

    /// What was recorded after `earlier` was taken.
    pub fn since(mut self, earlier: &Self) -> Self {
        self.sum -= earlier.sum;
        self.counts.iter_mut().zip(&earlier.counts).for_each(|(count, before)| *count -= before);
        self
    }
}

/// Laid out so that all but the buckets share a cache line.
#[derive(Default)]
#[repr(C, align(64))]
pub struct CommandStats {
    calls: Counter,
    /// Refused before running.
    pub rejected: Counter,
    /// Ran and replied with an error.
    pub failed: Counter,
    /// The time of the calls left out of the histogram.
    untracked_nanos: Counter,
    nanos: Histogram,
}

impl CommandStats {
    #[inline]
    pub fn record(&self, nanos: u64, in_histogram: bool) {
        if in_histogram {
            self.nanos.record(nanos);
        } else {
            self.untracked_nanos.add(nanos);
        }
        self.calls.add(1);
    }
}

/// What the keyspace counts.
#[derive(Clone, Copy)]
pub enum Count {
    Hits,
    /// Only in `Totals`, as the sum of the next four, which the workers count.
    Misses,
    MissesExpired,
    MissesEvicted,
    MissesDeleted,
    MissesUnknown,
    ExpiredKeys,
    ExpiredFields,
    EvictedKeys,
    /// By commands, while `insight` is on, other than in a large flush.
    DeletedKeys,
    Changes,
    CompactedPages,
    Compressions,
    CompressionNanos,
    /// Of compressed values, for reading.
    Expansions,
    ExpansionNanos,
    /// Commands that read a shard without taking its lock.
    SharedReads,
    LockWaits,
}

impl Count {
    pub const MISSES_BY_REASON: [Self; 4] =
        [Self::MissesExpired, Self::MissesEvicted, Self::MissesDeleted, Self::MissesUnknown];
}

const COUNTS: usize = Count::LockWaits as usize + 1;

pub struct WorkerStats {
    counts: [Counter; COUNTS],
    /// Milliseconds from a key's deadline to its removal.
    pub expiry_lag_ms: Histogram,
    commands: Box<[OnceLock<Box<CommandStats>>]>,
    errors: Mutex<BTreeMap<Vec<u8>, u64>>,
}

impl WorkerStats {
    pub fn new(commands: usize) -> Self {
        Self {
            counts: Default::default(),
            expiry_lag_ms: Histogram::default(),
            commands: (0..commands).map(|_| OnceLock::new()).collect(),
            errors: Mutex::default(),
        }
    }

    #[inline]
    pub fn count(&self, count: Count, amount: u64) {
        self.counts[count as usize].add(amount);
    }

    pub fn get(&self, count: Count) -> u64 {
        self.counts[count as usize].get()
    }

    #[inline]
    pub fn command(&self, id: usize) -> &CommandStats {
        self.commands[id].get_or_init(Box::default)
    }

    /// Counts an error reply under its first word.
    pub fn count_error(&self, text: &[u8]) {
        let word = text.split(|&byte| byte == b' ').next().unwrap_or_default();
        let is_code = word.len() <= 32
            && word.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
        let code = if is_code && !word.is_empty() { word } else { b"ERR" };
        let mut errors = self.errors.lock();
        let has_room = errors.len() < ERROR_CODES_MAX;
        match errors.get_mut(code) {
            Some(count) => *count += 1,
            None if has_room => _ = errors.insert(code.to_vec(), 1),
            None => *errors.entry(b"OTHER".to_vec()).or_default() += 1,
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct CommandTotals {
    pub calls: u64,
    pub nanos: u64,
    pub rejected: u64,
    pub failed: u64,
}

impl CommandTotals {
    #[inline]
    fn add(&mut self, stats: &CommandStats) {
        self.calls += stats.calls.get();
        self.nanos += stats.nanos.sum.get() + stats.untracked_nanos.get();
        self.rejected += stats.rejected.get();
        self.failed += stats.failed.get();
    }

    /// What happened after `earlier` was taken.
    pub fn since(self, earlier: Self) -> Self {
        Self {
            calls: self.calls - earlier.calls,
            nanos: self.nanos - earlier.nanos,
            rejected: self.rejected - earlier.rejected,
            failed: self.failed - earlier.failed,
        }
    }
}

/// The sums over all workers since the start. The counts are read at once, so that they agree with
/// each other. The rest is large, and is read when it is asked for.
pub struct Totals {
    counts: [u64; COUNTS],
    workers: Vec<Arc<WorkerStats>>,
}

impl Totals {
    pub(crate) fn of(workers: Vec<Arc<WorkerStats>>) -> Self {
        let total = |count: usize| workers.iter().map(|worker| worker.counts[count].get()).sum();
        let mut counts: [u64; COUNTS] = std::array::from_fn(total);
        counts[Count::Misses as usize] =
            Count::MISSES_BY_REASON.iter().map(|&reason| counts[reason as usize]).sum();
        Self { counts, workers }
    }

    pub fn get(&self, count: Count) -> u64 {
        self.counts[count as usize]
    }

    pub fn calls(&self) -> u64 {
        let commands = self.workers.iter().flat_map(|worker| &worker.commands);
        commands.filter_map(OnceLock::get).map(|stats| stats.calls.get()).sum()
    }

    #[inline]
    fn stats_of(&self, id: usize) -> impl Iterator<Item = &CommandStats> {
        self.workers.iter().filter_map(move |worker| Some(&**worker.commands[id].get()?))
    }

    /// The commands that have been sent, by id.
    pub fn commands(&self) -> impl Iterator<Item = (usize, CommandTotals)> {
        let ids = 0..self.workers.first().map_or(0, |worker| worker.commands.len());
        ids.filter_map(|id| {
            let mut totals = None::<CommandTotals>;
            self.stats_of(id).for_each(|stats| totals.get_or_insert_default().add(stats));
            Some((id, totals?))
        })
    }

    /// The times of a command's calls that were made while `latency-tracking` was on.
    pub fn latency_nanos(&self, id: usize) -> Distribution {
        Distribution::of(self.stats_of(id).map(|stats| &stats.nanos))
    }

    pub fn expiry_lag_ms(&self) -> Distribution {
        Distribution::of(self.workers.iter().map(|worker| &worker.expiry_lag_ms))
    }

    /// By error code.
    pub fn errors(&self) -> BTreeMap<Vec<u8>, u64> {
        let mut errors = BTreeMap::new();
        for worker in &self.workers {
            for (code, count) in worker.errors.lock().iter() {
                *errors.entry(code.clone()).or_default() += count;
            }
        }
        errors
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_falls_in_a_bucket_whose_bound_is_just_above_it() {
        for value in (0..5000).chain([1 << 20, (1 << 30) - 1]) {
            let histogram = Histogram::default();
            histogram.record(value);
            let sum = Distribution::of([&histogram]);
            assert!((value + 1..=value + value / 4 + 1).contains(&sum.percentile(50.0)), "{value}");
            assert_eq!(sum.count_below(1024), u64::from(value < 1024), "{value}");
        }
    }
}
