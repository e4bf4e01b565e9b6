//! The running server.

mod host;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Instant;

use crossbeam::utils::CachePadded;
use ebbcache_engine::clock::Clock;
use ebbcache_engine::dispatch::{Engine, Registry};
use ebbcache_engine::keyspace::Keyspace;
use ebbcache_engine::stats::Counter;
use tokio::sync::watch;

use crate::access::UserTable;
use crate::client::Roster;
use crate::client::memory::ClientMemory;
use crate::cluster::Cluster;
use crate::conditions::{Circumstances, Refusals};
use crate::figures::History;
use crate::journal::Journal;
use crate::messaging::Messaging;
use crate::missing::MissingCommands;
use crate::oversight::Oversight;
use crate::replication::Replication;
use crate::scripting::Scripting;
use crate::settings::{CurrentSettings, Settings};
use crate::snapshots::Snapshots;
use crate::snapshots::settings::Stop;
use crate::worker::Crew;
use crate::{huge_pages, log};

/// One worker's share of the network.
#[derive(Default)]
pub struct WorkerLoad {
    pub connections: AtomicUsize,
    pub bytes_in: Counter,
    pub bytes_out: Counter,
    /// Reads and writes that went through its batch.
    pub batched_calls: Counter,
}

/// Lives as long as the process, so it is passed as `&'static`.
pub struct Server {
    pub engine: Arc<Engine>,
    settings: Arc<CurrentSettings>,
    pub clients: Arc<Roster>,
    pub access: UserTable,
    pub client_memory: ClientMemory,
    pub oversight: Oversight,
    pub workers: Box<[CachePadded<WorkerLoad>]>,
    pub crew: Crew,
    pub messaging: Messaging,
    pub missing: MissingCommands,
    pub started: Instant,
    pub history: History,
    pub refusals: Refusals,
    /// Also the id of the latest client.
    pub connections_received: AtomicU64,
    pub connections_rejected: AtomicU64,
    pub input_limit_disconnections: AtomicU64,
    pub output_limit_disconnections: AtomicU64,
    /// Less mail than this is within `client-output-buffer-limit pubsub`.
    pub(crate) mail_limit_floor: AtomicUsize,
    pub scripting: Scripting,
    pub snapshots: Snapshots,
    pub journal: Journal,
    pub replication: Replication,
    /// `None` on a server on its own.
    pub cluster: Option<Cluster>,
    stopping: watch::Sender<bool>,
}

impl Server {
    pub fn new(settings: Settings, registry: &'static Registry) -> &'static Self {
        let (threads, databases) = (settings.threads, settings.databases);
        let keyspace = Keyspace::new(threads, databases, settings.engine, Clock::system())
            .in_cluster(settings.cluster.own.is_some());
        let registry = match &settings.renames {
            renames if renames.is_empty() => registry,
            renames => Box::leak(Box::new(registry.renamed(|name| renames.new_name(name)))),
        };
        let engine = Engine::new(keyspace, registry, rand::random());
        let (current, clients) = (Arc::new(CurrentSettings::new(settings)), Arc::default());
        let (settings, replication) =
            (current.get(), Replication::new(&engine, &current, &clients));
        Box::leak(Box::new(Self {
            mail_limit_floor: settings.client_output_buffer_limit.pubsub.floor().into(),
            input_limit_disconnections: AtomicU64::new(0),
            output_limit_disconnections: AtomicU64::new(0),
            access: UserTable::new(registry, &current, &clients),
            client_memory: ClientMemory::new(&engine, &settings),
            oversight: Oversight::new(&engine, &current, &clients),
            messaging: Messaging::new(&settings, &clients),
            snapshots: Snapshots::new(&engine, &current, &clients, &replication.lineage),
            journal: Journal::new(&engine, &current, &clients),
            replication,
            cluster: Cluster::new(&engine, &current),
            settings: current,
            engine,
            clients,
            workers: (0..threads).map(|_| CachePadded::default()).collect(),
            missing: MissingCommands::default(),
            crew: Crew::new(threads),
            started: Instant::now(),
            history: History::default(),
            refusals: Refusals::default(),
            connections_received: AtomicU64::new(0),
            connections_rejected: AtomicU64::new(0),
            scripting: Scripting::default(),
            stopping: watch::Sender::new(false),
        }))
    }

    /// Takes a shared lock: hot paths keep the result until `settings_version` changes.
    pub fn settings(&self) -> Arc<Settings> {
        self.settings.get()
    }

    #[inline]
    pub fn settings_version(&self) -> u64 {
        self.settings.version()
    }

    /// Puts into effect the settings that `change` makes of the present ones.
    pub fn change_settings<E>(
        &self,
        change: impl FnOnce(&Settings) -> Result<Arc<Settings>, E>,
    ) -> Result<(), E> {
        let (old, new) = self.settings.replace(|old| {
            let settings = change(old)?;
            settings.inert_warning(Some(old)).inspect(|warning| tracing::warn!("{warning}"));
            self.configure(&settings);
            if settings.engine.huge_pages != old.engine.huge_pages {
                huge_pages::allow(settings.engine.huge_pages);
            }
            Ok(settings)
        })?;
        // These are locked before the settings, never after. They visit every client or wake a thread.
        if new.snapshots != old.snapshots {
            self.snapshots.stop_writes_if_unsaved();
            self.snapshots.freshness.follow_settings();
        }
        if new.journal != old.journal {
            self.journal.follow_settings();
        }
        if new.replication != old.replication
            || new.client_output_buffer_limit != old.client_output_buffer_limit
        {
            self.replication.primary.follow_settings();
            self.replication.following.follow_settings();
        }
        if new.requirepass != old.requirepass {
            self.access.follow_requirepass();
        }
        Ok(())
    }

    fn configure(&self, settings: &Settings) {
        self.messaging.configure(settings);
        self.engine.keyspace.configure(settings.engine);
        self.mail_limit_floor.store(settings.client_output_buffer_limit.pubsub.floor(), Relaxed);
        self.client_memory.configure(settings);
        self.oversight.configure(settings);
        log::set_level(settings.loglevel);
    }

    /// The present ones, for `refusals`.
    pub fn circumstances(&self) -> Circumstances {
        let (uptime, used) = (self.started.elapsed(), self.engine.keyspace.used_memory());
        Circumstances::new(uptime.as_secs(), self.settings_version(), used)
    }

    pub fn bytes_in(&self) -> u64 {
        self.workers.iter().map(|worker| worker.bytes_in.get()).sum()
    }

    pub fn bytes_out(&self) -> u64 {
        self.workers.iter().map(|worker| worker.bytes_out.get()).sum()
    }

    /// As `HELLO` and `INFO` name it.
    pub fn mode(&self) -> &'static str {
        if self.engine.keyspace.is_clustered() { "cluster" } else { "standalone" }
    }

    /// Begins a clean stop, unless one has begun.
    pub fn stop(&self, stop: Stop) {
        self.snapshots.begin_stop(stop);
        self.stopping.send_replace(true);
    }

    pub fn is_stopping(&self) -> bool {
        *self.stopping.borrow()
    }

    pub async fn stopped(&self) {
        _ = self.stopping.subscribe().wait_for(|&stopping| stopping).await;
    }
}
