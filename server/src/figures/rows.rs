//! The fields of `INFO` whose names vary, and its notation for sizes.

use ebbcache_engine::stats::{CommandTotals, Distribution};

use super::Sample;

type Rows = Vec<(String, String)>;

/// In Redis's notation, such as `1.50M`.
pub fn human_bytes(bytes: usize) -> String {
    match bytes.max(1).ilog2() / 10 {
        0 => format!("{bytes}B"),
        power => {
            let unit = char::from(b"KMGTPE"[power as usize - 1]);
            format!("{:.2}{unit}", bytes as f64 / (1u64 << (10 * power)) as f64)
        }
    }
}

pub(super) fn command_rows(sample: &Sample) -> Rows {
    let row = |(id, totals): (usize, CommandTotals)| {
        let CommandTotals { calls, nanos, rejected, failed } = totals;
        let (usec, each) = (nanos / 1000, nanos as f64 / 1000.0 / calls.max(1) as f64);
        let value = format!(
            "calls={calls},usec={usec},usec_per_call={each:.2},\
             rejected_calls={rejected},failed_calls={failed}"
        );
        (format!("cmdstat_{}", sample.command_name(id)), value)
    };
    sample.baseline.commands(&sample.totals).map(row).collect()
}

pub(super) fn error_rows(sample: &Sample) -> Rows {
    let errors = sample.baseline.errors(&sample.totals).into_iter();
    errors
        .map(|(code, count)| {
            (format!("errorstat_{}", code.escape_ascii()), format!("count={count}"))
        })
        .collect()
}

pub(super) fn latency_rows(sample: &Sample) -> Rows {
    let wanted = &sample.settings.latency_tracking_info_percentiles;
    if !sample.settings.engine.latency_tracking {
        return Rows::new();
    }
    let percentiles = |nanos: &Distribution| {
        let part = |&percent| format!("p{percent}={:.3}", nanos.percentile(percent) as f64 / 1e3);
        wanted.iter().map(part).collect::<Vec<_>>().join(",")
    };
    let row = |(id, _)| {
        let nanos = sample.baseline.latency_nanos(&sample.totals, id)?;
        Some((format!("latency_percentiles_usec_{}", sample.command_name(id)), percentiles(&nanos)))
    };
    sample.baseline.commands(&sample.totals).filter_map(row).collect()
}

pub(super) fn keyspace_rows(sample: &Sample) -> Rows {
    let databases = sample.census.databases().into_iter();
    databases
        .map(|(index, it)| {
            let ttl = it.average_ttl_ms(sample.now_micros / 1000);
            (
                format!("db{index}"),
                format!("keys={},expires={},avg_ttl={ttl}", it.keys, it.expiring),
            )
        })
        .collect()
}
