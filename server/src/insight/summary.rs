//! What explains the hit ratio, as one plain value for `INFO`, the metrics and the status page.

use ebbcache_engine::dispatch::Engine;
use ebbcache_engine::insight::{HotKey, MEMORY_FACTORS, MissReason, PrefixUsage};
use ebbcache_engine::stats::{Distribution, Totals};

use crate::settings::Settings;

/// Few, since each is a series for as long as it is hot.
const HOT_KEYS_OVER_HTTP: usize = 10;

pub struct Insight {
    /// Since the start. They add up to the sample's count of misses.
    pub misses: [(MissReason, u64); 4],
    /// By ascending factor, for those that can be told: none before the first read or with
    /// `insight no`, and none below 1 without `maxmemory`.
    pub predictions: Vec<Prediction>,
    /// From a key's last write to its eviction, since the start.
    pub evicted_age_ms: Distribution,
    /// Of the keys evicted recently, if any were: those not read since their last write.
    pub never_read_ratio: Option<f64>,
    /// Empty unless they are asked for and `metrics-key-names` is on.
    pub names: Names,
}

#[derive(Clone, Copy)]
pub struct Prediction {
    /// A multiple of `maxmemory`.
    pub memory_factor: f64,
    /// What recent reads would have had; at a factor of 1, what they had.
    pub hit_ratio: f64,
}

/// Users' data, as any bytes: show each through `names`.
#[derive(Default)]
pub struct Names {
    /// The hottest first.
    pub hot_keys: Vec<HotKey>,
    /// The largest first.
    pub prefixes: Vec<PrefixUsage>,
}

impl Insight {
    /// Only a thread that holds no shard may ask `with_names`.
    pub fn of(engine: &Engine, settings: &Settings, totals: &Totals, with_names: bool) -> Self {
        let (forecast, is_on) = (engine.forecast(), settings.engine.insight);
        let known = |(memory_factor, ratio): (f64, Option<f64>)| {
            Some(Prediction { memory_factor, hit_ratio: ratio.filter(|_| is_on)? })
        };
        let mut names = Names::default();
        if is_on && with_names && settings.metrics_key_names {
            names.hot_keys = engine.keyspace.estimates().hot_keys();
            names.hot_keys.truncate(HOT_KEYS_OVER_HTTP);
            names.prefixes = engine.keyspace.estimates().prefixes();
        }
        Self {
            misses: MissReason::ALL.map(|reason| (reason, totals.get(reason.count()))),
            predictions: (MEMORY_FACTORS.into_iter().zip(forecast.hit_ratios))
                .filter_map(known)
                .collect(),
            evicted_age_ms: forecast.evicted_age_ms,
            never_read_ratio: forecast.never_read_ratio,
            names,
        }
    }
}
