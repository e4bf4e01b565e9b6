//! The server over real sockets: framing, handshakes, starting and stopping, and several workers.

mod concurrency;
mod crowds;
mod handshake;
mod lifecycle;
mod wire;
mod workers;

use ebbcache_tests::{Client, Server, wait_until};

const OK: &str = "+OK\r\n";
const PONG: &str = "+PONG\r\n";

/// Successive clients go to different workers.
fn start(flags: &[&str]) -> Server {
    Server::start(&[&["--threads", "4"], flags].concat())
}

#[track_caller]
fn wait_for_info(client: &mut Client, field: &str, value: u64) {
    wait_until(&format!("{field} is {value}"), || client.info_number(field) == value);
}

/// Asserts that `expected` is the last thing that the server sends.
#[track_caller]
fn expect_last(client: &mut Client, expected: &str) {
    assert_eq!(String::from_utf8_lossy(&client.read_until_closed()), expected);
}
