//! What the dispatcher and housekeeping hold: a `Db`, the taking of its locks, and the way to
//! each job that is not a handler's. A handler gets the `Db` alone, and so can do none of these.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::Relaxed;

use super::access::db::Recording;
use super::access::interests::KeyInterests;
use super::cut::waits::SnapshotWaits;
use super::probes::insight::Probe;
use super::reclaim::compression::compressor::Compressor;
use super::reclaim::expiry::Expirer;
use super::reclaim::leftovers::Leftovers;
use super::reclaim::overdraft::Overdraft;
use super::reclaim::room::RoomMaker;
use super::{Db, Filler, Keyspace, Local, Observer, Prefetch, ShardSet, Ticket, Wanted};
use crate::clock::Stopwatch;
use crate::config::Policy;
use crate::shard::Key;
use crate::stats::Count;
use crate::table::KeyHash;

/// A step back in time longer than this is the clock being set, and is followed.
const CLOCK_SKEW_MAX_MS: u64 = 1000;

pub struct Driver<'a> {
    db: Db<'a>,
    /// The log's offset after the latest command's effects, or 0.
    logged_to: u64,
}

impl Drop for Driver<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.db.has_committed {
            self.db.keyspace.log.wake_readers();
        }
    }
}

impl<'a> Deref for Driver<'a> {
    type Target = Db<'a>;

    #[inline(always)]
    fn deref(&self) -> &Db<'a> {
        &self.db
    }
}

impl DerefMut for Driver<'_> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.db
    }
}

impl<'a> Driver<'a> {
    pub fn new(keyspace: &'a Keyspace, local: &'a mut Local, observer: &'a dyn Observer) -> Self {
        Self { db: Db::new(keyspace, local, observer), logged_to: 0 }
    }

