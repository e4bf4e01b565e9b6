//! The `Insight` section of `INFO`.

use ebbcache_engine::stats::Count;

use super::summary::{Insight, Prediction};
use crate::figures::{Figure, Sample, Section, counter, gauge};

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
