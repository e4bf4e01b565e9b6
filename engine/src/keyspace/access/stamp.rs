//! What a use does to a key's stamp.

use rand::rngs::SmallRng;

use super::db::Touch;
use crate::config::{Config, Ranking};
use crate::keyspace::lock::Guard;
use crate::memory::Handle;
use crate::shard::{Shard, Usage};

/// Under all policies but the adaptive ones. `is_use` is false for a second look at a key.
#[inline(always)]
pub(in crate::keyspace) fn usage_after(
    mut usage: Usage,
    (touch, is_use): (Touch, bool),
    now: u64,
    config: &Config,
    rng: &mut SmallRng,
) -> Usage {
    let by_writes = config.policy.ranking() == Some(Ranking::LeastRecentlyModified);
    if if by_writes { touch != Touch::Read } else { is_use } {
        usage = usage.renewed(now, config);
    }
    if is_use { usage.counted(config, rng) } else { usage }
}

/// Stores what `change` makes of a record's usage, and gives that. A reader that shares the lock
/// stores nothing, having foreseen that there is no need.
#[inline(always)]
pub(in crate::keyspace) fn restamp(
    guard: &mut Guard<Shard>,
    (shard, database): (usize, usize),
    handle: Handle,
    change: impl FnOnce(Usage) -> Usage,
) -> Usage {
    if guard.is_sharing() {
        let database = guard.shard(shard).database(database).expect("it has the record");
        return change(database.record(handle).usage());
    }
    let database = guard.shard_mut(shard).database_mut(database);
    let usage = change(database.record(handle).usage());
    database.set_usage(handle, usage);
    usage
}
