//! Hot keys, and usage by prefix.

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::{MIB, is_hit, limited};
use crate::config::PrefixRule;
use crate::insight::PrefixUsage;
use crate::stats::Count;
use crate::testing::TestCache;

fn usage(cache: &TestCache, prefix: &str) -> PrefixUsage {
    let mut prefixes = cache.engine.keyspace.estimates().prefixes().into_iter();
    prefixes.find(|usage| usage.prefix == prefix.as_bytes()).unwrap()
}

#[track_caller]
fn assert_near(estimate: u64, truth: u64) {
    assert!(estimate.abs_diff(truth) <= truth / 5, "{estimate} for {truth}");
}

#[test]
fn a_quiet_cache_has_exact_prefixes() {
    let mut cache = limited(0, "noeviction");
    cache.ask("MSET user:1 abcdef user:2:name v plain v");
    cache.ask("MGET user:1 user:1 user:3 gone:1 other");
    let row = |it: &PrefixUsage| {
        let (hits, misses) = (it.lookups.hits, it.lookups.all_misses());
        format!("{} {} {} {hits} {misses}", it.prefix.escape_ascii(), it.keys, it.bytes)
    };
    let rows: Vec<_> = cache.engine.keyspace.estimates().prefixes().iter().map(row).collect();
    assert_eq!(rows, ["user:* 2 40 2 1", "* 1 16 0 1", "gone:* 0 0 0 1"]);
}

#[test]
fn the_separator_and_depth_decide_the_prefix() {
    let mut cache = limited(0, "noeviction");
    cache.configure(|config| config.prefixes = PrefixRule { separator: Some(b'/'), depth: 2 });
    cache.ask(&format!("MSET a/b/c/d v a/b v a:b v {}/x v", "long".repeat(16)));
    assert_eq!(["a/b/", "a/", ""].map(|prefix| usage(&cache, prefix).keys), [1, 1, 2]);
}

#[test]
fn large_prefixes_stand_out_from_countless_small_ones() {
    let (mut cache, mut rng) = (limited(2 * MIB, "allkeys-lrm"), SmallRng::seed_from_u64(3));
    cache.configure(|config| config.prefixes.depth = 1);
    let mut hits = 0;
    for n in 0..60_000 {
        cache.run(&["MSET", &format!("{n}:own"), "v", &format!("page:{n}"), "v"]);
        hits += u64::from(is_hit(&mut cache, &format!("page:{}", rng.random_range(0..=n))));
    }
    let (page, keys) = (usage(&cache, "page:"), cache.integer("DBSIZE") as u64);
    assert_near(page.keys, keys / 2);
    assert_near(page.bytes, keys / 2 * 20);
    assert_near(page.lookups.hits + page.lookups.all_misses(), 60_000);
    assert_near(page.lookups.hits, hits);
    assert_near(page.evictions, cache.count(Count::EvictedKeys) / 2);
    assert!(cache.engine.keyspace.estimates().prefixes().len() < 10);
    assert!(cache.engine.keyspace.estimates().shared_bytes() < 48 << 10);
}

#[test]
fn hot_keys_stand_out_with_their_rates_and_then_fade() {
    let (mut cache, huge) = (limited(0, "noeviction"), "h".repeat(200));
    for n in 0..100_000 {
        match n % 10 {
            0..3 => _ = is_hit(&mut cache, "read"),
            3 => _ = cache.run(&["INCR", &huge]),
            _ => _ = is_hit(&mut cache, &format!("cold:{n}")),
        }
        cache.advance_ms(u64::from(n % 20 == 0));
    }
    let hot = cache.engine.keyspace.estimates().hot_keys();
    let names: Vec<_> = hot.iter().map(|key| (&key.name[..], key.is_truncated)).collect();
    assert_eq!(names, [(&b"read"[..], false), (&huge.as_bytes()[..128], true)]);
    assert_near(hot[0].accesses_per_second as u64, 6000);
    cache.advance_ms(300_000);
    assert_eq!(cache.engine.keyspace.estimates().hot_keys(), []);
}

#[test]
fn among_evenly_read_keys_neither_one_of_them_nor_a_rare_one_is_hot() {
    let (mut cache, mut rng) = (limited(0, "noeviction"), SmallRng::seed_from_u64(4));
    // 600 reads a second.
    for tenth in 0..700 {
        (0..60).for_each(|_| {
            _ = is_hit(&mut cache, &format!("{}:profile", rng.random_range(0..30_000)))
        });
        if tenth % 200 == 0 {
            is_hit(&mut cache, "rare");
        }
        cache.advance_ms(100);
        cache.maintain();
        assert_eq!(cache.engine.keyspace.estimates().hot_keys(), []);
    }
}

#[test]
fn a_rare_key_beside_a_few_hot_ones_is_not_listed_and_a_modest_one_has_its_rate() {
    let mut cache = limited(0, "noeviction");
    for tenth in 0..1200 {
        (0..59).for_each(|n| _ = is_hit(&mut cache, &format!("hot:{}", n % 5)));
        is_hit(&mut cache, if tenth % 200 == 0 { "rare" } else { "modest" });
        cache.advance_ms(100);
        cache.maintain();
        let hot = cache.engine.keyspace.estimates().hot_keys();
        assert!(hot.iter().all(|key| key.name != b"rare"));
        let modest =
            hot.iter().find(|key| key.name == b"modest").map(|key| key.accesses_per_second);
        assert!(tenth < 50 || (7.0..13.0).contains(&modest.unwrap()), "{modest:?}");
    }
}
