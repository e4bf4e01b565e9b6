//! The limits on clients: each is enforced, says why, and costs others neither service nor data.

mod budget;
mod databases;
mod fairness;
mod patterns;
mod replies;
mod resident;
mod strangers;
mod uploads;
mod waiting;

use std::io::Write;

use ebbcache_tests::{Client, Server, wait_until};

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

fn charged(viewer: &mut Client) -> usize {
    viewer.info_number("mem_clients_charged") as usize
}

/// A client that has sent `bytes` of a request, once they have been charged.
fn holding(server: &Server, viewer: &mut Client, bytes: usize) -> Client {
    let (mut client, before) = (server.client(), charged(viewer));
    client.send_raw(unfinished_set(bytes, bytes));
    wait_until("its input is charged", || charged(viewer) >= before + bytes);
    client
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
