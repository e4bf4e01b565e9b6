//! The missing commands in `INFO`, in the metrics and on the status page.

use std::cmp::Reverse;
use std::time::Duration;

use crate::conditions::{Condition, Finding};
use crate::figures::{Sample, Section, counter};
use crate::metrics::metric::{Metric, Source};
use crate::server::Server;

const RECENT: Duration = Duration::from_secs(3600);
const NAMES_SHOWN_MAX: usize = 8;

pub const SECTION: Section = Section {
    rows,
    ..Section::new(
        "Missing",
        &[counter("total_missing_commands", |s| {
            s.server.missing.counts().values().map(|requests| requests.total).sum()
        })],
    )
};

fn rows(sample: &Sample) -> Vec<(String, String)> {
    let counts = sample.server.missing.counts().into_iter().filter(|(_, it)| it.since_reset > 0);
    counts
        .map(|(name, it)| (format!("missing_{name}"), format!("calls={}", it.since_reset)))
        .collect()
}

pub const METRICS: &[Metric] = &[Metric {
    name: "commands_missing_total",
    labels: &["cmd"],
    help: "Requests for a command that ebbcache lacks; a name that is not well known is `other`.",
    source: Source::Counters(|s| {
        let counts = s.server.missing.counts().into_iter();
        counts.map(|(name, requests)| (vec![name.into()], requests.total)).collect()
    }),
}];

/// The log has a line for each command instead.
pub const SENT_RECENTLY: Condition = Condition::unlogged(sent_recently);

fn sent_recently(server: &Server) -> Option<Finding> {
    let mut counts = Vec::from_iter(server.missing.counts());
    counts.retain(|(_, it)| it.since_reset > 0 && it.last.elapsed() < RECENT);
    counts.sort_by_key(|(_, it)| Reverse(it.since_reset));
    let shown = counts.iter().take(NAMES_SHOWN_MAX);
    let names: Vec<_> = shown.map(|(name, it)| format!("{name} ({})", it.since_reset)).collect();
    (!names.is_empty()).then(|| {
        Finding::warning(format!(
            "Clients have sent commands that ebbcache lacks: {}. The log names a client for each.",
            names.join(", ")
        ))
    })
}
