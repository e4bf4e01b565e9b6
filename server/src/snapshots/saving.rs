//! Runs one snapshot at a time, on threads of its own, and starts those that save points call for.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use ebbcache_engine::keyspace::{Cut, Position, Sweep};
use ebbcache_engine::snapshot::{self, FieldTtls, SaveOptions, SaveProgress};

use super::Snapshots;
use super::folder::{DRAFT, EMPTY_DRAFT, nameless_file};
use super::marks::LogPlace;
use super::settings::Save;
use super::unix_seconds;
use crate::replication::lineage::{History, Id};

/// A snapshot that gets nowhere for this long is given up, so that its writers wait no longer.
pub(super) const STALL_TIMEOUT: Duration = Duration::from_secs(10);
/// Save points leave this long after a failure.
const RETRY_DELAY: Duration = Duration::from_secs(5);
const TICK: Duration = Duration::from_millis(100);
const TICKS_PER_LOG_LINE: u64 = 10;
pub(super) const POLL_PERIOD: Duration = Duration::from_millis(1);

#[derive(Clone, Debug, PartialEq)]
pub enum Purpose {
    /// For the snapshot file.
    Save,
    /// Likewise, and no write follows it. See `marks` for the value.
    Stop { load_once_by: Option<String> },
    /// For `redis-cli --rdb`.
    Backup,
    /// For replicas, with field TTLs in the form that they read.
    Replica(FieldTtls),
    /// For the append-only file.
    Base,
}

/// A snapshot in a file without a name.
pub struct Taken {
    pub file: File,
    pub position: Position,
    /// Of the history that `position` is in, if replicas can know it.
    pub id: Option<Id>,
}

pub struct Job {
    pub(super) purpose: Purpose,
    pub started: Instant,
    pub progress: SaveProgress,
    /// Set by the cut: the keys that there were, and the count of changes.
    pub at_cut: OnceLock<(usize, u64)>,
    /// Likewise: where the log of effects stood.
    place: OnceLock<(Option<Id>, Position)>,
    /// How far the append-only file was synced before the cut.
    log: Option<LogPlace>,
    given_up: OnceLock<(ErrorKind, &'static str)>,
}

impl Job {
    /// Whether it is a rewrite of the append-only file, which clients do not know as a snapshot.
    pub fn is_base(&self) -> bool {
        self.purpose == Purpose::Base
    }

    pub(super) fn check(&self) -> io::Result<()> {
        self.given_up.get().map_or(Ok(()), |&(kind, why)| Err(io::Error::new(kind, why)))
    }
}

impl Snapshots {
    /// `None` if a snapshot is under way, or the server is stopping.
    pub fn begin_job(&self, purpose: Purpose) -> Option<Arc<Job>> {
        let mut status = self.status();
        let is_late =
            status.stop.is_some() && !matches!(purpose, Purpose::Stop { .. } | Purpose::Base);
        if status.job.is_some() || is_late {
            return None;
        }
        status.is_scheduled &= purpose != Purpose::Save;
        let (started, progress) = (Instant::now(), SaveProgress::default());
        let job = Job {
            purpose,
            started,
            progress,
            at_cut: OnceLock::new(),
            place: OnceLock::new(),
            log: status.log.clone(),
            given_up: OnceLock::new(),
        };
        Some(Arc::clone(status.job.insert(Arc::new(job))))
    }

    /// Gives up the snapshot under way, if it is `chosen`. That is no failure.
    pub(super) fn cancel_job(&self, why: &'static str, chosen: impl FnOnce(&Purpose) -> bool) {
        if let Some(job) = self.status().job.as_ref().filter(|it| chosen(&it.purpose)) {
            job.given_up.get_or_init(|| (ErrorKind::Interrupted, why));
            self.engine.keyspace.sweeper().abandon();
        }
    }

    /// Saves the file from `cut`, whose shards are still held, or from one of its own. Then calls
    /// `done` with whether it did.
    pub fn save_in_background(
        &'static self,
        job: Arc<Job>,
        cut: Option<Cut>,
        done: impl FnOnce(bool) + Send + 'static,
    ) {
        if let Some(cut) = &cut {
            self.freshness.watch_cut();
            self.note_cut(&job, cut, &self.lineage.history());
        }
        self.in_background(move || done(self.save(&job, cut.as_ref()).is_ok()));
    }

    /// `before` is the history from before the cut. If it has changed since, the cut may be in either.
    fn note_cut(&self, job: &Job, cut: &Cut, before: &History) {
        let is_known = before.is_shared && *before == self.lineage.history();
        job.place.get_or_init(|| (is_known.then(|| before.id.clone()), cut.position));
        job.at_cut.get_or_init(|| (cut.sizes.values().map(|size| size.0).sum(), self.changes()));
    }

