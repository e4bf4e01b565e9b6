//! Runs the commands in one part of the file, as a replica runs its primary's.
//!
//! A transaction that does not end within its batch is first read to its end, so that one which a
//! crash has cut short is not begun, and one of any size needs no more memory than a batch.

use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ebbcache_engine::dispatch::Worker;
use ebbcache_engine::snapshot::LoadError;

use super::lanes::{LANES_MAX, Lanes};
use super::requests::Requests;
pub use super::requests::{Cause, Flaw};
use crate::replication::replica::Applier;
use crate::server::Server;

/// Runs what is in `file` from `start` on. Removals must be held. After a flaw in the form of the
/// file, exactly the commands in its `sound_bytes` have run.
pub fn replay(
    server: &'static Server,
    worker: &mut Worker,
    file: (&File, u64),
    start: u64,
) -> Result<(), Flaw> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let lanes = server.settings().threads.min(cores).min(LANES_MAX);
    let mut others: Vec<_> = (1..lanes).map(|_| Worker::new(Arc::clone(&server.engine))).collect();
    let others = others.iter_mut().map(|worker| Applier::for_file(server, worker)).collect();
    worker.while_loading(|worker| {
        run_all(server, Lanes::new(Applier::for_file(server, worker), others), file, start)
    })
}

fn run_all(server: &Server, mut lanes: Lanes, file: (&File, u64), start: u64) -> Result<(), Flaw> {
    let (keyspace, progress) = (&server.engine.keyspace, &server.snapshots.load.bytes);
    let (mut requests, mut done, mut whole) =
        (Requests::new(keyspace, file, start, None), start, None);
    while let Some(mut batch) = requests.next_batch()? {
        let mut flaw = None;
        if let Some(open) = batch.transaction.filter(|&open| whole.replace(open) != Some(open)) {
            flaw = read_past(Requests::new(keyspace, file, batch.end, Some(open)), open).err();
            if flaw.is_some() {
                batch.ends.truncate(batch.offsets.partition_point(|&offset| offset < open));
            }
        }
        let bytes = batch.end - std::mem::replace(&mut done, batch.end);
        if !lanes.first.worker().fit(bytes as usize, batch.end >= file.1 / 4 * 3) {
            return Err(Flaw::at(batch.end - bytes, LoadError::TooLarge.to_string()));
        }
        lanes.run(&server.engine, &batch)?;
        progress.fetch_add(bytes, Relaxed);
        flaw.map_or(Ok(()), Err)?;
    }
    Ok(())
}

fn read_past(mut requests: Requests, transaction: u64) -> Result<(), Flaw> {
    while requests.next_batch()?.is_some_and(|batch| batch.transaction == Some(transaction)) {}
    Ok(())
}
