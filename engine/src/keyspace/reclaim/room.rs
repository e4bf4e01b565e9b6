//! Keeps memory under `maxmemory`: makes room before a write, with no shard held.
//!
//! A writer frees about what it needs and no more. A larger excess, as when the limit is lowered,
//! is left to maintenance, so no client waits for it.
//!
//! No write that has yet to start is refused while any shard has something to evict. One that could
//! not fit even after every allowed eviction, or beside the values that it is built from, is
//! refused before it evicts anything; under `volatile-*` that is checked from 64 KiB up. `EXEC`
//! makes room for all its queued writes or is refused whole. As in Redis, `EXPIRE` works when
//! memory is full, although a deadline takes 13 bytes, so under `noeviction` it can leave memory
//! over the limit.

use super::compaction::Compactor;
use super::compression::compressor::{Compressor, Relief};
use super::evacuation::Evacuator;
use super::eviction::{Evictor, Reclaimed};
use super::slot_indexes::SlotIndexer;
use crate::config::Policy;
use crate::keyspace::{Db, Keyspace};
use crate::shard::Footprint;

/// How long a writer makes room before its worker serves the other clients.
pub(super) const SLICE_NANOS: u64 = 500_000;
/// A need this large is claimed, so that other writers do not use up the room being made.
const CLAIM_MIN: usize = 64 << 10;
/// A writer frees this much beyond twice its need, if memory is that far over.
const EXTRA_BYTES: usize = 1 << 10;
/// The totals move in steps, so they drift up to this fraction over the limit by themselves.
const DRIFT_DIVISOR: usize = 256;
/// More growth than this is another client's claim, and not for the next writer to make good.
const UNFORESEEN_MAX: usize = 256 << 10;
/// A transaction or script takes memory this fraction over the limit before it evicts on its way.
const RESERVE_DIVISOR: usize = 20;
const RESERVE_MIN: usize = 64 << 10;

/// How far a transaction or script takes memory over `limit` while there are keys to evict.
pub fn reserve_above(limit: usize) -> usize {
    (limit / RESERVE_DIVISOR).max(RESERVE_MIN)
}

