//! Why reads missed.

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::{MIB, is_hit, limited, zipf};
use crate::config::EventClasses;
use crate::insight::MissReason::{self, Deleted, Evicted, Expired, Unknown};
use crate::stats::Count;
use crate::testing::TestCache;

const MISSES: usize = 100_000;

fn counts(cache: &TestCache) -> [u64; 4] {
    MissReason::ALL.map(|reason| cache.count(reason.count()))
}

#[track_caller]
fn check_miss(cache: &mut TestCache, key: &str, reason: MissReason) {
    let mut expected = counts(cache);
    expected[reason as usize] += 1;
    assert!(!is_hit(cache, key));
    assert_eq!(counts(cache), expected, "{key}");
}

/// Misses the keys that `next` gives, each with its true reason.
#[track_caller]
fn check_shares(
    cache: &mut TestCache,
    mut next: impl FnMut(usize, &mut SmallRng) -> (String, MissReason),
) {
    let (mut truth, mut rng) = ([0_u64; 4], SmallRng::seed_from_u64(1));
    for n in 0..MISSES {
        let (key, reason) = next(n, &mut rng);
        assert!(!is_hit(cache, &key));
        truth[reason as usize] += 1;
    }
    let counts = counts(cache);
    assert_eq!([counts.iter().sum(), cache.count(Count::Misses)], [MISSES as u64; 2]);
    let is_close = |n: usize| counts[n].abs_diff(truth[n]) < MISSES as u64 / 20;
    assert!((0..4).all(is_close), "{counts:?} for {truth:?}");
}

/// Stores the keys and lets them expire, a few at a time.
fn expire(cache: &mut TestCache, keys: impl Iterator<Item = String>) {
    for (n, key) in keys.enumerate() {
        cache.run(&["SET", &key, "v", "PX", "10"]);
        if n % 5000 == 0 {
            cache.advance_ms(100);
            cache.maintain();
        }
    }
    cache.advance_ms(100);
    cache.maintain();
}

fn delete(cache: &mut TestCache, key: &str) {
    cache.run(&["SET", key, "v"]);
    cache.run(&["DEL", key]);
}

#[test]
fn every_way_that_a_key_can_leave_has_its_reason() {
    for (lines, reason) in [
        ("SET other v", Unknown),
        ("SET k v; DEL k", Deleted),
        ("SET k v; UNLINK k", Deleted),
        ("SET k v; GETDEL k", Deleted),
        ("SET k v; EXPIRE k -1", Deleted),
        ("SET k v; RENAME k other", Deleted),
        ("SET k v; MOVE k 1", Deleted),
        ("SET k v; FLUSHDB", Deleted),
        ("SET k v; FLUSHALL ASYNC", Deleted),
        ("SET k v; SWAPDB 0 1", Unknown),
        ("RPUSH k v; LPOP k", Deleted),
        ("SADD k v; SINTERSTORE k k none", Deleted),
        ("SET k v PX 5", Expired),
        ("HSET k f v; HPEXPIRE k 5 FIELDS 1 f", Expired),
        ("SET k v; DEL k; SET k v PX 5", Expired),
        ("SELECT 1; SET k v; DEL k; SELECT 0", Unknown),
    ] {
        for by_cycle in [false, true] {
            let mut cache = limited(0, "noeviction");
            lines.split("; ").for_each(|line| _ = cache.ask(line));
            cache.advance_ms(86_400_000);
            if by_cycle {
                cache.maintain();
            }
            check_miss(&mut cache, "k", reason);
        }
    }
}

#[test]
fn a_hundred_keys_under_skew_get_their_shares() {
    let mut cache = limited(4 * MIB, "allkeys-lru");
    expire(&mut cache, (0..100).step_by(3).map(|n| format!("k:{n}")));
    (1..100).step_by(3).for_each(|n| delete(&mut cache, &format!("k:{n}")));
    check_shares(&mut cache, |_, rng| {
        let n = zipf(100, rng);
        (format!("k:{n}"), [Expired, Deleted, Unknown][n % 3])
    });
}

