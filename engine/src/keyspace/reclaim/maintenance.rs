//! A worker's housekeeping for the shards that it is home to: `activeExpireCycle`, compaction,
//! eviction down to a lowered limit, the indexes by slot, and the sweep that ages recency stamps.
//!
//! A cycle starts `hz` times a second and works in slices, between which the worker serves its
//! clients, until nothing is left or its share of the period is spent.
//!
//! That share is half, or up to 95% as `active-expire-effort` rises to 10.

use std::time::Duration;

use super::adaptive::Marker;
use super::compaction::Compactor;
use super::evacuation::Evacuator;
use super::eviction::{Evictor, Reclaimed};
use super::expiry::Expirer;
use super::leftovers::Leftovers;
use super::slot_indexes::SlotIndexer;
use crate::keyspace::probes::insight::Probe;
use crate::keyspace::{Db, Driver};
use crate::shard::COARSEN_PERIOD_MS;

/// The longest that a client waits for housekeeping, give or take one step.
const SLICE_NANOS: u64 = 300_000;
/// Holes worth less than this are left alone while memory is not short.
const HOLES_TOLERATED: usize = 4 << 10;
const COARSEN_STEP_KEYS: usize = 256;
/// A shard with more databases than this is not counted in every cycle.
const CENSUS_DATABASES_PER_CYCLE: usize = 16;

struct HomeShard {
    index: usize,
    /// When the sweep of recency stamps last began.
    coarsened_at: u64,
    /// The database and position that the sweep under way has reached.
    coarsening: Option<(usize, u32)>,
    /// In databases, saved up for the next count of its keys.
    census_credit: usize,
}

/// What the slices of one cycle have done and found.
#[derive(Default)]
struct Cycle {
    spent_nanos: u64,
    /// Those in a row that had no work.
    idle_shards: usize,
    any_busy: bool,
    /// Finding that out takes a look at every shard.
    has_nothing_to_evict: bool,
}

pub struct Maintenance {
    shards: Vec<HomeShard>,
    next: usize,
    cycle: Cycle,
    /// Whether this worker has capped the budget because an arena is full.
    capped: bool,
}

impl Maintenance {
    /// For worker `worker` of `workers`.
    pub fn new(worker: usize, workers: usize, shard_count: usize) -> Self {
        let home = |index| HomeShard { index, coarsened_at: 0, coarsening: None, census_credit: 0 };
        let shards = (worker..shard_count).step_by(workers).map(home).collect();
        Self { shards, next: 0, cycle: Cycle::default(), capped: false }
    }

    /// Works for one slice, and returns how long to pause before the next.
    pub(crate) fn run_slice(&mut self, driver: &mut Driver) -> Duration {
        let db: &mut Db = driver;
        let period_nanos = 1_000_000_000 / u64::from(db.config().hz);
        let budget_nanos = period_nanos * (45 + 5 * u64::from(db.config().expire_effort)) / 100;
        let cycle = &mut self.cycle;
        while cycle.idle_shards < self.shards.len() && db.stopwatch.last() < SLICE_NANOS {
            self.next = (self.next + 1) % self.shards.len();
            let shard = &mut self.shards[self.next];
            let worked = db.visit_to_reclaim(shard.index, |db| shard.step(db));
            cycle.any_busy |= worked.is_none();
            let evicted = cycle.evict_excess(db);
            let is_idle = worked != Some(true) && !evicted && !(Evacuator { db }).tend();
            cycle.idle_shards = if is_idle { cycle.idle_shards + 1 } else { 0 };
            db.stopwatch.read();
        }
        cycle.spent_nanos += db.stopwatch.last();
        if cycle.idle_shards < self.shards.len() && cycle.spent_nanos < budget_nanos {
            return Duration::ZERO;
        }
        self.finish_cycle(db);
        let Cycle { spent_nanos, any_busy, .. } = std::mem::take(&mut self.cycle);
        let rest = period_nanos.saturating_sub(spent_nanos);
        Duration::from_nanos(if any_busy { rest / 8 } else { rest })
    }

