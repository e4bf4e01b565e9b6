//! Connections that move between workers, and crowds that one worker serves in step.

use std::thread;
use std::time::Duration;

use ebbcache_tests::{Client, Frame, Server, wait_until};

use super::{OK, expect_last, start, wait_for_info};

fn worker_of(client: &mut Client) -> usize {
    let line = client.text("CLIENT INFO");
    line.split_whitespace().find_map(|it| it.strip_prefix("io-thread=")).unwrap().parse().unwrap()
}

/// Keeps the client busy until it is there.
#[track_caller]
fn drive_to(client: &mut Client, worker: usize) {
    wait_until("the client has moved", || worker_of(client) == worker);
}

/// A client whose home is not the first worker, and another.
fn away_from_first(server: &Server) -> (Client, Client) {
    let (mut client, other) = (server.client(), server.client());
    if worker_of(&mut client) == 0 { (other, client) } else { (client, other) }
}

#[test]
fn a_client_keeps_its_session_and_its_mail_on_its_way_to_the_others_and_back() {
    let server = start(&[]);
    let (client, mut other) = away_from_first(&server);
    let mut client = client.resp3();
    let (id, home) = (client.integer("CLIENT ID"), worker_of(&mut client));
    client.pipeline(["SELECT 3", "SUBSCRIBE news"]);
    other.check("SELECT 3", OK);
    for (active, worker) in [(1, 0), (4, home)] {
        client.check("WATCH key", OK);
        other.check(format!("CONFIG SET active-threads {active}"), OK);
        drive_to(&mut client, worker);
        other.check("PUBLISH news hi", ":1\r\n");
        client.expect(">3\r\n$7\r\nmessage\r\n$4\r\nnews\r\n$2\r\nhi\r\n");
        other.check("SET key changed", OK);
        client.check("MULTI", OK);
        client.check("EXEC", "_\r\n");
        client.send("BLPOP list 0");
        wait_for_info(&mut other, "blocked_clients", 1);
        other.check("RPUSH list a", ":1\r\n");
        client.expect("*2\r\n$4\r\nlist\r\n$1\r\na\r\n");
    }
    other.check(format!("CLIENT KILL ID {id}"), ":1\r\n");
    expect_last(&mut client, "");
    wait_for_info(&mut other, "connected_clients", 1);
}

#[test]
fn a_script_does_not_run_on_the_worker_that_has_gathered_the_others() {
    let server = start(&["--active-threads", "1"]);
    let (mut client, mut other) = away_from_first(&server);
    drive_to(&mut client, 0);
    client.check(["EVAL", "return 1", "0"], ":1\r\n");
    assert!((0..40).all(|_| worker_of(&mut client) != 0));
    drive_to(&mut other, 0);
}

#[test]
fn no_request_is_lost_or_repeated_while_clients_move_to_and_fro() {
    let server = start(&[]);
    let mut clients: Vec<_> = (0..8).map(|_| server.client()).collect();
    clients.retain_mut(|client| worker_of(client) != 0);
    let mut operator = server.client();
    let count = |(number, mut client): (usize, Client)| {
        let (mut worker, mut moves, mut total) = (worker_of(&mut client), 0, 0);
        let request = format!("*2\r\n$4\r\nINCR\r\n$1\r\n{number}\r\n");
        wait_until("the client has moved often", || {
            // The turn in which it moves may find half a request, and replies not yet read.
            for half in [&request[..9], &request[9..]].repeat(10) {
                client.send_raw(half);
            }
            for _ in 0..10 {
                total += 1;
                assert_eq!(client.read(), Frame::Integer(total));
            }
            let now = worker_of(&mut client);
            moves += usize::from(std::mem::replace(&mut worker, now) != now);
            moves >= 4
        });
    };
    thread::scope(|scope| {
        let counters = clients.into_iter().enumerate().map(|it| scope.spawn(move || count(it)));
        let counters: Vec<_> = counters.collect();
        let mut settings = [1, 4].into_iter().cycle();
        while !counters.iter().all(|counter| counter.is_finished()) {
            operator.check(format!("CONFIG SET active-threads {}", settings.next().unwrap()), OK);
            thread::sleep(Duration::from_millis(70));
        }
    });
}

#[test]
fn each_client_of_a_crowd_gets_its_own_replies_in_order() {
    let mut server = Server::start(&["--threads", "1"]);
    let mut crowd: Vec<_> = (0..100).map(|_| server.client()).collect();
    let value = |number: usize| format!("{number}.").repeat(1 + number * number / 10);
    for (number, client) in crowd.iter_mut().enumerate() {
        client.check(format!("SELECT {}", number % 16), OK);
        client.check(format!("SET {} {}", number / 16, value(number)), OK);
    }
    // While the server is stopped, all the requests gather for one round.
    server.signal(libc::SIGSTOP);
    for (number, client) in crowd.iter_mut().enumerate() {
        let tail = ["", "ECHO", "QUIT\r\n", "BLPOP none 0\r\n"][number % 4];
        client.send_raw(format!("GET {}\r\nNOSUCH\r\n{tail}", number / 16));
    }
    server.signal(libc::SIGCONT);
    for (number, client) in crowd.iter_mut().enumerate() {
        let value = value(number);
        client.expect(format!("${}\r\n{value}\r\n-ERR unknown command 'NOSUCH'\r\n", value.len()));
        match number % 4 {
            1 => {
                client.send_raw(" rest\r\n");
                client.expect("$4\r\nrest\r\n");
            }
            2 => expect_last(client, OK),
            _ => {}
        }
    }
    wait_for_info(&mut crowd[0], "blocked_clients", 25);
}