    pub(super) fn save(&self, job: &Job, cut: Option<&Cut>) -> io::Result<()> {
        let folder = &self.folder;
        let draft = folder.draft(DRAFT);
        let written = self.write(job, cut, draft.as_ref().ok().map(|draft| &draft.file));
        let saved = draft
            .and_then(|draft| written.and_then(|()| self.freshness.publish(draft, || job.check())));
        self.record(&saved, job.started, job.at_cut.get().map_or(0, |&(_, changes)| changes));
        if let (Ok(()), Some((keys, _))) = (&saved, job.at_cut.get()) {
            let (file, seconds) = (folder.file.display(), job.started.elapsed().as_secs_f64());
            tracing::info!("saved {keys} keys to {file} in {seconds:.3} seconds");
        }
        self.status().job = None;
        saved
    }

    /// Takes a snapshot that is not for the snapshot file, once no other is under way.
    pub fn take_apart(&self, purpose: Purpose) -> io::Result<Taken> {
        let job = loop {
            match self.begin_job(purpose.clone()) {
                Some(job) => break job,
                None if self.status().stop.is_some() => {
                    return Err(io::Error::other("the server is stopping"));
                }
                None => std::thread::sleep(10 * POLL_PERIOD),
            }
        };
        let file = nameless_file(self.folder.path());
        let written = self.write(&job, None, file.as_ref().ok());
        self.status().job = None;
        let file = file.and_then(|file| written.map(|()| file))?;
        let (id, position) = job.place.get().cloned().expect("a file that was written had a cut");
        Ok(Taken { file, position, id })
    }

    /// Ends the cut whatever happens. Without a file, that is all that it does.
    pub(super) fn write(
        &self,
        job: &Job,
        cut: Option<&Cut>,
        file: Option<&File>,
    ) -> io::Result<()> {
        let keyspace = &self.engine.keyspace;
        let Some(file) = file else {
            cut.iter().for_each(|_| snapshot::discard(keyspace));
            return Ok(());
        };
        let cut = cut.cloned().map_or_else(|| self.await_cut(job), Ok)?;
        if job.check().is_err() {
            keyspace.sweeper().abandon();
        }
        let written = snapshot::save(
            keyspace,
            &cut,
            &self.options(&job.purpose, job.place.get(), job.log.as_ref()),
            file,
            &job.progress,
        );
        job.check().and(written)
    }

    pub(super) fn await_cut(&self, job: &Job) -> io::Result<Cut> {
        let is_last = matches!(job.purpose, Purpose::Stop { .. });
        let mut request = self.engine.keyspace.sweeper().request_cut(is_last);
        loop {
            job.check()?;
            if job.purpose == Purpose::Save {
                self.freshness.watch_cut();
            }
            let history = self.lineage.history();
            if let Some(cut) = request.try_cut() {
                // No write follows the last cut, and one just before it must not count.
                if is_last {
                    self.freshness.watch_cut();
                }
                self.note_cut(job, &cut, &history);
                return Ok(cut);
            }
            std::thread::sleep(POLL_PERIOD);
        }
    }

    fn options(
        &self,
        purpose: &Purpose,
        place: Option<&(Option<Id>, Position)>,
        log: Option<&LogPlace>,
    ) -> SaveOptions {
        let (settings, folder) = (self.settings.get(), self.folder.path().to_owned());
        let field_ttls = match *purpose {
            Purpose::Replica(form) => form,
            Purpose::Base if settings.snapshots.field_ttls == FieldTtls::ExpireKey => {
                FieldTtls::Redis
            }
            _ => settings.snapshots.field_ttls,
        };
        // The log can go on only from a file that has the keys exactly, expired ones too.
        let is_exact = *purpose != Purpose::Backup && field_ttls != FieldTtls::ExpireKey;
        let is_base = *purpose == Purpose::Base;
        let place =
            place.filter(|_| is_exact && !is_base).and_then(|(id, at)| Some((id.as_ref()?, *at)));
        let log = log.filter(|_| matches!(purpose, Purpose::Save | Purpose::Stop { .. }));
        let load_once_by = match purpose {
            Purpose::Stop { load_once_by } => load_once_by.as_deref(),
            _ => None,
        };
        SaveOptions {
            keeps_expired: is_base || place.is_some(),
            spare_file: Box::new(move || nameless_file(&folder)),
            threads: settings.threads,
            compression: settings.engine.rdb_compression,
            checksum: settings.snapshots.checksum,
            writes_back: !is_base || settings.journal.writes_base_back,
            field_ttls,
            aux: self.marks(load_once_by, place, log),
        }
    }

