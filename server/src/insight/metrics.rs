//! The metrics that explain the hit ratio. A figure that is unknown has no series.

use ebbcache_engine::insight::{HotKey, MissReason, PrefixUsage};

use super::names::name_as_label;
use crate::figures::Sample;
use crate::metrics::metric::{Buckets, Metric, Rows, Source};

/// From a sixteenth of a second to twelve days.
const AGE: Buckets = Buckets {
    exponents: &[6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30],
    units_per_second: 1e3,
};

fn by_prefix<T>(sample: &Sample, value: fn(&PrefixUsage) -> T) -> Rows<T> {
    let prefixes = sample.insight().names.prefixes.iter();
    prefixes.map(|usage| (vec![name_as_label(&usage.prefix)], value(usage))).collect()
}

/// None for a prefix that has had no miss.
fn reason_rows(usage: &PrefixUsage) -> impl Iterator<Item = (Vec<String>, u64)> {
    let reasons = MissReason::ALL.into_iter().zip(usage.lookups.misses);
    let row = |(reason, misses): (MissReason, _)| {
        (vec![name_as_label(&usage.prefix), reason.name().into()], misses)
    };
    reasons.filter(|_| usage.lookups.all_misses() > 0).map(row)
}

/// Long names may look alike once they are cut, so the rank keeps their series apart.
fn hot_key_row((rank, key): (usize, &HotKey)) -> (Vec<String>, f64) {
    let cut = if key.is_truncated { format!("...#{}", rank + 1) } else { String::new() };
    (vec![format!("db{}", key.database), name_as_label(&key.name) + &cut], key.accesses_per_second)
}

pub const METRICS: &[Metric] = &[
    Metric {
        name: "miss_reasons_total",
        labels: &["reason"],
        help: "Misses, by how the key last left: expired, evicted, deleted or unknown. Estimated.",
        source: Source::Counters(|s| {
            s.insight().misses.map(|(reason, count)| (vec![reason.name().into()], count)).into()
        }),
    },
    Metric {
        name: "predicted_hit_ratio",
        labels: &["memory_factor"],
        help: "The hit ratio that recent reads would have had with this multiple of maxmemory.",
        source: Source::Gauges(|s| {
            let predictions = s.insight().predictions.iter();
            predictions.map(|it| (vec![it.memory_factor.to_string()], it.hit_ratio)).collect()
        }),
    },
    Metric {
        name: "evicted_key_age_seconds",
        labels: &[],
        help: "Time from a key's last write to its eviction. Estimated.",
        source: Source::Histograms(AGE, |s| vec![(Vec::new(), s.insight().evicted_age_ms.clone())]),
    },
    Metric {
        name: "evicted_never_read_ratio",
        labels: &[],
        help: "The share of recently evicted keys that were not read after their last write.",
        source: Source::Gauges(|s| {
            s.insight().never_read_ratio.into_iter().map(|ratio| (Vec::new(), ratio)).collect()
        }),
    },
    Metric {
        name: "hot_key_accesses_per_second",
        labels: &["db", "key"],
        help: "Recent reads and writes of the ten hottest keys. Needs metrics-key-names.",
        source: Source::Gauges(|s| {
            s.insight().names.hot_keys.iter().enumerate().map(hot_key_row).collect()
        }),
    },
    Metric {
        name: "prefix_keys",
        labels: &["prefix"],
        help: "Keys with a prefix. Needs metrics-key-names.",
        source: Source::Gauges(|s| by_prefix(s, |it| it.keys as f64)),
    },
    Metric {
        name: "prefix_bytes",
        labels: &["prefix"],
        help: "Memory in the keys with a prefix, and their values. Needs metrics-key-names.",
        source: Source::Gauges(|s| by_prefix(s, |it| it.bytes as f64)),
    },
    Metric {
        name: "prefix_hits_total",
        labels: &["prefix"],
        help: "Reads that found a key with a prefix. Needs metrics-key-names.",
        source: Source::Counters(|s| by_prefix(s, |it| it.lookups.hits)),
    },
    Metric {
        name: "prefix_misses_total",
        labels: &["prefix"],
        help: "Reads that did not find a key with a prefix. Needs metrics-key-names.",
        source: Source::Counters(|s| by_prefix(s, |it| it.lookups.all_misses())),
    },
    Metric {
        name: "prefix_miss_reasons_total",
        labels: &["prefix", "reason"],
        help: "Misses of keys with a prefix, by how the key last left. Needs metrics-key-names.",
        source: Source::Counters(|s| {
            s.insight().names.prefixes.iter().flat_map(reason_rows).collect()
        }),
    },
    Metric {
        name: "prefix_evictions_total",
        labels: &["prefix"],
        help: "Evictions of keys with a prefix. Needs metrics-key-names.",
        source: Source::Counters(|s| by_prefix(s, |it| it.evictions)),
    },
];
