//! What operators do to a running server: `CLIENT`, `MONITOR`, `SLOWLOG`, `LATENCY` and `timeout`.

mod clients;
mod monitor;
mod pause;
mod timings;

use ebbcache_tests::{Client, Frame, Server, wait_until};

const OK: &str = "+OK\r\n";
const PONG: &str = "+PONG\r\n";

/// Successive clients go to different workers.
fn start(flags: &[&str]) -> Server {
    Server::start(&[&["--threads", "3"], flags].concat())
}

#[track_caller]
fn wait_for_blocked(client: &mut Client, count: u64) {
    wait_until("the clients are blocked", || client.info_number("blocked_clients") == count);
}

#[track_caller]
fn items(frame: Frame) -> Vec<Frame> {
    match frame {
        Frame::Array(items) => items,
        other => panic!("expected an array, got {other:?}"),
    }
}

fn address_of(client: &Client) -> String {
    client.socket().local_addr().unwrap().to_string()
}
