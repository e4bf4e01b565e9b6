//! Starts the file afresh from a snapshot: when it is turned on, has grown, or has a gap.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::folder::{BASE, Folder, INCREMENT};
use super::manifest::{Closing, Manifest, Notes};
use super::tail::Tail;
use super::writing::{change, close, start_threads, sync};
use crate::server::Server;
use crate::snapshots::{Job, Purpose};

const TICK: Duration = Duration::from_millis(100);
const POLL_PERIOD: Duration = Duration::from_millis(1);
/// The pause after a failure doubles from the first to the second.
const RETRY_PAUSES: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(30));

/// Runs for ever, and sleeps while the file is off.
pub async fn tend(server: &'static Server) {
    let journal = &server.journal;
    loop {
        let is_wanted = {
            let status = journal.status();
            status.is_on || status.is_rewrite_asked
        };
        if !is_wanted {
            journal.due.notified().await;
        }
        start_threads(server);
        if is_due(server)
            && let Some(job) = begin(server)
        {
            // Asked once it has the job, which a load that begins later cancels.
            if server.snapshots.is_loading() {
                end(server, &Err(ErrorKind::Interrupted.into()));
            } else {
                let thread = std::thread::Builder::new().name("rewrite".into());
                thread.spawn(move || rewrite(server, &job)).expect("a thread starts");
            }
        }
        _ = tokio::time::timeout(TICK, journal.due.notified()).await;
    }
}

fn is_due(server: &Server) -> bool {
    let is_emptied = server.replication.following.status().emptied_until.is_some();
    if is_emptied || server.is_stopping() || server.snapshots.is_loading() {
        return false;
    }
    let (settings, status) = (&server.settings().journal, server.journal.status());
    let growth = status.bytes.saturating_sub(status.base_bytes).saturating_mul(100);
    let has_grown = status.is_current
        && settings.rewrite_percentage > 0
        && status.bytes > settings.rewrite_bytes_min as u64
        && growth / status.base_bytes.max(1) >= settings.rewrite_percentage;
    let pause = RETRY_PAUSES.0 * (1 << status.consecutive_failures.min(10));
    let may_try =
        status.rewrite_failed_at.is_none_or(|at| at.elapsed() > pause.min(RETRY_PAUSES.1));
    status.is_rewrite_asked || (may_try && (has_grown || status.is_rewrite_scheduled()))
}

/// `None` while another rewrite or a snapshot is under way, or the file has yet to be closed.
fn begin(server: &Server) -> Option<Arc<Job>> {
    let mut status = server.journal.status();
    let is_free = status.rewriting_since.is_none() && !status.must_close;
    let job = is_free.then(|| server.snapshots.begin_job(Purpose::Base))??;
    (status.rewriting_since, status.is_rewrite_asked) = (Some(job.started), false);
    Some(job)
}

/// For a start or a stop. A start tries again if a client turns the file off meanwhile.
pub(super) fn rewrite_now(server: &Server) -> io::Result<()> {
    loop {
        match begin(server).map(|job| rewrite(server, &job)) {
            Some(Err(error)) if error.kind() == ErrorKind::Interrupted && !server.is_stopping() => {
            }
            Some(outcome) => return outcome,
            None => std::thread::sleep(POLL_PERIOD),
        }
    }
}

fn rewrite(server: &Server, job: &Job) -> io::Result<()> {
    let (journal, outcome) = (&server.journal, write(server, job));
    let folder = journal.folder.lock();
    let abandoned = change(server, |files| {
        let is_failure = |error: &&io::Error| error.kind() != ErrorKind::Interrupted;
        if let Some(error) = outcome.as_ref().err().filter(is_failure)
            && files.is_promised
            && files.current.is_none()
        {
            files.failure = Some(error.to_string());
        }
        files.next.take()
    });
    drop(abandoned);
    folder.remove_drafts();
    let outcome =
        outcome.map_err(|error| io::Error::new(error.kind(), folder.cannot("rewrite", error)));
    drop(folder);
    match &outcome {
        Ok(()) => {
            let seconds = job.started.elapsed().as_secs_f64();
            tracing::info!("rewrote the append-only file in {seconds:.3} seconds");
        }
        Err(error) if error.kind() == ErrorKind::Interrupted => tracing::info!("{error}"),
        Err(error) => tracing::error!("{error}"),
    }
    end(server, &outcome);
    outcome
}

