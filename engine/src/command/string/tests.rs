use ebbcache_protocol::{Frame, Resp};

use crate::config::EventClasses;
use crate::stats::Count;
use crate::testing::{START_MS, TestCache};

const OK: &str = "+OK\r\n";
const NULL: &str = "$-1\r\n";
const SYNTAX: &str = "-ERR syntax error\r\n";
const NOT_AN_INTEGER: &str = "-ERR value is not an integer or out of range\r\n";
const WRONG_TYPE: &str = "-WRONGTYPE Operation against a key holding the wrong kind of value\r\n";

#[test]
fn a_missing_string_is_the_null_of_each_protocol() {
    for (version, null) in [(Resp::V2, NULL), (Resp::V3, "_\r\n")] {
        let mut cache = TestCache::new(version);
        for line in ["GET k", "GETDEL k", "GETEX k EX 0", "DIGEST k", "SET k v XX", "GETSET k v"] {
            cache.check(line, null);
        }
        cache.check("MGET k other", &format!("*2\r\n$1\r\nv\r\n{null}"));
        cache.check("GETDEL k", "$1\r\nv\r\n");
        cache.check("EXISTS k", ":0\r\n");
    }
}

#[test]
fn set_writes_only_when_its_condition_holds() {
    let mut cache = TestCache::new(Resp::V2);
    cache.check("SET k 1 IFEQ 1", NULL);
    cache.check("SET k 1 IFNE 1", OK);
    cache.check("SET k 2 NX GET", "$1\r\n1\r\n");
    cache.check("SET k 2 IFNE 1", NULL);
    cache.check("SET k 2 IFEQ 1 GET", "$1\r\n1\r\n");
    cache.check("DIGEST k", "$16\r\nfb95a7322f5da314\r\n");
    cache.check("SET k 3 IFDNE fb95a7322f5da314", NULL);
    cache.check("SET k 3 IFDEQ fb95 GET", "-ERR must be exactly 16 hexadecimal characters\r\n");
    cache.check("SET k 3 IFDEQ FB95A7322F5DA314", OK);
    cache.check("SETNX k 4", ":0\r\n");
    cache.check("GET k", "$1\r\n3\r\n");
}

#[test]
fn set_refuses_bad_options_and_changes_nothing() {
    let mut cache = TestCache::new(Resp::V2);
    for options in ["NX XX", "XX IFEQ 1", "IFEQ 1 IFNE 2", "EX 1 PX 1", "EX 1 KEEPTTL", "EX x ?"] {
        cache.check(&format!("SET k v {options}"), SYNTAX);
    }
    for options in ["EX 0", "PX -1", "EX 9223372036854775", "EXAT 9223372036854776"] {
        cache.check(&format!("SET k v {options}"), "-ERR invalid expire time in 'set' command\r\n");
    }
    cache.check("SETEX k x v", NOT_AN_INTEGER);
    cache.check("PSETEX k 0 v", "-ERR invalid expire time in 'psetex' command\r\n");
    cache.check("DBSIZE", ":0\r\n");
}

#[test]
fn each_write_sets_keeps_or_clears_the_deadline() {
    let mut cache = TestCache::new(Resp::V2);
    for (line, left) in [
        ("SET k 1 EX 5".into(), 5000),
        ("SET k 2 KEEPTTL".into(), 5000),
        ("INCR k".into(), 5000),
        ("APPEND k 0".into(), 5000),
        ("GETEX k".into(), 5000),
        ("GETEX k PX 7".into(), 7),
        ("GETEX k PERSIST".into(), -1),
        (format!("SET k 1 EXAT {}", START_MS / 1000 + 3), 3000),
        ("GETSET k 1".into(), -1),
        (format!("MSETEX 1 k 1 PXAT {}", START_MS + 9), 9),
        ("MSET k 1".into(), -1),
        ("PSETEX k 4 v".into(), 4),
        ("SET k 1 PXAT 1".into(), -2),
    ] as [(String, i64); _]
    {
        cache.ask(&line);
        assert_eq!(cache.integer("PTTL k"), left, "{line}");
    }
    cache.validate();
}

#[test]
fn several_strings_are_set_together_or_not_at_all() {
    let mut cache = TestCache::new(Resp::V2);
    cache.check("MSET a 1 b", "-ERR wrong number of arguments for 'mset' command\r\n");
    cache.check("MSETEX 0 a 1", "-ERR invalid numkeys value\r\n");
    cache.check("MSETEX 2 a 1 b", "-ERR wrong number of key-value pairs\r\n");
    cache.check("MSETEX 1 a 1 GET", SYNTAX);
    cache.check("MSETNX a 0 a 1", ":1\r\n");
    cache.check("MSETNX b 2 a 2", ":0\r\n");
    cache.check("MSETEX 2 a 3 b 3 XX", ":0\r\n");
    cache.check("MSETEX 2 b 4 c 5 NX EX 1", ":1\r\n");
    cache.check("MGET a b c", "*3\r\n$1\r\n1\r\n$1\r\n4\r\n$1\r\n5\r\n");
}

