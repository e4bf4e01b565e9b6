//! Reads that run without their shard's lock. A `TestCache` shares a lock whenever it can.

use std::collections::BTreeSet;

use ebbcache_protocol::{Frame, Resp};

use super::{MIB, OK, fill, limited};
use crate::clock::Clock;
use crate::config::{Compression, Config, Policy, Ranking};
use crate::keyspace::Keyspace;
use crate::stats::Count;
use crate::testing::TestCache;

/// Gives the last reply, and whether any of the runs went without the lock.
fn repeat(cache: &mut TestCache, line: &str, times: usize) -> (Frame, bool) {
    let before = cache.count(Count::SharedReads);
    let reply = (0..times).map(|_| cache.ask(line)).last().unwrap();
    (reply, cache.count(Count::SharedReads) > before)
}

/// One that tried to change its shard would panic.
#[test]
fn every_command_that_only_reads_a_key_can_do_so_without_the_lock() {
    const ARGUMENTS: &str = "K|K 1|K 0 5|K 5 0|K - +|K + -|K g|1 K|K K|K FIELDS 1 1|K FULL\
        |K GET u8 0|K 1 1 5 km|K 1 5 km|K FROMMEMBER 1 BYRADIUS 5 km|K 1 1|K g - + 9";
    let mut cache = TestCache::new(Resp::V2);
    let fill = "SET string 1|HSET hash 1 1|HEXPIRE hash 9 FIELDS 1 1|RPUSH list 1|SADD set 1\
        |GEOADD places 1 1 1|XADD stream IDMP p 1 * 1 1|XGROUP CREATE stream g 0\
        |XREADGROUP GROUP g c STREAMS stream >";
    fill.split('|').for_each(|line| assert!(!matches!(cache.ask(line), Frame::Error(_)), "{line}"));
    let commands = cache.engine.registry.commands().iter();
    let readers = commands.filter(|it| it.only_reads() && !it.key_specs().is_empty());
    let mut left: BTreeSet<_> = readers.map(|it| it.name.replace('|', " ")).collect();
    for name in left.clone() {
        for key in ["string", "hash", "list", "set", "places", "stream"] {
            for arguments in ARGUMENTS.split('|') {
                let line = format!("{name} {}", arguments.replace('K', key));
                if !matches!(cache.ask(&line), Frame::Error(_)) {
                    repeat(&mut cache, &format!("TOUCH {key}"), 3);
                    if repeat(&mut cache, &line, 3).1 {
                        left.remove(&name);
                    }
                }
            }
        }
    }
    assert_eq!(Vec::from_iter(left), ["lcs"], "only that always has two keys");
}

#[test]
fn a_shared_read_still_expires_counts_and_stamps() {
    for policy in ["allkeys-lru", "allkeys-lfu", "allkeys-adaptive"] {
        let mut cache = limited(MIB, policy);
        cache.check("SET k v PX 9000", OK);
        assert!(repeat(&mut cache, "GET k", 1000).1, "{policy}");
        cache.advance_ms(5000);
        cache.check("GET k", "$1\r\nv\r\n");
        assert_eq!(cache.count(Count::Hits), 1001);
        match policy {
            "allkeys-lfu" => assert!((14..25).contains(&cache.integer("OBJECT FREQ k"))),
            _ => cache.check("OBJECT IDLETIME k", ":0\r\n"),
        }
        cache.advance_ms(4001);
        cache.check("GET k", "$-1\r\n");
        assert_eq!(cache.count(Count::ExpiredKeys), 1);
    }
}

#[test]
fn a_stamp_may_lag_by_under_a_second_and_only_while_eviction_is_far_off() {
    for (stored_bytes, lags) in [(100, true), (5 * MIB, false)] {
        let mut cache = TestCache::with_workers(2);
        let config = limited(8 * MIB, "allkeys-lru").engine.keyspace.config();
        cache.configure(|it| *it = config);
        cache.ask(&format!("SETRANGE other {stored_bytes} v"));
        cache.check("SET k v", OK);
        assert!(repeat(&mut cache, "GET k", 20_000).1);
        for _ in 0..10 {
            cache.advance_ms(200);
            cache.ask("GET k");
            cache.check("OBJECT IDLETIME k", ":0\r\n");
            repeat(&mut cache, "GET k", 100);
        }
        let read_later = |_: &usize| {
            cache.advance_ms(1);
            repeat(&mut cache, "GET k", 1).1
        };
        assert_eq!((0..3).filter(read_later).count() > 0, lags);
    }
}

#[test]
fn many_workers_get_many_shards_unless_memory_is_small() {
    let sizes =
        [(1, 0, 8), (2, MIB, 32), (2, 0, 128), (64, 0, 256), (64, 200 * MIB, 64), (64, MIB, 32)];
    for (workers, maxmemory, shards) in sizes {
        let config = Config { maxmemory, ..Config::default() };
        assert_eq!(Keyspace::new(workers, 1, config, Clock::system()).shard_count(), shards);
    }
}

#[test]
fn a_cache_of_many_shards_evicts_and_predicts() {
    let mut cache = TestCache::with_workers(64);
    cache.configure(|it| (it.maxmemory, it.policy) = (2 * MIB, Policy::AllKeys(Ranking::Adaptive)));
    cache.configure(|it| it.compression = Compression::Off);
    for step in 0..8 {
        fill(&mut cache, "k", step * 500..(step + 1) * 500, 1000, &[]);
        cache.maintain();
    }
    assert!(cache.engine.keyspace.used_memory() <= 2 * MIB);
    assert!((1000..2000).contains(&cache.integer("DBSIZE")));
    cache.validate();
}

#[test]
fn every_one_of_many_shards_is_locked_and_scanned() {
    let mut cache = TestCache::with_workers(64);
    let pairs: String = (0..3000).map(|n| format!(" k{n} {n}")).collect();
    cache.check(&format!("MSET{pairs}"), OK);
    cache.check("DBSIZE", ":3000\r\n");
    assert!(matches!(cache.ask("KEYS *"), Frame::Array(keys) if keys.len() == 3000));
    cache.validate();
}
