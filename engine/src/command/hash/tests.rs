use ebbcache_protocol::Resp;

use crate::config::EventClasses;
use crate::error::CommandError;
use crate::stats::Count;
use crate::testing::{START_MS, TestCache};

/// Runs a test on packed hashes, and again on large ones.
fn in_both_encodings(test: impl Fn(&mut TestCache)) {
    for entries in [512, 0] {
        let mut cache = TestCache::new(Resp::V2);
        cache.configure(|config| config.packing.hash_entries = entries);
        test(&mut cache);
        cache.validate();
    }
}

#[track_caller]
fn check_encoding(cache: &mut TestCache, key: &str, encoding: &str) {
    cache.check(
        &format!("OBJECT ENCODING {key}"),
        &format!("${}\r\n{encoding}\r\n", encoding.len()),
    );
}

#[test]
fn fields_are_set_read_and_deleted() {
    in_both_encodings(|cache| {
        cache.check("HSET h a 1 b 007 a 12", ":2\r\n");
        cache.check("HSETNX h a 3", ":0\r\n");
        cache.check("HMGET h a x b", "*3\r\n$2\r\n12\r\n$-1\r\n$3\r\n007\r\n");
        cache.check("HSTRLEN h a", ":2\r\n");
        cache.check("HGETDEL h FIELDS 2 a a", "*2\r\n$2\r\n12\r\n$-1\r\n");
        cache.check("HEXISTS h a", ":0\r\n");
        cache.check("HKEYS h", "*1\r\n$1\r\nb\r\n");
        cache.check("HVALS h", "*1\r\n$3\r\n007\r\n");
        cache.check("HSCAN h 0 MATCH b NOVALUES", "*2\r\n$1\r\n0\r\n*1\r\n$1\r\nb\r\n");
        cache.check("HDEL h b b", ":1\r\n");
        cache.check("EXISTS h", ":0\r\n");
    });
}

#[test]
fn resp3_gets_maps_and_nested_pairs() {
    let mut cache = TestCache::new(Resp::V3);
    cache.check("HMSET h a 1", "+OK\r\n");
    cache.check("HGETALL h", "%1\r\n$1\r\na\r\n$1\r\n1\r\n");
    cache.check("HGETALL none", "%0\r\n");
    cache.check("HRANDFIELD h 5 WITHVALUES", "*1\r\n*2\r\n$1\r\na\r\n$1\r\n1\r\n");
    cache.check("HRANDFIELD h -2", "*2\r\n$1\r\na\r\n$1\r\na\r\n");
    cache.check("HRANDFIELD none", "_\r\n");
}

#[test]
fn a_failed_increment_changes_nothing() {
    in_both_encodings(|cache| {
        cache.check("HSET h text x top 9223372036854775807 tenth 0.1", ":3\r\n");
        cache.check("HINCRBY h text 1", "-ERR hash value is not an integer\r\n");
        cache.check("HINCRBYFLOAT h text 1", "-ERR hash value is not a float\r\n");
        cache.check("HINCRBY h top 1", "-ERR increment or decrement would overflow\r\n");
        cache.check("HINCRBY h top -7", ":9223372036854775800\r\n");
        cache.check("HINCRBYFLOAT h tenth 0.2", "$3\r\n0.3\r\n");
        cache.check("HINCRBYFLOAT none f inf", "-ERR value is NaN or Infinity\r\n");
        cache.check("EXISTS none", ":0\r\n");
    });
}

#[test]
fn a_hash_stays_packed_up_to_its_limits() {
    let mut cache = TestCache::new(Resp::V2);
    cache.configure(|config| {
        (config.packing.hash_entries, config.packing.hash_value_bytes) = (2, 3)
    });
    cache.check("HSET many a 1 b 999", ":2\r\n");
    check_encoding(&mut cache, "many", "listpack");
    cache.check("HEXPIRE many 5 FIELDS 1 b", "*1\r\n:1\r\n");
    check_encoding(&mut cache, "many", "listpackex");
    cache.check("HSET many c 1", ":1\r\n");
    check_encoding(&mut cache, "many", "hashtable");
    cache.check("HTTL many FIELDS 2 a b", "*2\r\n:-1\r\n:5\r\n");
    cache.check("HINCRBY long a 1000", ":1000\r\n");
    check_encoding(&mut cache, "long", "hashtable");
}