#[test]
fn delex_deletes_only_when_its_condition_holds() {
    let mut cache = TestCache::new(Resp::V2);
    cache.check("SET k 2", OK);
    cache.check("DELEX k IFEQ", "-ERR wrong number of arguments for 'delex' command\r\n");
    cache.check("DELEX k IF 2", "-ERR Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE\r\n");
    cache.check("DELEX k IFNE 2", ":0\r\n");
    cache.check("DELEX k IFDEQ fb95a7322f5da314", ":1\r\n");
    cache.check("DELEX k IFNE 2", ":0\r\n");
}

#[test]
fn delifeq_deletes_only_an_equal_string() {
    let mut cache = TestCache::new(Resp::V2);
    cache.check("SET k 2", OK);
    cache.check("DELIFEQ k 02", ":0\r\n");
    cache.check("DELIFEQ k 2", ":1\r\n");
    cache.check("DELIFEQ k 2", ":0\r\n");
    cache.check("RPUSH k 2", ":1\r\n");
    cache.check("DELIFEQ k 2", WRONG_TYPE);
}

#[test]
fn another_type_is_refused_unless_the_command_replaces_it() {
    let mut cache = TestCache::new(Resp::V2);
    cache.check("RPUSH k x", ":1\r\n");
    for line in ["GET k", "SET k v GET", "SET k v IFNE x", "INCREX k", "APPEND k x", "GETDEL k"] {
        cache.check(line, WRONG_TYPE);
    }
    cache.check(
        "DELEX k IFEQ x",
        "-ERR Key should be of string type if conditions are specified\r\n",
    );
    cache.check("LCS k k", "-ERR The specified keys must contain string values\r\n");
    cache.check("MGET k", "*1\r\n$-1\r\n");
    cache.check("SET k v XX", OK);
    cache.validate();
}

#[test]
fn ranges_are_clamped_to_the_string_and_writes_pad_it() {
    let mut cache = TestCache::new(Resp::V2);
    cache.check("SETRANGE k 5 ''", ":0\r\n");
    cache.check("EXISTS k", ":0\r\n");
    cache.check("SETRANGE k 2 ab", ":4\r\n");
    cache.check("APPEND k c", ":5\r\n");
    cache.check("GETRANGE k 1 99", "$4\r\n\0abc\r\n");
    cache.check("GETRANGE k -200 -100", "$1\r\n\0\r\n");
    cache.check("GETRANGE k -100 -200", "$0\r\n\r\n");
    cache.check("SUBSTR k -9223372036854775808 9223372036854775807", "$5\r\n\0\0abc\r\n");
    cache.check("SETRANGE k -1 x", "-ERR offset is out of range\r\n");
    cache.check(
        "SETRANGE k 9223372036854775807 x",
        "-ERR string exceeds maximum allowed size (proto-max-bulk-len)\r\n",
    );
    cache.check("APPEND empty ''", ":0\r\n");
    cache.check("GET empty", "$0\r\n\r\n");
}

#[test]
fn a_log_may_build_longer_strings_than_a_client_here() {
    let mut cache = TestCache::without_replica(Resp::V2);
    cache.configure(|config| config.max_string_bytes = 1000);
    cache.replay();
    cache.check("SETRANGE k 2000 x", ":2001\r\n");
    cache.check("APPEND k y", ":2002\r\n");
    cache.check("SETBIT k 24000 1", ":0\r\n");
    cache.check("BITFIELD k SET u8 32000 1", "*1\r\n:0\r\n");
    let Frame::Bulk(payload) = cache.ask("DUMP k") else { panic!("no payload") };
    assert_eq!(cache.run(&[&b"RESTORE"[..], b"copy", b"0", &payload]), b"+OK\r\n");
    cache.check("STRLEN copy", ":4001\r\n");
    let too_long = "-ERR string exceeds maximum allowed size (proto-max-bulk-len)\r\n";
    cache.check("SETRANGE k 2146435072 x", too_long);
}

