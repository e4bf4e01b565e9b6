//! `/status.json`: all that the page shows. `web/report.d.ts` describes its shape.

use std::sync::atomic::Ordering::Relaxed;

use ebbcache_engine::insight::{HotKey, MissReason, PrefixUsage};
use serde_json::{Map, Value, json};

use super::advice::{Curve, Facts, advise};
use super::timeline::{self, Activity, Step};
use crate::figures::{self, Reading, Sample};
use crate::insight::name_as_text;
use crate::replication::lineage::Role;
use crate::replication::metrics::lag_bytes;
use crate::snapshots::settings::Save;

const PREFIXES_SHOWN: usize = 10;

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

pub fn render(sample: &Sample, steps: &[Step], is_own_host: bool) -> String {
    let insight = sample.insight();
    let recent = timeline::recent(steps, &sample.settings.engine);
    let advice = advise(&facts(sample, recent));
    let curve = insight.predictions.iter();
    let curve = curve.map(|it| json!({ "factor": it.memory_factor, "hit_ratio": it.hit_ratio }));
    json!({
        "info": info(sample),
        "advice": { "tone": advice.tone.name(), "sentence": advice.sentence },
        "recent": recent_activity(&recent),
        "history": Value::from_iter(steps.iter().map(step)),
        "curve": Value::from_iter(curve),
        "never_read_ratio": insight.never_read_ratio,
        "shard_keys": Value::from_iter(sample.census.shards.iter().map(|shard| shard.keys())),
        "saving": saving(sample),
        "loaded_ratio": loaded_ratio(sample),
        "replication": replication(sample),
        "names": names(sample, is_own_host),
    })
    .to_string()
}

fn facts(sample: &Sample, recent: Activity) -> Facts {
    let (config, insight) = (&sample.settings.engine, sample.insight());
    let at =
        |factor| Some(insight.predictions.iter().find(|it| it.memory_factor == factor)?.hit_ratio);
    let curve =
        || Some(Curve { half: at(0.5)?, present: at(1.0)?, double: at(2.0)?, quadruple: at(4.0)? });
    let status = sample.server.snapshots.status();
    Facts {
        recent,
        is_loading: status.loading.is_some(),
        saves_fail: status.consecutive_failures > 0,
        has_keys: sample.over_shards(|shard| shard.keys()) > 0,
        used_memory: sample.used_memory,
        maxmemory: config.maxmemory,
        policy: config.policy,
        has_insight: config.insight,
        curve: curve(),
        never_read_ratio: insight.never_read_ratio,
    }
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

fn recent_activity(recent: &Activity) -> Value {
    let misses = MissReason::ALL.map(MissReason::name).into_iter().zip(recent.misses);
    json!({
        "ms": recent.duration.as_millis() as u64,
        "misses": Value::from_iter(misses),
        "evictions": recent.evictions,
        "expirations": recent.expirations,
    })
}

fn step(Step { activity, used_memory, expiry_lag_ms, .. }: &Step) -> Value {
    json!({
        "ms": activity.duration.as_millis() as u64,
        "commands": activity.commands,
        "hits": activity.hits,
        "misses": activity.all_misses(),
        "memory": used_memory,
        "lag_ms": expiry_lag_ms,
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
    let names = &sample.insight().names;
    json!({
        "hot_keys": Value::from_iter(names.hot_keys.iter().map(hot_key)),
        "prefixes": Value::from_iter(names.prefixes.iter().take(PREFIXES_SHOWN).map(prefix)),
    })
}

fn hot_key(key: &HotKey) -> Value {
    json!({
        "name": name_as_text(&key.name) + if key.is_truncated { "…" } else { "" },
        "db": key.database,
        "per_second": key.accesses_per_second,
    })
}

fn prefix(usage: &PrefixUsage) -> Value {
    let PrefixUsage { prefix, keys, bytes, hits, misses, .. } = usage;
    json!({ "name": name_as_text(prefix), "keys": keys, "bytes": bytes, "hits": hits, "misses": misses })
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
