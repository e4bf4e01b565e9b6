//! Many clients that are ready at once, whose reads and writes a worker batches where it may.

use std::net::Shutdown;

use ebbcache_protocol::encode_request;
use ebbcache_tests::{Client, Server, wait_until};
use rand::prelude::*;

const CLIENTS: usize = 90;

fn with_and_without_batches(test: impl Fn(&Server, Vec<Client>)) {
    for setting in ["yes", "no"] {
        let server = Server::start(&["--threads", "1", "--io-uring", setting]);
        test(&server, (0..CLIENTS).map(|_| server.client()).collect());
        let has_batched = server.client().info_number("total_batched_calls") > 0;
        assert_eq!(has_batched, server.log().contains("are batched with io_uring"));
        assert!(setting == "yes" || !has_batched);
    }
}

/// Has the server find all that `send` sends ready in one round, after a round as crowded.
fn at_once(server: &Server, clients: &mut [Client], mut send: impl FnMut(usize, &mut Client)) {
    let mut sleeper = server.client();
    sleeper.check("PING", "+PONG\r\n");
    sleeper.send(["EVAL", "for i = 1, 300000 do end", "0"]);
    clients.iter_mut().enumerate().for_each(|(number, client)| send(number, client));
    sleeper.read();
}

fn echo(text: &str) -> (Vec<u8>, String) {
    let mut request = Vec::new();
    encode_request(&mut request, &["ECHO", text]);
    (request, format!("${}\r\n{text}\r\n", text.len()))
}

/// A batched read takes 8 KiB, which is an `ECHO` of 8169 bytes.
#[test]
fn requests_of_any_size_and_in_any_pieces_get_their_own_replies() {
    with_and_without_batches(|server, mut clients| {
        let mut random = StdRng::seed_from_u64(1);
        for round in 0..20 {
            let (mut rests, mut replies) = (Vec::new(), Vec::new());
            at_once(server, &mut clients, |number, client| {
                let len = *[8, 8, 8, 700, 8168, 8169, 8170, 40_000].choose(&mut random).unwrap();
                let (request, reply) = echo(&format!("{round:04}{number:04}").repeat(5000)[..len]);
                let times = random.random_range(1..=2);
                let request = request.repeat(times);
                let sent = random.random_range(1..4 * request.len()).min(request.len());
                client.send_raw(&request[..sent]);
                rests.push(request[sent..].to_vec());
                replies.push(reply.repeat(times));
            });
            clients.iter_mut().zip(rests).for_each(|(client, rest)| client.send_raw(rest));
            clients.iter_mut().zip(replies).for_each(|(client, reply)| client.expect(reply));
        }
    });
}

#[test]
fn scripts_and_the_requests_behind_them_get_their_own_replies_in_order() {
    with_and_without_batches(|server, mut clients| {
        for round in 1..=3 {
            at_once(server, &mut clients, |number, client| {
                let script =
                    format!("EVAL \"return redis.call('INCRBY', KEYS[1], {number})\" 1 n{number}");
                client.send_raw(format!("{script}\r\n{}", "PING\r\n".repeat(number % 2)));
            });
            for (number, client) in clients.iter_mut().enumerate() {
                client.expect(format!(":{}\r\n{}", round * number, "+PONG\r\n".repeat(number % 2)));
            }
        }
    });
}

#[test]
fn a_client_that_has_sent_its_last_byte_is_answered_and_one_that_has_gone_is_forgotten() {
    with_and_without_batches(|server, mut clients| {
        at_once(server, &mut clients, |_, client| client.send("PING"));
        clients.iter_mut().for_each(|client| client.expect("+PONG\r\n"));
        at_once(server, &mut clients, |number, client| {
            client.send(format!("INCRBY n{number} {number}"));
            let how = if number % 2 == 0 { Shutdown::Write } else { Shutdown::Both };
            client.socket().shutdown(how).unwrap();
        });
        for (number, mut client) in clients.into_iter().enumerate().step_by(2) {
            assert_eq!(client.read_until_closed(), format!(":{number}\r\n").as_bytes());
        }
        let mut client = server.client();
        wait_until("all have gone", || client.info_number("connected_clients") == 1);
        client.check("DBSIZE", format!(":{CLIENTS}\r\n"));
    });
}

#[test]
fn small_replies_keep_their_place_behind_a_full_socket() {
    with_and_without_batches(|server, mut clients| {
        let (slow, (request, reply)) = (7, echo(&"v".repeat(1900)));
        // More than the sockets' buffers hold.
        let rounds = 3000;
        for _ in 0..rounds {
            clients[..8].iter_mut().for_each(|client| client.send_raw(&request));
            clients[..slow].iter_mut().for_each(|client| client.expect(&reply));
        }
        at_once(server, &mut clients, |_, client| client.send("PING"));
        clients[slow].expect(reply.repeat(rounds));
        clients.iter_mut().for_each(|client| client.expect("+PONG\r\n"));
    });
}

#[test]
fn input_after_quit_does_not_destroy_the_replies_before_it() {
    with_and_without_batches(|server, mut clients| {
        server.client().check("SETRANGE big 299999 x", ":300000\r\n");
        at_once(server, &mut clients, |_, client| client.send("PING"));
        clients.iter_mut().for_each(|client| client.expect("+PONG\r\n"));
        let requests = format!("GET big\r\nQUIT\r\n{}", "PING\r\n".repeat(1500));
        at_once(server, &mut clients, |number, client| {
            client.send_raw(if number % 9 == 8 { &requests } else { "PING\r\n" });
        });
        for mut client in clients.into_iter().skip(8).step_by(9) {
            assert!(client.read_until_closed().ends_with(b"x\r\n+OK\r\n"));
        }
    });
}
