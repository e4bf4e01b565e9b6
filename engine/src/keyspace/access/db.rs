//! The accessor: the only way from a command to a key.
//!
//! Its read side (`read.rs`) does lazy expiry, hit and miss counts and the access stamp. Its write
//! side (`write.rs`) does memory accounting, `WATCH`, wake-ups and notifications. So no handler
//! can forget one. This file holds its state.

use std::sync::atomic::Ordering;

use rand::SeedableRng;
use rand::rngs::SmallRng;

use crate::clock::Stopwatch;
use crate::compression::Expansions;
use crate::config::Config;
use crate::keyspace::lock::Guard;
use crate::keyspace::reclaim::candidates::EvictionState;
use crate::keyspace::{Keyspace, Local, Observer};
use crate::memory::Handle;
use crate::shard::{Database, Key, Shard};
use crate::stats::WorkerStats;
use crate::table::KeyHash;

/// What a use does to a key that exists.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::keyspace) enum Touch {
    Read,
    Edit,
    /// Gives it a value that owes nothing to the old one.
    Overwrite,
}

/// What stands for the running command in the log of effects.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::keyspace) enum Recording {
    Request,
    Results,
    /// What its handler has given to `Db::record`.
    AsTold,
}

pub struct Db<'a> {
    pub(in crate::keyspace) keyspace: &'a Keyspace,
    pub(in crate::keyspace) guard: Guard<'a, Shard>,
    pub(in crate::keyspace) local: &'a mut Local,
    pub(in crate::keyspace) observer: &'a dyn Observer,
    pub(in crate::keyspace) stopwatch: Stopwatch<'a>,
    /// The selected database.
    pub(in crate::keyspace) index: usize,
    pub(in crate::keyspace) now: u64,
    /// The stopwatch's reading when `now` was fixed.
    pub(in crate::keyspace) fixed_at_nanos: u64,
    /// Whether accesses stamp keys; `CLIENT NO-TOUCH` turns it off.
    pub(crate) touches: bool,
    /// False while another client's blocked command is being served.
    pub(in crate::keyspace) acts_for_host: bool,
    /// Whether writes add to the count of changes; off for the second half of a move.
    pub(crate) counts_changes: bool,
    /// Whether the observer has yet to hear `changes_ended`.
    pub(in crate::keyspace) reported_changes: bool,
    /// Whether the keys that are touched are noted in `Local::pinned`.
    pub(in crate::keyspace) pins_keys: bool,
    /// Whether commands come from a log. They see what has expired, as its writer did not.
    pub(in crate::keyspace) replays: bool,
    /// Whether the running command is a write.
    pub(in crate::keyspace) writes: bool,
    pub(in crate::keyspace) recording: Recording,
    /// Whether a script has asked that the running command be left out of the log.
    pub(in crate::keyspace) skips_log: bool,
    /// Whether the running command has changed anything.
    pub(in crate::keyspace) has_changed: bool,
    /// Whether effects await their commit.
    pub(in crate::keyspace) has_effects: bool,
    /// Whether the log's readers are to be woken.
    pub(in crate::keyspace) has_committed: bool,
    /// The key that this command stamped last, so that looking again is not a second use.
    pub(in crate::keyspace) stamped: KeyHash,
    /// A key of the request that has been hashed already.
    pub(in crate::keyspace) hashed: Key<'a>,
    /// The record of the key for which a shard is shared.
    pub(in crate::keyspace) foreseen: Option<(KeyHash, Handle)>,
    /// The plain forms of the compressed values that have been read since the last lookup of one.
    pub(super) expansions: Expansions,
}

impl<'a> Db<'a> {
    pub(in crate::keyspace) fn new(
        keyspace: &'a Keyspace,
        local: &'a mut Local,
        observer: &'a dyn Observer,
    ) -> Self {
        let stopwatch = keyspace.clock.start();
        let mut db = Self {
            keyspace,
            guard: keyspace.locks.guard(),
            local,
            observer,
            now: stopwatch.now_ms(),
            fixed_at_nanos: 0,
            stopwatch,
            index: 0,
            touches: true,
            acts_for_host: true,
            counts_changes: true,
            reported_changes: false,
            pins_keys: false,
            replays: false,
            writes: false,
            recording: Recording::Results,
            skips_log: false,
            has_changed: false,
            has_effects: false,
            has_committed: false,
            stamped: KeyHash::default(),
            hashed: Key::new(&[]),
            foreseen: None,
            expansions: Expansions::default(),
        };
        db.refresh_config();
        db
    }

