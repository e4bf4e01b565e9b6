//! Start-up: takes the folder, decides whether the file is to be loaded, and loads it.
//!
//! Nothing in the folder changes until the load has succeeded, so a crash or a stop in the middle
//! leaves the file to the next start.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use ebbcache_engine::keyspace::Position;
use ebbcache_engine::snapshot::{Aux, LoadError, LoadOptions, Source};
use ebbcache_engine::stats::Count;
use tokio::sync::oneshot;

use super::Snapshots;
use super::folder::FileId;
use super::marks;
use super::settings::Save;
use crate::client::ClientFlags;
use crate::phrases::span_as_text;
use crate::replication::lineage::new_id;

/// A load that runs on threads of its own.
pub struct Loading {
    outcome: oneshot::Receiver<Result<Vec<LoadError>, LoadError>>,
    file: FileId,
    /// Whether the file is a clean stop's.
    once: bool,
}

impl Snapshots {
    /// Starts to load the snapshot, if there is one to load. It follows `claim_folder`, before
    /// which the folder `was_locked` or not. `adopt` is given the code of each function library.
    pub fn start_loading(
        &'static self,
        was_locked: bool,
        adopt: impl Fn(&[u8]) -> Result<(), String> + Send + 'static,
    ) -> io::Result<Option<Loading>> {
        let file = match File::open(&self.folder.file) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                self.explain_absence(was_locked);
                return Ok(None);
            }
            opened => opened.map_err(|error| self.cannot_load(error))?,
        };
        let (settings, metadata) = (self.settings.get(), file.metadata()?);
        let (id, bytes) = (FileId::of(&metadata), metadata.len());
        let options = LoadOptions {
            threads: settings.threads,
            checksum: settings.snapshots.checksum,
            partial: settings.snapshots.load_partial,
        };
        let mut source = Source::open(file, options).map_err(|error| self.cannot_load(error))?;
        if !self.is_to_load(id, &source.aux)? || !self.keep_if_from_here(&source.aux)? {
            return Ok(None);
        }
        let saved_at = marks::saved_at(&source.aux).map_or_else(|| metadata.modified(), Ok)?;
        let age = span_as_text(saved_at.elapsed().unwrap_or_default());
        tracing::info!("loading {} ({bytes} bytes), saved {age} ago", self.folder.file.display());
        source.keeps_expired = self.rejoin_history(&source.aux);
        self.begin_loading(bytes);
        let (once, (done, outcome)) =
            (marks::load_once_by(&source.aux).is_some(), oneshot::channel());
        self.in_background(move || {
            let loaded = source.load(&self.engine, &self.load);
            _ = done.send(loaded.and_then(|faults| self.adopt_libraries(adopt, faults)));
        });
        Ok(Some(Loading { outcome, file: id, once }))
    }

    /// Until `end_loading`, clients get `LOADING`.
    pub fn begin_loading(&self, bytes: u64) {
        self.status().loading = Some((Instant::now(), bytes));
        self.clients.set_on_all(ClientFlags::LOADING, true);
    }

    /// Has the log go on from where the file was saved, so that neither side of a link needs a full
    /// copy after a restart. Says whether it does.
    pub fn rejoin_history(&self, aux: &Aux) -> bool {
        let (log, is_replica) = (self.engine.keyspace.log(), self.lineage.is_replica());
        let is_wanted = is_replica || marks::is_from_ebbcache(aux);
        let Some((id, position)) = marks::position(aux).filter(|_| is_wanted) else { return false };
        self.lineage.adopt(id);
        log.restart_at(Position { database: position.database.filter(|_| is_replica), ..position });
        // Keys that expire during the load are changes too.
        log.keep_backlog(Some(self.settings.get().replication.backlog_bytes));
        if !is_replica {
            // It may have gone further under the old id before it stopped.
            self.lineage.branch(new_id(), position.offset);
        }
        true
    }

    /// Adds to the faults that were passed over.
    fn adopt_libraries(
        &self,
        adopt: impl Fn(&[u8]) -> Result<(), String>,
        mut faults: Vec<LoadError>,
    ) -> Result<Vec<LoadError>, LoadError> {
        let libraries = std::mem::take(&mut *self.load.libraries.lock());
        for fault in libraries.iter().filter_map(|code| adopt(code).err().map(LoadError::Library)) {
            if !self.settings.get().snapshots.load_partial {
                return Err(fault);
            }
            faults.push(fault);
        }
        Ok(faults)
    }

    pub fn claim_folder(&self) -> io::Result<()> {
        let (folder, save) = (&self.folder, &self.settings.get().snapshots.save);
        if *save == Save::Never || folder.claim().is_ok() {
            return Ok(());
        }
        // The holder sees the note, or this sees that it has begun to stop. So it never saves keys
        // that this server, running beside it, would outdate.
        if *save == Save::OnStop {
            folder.note(&self.address());
        }
        folder.await_predecessor();
        let Err(error) = folder.claim() else { return Ok(()) };
        let cause = format!("cannot write {}: {error}", folder.file.display());
        if *save != Save::OnStop {
            return Err(io::Error::other(format!("save points are set, but the server {cause}")));
        }
        tracing::warn!("running without snapshots, so a restart will be empty: {cause}");
        self.status().is_off = true;
        Ok(())
    }

    /// An error stops start-up.
    fn is_to_load(&self, file: FileId, aux: &Aux) -> io::Result<bool> {
        match marks::load_once_by(aux) {
            Some(owner) => self.may_load_clean_stop(owner),
            None if self.settings.get().snapshots.save == Save::OnStop => self.is_fresh(file),
            None => Ok(true),
        }
    }

    /// Whether no write has passed the file, and this server can record it when one does.
    fn is_fresh(&self, file: FileId) -> io::Result<bool> {
        let (folder, path) = (&self.folder, self.folder.file.display());
        if let Err(error) = folder.claim_patiently() {
            tracing::warn!(
                "starting empty: {path} could not be marked as stale after a write: {error}. \
                 To load it at every start, set save \"\""
            );
            return Ok(false);
        }
        if !folder.is_stale(file)? {
            return Ok(true);
        }
        let kept = folder.keep_unloaded()?;
        folder.remove_markers_except(None);
        tracing::warn!(
            "starting empty: keys were written after {path} was saved. It is kept as {}. To load \
             it all the same, stop the server, rename it back and start again",
            kept.display()
        );
        Ok(false)
    }

    fn may_load_clean_stop(&self, owner: &[u8]) -> io::Result<bool> {
        let folder = &self.folder;
        let obstacle = if owner.is_empty() || owner == self.address().as_bytes() {
            let obstacle = folder.claim_patiently().err();
            if obstacle.is_some() {
                // Otherwise a later start would load what this server is about to outdate.
                let about =
                    |error| format!("it can be neither set aside nor marked as used: {error}");
                folder.void().map_err(|error| self.cannot_load(about(error)))?;
            }
            obstacle.map(|error| format!("it could not be set aside: {error}"))
        } else {
            folder.release();
            Some("it is another server's; give each its own dir or dbfilename".into())
        };
        let mut status = self.status();
        (status.shares_folder, status.is_off) = (!owner.is_empty(), obstacle.is_some());
        let Some(obstacle) = obstacle else {
            if folder.is_void()? {
                tracing::warn!(
                    "starting empty: a server has run since {} was saved",
                    folder.file.display()
                );
                return folder.set_aside().map(|()| false);
            }
            return Ok(true);
        };
        tracing::warn!(
            "starting empty and without snapshots: {}: {obstacle}",
            folder.file.display()
        );
        Ok(false)
    }

    pub(super) fn cannot_load(&self, cause: impl std::fmt::Display) -> io::Error {
        io::Error::other(format!("cannot load {}: {cause}", self.folder.file.display()))
    }

    /// Cancelling it changes nothing.
    pub async fn await_load(&self, loading: &mut Loading) -> io::Result<()> {
        let outcome = (&mut loading.outcome).await.expect("the load answers");
        let faults = outcome.map_err(|error| {
            let remedy = ". Move the file away to start empty, or set rdb-load-partial yes";
            let remedy = if error.can_be_skipped() { remedy } else { "" };
            self.cannot_load(format_args!("{error}{remedy}"))
        })?;
        let (folder, progress) = (&self.folder, &self.load);
        for module in progress.modules.lock().iter() {
            tracing::warn!("passed over the data that module {module} keeps apart from its keys");
        }
        if !faults.is_empty() {
            faults.iter().for_each(|fault| tracing::warn!("passed over: {fault}"));
            let (keys, bytes) = (&progress.skipped_keys, &progress.skipped_bytes);
            let (keys, bytes) = (keys.load(Relaxed), bytes.load(Relaxed));
            tracing::warn!("loaded in part: {keys} keys skipped, {bytes} bytes unreadable");
            folder.mark_partly_loaded();
        }
        if !faults.is_empty() || self.engine.totals().get(Count::EvictedKeys) > 0 {
            self.lineage.forget();
        }
        Ok(())
    }

    /// Sees to it that no later start takes the file that was loaded for the latest state.
    pub fn use_up(&self, loading: Loading) -> io::Result<()> {
        if loading.once {
            let about = |error| self.cannot_load(format_args!("it cannot be set aside: {error}"));
            self.folder.set_aside().map_err(about)?;
        } else {
            self.freshness.watch_file(loading.file);
        }
        Ok(())
    }

    /// Lets clients in, if they have been kept out.
    pub fn end_loading(&self) {
        let maxmemory = self.settings.get().engine.maxmemory;
        if (1..self.engine.keyspace.used_memory()).contains(&maxmemory) {
            tracing::warn!("the keys take more than maxmemory; writes get OOM until they fit");
        }
        let (changes, mut status) = (self.changes(), self.status());
        let Some((started, _)) = status.loading.take() else { return };
        status.saved_changes = changes;
        self.clients.set_on_all(ClientFlags::LOADING, false);
        let (keys, expired) = (self.load.keys.load(Relaxed), self.load.expired.load(Relaxed));
        let seconds = started.elapsed().as_secs_f64();
        tracing::info!("loaded {keys} keys in {seconds:.3} seconds; {expired} had expired");
    }

    pub(super) fn log_load_progress(&self) {
        let Some((_, total)) = self.status().loading else { return };
        let progress = &self.load;
        let percent = progress.bytes.load(Relaxed) * 100 / total.max(1);
        tracing::info!("loading: {percent}%, {} keys", progress.keys.load(Relaxed));
    }
}
