//! Several workers at once on one engine.

use ebbcache_protocol::{Frame, Resp};

use super::{MIB, OK, fill, limited};
use crate::stats::Count;
use crate::testing::TestCache;

const ROUNDS: usize = 1500;

type Client<'a> = &'a (dyn Fn(&mut TestCache, usize) + Sync);

/// Gives each client a thread, and calls it with the number of each round.
fn race(cache: &TestCache, clients: &[Client]) {
    let start = std::sync::Barrier::new(clients.len());
    std::thread::scope(|scope| {
        for client in clients {
            let (mut cache, start) = (cache.connect(), &start);
            scope.spawn(move || {
                start.wait();
                (0..ROUNDS).for_each(|round| client(&mut cache, round));
            });
        }
    });
    cache.validate();
}

fn transact(cache: &mut TestCache, lines: &[&str]) -> Frame {
    cache.check("MULTI", OK);
    lines.iter().for_each(|line| cache.check(line, "+QUEUED\r\n"));
    cache.ask("EXEC")
}

#[test]
fn a_read_of_several_keys_is_never_torn() {
    let forwards: Client = &|cache, n| cache.check(&format!("MSET a {n} b {n} c {n} d {n}"), OK);
    let backwards: Client =
        &|cache, _| _ = transact(cache, &["INCR d", "INCR c", "INCR b", "INCR a"]);
    let deletes: Client = &|cache, _| assert_eq!(cache.integer("DEL c a d b") % 4, 0);
    let reads: Client = &|cache, _| {
        let Frame::Array(values) = cache.ask("MGET b d a c") else { panic!("not a list") };
        assert!(values.iter().all(|value| *value == values[0]), "{values:?}");
    };
    race(&TestCache::new(Resp::V2), &[forwards, backwards, deletes, reads]);
}

#[test]
fn a_key_renamed_in_opposite_directions_always_has_one_name() {
    let mut cache = TestCache::new(Resp::V2);
    cache.check("SET k0 v", OK);
    let up: Client = &|cache, n| _ = cache.ask(&format!("RENAME k{} k{}", n % 4, (n + 1) % 4));
    let down: Client = &|cache, n| _ = cache.ask(&format!("RENAME k{} k{}", (n + 1) % 4, n % 4));
    let named: Client = &|cache, _| cache.check("EXISTS k0 k1 k2 k3", ":1\r\n");
    let counted: Client = &|cache, _| cache.check("DBSIZE", ":1\r\n");
    race(&cache, &[up, down, named, counted]);
}

#[test]
fn watch_loses_no_update() {
    let mut cache = TestCache::new(Resp::V2);
    let increments: Client = &|cache, _| {
        loop {
            cache.check("WATCH n", OK);
            let Frame::Bulk(old) = cache.ask("GET n") else { panic!("not a string") };
            let new = str::from_utf8(&old).unwrap().parse::<usize>().unwrap() + 1;
            if transact(cache, &[&format!("SET n {new}")]) != Frame::NullArray {
                break;
            }
        }
    };
    cache.check("SET n 0", OK);
    race(&cache, &[increments; 3]);
    assert_eq!(cache.integer("INCRBY n 0") as usize, 3 * ROUNDS);
}

#[test]
fn no_writer_is_refused_while_others_evict_and_every_key_is_accounted_for() {
    let mut cache = limited(MIB, "allkeys-lru");
    let small: Client = &|cache, n| fill(cache, "small", n..n + 1, 300, &[]);
    let large: Client = &|cache, n| fill(cache, "large", n..n + 1, n % 10 * 8000, &[]);
    let brief: Client = &|cache, n| fill(cache, "brief", n..n + 1, 1000, &["PX", "20"]);
    let housekeeping: Client = &|cache, _| {
        cache.advance_ms(1);
        cache.maintain();
    };
    race(&cache, &[small, large, brief, housekeeping]);
    let gone = cache.count(Count::EvictedKeys) + cache.count(Count::ExpiredKeys);
    assert_eq!(cache.integer("DBSIZE") as usize + gone as usize, 3 * ROUNDS);
    assert!(cache.engine.keyspace.used_memory() <= MIB + MIB / 10);
}
