//! The thread that takes changes to the file and lets replies go, and the one that syncs beside it.

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use super::commands::IS_OFF;
use super::files::Files;
use super::folder::Folder;
use super::manifest::Closing;
use super::settings::Fsync;
use crate::server::Server;
use crate::snapshots::unix_seconds;

/// Changes that no client waits for are written this often, and a failed write is tried again.
const PERIOD: Duration = Duration::from_millis(50);
/// Under `everysec` a sync begins once a write is this old, and replies wait once it is that old.
const SYNC_AFTER: Duration = Duration::from_millis(900);
const UNSYNCED_MAX: Duration = Duration::from_millis(1900);
/// The longest that a sync is put off for the clients that the one before has answered.
const GATHERING_MAX: Duration = Duration::from_millis(2);

pub(super) fn start_threads(server: &'static Server) {
    let start = |name: &str, work: fn(&Server)| {
        let thread = thread::Builder::new().name(name.into()).spawn(move || work(server));
        thread.expect("a thread starts").thread().clone()
    };
    server.journal.syncer.get_or_init(|| start("journal-sync", keep_syncing));
    server.journal.rounds.writer.get_or_init(|| start("journal", keep_writing)).unpark();
}

fn policy(server: &Server) -> Fsync {
    let settings = &server.settings().journal;
    let is_spared = settings.spares_disk_on_rewrite && server.snapshots.status().job.is_some();
    if is_spared { Fsync::Never } else { settings.fsync }
}

fn keep_writing(server: &Server) {
    let (journal, rounds) = (&server.journal, &server.journal.rounds);
    let (mut expected, mut until) = (0, Instant::now());
    loop {
        // Otherwise the clients would fall into two groups, each waiting out the other's sync.
        rounds.gather(expected, until);
        if expected == 0 && rounds.waiting() == 0 {
            thread::park_timeout(PERIOD);
        }
        let (round, clients) = rounds.begin();
        if !journal.status().stays_open() {
            turn_off(server);
        }
        let (end, was_written, unsynced_for) = change(server, |files| {
            (flush(server, files), files.failure.is_none(), files.unsynced_for())
        });
        let must_sync = match (policy(server), unsynced_for) {
            (Fsync::Always, Some(_)) => true,
            (Fsync::EachSecond, Some(age)) if age > UNSYNCED_MAX => {
                journal.status().delayed_syncs += 1;
                true
            }
            _ => false,
        };
        expected = 0;
        if must_sync {
            let began = Instant::now();
            sync(server);
            expected = clients + rounds.waiting();
            until = Instant::now() + (began.elapsed() / 2).min(GATHERING_MAX);
        }
        let files = journal.files.lock();
        let is_kept = files.failure.is_none();
        // After a gap, the clients wait for the rewrite. If another thread has made the write that
        // failed here, they wait for the next round, which syncs it.
        if !is_kept || (was_written && (files.current.is_some() || !files.is_promised)) {
            drop(files);
            if is_kept {
                server.engine.keyspace.unconfirmed().confirm(end);
            }
            rounds.end(round, is_kept);
        }
    }
}

fn keep_syncing(server: &Server) {
    let journal = &server.journal;
    loop {
        let is_due = policy(server) == Fsync::EachSecond
            && journal.files.lock().unsynced_for().is_some_and(|age| age >= SYNC_AFTER);
        if journal.wants_sync.swap(false, Relaxed) || is_due {
            sync(server);
        }
        thread::park_timeout(PERIOD);
    }
}

/// Gives the log's offset up to which it has tried to write.
fn flush(server: &Server, files: &mut Files) -> u64 {
    let (journal, end) = (&server.journal, server.engine.keyspace.log().end().offset);
    let second = server.settings().journal.has_timestamps.then(unix_seconds);
    files.flush(end, second, 4 * journal.lag_max());
    journal.taken.store(end, Relaxed);
    if journal.is_behind.load(Relaxed) {
        journal.is_behind.store(false, Relaxed);
    }
    end
}

