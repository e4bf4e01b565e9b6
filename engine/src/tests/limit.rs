//! What `maxmemory` promises.

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::{MIB, OK, OUT_OF_MEMORY, existing, fill, fill_up, limited, set};
use crate::config::{EventClasses, Policy};
use crate::stats::Count;
use crate::testing::TestCache;

#[test]
fn a_refused_write_changes_nothing_and_reads_and_deletes_go_on() {
    let mut cache = limited(0, "noeviction");
    cache.check("MSET a 1 b 2", OK);
    fill(&mut cache, "k", 0..500, 1000, &[]);
    let used = cache.engine.keyspace.used_memory();
    cache.configure(|config| (config.maxmemory, config.events) = (used - 1, EventClasses::all()));
    for line in ["SET a 2 EX 9", "MSET a 2 c 3", "INCR a", "APPEND a x", "COPY a c", "GETSET a 2"] {
        cache.check(line, OUT_OF_MEMORY);
    }
    assert_eq!((cache.events().len(), cache.engine.keyspace.used_memory()), (0, used));
    cache.check("MGET a b c", "*3\r\n$1\r\n1\r\n$1\r\n2\r\n$-1\r\n");
    cache.check("EXPIRE a 9", ":1\r\n");
    cache.check("RENAME a c", OK);
    (0..100).for_each(|n| cache.check(&format!("DEL k{n}"), ":1\r\n"));
    cache.check("INCR c", ":2\r\n");
    cache.validate();
}

#[test]
fn a_value_that_can_never_fit_evicts_nothing() {
    for (name, _) in Policy::NAMES {
        let mut cache = limited(MIB, name);
        fill(&mut cache, "k", 0..100, 1000, &["EX", "100"]);
        let used = cache.engine.keyspace.used_memory();
        assert_eq!(set(&mut cache, "huge", MIB, &[]), OUT_OF_MEMORY);
        cache.check("SETRANGE k0 500000000 x", OUT_OF_MEMORY);
        cache.check("MULTI", OK);
        cache.check("SETRANGE huge 2000000 x", "+QUEUED\r\n");
        cache.check("EXEC", &format!("*1\r\n{OUT_OF_MEMORY}"));
        assert_eq!((cache.integer("DBSIZE"), cache.engine.keyspace.used_memory()), (100, used));
        cache.validate();
    }
}

#[test]
fn a_large_value_evicts_about_its_own_size() {
    for write in ["SET", "SETRANGE"] {
        let mut cache = limited(3 * MIB, "allkeys-lru");
        fill(&mut cache, "k", 0..3500, 1000, &[]);
        let before = cache.count(Count::EvictedKeys);
        match write {
            "SET" => assert_eq!(set(&mut cache, "large", 1_000_000, &[]), OK),
            _ => cache.check("SETRANGE large 999999 x", ":1000000\r\n"),
        }
        let evicted = cache.count(Count::EvictedKeys) - before;
        assert!((800..1100).contains(&evicted), "{write} evicted {evicted}");
        assert!(cache.engine.keyspace.committed_memory() <= 3 * MIB + 3 * MIB / 50);
        cache.validate();
    }
}

#[test]
fn lowering_the_limit_is_left_to_maintenance_and_writes_go_on_meanwhile() {
    let mut cache = limited(4 * MIB, "allkeys-lru");
    fill(&mut cache, "k", 0..3500, 1000, &[]);
    cache.configure(|config| config.maxmemory = MIB);
    assert_eq!(set(&mut cache, "new", 1000, &[]), OK);
    assert!(cache.count(Count::EvictedKeys) < 20);
    cache.maintain();
    let keyspace = &cache.engine.keyspace;
    let (used, committed) = (keyspace.used_memory(), keyspace.committed_memory());
    assert!(used <= MIB && committed <= MIB + MIB / 20, "{used} {committed}");
    let kept = cache.integer("DBSIZE");
    assert!(kept > 750, "{kept}");
    cache.validate();
}

#[test]
fn lowering_the_limit_under_noeviction_loses_no_key() {
    let mut cache = limited(2 * MIB, "noeviction");
    let count = fill_up(&mut cache, "k", 1000);
    assert!(count * 1000 > 2 * MIB * 85 / 100, "{count}");
    cache.configure(|config| config.maxmemory = 1);
    cache.maintain();
    cache.check("SET k v", OUT_OF_MEMORY);
    assert_eq!(existing(&mut cache, "k", 0..count), count);
}

#[test]
fn committed_memory_stays_at_the_limit_while_value_sizes_shift() {
    const LIMIT: usize = 2 * MIB;
    for policy in ["allkeys-lru", "allkeys-random"] {
        let (mut cache, mut rng) = (limited(LIMIT, policy), SmallRng::seed_from_u64(1));
        let (mut written, mut peak) = (0, 0);
        for len in [300, 1500, 20_000, 200, 60_000, 700, 5000] {
            for _ in 0..LIMIT * 3 / 2 / len {
                let len = rng.random_range(len * 3 / 4..len * 5 / 4);
                fill(&mut cache, "k", written..written + 1, len, &[]);
                written += 1;
                cache.advance_ms(1);
                peak = peak.max(cache.engine.keyspace.committed_memory());
            }
            assert!(peak <= LIMIT + LIMIT / 20, "{policy} at {len}: {peak}");
            cache.validate();
        }
    }
}

#[test]
fn a_string_that_grows_by_appends_stops_at_the_limit() {
    let (mut cache, piece) = (limited(MIB, "noeviction"), "x".repeat(10_000));
    let appends = (0..).find(|_| cache.run(&["APPEND", "k", &piece]) == OUT_OF_MEMORY.as_bytes());
    assert!(cache.engine.keyspace.committed_memory() <= MIB);
    assert!(appends >= Some(80), "{appends:?}");
    assert_eq!(Some(cache.integer("STRLEN k") / 10_000), appends);
}

