//! All the shards behind their locks, and everything that is done to them.
//!
//! A handler is given a `Db` (`access/`), which reads and writes keys and can do nothing else.
//! The dispatcher and housekeeping hold the `Driver` around it, which takes the locks and lends
//! the `Db` to one narrow type for each other job: see `reclaim/`, `probes/`, `cut/` and `loading`.

mod access;
mod cut;
mod driver;
mod effects;
mod export;
mod interest;
mod libraries;
mod loading;
mod local;
mod lock;
mod observer;
mod ownership;
mod prefetch;
mod probes;
mod reclaim;
mod sync;
mod total;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use crossbeam::queue::SegQueue;
use parking_lot::{Mutex, RwLock};

use crate::clock::Clock;
use crate::config::Config;
use crate::insight::Insight;
use crate::memory::configure_pool;
use crate::shard::Shard;
use crate::slots::slot_of;
use crate::stats::Counter;
use crate::table::KeyHash;
pub use access::db::Db;
pub use access::read::{Entry, Lookup};
use access::traceless::STAMP_SLACK_MS;
pub use access::write::Ttl;
use cut::state::Cuts;
pub use cut::sweeper::{Cut, CutRequest, Sweep, Sweeper};
pub(crate) use driver::Driver;
pub use effects::{Log, Lost, Position, Reader, Unconfirmed};
pub use export::ExportStep;
pub use interest::Interest;
pub(crate) use loading::Filler;
pub use local::Local;
use lock::{Locks, SHARDS_MAX, Sharing};
pub use lock::{ShardSet, Ticket, Wanted};
pub use observer::Observer;
pub use ownership::{Detour, Ownership, Routes};
pub use prefetch::Prefetch;
pub use probes::census::{Census, DatabaseCensus, ShardCensus};
pub use probes::estimates::Estimates;
use reclaim::adaptive::Learner;
use reclaim::budget::Budget;
pub use reclaim::compression::workshop::CompressionFigures;
use reclaim::compression::workshop::Workshop;
use reclaim::evacuation::Passes;
pub use reclaim::maintenance::Maintenance;
pub use reclaim::room::{Room, RoomClaim, reserve_above};
pub use total::Held;
use total::Total;

/// For each worker beyond the first: enough that two batches seldom want the same shard.
const SHARDS_PER_RIVAL: usize = 128;
const SHARDS_MIN: usize = 8;
/// Each shard has partly used pages of its own, so a small `maxmemory` gets no more than this many.
const SHARDS_IN_ANY_MEMORY: usize = 32;
const BYTES_PER_FURTHER_SHARD: usize = 2 << 20;
/// Reads of one shard between two trials of sharing its lock.
const TRIAL_PERIOD: u16 = 512;

fn shards_for(workers: usize, maxmemory: usize) -> usize {
    let wanted = (workers.saturating_sub(1) * SHARDS_PER_RIVAL).next_power_of_two();
    let afforded = match maxmemory {
        0 => SHARDS_MAX,
        bytes => (bytes / BYTES_PER_FURTHER_SHARD).clamp(SHARDS_IN_ANY_MEMORY, SHARDS_MAX),
    };
    wanted.clamp(SHARDS_MIN, 1 << afforded.ilog2())
}

pub struct Keyspace {
    locks: Locks<Shard>,
    /// `STAMP_SLACK_MS`, except in tests.
    stamp_slack_ms: u64,
    budget: Budget,
    passes: Passes,
    total: Total,
    log: Arc<Log>,
    unconfirmed: Unconfirmed,
    /// See `hold_removals`.
    holds_removals: AtomicBool,
    learner: Arc<Learner>,
    workshop: Workshop,
    clock: Clock,
    databases: usize,
    /// Only on a cluster node.
    ownership: Option<Box<Ownership>>,
    config: RwLock<Config>,
    /// Moves with the config, and with whatever else a command is admitted by.
    config_version: AtomicU64,
    is_resting: AtomicBool,
    reports_changes: AtomicBool,
    /// See `Expirer::may_have_field_backlog`.
    many_timed_fields: AtomicBool,
    cuts: Cuts,
    libraries: Mutex<Vec<Arc<[u8]>>>,
    insight: Insight,
    /// Interests that ended while their shard was busy.
    ended_interests: SegQueue<Interest>,
    /// Keys, each with its database, whose waiters housekeeping is to look at.
    keys_to_revisit: Mutex<BTreeSet<(usize, Vec<u8>)>>,
    /// Nanoseconds in each shard's expiry cycle.
    cycle_nanos: Box<[Counter]>,
    /// Each shard as it was last counted.
    last_counts: Box<[Mutex<ShardCensus>]>,
}

impl Keyspace {
    pub fn new(workers: usize, databases: usize, config: Config, clock: Clock) -> Self {
        let shards = shards_for(workers, config.maxmemory);
        let readers = if workers > 1 { workers } else { 0 };
        let sharing = Sharing { readers, trial_period: TRIAL_PERIOD };
        let budget = Budget::new(shards * size_of::<Shard>());
        configure_pool(config.maxmemory, config.huge_pages);
        let total = Total::default();
        Self {
            locks: Locks::new((0..shards).map(|_| Shard::default()), sharing),
            stamp_slack_ms: STAMP_SLACK_MS,
            cuts: Cuts::new(&budget),
            insight: Insight::new(&config),
            budget,
            passes: Passes::default(),
            log: Log::new(total.new_held()),
            unconfirmed: Unconfirmed::default(),
            holds_removals: AtomicBool::new(false),
            total,
            libraries: Mutex::default(),
            learner: Arc::default(),
            workshop: Workshop::new(workers),
            clock,
            databases,
            ownership: None,
            config: RwLock::new(config),
            config_version: AtomicU64::new(0),
            is_resting: AtomicBool::new(false),
            reports_changes: AtomicBool::new(false),
            many_timed_fields: AtomicBool::new(false),
            ended_interests: SegQueue::new(),
            keys_to_revisit: Mutex::default(),
            cycle_nanos: (0..shards).map(|_| Counter::default()).collect(),
            last_counts: (0..shards).map(|_| Mutex::default()).collect(),
        }
    }

