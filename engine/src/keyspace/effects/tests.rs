use std::task::Waker;

use ebbcache_protocol::Resp;

use super::{Lost, Position, Reader};
use crate::config::{Policy, Ranking};
use crate::stats::Count;
use crate::testing::TestCache;

/// Runs the lines, and compares what the last one records.
#[track_caller]
fn check_effects(lines: &[&str], expected: &[&str]) {
    let mut cache = TestCache::new(Resp::V2);
    let (last, setup) = lines.split_last().unwrap();
    cache.ask("FLUSHDB");
    setup.iter().for_each(|line| _ = cache.ask(line));
    assert_eq!(cache.effects_of(|cache| _ = cache.ask(last)), expected);
}

fn drain(reader: &mut Reader) -> Result<Vec<u8>, Lost> {
    let mut all = Vec::new();
    while let bytes @ [_, ..] = reader.read()? {
        all.extend_from_slice(bytes);
    }
    Ok(all)
}

#[test]
fn only_a_command_that_changed_something_is_recorded() {
    check_effects(&["incr n"], &["incr n"]);
    check_effects(&["SET a 1", "GET a"], &[]);
    check_effects(&["SET a 1", "SET a 2 NX"], &[]);
    check_effects(&["SET a 1", "LPUSH a x"], &[]);
    check_effects(&["SADD s x", "SADD s x"], &[]);
    check_effects(&["BZMPOP 1 1 z NOWHERE"], &[]);
    check_effects(&["FLUSHALL"], &["FLUSHALL"]);
    check_effects(&["FLUSHDB IFDB 0"], &["FLUSHDB"]);
}

#[test]
fn times_become_absolute() {
    check_effects(&["SETEX a 10 v"], &["SET a v PXAT 1800000010000"]);
    check_effects(&["SET a v", "EXPIRE a 10 NX"], &["PEXPIREAT a 1800000010000"]);
    check_effects(&["SET a v", "EXPIRE a -1"], &["DEL a"]);
    check_effects(&["SET a v EX 5", "GETEX a PERSIST"], &["PERSIST a"]);
    check_effects(&["HSETEX h PX 7 FIELDS 1 f v"], &["HSETEX h PXAT 1800000000007 FIELDS 1 f v"]);
    let (hash, expire) = ("HSET h f v g w", "HPEXPIRE h 7 FIELDS 2 f missing");
    check_effects(&[hash, expire], &["HPEXPIREAT h 1800000000007 FIELDS 1 f"]);
    check_effects(&[hash, "HEXPIRE h 0 FIELDS 1 f"], &["HDEL h f"]);
    check_effects(&[hash, expire, "HGETEX h PERSIST FIELDS 2 f g"], &["HPERSIST h FIELDS 1 f"]);
}

#[test]
fn chance_rounding_and_waiting_are_left_out() {
    check_effects(&["SADD s x", "SPOP s"], &["SREM s x"]);
    check_effects(&["SADD s x y", "SPOP s 5"], &["DEL s"]);
    check_effects(&["SET n 0.1", "INCRBYFLOAT n 0.2"], &["SET n 0.3 KEEPTTL"]);
    check_effects(&["HINCRBYFLOAT h f 1.5"], &["HSET h f 1.5"]);
    check_effects(&["RPUSH l x", "BRPOP none l 0"], &["rpop l"]);
    check_effects(&["RPUSH l x", "BRPOPLPUSH l m 0"], &["LMOVE l m RIGHT LEFT"]);
    check_effects(&["ZADD z 1 x", "BZMPOP 0 1 z MAX COUNT 3"], &["zpopmax z 3"]);
    check_effects(&["ZADD z 0 a 0 b 0 c", "ZREMRANGEBYLEX z (a +"], &["ZREMRANGEBYRANK z 1 2"]);
}

#[test]
fn what_one_peer_lacks_is_said_in_commands_that_both_know() {
    check_effects(&["SET a 1", "DELEX a IFEQ 1"], &["DEL a"]);
    check_effects(&["SET a 1", "SET a 2 IFNE 0"], &["SET a 2"]);
    check_effects(&["MSETEX 2 a 1 b 2"], &["MULTI", "SET a 1", "SET b 2", "EXEC"]);
    check_effects(&["SET a c", "SET b B", "BITOP DIFF d a b"], &["SET d !"]);
}

#[test]
fn a_transaction_is_one_commit_with_its_databases() {
    let lines = ["MULTI", "INCR a", "GET a", "SELECT 3", "INCR b", "EXEC"];
    check_effects(&lines, &["MULTI", "INCR a", "SELECT 3", "INCR b", "EXEC"]);
    check_effects(&["MULTI", "INCR a", "GET a", "EXEC"], &["INCR a"]);
    check_effects(&["SELECT 2", "INCR a"], &["SELECT 2", "INCR a"]);
}

#[test]
fn a_served_waiter_follows_the_push_that_served_it() {
    let mut cache = TestCache::new(Resp::V2);
    let mut waiter = cache.connect();
    waiter.check("BLPOP l 0", "");
    let effects = cache.effects_of(|cache| cache.check("RPUSH l x", ":1\r\n"));
    assert_eq!(effects, ["SELECT 0", "MULTI", "RPUSH l x", "lpop l", "EXEC"]);
}

