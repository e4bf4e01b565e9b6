use std::collections::BTreeSet;

use ebbcache_protocol::{Frame, Resp};

use crate::config::{EventClasses, Policy, Ranking};
use crate::stats::Count;
use crate::testing::{START_MS, TestCache};

const OK: &str = "+OK\r\n";
const SAME_KEY: &str = "-ERR source and destination objects are the same\r\n";

#[test]
fn a_key_lasts_through_its_deadline_and_no_longer() {
    let mut cache = TestCache::new(Resp::V2);
    cache.check("SET k v PX 100", OK);
    cache.advance_ms(100);
    cache.check("PTTL k", ":0\r\n");
    cache.check("TYPE k", "+string\r\n");
    cache.advance_ms(1);
    cache.check("KEYS *", "*0\r\n");
    cache.check("TYPE k", "+none\r\n");
    assert_eq!(cache.count(Count::ExpiredKeys), 1);
}

#[test]
fn the_four_forms_of_a_deadline_agree() {
    let mut cache = TestCache::new(Resp::V2);
    let (at_ms, at) = (START_MS + 2000, START_MS / 1000 + 2);
    let (expireat, pexpireat) = (format!("EXPIREAT k {at}"), format!("PEXPIREAT k {at_ms}"));
    for line in ["EXPIRE k 2", "PEXPIRE k 2000", &expireat, &pexpireat] {
        cache.check("SET k v", OK);
        cache.check(line, ":1\r\n");
        let told = ["TTL k", "PTTL k", "EXPIRETIME k", "PEXPIRETIME k"].map(|l| cache.integer(l));
        assert_eq!(told, [2, 2000, at as i64, at_ms as i64], "{line}");
    }
    cache.advance_ms(501);
    cache.check("TTL k", ":1\r\n");
    cache.check("PERSIST k", ":1\r\n");
    cache.check("PERSIST k", ":0\r\n");
    cache.check("EXPIRETIME k", ":-1\r\n");
    cache.check("EXPIRETIME missing", ":-2\r\n");
}

#[test]
fn conditions_decide_whether_a_deadline_is_set() {
    let mut cache = TestCache::new(Resp::V2);
    cache.check("SET k v", OK);
    for (rest, set) in [
        ("50 XX", 0),
        ("50 GT", 0),
        ("50 XX LT", 0),
        ("50 LT", 1),
        ("60 NX", 0),
        ("50 GT", 0),
        ("50 LT", 0),
        ("60 XX GT", 1),
        ("-1 GT", 0),
        ("-1 LT", 1),
        ("50", 0),
    ] {
        assert_eq!(cache.integer(&format!("EXPIRE k {rest}")), set, "{rest}");
    }
}

#[test]
fn bad_deadlines_are_refused_and_the_greatest_is_kept() {
    let mut cache = TestCache::new(Resp::V2);
    cache.check("SET k v", OK);
    cache.check("EXPIRE k x Later", "-ERR Unsupported option Later\r\n");
    cache.check(
        "EXPIRE k 1 GT LT",
        "-ERR GT and LT options at the same time are not compatible\r\n",
    );
    cache.check(
        "EXPIRE k 1 NX GT",
        "-ERR NX and XX, GT or LT options at the same time are not compatible\r\n",
    );
    cache
        .check("EXPIRE k -9223372036854775807", "-ERR invalid expire time in 'expire' command\r\n");
    cache.check(
        "PEXPIRE k 9223372036854775807",
        "-ERR invalid expire time in 'pexpire' command\r\n",
    );
    cache.check("PEXPIREAT k 9223372036854775807", ":1\r\n");
    cache.check("EXPIRETIME k", ":9223372036854776\r\n");
    cache.maintain();
    cache.validate();
}

#[test]
fn rename_move_and_copy_carry_the_value_and_its_deadline() {
    let mut cache = TestCache::new(Resp::V2);
    cache.check("RENAME a a", "-ERR no such key\r\n");
    cache.check("MSETEX 2 a 1 b 2 EX 9", ":1\r\n");
    cache.check("RENAME a a", OK);
    cache.check("RENAMENX a b", ":0\r\n");
    cache.check("COPY a b", ":0\r\n");
    cache.check("COPY a a", SAME_KEY);
    cache.check("MOVE a 0", SAME_KEY);
    cache.check("MOVE a 16", "-ERR DB index is out of range\r\n");
    cache.check("RENAMENX a c", ":1\r\n");
    cache.check("COPY c b DB 1", ":1\r\n");
    cache.check("MOVE b 1", ":0\r\n");
    cache.check("MOVE c 1", ":1\r\n");
    cache.check("KEYS *", "*1\r\n$1\r\nb\r\n");
    cache.check("SELECT 1", OK);
    cache.check("MGET b c", "*2\r\n$1\r\n1\r\n$1\r\n1\r\n");
    assert_eq!([cache.integer("TTL b"), cache.integer("TTL c")], [9, 9]);
    cache.validate();
}