/// The most that a write frees for `need` bytes, however far memory is over the limit.
pub(super) fn enough_for(need: usize) -> usize {
    need + need.min(CLAIM_MIN) + EXTRA_BYTES
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Room {
    Made,
    /// Ask again after a pause.
    NotYet,
    Impossible,
}

/// A client's progress in making room, which lasts until its command has run.
#[derive(Default)]
pub struct RoomClaim {
    /// The part of the need that the budget's totals include.
    claimed: Footprint,
    freed: usize,
    /// Since when it has waited for compression, in UNIX milliseconds.
    waiting_since: Option<u64>,
    /// The need that has been met.
    pub granted: usize,
    /// The memory in use once it was met, which is over the limit while a lowered one takes effect.
    pub(super) baseline: usize,
    /// A script or transaction found nothing to evict, and does not look again below this.
    pub(super) fruitless_below: usize,
}

impl Keyspace {
    #[inline]
    pub(crate) fn release_room(&self, claim: &mut RoomClaim) {
        if claim.claimed.charged > 0 {
            self.budget.exchange(&mut claim.claimed, Footprint::default());
        }
        (claim.freed, claim.granted, claim.baseline, claim.fruitless_below) = (0, 0, 0, 0);
        claim.waiting_since = None;
    }

    /// Hands one command of a transaction or script its part of the room made for them all.
    #[inline]
    pub(crate) fn spend_room(&self, claim: &mut RoomClaim, need: usize) {
        if claim.claimed.charged > 0 {
            let left = claim.claimed.charged.saturating_sub(need);
            self.budget.exchange(&mut claim.claimed, Footprint { charged: left, committed: left });
        }
        claim.granted = need;
    }
}

/// Makes room for writes.
pub struct RoomMaker<'d, 'a> {
    pub(in crate::keyspace) db: &'d mut Db<'a>,
}

impl<'a> RoomMaker<'_, 'a> {
    fn evictor(&mut self) -> Evictor<'_, 'a> {
        Evictor { db: self.db }
    }

    /// Evicts, and where the policy has nothing to evict, compresses.
    pub fn make_room(&mut self, need: usize, claim: &mut RoomClaim) -> Room {
        SlotIndexer { db: self.db }.give_way(need.saturating_sub(claim.claimed.charged));
        let room = self.evict_for(need, claim);
        if room != Room::Impossible || !self.could_ever_hold(need) {
            return room;
        }
        let unclaimed = need.saturating_sub(claim.claimed.charged);
        match (Compressor { db: self.db }).relieve_writer(unclaimed, &mut claim.waiting_since) {
            Relief::Given if self.evict_for(need, claim) == Room::Made => Room::Made,
            Relief::Given | Relief::NotYet => Room::NotYet,
            Relief::None => Room::Impossible,
        }
    }

    fn evict_for(&mut self, need: usize, claim: &mut RoomClaim) -> Room {
        let (budget, limit) = (&self.db.keyspace.budget, self.db.limit());
        if need > claim.claimed.charged {
            if !self.could_fit(need - claim.claimed.charged) {
                return Room::Impossible;
            }
            // With nothing to evict, a claim would only have other writers refused.
            if need >= CLAIM_MIN && self.db.config().policy != Policy::NoEviction {
                budget.exchange(&mut claim.claimed, Footprint { charged: need, committed: need });
            }
        }
        let unclaimed = need.saturating_sub(claim.claimed.charged);
        let (started, mut steps) = (self.db.stopwatch.last(), 0_u32);
        // A command that is only being queued needs nothing, and makes nothing good.
        let unforeseen = if need == 0 { 0 } else { self.unforeseen_growth(limit) };
        let enough = enough_for(need) + unforeseen;
        // The totals move in steps, so a small need is met by counting what was freed.
        let goal = (budget.footprint().charged + unclaimed).saturating_sub(limit).min(enough);
        let freed_before = if unclaimed == 0 { 0 } else { claim.freed };
        while budget.footprint().charged + unclaimed > limit
            && claim.freed - freed_before < if unclaimed == 0 { enough } else { goal }
        {
            match self.evictor().reclaim() {
                Reclaimed::Bytes(bytes) => claim.freed += bytes,
                Reclaimed::Unknown => return Room::NotYet,
                Reclaimed::Nothing => return Room::Impossible,
            }
            steps += 1;
            if steps.is_multiple_of(32) && self.db.stopwatch.read() - started > SLICE_NANOS {
                return Room::NotYet;
            }
        }
        // What is freed in the background, or lies in holes, is still resident.
        let room_in_holes = |used: Footprint| used.committed + unclaimed > limit.max(used.charged);
        let mut compacted = 0;
        while compacted < need + unforeseen && room_in_holes(budget.footprint()) {
            let Some(bytes) = (Compactor { db: self.db }).compact_somewhere() else { break };
            compacted += bytes.max(1);
            if compacted < need + unforeseen && self.db.stopwatch.read() - started > SLICE_NANOS {
                return Room::NotYet;
            }
        }
        if !(Evacuator { db: self.db }).make_way(need + unforeseen) {
            return Room::NotYet;
        }
        let awaiting = budget.awaiting_free();
        if awaiting > 0 && budget.footprint().committed + awaiting > limit + limit / RESERVE_DIVISOR
        {
            return Room::NotYet;
        }
        (claim.granted, claim.baseline) = (need, budget.footprint().charged);
        self.db.local.eviction.charged_after_room = Some(claim.baseline);
        Room::Made
    }

    /// What earlier writes have added beyond the room made for them. One more member can turn a
    /// packed collection into one several times its size.
    fn unforeseen_growth(&self, limit: usize) -> usize {
        let Some(before) = self.db.local.eviction.charged_after_room else { return 0 };
        let accepted = before.max(limit.saturating_add(limit / DRIFT_DIVISOR));
        self.db.keyspace.used_memory().saturating_sub(accepted).min(UNFORESEEN_MAX)
    }

    /// Whether so many bytes would fit with nothing else stored.
    pub fn could_ever_hold(&self, bytes: usize) -> bool {
        let limit = self.db.keyspace.budget.limit(self.db.config().maxmemory);
        bytes.saturating_add(self.db.keyspace.learner.bytes()) <= limit - limit / 64
    }

    /// False if evicting all that the policy allows would not be enough, so that nothing is
    /// evicted in vain.
    pub(super) fn could_fit(&mut self, need: usize) -> bool {
        let limit = self.db.limit();
        let excess = self.db.keyspace.used_memory().saturating_add(need).saturating_sub(limit);
        if !self.could_ever_hold(need) {
            return false;
        }
        if need < CLAIM_MIN || !matches!(self.db.config().policy, Policy::Volatile(_)) {
            return true;
        }
        let mut missing = excess.min(need);
        for shard in 0..self.db.keyspace.shard_count() {
            let found = self.db.visit_to_reclaim(shard, |db| {
                db.guard.shard_mut(shard).databases.summary().expiring_bytes
            });
            missing = found.map_or(0, |bytes| missing.saturating_sub(bytes));
            if missing == 0 {
                return true;
            }
        }
        false
    }
}
