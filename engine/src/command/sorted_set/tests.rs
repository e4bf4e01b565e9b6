use ebbcache_protocol::{Frame, Resp};

use crate::config::EventClasses;
use crate::testing::TestCache;

const SYNTAX: &str = "-ERR syntax error\r\n";

/// A RESP2 array of the words.
fn bulks(words: &str) -> String {
    let bulks: Vec<_> =
        words.split_whitespace().map(|word| format!("${}\r\n{word}\r\n", word.len())).collect();
    format!("*{}\r\n{}", bulks.len(), bulks.concat())
}

/// Runs a test on packed sets and on large ones. Each starts with the key `z`.
fn in_both_encodings(version: Resp, test: impl Fn(&mut TestCache)) {
    for entries in [128, 0] {
        let mut cache = TestCache::new(version);
        cache.configure(|config| config.packing.zset_entries = entries);
        cache.check("ZADD z 1 a 2 b 2 c 3.5 d", ":4\r\n");
        test(&mut cache);
        cache.validate();
    }
}

#[test]
fn zadd_options_decide_which_scores_change() {
    in_both_encodings(Resp::V2, |cache| {
        cache.check("ZADD z NX 9 a 5 e", ":1\r\n");
        cache.check("ZADD z XX CH 9 a 5 f 2 b", ":1\r\n");
        cache.check("ZADD z GT CH 1 b 4 c", ":1\r\n");
        cache.check("ZADD z LT INCR 1 d", "$-1\r\n");
        cache.check("ZINCRBY z -0.25 d", "$4\r\n3.25\r\n");
        cache.check("ZRANGE z 0 -1 WITHSCORES", &bulks("b 2 d 3.25 c 4 e 5 a 9"));
        cache.check("ZADD missing XX 1 a", ":0\r\n");
        cache.check("DBSIZE", ":1\r\n");
    });
}

#[test]
fn a_refused_zadd_changes_nothing() {
    in_both_encodings(Resp::V2, |cache| {
        cache.check("ZADD z 7 a nan b", "-ERR value is not a valid float\r\n");
        cache.check("ZADD z 7 a 8", SYNTAX);
        cache.check("ZINCRBY z inf d", "$3\r\ninf\r\n");
        cache.check("ZINCRBY z -inf d", "-ERR resulting score is not a number (NaN)\r\n");
        cache.check("ZRANGE z 0 -1 WITHSCORES", &bulks("a 1 b 2 c 2 d inf"));
    });
}

#[test]
fn ranges_of_positions_scores_and_names_run_both_ways() {
    in_both_encodings(Resp::V2, |cache| {
        cache.check("ZADD names 0 10 0 9 0 a 0 ab 0 b", ":5\r\n");
        for (command, members) in [
            ("ZRANGE z 1 -2", "b c"),
            ("ZREVRANGE z 0 2", "d c b"),
            ("ZRANGE z 3 1", ""),
            ("ZRANGE z (1 3.5 BYSCORE", "b c d"),
            ("ZRANGE z +inf -inf BYSCORE REV LIMIT 1 2", "c b"),
            ("ZRANGEBYSCORE z 1 9 LIMIT -1 2", ""),
            ("ZREVRANGEBYSCORE z (3.5 2", "c b"),
            ("ZRANGEBYSCORE z (2 (2", ""),
            ("ZRANGEBYLEX names - (ab", "10 9 a"),
            ("ZREVRANGEBYLEX names + [a LIMIT 1 -1", "ab a"),
            ("ZRANGEBYLEX names + -", ""),
        ] {
            cache.check(command, &bulks(members));
        }
        cache.check("ZLEXCOUNT names (9 +", ":3\r\n");
        cache.check("ZREMRANGEBYLEX names [9 [ab", ":3\r\n");
        cache.check("ZREMRANGEBYSCORE z 2 2", ":2\r\n");
        cache.check("ZREMRANGEBYRANK z -1 -1", ":1\r\n");
        cache.check("ZUNION 2 z names", &bulks("10 b a"));
    });
}

#[test]
fn score_bounds_are_looser_than_scores() {
    in_both_encodings(Resp::V2, |cache| {
        cache.check("ZCOUNT z '' 1e400", ":4\r\n");
        cache.check("ZCOUNT z ' 2' 0x2", ":2\r\n");
        for bound in ["' '", "'1 '", "nan", "((1"] {
            cache.check(&format!("ZCOUNT z {bound} 5"), "-ERR min or max is not a float\r\n");
        }
    });
}

#[test]
fn resp3_nests_pairs_and_types_scores() {
    in_both_encodings(Resp::V3, |cache| {
        cache.check("ZRANGE z 0 0 WITHSCORES", "*1\r\n*2\r\n$1\r\na\r\n,1\r\n");
        cache.check("ZMSCORE z d x", "*2\r\n,3.5\r\n_\r\n");
        cache.check("ZREVRANK z b WITHSCORE", "*2\r\n:2\r\n,2\r\n");
        cache.check("ZPOPMIN z", "*2\r\n$1\r\na\r\n,1\r\n");
        cache.check("ZPOPMAX z 1", "*1\r\n*2\r\n$1\r\nd\r\n,3.5\r\n");
        cache.check("ZMPOP 2 x z MIN", "*2\r\n$1\r\nz\r\n*1\r\n*2\r\n$1\r\nb\r\n,2\r\n");
        cache.check("ZRANDMEMBER z -1 WITHSCORES", "*1\r\n*2\r\n$1\r\nc\r\n,2\r\n");
    });
}