#[test]
fn a_long_value_costs_a_table_only_once_the_hash_is_big() {
    let mut cache = TestCache::new(Resp::V2);
    for len in [100, 3000, 3001, 5000] {
        let value = "x".repeat(len);
        cache.ask(&format!("HSET h id 5 blob {value}"));
        cache.check("HGET h blob", &format!("${len}\r\n{value}\r\n"));
        check_encoding(&mut cache, "h", "hashtable");
        let overhead = cache.integer("MEMORY USAGE h") as usize - len;
        assert_eq!(overhead < 64, len < 5000, "{overhead} beyond {len}");
    }
}

#[test]
fn a_hash_that_has_just_become_a_table_wastes_little() {
    let mut cache = TestCache::new(Resp::V2);
    (0..50).for_each(|field| cache.check(&format!("HSET h field:{field} {:x>100}", ""), ":1\r\n"));
    let bytes = cache.integer("MEMORY USAGE h");
    assert!(bytes < 7200, "{bytes} bytes for 5400 of data");
    cache.validate();
}

#[test]
fn a_field_lasts_until_its_deadline() {
    in_both_encodings(|cache| {
        cache.check("HSET h a 1 b 2", ":2\r\n");
        cache.check("HPEXPIRE h 1500 FIELDS 2 a x", "*2\r\n:1\r\n:-2\r\n");
        cache.check("HTTL h FIELDS 3 a b x", "*3\r\n:2\r\n:-1\r\n:-2\r\n");
        cache.check("HPEXPIRETIME h FIELDS 1 a", &format!("*1\r\n:{}\r\n", START_MS + 1500));
        cache.advance_ms(1500);
        cache.check("HLEN h", ":2\r\n");
        cache.advance_ms(1);
        cache.check("HGETALL h", "*2\r\n$1\r\nb\r\n$1\r\n2\r\n");
        assert_eq!(cache.count(Count::ExpiredFields), 1);
    });
}

#[test]
fn the_expiry_cycle_reclaims_fields_that_nobody_reads() {
    in_both_encodings(|cache| {
        for field in 0..200 {
            cache.check(
                &format!("HSETEX h PX {} FIELDS 1 {field} v", 1 + field / 100 * 5000),
                ":1\r\n",
            );
        }
        for (expired, keys) in [(100, ":1\r\n"), (200, ":0\r\n")] {
            cache.advance_ms(3000);
            cache.maintain();
            assert_eq!(cache.count(Count::ExpiredFields), expired);
            cache.check("DBSIZE", keys);
        }
    });
}

#[test]
fn conditions_treat_no_deadline_as_the_latest() {
    in_both_encodings(|cache| {
        cache.check("HSET h a 1", ":1\r\n");
        for (arguments, answer) in [
            ("9 XX", 0),
            ("9 GT", 0),
            ("9 LT", 1),
            ("8 NX", 0),
            ("9 GT", 0),
            ("10 GT", 1),
            ("0 LT", 2),
        ] {
            cache.check(
                &format!("HEXPIRE h {arguments} FIELDS 1 a"),
                &format!("*1\r\n:{answer}\r\n"),
            );
        }
        cache.check("EXISTS h", ":0\r\n");
    });
}

#[test]
fn setting_clears_a_deadline_and_incrementing_keeps_it() {
    in_both_encodings(|cache| {
        cache.check("HSETEX h FNX EX 9 FIELDS 4 a 1 b 1 c 1 d 1", ":1\r\n");
        cache.check("HSETEX h FXX FIELDS 2 b 5 x 5", ":0\r\n");
        cache.check("HSET h a 2", ":0\r\n");
        cache.check("HINCRBY h b 1000", ":1001\r\n");
        cache.check("HSETEX h KEEPTTL FIELDS 1 c longer", ":1\r\n");
        cache.check("HGETEX h PERSIST FIELDS 1 d", "*1\r\n$1\r\n1\r\n");
        cache.check("HTTL h FIELDS 4 a b c d", "*4\r\n:-1\r\n:9\r\n:9\r\n:-1\r\n");
        cache.check("HPERSIST h FIELDS 3 a b x", "*3\r\n:-1\r\n:1\r\n:-2\r\n");
    });
}

