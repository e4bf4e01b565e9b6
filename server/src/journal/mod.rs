//! The append-only file: one more reader of the engine's log of effects, in Redis's layout.
//!
//! ```text
//! oversight  which commands must wait for the file; `connection/hold` then keeps their replies back
//! rounds     lets one write and one sync serve all who wait
//! writing    the thread that writes, and the one that syncs; `files`, `tail` and `sieve` are theirs
//! rewriting  starts afresh from a snapshot
//! folder     the names on the disk, and the `manifest` that lists them
//! starting   loads the log or the snapshot, whichever `age` finds newer; `replay` runs the commands
//! ```
//!
//! No worker touches the disk or waits for it. A client whose replies are held runs nothing more, so
//! what waits in memory is a turn of each writer, and past a limit further writes wait unstarted.
//! Messages to subscribers and the stream to replicas are never held.
//!
//! Locks are taken in this order: `folder`, `syncing`, `files`, `status`. The first three are held
//! across the disk's delays, and so never by a worker.

mod age;
pub mod commands;
pub mod conditions;
pub mod debt;
pub mod figures;
mod files;
mod folder;
mod lanes;
pub mod manifest;
pub mod oversight;
pub mod replay;
mod requests;
pub mod rewriting;
pub mod rounds;
pub mod settings;
mod sieve;
pub mod starting;
mod tail;
pub mod writing;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::thread::Thread;
use std::time::{Duration, Instant};

use ebbcache_engine::dispatch::Engine;
use ebbcache_engine::error::CommandError;
use ebbcache_engine::keyspace::Reader;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use crate::client::{ClientFlags, Roster};
use crate::settings::CurrentSettings;
use files::Files;
use folder::Folder;
use rounds::Rounds;

/// Writes wait once the file is behind by this fraction of the process's memory, within bounds.
const BEHIND_DIVISOR: usize = 64;
const BEHIND_BOUNDS: (usize, usize) = (1 << 20, 32 << 20);
/// Expiry cannot be made to wait. Past this fraction a reader is lost, and a rewrite follows.
const LOST_DIVISOR: usize = 6;

pub struct Journal {
    engine: Arc<Engine>,
    settings: Arc<CurrentSettings>,
    clients: Arc<Roster>,
    pub rounds: Rounds,
    folder: Mutex<Folder>,
    /// Of two syncs of one file at once, only one would hear of an error.
    syncing: Mutex<()>,
    files: Mutex<Files>,
    status: Mutex<Status>,
    /// The log's offset up to which the writer has read.
    taken: AtomicU64,
    is_behind: AtomicBool,
    /// Whether the status has a failure.
    is_failing: AtomicBool,
    wants_sync: AtomicBool,
    syncer: OnceLock<Thread>,
    /// Told when there may be a rewrite to start.
    due: Notify,
}

#[derive(Default)]
pub struct Status {
    /// Follows the setting.
    pub is_on: bool,
    /// From a turning off until the writer has closed the file, even if it is on again by then.
    must_close: bool,
    /// Whether changes are going to a file that a start would load.
    pub is_current: bool,
    /// Why writes are refused.
    pub failure: Option<String>,
    pub bytes: u64,
    /// After the last rewrite, or at the start.
    pub base_bytes: u64,
    pub unwritten_bytes: usize,
    pub is_syncing: bool,
    pub syncs: u64,
    /// How often replies have waited for a sync under `everysec`.
    pub delayed_syncs: u64,
    pub is_rewrite_asked: bool,
    pub rewriting_since: Option<Instant>,
    pub last_rewrite: Option<Duration>,
    pub rewrites: u64,
    pub consecutive_failures: u32,
    rewrite_failed_at: Option<Instant>,
}

impl Status {
    fn stays_open(&self) -> bool {
        self.is_on && !self.must_close
    }

    /// Whether a rewrite is to begin as soon as it can.
    pub fn is_rewrite_scheduled(&self) -> bool {
        self.is_rewrite_asked || (self.is_on && !self.is_current && self.rewriting_since.is_none())
    }
}

impl Journal {
    pub fn new(
        engine: &Arc<Engine>,
        settings: &Arc<CurrentSettings>,
        clients: &Arc<Roster>,
    ) -> Self {
        let journal = Self {
            engine: Arc::clone(engine),
            settings: Arc::clone(settings),
            clients: Arc::clone(clients),
            rounds: Rounds::default(),
            folder: Mutex::new(Folder::new(&settings.get())),
            syncing: Mutex::default(),
            files: Mutex::default(),
            status: Mutex::default(),
            taken: AtomicU64::new(0),
            is_behind: AtomicBool::new(false),
            is_failing: AtomicBool::new(false),
            wants_sync: AtomicBool::new(false),
            syncer: OnceLock::new(),
            due: Notify::new(),
        };
        journal.follow_settings();
        journal
    }

    pub fn status(&self) -> MutexGuard<'_, Status> {
        self.status.lock()
    }

    /// Turning it off is finished by the writer.
    pub fn follow_settings(&self) {
        let mut status = self.status();
        let was_on = std::mem::replace(&mut status.is_on, self.settings.get().journal.is_on);
        if was_on && !status.is_on {
            (status.must_close, status.is_current) = (true, false);
        }
        if status.is_on {
            self.watch_clients(true);
            self.due.notify_one();
        }
        self.rounds.wake_writer();
    }

    fn watch_clients(&self, on: bool) {
        self.engine.keyspace.unconfirmed().watch(on);
        self.clients.set_on_all(ClientFlags::JOURNALED, on);
    }

    /// Whether a power loss would spare the log up to `offset`, as far as there is a file. If not,
    /// a sync follows at once.
    pub fn holds(&self, offset: u64) -> bool {
        let is_held = !self.status().is_on || self.engine.keyspace.log().is_synced_to(offset);
        if !is_held {
            self.wants_sync.store(true, Relaxed);
            self.syncer.get().into_iter().for_each(Thread::unpark);
        }
        is_held
    }

    /// For keys that have changed outside the log. Further writes wait for the rewrite.
    pub fn begin_anew(&self) {
        if self.status().is_on {
            let log = self.engine.keyspace.log();
            log.restart_at(log.end());
            self.status().is_rewrite_asked = true;
            self.due.notify_one();
        }
    }

    pub fn refusal(&self) -> Option<CommandError> {
        let refusal = |cause| format!("MISCONF Errors writing to the AOF file: {cause}");
        self.status().failure.as_ref().map(|cause| CommandError::text(refusal(cause)))
    }

    /// Follows whatever has added to the log. Says whether more had better wait for the writer.
    pub fn review_lag(&self) -> bool {
        let lag = self.engine.keyspace.log().end().offset.saturating_sub(self.taken.load(Relaxed));
        if lag <= self.lag_max() as u64 {
            return false;
        }
        let mut status = self.status();
        if status.is_on {
            self.is_behind.store(true, Relaxed);
            status.unwritten_bytes = lag as usize;
            self.rounds.wake_writer();
        }
        status.is_on
    }

    fn lag_max(&self) -> usize {
        (self.engine.keyspace.capacity() / BEHIND_DIVISOR).clamp(BEHIND_BOUNDS.0, BEHIND_BOUNDS.1)
    }

    fn new_reader(&self) -> Reader {
        let keyspace = &self.engine.keyspace;
        keyspace.log().reader((keyspace.capacity() / LOST_DIVISOR) as u64)
    }
}
