//! The running server.

mod host;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Instant;

use crossbeam::utils::CachePadded;
use dashmap::DashMap;
use ebbcache_engine::clock::Clock;
use ebbcache_engine::dispatch::{Engine, Registry};
use ebbcache_engine::keyspace::Keyspace;
use ebbcache_engine::stats::Counter;
use parking_lot::{Mutex, RwLock};
use tokio::sync::watch;

use crate::access::UserTable;
use crate::client::memory::ClientMemory;
use crate::client::{Client, ClientFlags};
use crate::figures::History;
use crate::log;
use crate::messaging::Messaging;
use crate::oversight::Oversight;
use crate::scripting::scripts::Scripts;
use crate::settings::Settings;
use crate::snapshots::Snapshots;
pub use host::BUSY;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
/// The Redis release whose behaviour is followed. Clients choose features by it.
pub const REDIS_VERSION: &str = "8.8.0";

/// One worker's share of the network.
#[derive(Default)]
pub struct WorkerLoad {
    pub connections: AtomicUsize,
    pub bytes_in: Counter,
    pub bytes_out: Counter,
    /// What its Lua interpreter held after its last script.
    pub lua_bytes: AtomicUsize,
}

/// Lives as long as the process, so it is passed as `&'static`.
pub struct Server {
    pub engine: Arc<Engine>,
    settings: RwLock<Arc<Settings>>,
    settings_version: AtomicU64,
    pub clients: DashMap<u64, Arc<Client>, ahash::RandomState>,
    /// The flags that every client carries, new ones too.
    pub(crate) common_flags: Mutex<ClientFlags>,
    pub access: UserTable,
    pub client_memory: ClientMemory,
    pub oversight: Oversight,
    pub workers: Box<[CachePadded<WorkerLoad>]>,
    pub messaging: Messaging,
    pub started: Instant,
    pub history: History,
    /// Also the id of the latest client.
    pub connections_received: AtomicU64,
    pub connections_rejected: AtomicU64,
    pub input_limit_disconnections: AtomicU64,
    pub output_limit_disconnections: AtomicU64,
    /// Less mail than this is within `client-output-buffer-limit pubsub`.
    pub(crate) mail_limit_floor: AtomicUsize,
    /// Scripts that have run past `busy-reply-threshold`.
    pub busy_scripts: AtomicUsize,
    pub scripts: Scripts,
    pub snapshots: Snapshots,
    stopping: watch::Sender<bool>,
}

impl Server {
    pub fn new(settings: Settings, registry: &'static Registry) -> &'static Self {
        let (threads, databases) = (settings.threads, settings.databases);
        let keyspace = Keyspace::new(threads, databases, settings.engine, Clock::system())
            .in_cluster(settings.cluster.layout.clone());
        Box::leak(Box::new(Self {
            engine: Engine::new(keyspace, registry, rand::random()),
            mail_limit_floor: settings.client_output_buffer_limit.pubsub.floor().into(),
            input_limit_disconnections: AtomicU64::new(0),
            output_limit_disconnections: AtomicU64::new(0),
            common_flags: Mutex::new(ClientFlags::empty()),
            access: UserTable::new(registry),
            client_memory: ClientMemory::new(&settings),
            oversight: Oversight::new(&settings),
            messaging: Messaging::new(&settings),
            snapshots: Snapshots::new(&settings),
            settings: RwLock::new(Arc::new(settings)),
            settings_version: AtomicU64::new(0),
            clients: DashMap::default(),
            workers: (0..threads).map(|_| CachePadded::default()).collect(),
            started: Instant::now(),
            history: History::default(),
            connections_received: AtomicU64::new(0),
            connections_rejected: AtomicU64::new(0),
            busy_scripts: AtomicUsize::new(0),
            scripts: Scripts::default(),
            stopping: watch::Sender::new(false),
        }))
    }

    /// Takes a shared lock: hot paths keep the result until `settings_version` changes.
    pub fn settings(&self) -> Arc<Settings> {
        Arc::clone(&self.settings.read())
    }

    #[inline]
    pub fn settings_version(&self) -> u64 {
        self.settings_version.load(Relaxed)
    }

    /// Puts into effect the settings that `change` makes of the present ones.
    pub fn change_settings<E>(
        &self,
        change: impl FnOnce(&Settings) -> Result<Settings, E>,
    ) -> Result<(), E> {
        let mut settings = self.settings.write();
        let old = Arc::clone(&settings);
        *settings = Arc::new(change(&old)?);
        settings.log_inert(Some(&old));
        self.messaging.configure(&settings);
        self.engine.keyspace.configure(settings.engine);
        self.mail_limit_floor.store(settings.client_output_buffer_limit.pubsub.floor(), Relaxed);
        self.client_memory.configure(&settings);
        self.oversight.configure(&settings);
        log::set_level(settings.loglevel);
        self.settings_version.fetch_add(1, Relaxed);
        let has_new_password = settings.requirepass != old.requirepass;
        // The users are locked before the settings, never after.
        drop(settings);
        self.stop_writes_if_unsaved();
        if has_new_password {
            self.follow_requirepass();
        }
        Ok(())
    }

    /// As `HELLO` and `INFO` name it.
    pub fn mode(&self) -> &'static str {
        if self.engine.keyspace.is_clustered() { "cluster" } else { "standalone" }
    }

    pub(crate) fn stop(&self) {
        self.stopping.send_replace(true);
    }

    pub fn is_stopping(&self) -> bool {
        *self.stopping.borrow()
    }

    pub async fn stopped(&self) {
        _ = self.stopping.subscribe().wait_for(|&stopping| stopping).await;
    }
}
