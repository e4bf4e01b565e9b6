//! The accessor: the only way from a command to a key.
//!
//! Its read side (`read.rs`) does lazy expiry, hit and miss counts and the access stamp. Its write
//! side (`write.rs`) does memory accounting, `WATCH`, wake-ups and notifications. So no handler
//! can forget one. This file holds its state and its locks.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use rand::SeedableRng;
use rand::rngs::SmallRng;

use crate::clock::Stopwatch;
use crate::config::{Config, EventClasses};
use crate::insight::Samplers;
use crate::keyspace::lock::{Hand, Place, Wanted};
use crate::keyspace::reclaim::eviction::Evictor;
use crate::keyspace::{Keyspace, Observer};
use crate::shard::{Database, Key, Shard};
use crate::stats::WorkerStats;
use crate::table::KeyHash;
use crate::value::{Editing, Editor, Kind, ValueType};

/// A step back in time longer than this is the clock being set, and is followed.
const CLOCK_SKEW_MAX_MS: u64 = 1000;

/// What a worker keeps from one command to the next.
pub struct Local {
    pub(in crate::keyspace) config: Config,
    config_version: u64,
    pub(in crate::keyspace) rng: SmallRng,
    pub(in crate::keyspace) scratch: Vec<u8>,
    /// Of the hash that is being edited, while `Config::field_events` is on.
    pub(in crate::keyspace) changed_fields: Vec<Vec<u8>>,
    pub(in crate::keyspace) evictor: Evictor,
    pub(in crate::keyspace) samplers: Samplers,
    pub(in crate::keyspace) stats: Arc<WorkerStats>,
    /// Keys with waiters that were written, each with its database.
    pub(in crate::keyspace) ready: VecDeque<(usize, Vec<u8>)>,
}

impl Local {
    pub fn new(seed: u64, stats: Arc<WorkerStats>) -> Self {
        Self {
            config: Config::default(),
            config_version: u64::MAX,
            rng: SmallRng::seed_from_u64(seed),
            scratch: Vec::new(),
            changed_fields: Vec::new(),
            evictor: Evictor::default(),
            samplers: Samplers::default(),
            stats,
            ready: VecDeque::new(),
        }
    }

    #[inline]
    pub(in crate::keyspace) fn editor<'a, T: ValueType>(
        &'a mut self,
        stored: Editing<'a, T>,
    ) -> Editor<'a, T> {
        let Self { config, scratch, changed_fields, .. } = self;
        let mut editor = Editor::new(stored, scratch, &config.packing);
        if T::KIND == Kind::Hash
            && config.field_events
            && config.events.contains(EventClasses::HASH)
        {
            editor.changed_fields = Some(changed_fields);
        }
        editor
    }
}

pub struct Db<'a> {
    pub(in crate::keyspace) keyspace: &'a Keyspace,
    pub(in crate::keyspace) hand: Hand<'a, Shard>,
    pub(in crate::keyspace) local: &'a mut Local,
    pub(in crate::keyspace) observer: &'a dyn Observer,
    pub(crate) stopwatch: Stopwatch<'a>,
    /// The selected database.
    pub(in crate::keyspace) index: usize,
    pub(in crate::keyspace) now: u64,
    /// The stopwatch's reading when `now` was fixed.
    fixed_at_nanos: u64,
    /// Whether accesses stamp keys; `CLIENT NO-TOUCH` turns it off.
    pub(crate) touches: bool,
    /// False while another client's blocked command is being served.
    pub(crate) acts_for_host: bool,
    /// Whether writes add to the count of changes; off for the second half of a move.
    pub(crate) counts_changes: bool,
    /// Whether the observer has yet to hear `changes_ended`.
    pub(in crate::keyspace) reported_changes: bool,
    /// The key that this command stamped last, so that looking again is not a second use.
    pub(in crate::keyspace) stamped: KeyHash,
    /// A key of the request that has been hashed already.
    pub(crate) hashed: Key<'a>,
}

