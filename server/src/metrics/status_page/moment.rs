//! The server's counts at one moment, and what lies between two such moments. It takes no shard.

use std::time::Duration;

use ebbcache_engine::config::Policy;
use ebbcache_engine::insight::{Lookups, MEMORY_FACTORS, MissReason, Trail, predict};
use ebbcache_engine::stats::Count;

use crate::server::Server;

pub const SIZES: usize = MEMORY_FACTORS.len();
/// A key that leaves may be missed about so many times before it is stored again.
const MISSES_PER_DEPARTURE_MAX: u64 = 100;

#[derive(Clone, Copy)]
pub struct Moment {
    /// Since the start, as are the counts.
    pub at: Duration,
    pub commands: u64,
    pub lookups: Lookups<u64>,
    /// Keys that expired, were evicted and were deleted.
    pub departures: [u64; 3],
    pub trail: Trail,
    pub keys: usize,
    pub used_memory: usize,
    pub maxmemory: usize,
    pub policy: Policy,
    pub has_insight: bool,
    pub is_loading: bool,
    pub is_replica: bool,
}

/// What happened in a stretch of time.
#[derive(Clone, Copy)]
pub struct Activity {
    pub duration: Duration,
    pub commands: u64,
    pub lookups: Lookups<u64>,
    departures: [u64; 3],
    pub flushed_keys: u64,
    /// The share by which the keys or their memory grew, whichever is more: compression can hold the
    /// memory level while keys are added.
    pub growth: f64,
    gains: [f64; SIZES],
}

/// What makes earlier traffic a poor guide to what comes next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    Start,
    Load,
    Role,
    MoreMemory,
    OtherLimit,
    Policy,
    Insight,
    Swap,
    Flush,
}

impl Change {
    pub fn as_text(self) -> &'static str {
        match self {
            Self::Start => "the server started",
            Self::Load => "the keys were loaded",
            Self::Role => "the server's role changed",
            Self::MoreMemory => "maxmemory was raised",
            Self::OtherLimit => "maxmemory was changed",
            Self::Policy => "maxmemory-policy was changed",
            Self::Insight => "the setting insight was changed",
            Self::Swap => "databases were swapped or slots moved",
            Self::Flush => "the cache was flushed",
        }
    }
}

impl Moment {
    pub fn of(server: &Server) -> Self {
        let (keyspace, totals) = (&server.engine.keyspace, server.engine.totals());
        let (config, misses) = (server.settings().engine, Count::MISSES_BY_REASON);
        let departures = [Count::ExpiredKeys, Count::EvictedKeys, Count::DeletedKeys];
        Self {
            at: server.started.elapsed(),
            commands: totals.calls(),
            lookups: Lookups {
                hits: totals.get(Count::Hits),
                misses: misses.map(|it| totals.get(it)),
            },
            departures: departures.map(|count| totals.get(count)),
            trail: keyspace.estimates().trail(),
            keys: keyspace.keys_last_counted(),
            used_memory: keyspace.used_memory(),
            maxmemory: config.maxmemory,
            policy: config.policy,
            has_insight: config.insight,
            is_loading: server.snapshots.is_loading(),
            is_replica: server.replication.lineage.is_replica(),
        }
    }

    pub fn since(&self, earlier: &Self) -> Activity {
        let (now, then) = (self.lookups, earlier.lookups);
        let misses = std::array::from_fn(|reason| now.misses[reason] - then.misses[reason]);
        let growth =
            |of: fn(&Self) -> usize| 1.0 - of(earlier).max(1) as f64 / of(self).max(1) as f64;
        Activity {
            duration: self.at - earlier.at,
            commands: self.commands - earlier.commands,
            lookups: Lookups { hits: now.hits - then.hits, misses },
            departures: std::array::from_fn(|way| self.departures[way] - earlier.departures[way]),
            flushed_keys: self.trail.flushed_keys - earlier.trail.flushed_keys,
            growth: growth(|it| it.keys).max(growth(|it| it.used_memory)),
            gains: std::array::from_fn(|size| self.trail.gains[size] - earlier.trail.gains[size]),
        }
    }

    pub fn changes_since(&self, earlier: &Self) -> impl Iterator<Item = Change> + use<> {
        let is_raised = (1..self.maxmemory).contains(&earlier.maxmemory);
        let changes = [
            (Change::Load, self.is_loading != earlier.is_loading),
            (Change::Role, self.is_replica != earlier.is_replica),
            (Change::MoreMemory, is_raised),
            (Change::OtherLimit, !is_raised && self.maxmemory != earlier.maxmemory),
            (Change::Policy, self.policy != earlier.policy),
            (Change::Insight, self.has_insight != earlier.has_insight),
            (Change::Swap, self.trail.upheavals != earlier.trail.upheavals),
            (Change::Flush, self.trail.flushed_keys != earlier.trail.flushed_keys),
        ];
        changes.into_iter().filter_map(|(change, has_come)| has_come.then_some(change))
    }
}

impl Activity {
    pub fn reads(&self) -> u64 {
        self.lookups.hits + self.lookups.all_misses()
    }

    pub fn misses(&self, reason: MissReason) -> u64 {
        self.lookups.misses[reason as usize]
    }

    /// Not a number without reads.
    pub fn hit_ratio(&self) -> f64 {
        self.lookups.hits as f64 / self.reads() as f64
    }

    pub fn share_of_reads(&self, reason: MissReason) -> f64 {
        self.misses(reason) as f64 / self.reads() as f64
    }

    pub fn departures(&self, reason: MissReason) -> u64 {
        self.departures.get(reason as usize).copied().unwrap_or(0)
    }

    /// Whether enough keys left for this reason to account for its misses. If not, those are
    /// left over from an earlier time.
    pub fn sustains(&self, reason: MissReason) -> bool {
        self.departures(reason) * MISSES_PER_DEPARTURE_MAX > self.misses(reason)
    }

    /// The hit ratio at each of `MEMORY_FACTORS`, if there were reads.
    pub fn curve(&self) -> Option<[f64; SIZES]> {
        let (hits, reads) = (self.lookups.hits as f64, self.reads() as f64);
        (reads > 0.0).then(|| predict(hits, reads, self.gains))
    }
}