#[test]
fn events_come_in_the_order_of_redis() {
    let mut cache = TestCache::new(Resp::V2);
    cache.check("SET a 1", OK);
    cache.check("RPUSH b 1", ":1\r\n");
    cache.configure(|config| config.events = EventClasses::all());
    for (line, events) in [
        ("RENAME a b", "new b, rename_from a, rename_to b, overwritten b, type_changed b"),
        ("COPY b c", "new c, copy_to c"),
        ("MOVE c 1", "new c, move_from c, move_to c"),
        ("OBJECT ENCODING c", ""),
        ("EXISTS c", "keymiss c"),
        ("EXPIRE b 0", "del b"),
    ] {
        cache.ask(line);
        assert_eq!(cache.events().join(", "), events, "{line}");
    }
}

fn scan_all(cache: &mut TestCache, options: &str) -> BTreeSet<String> {
    let (mut cursor, mut keys) = ("0".to_owned(), BTreeSet::new());
    loop {
        let Frame::Array(parts) = cache.ask(&format!("SCAN {cursor} {options}")) else { panic!() };
        let [next, Frame::Array(found)] = &parts[..] else { panic!("{parts:?}") };
        let text = |frame: &Frame| match frame {
            Frame::Bulk(bytes) => String::from_utf8(bytes.clone()).unwrap(),
            other => panic!("{other:?}"),
        };
        keys.extend(found.iter().map(text));
        cursor = text(next);
        if cursor == "0" {
            return keys;
        }
    }
}

#[test]
fn scan_filters_by_pattern_and_type() {
    let mut cache = TestCache::new(Resp::V2);
    (0..300).for_each(|n| cache.check(&format!("SET k{n} v"), OK));
    cache.check("RPUSH k7x v", ":1\r\n");
    assert_eq!(scan_all(&mut cache, "").len(), 301);
    assert_eq!(scan_all(&mut cache, "MATCH k7? COUNT 9223372036854775807").len(), 11);
    assert_eq!(scan_all(&mut cache, "TYPE LIST COUNT 1"), ["k7x".to_owned()].into());
    cache.check("SCAN 18446744073709551615", "*2\r\n$1\r\n0\r\n*0\r\n");
    cache.check("SCAN -1", "-ERR invalid cursor\r\n");
    cache.check("SCAN 0 COUNT 0", "-ERR syntax error\r\n");
}

#[test]
fn randomkey_finds_the_one_live_key_among_expired_ones() {
    let mut cache = TestCache::new(Resp::V2);
    cache.check("RANDOMKEY", "$-1\r\n");
    (0..2000).for_each(|n| cache.check(&format!("SET k{n} v PX 1"), OK));
    cache.check("SET live v", OK);
    cache.advance_ms(2);
    cache.check("RANDOMKEY", "$4\r\nlive\r\n");
}

#[test]
fn idle_time_and_frequency_are_kept_under_every_policy() {
    for (name, policy) in Policy::NAMES {
        let mut cache = TestCache::new(Resp::V2);
        cache.configure(|config| (config.policy, config.lfu_log_factor) = (policy, 0));
        cache.check("SET k v", OK);
        cache.advance_ms(7000);
        for line in ["EXISTS k", "TYPE k", "TTL k", "OBJECT ENCODING k", "MEMORY USAGE k"] {
            cache.ask(line);
        }
        let usage = |cache: &mut TestCache| {
            (cache.integer("OBJECT IDLETIME k"), cache.integer("OBJECT FREQ k"))
        };
        assert_eq!(usage(&mut cache), (7, 5), "{name}");
        for line in ["GET k", "TOUCH k", "STRLEN k"] {
            cache.ask(line);
        }
        let reads_renew = policy.ranking() != Some(Ranking::LeastRecentlyModified);
        assert_eq!(usage(&mut cache), (if reads_renew { 0 } else { 7 }, 8), "{name}");
        cache.check("APPEND k v", ":2\r\n");
        assert_eq!(usage(&mut cache), (0, 9), "{name}");
        cache.advance_ms(120_000);
        assert_eq!(usage(&mut cache), (120, 7), "{name}");
    }
}

#[test]
fn idle_time_outlasts_the_millisecond_stamp() {
    let mut cache = TestCache::new(Resp::V2);
    cache.check("SET k v", OK);
    for _ in 0..48 {
        cache.advance_ms(3_600_000);
        cache.maintain();
    }
    cache.check("OBJECT IDLETIME k", ":172800\r\n");
}

#[test]
fn object_and_memory_describe_a_value() {
    let mut cache = TestCache::new(Resp::V2);
    cache.check("MSET number 12 word twelve", OK);
    cache.check("SETRANGE large 99999 x", ":100000\r\n");
    cache.check("OBJECT ENCODING number", "$3\r\nint\r\n");
    cache.check("OBJECT ENCODING word", "$6\r\nembstr\r\n");
    cache.check("OBJECT ENCODING large", "$3\r\nraw\r\n");
    cache.check("OBJECT REFCOUNT word", ":1\r\n");
    cache.check("MEMORY USAGE word SAMPLES 0", ":28\r\n");
    assert!((100_000..110_000).contains(&cache.integer("MEMORY USAGE large")));
    cache.check("MEMORY USAGE word SAMPLES -1", "-ERR syntax error\r\n");
    cache.check("MEMORY USAGE missing", "$-1\r\n");
}