#[test]
fn far_more_keys_than_are_remembered_get_their_shares_phase_by_phase() {
    const EACH: usize = 30_000;
    let mut cache = limited(MIB, "allkeys-lru");
    expire(&mut cache, (0..EACH).map(|n| format!("k:{n}")));
    (EACH..2 * EACH).for_each(|n| delete(&mut cache, &format!("k:{n}")));
    cache.configure(|config| config.events = EventClasses::EVICTED);
    (3 * EACH..4 * EACH).for_each(|n| _ = cache.run(&["SET", &format!("k:{n}"), &"v".repeat(300)]));
    let evicted = cache.events();
    check_shares(&mut cache, |n, rng| match [Expired, Deleted, Unknown, Evicted][n * 4 / MISSES] {
        Evicted => (evicted[n % evicted.len()].replace("evicted ", ""), Evicted),
        reason => (format!("k:{}", n * 4 / MISSES * EACH + rng.random_range(0..EACH)), reason),
    });
    let census = cache.engine.keyspace.census();
    assert_eq!(census.shards.iter().map(|shard| shard.insight_bytes).sum::<usize>(), 12 << 10);
}

#[test]
fn a_few_hot_missing_keys_do_not_wreck_the_shares() {
    const KEYS: usize = 60_000;
    let mut cache = limited(4 * MIB, "allkeys-lru");
    (0..3).for_each(|n| delete(&mut cache, &format!("page:{}", KEYS + n)));
    expire(&mut cache, (0..KEYS).map(|n| format!("page:{n}")));
    check_shares(&mut cache, |n, rng| match n % 5 {
        0 => (format!("page:{}", KEYS + n % 3), Deleted),
        1 => (format!("flag:{}", n % 3), Unknown),
        2 => (format!("page:{}", n % 3), Expired),
        3 => (format!("page:{}", rng.random_range(0..KEYS)), Expired),
        _ => (format!("visitor:{n}"), Unknown),
    });
}

#[test]
fn a_burst_of_misses_on_remembered_keys_is_counted_exactly() {
    let mut cache = limited(0, "noeviction");
    expire(&mut cache, (0..100).step_by(3).map(|n| format!("k:{n}")));
    (1..100).step_by(3).for_each(|n| delete(&mut cache, &format!("k:{n}")));
    (0..30_000).for_each(|n| _ = is_hit(&mut cache, &format!("k:{}", n % 99)));
    assert_eq!(counts(&cache), [10_000, 0, 10_000, 10_000]);
}

#[test]
fn a_key_borrows_its_reason_from_keys_named_like_it() {
    const EACH: usize = 20_000;
    let mut cache = limited(MIB, "allkeys-lru");
    expire(&mut cache, (0..EACH).map(|n| format!("session:{n}")));
    (0..EACH).for_each(|n| delete(&mut cache, &format!("page:{n}")));
    let mut wrong = 0;
    for n in 0..EACH {
        // Each is of a family of its own, and so a stranger.
        let odd: String = n.to_string().bytes().map(|digit| char::from(digit + 49)).collect();
        for (key, reason) in
            [(format!("session:{n}"), Expired), (format!("page:{n}"), Deleted), (odd, Unknown)]
        {
            let before = cache.count(reason.count());
            is_hit(&mut cache, &key);
            wrong += usize::from(cache.count(reason.count()) == before);
        }
    }
    assert!(wrong < 3 * EACH / 50, "{wrong}");
}

#[test]
fn a_flush_too_large_to_go_through_still_counts_as_deletion() {
    const KEYS: usize = 60_000;
    let mut cache = limited(0, "noeviction");
    (0..KEYS).for_each(|n| _ = cache.run(&["SET", &format!("k:{n}"), "v"]));
    cache.check("FLUSHALL", "+OK\r\n");
    check_shares(&mut cache, |_, rng| {
        let n = rng.random_range(0..KEYS * 3 / 2);
        (format!("k:{n}"), if n < KEYS { Deleted } else { Unknown })
    });
}

#[test]
fn with_insight_off_misses_are_unknown_and_nothing_is_kept() {
    let mut cache = limited(0, "noeviction");
    delete(&mut cache, "before");
    cache.configure(|config| config.insight = false);
    delete(&mut cache, "after");
    check_miss(&mut cache, "after", Unknown);
    cache.maintain();
    cache.configure(|config| config.insight = true);
    check_miss(&mut cache, "before", Unknown);
}
