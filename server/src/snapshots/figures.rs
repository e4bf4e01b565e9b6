//! The figures of snapshots. Clients wait on some of them before they start.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ebbcache_engine::stats::Count;
use parking_lot::MutexGuard;

use super::{Job, Status, unix_seconds};
use crate::figures::{Figure, Sample, counter, gauge, ratio, text};

fn status(sample: &Sample) -> MutexGuard<'static, Status> {
    sample.server.snapshots.status()
}

fn of_job(sample: &Sample, read: fn(&Job) -> usize) -> usize {
    status(sample).saving().map_or(0, read)
}

pub fn whole_seconds(duration: Option<Duration>) -> String {
    duration.map_or("-1".into(), |duration| duration.as_secs().to_string())
}

pub const FIGURES: &[Figure] = &[
    gauge("loading", |s| status(s).loading.is_some().into())
        .metric("loading", "1 while the snapshot is being loaded."),
    gauge("async_loading", |_| 0),
    gauge("current_cow_size", |s| s.keyspace.sweeper().backlog_bytes()),
    gauge("current_save_keys_processed", |s| of_job(s, |job| job.progress.keys.load(Relaxed))),
    gauge("current_save_keys_total", |s| of_job(s, |job| job.at_cut.get().map_or(0, |it| it.0))),
    gauge("rdb_changes_since_last_save", |s| {
        s.count(Count::Changes).saturating_sub(status(s).saved_changes) as usize
    })
    .metric("rdb_changes_since_last_save", "Changes to keys that no snapshot holds."),
    gauge("rdb_bgsave_in_progress", |s| {
        let status = status(s);
        (status.saving().is_some() || status.is_scheduled).into()
    })
    .metric("rdb_bgsave_in_progress", "1 while a snapshot is being taken."),
    gauge("rdb_last_save_time", |s| status(s).saved_at as usize),
    gauge("rdb_last_save_age_sec", |s| unix_seconds().saturating_sub(status(s).saved_at) as usize)
        .metric("snapshot_age_seconds", "Seconds since the last snapshot, or since the start."),
    text("rdb_last_bgsave_status", |s| {
        if status(s).consecutive_failures == 0 { "ok" } else { "err" }.into()
    }),
    gauge("rdb_last_save_failed", |s| (status(s).consecutive_failures > 0).into())
        .metric("snapshot_last_failed", "1 if the last save failed."),
    text("rdb_last_bgsave_time_sec", |s| whole_seconds(status(s).last_duration)),
    ratio("rdb_last_save_duration_sec", |s| {
        status(s).last_duration.unwrap_or_default().as_secs_f64()
    })
    .metric("snapshot_duration_seconds", "How long the last successful save took."),
    text("rdb_current_bgsave_time_sec", |s| {
        whole_seconds(status(s).saving().map(|job| job.started.elapsed()))
    }),
    counter("rdb_saves", |s| status(s).saves).metric("snapshot_saves_total", "Successful saves."),
    counter("rdb_saves_failed", |s| status(s).failures)
        .metric("snapshot_failures_total", "Saves that failed."),
    gauge("rdb_saves_consecutive_failures", |s| status(s).consecutive_failures as usize),
    gauge("rdb_last_load_keys_expired", |s| s.server.snapshots.load.expired.load(Relaxed)),
    gauge("rdb_last_load_keys_loaded", |s| s.server.snapshots.load.keys.load(Relaxed)),
    gauge("rdb_last_load_keys_skipped", |s| s.server.snapshots.load.skipped_keys.load(Relaxed)),
    gauge("rdb_last_load_bytes_skipped", |s| {
        s.server.snapshots.load.skipped_bytes.load(Relaxed) as usize
    }),
];

/// Present only during a load.
pub fn loading_rows(sample: &Sample) -> Vec<(String, String)> {
    let Some((started, total)) = status(sample).loading else { return Vec::new() };
    let loaded = sample.server.snapshots.load.bytes.load(Relaxed).clamp(1, total.max(1));
    let (elapsed, share) = (started.elapsed(), loaded as f64 / total.max(1) as f64);
    let rows = [
        ("loading_start_time", unix_seconds().saturating_sub(elapsed.as_secs()).to_string()),
        ("loading_total_bytes", total.to_string()),
        ("loading_loaded_bytes", loaded.to_string()),
        ("loading_loaded_perc", format!("{:.2}", share * 100.0)),
        ("loading_eta_seconds", format!("{:.0}", elapsed.as_secs_f64() * (1.0 / share - 1.0))),
    ];
    rows.map(|(field, value)| (field.into(), value)).into()
}
