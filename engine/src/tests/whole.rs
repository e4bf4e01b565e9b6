//! A transaction that has begun to write runs to its end, whatever memory it needs.

use super::{MIB, OK, OUT_OF_MEMORY, existing, fill, limited};
use crate::testing::TestCache;

/// `DBSIZE` comes first, so every shard is held.
fn transact(cache: &mut TestCache, lines: impl IntoIterator<Item = String>) -> String {
    cache.check("MULTI", OK);
    cache.check("DBSIZE", "+QUEUED\r\n");
    lines.into_iter().for_each(|line| cache.check(&line, "+QUEUED\r\n"));
    String::from_utf8(cache.run(&["EXEC"])).unwrap()
}

/// Each adds 20 kB that its arguments do not show.
fn growing(count: usize) -> impl Iterator<Item = String> {
    (0..count).map(|n| format!("SETRANGE grown{n} 19999 x"))
}

#[test]
fn a_large_union_after_a_set_under_every_lock_is_stored() {
    let mut cache = limited(2 * MIB, "allkeys-lru");
    fill(&mut cache, "old", 0..2200, 1000, &[]);
    cache.advance_ms(10);
    (0..3000).for_each(|n| cache.check(&format!("SADD s{} {n:0100}", n % 2), ":1\r\n"));
    let reply = transact(&mut cache, ["SET a 1".into(), "SUNIONSTORE all s0 s1".into()]);
    assert!(reply.ends_with("+OK\r\n:3000\r\n"), "{reply}");
    cache.check("EXISTS a all s0 s1", ":4\r\n");
    cache.validate();
}

#[test]
fn it_evicts_from_its_own_shards_but_no_key_that_it_has_touched() {
    for policy in ["allkeys-lru", "allkeys-random", "allkeys-adaptive", "volatile-ttl"] {
        let mut cache = limited(2 * MIB, policy);
        fill(&mut cache, "touched", 0..200, 1000, &["EX", "100"]);
        cache.advance_ms(10);
        fill(&mut cache, "old", 0..1400, 1000, &["EX", "200"]);
        assert_eq!(existing(&mut cache, "touched", 0..200), 200);
        // Neither `WATCH` nor `EXISTS` counts as a use, so these keys are still the first to go.
        (0..100).for_each(|n| cache.check(&format!("WATCH touched{n}"), OK));
        let looks = (100..200).map(|n| format!("EXISTS touched{n}"));
        let reply = transact(&mut cache, looks.chain(growing(70)));
        assert!(!reply.contains("OOM"), "{policy}");
        assert_eq!(existing(&mut cache, "touched", 0..200), 200, "{policy}");
        assert_eq!(existing(&mut cache, "grown", 0..70), 70, "{policy}");
        let committed = cache.engine.keyspace.committed_memory();
        assert!(committed <= 2 * MIB + 2 * MIB / 12, "{policy}: {committed}");
        cache.validate();
    }
}

#[test]
fn the_keys_that_it_has_listed_stay_too() {
    let mut cache = limited(MIB, "allkeys-lru");
    fill(&mut cache, "old", 0..500, 1000, &[]);
    transact(&mut cache, ["KEYS *".into()].into_iter().chain(growing(50)));
    cache.check("DBSIZE", ":550\r\n");
}

#[test]
fn with_nothing_to_evict_it_passes_the_limit_and_housekeeping_makes_up_for_it() {
    for (policy, evicts) in [("noeviction", false), ("volatile-lru", false), ("allkeys-lru", true)]
    {
        let mut cache = limited(MIB, policy);
        assert!(!transact(&mut cache, growing(150)).contains("OOM"), "{policy}");
        cache.check("DBSIZE", ":150\r\n");
        cache.maintain();
        assert_eq!(cache.engine.keyspace.used_memory() <= MIB, evicts, "{policy}");
        cache.check("SET k v", if evicts { OK } else { OUT_OF_MEMORY });
        cache.validate();
    }
}

#[test]
fn it_is_refused_only_what_the_process_could_not_survive() {
    let mut cache = limited(MIB, "noeviction");
    cache.engine.keyspace.set_capacity(2 * MIB);
    assert!(transact(&mut cache, growing(150)).ends_with(OUT_OF_MEMORY));
    let committed = cache.engine.keyspace.committed_memory();
    assert!((2 * MIB - 100_000..=2 * MIB + 30_000).contains(&committed), "{committed}");
}

#[test]
fn it_evicts_below_the_limit_if_it_could_not_finish_otherwise() {
    let mut cache = limited(8 * MIB, "allkeys-lru");
    fill(&mut cache, "old", 0..2000, 1000, &[]);
    let capacity = cache.engine.keyspace.committed_memory() + MIB / 2;
    cache.engine.keyspace.set_capacity(capacity);
    assert!(!transact(&mut cache, growing(60)).contains("OOM"));
    assert_eq!(existing(&mut cache, "grown", 0..60), 60);
    assert!(existing(&mut cache, "old", 0..2000) > 900);
    assert!(cache.engine.keyspace.committed_memory() <= capacity + 30_000);
    cache.validate();
}

#[test]
fn it_evicts_for_working_memory_which_a_lone_command_is_refused() {
    let mut cache = limited(16 * MIB, "allkeys-lru");
    (0..4000)
        .for_each(|n| cache.check(&format!("RPUSH list {n:0100}"), &format!(":{}\r\n", n + 1)));
    fill(&mut cache, "old", 0..4000, 1000, &[]);
    cache.engine.keyspace.set_capacity(cache.engine.keyspace.committed_memory() + 100_000);
    let sort = "SORT list ALPHA LIMIT 0 10 STORE first";
    cache.check(sort, "-OOM the command needs more memory than the process has left\r\n");
    assert_eq!(existing(&mut cache, "old", 0..4000), 4000);
    let reply = transact(&mut cache, ["SET a 1".into(), sort.into()]);
    assert!(reply.ends_with("+OK\r\n:10\r\n"), "{reply}");
    assert!(existing(&mut cache, "old", 0..4000) > 2000);
    cache.validate();
}
