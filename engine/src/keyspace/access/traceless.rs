//! Tells whether a read would leave its shard as it is, and so can run beside other reads.
//!
//! This only foresees. The read itself is the ordinary one, and runs under the lock if it has
//! anything to write: a stamp, an expiry, an expansion, or what is learned from a miss.

use super::db::{Db, Touch};
use super::stamp::usage_after;
use crate::config::Policy;
use crate::keyspace::probes::insight::has_heard_enough;
use crate::keyspace::reclaim::adaptive::mark_after;
use crate::memory::Handle;
use crate::shard::{Key, Usage};

/// While eviction is far off, a stamp this old is not worth the lock. Redis's count whole seconds.
pub(in crate::keyspace) const STAMP_SLACK_MS: u64 = 900;

impl Db<'_> {
    /// The key's record, if reading it would leave no trace.
    #[inline(always)]
    pub(in crate::keyspace) fn find_without_trace(&self, key: Key) -> Option<Handle> {
        let database = self.database(key)?;
        database.find(key).filter(|&handle| {
            let record = database.record(handle);
            !record.is_compressed()
                && database.due(record) >= self.now
                && self.keeps_stamp(record.usage())
                && has_heard_enough(self, key, database, record)
        })
    }

    /// It draws from a copy of the generator, so the read will draw the same.
    #[inline(always)]
    fn keeps_stamp(&self, old: Usage) -> bool {
        let (config, now, rng) = (self.config(), self.now, &mut self.local.usage_rng.clone());
        if config.adapts() {
            let mark = mark_after(old, Touch::Read, self.keyspace.learner.tick(), rng);
            return Usage::marked(mark, now) == old;
        }
        let new = usage_after(old, (Touch::Read, true), now, config, rng);
        new == old
            || (new.has_counter_of(old)
                && old.idle_ms(now) < self.keyspace.stamp_slack_ms
                && (config.policy == Policy::NoEviction
                    || self.keyspace.used_memory() < self.limit() / 2))
    }
}
