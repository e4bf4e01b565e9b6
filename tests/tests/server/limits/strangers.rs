//! What a client may hold before it has authenticated, and the limit on open files.

use std::thread;
use std::time::Duration;

use ebbcache_tests::{Server, os, wait_until};

use super::{MIB, OK, PONG, expect_ending, offer, unfinished_set};

fn start_with_password() -> Server {
    Server::start(&["--requirepass", "sesame"])
}

#[test]
fn a_request_before_authentication_has_at_most_8_kib() {
    let server = start_with_password();
    let whole = unfinished_set(9000, 9000) + "\r\n";
    for request in [unfinished_set(9000, 0), whole, "x".repeat(9000)] {
        let mut client = server.client();
        client.send_raw(request);
        client.expect("-ERR Protocol error: unauthenticated request length\r\n");
        expect_ending(&mut client, "");
    }
    let mut client = server.client();
    client.check(["SET", "k", &"v".repeat(8000)], "-NOAUTH Authentication required.\r\n");
}

#[test]
fn a_long_pipeline_may_follow_the_password() {
    let server = start_with_password();
    let mut client = server.client();
    let large = unfinished_set(MIB, MIB) + "\r\n";
    client.send_raw(format!("AUTH sesame\r\n{large}{}", "PING\r\n".repeat(5000)));
    client.expect(OK.repeat(2) + &PONG.repeat(5000));
}

#[test]
fn a_client_that_neither_authenticates_nor_reads_is_closed() {
    let server = start_with_password();
    let [mut viewer, stranger] = [(); 2].map(|()| server.client());
    viewer.check("AUTH sesame", OK);
    // Each error repeats the words, so the socket's buffers fill soon.
    offer(&stranger, format!("{0} {0}\r\n", "x".repeat(100)).repeat(100_000));
    wait_until("it is closed", || {
        viewer.info_number("client_output_buffer_limit_disconnections") == 1
    });
    assert!(server.peak_resident_bytes() < 100 * MIB);
}

#[test]
fn running_out_of_descriptors_pauses_accepting_until_there_are_more() {
    const WINDOW: Duration = Duration::from_millis(300);
    let server = Server::start(&["--threads", "1"]);
    let mut bystander = server.client();
    bystander.check("PING", PONG);
    let before = os::limit_open_files(server.pid(), 3).unwrap();
    let mut waiting = server.client();
    waiting.send("PING");
    let failures = || server.log().matches("cannot accept a connection").count();
    wait_until("accepting fails", || failures() > 0);
    thread::sleep(WINDOW);
    bystander.check("PING", PONG);
    os::limit_open_files(server.pid(), before).unwrap();
    waiting.expect(PONG);
    // One for each pause, where a spin would log thousands.
    assert!(failures() < 100);
}

#[test]
fn maxclients_cannot_be_raised_past_the_limit_on_open_files() {
    let server = Server::start(&["--maxclients", "50"]);
    let mut client = server.client();
    client.send("CONFIG SET maxclients 4000000000");
    let reply = String::from_utf8(client.read_raw()).unwrap();
    assert!(reply.contains("not able to handle the specified number of clients"), "{reply}");
    assert_eq!(client.info_number("maxclients"), 50);
}