/// Takes all that has been logged to the disk. A failure is left in `Files`.
pub(super) fn sync(server: &Server) {
    let journal = &server.journal;
    let _alone = journal.syncing.lock();
    let unsynced = change(server, |files| {
        flush(server, files);
        files.unsynced()
    });
    for progress in unsynced {
        journal.status().is_syncing = true;
        let outcome = progress.file.sync_data();
        let mut status = journal.status();
        (status.is_syncing, status.syncs) = (false, status.syncs + 1);
        drop(status);
        change(server, |files| files.note_sync(&progress, outcome));
    }
}

/// Works on the files, and then tells everyone what has become of them.
pub(super) fn change<R>(server: &Server, work: impl FnOnce(&mut Files) -> R) -> R {
    let journal = &server.journal;
    let mut files = journal.files.lock();
    let outcome = work(&mut files);
    let has_synced = !journal.status().must_close && files.report_synced();
    let (current, mut status) = (files.current.as_ref(), journal.status());
    let failure = files.failure.as_ref().or(files.shortage.as_ref());
    if status.failure.as_ref() != failure {
        status.failure = failure.cloned();
        journal.is_failing.store(failure.is_some(), Relaxed);
    }
    let is_current = current.is_some() && !status.must_close;
    if std::mem::replace(&mut status.is_current, is_current) && !is_current {
        journal.due.notify_one();
    }
    status.bytes = current.map_or(status.bytes, |it| files.earlier_bytes + it.file_bytes());
    status.unwritten_bytes = current.map_or(0, |it| it.unwritten_bytes());
    drop(status);
    server.snapshots.place_in_log(current.map(|it| it.synced_len));
    drop(files);
    if has_synced {
        server.replication.primary.settle_waits();
    }
    outcome
}

/// Blocks. Comes before the copy of `primary` replaces the keys, once the log has been restarted. A
/// start that finds the note follows that primary; see `role::resume_following`.
pub fn note_superseded(server: &Server, primary: String) {
    let mut folder = server.journal.folder.lock();
    // Finds the gap now, so that `INFO` shows the rewrite as soon as the link is up.
    change(server, |files| flush(server, files));
    if let Err(error) = folder.note_superseded(primary) {
        tracing::warn!("{}", folder.cannot("mark", error));
    }
}

fn turn_off(server: &Server) {
    let journal = &server.journal;
    let is_open = change(server, |files| files.is_promised || files.next.is_some());
    if is_open {
        server.snapshots.cancel_base("appendonly was turned off");
        let mut folder = journal.folder.lock();
        if let Err(error) = close(server, &mut folder, Closing::TurnedOff) {
            tracing::error!("{error}");
        }
        change(server, |files| *files = Files::default());
        tracing::info!("no longer writing the append-only file");
    }
    let mut status = journal.status();
    status.must_close = false;
    journal.watch_clients(status.is_on);
    if !status.is_on {
        drop(status);
        server.replication.primary.refuse_waits_for_own_file(&IS_OFF);
    }
}

/// Syncs the file, and notes in the manifest that it ends here. No write is answered afterwards.
pub(super) fn close(server: &Server, folder: &mut Folder, closing: Closing) -> io::Result<()> {
    sync(server);
    let (current, failure) = change(server, |files| {
        files.next = None;
        (files.current.take(), files.failure.clone())
    });
    let is_whole = current.is_some() && failure.is_none();
    // One that has been left behind must not pass for the latest state, whole or not.
    let closed = match is_whole || (closing == Closing::TurnedOff && folder.is_in_use()) {
        true => current
            .map_or(Ok(()), |it| it.trim())
            .and_then(|()| folder.note_closing(closing, server.snapshots.fingerprint())),
        false => Ok(()),
    };
    let cause = failure.or(closed.err().map(|error| error.to_string()));
    cause.map_or(Ok(()), |cause| Err(folder.cannot("finish", cause)))
}
