//! What explains the hit ratio, as one plain value for `INFO`, the metrics and the status page.

use ebbcache_engine::insight::{HotKey, MEMORY_FACTORS, MissReason, PrefixUsage};
use ebbcache_engine::stats::{Count, Distribution};

use crate::figures::{Figure, Sample, Section, counter, gauge};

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
    /// Empty unless the sample is `for_http` and `metrics-key-names` is on.
    pub names: Names,
}

#[derive(Clone, Copy)]
pub struct Prediction {
    /// A multiple of `maxmemory`.
    pub memory_factor: f64,
    /// What recent reads would have had; at a factor of 1, what they had.
    pub hit_ratio: f64,
}

/// Users' data, as any bytes: show each with `name_as_text`.
#[derive(Default)]
pub struct Names {
    /// The hottest first.
    pub hot_keys: Vec<HotKey>,
    /// The largest first.
    pub prefixes: Vec<PrefixUsage>,
}

/// Printable ASCII, in which different names stay different. Other bytes, and the quote and
/// backslash that a label would need escaped, are written as in a URL.
pub fn name_as_text(name: &[u8]) -> String {
    const ESCAPED: &percent_encoding::AsciiSet =
        &percent_encoding::CONTROLS.add(b'%').add(b'"').add(b'\\');
    percent_encoding::percent_encode(name, ESCAPED).to_string()
}

impl Insight {
    pub fn of(sample: &Sample) -> Self {
        let (forecast, is_on) = (sample.server.engine.forecast(), sample.settings.engine.insight);
        let known = |(memory_factor, ratio): (f64, Option<f64>)| {
            Some(Prediction { memory_factor, hit_ratio: ratio.filter(|_| is_on)? })
        };
        let mut names = Names::default();
        if is_on && sample.is_for_http && sample.settings.metrics_key_names {
            names.hot_keys = sample.keyspace.estimates().hot_keys();
            names.hot_keys.truncate(HOT_KEYS_OVER_HTTP);
            names.prefixes = sample.keyspace.estimates().prefixes();
        }
        Self {
            misses: MissReason::ALL.map(|reason| (reason, sample.count(reason.count()))),
            predictions: (MEMORY_FACTORS.into_iter().zip(forecast.hit_ratios))
                .filter_map(known)
                .collect(),
            evicted_age_ms: forecast.evicted_age_ms,
            never_read_ratio: forecast.never_read_ratio,
            names,
        }
    }
}

pub const SECTION: Section = Section { rows, ..Section::new("Insight", FIGURES) };

const FIGURES: &[Figure] = &[
    gauge("insight_enabled", |s| s.settings.engine.insight.into()),
    gauge("insight_memory", |s| {
        s.keyspace.estimates().shared_bytes() + s.over_shards(|shard| shard.insight_bytes)
    })
    .metric("memory_insight_bytes", "Memory in the samples that explain the hit ratio."),
    counter("misses_expired", |s| s.count(Count::MissesExpired)),
    counter("misses_evicted", |s| s.count(Count::MissesEvicted)),
    counter("misses_deleted", |s| s.count(Count::MissesDeleted)),
    counter("misses_unknown", |s| s.count(Count::MissesUnknown)),
];

/// The figures that are left out while they are unknown.
fn rows(sample: &Sample) -> Vec<(String, String)> {
    let Insight { predictions, evicted_age_ms: ages, never_read_ratio, .. } = sample.insight();
    let predicted = predictions.iter().map(|Prediction { memory_factor, hit_ratio }| {
        (format!("predicted_hit_ratio_{memory_factor}x"), format!("{hit_ratio:.4}"))
    });
    let never_read =
        never_read_ratio.map(|ratio| ("evicted_never_read_ratio".into(), format!("{ratio:.4}")));
    let age = (ages.count() > 0).then(|| {
        let part = |percent| format!("p{percent}={:.3}", ages.percentile(percent) as f64 / 1e3);
        ("evicted_key_age_seconds".into(), [10.0, 50.0, 90.0].map(part).join(","))
    });
    predicted.chain(never_read).chain(age).collect()
}