fn end(server: &Server, outcome: &io::Result<()>) {
    server.snapshots.end_base();
    let mut status = server.journal.status();
    let began = status.rewriting_since.take();
    match outcome {
        Ok(()) => {
            (status.rewrites, status.last_rewrite) =
                (status.rewrites + 1, began.map(|it| it.elapsed()));
            (status.consecutive_failures, status.rewrite_failed_at) = (0, None);
            status.base_bytes = status.bytes;
        }
        Err(error) if error.kind() == ErrorKind::Interrupted => {}
        Err(_) => {
            status.consecutive_failures = status.consecutive_failures.saturating_add(1);
            status.rewrite_failed_at = Some(Instant::now());
        }
    }
    server.journal.rounds.wake_writer();
}

fn turned_off() -> io::Error {
    io::Error::new(ErrorKind::Interrupted, "it has been closed")
}

fn write(server: &Server, job: &Job) -> io::Result<()> {
    let journal = &server.journal;
    let (base, increment) = {
        let mut folder = journal.folder.lock();
        folder.prepare()?;
        (folder.draft(BASE)?, folder.draft(INCREMENT)?)
    };
    let reader = journal.status().is_on.then(|| journal.new_reader());
    let goes_on = reader.is_some();
    let appended = increment.try_clone()?;
    let is_rdb = server.snapshots.write_base(job, &base, |cut| {
        let Some(reader) = reader else { return };
        let tail = Tail::new(&server.engine.keyspace, (appended, 0), reader, cut);
        change(server, |files| files.next = journal.status().is_on.then_some(Ok(tail)));
    })?;
    base.sync_all()?;
    // Most of it, so that little is left for the sync that replies may wait for.
    increment.sync_all()?;
    let mut folder = journal.folder.lock();
    let id = folder.place().filter(|_| journal.status().is_current).map(|(id, _)| id);
    let closed = (!goes_on).then_some((Closing::TurnedOff, 0));
    let notes = Notes { id, covers: server.snapshots.fingerprint(), closed, superseded_by: None };
    let manifest = folder.stage(is_rdb, notes)?;
    if goes_on {
        switch_to_next(server, &mut folder, manifest, base.metadata()?.len())?;
    } else {
        folder.switch(manifest)?;
    }
    if let Err(error) = folder.retire_single_file().and_then(|()| folder.remove_replaced()) {
        tracing::warn!("{}", folder.cannot("remove the old parts of", error));
    }
    Ok(())
}

fn switch_to_next(
    server: &Server,
    folder: &mut Folder,
    manifest: Manifest,
    base_bytes: u64,
) -> io::Result<()> {
    let list = || {
        change(server, |files| match files.next.take().ok_or_else(turned_off)? {
            Ok(next) => {
                (files.next, files.is_next_listed) = (Some(Ok(next)), true);
                Ok(())
            }
            Err(error) => Err(error),
        })
    };
    list()?;
    sync(server);
    list()?;
    let switched = folder.switch(manifest);
    let replaced = change(server, |files| {
        switched.unwrap_or_else(|error| files.give_up_next(error));
        let next = files.next.take().ok_or_else(turned_off)??;
        server.snapshots.name_log(folder.place());
        io::Result::Ok(files.go_on_in(next, base_bytes))
    })?;
    // Closing a file may take long, so nothing is locked that the writer needs.
    drop(replaced);
    Ok(())
}

/// For a stop, before the last snapshot: gives the file the base that it still lacks.
pub fn complete(server: &Server) -> io::Result<()> {
    if !server.journal.status().is_on {
        return Ok(());
    }
    // Expiry would have the snapshot and the file end at different points.
    server.engine.keyspace.hold_removals(true);
    sync(server);
    while server.journal.status().rewriting_since.is_some() && !server.scripting.busy.any() {
        std::thread::sleep(POLL_PERIOD);
    }
    let lacks_base = !server.journal.status().is_current
        || server.replication.following.own_keys.has_had_writes();
    let can_cut = !server.snapshots.is_loading() && !server.scripting.busy.any();
    if lacks_base && can_cut { rewrite_now(server) } else { Ok(()) }
}

/// For a stop, after the last snapshot, which `is_saved` or not.
pub fn finish(server: &Server, is_saved: bool) -> io::Result<()> {
    let closing = match (server.journal.status().is_on, is_saved) {
        (false, _) => Closing::TurnedOff,
        (true, false) => Closing::Stopped,
        (true, true) => Closing::StoppedAndSaved,
    };
    close(server, &mut server.journal.folder.lock(), closing)
}
