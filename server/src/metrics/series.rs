//! Every metric: the figures that `INFO` shares, and those that have labels or buckets.

use ebbcache_engine::keyspace::{DatabaseCensus, ShardCensus};
use ebbcache_engine::stats::CommandTotals;

use super::metric::{Buckets, Metric, Rows, Source};
use crate::figures::{self, Sample};
use crate::{REDIS_VERSION, VERSION};

pub const PREFIX: &str = "ebbcache_";

/// From a microsecond to a second.
const LATENCY: Buckets =
    Buckets { exponents: &[10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30], units_per_second: 1e9 };
const LAG: Buckets = Buckets { exponents: &[2, 4, 6, 7, 8, 9, 10, 12, 14], units_per_second: 1e3 };

pub fn all() -> impl Iterator<Item = Metric> {
    let shared = figures::all().filter_map(|figure| {
        let (name, help) = figure.metric?;
        Some(Metric { name, labels: &[], help, source: Source::Figure(figure.reading) })
    });
    let own = [
        METRICS,
        crate::replication::metrics::METRICS,
        crate::cluster::figures::METRICS,
        crate::insight::metrics::METRICS,
        crate::missing::figures::METRICS,
        crate::certificates::METRICS,
    ];
    shared.chain(own.into_iter().flatten().copied())
}

/// Database 0 is always there, so that a sum over an empty server is 0 and not absent.
fn by_database(sample: &Sample, value: impl Fn(DatabaseCensus) -> f64) -> Rows<f64> {
    let mut databases = sample.census.databases();
    databases.entry(0).or_default();
    databases.into_iter().map(|(index, it)| (vec![format!("db{index}")], value(it))).collect()
}

fn by_shard(sample: &Sample, value: fn(&ShardCensus) -> f64) -> Rows<f64> {
    let shards = sample.census.shards.iter().enumerate();
    shards.map(|(index, shard)| (vec![index.to_string()], value(shard))).collect()
}

fn by_command<T>(sample: &Sample, value: impl Fn(usize, CommandTotals) -> T) -> Rows<T> {
    let row = |(id, totals)| (vec![sample.command_name(id).into()], value(id, totals));
    sample.totals.commands().map(row).collect()
}

const METRICS: &[Metric] = &[
    Metric {
        name: "instance_info",
        labels: &["ebbcache_version", "redis_version", "maxmemory_policy"],
        help: "Always 1; the labels describe the server.",
        source: Source::Gauges(|s| {
            vec![([VERSION, REDIS_VERSION, s.policy_name()].map(String::from).into(), 1.0)]
        }),
    },
    Metric {
        name: "db_keys",
        labels: &["db"],
        help: "Keys in a database.",
        source: Source::Gauges(|s| by_database(s, |it| it.keys as f64)),
    },
    Metric {
        name: "db_keys_expiring",
        labels: &["db"],
        help: "Keys with a deadline in a database.",
        source: Source::Gauges(|s| by_database(s, |it| it.expiring as f64)),
    },
    Metric {
        name: "db_avg_ttl_seconds",
        labels: &["db"],
        help: "The mean time left to the keys that have a deadline.",
        source: Source::Gauges(|s| {
            by_database(s, |it| it.average_ttl_ms(s.now_micros / 1000) as f64 / 1e3)
        }),
    },
    Metric {
        name: "shard_keys",
        labels: &["shard"],
        help: "Keys in a shard, over all databases.",
        source: Source::Gauges(|s| by_shard(s, |it| it.keys() as f64)),
    },
    Metric {
        name: "shard_expire_cycle_seconds_total",
        labels: &["shard"],
        help: "Time spent in a shard's active expiry cycle.",
        source: Source::Seconds(|s| by_shard(s, |it| it.cycle_nanos as f64 / 1e9)),
    },
    Metric {
        name: "expiry_lag_seconds",
        labels: &[],
        help: "Time from a key's deadline to its removal.",
        source: Source::Histograms(LAG, |s| vec![(Vec::new(), s.totals.expiry_lag_ms())]),
    },
    Metric {
        name: "commands_total",
        labels: &["cmd"],
        help: "Calls of a command.",
        source: Source::Counters(|s| by_command(s, |_, it| it.calls)),
    },
    Metric {
        name: "commands_duration_seconds_total",
        labels: &["cmd"],
        help: "Time spent running a command.",
        source: Source::Seconds(|s| by_command(s, |_, it| it.nanos as f64 / 1e9)),
    },
    Metric {
        name: "commands_rejected_calls_total",
        labels: &["cmd"],
        help: "Calls that were refused before they ran.",
        source: Source::Counters(|s| by_command(s, |_, it| it.rejected)),
    },
    Metric {
        name: "commands_failed_calls_total",
        labels: &["cmd"],
        help: "Calls that ran and replied with an error.",
        source: Source::Counters(|s| by_command(s, |_, it| it.failed)),
    },
    Metric {
        name: "commands_latencies_seconds",
        labels: &["cmd"],
        help: "The time that each call took to run, while latency-tracking is on.",
        source: Source::Histograms(LATENCY, |s| {
            let tracked = s.settings.engine.latency_tracking;
            if tracked { by_command(s, |id, _| s.totals.latency_nanos(id)) } else { Rows::new() }
        }),
    },
    Metric {
        name: "errors_total",
        labels: &["err"],
        help: "Error replies, by their first word.",
        source: Source::Counters(|s| {
            let errors = s.totals.errors().into_iter();
            errors.map(|(code, count)| (vec![code.escape_ascii().to_string()], count)).collect()
        }),
    },
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_distinct_and_only_counters_end_in_total() {
        for metric in all() {
            let name = metric.name;
            assert_eq!(all().filter(|other| other.name == name).count(), 1, "{name}");
            assert_eq!(name.ends_with("_total"), metric.kind() == "counter", "{name}");
        }
    }

    #[test]
    fn the_manual_lists_the_declared_metrics() {
        let mut table = String::from("\n\n## All metrics\n\n");
        table += "| Name | Type | `INFO` field | Meaning |\n|---|---|---|---|\n";
        for metric @ Metric { name, labels, help, .. } in all() {
            let figure = figures::all().find(|it| it.metric.is_some_and(|it| it.0 == name));
            let field = figure.map_or(String::new(), |it| format!("`{}`", it.field));
            let labels = format!("{{{}}}", labels.join(",")).replace("{}", "");
            table +=
                &format!("| `{PREFIX}{name}{labels}` | {} | {field} | {help} |\n", metric.kind());
        }
        crate::manual::check_page("metrics", &table);
    }
}