#[test]
fn the_room_made_for_one_queued_command_is_not_spent_again_by_the_others() {
    let mut cache = limited(4 * MIB, "allkeys-lru");
    fill(&mut cache, "old", 0..4500, 1000, &[]);
    cache.check("MULTI", OK);
    set(&mut cache, "large", MIB, &[]);
    (0..2).for_each(|n| cache.check(&format!("SETRANGE k{n} 1000000 x"), "+QUEUED\r\n"));
    cache.ask("EXEC");
    cache.check("EXISTS large k0 k1", ":3\r\n");
    let used = cache.engine.keyspace.used_memory();
    assert!(used <= 4 * MIB + 4 * MIB / 19, "{used}");
}

#[test]
fn a_queued_value_is_not_counted_twice_once_it_is_stored() {
    let mut cache = limited(4 * MIB, "noeviction");
    cache.check("MULTI", OK);
    set(&mut cache, "large", 3 * MIB, &[]);
    cache.check("SETRANGE small 999 x", "+QUEUED\r\n");
    cache.check("EXEC", "*2\r\n+OK\r\n:1000\r\n");
    cache.validate();
}

#[test]
fn a_result_that_cannot_fit_beside_its_input_evicts_nothing() {
    let mut cache = limited(4 * MIB, "allkeys-lru");
    fill(&mut cache, "k", 0..100, 1000, &[]);
    cache.check("SETRANGE large 3499999 x", ":3500000\r\n");
    for line in ["COPY large copy", "BITOP NOT inverse large", "SETRANGE large 3600000 x"] {
        cache.check(line, OUT_OF_MEMORY);
    }
    assert_eq!((cache.integer("DBSIZE"), cache.integer("STRLEN large")), (101, 3_500_000));
}

#[test]
fn an_input_that_is_named_twice_or_overwritten_does_not_stand_in_the_way() {
    let mut cache = limited(4 * MIB, "allkeys-lru");
    cache.check("SETRANGE result 1499999 x", ":1500000\r\n");
    cache.advance_ms(100);
    cache.check("SETRANGE input 1499999 x", ":1500000\r\n");
    cache.check("BITOP OR result input input", ":1500000\r\n");
    cache.validate();
}

/// Runs a transaction that holds every shard, and adds 100 kB that its arguments do not show.
fn grow_under_all_locks(cache: &mut TestCache, key: usize) {
    cache.check("MULTI", OK);
    cache.check("FLUSHDB IFDB 1", "+QUEUED\r\n");
    cache.check(&format!("SETRANGE grown{key} 99999 x"), "+QUEUED\r\n");
    let reply = String::from_utf8(cache.run(&["EXEC"])).unwrap();
    assert!(reply.ends_with(":100000\r\n"), "{key}: {reply}");
}

#[test]
fn each_transaction_finds_the_reserve_that_the_last_one_drew_on_restored() {
    let mut cache = limited(4 * MIB, "allkeys-lru");
    fill(&mut cache, "k", 0..4500, 1000, &[]);
    for key in 0..30 {
        grow_under_all_locks(&mut cache, key);
        assert!(cache.engine.keyspace.used_memory() <= 4 * MIB + 4 * MIB / 20);
    }
    cache.validate();
}

#[test]
fn nested_writes_neither_fail_nor_evict_the_whole_excess_when_the_limit_is_lowered() {
    let mut cache = limited(0, "allkeys-lru");
    fill(&mut cache, "k", 0..8000, 1000, &[]);
    cache.configure(|config| config.maxmemory = 3 * MIB);
    cache.check(&format!("RENAME k0 {}", "long".repeat(100)), OK);
    assert!(cache.count(Count::EvictedKeys) < 5);
    let used = cache.engine.keyspace.used_memory();
    (0..10).for_each(|key| grow_under_all_locks(&mut cache, key));
    assert!(cache.count(Count::EvictedKeys) < 2500);
    assert!(cache.engine.keyspace.used_memory() <= used);
}

#[test]
fn a_key_can_be_renamed_however_far_memory_is_over_the_limit() {
    let mut cache = limited(0, "noeviction");
    fill(&mut cache, "k", 0..200, 1000, &[]);
    cache.configure(|config| config.maxmemory = 1);
    cache.check("RENAME k0 longer", OK);
    cache.check(&format!("RENAME k1 {}", "long".repeat(100)), OUT_OF_MEMORY);
}

#[test]
fn a_database_counts_toward_the_limit_while_it_has_keys() {
    let mut cache = limited(0, "noeviction");
    let empty = cache.engine.keyspace.used_memory();
    cache.check("SET k v", OK);
    assert!(cache.engine.keyspace.used_memory() - empty > size_of::<crate::shard::Database>());
    cache.check("DEL k", ":1\r\n");
    cache.maintain();
    assert_eq!(cache.engine.keyspace.used_memory(), empty);
    cache.validate();
}

#[test]
fn a_string_of_several_megabytes_keeps_its_bytes_as_it_grows() {
    let mut cache = limited(0, "noeviction");
    let pieces: Vec<_> = (0..10).map(|n| n.to_string().repeat(400_001)).collect();
    pieces.iter().for_each(|piece| _ = cache.run(&["APPEND", "k", piece]));
    assert!(cache.run(&["GET", "k"]) == format!("$4000010\r\n{}\r\n", pieces.concat()).as_bytes());
    cache.validate();
}
