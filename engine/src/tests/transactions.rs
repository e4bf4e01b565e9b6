//! `MULTI`, `EXEC` and `WATCH`.

use ebbcache_protocol::Resp;

use super::{MIB, OK, OUT_OF_MEMORY, fill, limited, set};
use crate::testing::TestCache;

const QUEUED: &str = "+QUEUED\r\n";
const DOOMED: &str = "-EXECABORT Transaction discarded because of previous errors.\r\n";

/// Whether an empty transaction runs.
fn commits(cache: &mut TestCache) -> bool {
    cache.check("MULTI", OK);
    cache.run(&["EXEC"]) == b"*0\r\n"
}

#[test]
fn queued_commands_run_at_exec_and_an_error_stops_only_its_own() {
    let mut cache = TestCache::new(Resp::V2);
    cache.check("MULTI", OK);
    for line in ["SET k v", "INCR k", "SELECT 1", "SET k 1", "DBSIZE"] {
        cache.check(line, QUEUED);
    }
    cache.check("MULTI", "-ERR MULTI calls can not be nested\r\n");
    cache.check("WATCH k", "-ERR WATCH inside MULTI is not allowed\r\n");
    cache.connect().check("EXISTS k", ":0\r\n");
    let not_an_integer = "-ERR value is not an integer or out of range\r\n";
    cache.check("EXEC", &format!("*5\r\n{OK}{not_an_integer}{OK}{OK}:1\r\n"));
    cache.check("GET k", "$1\r\n1\r\n");
    cache.check("EXEC", "-ERR EXEC without MULTI\r\n");
    cache.check("DISCARD", "-ERR DISCARD without MULTI\r\n");
}

#[test]
fn a_command_refused_at_queue_time_dooms_the_transaction() {
    let mut cache = TestCache::new(Resp::V2);
    for refused in ["NONSENSE", "SET k", "DISCARD now"] {
        cache.check("MULTI", OK);
        cache.check("SET k v", QUEUED);
        cache.ask(refused);
        cache.check("SET k v", QUEUED);
        cache.check("EXEC", DOOMED);
    }
    cache.check("EXISTS k", ":0\r\n");
}

#[test]
fn a_spoiled_transaction_is_the_null_of_each_protocol() {
    for (version, null) in [(Resp::V2, "*-1\r\n"), (Resp::V3, "_\r\n")] {
        let mut cache = TestCache::new(version);
        cache.check("WATCH k", OK);
        cache.check("MULTI", OK);
        cache.check("SET other v", QUEUED);
        cache.connect().check("SET k v", OK);
        cache.check("EXEC", null);
        cache.check("EXISTS other", ":0\r\n");
        assert!(commits(&mut cache));
    }
}

#[test]
fn only_a_change_to_the_watched_key_spoils_a_watch() {
    for (watched, lines, spoils) in [
        ("k", "SET k 1", true),
        ("k", "EXPIRE k 100", true),
        ("k", "RENAME k other", true),
        ("k", "MOVE k 1", true),
        ("k", "FLUSHDB", true),
        ("k", "SELECT 1; FLUSHALL", true),
        ("k", "SWAPDB 0 1", true),
        ("absent", "SET absent 1; DEL absent", true),
        ("absent", "COPY k absent", true),
        ("absent", "COPY k absent DB 1; SWAPDB 1 0", true),
        ("k", "GET k; SETNX k 2; PERSIST k; RENAME k k; COPY k other; SETRANGE k 0 ''", false),
        ("k", "SELECT 1; SET k 1; FLUSHDB; SWAPDB 1 2; SWAPDB 0 0", false),
        ("absent", "DEL absent; FLUSHALL; SWAPDB 0 1", false),
    ] {
        let mut cache = TestCache::new(Resp::V2);
        cache.check("SET k 1", OK);
        cache.check(&format!("WATCH {watched}"), OK);
        let mut other = cache.connect();
        lines.split(';').for_each(|line| _ = other.ask(line));
        assert_eq!(commits(&mut cache), !spoils, "{lines}");
    }
}

#[test]
fn a_watch_stays_with_its_database_and_ends_with_unwatch_or_discard() {
    for (lines, spoils) in [("SELECT 1", true), ("UNWATCH", false), ("MULTI; DISCARD", false)] {
        let mut cache = TestCache::new(Resp::V2);
        cache.check("WATCH k k", OK);
        lines.split(';').for_each(|line| cache.check(line, OK));
        cache.connect().check("SET k v", OK);
        assert_eq!(commits(&mut cache), !spoils, "{lines}");
    }
}

#[test]
fn expiry_spoils_a_watch_unless_it_came_before() {
    for reclaimed in [false, true] {
        let mut cache = TestCache::new(Resp::V2);
        cache.check("MSETEX 2 a v b v PX 10", ":1\r\n");
        cache.check("WATCH a", OK);
        cache.advance_ms(50);
        let mut late = cache.connect();
        late.check("WATCH b", OK);
        if reclaimed {
            cache.maintain();
        }
        assert!(!commits(&mut cache));
        assert!(commits(&mut late));
    }
}

#[test]
fn eviction_spoils_a_watch() {
    let mut cache = limited(MIB, "volatile-lru");
    cache.check("SET k v EX 100", OK);
    cache.check("WATCH k", OK);
    super::fill_up(&mut cache.connect(), "other", 1000);
    assert!(!commits(&mut cache));
}

#[test]
fn a_write_is_refused_at_queue_time_when_memory_is_full() {
    let mut cache = limited(1, "noeviction");
    cache.check("MULTI", OK);
    cache.check("GET k", QUEUED);
    cache.check("SET k v", OUT_OF_MEMORY);
    cache.check("EXEC", DOOMED);
}

#[test]
fn exec_is_refused_whole_if_memory_filled_meanwhile_unless_nothing_grows() {
    let cause = OUT_OF_MEMORY.trim_start_matches('-');
    let refused = format!("-EXECABORT Transaction discarded because of: {cause}");
    for (second, reply, left) in [("SET b 1", &*refused, 1), ("GET a", "*2\r\n:1\r\n$-1\r\n", 0)] {
        let mut cache = limited(0, "noeviction");
        cache.check("SET a 1", OK);
        cache.check("MULTI", OK);
        cache.check("DEL a", QUEUED);
        cache.check(second, QUEUED);
        cache.configure(|config| config.maxmemory = 1);
        cache.check("EXEC", reply);
        assert_eq!(cache.integer("DBSIZE"), left);
    }
}

#[test]
fn exec_makes_room_for_all_its_writes_first() {
    let mut cache = limited(MIB, "allkeys-lru");
    fill(&mut cache, "old", 0..1200, 1000, &[]);
    cache.check("MULTI", OK);
    for n in 0..400 {
        assert_eq!(set(&mut cache, &format!("new{n}"), 1000, &[]), QUEUED);
    }
    cache.check("EXEC", &format!("*400\r\n{}", OK.repeat(400)));
    assert_eq!(super::existing(&mut cache, "new", 0..400), 400);
    let committed = cache.engine.keyspace.committed_memory();
    assert!(committed <= MIB + MIB / 20, "{committed}");
    cache.validate();
}
