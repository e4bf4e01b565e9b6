//! The text of `INFO`, and the baseline that `CONFIG RESETSTAT` gives it.

use ebbcache_engine::keyspace::Census;
use ebbcache_engine::stats::{CommandTotals, Distribution};

use super::table::SECTIONS;
use super::{Figure, Reading, Sample, Section};
use crate::state::{Baseline, Server};

type Rows = Vec<(String, String)>;

/// The sections that `wanted` names, or the default ones if it is empty.
pub fn render_info(server: &'static Server, census: &Census, wanted: &[&[u8]]) -> String {
    let asked = |name: &str| wanted.iter().any(|word| word.eq_ignore_ascii_case(name.as_bytes()));
    let (all, default) =
        (asked("all") || asked("everything"), wanted.is_empty() || asked("default"));
    let baseline = server.history.baseline();
    let sample = Sample::new(server, census);
    let sections =
        SECTIONS.iter().filter(|it| all || (default && it.by_default) || asked(it.title));
    sections.map(|section| section.render(&sample, &baseline)).collect::<Vec<_>>().join("\r\n")
}

pub fn reset_statistics(server: &'static Server, census: &Census) {
    let sample = Sample::new(server, census);
    let counters = super::all().filter_map(|figure| match figure.reading {
        Reading::Counter(read) => Some((figure.field, read(&sample))),
        _ => None,
    });
    let counters = counters.collect();
    server.history.restart_from(Baseline { totals: sample.totals().clone(), counters });
}

impl Section {
    fn render(&self, sample: &Sample, baseline: &Baseline) -> String {
        let fields = self.figures.iter().map(|it| (it.field.into(), it.render(sample, baseline)));
        let lines = fields.chain((self.rows)(sample));
        let lines = lines.map(|(field, value)| [&*field, ":", &*value, "\r\n"].concat());
        format!("# {}\r\n", self.title) + &lines.collect::<String>()
    }
}

impl Figure {
    fn render(&self, sample: &Sample, baseline: &Baseline) -> String {
        match self.reading {
            Reading::Counter(read) => {
                let before = baseline.counters.get(self.field).copied().unwrap_or(0);
                read(sample).saturating_sub(before).to_string()
            }
            Reading::Gauge(read) => read(sample).to_string(),
            Reading::Ratio(read) => format!("{:.2}", read(sample)),
            Reading::Seconds(read) => format!("{:.6}", read(sample)),
            Reading::Text(read) => read(sample).replace(['\r', '\n'], " "),
        }
    }
}

/// In Redis's notation, such as `1.50M`.
pub(super) fn human_bytes(bytes: usize) -> String {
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
        let (calls, nanos) = (totals.calls(), totals.total_nanos());
        let (usec, each) = (nanos / 1000, nanos as f64 / 1000.0 / calls.max(1) as f64);
        let CommandTotals { rejected, failed, .. } = totals;
        let value = format!(
            "calls={calls},usec={usec},usec_per_call={each:.2},\
             rejected_calls={rejected},failed_calls={failed}"
        );
        (format!("cmdstat_{}", sample.command_name(id)), value)
    };
    sample.server.totals_since_reset().commands.into_iter().map(row).collect()
}

pub(super) fn error_rows(sample: &Sample) -> Rows {
    let errors = sample.server.totals_since_reset().errors.into_iter();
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
    let commands = sample.server.totals_since_reset().commands;
    let timed = commands.iter().filter(|(_, totals)| totals.nanos.count() > 0);
    timed
        .map(|(&id, totals)| {
            let field = format!("latency_percentiles_usec_{}", sample.command_name(id));
            (field, percentiles(&totals.nanos))
        })
        .collect()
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
