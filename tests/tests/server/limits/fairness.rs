//! One client's pipeline leaves its worker to the others, and is answered in full.

use ebbcache_tests::{Frame, Server, wait_until};

use super::{MIB, OK, PONG, unfinished_set};

#[test]
fn others_are_served_between_the_slow_commands_of_one_batch() {
    let server = Server::start(&["--threads", "1"]);
    let [mut hog, mut bystander] = [(); 2].map(|()| server.client());
    bystander.integer(format!("SETRANGE big {} x", 16 * MIB));
    bystander.send_raw("BLPOP gate 0\r\nINCRBY rounds 0\r\n");
    wait_until("the bystander waits", || hog.info_number("blocked_clients") == 1);
    // Few enough for one batch.
    let rounds = "COPY big copy REPLACE\r\nINCR rounds\r\n".repeat(30);
    hog.send_raw(format!("RPUSH gate open\r\n{rounds}"));
    bystander.read();
    assert!(matches!(bystander.read(), Frame::Integer(0..30)));
}

#[test]
fn a_backlog_of_large_small_and_empty_requests_is_answered_in_order() {
    let server = Server::start(&["--threads", "1"]);
    let [mut client, mut other] = [(); 2].map(|()| server.client());
    let (mut requests, mut replies) = ("BLPOP gate 0\r\n".to_owned(), String::new());
    for len in [1, 70_000, 70_000, 131_040, 300_000, 5] {
        requests += &(unfinished_set(len, len) + "\r\nSTRLEN k\r\n");
        requests += &("\r\n".repeat(len) + "PING\r\n");
        replies += &format!("{OK}:{len}\r\n{PONG}");
    }
    client.send_raw(&requests);
    let arrived = format!("tot-net-in={} ", requests.len());
    wait_until("all of it has arrived", || other.text("CLIENT LIST").contains(&arrived));
    other.check("RPUSH gate open", ":1\r\n");
    client.expect(format!("*2\r\n$4\r\ngate\r\n$4\r\nopen\r\n{replies}"));
}
