//! Compression as commands meet it: when it runs, that it shows only in memory, and its limits.

use std::io::Seek;
use std::ops::Range;

use ebbcache_protocol::{Frame, Resp};

use super::{MIB, OK, OUT_OF_MEMORY, existing, limited};
use crate::config::{Compression, EventClasses};
use crate::shard::CompressedTotals;
use crate::snapshot::{
    FieldTtls, LoadOptions, LoadProgress, SaveOptions, SaveProgress, Source, save,
};
use crate::stats::Count;
use crate::testing::{Documents, TestCache, noise};

const LIMIT: usize = 4 * MIB;
const LEN: usize = 2000;

fn compressing(maxmemory: usize, policy: &str) -> TestCache {
    let mut cache = limited(maxmemory, policy);
    cache.configure(|config| config.compression = Compression::On);
    cache
}

fn totals(cache: &TestCache) -> CompressedTotals {
    let mut totals = CompressedTotals::default();
    cache.engine.keyspace.census().shards.iter().for_each(|shard| totals += shard.compressed);
    totals
}

fn dictionaries(cache: &TestCache) -> usize {
    cache.engine.keyspace.compression_figures().dictionaries
}

fn set(cache: &mut TestCache, key: &str, value: &[u8]) -> String {
    String::from_utf8(cache.run(&[b"SET", key.as_bytes(), value])).unwrap()
}

/// Writes with spare time in between.
fn write(cache: &mut TestCache, numbers: Range<usize>, mut value: impl FnMut() -> Vec<u8>) {
    for n in numbers {
        assert_eq!(set(cache, &format!("k{n}"), &value()), OK);
        if n % 32 == 0 {
            cache.advance_ms(10);
            cache.maintain();
        }
    }
}

/// Writes with no spare time until a write is refused, and gives the number of keys.
fn fill_up(cache: &mut TestCache, mut value: impl FnMut() -> Vec<u8>) -> usize {
    (0..).find(|n| set(cache, &format!("k{n}"), &value()) == OUT_OF_MEMORY).unwrap()
}

fn check_values(cache: &mut TestCache, count: usize, mut value: impl FnMut() -> Vec<u8>) {
    (0..count)
        .for_each(|n| assert!(cache.ask(&format!("GET k{n}")) == Frame::Bulk(value()), "k{n}"));
}

fn let_time_pass(cache: &mut TestCache, minutes: u64) {
    cache.advance_ms(minutes * 60_000);
    cache.maintain();
}

#[test]
fn compression_comes_before_eviction_under_every_policy() {
    for policy in ["allkeys-lru", "allkeys-adaptive", "allkeys-random", "volatile-lfu"] {
        let (mut cache, mut documents) = (compressing(LIMIT, policy), Documents::new(1));
        write(&mut cache, 0..3 * LIMIT / LEN, || documents.next(LEN));
        assert_eq!(cache.count(Count::EvictedKeys), 0, "{policy}");
        assert!(cache.engine.keyspace.used_memory() <= LIMIT);
        cache.validate();
    }
}

#[test]
fn writes_that_leave_no_spare_time_evict_and_a_lowered_limit_does_not() {
    let (mut cache, mut documents) = (compressing(LIMIT, "allkeys-lru"), Documents::new(1));
    (0..3000).for_each(|n| _ = set(&mut cache, &format!("k{n}"), &documents.next(LEN)));
    let kept = existing(&mut cache, "k", 0..3000);
    assert!(kept < LIMIT / LEN && totals(&cache).values == 0);
    cache.configure(|config| config.maxmemory = LIMIT / 2);
    cache.maintain();
    assert!(cache.engine.keyspace.used_memory() <= LIMIT / 2);
    assert_eq!(existing(&mut cache, "k", 0..3000), kept);
}

