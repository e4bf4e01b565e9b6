//! What the adaptive policies keep, on workloads that defeat LRU or LFU.

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::{MIB, OK, existing, fill, limited, set};
use crate::config::{Policy, Ranking};
use crate::testing::TestCache;

const ADAPTIVE: &str = "allkeys-adaptive";
/// Holds about 450 keys of `VALUE_LEN`.
const LIMIT: usize = MIB / 2;
const VALUE_LEN: usize = 1000;

/// Reads a key as an application does, storing it after a miss. Says whether it missed.
fn fetch(cache: &mut TestCache, key: &str, len: usize, options: &[&str]) -> bool {
    let missed = cache.run(&["GET", key]) == b"$-1\r\n";
    if missed {
        assert_eq!(set(cache, key, len, options), OK);
    }
    missed
}

/// The misses among reads of these keys, a millisecond apart.
fn misses(cache: &mut TestCache, prefix: &str, numbers: impl Iterator<Item = usize>) -> usize {
    let missed = |n: &usize| {
        cache.advance_ms(1);
        fetch(cache, &format!("{prefix}{n}"), VALUE_LEN, &[])
    };
    numbers.filter(missed).count()
}

fn random(keys: usize, requests: usize) -> impl Iterator<Item = usize> {
    let mut rng = SmallRng::seed_from_u64(requests as u64);
    (0..requests).map(move |_| rng.random_range(0..keys))
}

#[test]
fn a_working_set_outlasts_a_scan_of_ten_times_the_cache() {
    for (policy, kept) in [(ADAPTIVE, 190..=200), ("allkeys-lru", 0..=0)] {
        for scan_reads in [true, false] {
            let mut cache = limited(LIMIT, policy);
            misses(&mut cache, "hot", random(200, 2000));
            if scan_reads {
                misses(&mut cache, "scan", 0..4500);
            } else {
                cache.advance_ms(1);
                fill(&mut cache, "scan", 0..4500, VALUE_LEN, &[]);
            }
            let found = existing(&mut cache, "hot", 0..200);
            assert!(kept.contains(&found), "{policy} kept {found}; reads: {scan_reads}");
        }
    }
}

#[test]
fn a_new_working_set_displaces_one_that_was_read_far_more() {
    for (policy, expected) in [(ADAPTIVE, 0..100), ("allkeys-lfu", 200..2000)] {
        let mut cache = limited(LIMIT, policy);
        misses(&mut cache, "old", random(400, 12_000));
        misses(&mut cache, "new", random(350, 2500));
        let missed = misses(&mut cache, "new", random(350, 2000));
        assert!(expected.contains(&missed), "{policy} missed {missed}");
    }
}

#[test]
fn part_of_a_loop_that_does_not_fit_stays() {
    let mut cache = limited(LIMIT, ADAPTIVE);
    misses(&mut cache, "k", (0..900).cycle().take(4 * 900));
    // With room for half of the keys, no policy misses less than half of the time.
    let missed = misses(&mut cache, "k", (0..900).cycle().take(4 * 900));
    assert!(missed < 4 * 900 * 62 / 100, "{missed}");
}

#[test]
fn keys_that_are_read_once_after_their_write_go_once_read() {
    let mut cache = limited(LIMIT, ADAPTIVE);
    let mut lost = 0;
    for n in 0..5000_usize {
        fill(&mut cache, "job", n..n + 1, VALUE_LEN, &[]);
        let job = format!("job{}", n.saturating_sub(330));
        lost += usize::from(cache.run(&["GET", &job]) == b"$-1\r\n" && n >= 3000);
    }
    assert!(lost < 100, "{lost}");
}

#[test]
fn small_values_outlast_large_ones_that_are_read_as_often() {
    let mut cache = limited(LIMIT, ADAPTIVE);
    for n in random(1000, 4000) {
        fetch(&mut cache, &format!("small{n}"), 100, &[]);
        fetch(&mut cache, &format!("large{n}"), 5000, &[]);
    }
    let (small, large) =
        (existing(&mut cache, "small", 0..1000), existing(&mut cache, "large", 0..1000));
    assert!(small > 930 && large > 50, "{small} small, {large} large");
}

#[test]
fn a_burst_of_large_writes_does_not_flush_many_small_keys() {
    let mut cache = limited(2 * MIB, ADAPTIVE);
    for n in (0..8000).cycle().take(16_000) {
        fetch(&mut cache, &format!("small{n}"), 10, &[]);
    }
    fill(&mut cache, "large", 0..300, 30_000, &[]);
    let kept = existing(&mut cache, "small", 0..8000);
    assert!(kept > 7000, "{kept}");
}

#[test]
fn keys_about_to_expire_go_first() {
    for policy in [ADAPTIVE, "volatile-adaptive"] {
        let mut cache = limited(LIMIT, policy);
        for n in 0..350 {
            cache.advance_ms(2);
            fetch(&mut cache, &format!("brief{n}"), VALUE_LEN, &["PX", "1000"]);
            fetch(&mut cache, &format!("lasting{n}"), VALUE_LEN, &["EX", "1000"]);
        }
        let [brief, lasting] =
            ["brief", "lasting"].map(|it| 350 - existing(&mut cache, it, 0..350));
        assert!(brief > 200 && lasting < brief / 5, "{policy} lost {brief} and {lasting}");
    }
}