#[test]
fn expiry_and_eviction_are_deletions() {
    let mut cache = TestCache::new(Resp::V2);
    for line in ["SET a 1 PX 5", "SET b 1 PX 5", "HSET h g w", "HSETEX h PX 500 FIELDS 1 f v"] {
        cache.ask(line);
    }
    cache.advance_ms(100);
    assert_eq!(cache.effects_of(|it| _ = it.ask("INCR a")), ["MULTI", "DEL a", "INCR a", "EXEC"]);
    assert_eq!(cache.effects_of(TestCache::maintain), ["DEL b"]);
    cache.advance_ms(1000);
    assert_eq!(cache.effects_of(TestCache::maintain), ["HDEL h f"]);
    cache.configure(|it| (it.maxmemory, it.policy) = (1, Policy::AllKeys(Ranking::Random)));
    let mut evictions = cache.effects_of(TestCache::maintain);
    evictions.sort();
    assert_eq!(evictions, ["DEL a", "DEL h"]);
}

#[test]
fn where_removals_are_held_what_has_expired_is_hidden_and_kept() {
    for entries in [128, 0] {
        let mut cache = TestCache::new(Resp::V2);
        cache.configure(|config| config.packing.hash_entries = entries);
        let timed = ["SET a 1 PX 5", "HSETEX h PX 5 FIELDS 1 f 1", "HSETEX all PX 5 FIELDS 1 f v"];
        timed.iter().chain(&["HSET h g w", "RPUSH l h"]).for_each(|line| _ = cache.ask(line));
        cache.engine.keyspace.hold_removals(true);
        cache.advance_ms(100);
        let effects = cache.effects_of(|cache| {
            cache.maintain();
            cache.check("GET a", "$-1\r\n");
            cache.check("EXISTS a all h", ":1\r\n");
            cache.check("HMGET h f g", "*2\r\n$-1\r\n$1\r\nw\r\n");
            cache.check("HGETALL h", "*2\r\n$1\r\ng\r\n$1\r\nw\r\n");
            cache.check("HSCAN h 0 NOVALUES", "*2\r\n$1\r\n0\r\n*1\r\n$1\r\ng\r\n");
            cache.check("HRANDFIELD h -3", "*3\r\n$1\r\ng\r\n$1\r\ng\r\n$1\r\ng\r\n");
            cache.check("HLEN h", ":1\r\n");
            cache.check("HTTL h FIELDS 1 f", "*1\r\n:-2\r\n");
            cache.check("SORT_RO l BY nosort GET *->f", "*1\r\n$-1\r\n");
            cache.check("KEYS a*", "*0\r\n");
        });
        assert_eq!((effects.len(), cache.count(Count::ExpiredKeys)), (0, 0));
        let mut primary = cache.connect();
        primary.replay();
        primary.check("INCR a", ":2\r\n");
        primary.check("HINCRBY h f 1", ":2\r\n");
        primary.check("PERSIST a", ":1\r\n");
        cache.check("GET a", "$1\r\n2\r\n");
        cache.check("HSETNX all f new", ":1\r\n");
        cache.validate();
    }
}

#[test]
fn a_reader_comes_back_while_the_backlog_has_its_bytes() {
    let mut cache = TestCache::without_replica(Resp::V2);
    let log = std::sync::Arc::clone(cache.engine.keyspace.log());
    cache.ask("SET unrecorded 1");
    assert!(log.end() == Position::default() && log.reader_at(0, 0).is_none());
    log.keep_backlog(Some(200_000));
    let (mut whole, mut slow) = (log.reader(u64::MAX), log.reader(300_000));
    assert!(whole.poll_ready(Waker::noop()).is_pending());
    let mut all = Vec::new();
    for len in (0..400).map(|step| step * 7919 % 3000 + if step % 97 == 0 { 100_000 } else { 0 }) {
        cache.run(&["SET", "key", &"x".repeat(len)]);
        assert!(whole.poll_ready(Waker::noop()).is_ready());
        all.extend(drain(&mut whole).unwrap());
    }
    assert_eq!((all.len() as u64, drain(&mut slow)), (log.end().offset, Err(Lost)));
    let recent = all.len() - 150_000;
    let mut back = log.reader_at(recent as u64, u64::MAX).unwrap();
    assert!(drain(&mut back).unwrap() == all[recent..]);
    assert!(log.reader_at(all.len() as u64 - 300_000, u64::MAX).is_none());
    assert!(log.reader_at(all.len() as u64 + 1, u64::MAX).is_none());
    assert!(log.held_bytes() < 400_000, "{}", log.held_bytes());
    drop((whole, slow, back));
    log.keep_backlog(None);
    assert_eq!((log.is_recording(), log.held_bytes()), (false, 0));
}

#[test]
fn a_relay_holds_its_primarys_bytes_alone() {
    let mut cache = TestCache::without_replica(Resp::V2);
    let log = std::sync::Arc::clone(cache.engine.keyspace.log());
    let mut earlier = log.reader(u64::MAX);
    log.set_relay(true);
    log.restart_at(Position { offset: 1000, database: Some(2) });
    let mut reader = log.reader(u64::MAX);
    cache.ask("SET local 1");
    log.relay(b"relayed", 0);
    log.set_relay(false);
    cache.ask("DEL local");
    let expected = b"relayed*2\r\n$6\r\nSELECT\r\n$1\r\n0\r\n*2\r\n$3\r\nDEL\r\n$5\r\nlocal\r\n";
    assert_eq!(drain(&mut reader).unwrap(), expected);
    assert_eq!((reader.offset(), drain(&mut earlier)), (1054, Err(Lost)));
}
