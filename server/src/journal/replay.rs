//! Runs the commands in one part of the file, as a replica runs its primary's.
//!
//! A transaction that does not end within its batch is first read to its end, so that one which a
//! crash has cut short is not begun, and one of any size needs no more memory than a batch.

use std::fs::File;
use std::sync::atomic::Ordering::Relaxed;

use ebbcache_engine::dispatch::Worker;
use ebbcache_engine::snapshot::LoadError;

use super::requests::{Batch, Requests};
pub use super::requests::{Cause, Flaw};
use crate::replication::replica::Applier;
use crate::server::Server;

/// A script may keep changes from the log, and a writable replica's own are only in its base. So
/// these can come of a sound file, which Redis loads too.
const MISFITS: [&str; 6] =
    ["WRONGTYPE", "ERR no such key", "ERR index out of range", "NOGROUP", "BUSYGROUP", "BUSYKEY"];

/// Runs what is in `file` from `start` on. Removals must be held. After a flaw in the form of the
/// file, exactly the commands in its `sound_bytes` have run.
pub fn replay(
    server: &'static Server,
    worker: &mut Worker,
    file: (&File, u64),
    start: u64,
) -> Result<(), Flaw> {
    worker.while_loading(|worker| run_all(server, Applier::for_file(server, worker), file, start))
}

fn run_all(
    server: &Server,
    mut applier: Applier,
    file: (&File, u64),
    start: u64,
) -> Result<(), Flaw> {
    let (keyspace, progress) = (&server.engine.keyspace, &server.snapshots.load.bytes);
    let (mut requests, mut done, mut whole) =
        (Requests::new(keyspace, file, start, None), start, None);
    let mut has_warned = false;
    while let Some(mut batch) = requests.next_batch()? {
        let mut flaw = None;
        if let Some(open) = batch.transaction.filter(|&open| whole.replace(open) != Some(open)) {
            flaw = read_past(Requests::new(keyspace, file, batch.end, Some(open)), open).err();
            if flaw.is_some() {
                batch.ends.truncate(batch.offsets.partition_point(|&offset| offset < open));
            }
        }
        let bytes = batch.end - std::mem::replace(&mut done, batch.end);
        if !applier.worker().fit(bytes as usize, batch.end >= file.1 / 4 * 3) {
            return Err(stop_at(batch.end - bytes, LoadError::TooLarge.to_string()));
        }
        run(&mut applier, &batch, &mut has_warned)?;
        progress.fetch_add(bytes, Relaxed);
        flaw.map_or(Ok(()), Err)?;
    }
    Ok(())
}

fn read_past(mut requests: Requests, transaction: u64) -> Result<(), Flaw> {
    while requests.next_batch()?.is_some_and(|batch| batch.transaction == Some(transaction)) {}
    Ok(())
}

fn stop_at(offset: u64, cause: String) -> Flaw {
    Flaw { offset, sound_bytes: offset, cause: Cause::Other(cause) }
}

fn run(applier: &mut Applier, batch: &Batch, has_warned: &mut bool) -> Result<(), Flaw> {
    let mut next = 0;
    while next < batch.ends.len() {
        let start = next.checked_sub(1).map_or(0, |before| batch.ends[before]);
        let mut ends: Vec<_> = batch.ends[next..].iter().map(|end| end - start).collect();
        let Err((index, error)) = applier.replay(&batch.words[start..], &mut ends) else { break };
        let offset = batch.offsets[next + index];
        let first = (next + index).checked_sub(1).map_or(0, |before| batch.ends[before]);
        let name = batch.words[first][..batch.words[first].len().min(40)].escape_ascii();
        // An unknown command's error quotes its arguments, which are users' data.
        let error = error.split(", with args").next().unwrap_or_default();
        if !MISFITS.iter().any(|misfit| error.starts_with(misfit)) {
            return Err(stop_at(offset, format!("{name} failed: {error}")));
        }
        if !std::mem::replace(has_warned, true) {
            tracing::warn!("passed over {name} at offset {offset}, and any like it: {error}");
        }
        next += index + 1;
    }
    Ok(())
}