    fn finish_cycle(&mut self, db: &mut Db) {
        let keyspace = db.keyspace;
        for _ in 0..keyspace.ended_interests.len() {
            keyspace.ended_interests.pop().into_iter().for_each(|it| keyspace.end_interest(it));
        }
        let mut any_full = false;
        for shard in &mut self.shards {
            any_full |= db.visit(shard.index, |db| shard.tidy_up(db)).unwrap_or(self.capped);
        }
        Probe { db }.tend(self.shards.iter().map(|shard| shard.index));
        match (std::mem::replace(&mut self.capped, any_full), any_full) {
            (_, true) => keyspace.budget.cap(),
            (true, false) => keyspace.budget.uncap(),
            (false, false) => {}
        }
    }
}

impl Cycle {
    /// Evicts a few keys if memory is over the limit and compression will not mend that. Says whether
    /// it did.
    fn evict_excess(&mut self, db: &mut Db) -> bool {
        let reclaim = |_: &usize| {
            if self.has_nothing_to_evict
                || db.keyspace.used_memory() <= db.limit()
                || db.keyspace.workshop.is_gaining(db.config())
            {
                return false;
            }
            let reclaimed = Evictor { db }.reclaim();
            self.has_nothing_to_evict = reclaimed == Reclaimed::Nothing;
            matches!(reclaimed, Reclaimed::Bytes(_))
        };
        (0..32).take_while(reclaim).count() > 0
    }
}

impl HomeShard {
    /// Once in each cycle. Says whether an arena is full.
    fn tidy_up(&mut self, db: &mut Db) -> bool {
        db.guard.shard_mut(self.index).databases.discard_all_empty();
        Marker { db }.fit_history(self.index);
        let shard = db.guard.shard_mut(self.index);
        self.census_credit += CENSUS_DATABASES_PER_CYCLE;
        if self.census_credit >= shard.databases.cost_of_iterating() {
            self.census_credit = 0;
            db.keyspace.recount(self.index, shard);
        }
        shard.databases.summary().any_full
    }

    /// Does a few microseconds of work, and says whether there was any.
    fn step(&mut self, db: &mut Db) -> bool {
        let before = db.stopwatch.last();
        let expired = Expirer { db }.step(self.index);
        db.keyspace.cycle_nanos[self.index].add(db.stopwatch.read() - before);
        // Pages that expiry or eviction is about to empty are not worth compacting.
        expired
            || Leftovers { db }.step(self.index)
            || (db.keyspace.used_memory() <= db.limit().saturating_add(db.limit() / 64)
                || db.config().policy.ranking().is_none())
                && Compactor { db }.step(self.index, HOLES_TOLERATED).is_some()
            || SlotIndexer { db }.step(self.index)
            || self.coarsen_step(db)
    }

    fn coarsen_step(&mut self, db: &mut Db) -> bool {
        let now = db.now;
        if self.coarsening.is_none() && now.abs_diff(self.coarsened_at) >= COARSEN_PERIOD_MS {
            (self.coarsened_at, self.coarsening) = (now, Some((0, 0)));
        }
        let Some((from, position)) = self.coarsening.take() else { return false };
        let shard = db.guard.shard_mut(self.index);
        let Some((index, _)) = shard.databases.iter_from(from).next() else {
            return false;
        };
        let (database, mut handles) = (shard.database_mut(index), Vec::new());
        let position = if index == from { position } else { 0 };
        let next = database.scan(position, COARSEN_STEP_KEYS, |handle| handles.push(handle));
        for handle in handles {
            database.set_usage(handle, database.record(handle).usage().coarsen(now));
        }
        self.coarsening = Some(next.map_or((index + 1, 0), |position| (index, position)));
        true
    }
}
