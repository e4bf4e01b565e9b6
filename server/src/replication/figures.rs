//! The `Replication` section of `INFO`. Sentinel reads it.

use super::lineage::History;
use super::replica;
use crate::figures::{Figure, Sample, Section, gauge, text};

pub const SECTION: Section = Section { rows, ..Section::new("Replication", FIGURES) };

fn history(sample: &Sample) -> History {
    sample.server.replication.lineage.history()
}

/// 0 while there is no backlog.
fn of_backlog(sample: &Sample, read: fn(start: u64, end: u64) -> u64) -> usize {
    let (log, is_kept) = (sample.keyspace.log(), sample.server.replication.primary.has_backlog());
    if is_kept { read(log.start(), log.end().offset) as usize } else { 0 }
}

const FIGURES: &[Figure] = &[
    text("role", |s| {
        if s.server.replication.lineage.is_replica() { "slave" } else { "master" }.into()
    }),
    gauge("connected_slaves", |s| s.server.replication.primary.replicas().len())
        .metric("connected_slaves", "Replicas that are connected to this server."),
    text("master_replid", |s| history(s).id),
    text("master_replid2", |s| history(s).previous.map_or_else(|| "0".repeat(40), |it| it.0)),
    gauge("master_repl_offset", |s| s.keyspace.log().end().offset as usize)
        .metric("master_repl_offset", "Bytes in the stream of changes so far."),
    text("second_repl_offset", |s| {
        history(s).previous.map_or(-1, |it| it.1 as i64 + 1).to_string()
    }),
    gauge("repl_backlog_active", |s| of_backlog(s, |_, _| 1)),
    gauge("repl_backlog_size", |s| s.settings.replication.backlog_bytes),
    gauge("repl_backlog_first_byte_offset", |s| of_backlog(s, |start, _| start + 1)),
    gauge("repl_backlog_histlen", |s| of_backlog(s, |start, end| end.saturating_sub(start))),
];

fn rows(sample: &Sample) -> Vec<(String, String)> {
    let (primary, mut rows) =
        (&sample.server.replication.primary, replica::figures::rows(sample.server));
    if sample.settings.replication.replicas_needed() > 0 {
        rows.push(("min_slaves_good_slaves".into(), primary.good_replicas().to_string()));
    }
    for (index, replica) in primary.replicas().iter().enumerate() {
        let (host, port, progress) = (&replica.host, replica.port, replica.progress());
        let (state, offset) = (progress.stage.name(), progress.acked.unwrap_or(0));
        let lag = progress.heard.elapsed().as_secs();
        let line = format!("ip={host},port={port},state={state},offset={offset},lag={lag}");
        rows.push((format!("slave{index}"), line));
    }
    rows
}
