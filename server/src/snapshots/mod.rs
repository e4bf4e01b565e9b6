//! Snapshots: when they are saved and loaded, in which file, and what clients are told meanwhile.
//!
//! The engine takes the cut and knows the format. By default a restart is exact or empty: a clean
//! stop's snapshot is loaded once and set aside, and any other is loaded only if `freshness` has seen
//! no write after it.

mod absence;
mod base;
pub mod commands;
pub mod figures;
mod folder;
mod freshness;
mod loading;
pub mod marks;
mod placement;
mod reloading;
mod saving;
pub mod settings;
mod stopping;

use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant, UNIX_EPOCH};

use ebbcache_engine::dispatch::{Call, Engine, Flags, Origin};
use ebbcache_engine::error::CommandError;
use ebbcache_engine::snapshot::LoadProgress;
use ebbcache_engine::stats::Count;
use parking_lot::{Mutex, MutexGuard};

use crate::client::{Client, ClientFlags, Roster};
use crate::replication::lineage::Lineage;
use crate::settings::CurrentSettings;
use crate::snapshots::settings::{Save, Stop};
pub use base::Sighting;
pub use folder::{Folder, nameless_file, private, remove_if_there};
use freshness::Freshness;
pub use loading::Loading;
pub use marks::LogPlace;
pub use saving::{Job, Purpose, Taken};

pub const LOADING: CommandError =
    CommandError::new("LOADING Redis is loading the dataset in memory");
const WRITES_STOPPED: CommandError = CommandError::new(
    "MISCONF Redis is configured to save RDB snapshots, but it's currently unable to persist to \
     disk. Commands that may modify the data set are disabled, because this instance is \
     configured to report errors during writes if RDB snapshotting fails \
     (stop-writes-on-bgsave-error option). Please check the Redis logs for details about the RDB \
     error.",
);

pub struct Snapshots {
    engine: Arc<Engine>,
    settings: Arc<CurrentSettings>,
    clients: Arc<Roster>,
    lineage: Arc<Lineage>,
    pub folder: Arc<Folder>,
    pub freshness: Freshness,
    pub load: LoadProgress,
    status: Mutex<Status>,
    /// To a thread that is there from the start, since a cut must find someone to sweep it.
    background: Sender<Box<dyn FnOnce() + Send>>,
}

#[derive(Default)]
pub struct Status {
    /// While the file is being loaded: when that began, and its size.
    pub loading: Option<(Instant, u64)>,
    pub job: Option<Arc<Job>>,
    /// A save was asked for when it could not begin.
    pub is_scheduled: bool,
    /// The UNIX second of the last save, or of the start.
    pub saved_at: u64,
    /// The count of changes at its cut.
    pub saved_changes: u64,
    pub last_duration: Option<Duration>,
    pub saves: u64,
    pub failures: u64,
    pub consecutive_failures: u64,
    failed_at: Option<Instant>,
    /// The default found at the start that the file is not this server's to write.
    is_off: bool,
    /// The snapshot that was loaded came from a folder that several servers share.
    shares_folder: bool,
    stop: Option<Stop>,
    /// How far the append-only file is synced, while every change goes to it.
    log: Option<LogPlace>,
}

impl Status {
    /// The job, unless it is a rewrite of the append-only file.
    pub fn saving(&self) -> Option<&Job> {
        self.job.as_deref().filter(|job| !job.is_base())
    }
}

pub fn unix_seconds() -> u64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

impl Snapshots {
    pub fn new(
        engine: &Arc<Engine>,
        settings: &Arc<CurrentSettings>,
        clients: &Arc<Roster>,
        lineage: &Arc<Lineage>,
    ) -> Self {
        let (background, work) = mpsc::channel::<Box<dyn FnOnce() + Send>>();
        let thread = std::thread::Builder::new().name("snapshot".into());
        thread.spawn(|| work.into_iter().for_each(|work| work())).expect("a thread starts");
        let folder = Arc::new(Folder::new(&settings.get()));
        Self {
            engine: Arc::clone(engine),
            settings: Arc::clone(settings),
            clients: Arc::clone(clients),
            lineage: Arc::clone(lineage),
            background,
            freshness: Freshness::new(&folder, settings, clients),
            folder,
            load: LoadProgress::default(),
            status: Mutex::new(Status { saved_at: unix_seconds(), ..Status::default() }),
        }
    }

    pub fn status(&self) -> MutexGuard<'_, Status> {
        self.status.lock()
    }

    fn in_background(&self, work: impl FnOnce() + Send + 'static) {
        self.background.send(Box::new(work)).expect("the thread lasts as long as the sender");
    }

    pub fn is_loading(&self) -> bool {
        self.status().loading.is_some()
    }

    /// Whether `save on-stop` will not save, because the file is not this server's to write.
    pub fn is_off(&self) -> bool {
        !self.folder.is_claimed() && self.status().is_off
    }

    fn changes(&self) -> u64 {
        self.engine.totals().get(Count::Changes)
    }

    /// Follows `stop-writes-on-bgsave-error`, after a save or a change of settings.
    pub fn stop_writes_if_unsaved(&self) {
        let status = self.status();
        let settings = &self.settings.get().snapshots;
        let stopped = settings.stop_writes_on_error
            && settings.save != Save::Never
            && status.consecutive_failures > 0;
        self.clients.set_on_all(ClientFlags::WRITES_STOPPED, stopped);
    }

    /// Why the call cannot run while the server loads, or after a failed save.
    #[cold]
    pub fn refusal(client: &Client, call: &Call) -> Option<CommandError> {
        let command = call.command;
        if client.is(ClientFlags::LOADING) {
            return (!command.is(Flags::LOADING)).then_some(LOADING);
        }
        // `PING` fails so that monitors notice.
        let is_ping = command.name == "ping" && call.origin != Origin::Exec;
        let is_refused = is_ping || call.begins_writing(client);
        (is_refused && client.is(ClientFlags::WRITES_STOPPED)).then_some(WRITES_STOPPED)
    }
}
