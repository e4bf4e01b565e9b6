//! What the clients of a node see when it loses slots.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use ebbcache_tests::text;

use super::*;

/// Node 0 has every slot, and node 1 waits for its half.
fn pair() -> Nodes {
    let mut nodes = Nodes::reserve(2, PATIENT).form("0");
    nodes.start(1, "0 1", &[]);
    nodes
}

#[track_caller]
fn change(nodes: &Nodes, list: &str) {
    nodes.set_list(&[0, 1], list);
    nodes.await_figure(0, "cluster_settled", 1);
}

/// One column of each row of an `INSIGHT` reply.
fn column(client: &mut Client, request: &str, at: usize) -> Vec<Frame> {
    let items = |frame| match frame {
        Frame::Array(items) => items,
        other => panic!("expected an array, not {other:?}"),
    };
    items(client.call(request)).into_iter().map(|row| items(row).swap_remove(at)).collect()
}

#[test]
fn lost_keys_are_unseen_at_once_and_then_freed() {
    let nodes = pair();
    let client = &mut nodes.client(0);
    fill_a(client, 10_000);
    client.check(["SET", "{a}large", &"x".repeat(1 << 20)], OK);
    client.check("SET b kept", OK);
    let before = client.info_number("used_memory");
    nodes.set_list(&[0], "0 1");
    await_reply(client, "EXISTS {a}7", &moved_a(nodes.address(1)));
    client.send_raw("MULTI\r\nKEYS *\r\nSCAN 0 COUNT 99999\r\nRANDOMKEY\r\nEXEC\r\nDBSIZE\r\n");
    client.expect(wire("+OK +QUEUED +QUEUED +QUEUED *3 *1 $1 b *2 $1 0 *1 $1 b $1 b :1"));
    wait_until("they are freed", || client.info_number("used_memory") < before / 10);
    client.check("GET b", wire("$4 kept"));
}

#[test]
fn keys_that_move_are_announced_on_neither_node() {
    let nodes = pair();
    fill_a(&mut nodes.client(0), 100);
    let listeners = [0, 1].map(|node| {
        let mut listener = nodes.client(node);
        listener.check("CONFIG SET notify-keyspace-events EAn", OK);
        listener.check("PSUBSCRIBE *", wire("*3 $10 psubscribe $1 * :1"));
        listener
    });
    change(&nodes, "0 1");
    nodes.client(0).check("DBSIZE", ":0\r\n");
    for mut listener in listeners {
        listener.check("PING", "*2\r\n$4\r\npong\r\n$0\r\n\r\n");
    }
}

#[test]
fn insight_forgets_lost_keys() {
    let nodes = pair();
    let client = &mut nodes.client(0);
    // This key is lost, though the part of its name that is shown hashes to a kept slot.
    let long = format!("{{b{}}}", "y".repeat(200));
    let hot = ["a", "b", &long].map(|key| format!("SET {key} v"));
    client.pipeline(hot.iter().map(String::as_str).cycle().take(30));
    assert_eq!(column(client, "INSIGHT HOTKEYS", 1).len(), 3);
    change(&nodes, "0 1");
    assert_eq!(column(client, "INSIGHT HOTKEYS", 1).iter().map(text).collect::<Vec<_>>(), ["b"]);
    // The lost keys' family keeps a row for its traffic.
    // A survey leaves out a shard that stays busy, so one may miss the only key.
    let counts = [1, 0].map(Frame::Integer);
    wait_until("only the kept key counts", || column(client, "INSIGHT PREFIXES", 3) == counts);
}

#[test]
fn the_simulation_of_other_sizes_ends_with_a_loss_of_slots() {
    let nodes = pair();
    let client = &mut nodes.client(0);
    fill_a(client, 20_000);
    client.check("SET b kept", OK);
    client.check("CONFIG SET maxmemory 2mb", OK);
    let idle = client.info_number("insight_memory");
    wait_until("it has begun", || {
        client.pipeline(["GET b"; 100]);
        client.info_number("insight_memory") > idle + 10_000
    });
    let running = client.info_number("insight_memory");
    change(&nodes, "0 1");
    assert!(client.info_number("insight_memory") < running - 10_000);
}