#[test]
fn bad_field_options_get_the_errors_of_redis() {
    let mut cache = TestCache::new(Resp::V2);
    for (line, error) in [
        ("HEXPIRE h -1 FIELDS 1 a", "invalid expire time, must be >= 0"),
        ("HPEXPIREAT h 70368744177664 FIELDS 1 a", "invalid expire time in 'hpexpireat' command"),
        ("HEXPIRE h 9223372036854775807 FIELDS 1 a", "invalid expire time in 'hexpire' command"),
        ("HEXPIRE h 1 NX XX FIELDS 1 a", "Multiple condition flags specified"),
        ("HEXPIRE h 1 FIELDS 2 a", "wrong number of arguments"),
        ("HEXPIRE h 1 FIELDS 1 a b", "unknown argument: b"),
        (r#"HEXPIRE h 1 FIELDS 1 a "b\nc\r\n""#, "unknown argument: b c"),
        ("HTTL h FIELDS 2 a", "The `numfields` parameter must match the number of arguments"),
        ("HGETEX h FIELDS 1 a EX", "missing expire time"),
        ("HSETEX h FIELDS 0 a b", "invalid number of fields"),
        ("HSETEX h FNX FXX FIELDS 1 a b", "Only one of FXX or FNX arguments can be specified"),
        ("HSET h a b c", "wrong number of arguments for 'hset' command"),
        ("HRANDFIELD h -4611686018427387904 WITHVALUES", "value is out of range"),
    ] {
        cache.check(line, &format!("-ERR {error}\r\n"));
    }
    cache.check("DBSIZE", ":0\r\n");
}

#[test]
fn hgetex_refuses_a_reply_past_the_limit_before_it_changes_anything() {
    let mut cache = TestCache::new(Resp::V2);
    cache.configure(|config| config.maxmemory = 8 << 20);
    assert_eq!(cache.run(&["HSET", "h", "a", &"x".repeat(1 << 20)]), b":1\r\n");
    let error = CommandError::REPLY_TOO_LARGE;
    let line = format!("HGETEX h EX 5 FIELDS 5000{}", " a".repeat(5000));
    cache.check(&line, &format!("-{}\r\n", str::from_utf8(error.as_bytes()).unwrap()));
    cache.check("HTTL h FIELDS 1 a", "*1\r\n:-1\r\n");
}

#[test]
fn field_events_name_the_fields_that_changed() {
    in_both_encodings(|cache| {
        cache.configure(|config| config.events = EventClasses::HASH | EventClasses::GENERIC);
        cache.check("HSET h a 1 b 2", ":2\r\n");
        assert_eq!(cache.events(), ["hset h"]);
        cache.configure(|config| config.field_events = true);
        cache.check("HDEL h x", ":0\r\n");
        cache.check("HDEL h x a", ":1\r\n");
        assert_eq!(cache.events(), ["hdel h", "hdel h a"]);
        cache.check("HSETEX h PX 5 FIELDS 1 b 3", ":1\r\n");
        assert_eq!(cache.events(), ["hset h", "hset h b", "hexpire h", "hexpire h b"]);
        cache.advance_ms(6);
        cache.check("HSET h c 1 d 1", ":2\r\n");
        assert_eq!(cache.events(), ["hexpired h", "hexpired h b", "del h", "hset h", "hset h c,d"]);
        cache.check("HSETEX gone PXAT 1 FIELDS 1 a 1", ":1\r\n");
        assert_eq!(
            cache.events(),
            ["hset gone", "hset gone a", "hdel gone", "hdel gone a", "del gone"]
        );
    });
}
