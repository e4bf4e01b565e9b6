//! Makes room in the middle of a script or transaction, which can neither wait nor start again.
//!
//! 1. It may take memory a twentieth over the limit, which is all that most of them need.
//! 2. Past that it evicts as it writes, from its own shards too, but no key that it has touched.
//! 3. With nothing left to evict, one that must finish goes on over the limit, as in Redis. It is
//!    refused only what the process could not survive.
//!
//! What it took is the worker's debt, which the worker's next script or transaction frees first.

use std::time::{Duration, Instant};

use super::compaction::Compactor;
use super::evacuation::Evacuator;
use super::eviction::{Evictor, Reclaimed};
use super::room::{RoomClaim, RoomMaker, SLICE_NANOS, enough_for, reserve_above};
use crate::keyspace::Db;

/// Before a write is refused, so many rounds of samples must find only keys that are pinned.
const FRUITLESS_ROUNDS: usize = 64;
/// And it waits this long for shards that others hold. They may be waiting for its own.
const PATIENCE: Duration = Duration::from_secs(1);

/// Lends a script or transaction memory beyond the limit, and takes it back.
pub struct Overdraft<'d, 'a> {
    pub(in crate::keyspace) db: &'d mut Db<'a>,
}

impl Overdraft<'_, '_> {
    fn reclaim(&mut self) -> Reclaimed {
        Evictor { db: self.db }.reclaim()
    }

    fn compact(&mut self) -> Option<usize> {
        Compactor { db: self.db }.compact_somewhere().filter(|&bytes| bytes > 0)
    }

    /// Whether `need` more bytes may be stored, as far as `maxmemory` goes.
    pub fn make_room(&mut self, need: usize, claim: &mut RoomClaim, must_finish: bool) -> bool {
        let (budget, limit) = (&self.db.keyspace.budget, self.db.limit());
        let most = limit.max(claim.baseline).saturating_add(reserve_above(limit));
        let wanted = || budget.footprint().charged.saturating_add(need);
        let mut freed = 0;
        if wanted() > most.max(claim.fruitless_below) && (RoomMaker { db: self.db }).could_fit(need)
        {
            while wanted() > most && freed < enough_for(need) {
                let Reclaimed::Bytes(bytes) = self.reclaim() else {
                    // Searching in vain for each write would cost far more than the writes.
                    claim.fruitless_below = usize::from(must_finish) * (wanted() + limit / 64);
                    break;
                };
                freed += bytes;
            }
            // Its writes may not fit the holes that eviction has left.
            let mut compacted = 0;
            while compacted < freed
                && budget.footprint().committed.saturating_add(need) > most
                && let Some(bytes) = self.compact()
            {
                compacted += bytes;
            }
        }
        // It cannot wait, so it does its share and goes on.
        Evacuator { db: self.db }.make_way(need);
        let is_allowed = freed >= need || wanted() <= most || (must_finish && !budget.is_capped());
        if is_allowed {
            let debt = &mut self.db.local.eviction.debt;
            *debt = debt.saturating_add(need.saturating_mul(2).saturating_sub(freed));
        }
        is_allowed
    }

    /// False if an arena can address no more, whatever `maxmemory` is.
    pub fn is_addressable(&self, need: usize) -> bool {
        let (keyspace, ceiling) = (self.db.keyspace, self.db.keyspace.budget.limit(0));
        keyspace.used_memory().saturating_add(need)
            <= ceiling.saturating_add(reserve_above(ceiling))
    }

    /// Frees memory until the process can survive `need` more bytes. False if it cannot.
    #[cold]
    pub fn evict_to_survive(&mut self, need: usize) -> bool {
        let keyspace = self.db.keyspace;
        let is_hopeless = need > keyspace.headroom().saturating_add(keyspace.committed_memory());
        if is_hopeless || self.db.config().maxmemory == 0 {
            return false;
        }
        let (mut fruitless, mut waiting_since) = (0, None);
        while !keyspace.can_survive(need) {
            let reclaimed = match self.compact() {
                Some(bytes) => Reclaimed::Bytes(bytes),
                None if keyspace.budget.awaiting_free() > 0 => Reclaimed::Unknown,
                None => self.reclaim(),
            };
            match reclaimed {
                Reclaimed::Bytes(0) => {}
                Reclaimed::Bytes(_) => (fruitless, waiting_since) = (0, None),
                Reclaimed::Nothing if fruitless < FRUITLESS_ROUNDS => fruitless += 1,
                Reclaimed::Unknown
                    if waiting_since.get_or_insert_with(Instant::now).elapsed() < PATIENCE =>
                {
                    std::thread::yield_now();
                }
                Reclaimed::Nothing | Reclaimed::Unknown => return false,
            }
        }
        true
    }

    /// Frees what this worker's scripts and transactions took from the reserve, so that the next
    /// one finds it whole. False if that needs another slice.
    pub fn repay(&mut self) -> bool {
        let started = self.db.stopwatch.last();
        while self.db.local.eviction.debt > 0 && self.db.keyspace.used_memory() > self.db.limit() {
            match self.reclaim() {
                Reclaimed::Bytes(bytes) => {
                    self.db.local.eviction.debt = self.db.local.eviction.debt.saturating_sub(bytes);
                }
                Reclaimed::Unknown | Reclaimed::Nothing => break,
            }
            if self.db.stopwatch.read() - started > SLICE_NANOS {
                return false;
            }
        }
        self.db.local.eviction.debt = 0;
        true
    }
}
