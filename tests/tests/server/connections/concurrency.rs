//! Atomicity and blocking commands with clients on several workers.

use std::net::Shutdown;
use std::thread;
use std::time::{Duration, Instant};

use ebbcache_tests::{Frame, text};

use super::*;

/// Runs each job on a thread and a connection of its own.
fn race(server: &Server, jobs: &[&(dyn Fn(&mut Client) + Sync)]) {
    thread::scope(|scope| {
        for job in jobs {
            let mut client = server.client();
            scope.spawn(move || job(&mut client));
        }
    });
}

#[track_caller]
fn items(frame: &Frame) -> &[Frame] {
    match frame {
        Frame::Array(items) => items,
        other => panic!("expected an array, got {other:?}"),
    }
}

fn number(frame: &Frame) -> usize {
    text(frame).parse().unwrap()
}

fn contents(client: &mut Client, list: &str) -> Vec<usize> {
    items(&client.call(["LRANGE", list, "0", "-1"])).iter().map(number).collect()
}

/// The element in a reply to `BLPOP`, unless it timed out.
fn popped(reply: &Frame) -> Option<usize> {
    (*reply != Frame::NullArray).then(|| number(&items(reply)[1]))
}

#[test]
fn a_read_of_several_keys_never_sees_part_of_a_write() {
    const KEYS: [&str; 8] = ["a", "b", "c", "d", "e", "f", "g", "h"];
    let server = start(&[]);
    let mset = |n: usize| format!("MSET {}", KEYS.map(|key| format!("{key} {n}")).join(" "));
    let set_at_once = |client: &mut Client| _ = client.pipeline((0..2000).map(mset));
    let add_in_transactions = |client: &mut Client| {
        let adds = KEYS.map(|key| format!("INCR {key}"));
        let transaction = [&["MULTI".to_owned()], &adds[..], &["EXEC".to_owned()]].concat();
        client.pipeline(transaction.iter().cycle().take(1000 * transaction.len()));
    };
    let add_in_scripts = |client: &mut Client| {
        let script = "for key in ('hgfedcba'):gmatch('.') do redis.call('incr', key) end";
        assert_eq!(client.pipeline([["EVAL", script, "0"]; 500]), [const { Frame::Null }; 500]);
    };
    let read = |client: &mut Client| {
        for reply in client.pipeline(vec![format!("MGET {}", KEYS.join(" ")); 4000]) {
            assert!(items(&reply).iter().all(|value| *value == items(&reply)[0]), "{reply:?}");
        }
    };
    race(&server, &[&set_at_once, &read, &add_in_transactions, &read, &add_in_scripts]);
}

#[test]
fn watch_loses_no_update() {
    let server = start(&[]);
    server.client().check("SET n 0", OK);
    let add = |client: &mut Client| {
        for _ in 0..100 {
            while {
                let next = number(&client.pipeline(["WATCH n", "GET n"])[1]) + 1;
                client.pipeline(["MULTI", &format!("SET n {next}"), "EXEC"])[2] == Frame::NullArray
            } {}
        }
    };
    race(&server, &[&add, &add, &add, &add]);
    server.client().check("GET n", "$3\r\n400\r\n");
}

#[test]
fn keys_that_move_in_opposite_directions_neither_deadlock_nor_lose_anything() {
    const PAIRS: usize = 8;
    let server = start(&[]);
    let mut client = server.client();
    client.pipeline((0..PAIRS).map(|pair| format!("SET name-a{pair} v")));
    client.pipeline((0..40).map(|n| format!("RPUSH list-a{} {n}", n % PAIRS)));
    let shuttle = |from: &'static str, to: &'static str, database: usize| {
        move |client: &mut Client| {
            client.pipeline((0..400).map(|n| n % PAIRS).flat_map(|pair| {
                [
                    format!("RENAME name-{from}{pair} name-{to}{pair}"),
                    format!("BLMOVE list-{from}{pair} list-{to}{pair} LEFT RIGHT 0.001"),
                    format!("SELECT {database}"),
                    format!("MOVE name-{to}{pair} {}", 1 - database),
                    "SELECT 0".to_owned(),
                ]
            }));
        }
    };
    race(
        &server,
        &[
            &shuttle("a", "b", 0),
            &shuttle("b", "a", 1),
            &shuttle("a", "b", 1),
            &shuttle("b", "a", 0),
        ],
    );
    let lists = (0..PAIRS).flat_map(|pair| [format!("list-a{pair}"), format!("list-b{pair}")]);
    let mut elements: Vec<_> = lists.flat_map(|list| contents(&mut client, &list)).collect();
    elements.sort_unstable();
    assert_eq!(elements, Vec::from_iter(0..40));
    let names = client.pipeline(["KEYS name-*", "SELECT 1", "KEYS name-*"]);
    assert_eq!(items(&names[0]).len() + items(&names[2]).len(), PAIRS);
}

