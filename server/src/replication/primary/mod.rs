//! Serves replicas: who they are, how far each has come, and what clients wait for of them.
//!
//! ```text
//! commands  PSYNC decides between the backlog and a full copy, and lists the `Follower`
//! link      then has the connection: sends the copy and the `feed`, and reads acknowledgements
//! tending   a thread of its own: spills feeds, pings, and watches the clocks
//! ```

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
use std::time::{Duration, Instant};

use ebbcache_engine::Waiter;
use ebbcache_engine::dispatch::{Call, Engine};
use ebbcache_engine::error::CommandError;
use ebbcache_engine::keyspace::Log;
use parking_lot::{Mutex, RwLock};
use tokio::sync::Notify;

use super::lineage::Lineage;
use crate::client::{Client, ClientFlags, Roster};
use crate::settings::CurrentSettings;
use feed::Feed;
pub use follower::{Follower, Stage};
pub use handshake::Handshake;
use transfer::Copies;
use waits::{Wait, Waits};

const TOO_FEW_REPLICAS: CommandError =
    CommandError::new("NOREPLICAS Not enough good replicas to write.");
/// A replica that is further behind than this and the backlog is fed from the disk.
const IN_MEMORY_BYTES: u64 = 2 << 20;
/// If the disk cannot keep up, the log holds this fraction of the process's memory for it at most.
const STRAGGLING_DIVISOR: usize = 8;
const CATCH_UP_PERIOD: Duration = Duration::from_millis(2);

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

    /// Keeps the latest changes from now on, until `repl-backlog-ttl` finds them unused.
    pub fn keep_backlog(&self) {
        let mut used = self.backlog_used.lock();
        *used = Some(Instant::now());
        self.log().keep_backlog(Some(self.settings.get().replication.backlog_bytes));
        self.wake_tender();
    }

    pub fn has_backlog(&self) -> bool {
        self.backlog_used.lock().is_some()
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

    /// A feed from the offset that a replica has reached, if the backlog reaches back that far.
    fn resume(&self, id: &[u8], offset: u64) -> Option<Feed> {
        let (in_memory_max, lag_max) = self.lags();
        let history = self.lineage.history();
        let is_ours = history.is_shared && history.includes(id, offset);
        let reader = is_ours.then(|| self.log().reader_at(offset, lag_max))??;
        self.keep_backlog();
        Some(Feed::new(reader, in_memory_max))
    }

    /// A feed from now on, for a replica whose copy is yet to be taken.
    fn start_feed(&self) -> Feed {
        let (in_memory_max, lag_max) = self.lags();
        self.keep_backlog();
        self.lineage.share();
        Feed::new(self.log().reader(lag_max), in_memory_max)
    }

    /// From where a feed spills, and from where it is given up because it has not.
    fn lags(&self) -> (u64, u64) {
        let in_memory = IN_MEMORY_BYTES.max(self.settings.get().replication.backlog_bytes as u64);
        let straggling = self.engine.keyspace.capacity() / STRAGGLING_DIVISOR;
        (in_memory, in_memory.saturating_add(straggling as u64))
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

    /// Has the replicas say at once that they have applied all that has been logged.
    pub fn request_acks(&self) {
        if self.has_replicas() {
            self.asked_at.store(self.log().end().offset, Relaxed);
            self.log().announce(&["REPLCONF", "GETACK", "*"]);
        }
    }

    fn note_ack(&self, follower: &Follower, offset: u64) {
        follower.progress().acked = Some(offset);
        self.settle_waits();
        self.review_min_replicas();
        self.acked.notify_waiters();
    }

    fn count_applied(&self, offset: u64) -> usize {
        self.followers.read().iter().filter(|it| it.has_applied(offset)).count()
    }

    /// A replica ends every `WAIT`, since the offsets may come to stand for another's writes.
    pub(super) fn settle_waits(&self) -> Option<Instant> {
        self.waits.settle(self.lineage.is_replica(), |offset| self.count_applied(offset))
    }

    fn add_wait(&self, wait: Wait) {
        let (offset, has_deadline) = (wait.offset, wait.deadline.is_some());
        self.waits.add(wait);
        // An acknowledgement may have come since it counted.
        self.settle_waits();
        if self.asked_at.load(Relaxed) < offset.max(1) {
            self.request_acks();
        }
        if has_deadline {
            self.wake_tender();
        }
    }

    /// Ends a `WAIT` as if its time were up. False if the waiter is not in one.
    pub fn cut_wait_short(&self, waiter: &Arc<Waiter>) -> bool {
        let is_here = self.waits.cut_short(waiter);
        self.settle_waits();
        is_here
    }

    /// Those that have answered within `min-replicas-max-lag`.
    pub fn good_replicas(&self) -> usize {
        let lag_max = u64::from(self.settings.get().replication.min_replicas_lag_seconds);
        let is_good = |follower: &&Arc<Follower>| {
            let progress = follower.progress();
            progress.acked.is_some() && progress.heard.elapsed().as_secs() <= lag_max
        };
        self.followers.read().iter().filter(is_good).count()
    }

    fn review_min_replicas(&self) {
        // Of two reviews at once, the one with the older count must not finish last.
        static REVIEWING: Mutex<()> = Mutex::new(());
        let _alone = REVIEWING.lock();
        let wanted = self.settings.get().replication.replicas_needed();
        let is_short = wanted > 0 && self.good_replicas() < wanted;
        self.clients.set_on_all(ClientFlags::TOO_FEW_REPLICAS, is_short);
    }

    /// For a client that is flagged `TOO_FEW_REPLICAS`.
    #[cold]
    pub fn refusal(&self, client: &Client, call: &Call) -> Option<CommandError> {
        (call.begins_writing(client) && !self.lineage.is_replica()).then_some(TOO_FEW_REPLICAS)
    }

    /// Stops or resumes the pings, so that a replica can reach the very end of the log.
    pub fn keep_quiet(&self, is_quiet: bool) {
        self.is_quiet.store(is_quiet, Relaxed);
    }

    /// For a stop, once clients have gone: ends the log, and waits until the replicas have it all.
    /// They can then go on from the last snapshot without a full copy.
    pub async fn let_replicas_catch_up(&self) {
        if !self.has_replicas() || self.lineage.is_replica() {
            return;
        }
        self.keep_quiet(true);
        self.engine.keyspace.hold_removals(true);
        let (last_change, started) = (self.log().end().offset, Instant::now());
        self.request_acks();
        let is_behind = |follower: &Arc<Follower>| {
            let (stage, sent) = {
                let progress = follower.progress();
                (progress.stage, progress.sent)
            };
            let is_unconfirmed = follower.acknowledges && !follower.has_applied(last_change);
            stage == Stage::Online && (is_unconfirmed || sent < self.log().end().offset)
        };
        let patience = self.settings.get().replication.shutdown_timeout_seconds.into();
        while let Some(behind) = self.replicas().into_iter().find(is_behind) {
            if started.elapsed().as_secs() >= patience {
                return tracing::warn!(
                    "the replica {}:{} is still behind",
                    behind.host,
                    behind.port
                );
            }
            tokio::time::sleep(CATCH_UP_PERIOD).await;
        }
    }
}
