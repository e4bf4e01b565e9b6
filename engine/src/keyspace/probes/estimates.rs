//! Reads what `insight` has estimated, and sizes prefixes by a survey of the stored keys.

use super::insight::{SURVEY_KEYS, survey};
use crate::insight::{Forecast, HotKey, Insight, PrefixSizes, PrefixUsage, Reads, Trail};
use crate::keyspace::lock::Guard;
use crate::keyspace::{Db, Keyspace};
use crate::shard::Shard;

/// What is known of the keys and their use as a whole.
pub struct Estimates<'a> {
    keyspace: &'a Keyspace,
}

impl Keyspace {
    pub fn estimates(&self) -> Estimates<'_> {
        Estimates { keyspace: self }
    }
}

impl Estimates<'_> {
    /// `reads` counts those of all workers.
    pub(crate) fn age_forecast(&self, reads: impl FnOnce() -> Reads) {
        let now = self.keyspace.clock.now_ms();
        self.keyspace.insight.with_forecaster(|forecaster| {
            if forecaster.is_due_to_age(now) {
                forecaster.age(reads(), now);
            }
        });
    }

    pub(crate) fn forecast(&self, reads: impl FnOnce() -> Reads) -> Forecast {
        self.keyspace.insight.with_forecaster(|forecaster| {
            forecaster.age(reads(), self.keyspace.clock.now_ms());
            forecaster.forecast()
        })
    }

    pub fn trail(&self) -> Trail {
        self.keyspace.insight.with_forecaster(|forecaster| forecaster.trail())
    }

    /// What the samples take beside the shards' tables of departures.
    pub fn shared_bytes(&self) -> usize {
        let simulation =
            self.keyspace.insight.with_forecaster(|forecaster| forecaster.heap_bytes());
        size_of::<Insight>() + simulation + self.keyspace.insight.names.lock().heap_bytes()
    }

    /// The hottest first.
    pub fn hot_keys(&self) -> Vec<HotKey> {
        self.keyspace.insight.names.lock().hot_keys(self.keyspace.clock.now_ms())
    }

    /// From a thread that holds no shard.
    pub fn prefixes(&self) -> Vec<PrefixUsage> {
        self.prefixes_beside(&self.keyspace.locks.guard())
    }

    /// The other shards stand in for one that stays busy.
    fn prefixes_beside(&self, held: &Guard<Shard>) -> Vec<PrefixUsage> {
        let (mut sizes, mut seen) = (PrefixSizes::new(self.keyspace.config().prefixes), 0);
        self.keyspace.look_at_shards(held, |_, shard| {
            size_prefixes(self.keyspace, shard, &mut sizes);
            seen += 1;
        });
        let traffic = self.keyspace.insight.names.lock().traffic(self.keyspace.clock.now_ms());
        sizes.join(traffic, self.keyspace.shard_count() as f64 / f64::from(seen.max(1)))
    }
}

impl Db<'_> {
    pub fn prefixes(&self) -> Vec<PrefixUsage> {
        self.keyspace.estimates().prefixes_beside(&self.guard)
    }
}

fn size_prefixes(keyspace: &Keyspace, shard: &Shard, sizes: &mut PrefixSizes) {
    let keys: usize = shard.databases().map(|(_, database)| database.len()).sum();
    let mut records = Vec::new();
    for (_, database) in shard.databases() {
        let quota = (database.len() * SURVEY_KEYS / keyspace.shard_count()).div_ceil(keys.max(1));
        survey(database, |_, seen| seen < quota, |record| records.push(record));
        let weight = database.len() as f64 / records.len() as f64;
        for record in records.drain(..).filter(|record| keyspace.serves_key(record.key())) {
            // A prefix may have one key, and no reply may give the compressed size of one value.
            sizes.add(record.key(), database.plain_bytes_of(record), weight);
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::config::Compression;
    use crate::testing::noise;
    use crate::tests::limited;

    #[test]
    fn a_prefix_does_not_tell_how_well_its_one_value_compresses() {
        let mut cache = limited(0, "noeviction");
        cache.configure(|config| config.compression = Compression::Stress);
        cache.run(&[&b"SET"[..], b"a:key", &[b'x'; 3000]]);
        cache.run(&[&b"SET"[..], b"b:key", &noise(3000)]);
        let keyspace = &cache.engine.keyspace;
        assert_eq!(
            keyspace.census().shards.iter().map(|it| it.compressed.values).sum::<usize>(),
            2
        );
        let sizes: Vec<_> = keyspace.estimates().prefixes().iter().map(|it| it.bytes).collect();
        assert!(matches!(sizes[..], [a, b] if a == b && a > 3000), "{sizes:?}");
    }

    #[test]
    fn prefixes_are_sized_while_the_first_shard_stays_busy() {
        let mut cache = limited(0, "noeviction");
        (0..4000).for_each(|n| cache.check(&format!("SET user:{n} v"), "+OK\r\n"));
        let keyspace = &cache.engine.keyspace;
        let mut guard = keyspace.locks.guard();
        assert!(guard.try_add(0));
        let keys: u64 = keyspace.estimates().prefixes().iter().map(|usage| usage.keys).sum();
        assert!(keys.abs_diff(4000) < 400, "{keys}");
    }
}
