//! `/status.json`: all that the page shows. `web/report.d.ts` describes its shape.

use std::sync::atomic::Ordering::Relaxed;

use ebbcache_engine::insight::{HotKey, MEMORY_FACTORS, MissReason, PrefixUsage};
use serde_json::{Map, Value, json};

use super::advice::{Advice, Facts, QUADRUPLE, advise, with_findings};
use super::evidence::Evidence;
use super::moment::{Activity, Moment};
use super::timeline::{Step, Timeline};
use crate::conditions;
use crate::figures::{self, Reading, Sample};
use crate::insight::{Names, name_for_people};
use crate::replication::lineage::Role;
use crate::replication::metrics::lag_bytes;
use crate::snapshots::settings::Save;

const LARGEST_PREFIXES_SHOWN: usize = 10;
const MISSED_PREFIXES_SHOWN: usize = 5;
/// In a second.
const MISSES_SHOWN_MIN: f32 = 0.1;

/// Passed on under their names in `INFO`.
const FIELDS: [&str; 23] = [
    "ebbcache_version",
    "run_id",
    "tcp_port",
    "uptime_in_seconds",
    "connected_clients",
    "used_memory",
    "used_memory_rss",
    "maxmemory",
    "maxmemory_policy",
    "compressed_keys",
    "compression_ratio",
    "compression_saved_bytes",
    "compression_dictionaries",
    "compression_cpu_seconds",
    "expansion_cpu_seconds",
    "insight_enabled",
    "rdb_saves",
    "rdb_changes_since_last_save",
    "rdb_bgsave_in_progress",
    "rdb_last_save_age_sec",
    "rdb_last_save_failed",
    "current_save_keys_processed",
    "current_save_keys_total",
];

pub fn render(sample: &Sample, timeline: &Timeline, now: Moment, is_own_host: bool) -> String {
    let (insight, evidence) = (sample.insight(), &Evidence::of(timeline, now));
    let (never_read_ratio, prefixes) = (insight.never_read_ratio, &insight.names.prefixes);
    let advice = advise(&Facts { evidence, never_read_ratio, prefixes });
    let advice = with_findings(advice, conditions::findings(sample.server));
    let banner = |it: &Advice| json!({ "tone": it.tone.name(), "sentence": it.sentence });
    let steps = timeline.steps.iter();
    json!({
        "info": info(sample),
        "advice": banner(&advice[0]),
        "further_advice": Value::from_iter(advice[1..].iter().map(banner)),
        "recent": recent_activity(&evidence.recent),
        "history": Value::from_iter(steps.clone().zip(steps.skip(1)).map(step)),
        "curve": curve(evidence),
        "never_read_ratio": never_read_ratio,
        "shard_keys": Value::from_iter(sample.census.shards.iter().map(|shard| shard.keys())),
        "saving": saving(sample),
        "loaded_ratio": loaded_ratio(sample),
        "replication": replication(sample),
        "cluster": sample.server.cluster.as_ref().map(crate::cluster::status::nodes),
        "names": names(sample, is_own_host),
    })
    .to_string()
}

fn info(sample: &Sample) -> Map<String, Value> {
    let value = |reading| match reading {
        Reading::Counter(read) => json!(read(sample)),
        Reading::Gauge(read) => json!(read(sample)),
        Reading::Ratio(read) | Reading::Seconds(read) => json!(read(sample)),
        Reading::Text(read) => json!(read(sample)),
    };
    let shown = figures::all().filter(|figure| FIELDS.contains(&figure.field));
    shown.map(|figure| (figure.field.into(), value(figure.reading))).collect()
}

fn by_reason(misses: [impl Into<Value>; 4]) -> Value {
    Value::from_iter(MissReason::ALL.map(MissReason::name).into_iter().zip(misses))
}

fn recent_activity(recent: &Activity) -> Value {
    json!({
        "ms": recent.duration.as_millis() as u64,
        "misses": by_reason(recent.lookups.misses),
        "evictions": recent.departures(MissReason::Evicted),
        "expirations": recent.departures(MissReason::Expired),
    })
}

fn step((previous, Step { moment, expiry_lag_ms }): (&Step, &Step)) -> Value {
    let activity = moment.since(&previous.moment);
    json!({
        "ms": activity.duration.as_millis() as u64,
        "commands": activity.commands,
        "hits": activity.lookups.hits,
        "misses": activity.lookups.all_misses(),
        "memory": moment.used_memory,
        "limit": moment.maxmemory,
        "lag_ms": expiry_lag_ms,
    })
}

