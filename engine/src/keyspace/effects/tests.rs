use std::task::Waker;

use ebbcache_protocol::Resp;

use super::pending::Pending;
use super::{Lost, Position, Reader};
use crate::config::{Policy, Ranking};
use crate::stats::Count;
use crate::testing::TestCache;
use crate::value::hash::FIELD_DEADLINE_MAX;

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
fn numbers_that_valkey_cannot_read_are_spelled_otherwise() {
    check_effects(&["ZADD z GT CH 0x10 0xa 1.5 b"], &["ZADD z GT 16 0xa 1.5 b"]);
    check_effects(&["ZINCRBY z -0x.8 a"], &["ZADD z INCR -0.5 a"]);
    check_effects(&["GEOADD g 0x0 0 a"], &["ZADD g 3377699720527872 a"]);
    check_effects(&["ZADD z 1 a 2 b", "ZREMRANGEBYSCORE z (0x1 2"], &["ZREMRANGEBYRANK z 1 1"]);
    check_effects(&["ZADD z 1 a 2 b", "ZREMRANGEBYSCORE z 0 ' 1'"], &["ZREMRANGEBYRANK z 0 0"]);
}

#[test]
fn a_store_that_valkey_would_refuse_is_recorded_by_its_result() {
    for line in [
        "ZUNIONSTORE d 1 z AGGREGATE COUNT",
        "ZUNIONSTORE d 1 z AGGREGATE COUNT AGGREGATE SUM",
        "ZINTERSTORE d 1 z WEIGHTS 0x10",
        "ZRANGESTORE d z 0 0x10 BYSCORE",
    ] {
        let mut cache = TestCache::new(Resp::V2);
        cache.ask("ZADD z 1 a");
        let effects = cache.effects_of(|cache| cache.check(line, ":1\r\n"));
        assert!(matches!(&effects[..], [only] if only.starts_with("RESTORE d ")), "{effects:?}");
    }
}

#[test]
fn a_new_groups_count_is_lowered_as_the_redis_that_sent_it_has_lowered_it() {
    let mut primary = TestCache::new(Resp::V2);
    primary.replay();
    primary.ask("XADD s 1-1 f v");
    primary.check("XGROUP CREATE s g 0 ENTRIESREAD 7", "+OK\r\n");
    let groups = primary.run(&["XINFO", "GROUPS", "s"]).escape_ascii().to_string();
    assert!(groups.contains(r"entries-read\r\n:1\r"), "{groups}");
}

#[test]
fn a_field_deadline_that_only_valkey_allows_becomes_the_latest_possible() {
    let mut primary = TestCache::new(Resp::V2);
    primary.replay();
    primary.check("HSETEX h PXAT 9223372036854775807 FIELDS 2 f v g w", ":1\r\n");
    primary.check("HPEXPIREAT h 70368744177664 FIELDS 1 g", "*1\r\n:1\r\n");
    let latest = format!(":{FIELD_DEADLINE_MAX}\r\n");
    primary.check("HPEXPIRETIME h FIELDS 2 f g", &format!("*2\r\n{latest}{latest}"));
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

#[test]
fn one_huge_value_cuts_no_reader_off_even_if_more_follows_before_it_is_read() {
    for is_relay in [false, true] {
        let mut cache = TestCache::without_replica(Resp::V2);
        let log = std::sync::Arc::clone(cache.engine.keyspace.log());
        log.set_relay(is_relay);
        let mut reader = log.reader(300_000);
        let mut write = |len: usize| match is_relay {
            true => log.relay(&vec![b'x'; len], 0),
            false => _ = cache.run(&["SET", "key", &"x".repeat(len)]),
        };
        [10, 2_000_000, 50_000, 50_000, 100_000].into_iter().for_each(&mut write);
        assert_eq!(drain(&mut reader).map(|all| all.len() as u64), Ok(log.end().offset));
        [2_000_000, 2_000_000].into_iter().for_each(write);
        assert_eq!(drain(&mut reader), Err(Lost));
    }
}

#[test]
fn effects_count_toward_the_total_until_they_are_committed_or_given_up() {
    let cache = TestCache::without_replica(Resp::V2);
    let (keyspace, mut pending) = (&cache.engine.keyspace, Pending::default());
    let (idle, value) = (keyspace.total_memory(), "x".repeat(10_000));
    keyspace.set_capacity(idle + 3_000_000);
    for writes in [50, 500] {
        for _ in 0..writes {
            pending.push(keyspace, 0, &["SET", "key", &value]);
            let (counted, len) = (keyspace.total_memory() - idle, pending.bytes.len());
            assert!(len <= counted.max(64 << 10) && counted <= 1_000_000, "{len} {counted}");
        }
        assert_eq!(pending.is_given_up, writes == 500);
        pending.clear();
        assert_eq!(keyspace.total_memory(), idle);
    }
}

#[test]
fn effects_that_are_given_up_leave_a_gap_that_no_reader_passes() {
    let mut cache = TestCache::without_replica(Resp::V2);
    let log = std::sync::Arc::clone(cache.engine.keyspace.log());
    log.keep_backlog(Some(1 << 20));
    let mut reader = log.reader(u64::MAX);
    cache.ask("MULTI");
    (0..300).for_each(|_| _ = cache.run(&["SET", "key", &"x".repeat(10_000)]));
    cache.ask("INCR last");
    cache.engine.keyspace.set_capacity(cache.engine.keyspace.total_memory() + 4_000_000);
    assert!(cache.run(&["EXEC"]).ends_with(b"+OK\r\n:1\r\n"));
    assert_eq!(drain(&mut reader), Err(Lost));
    assert!(log.reader_at(0, u64::MAX).is_none());
    assert_eq!(cache.effects_of(|it| _ = it.ask("INCR last")), ["SELECT 0", "INCR last"]);
}
