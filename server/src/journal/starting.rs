//! Start-up: loads the log or the snapshot, and has the file go on from there.
//!
//! Nothing on the disk changes until the load has succeeded. Clients get `LOADING` until the file
//! has all that was loaded, and only then is a clean stop's snapshot used up.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::UNIX_EPOCH;

use ebbcache_engine::dispatch::Worker;
use ebbcache_engine::snapshot::{Aux, LoadOptions, Source, commands};
use tokio::sync::oneshot;

use super::age::{LogFacts, Newer};
use super::folder::Found;
use super::manifest::{Closing, Notes};
use super::replay::{Cause, Flaw, replay};
use super::rewriting::rewrite_now;
use super::tail::Tail;
use super::writing::{change, start_threads};
use crate::replication::replica::role;
use crate::scripting::adopt_library;
use crate::server::Server;
use crate::snapshots::settings::Save;
use crate::snapshots::{Loading, marks};

/// Function libraries are compiled on it.
const STACK_BYTES: usize = 8 << 20;

/// A start whose load has begun.
pub struct Start(Plan);

enum Plan {
    Log {
        found: Found,
        /// The snapshot of the same stop.
        twin: Option<Aux>,
    },
    Snapshot {
        loading: Option<Loading>,
        /// A log that is not to be loaded, and why.
        passed: Option<(Found, String)>,
    },
}

impl Start {
    /// An error stops start-up.
    pub fn begin(server: &'static Server) -> io::Result<Self> {
        let (snapshots, is_on) = (&server.snapshots, server.settings().journal.is_on);
        let was_locked = snapshots.folder.has_lock_file();
        snapshots.claim_folder()?;
        let mut folder = server.journal.folder.lock();
        if is_on {
            folder.claim().map_err(|error| folder.cannot("write", error))?;
            start_threads(server);
        }
        let mut passed = None;
        if let Some(mut found) =
            (!folder.is_anothers()).then(|| folder.find()).transpose()?.flatten()
        {
            let (facts, aux) = examine(&found, &folder.single_file())?;
            let snapshot = snapshots.sight()?;
            let newer = snapshot.as_ref().map_or(Newer::Log, |snapshot| facts.compare(snapshot));
            match why_not_to_load(server, &found, (&facts, &aux), newer)? {
                Some(why) => passed = Some((found, why)),
                None => {
                    if let Some(primary) = &facts.notes.superseded_by {
                        role::resume_following(server, primary);
                    }
                    let bytes = found.parts.iter().flat_map(fs::metadata).map(|it| it.len()).sum();
                    tracing::info!("loading {} ({bytes} bytes)", found.path.display());
                    server.engine.keyspace.hold_removals(true);
                    snapshots.begin_loading(bytes);
                    snapshots.adopt_holdings(&aux);
                    let twin = snapshot.filter(|_| newer == Newer::Neither).map(|it| it.aux);
                    found.manifest.iter_mut().for_each(|it| it.notes = facts.notes.clone());
                    return Ok(Self(Plan::Log { found, twin }));
                }
            }
        }
        let loading =
            snapshots.start_loading(was_locked, move |code| adopt_library(server, code))?;
        if is_on && loading.is_none() {
            snapshots.begin_loading(0);
        }
        Ok(Self(Plan::Snapshot { loading, passed }))
    }

    pub fn is_empty(&self) -> bool {
        matches!(self.0, Plan::Snapshot { loading: None, .. })
    }

    /// Waits for the load, and then lets clients in.
    pub async fn finish(self, server: &'static Server) -> io::Result<()> {
        let snapshots = &server.snapshots;
        match self.0 {
            Plan::Log { found, twin } => on_a_thread(move || resume(server, found, twin)).await?,
            Plan::Snapshot { mut loading, passed } => {
                if let Some(loading) = &mut loading {
                    snapshots.await_load(loading).await?;
                }
                if let Some((found, why)) = passed {
                    set_aside(server, &found, &why)?;
                }
                // The next start would take an empty base for its data, and empty the replicas.
                let is_emptied = server.replication.following.status().emptied_until.is_some();
                if server.journal.status().is_on && is_emptied {
                    change(server, |files| files.is_promised = true);
                } else if server.journal.status().is_on {
                    on_a_thread(|| rewrite_now(server)).await?;
                }
                loading.map_or(Ok(()), |loading| snapshots.use_up(loading))?;
            }
        }
        snapshots.end_loading();
        Ok(())
    }
}

