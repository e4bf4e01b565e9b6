//! The expiry cycle, on keys that nobody reads. `DBSIZE` counts them until it has removed them.

use ebbcache_protocol::Resp;

use super::{OK, existing, fill};
use crate::config::EventClasses;
use crate::stats::Count;
use crate::testing::TestCache;

/// The most by which the wheel is late.
const TICK_MS: u64 = 16;

fn keys_after(cache: &mut TestCache, ms: u64) -> i64 {
    cache.advance_ms(ms);
    cache.maintain();
    cache.integer("DBSIZE")
}

#[test]
fn short_lived_keys_are_found_among_long_lived_ones() {
    let mut cache = TestCache::new(Resp::V2);
    fill(&mut cache, "long", 0..10_000, 1, &["EX", "86400"]);
    fill(&mut cache, "short", 0..20, 1, &["PX", "100"]);
    assert_eq!(keys_after(&mut cache, 100), 10_020);
    assert_eq!(keys_after(&mut cache, TICK_MS), 10_000);
    assert_eq!(cache.count(Count::ExpiredKeys), 20);
    cache.validate();
}

#[test]
fn a_key_goes_within_a_tick_of_its_deadline_however_far_off() {
    for ttl_ms in [1, 15, 16, 17, 513, 60_001, 86_400_007, 31_536_000_011_u64] {
        let mut cache = TestCache::new(Resp::V2);
        cache.check(&format!("SET k v PX {ttl_ms}"), OK);
        let mut left = ttl_ms;
        while left > 0 {
            assert_eq!(keys_after(&mut cache, left.div_ceil(2)), 1, "{ttl_ms}");
            left /= 2;
        }
        assert_eq!(keys_after(&mut cache, TICK_MS), 0, "{ttl_ms}");
    }
}

#[test]
fn the_cycle_follows_a_deadline_that_was_extended_shortened_or_removed() {
    let mut cache = TestCache::new(Resp::V2);
    cache.check("MSETEX 4 extended v persisted v overwritten v renamed v PX 100", ":1\r\n");
    cache.check("SET shortened v EX 1000", OK);
    cache.check("PEXPIRE extended 5000", ":1\r\n");
    cache.check("PEXPIRE shortened 50", ":1\r\n");
    cache.check("PERSIST persisted", ":1\r\n");
    cache.check("SET overwritten w", OK);
    cache.check("RENAME renamed other", OK);
    cache.configure(|config| config.events = EventClasses::EXPIRED);
    for (ms, expired) in [(66, "shortened"), (50, "other"), (4884, ""), (TICK_MS, "extended")] {
        keys_after(&mut cache, ms);
        assert_eq!(cache.events().concat().trim_start_matches("expired "), expired);
        cache.validate();
    }
    assert_eq!(keys_after(&mut cache, 2_000_000), 2);
}

#[test]
fn the_cycle_reaches_every_database_and_gives_the_memory_back() {
    let mut cache = TestCache::new(Resp::V2);
    let empty = cache.engine.keyspace.committed_memory();
    for database in 0..16 {
        cache.check(&format!("SELECT {database}"), OK);
        fill(&mut cache, "k", 0..300, 100, &["PX", "10"]);
    }
    assert_eq!(keys_after(&mut cache, 10 + TICK_MS), 0);
    assert_eq!(cache.count(Count::ExpiredKeys), 16 * 300);
    assert_eq!(cache.engine.keyspace.committed_memory(), empty);
}

#[test]
fn keys_that_compaction_moved_still_expire() {
    let mut cache = TestCache::new(Resp::V2);
    for n in 0..1000 {
        fill(&mut cache, "kept", n..n + 1, 50, &["EX", "60"]);
        fill(&mut cache, "brief", n..n + 1, 500, &["PX", "1"]);
    }
    assert_eq!(keys_after(&mut cache, TICK_MS), 1000);
    assert!(cache.count(Count::CompactedPages) > 0);
    assert_eq!(existing(&mut cache, "kept", 0..1000), 1000);
    cache.validate();
    assert_eq!(keys_after(&mut cache, 60_000), 0);
}

#[test]
fn a_crowd_of_expired_fields_is_removed_in_slices_before_a_command_sees_the_hash() {
    let mut cache = TestCache::new(Resp::V2);
    let fields: String = (0..10_000).map(|n| format!(" {n} v")).collect();
    cache.check(&format!("HSETEX h PX 10 FIELDS 10000{fields}"), ":1\r\n");
    cache.check("HSET h lasting v", ":1\r\n");
    cache.configure(|config| config.events = EventClasses::HASH);
    cache.advance_ms(11);
    cache.check("HGETALL h", "*2\r\n$7\r\nlasting\r\n$1\r\nv\r\n");
    assert_eq!(cache.events(), ["hexpired h"; 3]);
    assert_eq!(cache.count(Count::ExpiredFields), 10_000);
    cache.validate();
}

#[test]
fn a_deadline_too_late_for_the_timer_is_kept_exactly() {
    let mut cache = TestCache::new(Resp::V2);
    let edge = 1_i64 << 42;
    for value in ["v".to_string(), "v".repeat(600), "v".repeat(40_000)] {
        cache.check(&format!("SET k {value} PXAT {}", i64::MAX), "+OK\r\n");
        for deadline in [i64::MAX - 1, edge - 3, edge - 2, edge - 1, edge - 3, edge] {
            cache.check(&format!("PEXPIREAT k {deadline}"), ":1\r\n");
            assert_eq!(cache.integer("PEXPIRETIME k"), deadline);
            cache.check("GET k", &format!("${}\r\n{value}\r\n", value.len()));
            cache.validate();
        }
        cache.check("PERSIST k", ":1\r\n");
        cache.check("GETRANGE k 0 0", "$1\r\nv\r\n");
    }
}