fn curve(evidence: &Evidence) -> Value {
    let ratios = evidence.steady.curve().into_iter().flatten();
    let point = |(factor, hit_ratio)| json!({ "factor": factor, "hit_ratio": hit_ratio });
    let evicts = evidence.steady.misses(MissReason::Evicted)
        + evidence.steady.departures(MissReason::Evicted)
        > 0;
    json!({
        "points": Value::from_iter(MEMORY_FACTORS.into_iter().zip(ratios).map(point)),
        "ms": evidence.steady.duration.as_millis() as u64,
        "is_rough": evidence.firm_curve().is_none(),
        "may_rise": evicts && evidence.is_unripe(QUADRUPLE),
    })
}

fn saving(sample: &Sample) -> &'static str {
    match sample.settings.snapshots.save {
        Save::Points(_) => "periodic",
        Save::OnStop if !sample.server.snapshots.is_off() => "on-stop",
        Save::OnStop | Save::Never => "off",
    }
}

fn loaded_ratio(sample: &Sample) -> Option<f64> {
    let snapshots = &sample.server.snapshots;
    let (_, total) = snapshots.status().loading?;
    Some(snapshots.load.bytes.load(Relaxed) as f64 / total.max(1) as f64)
}

fn replication(sample: &Sample) -> Value {
    let replication = &sample.server.replication;
    let primary = sample.settings.replication.primary.as_ref().map(|it| {
        let is_up = replication.lineage.role() == Role::Replica { is_linked: true };
        json!({ "address": format!("{}:{}", it.host, it.port), "is_up": is_up })
    });
    let replicas = replication.primary.replicas().into_iter().map(|it| {
        let (address, heard) = (format!("{}:{}", it.host, it.port), it.progress().heard);
        let (behind, silent) = (lag_bytes(sample, &it), heard.elapsed().as_secs());
        json!({ "address": address, "behind_bytes": behind, "silent_seconds": silent })
    });
    json!({ "primary": primary, "replicas": Value::from_iter(replicas) })
}

/// The names, or the setting that withholds them.
fn names(sample: &Sample, is_own_host: bool) -> Value {
    let withheld_by = [
        ("metrics-key-names", sample.settings.metrics_key_names),
        ("insight", sample.settings.engine.insight),
        ("metrics-hostnames", is_own_host),
    ];
    if let Some((setting, _)) = withheld_by.iter().find(|(_, allows)| !allows) {
        return json!({ "withheld_by": setting });
    }
    let Names { hot_keys, prefixes } = &sample.insight().names;
    // Keys with too short a TTL take little memory.
    let (largest, others) = prefixes.split_at(prefixes.len().min(LARGEST_PREFIXES_SHOWN));
    let misses = |usage: &PrefixUsage| usage.per_second.all_misses();
    let mut missed =
        Vec::from_iter(others.iter().filter(|usage| misses(usage) >= MISSES_SHOWN_MIN));
    missed.sort_by(|a, b| misses(b).total_cmp(&misses(a)));
    missed.truncate(MISSED_PREFIXES_SHOWN);
    json!({
        "hot_keys": Value::from_iter(hot_keys.iter().map(hot_key)),
        "prefixes": Value::from_iter(largest.iter().chain(missed).map(prefix)),
    })
}

fn hot_key(key: &HotKey) -> Value {
    // The cut may have fallen inside a character.
    let torn = key.name.utf8_chunks().last().filter(|_| key.is_truncated);
    let whole = &key.name[..key.name.len() - torn.map_or(0, |it| it.invalid().len())];
    json!({
        "name": name_for_people(whole) + if key.is_truncated { "…" } else { "" },
        "db": key.database,
        "per_second": key.accesses_per_second,
    })
}

fn prefix(PrefixUsage { prefix, keys, bytes, per_second, .. }: &PrefixUsage) -> Value {
    let (name, hits, misses) =
        (name_for_people(prefix), per_second.hits, by_reason(per_second.misses));
    json!({ "name": name, "keys": keys, "bytes": bytes, "hits": hits, "misses": misses })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_field_is_a_figure_and_is_known_to_the_page() {
        for field in FIELDS {
            assert!(figures::all().any(|figure| figure.field == field), "{field}");
            assert!(include_str!("web/report.d.ts").contains(&format!(" {field}: ")), "{field}");
        }
    }
}
