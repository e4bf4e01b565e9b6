use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use ebbcache_protocol::Resp;

use crate::testing::TestCache;

/// Another client, blocked in `line`.
#[track_caller]
fn waiting(cache: &TestCache, line: &str) -> TestCache {
    let mut client = cache.connect();
    client.check(line, "");
    client
}

fn popped(key: &str, element: &str) -> Option<String> {
    Some(format!("*2\r\n${}\r\n{key}\r\n{}", key.len(), moved(element)?))
}

fn moved(element: &str) -> Option<String> {
    Some(format!("${}\r\n{element}\r\n", element.len()))
}

fn transaction(cache: &mut TestCache, lines: &[&str]) -> String {
    cache.check("MULTI", "+OK\r\n");
    lines.iter().for_each(|line| cache.check(line, "+QUEUED\r\n"));
    String::from_utf8(cache.run(&["EXEC"])).unwrap()
}

/// The numbers among the bulk strings of a RESP2 reply.
fn numbers(reply: &[u8]) -> Vec<usize> {
    str::from_utf8(reply).unwrap().lines().filter_map(|line| line.parse().ok()).collect()
}

#[test]
fn waiters_are_served_in_order_of_arrival() {
    let mut cache = TestCache::new(Resp::V2);
    let lines = ["BRPOP other k k 0", "BLMPOP 0 1 k LEFT COUNT 5", "BLPOP k 0"];
    let [mut first, mut second, mut third] = lines.map(|line| waiting(&cache, line));
    cache.check("RPUSH k a b c", ":3\r\n");
    assert_eq!(first.served(), popped("k", "c"));
    assert_eq!(second.served().unwrap(), "*2\r\n$1\r\nk\r\n*2\r\n$1\r\na\r\n$1\r\nb\r\n");
    assert_eq!(third.served(), None);
    cache.check("RPUSH k d e", ":2\r\n");
    assert_eq!(third.served(), popped("k", "d"));
    cache.check("LLEN k", ":1\r\n");
    cache.validate();
}

#[test]
fn a_waiter_sees_only_the_outcome_of_a_transaction() {
    let mut cache = TestCache::new(Resp::V2);
    let mut client = waiting(&cache, "BLPOP a b 0");
    assert_eq!(transaction(&mut cache, &["RPUSH a x", "DEL a"]), "*2\r\n:1\r\n:1\r\n");
    transaction(&mut cache, &["RPUSH a x", "SET a text"]);
    assert_eq!(client.served(), None);
    transaction(&mut cache, &["RPUSH b y", "DEL a", "RPUSH a x", "LPUSH a w"]);
    assert_eq!(client.served(), popped("a", "w"));
}

#[test]
fn nothing_waits_inside_a_transaction() {
    let mut cache = TestCache::new(Resp::V2);
    let lines = ["BLPOP k 0", "BLMPOP 0 1 k LEFT", "BLMOVE k d LEFT LEFT 0"];
    assert_eq!(transaction(&mut cache, &lines), "*3\r\n*-1\r\n*-1\r\n$-1\r\n");
}

#[test]
fn every_way_for_a_list_to_arrive_wakes_its_waiter() {
    let routes: [&[&str]; 6] = [
        &["RPUSH from x", "RENAME from k"],
        &["RPUSH from x", "COPY from k"],
        &["RPUSH from x", "RPOPLPUSH from k"],
        &["RPUSH from x", "SORT from ALPHA STORE k"],
        &["SELECT 1", "RPUSH k x", "MOVE k 0"],
        &["SELECT 1", "RPUSH k x", "SWAPDB 0 1"],
    ];
    for lines in routes {
        for (wait, reply) in [("BLPOP k 0", popped("k", "x")), ("BRPOPLPUSH k to 0", moved("x"))] {
            let mut cache = TestCache::new(Resp::V2);
            let mut client = waiting(&cache, wait);
            for line in lines {
                assert_eq!(client.served(), None, "{line}");
                cache.ask(line);
            }
            assert_eq!(client.served(), reply, "{lines:?}");
            client.check("EXISTS k", ":0\r\n");
            cache.validate();
        }
    }
}

#[test]
fn an_element_travels_once_around_a_ring_of_moves() {
    const KEYS: usize = 40;
    let mut cache = TestCache::new(Resp::V2);
    let link = |at| waiting(&cache, &format!("BLMOVE k{at} k{} LEFT RIGHT 0", (at + 1) % KEYS));
    let mut clients: Vec<_> = (0..KEYS).map(link).collect();
    cache.check("RPUSH k0 x", ":1\r\n");
    assert!(clients.iter_mut().all(|client| client.served() == moved("x")));
    cache.check("LLEN k0", ":1\r\n");
    cache.check("DBSIZE", ":1\r\n");
    cache.validate();
}

