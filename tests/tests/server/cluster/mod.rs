//! Cluster mode. Nodes never talk, so one real node in a list of made-up names shows most of it.

mod changes;
mod routing;
mod settings;
mod topology;

use ebbcache_tests::{Client, Frame, Server};

const OK: &str = "+OK\r\n";
const QUEUED: &str = "+QUEUED\r\n";
const CROSS_SLOT: &str = "-CROSSSLOT Keys in request don't hash to the same slot\r\n";

/// In this list the node under test serves the keys `b` (slot 3300) and `f` (3168).
const THREE: &str = "one:7001 two:7002 [::3]:7003";
/// The answer to a request for the key `a`, in `THREE`.
const MOVED_A: &str = "-MOVED 15495 two:7002\r\n";

/// The node `one:7001` of a list.
fn node(list: &str) -> Server {
    Server::start(&["--threads", "3", "--cluster-nodes", list, "--cluster-self", "one:7001"])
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
