//! All the shards behind their locks, and everything that is done to them: access, expiry,
//! eviction and compaction.

mod access;
mod cut;
mod loading;
mod lock;
mod ownership;
mod prefetch;
mod probes;
mod reclaim;
mod total;

/// What `lock` is built on. Its model test supplies these names from `shuttle`.
mod sync {
    pub use std::hint::spin_loop;
    pub use std::sync::atomic::{AtomicBool, AtomicU64};

    /// A microsecond or two: several ordinary commands.
    pub const SPINS: usize = 64;
}

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use crossbeam::queue::SegQueue;
use parking_lot::RwLock;

use crate::clock::Clock;
use crate::config::Config;
use crate::event::Event;
use crate::insight::Insight;
use crate::memory::fit_spare_to_limit;
use crate::shard::Shard;
use crate::stats::Counter;
use crate::table::KeyHash;
pub use access::db::{Db, Local};
pub use access::interests::Interest;
pub use access::read::{Entry, Lookup};
pub use access::write::Ttl;
use cut::Cuts;
pub use cut::{Cut, Sweep};
use lock::{Locks, SHARDS_MAX};
pub use lock::{Place, ShardSet, Wanted};
use ownership::Ownership;
pub use prefetch::Prefetch;
pub use probes::census::{Census, DatabaseCensus, ShardCensus};
use reclaim::adaptive::Learner;
use reclaim::budget::Budget;
pub use reclaim::maintenance::Maintenance;
pub use reclaim::room::{Room, RoomClaim, reserve_above};
pub use total::Held;
use total::Total;

/// For each worker beyond the first: enough that two seldom want the same shard.
const SHARDS_PER_RIVAL: usize = 32;
const SHARDS_MIN: usize = 8;

/// Hears what happens to keys, while their shards are still held.
pub trait Observer {
    /// Called for the classes in `Config::events`.
    fn key_event(&self, _database: usize, _event: Event, _key: &[u8]) {}
    /// Follows the `key_event` of a hash, while `Config::field_events` is on. A field that the
    /// command changed twice is named twice.
    fn field_event(&self, _database: usize, _event: Event, _key: &[u8], _fields: &[&[u8]]) {}
    /// Called for every write, expiry and eviction, while `Keyspace::report_changes` is on.
    /// `by_command` is false for the last two, and for another client's blocked command.
    fn key_changed(&self, _key: &[u8], _by_command: bool) {}
    /// Follows the `key_changed` calls of one outermost command, or of one step of housekeeping.
    fn changes_ended(&self) {}
    /// A database was flushed, two were swapped, or slots were lost.
    fn keys_replaced(&self) {}
    /// Follows `keys_replaced` if every database was flushed.
    fn flushed_all(&self) {}
    /// Called again and again while the holder of the wide token waits for a shard.
    fn while_waiting(&self) {
        std::thread::yield_now();
    }
}

pub struct Keyspace {
    locks: Locks<Shard>,
    budget: Budget,
    total: Total,
    learner: Arc<Learner>,
    clock: Clock,
    databases: usize,
    /// Only on a cluster node.
    ownership: Option<Box<Ownership>>,
    config: RwLock<Config>,
    config_version: AtomicU64,
    reports_changes: AtomicBool,
    /// See `Db::may_have_field_backlog`.
    many_timed_fields: AtomicBool,
    cuts: Cuts,
    insight: Insight,
    /// Interests that ended while their shard was busy.
    ended_interests: SegQueue<Interest>,
    /// Nanoseconds in each shard's expiry cycle.
    cycle_nanos: Box<[Counter]>,
}

impl Keyspace {
    pub fn new(workers: usize, databases: usize, config: Config, clock: Clock) -> Self {
        let shards = (workers.saturating_sub(1) * SHARDS_PER_RIVAL).next_power_of_two();
        let shards = shards.clamp(SHARDS_MIN, SHARDS_MAX);
        let budget = Budget::new(shards * size_of::<Shard>());
        fit_spare_to_limit(config.maxmemory);
        Self {
            locks: Locks::new((0..shards).map(|_| Shard::default())),
            cuts: Cuts::new(&budget),
            insight: Insight::new(&config),
            budget,
            total: Total::default(),
            learner: Arc::default(),
            clock,
            databases,
            ownership: None,
            config: RwLock::new(config),
            config_version: AtomicU64::new(0),
            reports_changes: AtomicBool::new(false),
            many_timed_fields: AtomicBool::new(false),
            ended_interests: SegQueue::new(),
            cycle_nanos: (0..shards).map(|_| Counter::default()).collect(),
        }
    }

    pub fn shard_count(&self) -> usize {
        self.locks.count()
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
        fit_spare_to_limit(config.maxmemory);
        self.insight.configure(&config);
        *self.config.write() = config;
        self.config_version.fetch_add(1, Ordering::Release);
    }

    /// Turns `Observer::key_changed` on or off.
    pub fn report_changes(&self, on: bool) {
        self.reports_changes.store(on, Ordering::Relaxed);
    }

    /// The bytes that count toward `maxmemory`.
    pub fn used_memory(&self) -> usize {
        self.budget.footprint().charged
    }

    /// The bytes allocated for the data set, holes and what awaits freeing included.
    pub fn committed_memory(&self) -> usize {
        self.budget.footprint().committed + self.budget.awaiting_free()
    }

    pub fn objects_awaiting_free(&self) -> usize {
        self.budget.objects_awaiting_free()
    }

    pub(crate) fn is_turn_of(&self, place: &Place) -> bool {
        self.locks.is_turn_of(place)
    }

    pub(crate) fn leave_line(&self, place: &mut Place) {
        self.locks.leave_line(place);
    }

    /// Recounts every total. Nothing else may be running.
    pub fn validate(&self) {
        let mut hand = self.locks.hand();
        let base = self.shard_count() * size_of::<Shard>() + self.learner.bytes();
        let (mut charged, mut committed) = (base, base);
        for shard in 0..self.shard_count() {
            assert!(hand.try_add(shard), "a shard was left locked");
            charged += hand.shard(shard).ghosts.bytes();
            committed += hand.shard(shard).ghosts.bytes();
            for (_, database) in hand.shard(shard).databases() {
                database.validate();
                charged += database.credit.charged;
                committed += database.credit.committed;
            }
        }
        let totals = self.budget.footprint();
        assert_eq!((totals.charged, totals.committed), (charged, committed));
    }
}
