//! Chooses where to compact, so that holes between records stay within their allowance.

use crate::keyspace::Db;
use crate::stats::Count;

impl Db<'_> {
    /// Compacts a page in the next shard that has too many holes; returns the bytes given back.
    pub(in crate::keyspace) fn compact_somewhere(&mut self) -> Option<usize> {
        (0..self.keyspace.shard_count()).find_map(|_| {
            let shard = self.next_shard();
            self.visit(shard, |db| db.compact_step(shard, 0)).flatten()
        })
    }

    /// Compacts a page of a held shard, if a database has over `tolerance` bytes of holes beyond
    /// its allowance. Returns the bytes of holes removed.
    pub(in crate::keyspace) fn compact_step(
        &mut self,
        shard: usize,
        tolerance: usize,
    ) -> Option<usize> {
        let unused = self.limit().saturating_sub(self.keyspace.used_memory());
        let shard = self.hand.shard_mut(shard);
        let excesses = shard.databases().map(|(index, it)| (it.footprint().excess(), index));
        let (_, index) = excesses.max().filter(|&(excess, _)| excess > tolerance)?;
        let database = shard.database_mut(index);
        let holes = database.arena().hole_bytes();
        database.compact(unused);
        self.keyspace.budget.settle(database);
        self.local.stats.count(Count::CompactedPages, 1);
        Some(holes - database.arena().hole_bytes())
    }
}
