//! When a cluster node has its indexes by slot, which shows in its memory.

use super::{MIB, fill, fill_up};
use crate::config::{Compression, Policy, Ranking};
use crate::testing::TestCache;

const KEYS: usize = 4000;

fn node(policy: Policy) -> TestCache {
    let mut cache = TestCache::serving_every_slot();
    cache.configure(|it| {
        (it.maxmemory, it.policy, it.compression) = (MIB, policy, Compression::Off)
    });
    fill(&mut cache, "k", 0..KEYS, 10, &[]);
    cache.maintain();
    cache
}

/// The memory in use after a search by slot and the housekeeping that follows.
fn search(cache: &mut TestCache) -> usize {
    let keyspace = &cache.engine.keyspace;
    keyspace.ownership().unwrap().note_search(keyspace.clock().start().now_ms());
    settled(cache)
}

fn settled(cache: &mut TestCache) -> usize {
    cache.maintain();
    cache.validate();
    cache.engine.keyspace.used_memory()
}

#[test]
fn indexes_come_with_the_second_search_and_go_a_minute_after_the_last() {
    let cache = &mut node(Policy::NoEviction);
    let unindexed = settled(cache)..settled(cache) + KEYS;
    assert!(unindexed.contains(&search(cache)));
    cache.advance_ms(61_000);
    assert!(unindexed.contains(&search(cache)));
    assert!(search(cache) > unindexed.start + 8 * KEYS);
    cache.advance_ms(59_000);
    assert!(settled(cache) > unindexed.start + 8 * KEYS);
    cache.advance_ms(2000);
    assert!(settled(cache) < unindexed.end);
}

#[test]
fn indexes_give_way_to_writes_that_would_be_refused() {
    let cache = &mut node(Policy::NoEviction);
    search(cache);
    search(cache);
    let without_indexes = fill_up(&mut node(Policy::NoEviction), "big", 1000);
    assert!(fill_up(cache, "big", 1000) >= without_indexes - 5);
    let full = settled(cache);
    assert_eq!([search(cache), search(cache)], [full; 2]);
}

#[test]
fn indexes_give_way_to_one_large_write() {
    for policy in [Policy::NoEviction, Policy::Volatile(Ranking::LeastRecentlyUsed)] {
        let cache = &mut node(policy);
        let room = MIB - search(cache) - 4 * KEYS;
        assert!(search(cache) + room > MIB);
        fill(cache, "big", 0..1, room, &[]);
    }
}

#[test]
fn a_full_cache_evicts_for_its_indexes_and_keeps_them_up() {
    let cache = &mut node(Policy::AllKeys(Ranking::LeastRecentlyUsed));
    fill(cache, "timed", 0..KEYS, 300, &["PX", "100"]);
    search(cache);
    let keys = cache.integer("DBSIZE");
    assert!(search(cache) <= MIB && cache.integer("DBSIZE") < keys);
    fill(cache, "more", 0..KEYS / 4, 300, &[]);
    cache.advance_ms(200);
    settled(cache);
}
