//! Serves replicas: who they are, how far each has come, and what clients wait for of them.
//!
//! ```text
//! commands  PSYNC decides between the backlog and a full copy, and lists the `Follower`
//! backlog   keeps the log for them, and gives each its `feed`
//! link      then has the connection: sends the copy and the `feed`, and reads acknowledgements
//! acks      answers those who wait for acknowledgements
//! tending   a thread of its own: spills feeds, pings, and watches the clocks
//! ```

mod acks;
mod backlog;
pub mod commands;
mod feed;
mod follower;
mod handshake;
pub mod link;
mod tending;
mod transfer;
mod waits;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::thread::Thread;
use std::time::Instant;

use ebbcache_engine::dispatch::Engine;
use ebbcache_engine::keyspace::Log;
use parking_lot::{Mutex, RwLock};
use tokio::sync::Notify;

use super::lineage::Lineage;
use crate::client::{Client, Roster};
use crate::settings::CurrentSettings;
pub use follower::{Follower, Stage};
pub use handshake::Handshake;
use transfer::Copies;
pub use waits::Goal;
use waits::Waits;

#[derive(Default)]
pub struct Counts {
    pub full_copies: AtomicU64,
    pub resumptions: AtomicU64,
    pub resumptions_refused: AtomicU64,
    pub bytes_out: AtomicU64,
}

pub struct Primary {
    engine: Arc<Engine>,
    settings: Arc<CurrentSettings>,
    clients: Arc<Roster>,
    lineage: Arc<Lineage>,
    followers: RwLock<Vec<Arc<Follower>>>,
    has_followers: AtomicBool,
    /// When the backlog was last of use, while there is one. Held while it begins or ends.
    backlog_used: Mutex<Option<Instant>>,
    copies: Copies,
    waits: Waits,
    /// The log's offset at the latest request for acknowledgements.
    asked_at: AtomicU64,
    is_quiet: AtomicBool,
    tender: OnceLock<Thread>,
    /// Told of each acknowledgement.
    pub acked: Notify,
    pub counts: Counts,
}

impl Primary {
    pub fn new(
        engine: &Arc<Engine>,
        settings: &Arc<CurrentSettings>,
        clients: &Arc<Roster>,
        lineage: &Arc<Lineage>,
    ) -> Self {
        Self {
            engine: Arc::clone(engine),
            settings: Arc::clone(settings),
            clients: Arc::clone(clients),
            lineage: Arc::clone(lineage),
            followers: RwLock::default(),
            has_followers: AtomicBool::new(false),
            backlog_used: Mutex::default(),
            copies: Copies::default(),
            waits: Waits::default(),
            asked_at: AtomicU64::new(0),
            is_quiet: AtomicBool::new(false),
            tender: OnceLock::new(),
            acked: Notify::new(),
            counts: Counts::default(),
        }
    }

    fn log(&self) -> &Arc<Log> {
        self.engine.keyspace.log()
    }

    /// Oldest first.
    pub fn replicas(&self) -> Vec<Arc<Follower>> {
        self.followers.read().clone()
    }

    #[inline]
    pub fn has_replicas(&self) -> bool {
        self.has_followers.load(Relaxed)
    }

    /// For when the history changes, which they must learn by connecting again.
    pub fn disconnect_replicas(&self) {
        self.replicas().iter().for_each(|follower| follower.client.kill());
    }

    pub fn follow_settings(&self) {
        if let Some(_used) = &*self.backlog_used.lock() {
            self.log().keep_backlog(Some(self.settings.get().replication.backlog_bytes));
        }
        self.review_min_replicas();
        self.wake_tender();
    }

    fn wake_tender(&self) {
        self.tender.get().into_iter().for_each(Thread::unpark);
    }

    fn attach(&self, follower: Follower) {
        let mut followers = self.followers.write();
        followers.push(Arc::new(follower));
        self.has_followers.store(true, Relaxed);
        self.wake_tender();
    }

    fn find(&self, client: &Client) -> Option<Arc<Follower>> {
        self.followers.read().iter().find(|it| it.client.id == client.id).cloned()
    }

    /// Called as a replica's connection ends.
    pub fn detach(&self, client: &Client) {
        let mut followers = self.followers.write();
        let gone: Vec<_> = followers.extract_if(.., |it| it.client.id == client.id).collect();
        self.has_followers.store(!followers.is_empty(), Relaxed);
        drop(followers);
        self.review_min_replicas();
        // Closing its files takes a while.
        tokio::task::spawn_blocking(|| drop(gone));
    }

    /// Stops or resumes the pings, so that a replica can reach the very end of the log.
    pub fn keep_quiet(&self, is_quiet: bool) {
        self.is_quiet.store(is_quiet, Relaxed);
    }
}
