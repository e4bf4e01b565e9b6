//! ebbcache and Redis side by side, and what each does besides replying.

use std::fmt::Debug;

use ebbcache_tests::generate::{Words, items};
use ebbcache_tests::{Client, Frame, Launch, Product, Server, compare_copy, text};

/// What differed, for the reader of a failed test.
pub type Outcome<T = ()> = Result<T, String>;

#[rustfmt::skip]
const FLAGS: &[&str] = &[
    "--databases", "2",
    // Large offsets are then refused rather than allocated.
    "--proto-max-bulk-len", "1mb",
    // Redis notices a timeout only on a tick.
    "--hz", "500",
    "--notify-keyspace-events", "EAmnoc",
];

pub struct Side {
    pub client: Client,
    /// Never inside a transaction.
    pub inspector: Client,
    listener: Client,
    lookups: [u64; 2],
    server: Server,
    pub resp3: bool,
}

impl Side {
    fn start(product: Product, resp3: bool, flags: &[&str]) -> Self {
        let server = Launch::new(product).flags(FLAGS).flags(flags).start();
        let (inspector, mut listener) = (server.client().resp3(), server.client());
        listener.call("PSUBSCRIBE *");
        Self { client: server.client(), inspector, listener, lookups: [0; 2], server, resp3 }
    }

    fn start_afresh(&mut self) {
        self.client = if self.resp3 { self.server.client().resp3() } else { self.server.client() };
        self.client.check("FLUSHALL", "+OK\r\n");
        self.effects();
    }

    /// The hits, misses and keyspace events since the last call.
    fn effects(&mut self) -> ([u64; 2], Vec<String>) {
        self.inspector.call("PUBLISH end end");
        let info = self.inspector.text("INFO stats");
        let totals = ["keyspace_hits:", "keyspace_misses:"].map(|label| {
            let line = info.lines().find_map(|line| line.strip_prefix(label));
            line.and_then(|count| count.parse().ok()).expect("INFO has the count")
        });
        let before = std::mem::replace(&mut self.lookups, totals);
        let messages = std::iter::repeat_with(|| {
            let message = self.listener.read();
            format!("{} {}", text(&items(&message)[2]), text(&items(&message)[3]))
        });
        let mut events: Vec<_> = messages.take_while(|message| message != "end end").collect();
        // `SORT` looks up its patterns in the order in which a collection happens to be stored.
        let is_miss = |event: &String| event.contains(":keymiss ");
        events.chunk_by_mut(|a, b| is_miss(a) && is_miss(b)).for_each(<[_]>::sort);
        ([totals[0] - before[0], totals[1] - before[1]], events)
    }
}

pub struct Pair {
    pub ours: Side,
    pub theirs: Side,
    /// A Redis that follows our side.
    replica: Option<Server>,
}

pub fn expect_same<T: PartialEq + Debug>(what: &str, ours: T, theirs: T) -> Outcome {
    if ours == theirs { Ok(()) } else { Err(difference(what, ours, theirs)) }
}

pub fn difference(what: &str, ours: impl Debug, theirs: impl Debug) -> String {
    format!("{what}\n  ebbcache: {ours:?}\n  Redis:    {theirs:?}")
}

impl Pair {
    pub fn start(resp3: bool, our_flags: &[&str]) -> Self {
        Self {
            ours: Side::start(Product::Ebbcache, resp3, our_flags),
            theirs: Side::start(Product::Redis, resp3, &[]),
            replica: None,
        }
    }

    pub fn with_replica(self) -> Self {
        let primary = ["--replicaof", "127.0.0.1", &self.ours.server.port().to_string()];
        let replica = Launch::new(Product::Redis).flags(FLAGS).flags(&primary).start();
        Self { replica: Some(replica), ..self }
    }

    /// Only one of the limits shows in a value's bytes. A replica must not depend on the others.
    pub fn configure_replica(&self, limits: &Words) {
        let name = "hll-sparse-max-bytes";
        if let Some(replica) = &self.replica {
            let limit = limits.word(limits.after(name)[0]);
            replica.client().check(["CONFIG", "SET", name, limit], "+OK\r\n");
        }
    }

    pub fn compare_replica(&self) -> Outcome {
        self.replica
            .iter()
            .try_for_each(|it| compare_copy(&self.ours.server, it, &["0", "1"], |_| {}))
    }

    /// No data, and new connections: an episode that found a difference may have stopped anywhere.
    pub fn start_afresh(&mut self) {
        self.ours.start_afresh();
        self.theirs.start_afresh();
    }

    /// Our reply and theirs.
    pub fn call(&mut self, request: &Words) -> (Frame, Frame) {
        self.theirs.client.send(&request.0);
        self.ours.client.send(&request.0);
        let ours = self.ours.client.try_read();
        (ours.unwrap_or_else(|error| panic!("{request}: {error}")), self.theirs.client.read())
    }

    pub fn compare_effects(&mut self) -> Outcome {
        let (ours, theirs) = (self.ours.effects(), self.theirs.effects());
        expect_same("hits and misses", ours.0, theirs.0)?;
        expect_same("keyspace events", ours.1, theirs.1)
    }
}