    fn record(&self, saved: &io::Result<()>, started: Instant, changes: u64) {
        let (mut status, file) = (self.status(), self.folder.file.display());
        match saved {
            Ok(()) => {
                (status.saved_at, status.saved_changes) = (unix_seconds(), changes);
                (status.saves, status.consecutive_failures) = (status.saves + 1, 0);
                (status.last_duration, status.failed_at) = (Some(started.elapsed()), None);
            }
            Err(error) if error.kind() == ErrorKind::Interrupted => {
                tracing::info!("the save was cancelled: {error}");
            }
            Err(error) => {
                tracing::error!("cannot save {file}: {error}");
                status.failures += 1;
                status.consecutive_failures += 1;
                status.failed_at = Some(Instant::now());
            }
        }
        drop(status);
        self.stop_writes_if_unsaved();
    }

    /// For `FLUSHALL`, which holds every shard: what it has removed must not come back in a crash.
    pub fn save_empty(&self) {
        let (folder, save) = (&self.folder, &self.settings.get().snapshots.save);
        if *save == Save::Never {
            return;
        }
        self.cancel_job("FLUSHALL came first", |purpose| *purpose == Purpose::Save);
        if *save == Save::OnStop && !folder.has_file_of_its_own() {
            return;
        }
        let (started, log) = (Instant::now(), self.status().log.clone());
        self.freshness.watch_cut();
        let saved = folder.draft(EMPTY_DRAFT).and_then(|draft| {
            snapshot::save_empty(
                &self.engine.keyspace,
                &self.options(&Purpose::Save, None, log.as_ref()),
                &draft.file,
            )?;
            self.freshness.publish(draft, || Ok(()))
        });
        self.record(&saved, started, self.changes());
        // A full disk has room for a rename.
        if saved.is_err()
            && folder.has_file_of_its_own()
            && let Err(error) = folder.set_aside()
        {
            tracing::error!("{} still holds the flushed keys: {error}", folder.file.display());
        }
    }

    /// Runs for ever: starts the saves that are due, and gives up one that has stalled.
    pub async fn tend(&'static self) {
        let mut last_advance = (Instant::now(), None);
        for tick in 1.. {
            tokio::time::sleep(TICK).await;
            if tick % TICKS_PER_LOG_LINE == 0 {
                self.log_load_progress();
            }
            let job = self.status().job.clone();
            let reached = job.map(|job| (job.started, job.progress.steps.load(Relaxed)));
            if reached != last_advance.1 {
                last_advance = (Instant::now(), reached);
            } else if last_advance.0.elapsed() > STALL_TIMEOUT {
                self.give_up_stalled_job(reached.map(|(started, _)| started));
            }
            if self.is_save_due()
                && let Some(job) = self.begin_job(Purpose::Save)
            {
                self.save_in_background(job, None, |_| {});
            }
        }
    }

    fn give_up_stalled_job(&self, started: Option<Instant>) {
        let (status, keyspace) = (self.status(), &self.engine.keyspace);
        let Some(job) = status.job.as_ref().filter(|job| Some(job.started) == started) else {
            return;
        };
        // Once its keys are written, or if it is the last, it holds up nobody.
        let is_last = matches!(job.purpose, Purpose::Stop { .. }) && job.at_cut.get().is_some();
        if is_last || job.progress.is_swept.load(Relaxed) {
            return;
        }
        let why = "a script or the disk held it up for 10 seconds";
        job.given_up.get_or_init(|| (ErrorKind::TimedOut, why));
        keyspace.sweeper().abandon();
        // Its own threads may be stuck, and what is kept for it takes up memory.
        while keyspace.sweeper().sweep(&mut Vec::new()) == Sweep::Advanced {}
    }

    fn is_save_due(&self) -> bool {
        let (settings, status) = (self.settings.get(), self.status());
        let Save::Points(points) = &settings.snapshots.save else { return status.is_scheduled };
        let age = unix_seconds().saturating_sub(status.saved_at);
        let fewest = points.iter().filter(|point| age > point.0).map(|point| point.1).min();
        let may_try = status.loading.is_none()
            && status.failed_at.is_none_or(|failed_at| failed_at.elapsed() > RETRY_DELAY);
        let has_enough = |fewest| self.changes().saturating_sub(status.saved_changes) >= fewest;
        status.is_scheduled || (may_try && fewest.is_some_and(has_enough))
    }
}
