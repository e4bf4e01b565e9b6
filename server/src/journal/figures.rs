//! The figures of the append-only file, under Redis's names.

use parking_lot::MutexGuard;

use super::Status;
use crate::figures::{Figure, Sample, counter, gauge, text};
use crate::snapshots::figures::whole_seconds;

fn status(sample: &Sample) -> MutexGuard<'static, Status> {
    sample.server.journal.status()
}

fn ok_unless(has_failed: bool) -> String {
    if has_failed { "err" } else { "ok" }.into()
}

pub const FIGURES: &[Figure] = &[
    gauge("aof_enabled", |s| status(s).is_on.into())
        .metric("aof_enabled", "1 if appendonly is on."),
    // Scripts wait for this alone to fall, so it covers one that is about to begin.
    gauge("aof_rewrite_in_progress", |s| {
        let status = status(s);
        let is_next = status.is_rewrite_scheduled() && status.consecutive_failures == 0;
        (status.rewriting_since.is_some() || status.is_rewrite_asked || is_next).into()
    })
    .metric("aof_rewrite_in_progress", "1 while the append-only file is being rewritten."),
    gauge("aof_rewrite_scheduled", |s| status(s).is_rewrite_scheduled().into()),
    text("aof_last_rewrite_time_sec", |s| whole_seconds(status(s).last_rewrite)),
    text("aof_current_rewrite_time_sec", |s| {
        whole_seconds(status(s).rewriting_since.map(|since| since.elapsed()))
    }),
    text("aof_last_bgrewrite_status", |s| ok_unless(status(s).consecutive_failures > 0)),
    counter("aof_rewrites", |s| status(s).rewrites)
        .metric("aof_rewrites_total", "Successful rewrites of the append-only file."),
    gauge("aof_rewrites_consecutive_failures", |s| status(s).consecutive_failures as usize)
        .metric("aof_rewrite_failures", "Rewrites that have failed since the last that did not."),
    text("aof_last_write_status", |s| ok_unless(status(s).failure.is_some())),
    gauge("aof_last_write_failed", |s| status(s).failure.is_some().into())
        .metric("aof_write_failed", "1 while the append-only file cannot be written."),
    gauge("aof_current_size", |s| status(s).bytes as usize)
        .metric("aof_current_size_bytes", "The size of all parts of the append-only file."),
    gauge("aof_base_size", |s| status(s).base_bytes as usize)
        .metric("aof_base_size_bytes", "Its size after the last rewrite."),
    gauge("aof_buffer_length", |s| status(s).unwritten_bytes),
    gauge("aof_pending_bio_fsync", |s| status(s).is_syncing.into()),
    counter("aof_fsyncs", |s| status(s).syncs)
        .metric("aof_fsyncs_total", "Syncs of the append-only file."),
    counter("aof_delayed_fsync", |s| status(s).delayed_syncs).metric(
        "aof_delayed_fsyncs_total",
        "Times that writers waited for a slow sync under everysec.",
    ),
];