#[test]
fn counters_refuse_to_overflow() {
    let mut cache = TestCache::new(Resp::V2);
    cache.check("DECRBY n -9223372036854775808", "-ERR decrement would overflow\r\n");
    cache.check("INCRBY n 9223372036854775807", ":9223372036854775807\r\n");
    cache.check("INCR n", "-ERR increment or decrement would overflow\r\n");
    cache.check("DECR n", ":9223372036854775806\r\n");
    cache.check("INCRBYFLOAT f inf", "-ERR increment would produce NaN or Infinity\r\n");
    cache.check("INCRBYFLOAT f 0.1", "$3\r\n0.1\r\n");
    cache.check("INCRBYFLOAT f 0.2", "$3\r\n0.3\r\n");
    cache.check("INCR f", NOT_AN_INTEGER);
}

#[test]
fn increx_stops_or_saturates_at_a_bound() {
    let mut cache = TestCache::new(Resp::V2);
    cache.check("INCREX n UBOUND 0 EX 9", "*2\r\n:0\r\n:0\r\n");
    cache.check("EXISTS n", ":0\r\n");
    cache.check("INCREX n BYINT 7 EX 5 ENX", "*2\r\n:7\r\n:7\r\n");
    cache.check("INCREX n UBOUND 3 SATURATE EX 9 ENX", "*2\r\n:3\r\n:-4\r\n");
    cache.check("INCREX n BYINT 9223372036854775807 PERSIST", "*2\r\n:3\r\n:0\r\n");
    cache.check("TTL n", ":5\r\n");
    cache.check(
        "INCREX n LBOUND -9223372036854775808 UBOUND -9223372036854775808 SATURATE",
        "-ERR applied increment would overflow\r\n",
    );
    cache.check("INCREX n LBOUND 2 UBOUND 1", "-ERR LBOUND can't be greater than UBOUND\r\n");
    cache.check("INCREX n UBOUND 1.5", "-ERR UBOUND is not an integer or out of range\r\n");
    cache.check("INCREX n BYFLOAT inf", "-ERR BYFLOAT increment cannot be Infinity\r\n");
    cache.check("INCREX n ENX", "-ERR ENX flag requires an expiration\r\n");
    cache.check("INCREX n EX 1 EX 1", SYNTAX);
    cache.check("INCREX n BYFLOAT 1 UBOUND 3.5 SATURATE", "*2\r\n$3\r\n3.5\r\n$3\r\n0.5\r\n");
    TestCache::new(Resp::V3).check("INCREX n BYFLOAT 0.1", "*2\r\n,0.1\r\n,0.1\r\n");
}

#[test]
fn lcs_gives_the_subsequence_its_length_or_its_runs() {
    for (version, header) in [(Resp::V2, "*4"), (Resp::V3, "%2")] {
        let mut cache = TestCache::new(version);
        cache.check("MSET a cachedkeys b achekey ab ab ba ba", OK);
        cache.check("LCS a b", "$7\r\nachekey\r\n");
        cache.check("LCS b a LEN", ":7\r\n");
        cache.check("LCS ab ba", "$1\r\nb\r\n");
        cache.check("LCS a missing", "$0\r\n\r\n");
        let run = "*3\r\n*2\r\n:1\r\n:4\r\n*2\r\n:0\r\n:3\r\n:4\r\n";
        cache.check(
            "LCS a b IDX MINMATCHLEN 4 WITHMATCHLEN",
            &format!("{header}\r\n$7\r\nmatches\r\n*1\r\n{run}$3\r\nlen\r\n:7\r\n"),
        );
    }
}

#[test]
fn lcs_refuses_strings_that_would_take_too_long() {
    let mut cache = TestCache::new(Resp::V2);
    cache.check("SETRANGE k 20000 x", ":20001\r\n");
    cache.check(
        "LCS k k LEN",
        "-ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len\r\n",
    );
}

#[test]
fn events_and_hit_counts_are_those_of_redis() {
    let mut cache = TestCache::new(Resp::V2);
    cache.configure(|config| config.events = EventClasses::all());
    for (line, events, hits) in [
        ("GETSET k 1", "keymiss k, new k, set k", 0),
        ("SET k 2 EX 9", "overwritten k, set k, expire k", 0),
        ("MSETEX 1 k 3 EX 9", "overwritten k, expire k, set k", 0),
        ("SET k 4 IFEQ 0 GET", "", 2),
        ("INCREX k PERSIST", "incrby k, persist k", 0),
        ("GETEX k PERSIST", "", 1),
        ("APPEND k ''", "append k", 0),
        ("SETRANGE k 0 ''", "", 0),
        ("SET k 1 PXAT 1", "del k", 0),
    ] {
        let before = cache.count(Count::Hits);
        cache.ask(line);
        assert_eq!(cache.events().join(", "), events, "{line}");
        assert_eq!(cache.count(Count::Hits) - before, hits, "{line}");
    }
    assert_eq!((cache.count(Count::Misses), cache.count(Count::ExpiredKeys)), (1, 1));
}