    #[inline]
    pub fn keyspace(&self) -> &'a Keyspace {
        self.keyspace
    }

    #[inline]
    pub fn config(&self) -> &Config {
        &self.local.config
    }

    #[inline]
    pub fn stats(&self) -> &WorkerStats {
        &self.local.stats
    }

    /// UNIX milliseconds, frozen for a command, transaction or script.
    #[inline]
    pub fn now(&self) -> u64 {
        self.now
    }

    /// The time against which deadlines have passed: `now`, or 0 for a command from a log.
    #[inline]
    pub fn expiry_time(&self) -> u64 {
        if self.replays { 0 } else { self.now }
    }

    /// As `now`, in microseconds.
    pub fn now_micros(&self) -> u64 {
        self.stopwatch.micros_at(self.fixed_at_nanos)
    }

    /// The number of the selected database.
    #[inline]
    pub fn selected(&self) -> usize {
        self.index
    }

    /// `index` must be below the number of databases.
    #[inline]
    pub fn select(&mut self, index: usize) {
        self.index = index;
    }

    /// Runs `work` with another database selected.
    pub fn within<R>(&mut self, index: usize, work: impl FnOnce(&mut Self) -> R) -> R {
        let selected = std::mem::replace(&mut self.index, index);
        let result = work(self);
        self.index = selected;
        result
    }

    /// Whether `need` more bytes fit as things stand.
    #[inline]
    pub fn has_room(&self, need: usize) -> bool {
        self.keyspace.budget.has_room(self.config(), need)
    }

    #[inline]
    pub(in crate::keyspace) fn limit(&self) -> usize {
        self.keyspace.budget.limit(self.config().maxmemory)
    }

    /// A generator of the caller's own, to use while it borrows values.
    pub fn rng(&mut self) -> SmallRng {
        SmallRng::from_rng(&mut self.local.rng)
    }

    #[inline(always)]
    pub(in crate::keyspace) fn refresh_config(&mut self) {
        let version = self.keyspace.config_version.load(Ordering::Acquire);
        if version != self.local.config_version {
            self.adopt_config(version);
        }
    }

    #[cold]
    #[inline(never)]
    fn adopt_config(&mut self, version: u64) {
        self.local.config = *self.keyspace.config.read();
        self.local.config_version = version;
        self.local.eviction = EvictionState::default();
    }

    #[inline]
    pub(in crate::keyspace) fn end_changes(&mut self) {
        if self.reported_changes {
            self.reported_changes = false;
            self.observer.changes_ended();
        }
    }

    /// Runs housekeeping on a shard that is not held, unless it is busy.
    pub(in crate::keyspace) fn visit<R>(
        &mut self,
        shard: usize,
        work: impl FnOnce(&mut Self) -> R,
    ) -> Option<R> {
        if self.guard.held().shards.contains(shard) || !self.guard.try_add(shard) {
            return None;
        }
        let selected = self.index;
        let result = self.commit_apart(work);
        self.index = selected;
        self.end_changes();
        self.guard.release_one(shard);
        Some(result)
    }

    /// As `visit`, for work that may remove keys, which rests during a pause. A script or
    /// transaction that pins its keys may also do it in the shards that it holds.
    pub(in crate::keyspace) fn visit_to_reclaim<R>(
        &mut self,
        shard: usize,
        work: impl FnOnce(&mut Self) -> R,
    ) -> Option<R> {
        // Asked with the shard held, since a pause begins under every lock.
        let work =
            |db: &mut Self| (!db.keyspace.is_resting.load(Ordering::Relaxed)).then(|| work(db));
        if self.pins_keys && self.guard.held().shards.contains(shard) {
            self.within(self.index, work)
        } else {
            self.visit(shard, work).flatten()
        }
    }

    /// Makes sure that a shard is held; only the token allows one that was not declared.
    #[inline(always)]
    pub(in crate::keyspace) fn hold(&mut self, shard: usize) -> &mut Shard {
        if !self.guard.held().shards.contains(shard) {
            self.guard.discover(shard, || self.observer.while_waiting());
        }
        self.guard.shard_mut(shard)
    }

    #[inline(always)]
    pub(in crate::keyspace) fn key<'k>(&self, bytes: &'k [u8]) -> Key<'k> {
        if std::ptr::eq(bytes, self.hashed.bytes) {
            Key { bytes, hash: self.hashed.hash }
        } else {
            Key::new(bytes)
        }
    }

    /// The keys of the whole server, judged by one held shard.
    pub(in crate::keyspace) fn estimate_keys(&mut self, shard: usize) -> usize {
        if !self.guard.is_sharing() {
            self.guard.shard_mut(shard).databases.summary();
        }
        self.guard.shard(shard).databases.keys_at_last_summary() * self.keyspace.shard_count()
    }

    /// The selected database in the key's shard, which is held.
    #[inline(always)]
    pub(in crate::keyspace) fn database(&self, key: Key) -> Option<&Database> {
        self.guard.shard(self.keyspace.shard_of(key.hash)).database(self.index)
    }

    #[inline(always)]
    pub(in crate::keyspace) fn database_mut(&mut self, key: Key) -> &mut Database {
        self.guard.shard_mut(self.keyspace.shard_of(key.hash)).database_mut(self.index)
    }
}
