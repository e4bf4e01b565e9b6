//! A primary and two replicas, each with a port and a folder that outlast its process.

use std::thread;
use std::time::Duration;

use ebbcache_tests::{
    Frame, Launch, Port, Product, Server, compare_copy, is_in_step, text, wait_until,
};
use rand::rngs::SmallRng;
use tempfile::TempDir;

use crate::wire::Wire;
use crate::writer::Writer;

pub const OK: &str = "+OK\r\n";
const FIELD_DEADLINE_MAX: i64 = (1 << 46) - 1;

#[rustfmt::skip]
const FLAGS: &[&str] = &[
    "--databases", "2",
    // Large offsets are then refused rather than allocated.
    "--proto-max-bulk-len", "1mb",
    "--repl-backlog-size", "64mb",
    // These keep Redis from waiting: for its next tick, and for more replicas.
    "--hz", "100",
    "--repl-diskless-sync-delay", "0",
];

pub struct Node {
    pub server: Server,
    /// Replicas reach the server through it.
    pub wire: Wire,
    launch: Launch,
    _folder: TempDir,
}

impl Node {
    fn start(product: Product) -> Self {
        let (port, folder) = (Port::reserve(), TempDir::new().unwrap());
        let dir = ["--dir", folder.path().to_str().unwrap()];
        let launch = Launch::new(product).on_port(&port).flags(FLAGS).flags(&dir);
        Self { server: launch.start(), wire: Wire::to(port.address()), launch, _folder: folder }
    }

    pub fn kill(&mut self) {
        self.server.signal(libc::SIGKILL);
        self.server.wait();
    }

    pub fn stop(&mut self) {
        let mut client = self.server.client();
        client.send("SHUTDOWN SAVE");
        assert!(self.server.wait().status.success());
    }

    /// Starts it again, as a replica of the given port or else as a primary.
    pub fn revive(&mut self, primary: Option<u16>) {
        let launch = primary.iter().fold(self.launch.clone(), |launch, port| {
            launch.flags(&["--replicaof", "127.0.0.1", &port.to_string()])
        });
        self.server = launch.start();
        wait_until("the load ends", || self.server.client().info_number("loading") == 0);
        // A role that it remembers may outrank the flag.
        primary.iter().for_each(|port| self.replicate("127.0.0.1", &port.to_string()));
    }

    /// Redis refuses the command while it loads a copy.
    pub fn replicate(&self, host: &str, port: &str) {
        wait_until("REPLICAOF is taken", || {
            matches!(self.server.client().call(["REPLICAOF", host, port]), Frame::Simple(_))
        });
    }

    pub fn follow(&self, primary: &Self) {
        self.replicate("127.0.0.1", &primary.wire.port.to_string());
    }
}

pub struct Group {
    /// The primary is first.
    pub nodes: [Node; 3],
    pub writer: Writer,
}

impl Group {
    pub fn start(products: [Product; 3], rng: SmallRng) -> Self {
        let nodes = products.map(Node::start);
        let ours = nodes.iter().find(|it| it.server.product() == Product::Ebbcache).unwrap();
        let group = Self { writer: Writer::new(rng, ours.server.client(), &products), nodes };
        group.gather();
        group.compare();
        group
    }

    pub fn products(&self) -> [Product; 3] {
        self.nodes.each_ref().map(|node| node.server.product())
    }

    /// Has both replicas follow the primary directly.
    pub fn gather(&self) {
        self.nodes[1..].iter().for_each(|replica| replica.follow(&self.nodes[0]));
    }

    pub fn write(&mut self) {
        self.writer.burst(&self.nodes[0].server);
    }

    /// Waits while writing, so that a write that is lost or repeated at any moment shows.
    pub fn tick_until(&self, what: &str, mut done: impl FnMut() -> bool) {
        let mut primary = self.nodes[0].server.client();
        wait_until(what, || {
            primary.integer("APPEND ticks ................................");
            thread::sleep(Duration::from_millis(5));
            done()
        });
    }

    pub fn catch_up(&self) {
        let mut primary = self.nodes[0].server.client();
        for replica in &self.nodes[1..] {
            let mut replica = replica.server.client();
            self.tick_until("the replica is in step", || is_in_step(&mut primary, &mut replica));
        }
    }

    pub fn compare(&self) {
        self.catch_up();
        let is_mixed = self.products() != [Product::Ebbcache; 3];
        let ignore = if is_mixed { allow_for_peers } else { |_: &mut Frame| {} };
        for replica in &self.nodes[1..] {
            let outcome = compare_copy(&self.nodes[0].server, &replica.server, &["0", "1"], ignore);
            outcome.unwrap_or_else(|difference| panic!("{difference}"));
        }
    }

    /// How many the primary has sent since it started.
    pub fn full_copies(&self) -> u64 {
        self.nodes[0].server.client().info_number("sync_full")
    }
}

fn allow_for_peers(fact: &mut Frame) {
    forget_peculiarities_of_groups(fact);
    // Valkey's field deadlines may be later than any that ebbcache keeps.
    if let Frame::Array(deadlines) = fact {
        for deadline in deadlines {
            if let Frame::Integer(ms) = deadline {
                *ms = FIELD_DEADLINE_MAX.min(*ms);
            }
        }
    }
}

/// A peer as the primary does not always pass on a consumer that has been given no entry. And from
/// the same counts, Valkey works out another lag than Redis does once a stream has been trimmed.
fn forget_peculiarities_of_groups(fact: &mut Frame) {
    let is_idle = |consumer: &Frame| {
        let none_pending = (Frame::Bulk("pel-count".into()), Frame::Integer(0));
        matches!(consumer, Frame::Map(fields) if fields.contains(&none_pending))
    };
    let Frame::Map(fields) = fact else { return };
    fields.retain(|(name, _)| text(name) != "lag");
    for (name, value) in fields {
        match (&*text(name), value) {
            ("groups", Frame::Array(groups)) => {
                groups.iter_mut().for_each(forget_peculiarities_of_groups);
            }
            ("consumers", Frame::Array(consumers)) => consumers.retain(|it| !is_idle(it)),
            _ => {}
        }
    }
}
