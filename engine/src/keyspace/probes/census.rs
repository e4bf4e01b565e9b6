//! Counts keys by database and by shard, for `INFO` and for metrics.

use std::collections::BTreeMap;

use crate::shard::{CompressedTotals, Shard};

/// Totals that include compressed values are rounded to this, so that they give no value's size.
const BLUR_BYTES: usize = 4 << 10;

#[derive(Clone, Copy, Default)]
pub struct DatabaseCensus {
    pub keys: usize,
    /// Keys with a deadline.
    pub expiring: usize,
    deadline_sum: u128,
}

impl DatabaseCensus {
    pub fn average_ttl_ms(&self, now: u64) -> u64 {
        let deadline = self.deadline_sum.checked_div(self.expiring as u128).unwrap_or(0);
        (deadline as u64).saturating_sub(now)
    }
}

#[derive(Clone, Default)]
pub struct ShardCensus {
    databases: Vec<(usize, DatabaseCensus)>,
    /// Bytes in keys and values.
    pub data_bytes: usize,
    /// Bytes between records that compaction could give back.
    pub hole_bytes: usize,
    /// Bytes in the tables that find keys and deadlines.
    pub index_bytes: usize,
    /// Bytes that remember why keys left.
    pub insight_bytes: usize,
    pub compressed: CompressedTotals,
    pub watched_keys: usize,
    /// Keys that a blocked command waits on.
    pub awaited_keys: usize,
    /// Those of them whose deletion would end a wait.
    pub awaited_keys_needed: usize,
    /// Time spent in this shard's expiry cycle since the start.
    pub cycle_nanos: u64,
}

impl ShardCensus {
    pub(super) fn of(shard: &Shard, cycle_nanos: u64) -> Self {
        let (watched_keys, awaited_keys) = (shard.watchers.key_count(), shard.waiters.key_count());
        let mut census = Self { watched_keys, awaited_keys, cycle_nanos, ..Self::default() };
        census.awaited_keys_needed = shard.waiters.keys_with(|it| it.is_ready(&[], None, 0));
        census.insight_bytes = shard.departures.heap_bytes();
        for (index, database) in shard.databases().filter(|(_, database)| database.len() > 0) {
            let (keys, (expiring, deadline_sum)) = (database.len(), database.expiring());
            census.databases.push((index, DatabaseCensus { keys, expiring, deadline_sum }));
            census.data_bytes += database.data_bytes();
            census.hole_bytes += database.arena().hole_bytes();
            census.index_bytes += database.index_bytes();
            census.compressed += database.forms.compressed;
        }
        if census.compressed.values > 0 {
            let Self { data_bytes, hole_bytes, compressed, .. } = &mut census;
            for bytes in [data_bytes, hole_bytes, &mut compressed.stored_bytes] {
                *bytes = bytes.next_multiple_of(BLUR_BYTES);
            }
        }
        census
    }

    pub(super) fn has_expiring_keys(&self) -> bool {
        self.databases.iter().any(|(_, database)| database.expiring > 0)
    }

    pub fn keys(&self) -> usize {
        self.databases.iter().map(|(_, database)| database.keys).sum()
    }
}

#[derive(Clone, Default)]
pub struct Census {
    pub shards: Vec<ShardCensus>,
}

impl Census {
    /// The databases that have keys, by number.
    pub fn databases(&self) -> BTreeMap<usize, DatabaseCensus> {
        let mut sums = BTreeMap::<usize, DatabaseCensus>::new();
        for (index, slice) in self.shards.iter().flat_map(|shard| &shard.databases) {
            let sum = sums.entry(*index).or_default();
            sum.keys += slice.keys;
            sum.expiring += slice.expiring;
            sum.deadline_sum += slice.deadline_sum;
        }
        sums
    }
}
