use ebbcache_protocol::Resp;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::config::EventClasses;
use crate::testing::TestCache;

/// `expected` lists the reply's elements, with `nil` for a null.
#[track_caller]
fn check(cache: &mut TestCache, line: &str, expected: &str) {
    let encode = |word: &str| match word {
        "nil" => "$-1\r\n".into(),
        _ => format!("${}\r\n{word}\r\n", word.len()),
    };
    let elements: Vec<String> = expected.split_whitespace().map(encode).collect();
    cache.check(line, &format!("*{}\r\n{}", elements.len(), elements.concat()));
}

fn cache_after(lines: &[&str]) -> TestCache {
    let mut cache = TestCache::new(Resp::V2);
    lines.iter().for_each(|line| _ = cache.ask(line));
    cache
}

#[test]
fn numbers_sort_by_value_and_then_by_text() {
    let mut cache = cache_after(&["RPUSH k 10 1.0 -inf 0 1 -0 -2.5 9"]);
    check(&mut cache, "SORT k", "-inf -2.5 -0 0 1 1.0 9 10");
    check(&mut cache, "SORT_RO k DESC LIMIT 1 3", "9 1.0 1");
    check(&mut cache, "SORT k ALPHA LIMIT -5 -1", "-0 -2.5 -inf 0 1 1.0 10 9");
    check(&mut cache, "SORT k LIMIT 9223372036854775807 9223372036854775807", "");
    cache.check("RPUSH k x", ":9\r\n");
    cache.check("SORT k", "-ERR One or more scores can't be converted into double\r\n");
}

#[test]
fn any_window_agrees_with_a_whole_sort() {
    let mut rng = SmallRng::seed_from_u64(4);
    let mut texts: Vec<_> =
        (0..300).map(|_| format!("prefix-{}", rng.random_range(0..200))).collect();
    let mut cache = cache_after(&[&format!("RPUSH k {}", texts.join(" "))]);
    texts.sort();
    for _ in 0..50 {
        let (skip, most) = (rng.random_range(0..320), rng.random_range(0..100));
        let window = &texts[skip.min(300)..(skip + most).min(300)];
        check(&mut cache, &format!("SORT k ALPHA LIMIT {skip} {most}"), &window.join(" "));
    }
}

#[test]
fn patterns_reach_strings_and_fields_in_any_shard() {
    let mut cache = cache_after(&[
        "SADD k a b c d",
        "MSET w:a 3 w:b -1 w:c 2 h:a-> arrow",
        "HSET h:a f x",
        "HSET h:b f 12",
        "PEXPIRE w:c 5",
    ]);
    check(&mut cache, "SORT k BY w:*", "b d c a");
    check(&mut cache, "SORT k BY w:* GET # GET h:*->f GET fixed LIMIT 0 2", "b 12 nil d nil nil");
    check(&mut cache, "SORT k BY h:*->f ALPHA DESC LIMIT 0 2", "a b");
    check(&mut cache, "SORT k ALPHA LIMIT 0 1 GET h:*-> GET h:* GET w:*->f", "arrow nil nil");
    cache.advance_ms(6);
    check(&mut cache, "SORT_RO k BY w:*", "b c d a");
    cache.validate();
}

#[test]
fn a_constant_pattern_keeps_the_order_of_the_source() {
    let mut cache = cache_after(&["RPUSH l c a d b", "ZADD z 1 c 2 a 3 d 4 b", "SADD s c a d b"]);
    for key in ["l", "z"] {
        check(&mut cache, &format!("SORT {key} BY nosort LIMIT 1 9"), "a d b");
        check(&mut cache, &format!("SORT {key} BY nosort DESC LIMIT 1 2"), "d a");
    }
    cache.check("SORT s BY nosort STORE l", ":4\r\n");
    check(&mut cache, "LRANGE l 0 -1", "a b c d");
}

#[test]
fn storing_replaces_the_destination_and_an_empty_result_deletes_it() {
    let mut cache = cache_after(&["RPUSH k 2 1", "SET out old PX 100"]);
    cache.configure(|config| config.events = EventClasses::LIST | EventClasses::GENERIC);
    cache.check("SORT k STORE ignored GET store GET # STORE out", ":4\r\n");
    cache.check("LRANGE out 0 1", "*2\r\n$0\r\n\r\n$1\r\n1\r\n");
    cache.check("PTTL out", ":-1\r\n");
    cache.check("SORT missing STORE out", ":0\r\n");
    assert_eq!(cache.events(), ["sortstore out", "del out"]);
    cache.check("SORT_RO k STORE out", "-ERR syntax error\r\n");
    cache.check("DBSIZE", ":1\r\n");
}

#[test]
fn a_result_larger_than_memory_is_refused() {
    let mut cache = cache_after(&[&format!("RPUSH k{}", " 1".repeat(5000)), "SETBIT v1 8000000 1"]);
    cache.configure(|config| config.maxmemory = 8 << 20);
    for line in ["SORT k GET v* STORE out", "SORT k GET v*"] {
        let reply = cache.run(&line.split(' ').collect::<Vec<_>>());
        assert!(reply.starts_with(b"-OOM "), "{line}");
    }
    cache.check("EXISTS out", ":0\r\n");
}