#[test]
fn being_overwritten_earns_a_key_nothing() {
    let mut cache = limited(LIMIT, ADAPTIVE);
    let mut missed = 0;
    for (step, n) in random(350, 4000).enumerate() {
        fill(&mut cache, "written", step % 300..step % 300 + 1, VALUE_LEN, &[]);
        missed +=
            usize::from(fetch(&mut cache, &format!("read{n}"), VALUE_LEN, &[]) && step > 2000);
    }
    assert!(missed < 60, "{missed}");
}

#[test]
fn a_popular_key_keeps_its_standing_when_it_expires_or_is_deleted() {
    let mut cache = limited(LIMIT, ADAPTIVE);
    for n in 0..4 {
        fetch(&mut cache, "popular", VALUE_LEN, &["EX", "1"]);
        misses(&mut cache, "other", 100 * n..100 * n + 100);
    }
    let standing = cache.integer("OBJECT FREQ popular");
    assert!(standing > cache.integer("OBJECT FREQ other399"));
    cache.advance_ms(2000);
    cache.maintain();
    cache.check("SET popular again", OK);
    cache.check("DEL popular", ":1\r\n");
    cache.check("SET popular again", OK);
    assert_eq!(cache.integer("OBJECT FREQ popular"), standing);
}

#[test]
fn a_new_write_can_be_read_back_however_little_it_promises() {
    let mut cache = limited(LIMIT, ADAPTIVE);
    for n in random(3000, 8000) {
        fetch(&mut cache, &format!("hot{n}"), 150, &[]);
    }
    for n in 0..100 {
        fill(&mut cache, "large", n..n + 1, 20_000, &[]);
        fill(&mut cache, "small", n..n + 1, 150, &[]);
        cache.maintain();
        assert_eq!(existing(&mut cache, "large", n..n + 1), 1, "{n}");
        random(3000, 50 + n).for_each(|n| _ = cache.run(&["GET", &format!("hot{n}")]));
    }
}

#[test]
fn the_history_counts_toward_the_limit_and_is_freed_with_the_policy() {
    let mut cache = limited(MIB, ADAPTIVE);
    for n in 0..16_000 {
        fetch(&mut cache, &format!("key:{n:010}"), 50, &[]);
        // A write may add 8 KiB that the next few make good, and two such may come together.
        assert!(cache.engine.keyspace.used_memory() <= MIB + MIB / 64);
    }
    cache.validate();
    let used = cache.engine.keyspace.used_memory();
    cache.configure(|it| (it.maxmemory, it.policy) = (0, Policy::AllKeys(Ranking::Random)));
    cache.maintain();
    cache.validate();
    let history = used - cache.engine.keyspace.used_memory();
    assert!((MIB / 50..MIB / 22).contains(&history), "{history}");
}

#[test]
fn a_switch_of_policy_keeps_idle_time_and_what_is_hot() {
    let lfu = Policy::AllKeys(Ranking::LeastFrequentlyUsed);
    for (first, second) in [(ADAPTIVE, lfu), ("allkeys-lfu", Policy::AllKeys(Ranking::Adaptive))] {
        let mut cache = limited(LIMIT, first);
        misses(&mut cache, "hot", random(100, 2000));
        misses(&mut cache, "cold", 0..300);
        cache.advance_ms(7000);
        cache.configure(|config| config.policy = second);
        assert_eq!(cache.integer("OBJECT IDLETIME cold299"), 7, "{first}");
        fill(&mut cache, "new", 0..250, VALUE_LEN, &[]);
        let kept = existing(&mut cache, "hot", 0..100);
        assert!(kept >= 97, "{kept} after {first}");
        cache.validate();
    }
}

#[test]
fn a_key_whose_tick_has_wrapped_still_counts_as_old() {
    // So small a cache ticks with every request.
    let mut cache = limited(LIMIT, ADAPTIVE);
    fill(&mut cache, "stale", 0..20, 10_000, &[]);
    fill(&mut cache, "fresh", 0..20, 10_000, &[]);
    let read_fresh =
        |cache: &mut TestCache, n| _ = cache.run(&["TOUCH", &format!("fresh{}", n % 20)]);
    for n in 0..62_000 {
        cache.advance_ms(1);
        read_fresh(&mut cache, n);
    }
    for n in 0..15 {
        fill(&mut cache, "new", n..n + 1, 10_000, &[]);
        (0..20).for_each(|n| read_fresh(&mut cache, n));
    }
    assert_eq!(existing(&mut cache, "fresh", 0..20), 20);
    assert!(existing(&mut cache, "stale", 0..20) < 20);
}

#[test]
fn what_one_worker_learns_from_reads_guides_another_that_only_writes() {
    let mut reader = limited(LIMIT, ADAPTIVE);
    let mut writer = reader.connect();
    let mut missed = 0;
    for (step, n) in (0..900).cycle().take(8 * 900).enumerate() {
        if reader.run(&["GET", &format!("k{n}")]) == b"$-1\r\n" {
            fill(&mut writer, "k", n..n + 1, VALUE_LEN, &[]);
            missed += usize::from(step >= 4 * 900);
        }
    }
    assert!(missed < 4 * 900 * 66 / 100, "{missed}");
}