#[test]
fn a_cache_full_under_noeviction_holds_three_times_its_limit_and_loads_whole() {
    let (mut cache, mut documents) = (compressing(LIMIT, "noeviction"), Documents::new(1));
    let count = fill_up(&mut cache, || documents.next(LEN));
    assert!(count > 3 * LIMIT / LEN, "{count}");
    cache.validate();

    let (keyspace, mut file) = (&cache.engine.keyspace, tempfile::tempfile().unwrap());
    let (aux, spare_file, field_ttls) =
        (Vec::new(), Box::new(tempfile::tempfile), FieldTtls::Redis);
    let options = SaveOptions {
        writes_back: true,
        keeps_expired: false,
        threads: 1,
        compression: false,
        checksum: true,
        field_ttls,
        aux,
        spare_file,
    };
    let cut = keyspace.sweeper().try_cut(false).unwrap();
    save(keyspace, &cut, &options, &file, &SaveProgress::default()).unwrap();
    assert!(file.stream_position().unwrap() > (count * LEN) as u64, "the file has plain values");
    file.rewind().unwrap();

    let mut cache = TestCache::without_replica(Resp::V2);
    cache.configure(|config| config.maxmemory = LIMIT);
    let source = Source::open(file, LoadOptions { threads: 2, checksum: true, partial: false });
    source.unwrap().load(&cache.engine, &LoadProgress::default()).unwrap();
    assert!(cache.engine.keyspace.used_memory() <= LIMIT + LIMIT / 20);
    let mut documents = Documents::new(1);
    check_values(&mut cache, count, || documents.next(LEN));
    cache.validate();
}

#[test]
fn with_memory_to_spare_only_values_that_have_long_been_idle_are_compressed() {
    for maxmemory in [0, 100 * MIB] {
        let (mut cache, mut documents) = (compressing(maxmemory, "noeviction"), Documents::new(1));
        write(&mut cache, 0..1500, || documents.next(LEN));
        let_time_pass(&mut cache, 9);
        assert_eq!(totals(&cache).values, 0);
        (0..100).for_each(|n| _ = cache.ask(&format!("GET k{n}")));
        let_time_pass(&mut cache, 3);
        assert_eq!((totals(&cache).values, dictionaries(&cache)), (1400, 1));
    }
}

#[test]
fn hot_values_stay_plain_and_a_value_that_turns_hot_becomes_plain() {
    let (mut cache, mut documents) = (compressing(LIMIT, "allkeys-lru"), Documents::new(1));
    let expansions_in_reading = |cache: &mut TestCache, numbers: Range<usize>| {
        let before = cache.count(Count::Expansions);
        numbers.for_each(|n| assert!(cache.ask(&format!("GET k{n}")) != Frame::Null));
        cache.count(Count::Expansions) - before
    };
    for first in (0..5000).step_by(50) {
        write(&mut cache, first..first + 50, || documents.next(LEN));
        assert_eq!(expansions_in_reading(&mut cache, 0..30), 0);
    }
    assert!(expansions_in_reading(&mut cache, 100..130) > 20);
    (0..300).for_each(|_| _ = expansions_in_reading(&mut cache, 100..130));
    assert_eq!(expansions_in_reading(&mut cache, 100..130), 0);
}

#[test]
fn random_values_cost_no_memory_and_no_key() {
    let count = |compression| {
        let mut cache = limited(LIMIT, "noeviction");
        cache.configure(|config| config.compression = compression);
        let count = fill_up(&mut cache, || noise(LEN));
        cache.maintain();
        assert_eq!(cache.engine.keyspace.compression_figures().overhead_bytes, 0);
        count
    };
    assert_eq!(count(Compression::On), count(Compression::Off));
}

#[test]
fn compressing_is_no_write_and_no_reply_shows_it() {
    let (mut cache, mut documents) = (compressing(0, "noeviction"), Documents::new(1));
    write(&mut cache, 0..1500, || documents.next(LEN));
    set(&mut cache, "large", &documents.next(300_000));
    for (hash, fields, len) in [("small", 5, 100), ("session", 3, 9000), ("wide", 60, 9000)] {
        (0..fields).for_each(|n| cache.check(&format!("HSET {hash} f{n} {n}"), ":1\r\n"));
        cache.run(&[b"HSET", hash.as_bytes(), b"data", &documents.next(len)]);
        cache.run(&[b"HSET", hash.as_bytes(), b"again", &Documents::new(1).next(len)]);
        cache.check(&format!("HDEL {hash} f1"), ":1\r\n");
    }
    cache.check("HEXPIRE wide 9000 FIELDS 2 f7 data", "*2\r\n:1\r\n:1\r\n");
    cache.check("EXPIRE k0 9000", ":1\r\n");
    let keys = ["k0", "k1", "large", "small", "session", "wide"];
    let look = |cache: &mut TestCache| {
        let commands = [
            "DUMP K",
            "GET K",
            "STRLEN K",
            "TYPE K",
            "OBJECT ENCODING K",
            "PEXPIRETIME K",
            "HGETALL K",
            "HSCAN K 0 COUNT 5",
            "HPEXPIRETIME K FIELDS 1 data",
        ];
        let lines = keys.iter().flat_map(|key| commands.map(|line| line.replace('K', key)));
        lines.map(|line| cache.ask(&line)).collect::<Vec<_>>()
    };
    let (before, usage) = (look(&mut cache), cache.ask("MEMORY USAGE k1"));
    cache.configure(|config| config.events = EventClasses::all());
    let (mut watcher, changes) = (cache.connect(), cache.count(Count::Changes));
    watcher.check(&format!("WATCH {}", keys.join(" ")), OK);

    let_time_pass(&mut cache, 11);
    assert_eq!(totals(&cache).values, 1504);
    cache.check("OBJECT IDLETIME large", ":660\r\n");
    assert_eq!(cache.ask("MEMORY USAGE k1"), usage);
    assert!(cache.integer("MEMORY USAGE session") > 18_000);
    // Long enough for every one to become plain again.
    (0..80).for_each(|_| assert!(look(&mut cache) == before));
    assert_eq!(totals(&cache).values, 1504 - keys.len());
    assert_eq!((cache.events(), cache.count(Count::Changes)), (Vec::new(), changes));
    watcher.check("MULTI", OK);
    watcher.check("EXEC", "*0\r\n");
    cache.validate();
}

