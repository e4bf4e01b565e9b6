use ebbcache_protocol::Resp;

use crate::config::EventClasses;
use crate::testing::TestCache;

const WRONG_TYPE: &str = "-WRONGTYPE Operation against a key holding the wrong kind of value\r\n";

#[test]
fn integers_are_listed_in_order_as_they_widen() {
    let mut cache = TestCache::new(Resp::V3);
    cache.check("SADD s 5 -128 128 5 -9223372036854775808 70000", ":5\r\n");
    cache.check("SREM s 128 05 x", ":1\r\n");
    let members = "$20\r\n-9223372036854775808\r\n$4\r\n-128\r\n$1\r\n5\r\n$5\r\n70000\r\n";
    cache.check("SMEMBERS s", &format!("~4\r\n{members}"));
    cache.check("SSCAN s 0", &format!("*2\r\n$1\r\n0\r\n*4\r\n{members}"));
    cache.check("SMISMEMBER s 5 +5 6", "*3\r\n:1\r\n:0\r\n:0\r\n");
}

#[test]
fn the_encoding_follows_the_members_and_the_limits() {
    let mut cache = TestCache::new(Resp::V2);
    cache.configure(|config| {
        let packing = &mut config.packing;
        (packing.intset_entries, packing.set_entries, packing.set_value_bytes) = (4, 3, 2);
    });
    for (members, encoding) in [
        ("1 2 3 400", "intset"),
        ("1 2 3 4 5", "hashtable"),
        ("1 2 ab", "listpack"),
        ("1 2 3 a", "hashtable"),
        ("400 a", "hashtable"),
        ("a abc", "hashtable"),
    ] {
        assert_eq!(
            cache.integer(&format!("SADD s {members}")) as usize,
            members.split(' ').count()
        );
        cache.check("OBJECT ENCODING s", &format!("${}\r\n{encoding}\r\n", encoding.len()));
        cache.check("DEL s", ":1\r\n");
    }
}

#[test]
fn smove_checks_both_types_before_it_moves() {
    let mut cache = TestCache::new(Resp::V2);
    cache.check("SADD from a", ":1\r\n");
    cache.check("SET text x", "+OK\r\n");
    cache.configure(|config| config.events = EventClasses::all());
    cache.check("SMOVE none text a", ":0\r\n");
    cache.check("SMOVE from text a", WRONG_TYPE);
    cache.check("SMOVE from from a", ":1\r\n");
    cache.check("SMOVE from to b", ":0\r\n");
    cache.check("SMOVE from to a", ":1\r\n");
    assert_eq!(cache.events(), ["srem from", "del from", "new to", "sadd to"]);
}

#[test]
fn storing_replaces_the_destination_and_an_empty_result_deletes_it() {
    let mut cache = TestCache::new(Resp::V2);
    cache.check("SADD a 1 2 x", ":3\r\n");
    cache.check("SADD b 2 3", ":2\r\n");
    cache.check("SET out x EX 5", "+OK\r\n");
    cache.check("SINTER none out", WRONG_TYPE);
    cache.check("SINTERSTORE out a b", ":1\r\n");
    cache.check("TTL out", ":-1\r\n");
    cache.check("SDIFFSTORE a a b none", ":2\r\n");
    cache.check("SINTERSTORE out a b", ":0\r\n");
    cache.check("EXISTS out", ":0\r\n");
}

#[test]
fn near_the_memory_limit_only_a_result_that_does_not_fit_is_refused() {
    let mut cache = TestCache::new(Resp::V2);
    cache.configure(|config| config.maxmemory = 4 << 20);
    for member in 0..2500 {
        assert_eq!(cache.run(&["SADD", "big", &format!("{member:x>1000}")]), b":1\r\n");
    }
    let refusal = "-OOM command not allowed when used memory > 'maxmemory'.\r\n";
    cache.check("SUNIONSTORE copy big", refusal);
    cache.check("SADD small a", ":1\r\n");
    cache.check("SDIFFSTORE copy small big", ":1\r\n");
    cache.validate();
}

#[test]
fn bad_counts_are_refused() {
    let mut cache = TestCache::new(Resp::V3);
    cache.check("SADD s a", ":1\r\n");
    for (line, reply) in [
        ("SPOP s -1", "-ERR value is out of range, must be positive"),
        ("SPOP s 0", "~0"),
        ("SRANDMEMBER s x 1", "-ERR syntax error"),
        ("SRANDMEMBER s -9223372036854775807", "-OOM the reply would be larger than memory allows"),
        ("SRANDMEMBER none -9223372036854775807", "*0"),
        ("SINTERCARD 0 s", "-ERR numkeys should be greater than 0"),
        ("SINTERCARD 2 s", "-ERR Number of keys can't be greater than number of args"),
        ("SINTERCARD 1 s LIMIT -1", "-ERR LIMIT can't be negative"),
        ("SINTERCARD 1 s LIMIT", "-ERR syntax error"),
    ] {
        cache.check(line, &format!("{reply}\r\n"));
    }
    cache.check("SCARD s", ":1\r\n");
}