#[test]
fn blocked_clients_are_served_in_order_of_arrival_across_workers() {
    let server = start(&[]);
    let mut pusher = server.client();
    let mut waiters: Vec<_> = (0..12).map(|_| server.client()).collect();
    // Neither the order of ids nor that of workers.
    let arrivals = [7, 2, 11, 0, 5, 9, 4, 1, 10, 3, 8, 6];
    for (earlier, waiter) in arrivals.into_iter().enumerate() {
        waiters[waiter].send(format!("BLPOP own{waiter} shared 0"));
        wait_for_info(&mut pusher, "blocked_clients", earlier as u64 + 1);
    }
    pusher.pipeline(["RPUSH shared 0 1 2 3 4", "RPUSH shared 5", "RPUSH shared 6 7 8 9 10 11 12"]);
    assert_eq!(arrivals.map(|waiter| popped(&waiters[waiter].read())), std::array::from_fn(Some));
    assert_eq!(contents(&mut pusher, "shared"), [12]);
}

#[test]
fn an_element_goes_to_one_client_or_stays_when_timeouts_race_pushes() {
    const COUNT: usize = 600;
    let server = start(&[]);
    let (taken, seen) = std::sync::mpsc::channel();
    let push = |client: &mut Client| {
        for n in 0..COUNT {
            client.integer(format!("RPUSH list {n}"));
            // Pushes fall at every offset from the timeouts.
            thread::sleep(Duration::from_micros(n as u64 * 37 % 1500));
        }
    };
    let pop = |client: &mut Client| {
        let replies = client.pipeline(["BLPOP list 0.001"; COUNT / 2]);
        replies.iter().filter_map(popped).for_each(|n| taken.send(n).unwrap());
    };
    race(&server, &[&push, &pop, &pop, &pop]);
    let mut elements: Vec<_> =
        seen.try_iter().chain(contents(&mut server.client(), "list")).collect();
    elements.sort_unstable();
    assert_eq!(elements, Vec::from_iter(0..COUNT));
}

#[test]
fn an_element_goes_to_the_client_or_stays_when_a_disconnect_races_a_push() {
    let server = start(&[]);
    let mut pusher = server.client();
    for n in 0..300 {
        let mut leaver = server.client();
        leaver.send_raw("PING\r\nBLPOP list 0\r\n");
        leaver.expect(PONG);
        // Closing only its sending half lets the test see what the server gave it.
        let leave = || leaver.socket().shutdown(Shutdown::Write).unwrap();
        if n % 2 == 0 {
            leave();
            pusher.send(format!("RPUSH list {n}"));
        } else {
            pusher.send(format!("RPUSH list {n}"));
            leave();
        }
        pusher.expect(":1\r\n");
        let given = Frame::parse(&leaver.read_until_closed()).unwrap().and_then(|it| popped(&it.0));
        assert_eq!(Vec::from_iter(given.into_iter().chain(contents(&mut pusher, "list"))), [n]);
        pusher.call("DEL list");
    }
}

#[test]
fn a_fractional_timeout_is_waited_out_and_holds_up_only_its_own_pipeline() {
    let server = Server::start(&["--threads", "1"]);
    let (mut client, mut patient) = (server.client(), server.client());
    patient.send("BLPOP other 999999999.5");
    let started = Instant::now();
    client.send_raw("BLPOP list 0.15\r\nBZPOPMIN set 0.0001\r\nPING\r\n");
    client.expect("*-1\r\n*-1\r\n+PONG\r\n");
    assert!(started.elapsed() >= Duration::from_millis(150));
    client.check("RPUSH other 1", ":1\r\n");
    assert_eq!(popped(&patient.read()), Some(1));
}