#[test]
fn dictionaries_follow_the_values_and_go_with_the_last_of_them() {
    let mut cache = compressing(LIMIT, "allkeys-lru");
    let empty = cache.engine.keyspace.used_memory();
    for (kind, numbers) in [(1, 0..4000), (2, 4000..8000)] {
        let mut documents = Documents::new(kind);
        write(&mut cache, numbers, || documents.next(LEN));
        assert!(dictionaries(&cache) >= kind as usize);
    }
    (0..7000).for_each(|n| _ = cache.ask(&format!("DEL k{n}")));
    assert_eq!(dictionaries(&cache), 1);
    cache.check("FLUSHALL", OK);
    cache.maintain();
    assert_eq!((dictionaries(&cache), cache.engine.keyspace.used_memory()), (0, empty));
}

#[test]
fn with_no_room_only_an_edit_that_grows_is_refused() {
    let (mut cache, zeros) = (compressing(LIMIT, "noeviction"), vec![0; 200_000]);
    for n in 0..60 {
        let key = format!("h{n}");
        cache.run(&[&b"HSET"[..], key.as_bytes(), b"a", b"1", b"b", b"2", b"big", &zeros]);
        cache.check(&format!("HPEXPIRE {key} 1000 FIELDS 1 b"), "*1\r\n:1\r\n");
    }
    assert_eq!(set(&mut cache, "string", &zeros), OK);
    fill_up(&mut cache, || noise(LEN));
    assert_eq!(cache.run(&[&b"APPEND"[..], b"string", &noise(9000)]), OUT_OF_MEMORY.as_bytes());
    assert_eq!(cache.run(&[&b"HSET"[..], b"h0", b"c", &noise(9000)]), OUT_OF_MEMORY.as_bytes());
    cache.advance_ms(2000);
    for n in 0..60 {
        cache.check(&format!("HDEL h{n} a b"), ":1\r\n");
        cache.check(&format!("RENAME h{n} g{n}"), OK);
        assert!(
            cache.ask(&format!("HVALS g{n}")) == Frame::Array(vec![Frame::Bulk(zeros.clone())])
        );
    }
    assert!(cache.ask("GET string") == Frame::Bulk(zeros));
    assert!(cache.engine.keyspace.used_memory() <= LIMIT + LIMIT / 100);
    cache.validate();
}

#[test]
fn commands_on_many_values_that_expand_a_thousandfold_are_right_and_keep_to_the_reply_limit() {
    let (mut plain, mut cache) = (limited(0, "noeviction"), compressing(LIMIT, "noeviction"));
    let mut both = |line: &str| assert!(plain.ask(line) == cache.ask(line), "{line}");
    for n in 0..50 {
        both(&format!("SETRANGE k{n} {} {:03}", 400_000 - n % 3 * 1000, n * 7 % 50));
        both(&format!("RPUSH list {n}"));
    }
    let keys: String = (0..50).map(|n| format!(" k{n}")).collect();
    for operator in ["AND", "OR", "XOR", "DIFF", "DIFF1", "ANDOR", "ONE"] {
        for sources in [&keys, " k0 k3 k6 missing", " k0 k3 k6"] {
            both(&format!("BITOP {operator} result{sources}"));
            both("GET result");
        }
    }
    both("SORT list BY k* ALPHA DESC");
    cache.check(
        &format!("MGET{}", keys.repeat(2000)),
        "-OOM the reply would be larger than memory allows\r\n",
    );
    assert!(cache.count(Count::Expansions) < 3000);
}
