//! Looks at every shard in turn, holding one at a time, for figures that need no single instant.
//!
//! A slow script must not hold up `INFO`, so a shard that stays busy is passed over. A census then
//! has that shard as it was last counted, which housekeeping does in every cycle.

use std::time::{Duration, Instant};

use super::census::{Census, ShardCensus};
use crate::keyspace::lock::Guard;
use crate::keyspace::{Db, Keyspace, ShardSet};
use crate::shard::Shard;

/// For all the busy shards of one round together: far longer than any ordinary command.
const PATIENCE: Duration = Duration::from_millis(3);

impl Keyspace {
    /// From a thread that holds no shard.
    pub fn census(&self) -> Census {
        self.census_beside(&self.locks.guard())
    }

    /// Whether a key had a deadline when its shard was last counted. It takes no shard.
    pub fn had_expiring_keys(&self) -> bool {
        self.last_counts.iter().any(|count| count.lock().has_expiring_keys())
    }

    /// As `had_expiring_keys`, for the number of keys.
    pub fn keys_last_counted(&self) -> usize {
        self.last_counts.iter().map(|count| count.lock().keys()).sum()
    }

    fn census_beside(&self, held: &Guard<Shard>) -> Census {
        self.look_at_shards(held, |index, shard| self.recount(index, shard));
        Census { shards: self.last_counts.iter().map(|count| count.lock().clone()).collect() }
    }

    pub(in crate::keyspace) fn recount(&self, index: usize, shard: &Shard) {
        *self.last_counts[index].lock() = ShardCensus::of(shard, self.cycle_nanos[index].get());
    }

    /// `held` is what the calling thread holds already.
    pub(super) fn look_at_shards(&self, held: &Guard<Shard>, mut look: impl FnMut(usize, &Shard)) {
        let mut left = ShardSet::all(self.shard_count());
        let mut patient_until = None;
        loop {
            for index in left.iter() {
                let mut guard = self.locks.guard();
                if held.held().shards.contains(index) {
                    look(index, held.shard(index));
                } else if guard.try_add(index) {
                    look(index, guard.shard(index));
                } else {
                    continue;
                }
                left.remove(index);
            }
            if left.is_empty() {
                return;
            }
            let now = Instant::now();
            if now > *patient_until.get_or_insert(now + PATIENCE) {
                return;
            }
            std::thread::yield_now();
        }
    }
}

impl Db<'_> {
    pub fn census(&self) -> Census {
        self.keyspace.census_beside(&self.guard)
    }
}
