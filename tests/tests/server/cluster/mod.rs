//! Cluster mode.
//!
//! The key `b` is in slot 3300, which the first position has in any list of up to four. The key `a` is
//! in slot 15495, which the second has in a list of two or three, and the fourth in a list of four.

mod changes;
mod claims;
mod handover;
mod links;
mod replicas;
mod routing;
mod settings;
mod topology;

use std::sync::LazyLock;

use ebbcache_tests::{Client, Frame, Nodes, Port, Server, wait_until};

const OK: &str = "+OK\r\n";
const NULL: &str = "$-1\r\n";
const QUEUED: &str = "+QUEUED\r\n";
const CROSS_SLOT: &str = "-CROSSSLOT Keys in request don't hash to the same slot\r\n";

/// For tests that wait for the timeout, and that are right whenever it strikes.
const IMPATIENT: &[&str] = &["--cluster-node-timeout", "600"];
/// For tests that a busy machine must not make a node give up in.
const PATIENT: &[&str] = &["--cluster-node-timeout", "60000"];

/// Addresses at which nothing listens.
static ABSENT: LazyLock<[Port; 2]> = LazyLock::new(|| [Port::reserve(), Port::reserve()]);

fn absent(number: usize) -> String {
    ABSENT[number].address().to_string()
}

/// In this list the node `one:7001` serves the keys `b` and `f` (slot 3168), and the others are down.
fn three() -> String {
    format!("one:7001 {} {}", absent(0), absent(1))
}

/// The answer to a request for the key `a`, which is at this address.
fn moved_a(address: String) -> String {
    format!("-MOVED 15495 {address}\r\n")
}

/// The node `one:7001` of a list, once it serves.
fn node(list: &str) -> Server {
    let server =
        Server::start(&["--threads", "3", "--cluster-nodes", list, "--cluster-self", "one:7001"]);
    let mut client = server.client();
    wait_until("it serves", || client.info_number("cluster_slots_served") > 0);
    server
}

#[track_caller]
fn set_list(client: &mut Client, list: &str) {
    client.check(["CONFIG", "SET", "cluster-nodes", list], OK);
}

/// A reply written with a space for each line's end.
fn wire(words: &str) -> String {
    words.split_whitespace().map(|word| format!("{word}\r\n")).collect()
}

#[track_caller]
fn error(client: &mut Client, request: impl ebbcache_tests::Request) -> String {
    match client.call(request) {
        Frame::Error(text) => text,
        other => panic!("expected an error, not {other:?}"),
    }
}

#[track_caller]
fn await_reply(client: &mut Client, request: &str, reply: &str) {
    wait_until(&format!("{request} gets {reply}"), || {
        client.send(request);
        client.read_raw() == reply.as_bytes()
    });
}

#[track_caller]
fn await_reason(nodes: &Nodes, node: usize, reason: &str) {
    let mut client = nodes.client(node);
    wait_until(&format!("it waits because {reason}"), || {
        client.info_field("cluster_waiting_for").is_some_and(|it| it.contains(reason))
    });
}

/// Sets `{a}0` and on to `old`.
fn fill_a(client: &mut Client, count: usize) {
    let pairs = (0..count).flat_map(|at| [format!("{{a}}{at}"), "old".into()]);
    client.check(["MSET".into()].into_iter().chain(pairs).collect::<Vec<_>>(), OK);
}