#[test]
fn inputs_are_weighted_and_aggregated() {
    in_both_encodings(Resp::V2, |cache| {
        cache.check("ZADD y 10 a inf d 7 e", ":3\r\n");
        for (command, members) in [
            ("ZUNION 2 z y WEIGHTS 2 0 WITHSCORES", "e 0 a 2 b 4 c 4 d 7"),
            ("ZINTER 2 z y AGGREGATE MAX WITHSCORES", "a 10 d inf"),
            ("ZINTER 2 z y WEIGHTS 2 5 AGGREGATE COUNT WITHSCORES", "a 7 d 7"),
            ("ZINTER 2 z missing", ""),
            ("ZDIFF 3 z missing y WITHSCORES", "b 2 c 2"),
        ] {
            cache.check(command, &bulks(members));
        }
        cache.check("ZINTERCARD 2 z y LIMIT 1", ":1\r\n");
        cache.check("ZDIFF 2 z y WEIGHTS 1 1", SYNTAX);
        cache.check("ZINTERSTORE z 2 z y AGGREGATE MIN", ":2\r\n");
        cache.check("ZRANGE z 0 -1 WITHSCORES", &bulks("a 1 d 3.5"));
    });
}

#[test]
fn only_changes_are_announced() {
    in_both_encodings(Resp::V2, |cache| {
        cache.configure(|config| config.events = EventClasses::SORTED_SET | EventClasses::GENERIC);
        for no_op in ["ZADD z 1 a", "ZREM z x", "ZREMRANGEBYRANK z 7 9", "ZDIFFSTORE y 2 z z"] {
            cache.check(no_op, ":0\r\n");
        }
        cache.check("ZRANGESTORE y z 0 1", ":2\r\n");
        cache.check("ZRANGESTORE y z 7 9", ":0\r\n");
        cache.check("ZREMRANGEBYSCORE z -inf inf", ":4\r\n");
        assert_eq!(cache.events(), ["zrangestore y", "del y", "zremrangebyscore z", "del z"]);
    });
}

#[test]
fn waiters_are_served_in_order_of_arrival() {
    let mut cache = TestCache::new(Resp::V2);
    let [mut first, mut second, mut third] = [(); 3].map(|()| cache.connect());
    first.check("BZPOPMAX other z 0", "");
    second.check("BZMPOP 0 1 z MIN COUNT 5", "");
    third.check("BZPOPMIN z 0", "");
    cache.check("ZADD z 1 a 2 b", ":2\r\n");
    assert_eq!(first.served(), Some(bulks("z b 2")));
    assert_eq!(second.served(), Some(format!("*2\r\n$1\r\nz\r\n*1\r\n{}", bulks("a 1"))));
    assert_eq!(third.served(), None);
    cache.check("DBSIZE", ":0\r\n");
}

#[test]
fn timeouts_and_cursors_have_the_range_that_c_gives_them() {
    in_both_encodings(Resp::V2, |cache| {
        cache.check("BZPOPMIN z 1e400", "-ERR timeout is out of range\r\n");
        cache.check("BZPOPMIN z -1e400", "-ERR timeout is negative\r\n");
        cache.check("BZPOPMIN z 1e-400", &bulks("z a 1"));
        cache.check("ZSCAN z -0 MATCH b", &format!("*2\r\n$1\r\n0\r\n{}", bulks("b 2")));
        cache.check("ZSCAN z -1", "-ERR invalid cursor\r\n");
    });
}

#[test]
fn a_scan_of_a_large_set_prints_17_digits() {
    let mut cache = TestCache::new(Resp::V2);
    cache.configure(|config| config.packing.zset_entries = 0);
    for (score, text) in [
        ("0.1", "0.10000000000000001"),
        ("-2.5", "-2.5"),
        ("100", "100"),
        ("1e-7", "9.9999999999999995e-08"),
        ("1e18", "1e+18"),
        ("-inf", "-inf"),
    ] {
        cache.ask(&format!("ZADD z {score} a"));
        cache.check("ZSCAN z 0", &format!("*2\r\n$1\r\n0\r\n{}", bulks(&format!("a {text}"))));
    }
}

#[test]
fn a_store_that_does_not_fit_is_refused_and_keeps_the_destination() {
    let mut cache = TestCache::new(Resp::V2);
    for n in 0..300 {
        cache.integer(&format!("ZADD big {n} {n:010000}"));
    }
    cache.check("ZADD copy 1 a", ":1\r\n");
    cache.configure(|config| config.maxmemory = 5 << 20);
    cache.check("ZRANGESTORE part big 0 9", ":10\r\n");
    assert!(matches!(cache.ask("ZUNIONSTORE copy 1 big"), Frame::Error(e) if e.starts_with("OOM")));
    cache.check("ZRANGE copy 0 -1", &bulks("a"));
}