    /// Shares a lock after every read, even with one worker, so that all tests take that path.
    #[cfg(any(test, feature = "testing"))]
    pub(crate) fn sharing_eagerly(mut self) -> Self {
        let shards = (0..self.shard_count()).map(|_| Shard::default());
        self.locks = Locks::new(shards, Sharing { readers: 2, trial_period: 1 });
        self.stamp_slack_ms = 0;
        self
    }

    /// Makes it a node of a cluster for good, which has no slots yet.
    pub fn in_cluster(mut self, is_clustered: bool) -> Self {
        if is_clustered {
            (self.ownership, self.databases) = (Some(Ownership::new()), 1);
        }
        self
    }

    #[inline]
    pub fn is_clustered(&self) -> bool {
        self.ownership.is_some()
    }

    #[inline]
    pub fn ownership(&self) -> Option<&Ownership> {
        self.ownership.as_deref()
    }

    /// Whether the key's slot is held, so that clients may see or hear of the key. It is exact while
    /// a shard or the token is held. A server on its own holds every slot.
    #[inline]
    pub fn serves_key(&self, key: &[u8]) -> bool {
        self.ownership().is_none_or(|ownership| ownership.holds(slot_of(key)))
    }

    /// As `serves_key`, and also true if the slot is arriving.
    #[inline]
    pub fn keeps_key(&self, key: &[u8]) -> bool {
        self.ownership().is_none_or(|ownership| ownership.keeps(slot_of(key)))
    }

    pub fn shard_count(&self) -> usize {
        self.locks.count()
    }

    #[inline(always)]
    pub(crate) fn shares_reads(&self) -> bool {
        self.locks.may_be_shared()
    }

    pub fn database_count(&self) -> usize {
        self.databases
    }

    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    #[inline]
    pub(crate) fn shard_of(&self, hash: KeyHash) -> usize {
        hash.shard(self.locks.count())
    }

    pub fn config(&self) -> Config {
        *self.config.read()
    }

    /// Takes effect from each worker's next command.
    pub fn configure(&self, config: Config) {
        configure_pool(config.maxmemory, config.huge_pages);
        self.insight.configure(&config);
        *self.config.write() = config;
        self.admit_again();
    }

    /// Follows a change in what the host admits. Each command that does not hold its locks yet is
    /// put to `Host::admit` again. So under `Locking::Barrier`, no write escapes the change.
    pub fn admit_again(&self) {
        self.config_version.fetch_add(1, Ordering::Release);
    }

    /// Stops or resumes all housekeeping, for a pause. Meanwhile removals are held.
    pub fn rest(&self, is_resting: bool) {
        self.is_resting.store(is_resting, Ordering::Relaxed);
    }

    /// Turns `Observer::key_changed` on or off.
    pub fn report_changes(&self, on: bool) {
        self.reports_changes.store(on, Ordering::Relaxed);
    }

    pub fn log(&self) -> &Arc<Log> {
        &self.log
    }

    pub fn unconfirmed(&self) -> &Unconfirmed {
        &self.unconfirmed
    }

    /// Stops or resumes expiry and eviction, as on a replica, whose primary decides on both.
    /// Meanwhile reads pass over what has expired. Only a write removes it, from its own keys.
    pub fn hold_removals(&self, on: bool) {
        self.holds_removals.store(on, Ordering::Relaxed);
    }

    #[inline]
    pub fn holds_removals(&self) -> bool {
        self.holds_removals.load(Ordering::Relaxed) || self.is_resting.load(Ordering::Relaxed)
    }

    /// The bytes that count toward `maxmemory`.
    pub fn used_memory(&self) -> usize {
        self.budget.footprint().charged
    }

    /// The bytes allocated for the data set, holes and what awaits freeing included.
    pub fn committed_memory(&self) -> usize {
        self.budget.footprint().committed + self.budget.awaiting_free()
    }

    pub fn compression_figures(&self) -> CompressionFigures {
        self.workshop.figures()
    }

    pub fn objects_awaiting_free(&self) -> usize {
        self.budget.objects_awaiting_free()
    }

    pub(crate) fn is_turn_of(&self, ticket: &mut Ticket) -> bool {
        self.locks.is_turn_of(ticket)
    }

    pub(crate) fn leave_line(&self, ticket: &mut Ticket) {
        self.locks.leave_line(ticket);
    }

    /// Recounts every total. Nothing else may be running.
    pub fn validate(&self) {
        let mut guard = self.locks.guard();
        let base = self.shard_count() * size_of::<Shard>()
            + self.learner.bytes()
            + self.workshop.figures().overhead_bytes;
        let (mut charged, mut committed) = (base, base);
        for shard in 0..self.shard_count() {
            assert!(guard.try_add(shard), "a shard was left locked");
            guard.shard_mut(shard).databases.validate();
            charged += guard.shard(shard).ghosts.bytes();
            committed += guard.shard(shard).ghosts.bytes();
            for (_, database) in guard.shard_mut(shard).databases_mut() {
                database.validate_moves();
                database.validate();
                charged += database.credit.charged;
                committed += database.credit.committed;
            }
        }
        let totals = self.budget.footprint();
        assert_eq!((totals.charged, totals.committed), (charged, committed));
    }
}
