//! What a load needs of the accessor besides `restore`.
//!
//! Tables grow eightfold toward the size that the file announces, so a false size costs little.
//! They are trimmed at the end, or when memory runs short.

use std::ops::{Deref, DerefMut};

use super::reclaim::compression::compressor::Compressor;
use super::reclaim::evacuation::Evacuator;
use super::reclaim::eviction::{Evictor, Reclaimed};
use super::reclaim::room::RoomMaker;
use super::{Db, reserve_above};
use crate::config::Policy;
use crate::shard::Database;
use crate::stats::Count;
use crate::table::KeyHash;

/// A table is made for at most this many times the keys that it has, whatever a file announces.
const PRESIZE_FACTOR: usize = 8;
/// A smaller table grows cheaply enough by itself.
const PRESIZE_KEYS_MIN: usize = 128;

/// An accessor for filling the keyspace from a file.
pub struct Filler<'d, 'a> {
    pub(super) db: &'d mut Db<'a>,
}

impl<'a> Deref for Filler<'_, 'a> {
    type Target = Db<'a>;

    #[inline]
    fn deref(&self) -> &Db<'a> {
        self.db
    }
}

impl DerefMut for Filler<'_, '_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Self::Target {
        self.db
    }
}

impl Filler<'_, '_> {
    /// Runs `work` with a shard held, unless that is busy.
    pub fn visit<R>(&mut self, shard: usize, work: impl FnOnce(&mut Filler) -> R) -> Option<R> {
        self.db.visit(shard, |db| work(&mut Filler { db }))
    }

    /// Whether so many bytes would fit with nothing else stored.
    pub fn could_ever_hold(&mut self, bytes: usize) -> bool {
        RoomMaker { db: self.db }.could_ever_hold(bytes)
    }

    /// Keeps this accessor's writes, which are no client's, out of the reports on hot keys.
    pub fn hide_from_insight(&mut self) {
        self.db.local.config.insight = false;
    }

    /// As `visit`, but waits for the shard. No shard is held.
    pub fn await_shard<R>(&mut self, shard: usize, work: impl FnOnce(&mut Filler) -> R) -> R {
        let mut work = Some(work);
        loop {
            match self.visit(shard, |db| work.take().map(|work| work(db))).flatten() {
                Some(result) => return result,
                None => std::thread::yield_now(),
            }
        }
    }

    /// Follows the storing of `added` keys in a held shard, of `announced` in the whole selected
    /// database. Its table takes a few long steps to its final size instead of many short ones.
    pub fn presize_table(&mut self, shard: usize, added: usize, announced: usize) {
        let Some(database) = self.db.guard.shard_mut(shard).databases.get_mut(self.db.index) else {
            return;
        };
        let (len, mut size) = (database.len(), announced / self.db.keyspace.shard_count());
        while size / PRESIZE_FACTOR > len {
            size /= PRESIZE_FACTOR;
        }
        let has_just_passed_a_step = size / PRESIZE_FACTOR + added > len;
        if has_just_passed_a_step && (PRESIZE_KEYS_MIN..size).contains(&len) {
            database.resize_table(size - len);
            self.db.keyspace.budget.settle(database);
        }
    }

    /// Gives back the room that was made for keys that have not come. No shard is held.
    pub fn trim_tables(&mut self) {
        self.change_databases(|database| {
            if database.table().is_roomy() {
                database.resize_table(0);
            }
        });
    }

    fn change_databases(&mut self, change: impl Fn(&mut Database)) {
        for shard in 0..self.db.keyspace.shard_count() {
            self.await_shard(shard, |Filler { db }| {
                for (_, database) in db.guard.shard_mut(shard).databases_mut() {
                    change(database);
                    db.keyspace.budget.settle(database);
                }
            });
        }
    }

    /// For a key in a held shard.
    #[inline]
    pub fn prefetch_bucket(&self, hash: KeyHash) {
        let database = self.db.guard.shard(self.db.keyspace.shard_of(hash)).database(self.db.index);
        database.inspect(|database| database.table().prefetch(hash));
    }

    /// Compresses, with no shard held, until `need` more bytes fit or nothing is left. A file that
    /// `is_nearly_loaded` with nothing evicted is worth a greater effort.
    pub fn compress_to_fit(&mut self, need: usize, is_nearly_loaded: bool) {
        let may_squeeze = is_nearly_loaded && self.db.stats().get(Count::EvictedKeys) == 0;
        Compressor { db: self.db }.compress_to_fit(need, false);
        if may_squeeze && self.db.keyspace.used_memory().saturating_add(need) > self.db.limit() {
            self.change_databases(Database::lend_hole_allowance);
            Compressor { db: self.db }.compress_to_fit(need, true);
        }
    }

    /// `finish` must follow.
    pub fn begin(&mut self) {
        Compressor { db: self.db }.begin_load();
    }

    /// Follows a load, whether or not it succeeded.
    pub fn finish(&mut self) {
        Compressor { db: self.db }.end_load();
        self.trim_tables();
    }

    /// Whether the policy applies to a key with this deadline.
    pub fn may_evict(&self, deadline: Option<u64>) -> bool {
        match self.db.config().policy {
            _ if self.db.keyspace.holds_removals() => false,
            Policy::NoEviction => false,
            Policy::AllKeys(_) => true,
            Policy::Volatile(_) => deadline.is_some(),
        }
    }

    /// Evicts, with no shard held, until `need` more bytes fit. Once there is nothing to evict,
    /// false only if the process cannot hold them.
    pub fn evict_to_fit(&mut self, need: usize) -> bool {
        let (keyspace, limit) = (self.db.keyspace, self.db.limit());
        let wanted = || keyspace.used_memory().saturating_add(need);
        while wanted() > limit {
            match (Evictor { db: self.db }).reclaim() {
                Reclaimed::Bytes(_) => {}
                Reclaimed::Unknown => std::thread::yield_now(),
                Reclaimed::Nothing => return self.can_hold_past_limit(need),
            }
        }
        while !(Evacuator { db: self.db }).make_way(need) {
            std::thread::yield_now();
        }
        true
    }

    /// The reserve is always allowed, since the same keys seldom take the same room twice.
    fn can_hold_past_limit(&self, need: usize) -> bool {
        let keyspace = self.db.keyspace;
        let wanted = keyspace.used_memory().saturating_add(need);
        let is_within = |limit: usize| wanted <= limit.saturating_add(reserve_above(limit));
        let addressable = keyspace.budget.limit(0);
        is_within(self.db.limit()) || (is_within(addressable) && keyspace.headroom() > need)
    }
}
