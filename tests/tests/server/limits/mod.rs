//! The limits on clients: each is enforced, says why, and costs others neither service nor data.

mod budget;
mod databases;
mod fairness;
mod patterns;
mod replies;
mod resident;
mod strangers;

use std::io::Write;

use ebbcache_tests::{Client, Server};

const OK: &str = "+OK\r\n";
const PONG: &str = "+PONG\r\n";
const MIB: usize = 1 << 20;

fn start_with_budget(budget: &str) -> Server {
    Server::start(&["--threads", "2", "--maxmemory-clients", budget])
}

/// The start of a `SET` whose value is declared to have `declared` bytes, with `sent` of them.
fn unfinished_set(declared: usize, sent: usize) -> String {
    format!("*3\r\n$3\r\nSET\r\n$1\r\nk\r\n${declared}\r\n{}", "v".repeat(sent))
}

/// The server may hang up before all of it is sent.
fn offer(client: &Client, bytes: impl AsRef<[u8]>) {
    _ = client.socket().write_all(bytes.as_ref());
}

/// Asserts that what the server sends before it hangs up ends with `expected`.
#[track_caller]
fn expect_ending(client: &mut Client, expected: &str) {
    let all = client.read_until_closed();
    let ending = &all[all.len().saturating_sub(expected.len())..];
    assert_eq!(String::from_utf8_lossy(ending), expected);
}