/// A stop does not wait for it.
async fn on_a_thread(work: impl FnOnce() -> io::Result<()> + Send + 'static) -> io::Result<()> {
    let (done, outcome) = oneshot::channel();
    let thread = std::thread::Builder::new().name("load".into()).stack_size(STACK_BYTES);
    thread.spawn(|| _ = done.send(work()))?;
    outcome.await.expect("a panic ends the process")
}

fn cannot_load(path: &Path, cause: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("cannot load {}: {cause}", path.display()))
}

fn is_rdb(file: &File) -> bool {
    let mut head = [0; 5];
    file.read_exact_at(&mut head, 0).is_ok() && matches!(&head, b"REDIS" | b"VALKE")
}

/// Also gives what its base says about the server that wrote it.
fn examine(found: &Found, single_file: &Path) -> io::Result<(LogFacts, Aux)> {
    let (mut modified, mut last_bytes) = (UNIX_EPOCH, 0);
    for path in &found.parts {
        let metadata = fs::metadata(path).map_err(|error| cannot_load(path, error))?;
        (modified, last_bytes) = (modified.max(metadata.modified()?), metadata.len());
    }
    if fs::metadata(single_file)
        .is_ok_and(|it| it.is_file() && it.modified().is_ok_and(|at| at > modified))
    {
        return Err(unclear(&found.path, single_file));
    }
    let first = &found.parts[0];
    let file = File::open(first).map_err(|error| cannot_load(first, error))?;
    let aux = match is_rdb(&file) {
        true => Source::open(file, LoadOptions::HEAD).map_err(|it| cannot_load(first, it))?.aux,
        false => commands::read_aux(&file)?,
    };
    let manifest = found.manifest.clone().unwrap_or_default();
    let notes = match manifest.notes.closed {
        // Valkey, for one, appends to a log and leaves its manifest as it is.
        Some((_, bytes)) if last_bytes > bytes => Notes::default(),
        Some((closing, bytes)) if last_bytes < bytes && closing != Closing::TurnedOff => {
            Notes { covers: None, closed: None, ..manifest.notes.clone() }
        }
        _ => manifest.notes.clone(),
    };
    let end = (manifest.last_increment(), last_bytes);
    Ok((LogFacts { notes, end, began: marks::second(&aux), modified }, aux))
}

fn unclear(log: &Path, other: &Path) -> io::Error {
    let (log, other) = (log.display(), other.display());
    io::Error::other(format!(
        "cannot tell whether {log} or {other} has the newer data. Move away the one that is not to \
         be loaded; for a manifest, move its whole folder"
    ))
}

/// `None` if the log is to be loaded.
fn why_not_to_load(
    server: &Server,
    found: &Found,
    (facts, aux): (&LogFacts, &Aux),
    newer: Newer,
) -> io::Result<Option<String>> {
    let (settings, snapshot) = (server.settings(), &server.snapshots.folder.file);
    let (is_on, was_turned_off) =
        (settings.journal.is_on, facts.closing() == Some(Closing::TurnedOff));
    if let Some(origin) = server.snapshots.foreign_origin(aux) {
        return Ok(Some(format!("it was written {origin}")));
    }
    // A cluster node may have given up slots since, and then has set its snapshot aside too.
    let loads_old_states =
        settings.snapshots.save != Save::OnStop && !server.engine.keyspace.is_clustered();
    match newer {
        Newer::Snapshot => Ok(Some(format!("{} is newer", snapshot.display()))),
        _ if was_turned_off && !(is_on && loads_old_states) => {
            Ok(Some("the server went on after it was turned off".into()))
        }
        Newer::Unclear => Err(unclear(&found.path, snapshot)),
        _ if is_on => Ok(None),
        Newer::Neither | Newer::AsSet => {
            Ok(Some(format!("appendonly is off, and {} has the same keys", snapshot.display())))
        }
        Newer::Log => Err(io::Error::other(format!(
            "appendonly is off, but {} has data that is not in {}. Start with appendonly yes, and \
             turn it off with CONFIG SET; or move the append-only file away to do without it",
            found.path.display(),
            snapshot.display()
        ))),
    }
}

