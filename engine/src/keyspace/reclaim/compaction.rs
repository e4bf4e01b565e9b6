//! Chooses where to compact, so that holes between records stay within their allowance.

use crate::keyspace::Db;
use crate::stats::Count;

/// Gives back the memory in holes.
pub struct Compactor<'d, 'a> {
    pub(in crate::keyspace) db: &'d mut Db<'a>,
}

impl Compactor<'_, '_> {
    /// Compacts a page in the next shard that has too many holes; returns the bytes given back.
    pub fn compact_somewhere(&mut self) -> Option<usize> {
        (0..self.db.keyspace.shard_count()).find_map(|_| {
            let shard = self.db.local.eviction.next_shard(self.db.keyspace.shard_count());
            self.db.visit_to_reclaim(shard, |db| Compactor { db }.step(shard, 0)).flatten()
        })
    }

    /// Compacts a page of a held shard, if a database has over `tolerance` bytes of holes beyond
    /// its allowance. Returns the bytes of holes removed.
    pub fn step(&mut self, shard: usize, tolerance: usize) -> Option<usize> {
        let unused = self.db.limit().saturating_sub(self.db.keyspace.used_memory());
        let shard = self.db.guard.shard_mut(shard);
        let overview = shard.databases.overview();
        let most = overview.total().most_excess.max(tolerance + 1);
        let index = overview.find(0, |summary| summary.most_excess >= most)?;
        let database = shard.database_mut(index);
        let holes = database.arena().hole_bytes();
        database.compact(unused);
        self.db.keyspace.budget.settle(database);
        self.db.local.stats.count(Count::CompactedPages, 1);
        Some(holes - database.arena().hole_bytes())
    }
}