#[test]
fn every_kind_of_waiting_client_is_told() {
    let nodes = pair();
    let [mut queued, mut watching, mut unaffected] = [(); 3].map(|()| nodes.client(0));
    queued.check("MULTI", OK);
    queued.check("SET a v", QUEUED);
    watching.check("WATCH a", OK);
    unaffected.check("WATCH b", OK);
    let [mut popping, mut moving, mut staying] = [(); 3].map(|()| nodes.client(0));
    popping.send("BZPOPMIN a {a}x 0");
    moving.send("BLMOVE a {a}x LEFT LEFT 0");
    staying.send("BLPOP f 0");
    nodes.await_figure(0, "blocked_clients", 3);
    let (mut tracking, mut old, mut new) =
        (nodes.client(0).resp3(), nodes.client(0), nodes.client(0).resp3());
    tracking.check("CLIENT TRACKING ON", OK);
    old.check("SSUBSCRIBE a", wire("*3 $10 ssubscribe $1 a :1"));
    new.check("SSUBSCRIBE a", wire(">3 $10 ssubscribe $1 a :1"));
    new.check("SSUBSCRIBE b", wire(">3 $10 ssubscribe $1 b :2"));

    change(&nodes, "0 1");
    queued.check("EXEC", moved_a(nodes.address(1)));
    popping.expect(moved_a(nodes.address(1)));
    moving.expect(moved_a(nodes.address(1)));
    nodes.client(0).check("RPUSH f v", ":1\r\n");
    staying.expect(wire("*2 $1 f $1 v"));
    tracking.expect(wire(">2 $10 invalidate _"));
    old.expect(wire("*3 $12 sunsubscribe $1 a :0"));
    new.expect(wire(">3 $12 sunsubscribe $1 a :1"));
    old.check("PUBSUB SHARDCHANNELS", wire("*1 $1 b"));

    change(&nodes, "0");
    for (mut client, reply) in [(watching, "*-1"), (unaffected, "*1 :0")] {
        client.send_raw("MULTI\r\nEXISTS a\r\nEXEC\r\n");
        client.expect(wire(&format!("+OK +QUEUED {reply}")));
    }
}

#[test]
fn no_slot_moves_during_a_pause() {
    let nodes = pair();
    let admin = &mut nodes.client(0);
    admin.check("SET a v", OK);
    admin.check("CLIENT PAUSE 600000 WRITE", OK);
    nodes.set_list(&[0], "0 1");
    nodes.await_figure(0, "blocked_clients", 1);
    admin.check("GET a", wire("$1 v"));
    admin.check("CLIENT UNPAUSE", OK);
    await_reply(&mut nodes.client(1), "GET a", &wire("$1 v"));
}

#[test]
fn no_write_is_lost_or_made_twice_while_its_slot_goes_to_and_fro() {
    let (nodes, stop) = (&pair(), &AtomicBool::new(false));
    let writes = [
        ("{a}plain", &["INCR {a}plain"][..]),
        ("{a}queued", &["MULTI", "INCR {a}queued", "EXEC"]),
        ("{a}undeclared", &["EVAL \"return redis.call('incr', '{a}undeclared')\" 0"]),
    ];
    thread::scope(|scope| {
        for (key, requests) in writes {
            scope.spawn(move || {
                let (mut clients, mut count) = ([nodes.client(0), nodes.client(1)], 0);
                for turn in (0..).take_while(|_| !stop.load(Relaxed)) {
                    let last = match clients[turn % 2].pipeline(requests.to_vec()).pop().unwrap() {
                        Frame::Array(mut replies) => replies.remove(0),
                        reply => reply,
                    };
                    if let Frame::Integer(value) = last {
                        count += 1;
                        assert_eq!(value, count, "{key}");
                    }
                    thread::sleep(std::time::Duration::from_micros(500));
                }
                assert!(count > 0);
            });
        }
        let rounds = std::panic::AssertUnwindSafe(|| {
            wait_until("all have written", || nodes.client(0).integer("DBSIZE") == 3);
            ["0 1", "0", "1 0", "1", "0 1"].iter().for_each(|list| change(nodes, list));
        });
        let outcome = std::panic::catch_unwind(rounds);
        stop.store(true, Relaxed);
        outcome.unwrap();
    });
}