fn set_aside(server: &Server, found: &Found, why: &str) -> io::Result<()> {
    let (mut folder, path) = (server.journal.folder.lock(), found.path.display());
    match folder.set_aside(found) {
        Ok(kept) => tracing::warn!("{path} is not loaded: {why}. It is kept in {}", kept.display()),
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::ReadOnlyFilesystem | ErrorKind::PermissionDenied
            ) =>
        {
            tracing::warn!("{path} is not loaded: {why}. It cannot be moved away: {error}");
        }
        Err(error) => return Err(folder.cannot("set aside", error)),
    }
    Ok(())
}

/// Loads the log, and goes on with it.
fn resume(server: &'static Server, found: Found, twin: Option<Aux>) -> io::Result<()> {
    let (journal, snapshots, keyspace) =
        (&server.journal, &server.snapshots, &server.engine.keyspace);
    let (mut worker, mut bytes) = (Worker::new(Arc::clone(&server.engine)), 0);
    for path in &found.parts {
        bytes += load_part(server, &mut worker, path, Some(path) == found.parts.last())?;
    }
    let census = keyspace.census();
    snapshots.load.keys.store(census.shards.iter().map(|shard| shard.keys()).sum(), Relaxed);
    crate::figures::reset_statistics(server, &census);
    if twin.is_some_and(|aux| snapshots.rejoin_history(&aux)) {
        server.replication.primary.keep_backlog();
    }
    match found.manifest {
        None => rewrite_now(server)?,
        Some(manifest) => {
            let mut folder = journal.folder.lock();
            let opened = folder.retire_single_file().and_then(|()| {
                let file = folder.resume(manifest, snapshots.fingerprint())?;
                file.metadata().map(|metadata| (file, metadata.len()))
            });
            snapshots.name_log(folder.place());
            change(server, |files| match opened {
                Ok((file, len)) => {
                    let tail = Tail::new(
                        keyspace,
                        (file, len),
                        journal.new_reader(),
                        keyspace.log().mark(),
                    );
                    files.go_on_in(tail, bytes - len);
                }
                // The disk may be full, which need not keep the keys from being read.
                Err(error) => (files.is_promised, files.failure) = (true, Some(error.to_string())),
            });
            journal.status().base_bytes =
                found.parts.first().and_then(|it| fs::metadata(it).ok()).map_or(0, |it| it.len());
        }
    }
    snapshots.outdate_file()?;
    keyspace.hold_removals(server.replication.lineage.is_replica());
    Ok(())
}

/// Gives its length afterwards.
fn load_part(
    server: &'static Server,
    worker: &mut Worker,
    path: &Path,
    is_last: bool,
) -> io::Result<u64> {
    let file = File::open(path).map_err(|error| cannot_load(path, error))?;
    let (len, progress) = (file.metadata()?.len(), &server.snapshots.load.bytes);
    let before = progress.load(Relaxed);
    if is_rdb(&file) {
        let loaded =
            server.snapshots.load_base(file.try_clone()?, |code| adopt_library(server, code));
        loaded.map_err(|error| cannot_load(path, error))?;
    }
    // In Redis 6's file, commands follow the snapshot.
    let start = progress.load(Relaxed) - before;
    let Err(Flaw { offset, sound_bytes, cause }) = replay(server, worker, (&file, len), start)
    else {
        return Ok(len);
    };
    let (settings, lost) = (&server.settings().journal, len - sound_bytes);
    let (may_cut, cause) = match cause {
        Cause::Torn if is_last && !settings.cuts_torn_tail => {
            (false, "it ends in the middle of a write; aof-load-truncated yes cuts that off".into())
        }
        Cause::Torn => (true, "it ends in the middle of a write".into()),
        Cause::Damaged(cause) => (lost <= settings.damaged_tail_bytes_max as u64, cause),
        Cause::Other(cause) => (false, cause),
    };
    if !(may_cut && is_last) {
        return Err(cannot_load(path, format_args!("at offset {offset}: {cause}")));
    }
    let file = File::options().write(true).open(path).map_err(|error| cannot_load(path, error))?;
    file.set_len(sound_bytes).and_then(|()| file.sync_all()).map_err(|it| cannot_load(path, it))?;
    tracing::warn!(
        "cut off the last {lost} bytes of {}, from offset {sound_bytes}: {cause}",
        path.display()
    );
    Ok(sound_bytes)
}