#[test]
fn a_destination_of_another_type_leaves_the_element_to_the_next_waiter() {
    let mut cache = TestCache::new(Resp::V2);
    let [mut mover, mut next] = ["BRPOPLPUSH k text 0", "BLPOP k 0"].map(|it| waiting(&cache, it));
    cache.check("SET text t", "+OK\r\n");
    cache.check("RPUSH k x", ":1\r\n");
    assert!(mover.served().unwrap().starts_with("-WRONGTYPE "));
    assert_eq!(next.served(), popped("k", "x"));
}

#[test]
fn rotating_a_list_of_one_keeps_its_deadline() {
    let mut cache = TestCache::new(Resp::V2);
    let mut client = waiting(&cache, "BLMOVE k k LEFT RIGHT 0");
    transaction(&mut cache, &["RPUSH k x", "PEXPIRE k 500"]);
    assert_eq!(client.served(), moved("x"));
    cache.check("RPOPLPUSH k k", "$1\r\nx\r\n");
    cache.check("PTTL k", ":500\r\n");
}

#[test]
fn a_wait_that_has_ended_takes_nothing() {
    for (version, null) in [(Resp::V2, "*-1\r\n"), (Resp::V3, "_\r\n")] {
        let mut cache = TestCache::new(version);
        let mut late = waiting(&cache, "BLMOVE k to LEFT LEFT 0.5");
        drop(waiting(&cache, "BLPOP k 0"));
        assert!(late.time_out());
        cache.check("RPUSH k x", ":1\r\n");
        assert_eq!(late.served().unwrap(), null);
        cache.check("LLEN k", ":1\r\n");
    }
}

#[test]
fn housekeeping_on_an_awaited_key_of_another_type_wakes_nobody() {
    let mut cache = TestCache::new(Resp::V2);
    let mut client = waiting(&cache, "BLPOP k 0");
    cache.check("HSET k kept 1 brief 2", ":2\r\n");
    cache.check("HPEXPIRE k 10 FIELDS 1 brief", "*1\r\n:1\r\n");
    cache.advance_ms(1000);
    cache.maintain();
    cache.check("SELECT 0", "+OK\r\n");
    cache.check("HLEN k", ":1\r\n");
    assert_eq!(client.served(), None);
}

#[test]
fn no_element_is_lost_or_doubled_when_timeouts_and_disconnects_race_pushes() {
    const ELEMENTS: usize = 4000;
    let (mut cache, done) = (TestCache::new(Resp::V2), AtomicBool::new(false));
    let time_out = |mut client: TestCache| {
        let mut received = Vec::new();
        while !done.load(Ordering::Relaxed) {
            received.extend(client.run(&["BLPOP", "a", "b", "1"]));
            thread::yield_now();
            client.time_out();
            received.extend(client.served().unwrap_or_default().bytes());
        }
        numbers(&received)
    };
    let disconnect = |client: TestCache| {
        while !done.load(Ordering::Relaxed) {
            let mut passing = client.connect();
            passing.run(&["BRPOPLPUSH", "a", "moved", "0"]);
            thread::yield_now();
        }
    };
    let mut seen = thread::scope(|scope| {
        let [one, two, three] = [(); 3].map(|()| cache.connect());
        let poppers = [one, two].map(|client| scope.spawn(move || time_out(client)));
        scope.spawn(move || disconnect(three));
        for element in 0..ELEMENTS {
            cache.run(&["RPUSH", ["a", "b"][element % 2], &element.to_string()]);
        }
        done.store(true, Ordering::Relaxed);
        poppers.map(|popper| popper.join().unwrap()).concat()
    });
    for key in ["a", "b", "moved"] {
        seen.extend(numbers(&cache.run(&["LRANGE", key, "0", "-1"])));
    }
    seen.sort_unstable();
    assert_eq!(seen, (0..ELEMENTS).collect::<Vec<_>>());
    cache.validate();
}

#[test]
fn moves_in_opposite_directions_neither_deadlock_nor_lose_elements() {
    let keys = ["north", "east", "south", "west"];
    let mut cache = TestCache::new(Resp::V2);
    cache.check("RPUSH north 0 1 2", ":3\r\n");
    thread::scope(|scope| {
        for step in [1, 3, 1, 3] {
            let mut client = cache.connect();
            scope.spawn(move || {
                for at in (0..1500).map(|turn| turn * step) {
                    client.run(&["BRPOPLPUSH", keys[at % 4], keys[(at + step) % 4], "1"]);
                    thread::yield_now();
                    client.time_out();
                }
            });
        }
    });
    let mut seen = keys.map(|key| numbers(&cache.run(&["LRANGE", key, "0", "-1"]))).concat();
    seen.sort_unstable();
    assert_eq!(seen, [0, 1, 2]);
    cache.validate();
}