    #[inline(always)]
    pub fn stopwatch(&mut self) -> &mut Stopwatch<'a> {
        &mut self.db.stopwatch
    }

    /// Spares the handler from hashing this key of its request again.
    #[inline(always)]
    pub fn remember_hash(&mut self, key: Key<'a>) {
        self.db.hashed = key;
    }

    /// Turned off while another client's blocked command is being served.
    pub fn act_for_host(&mut self, on: bool) {
        self.db.acts_for_host = on;
    }

    /// Called before each command, nested ones too.
    #[inline(always)]
    pub fn begin_command(&mut self) {
        self.db.stamped = KeyHash::default();
        self.db.refresh_config();
    }

    /// For commands from a log, and for a load.
    pub fn set_replaying(&mut self, on: bool) {
        self.db.replays = on;
    }

    #[inline(always)]
    pub fn begin_handler(&mut self, writes: bool, records_results: bool) {
        self.db.writes = writes;
        self.db.recording = if records_results { Recording::Results } else { Recording::Request };
    }

    /// A command that failed halfway, as on a damaged HyperLogLog, would fail on a replica too.
    /// So each of its keys is recorded as it was left.
    #[cold]
    pub fn record_after_failure(&mut self, key: &[u8]) {
        if self.db.has_changed && self.db.is_recording() {
            self.db.recording = Recording::AsTold;
            self.db.record_edit(Key::new(key), None, &[]);
        }
    }

    #[inline(always)]
    pub fn end_handler(&mut self, request: &[&[u8]]) {
        if std::mem::take(&mut self.db.has_changed)
            && self.db.recording == Recording::Request
            && self.db.is_recording()
        {
            self.db.push_effect(request);
        }
    }

    #[inline]
    pub fn logged_to(&self) -> u64 {
        self.logged_to
    }

    /// Takes the locks and fixes the time, or reports contention with no shard held.
    /// A command that may `push_to_lists` also takes the token if a `BLMOVE` waits nearby.
    #[inline(always)]
    pub fn lock(&mut self, wanted: &Wanted, push_to_lists: bool, ticket: &mut Ticket) -> bool {
        if !self.db.guard.take(wanted, ticket) {
            return false;
        }
        let has_no_movers = |shard| self.db.guard.shard(shard).movers == 0;
        if push_to_lists && !wanted.shards.all_pass(has_no_movers) && !self.add_token(ticket) {
            return false;
        }
        self.fix_time();
        wanted.shards.for_each(|shard| {
            self.catch_up_with(shard);
            self.db.guard.shard_mut(shard).now = self.db.now;
        });
        true
    }

    #[cold]
    fn add_token(&mut self, ticket: &mut Ticket) -> bool {
        let wanted = self.held().with_token_if(true);
        self.db.guard.release();
        self.db.guard.take(&wanted, ticket)
    }

    /// In place of `lock`, for a command that only reads this key. Fails unless the shard's lock
    /// is shared and the read would leave the shard as it is.
    #[inline(always)]
    pub fn share(&mut self, key: Key) -> bool {
        let shard = self.db.keyspace.shard_of(key.hash);
        self.db.guard.try_share(shard, &mut self.db.local.reader) && self.stays_sharing(shard, key)
    }

    #[inline(never)]
    fn stays_sharing(&mut self, shard: usize, key: Key) -> bool {
        self.fix_time();
        self.catch_up_with(shard);
        let Some(handle) = self.db.find_without_trace(key) else {
            self.db.guard.release();
            return false;
        };
        self.db.foreseen = Some((key.hash, handle));
        self.db.stats().count(Count::SharedReads, 1);
        true
    }

    /// Follows `share` or `lock`, for such a command.
    #[inline(always)]
    pub fn count_read(&mut self, key: Key) {
        self.db.guard.count_read(self.db.keyspace.shard_of(key.hash), &mut self.db.local.reader);
    }

    #[inline(always)]
    fn fix_time(&mut self) {
        (self.db.now, self.db.fixed_at_nanos) =
            (self.db.stopwatch.now_ms(), self.db.stopwatch.last());
    }

    /// Keeps time from going back within a shard when two workers' readings cross.
    #[inline(always)]
    fn catch_up_with(&mut self, shard: usize) {
        let seen = self.db.guard.shard(shard).now;
        if seen.wrapping_sub(self.db.now) < CLOCK_SKEW_MAX_MS {
            self.db.now = seen;
        }
    }

    #[inline(always)]
    pub fn prefetch(&mut self, prefetch: &mut Prefetch) {
        prefetch.run(self.db.keyspace, &mut self.db.local.reader);
    }

    #[inline(always)]
    pub fn prefetch_locks(&self, shards: &ShardSet) {
        shards.for_each(|it| self.db.keyspace.prefetch_lock(it, &self.db.local.reader));
    }

    #[inline]
    pub fn held(&self) -> &Wanted {
        self.db.guard.held()
    }

    /// Between commands, with the locks still held.
    #[inline]
    pub fn commit(&mut self) {
        if self.db.has_effects {
            self.logged_to = self.db.commit_effects(true);
        }
    }

    #[inline]
    pub fn unlock(&mut self) {
        self.commit();
        self.db.end_changes();
        self.db.guard.release();
    }

    /// What a command takes that has an effect and needs no other lock.
    pub fn own_lock(&self) -> Wanted {
        Wanted::own_lock_of(self.db.local.worker)
    }

    /// With its locks held: whether the rules have changed since the command was admitted.
    #[inline(always)]
    pub fn must_admit_again(&self) -> bool {
        self.db.keyspace.config_version.load(Relaxed) != self.db.local.config_version
    }

    /// Until `unpin_keys`, no key that is touched is evicted, and any other may be.
    #[inline]
    pub fn pin_keys(&mut self) {
        let config = self.db.config();
        self.db.pins_keys = config.maxmemory != 0 && config.policy != Policy::NoEviction;
    }

    #[inline]
    pub fn unpin_keys(&mut self) {
        self.db.pins_keys = false;
        self.db.local.pinned.clear();
    }

    pub fn hold_all(&mut self) {
        (0..self.db.keyspace.shard_count()).for_each(|shard| _ = self.db.hold(shard));
    }

    #[inline(always)]
    pub fn room(&mut self) -> RoomMaker<'_, 'a> {
        RoomMaker { db: &mut self.db }
    }

    #[inline(always)]
    pub fn overdraft(&mut self) -> Overdraft<'_, 'a> {
        Overdraft { db: &mut self.db }
    }

    #[inline(always)]
    pub fn interests(&mut self) -> KeyInterests<'_, 'a> {
        KeyInterests { db: &mut self.db }
    }

    #[inline(always)]
    pub fn compressor(&mut self) -> Compressor<'_, 'a> {
        Compressor { db: &mut self.db }
    }

    #[inline(always)]
    pub fn expirer(&mut self) -> Expirer<'_, 'a> {
        Expirer { db: &mut self.db }
    }

    #[inline(always)]
    pub fn leftovers(&mut self) -> Leftovers<'_, 'a> {
        Leftovers { db: &mut self.db }
    }

    #[inline(always)]
    pub fn snapshot_waits(&mut self) -> SnapshotWaits<'_, 'a> {
        SnapshotWaits { db: &mut self.db }
    }

    #[inline(always)]
    pub fn probe(&mut self) -> Probe<'_, 'a> {
        Probe { db: &mut self.db }
    }

    #[inline(always)]
    pub fn filler(&mut self) -> Filler<'_, 'a> {
        self.set_replaying(true);
        // What is loaded is no change: the log goes on from the file.
        self.db.recording = Recording::Request;
        Filler { db: &mut self.db }
    }
}
