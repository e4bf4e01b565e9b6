//! The text of `INFO`, and the baseline that `CONFIG RESETSTAT` gives it.

use std::fmt::Write;

use ebbcache_engine::keyspace::Census;
use ebbcache_engine::stats::{CommandTotals, Distribution};

use super::table::SECTIONS;
use super::{Figure, Reading, Sample, Section};
use crate::server::Server;

const USUAL_BYTES: usize = 4096;

type Rows = Vec<(String, String)>;

/// The sections that `wanted` names, or the default ones if it is empty.
pub fn render_info(server: &'static Server, census: &Census, wanted: &[&[u8]]) -> String {
    let asked = |name: &str| wanted.iter().any(|word| word.eq_ignore_ascii_case(name.as_bytes()));
    let (all, default) =
        (asked("all") || asked("everything"), wanted.is_empty() || asked("default"));
    let (sample, mut text) = (Sample::new(server, census), String::with_capacity(USUAL_BYTES));
    for section in SECTIONS.iter().filter(|it| all || (default && it.by_default) || asked(it.title))
    {
        section.add_to(&mut text, &sample);
    }
    text
}

pub fn reset_statistics(server: &'static Server, census: &Census) {
    let (totals, counters) = {
        let sample = Sample::new(server, census);
        let counters = super::all().filter_map(|figure| match figure.reading {
            Reading::Counter(read) => Some((figure.field, read(&sample))),
            _ => None,
        });
        let counters = counters.collect();
        (sample.totals, counters)
    };
    server.history.restart_from(&totals, counters);
}

impl Section {
    fn add_to(&self, text: &mut String, sample: &Sample) {
        text.extend([if text.is_empty() { "# " } else { "\r\n# " }, self.title, "\r\n"]);
        for figure in self.figures {
            text.push_str(figure.field);
            text.push(':');
            figure.add_value_to(text, sample);
            text.push_str("\r\n");
        }
        for (field, value) in (self.rows)(sample) {
            text.extend([&field, ":", &value, "\r\n"]);
        }
    }
}

impl Figure {
    fn add_value_to(&self, text: &mut String, sample: &Sample) {
        let mut digits = itoa::Buffer::new();
        match self.reading {
            Reading::Counter(read) => {
                *text += digits.format(sample.baseline.counter(self.field, read(sample)));
            }
            Reading::Gauge(read) => *text += digits.format(read(sample)),
            Reading::Ratio(read) => _ = write!(text, "{:.2}", read(sample)),
            Reading::Seconds(read) => _ = write!(text, "{:.6}", read(sample)),
            Reading::Text(read) => {
                text.extend(
                    read(sample).chars().map(|c| if matches!(c, '\r' | '\n') { ' ' } else { c }),
                );
            }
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