impl<'a> Db<'a> {
    pub(crate) fn new(
        keyspace: &'a Keyspace,
        local: &'a mut Local,
        observer: &'a dyn Observer,
    ) -> Self {
        let stopwatch = keyspace.clock.start();
        let mut db = Self {
            keyspace,
            hand: keyspace.locks.hand(),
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
            stamped: KeyHash::default(),
            hashed: Key::new(&[]),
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

    /// A generator of the caller's own, to use while it borrows values.
    pub fn rng(&mut self) -> SmallRng {
        SmallRng::from_rng(&mut self.local.rng)
    }

    /// Called before each command, nested ones too.
    #[inline(always)]
    pub(crate) fn begin_command(&mut self) {
        self.stamped = KeyHash::default();
        self.refresh_config();
    }

    #[inline(always)]
    fn refresh_config(&mut self) {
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
        self.local.evictor = Evictor::default();
    }

    /// Takes the locks and fixes the time, or reports contention with empty hands.
    /// A command that may `push_to_lists` also takes the token if a `BLMOVE` waits nearby.
    #[inline(always)]
    pub(crate) fn lock(&mut self, wanted: Wanted, push_to_lists: bool, place: &mut Place) -> bool {
        if !self.hand.take(wanted, place) {
            return false;
        }
        if push_to_lists && wanted.shards.into_iter().any(|s| self.hand.shard(s).movers > 0) {
            self.hand.release();
            if !self.hand.take(Wanted { token: true, ..wanted }, place) {
                return false;
            }
        }
        (self.now, self.fixed_at_nanos) = (self.stopwatch.now_ms(), self.stopwatch.last());
        wanted.shards.for_each(|shard| self.agree_on_time(shard));
        true
    }

    /// Keeps time from going back within a shard when two workers' readings cross.
    #[inline]
    fn agree_on_time(&mut self, shard: usize) {
        let seen = &mut self.hand.shard_mut(shard).now;
        if seen.wrapping_sub(self.now) < CLOCK_SKEW_MAX_MS {
            self.now = *seen;
        } else {
            *seen = self.now;
        }
    }

    #[inline]
    pub(crate) fn held(&self) -> Wanted {
        self.hand.held()
    }

    #[inline]
    pub(crate) fn unlock(&mut self) {
        self.end_changes();
        self.hand.release();
    }

    #[inline]
    fn end_changes(&mut self) {
        if self.reported_changes {
            self.reported_changes = false;
            self.observer.changes_ended();
        }
    }

    /// Runs housekeeping on a shard that is not held, unless it is busy.
    pub(crate) fn visit<R>(
        &mut self,
        shard: usize,
        work: impl FnOnce(&mut Self) -> R,
    ) -> Option<R> {
        if self.hand.held().shards.contains(shard) || !self.hand.try_add(shard) {
            return None;
        }
        let selected = self.index;
        let result = work(self);
        self.index = selected;
        self.end_changes();
        self.hand.release_one(shard);
        Some(result)
    }

    /// Makes sure that a shard is held; only the token allows one that was not declared.
    #[inline(always)]
    pub(in crate::keyspace) fn reach(&mut self, shard: usize) -> &mut Shard {
        if !self.hand.held().shards.contains(shard) {
            self.hand.discover(shard, || self.observer.while_waiting());
        }
        self.hand.shard_mut(shard)
    }

    pub(crate) fn reach_all(&mut self) {
        (0..self.keyspace.shard_count()).for_each(|shard| _ = self.reach(shard));
    }

    #[inline(always)]
    pub(in crate::keyspace) fn key<'k>(&self, bytes: &'k [u8]) -> Key<'k> {
        if std::ptr::eq(bytes, self.hashed.bytes) {
            Key { bytes, hash: self.hashed.hash }
        } else {
            Key::new(bytes)
        }
    }

    /// The selected database in the key's shard, which is held.
    #[inline(always)]
    pub(in crate::keyspace) fn database(&self, key: Key) -> Option<&Database> {
        self.hand.shard(self.keyspace.shard_of(key.hash)).database(self.index)
    }

    #[inline(always)]
    pub(in crate::keyspace) fn database_mut(&mut self, key: Key) -> &mut Database {
        self.hand.shard_mut(self.keyspace.shard_of(key.hash)).database_mut(self.index)
    }
}
