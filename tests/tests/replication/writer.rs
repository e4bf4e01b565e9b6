//! Random requests: alone, in transactions, and through scripts and functions.

use std::collections::BTreeSet;

use ebbcache_tests::generate::{self, Syntax, Words, data_commands, values};
use ebbcache_tests::{Client, Product, Server};
use rand::RngExt;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;

const BURST: usize = 300;
const SCRIPT: &str = "redis.call('INCR', 'scripts') return redis.pcall(unpack(ARGV))";
const FUNCTION: &str = "function(_, words) return redis.pcall(unpack(words)) end";
/// Commands and options whose effects Valkey has no words for.
const BEYOND_VALKEY: [&str; 7] =
    ["xnack", "xcfgset", "xidmprecord", "idmp", "idmpauto", "delref", "acked"];
/// These can have a group count more entries read than were added. Redis lowers such a count on its
/// replicas even where it keeps it itself, and Valkey never does.
const FALSE_COUNTS: [&str; 2] = ["entriesread", "entriesadded"];

pub struct Writer {
    pub rng: SmallRng,
    /// The commands that ebbcache has.
    known: BTreeSet<String>,
    /// Those commands as the primary described them at the last refill.
    commands: Vec<Syntax>,
    primary: Product,
    /// No request may have one of these words.
    left_out: Vec<&'static str>,
}

impl Writer {
    pub fn new(rng: SmallRng, ebbcache: Client, products: &[Product]) -> Self {
        let known = data_commands(&mut ebbcache.resp3()).into_iter().map(|it| it.name).collect();
        let left_out = products.iter().flat_map(|product| match product {
            Product::Ebbcache => Vec::new(),
            Product::Redis => FALSE_COUNTS.into(),
            Product::Valkey => [&FALSE_COUNTS[..], &BEYOND_VALKEY].concat(),
        });
        let (primary, left_out) = (products[0], left_out.collect());
        Self { rng, known, commands: Vec::new(), primary, left_out }
    }

    /// Gives every type some keys, and changes the library of functions.
    pub fn refill(&mut self, primary: &Server) {
        let mut primary = primary.client().resp3();
        self.commands = data_commands(&mut primary);
        self.commands.retain(|it| self.known.contains(&it.name) && it.group != "transactions");
        let version: u32 = self.rng.random();
        let library =
            format!("#!lua name=relay\n-- {version}\nredis.register_function('run', {FUNCTION})");
        primary.check(["FUNCTION", "LOAD", "REPLACE", &library], "$5\r\nrelay\r\n");
        primary.pipeline(values::starting_data(&mut self.rng).into_iter().map(|it| it.0));
    }

    pub fn burst(&mut self, primary: &Server) {
        self.primary = primary.product();
        let requests: Vec<_> = (0..BURST).flat_map(|_| self.step()).map(|it| it.0).collect();
        let mut client = primary.client();
        match self.primary {
            // Valkey 9.1 was seen to stop reading in the middle of such a pipeline.
            Product::Valkey => requests.iter().for_each(|request| _ = client.call(request)),
            _ => _ = client.pipeline(requests),
        }
    }

    fn step(&mut self) -> Vec<Words> {
        let request = self.request();
        let through = |caller: &[&str]| Words([Words::of(caller).0, request.0.clone()].concat());
        match self.rng.random_range(0..40) {
            0..3 => vec![through(&["eval", SCRIPT, "0"])],
            3..5 => vec![through(&["fcall", "run", "0"])],
            5..8 => vec![Words::of(&["multi"]), request, self.request(), Words::of(&["exec"])],
            8 => vec![self.short_life()],
            _ => vec![request],
        }
    }

    fn request(&mut self) -> Words {
        loop {
            let command = self.commands.choose(&mut self.rng).expect("some commands");
            let request = generate::request(&mut self.rng, command);
            // These leave the other commands with nothing to work on.
            let is_sweeping = ["flushall", "flushdb", "swapdb", "select"].contains(&request.name());
            let is_beyond = self.left_out.iter().any(|it| request.has(it));
            let is_untold = self.primary != Product::Ebbcache && peers_pass_on_badly(&request);
            if !is_beyond && !is_untold && (!is_sweeping || self.rng.random_bool(0.2)) {
                return request;
            }
        }
    }

    /// A deadline that passes while the requests run, or while a replica is away.
    fn short_life(&mut self) -> Words {
        let ms = self.rng.random_range(1..30).to_string();
        let (group, keys) = values::KEYS.choose(&mut self.rng).expect("some keys");
        let key = values::pick(&mut self.rng, keys);
        if *group == "hash" || self.rng.random() {
            Words::of(&["hpexpire", "hash1", &ms, "fields", "3", "a", "b", "1"])
        } else {
            Words::of(&["pexpire", &key, &ms])
        }
    }
}

/// `BITFIELD` can make or grow a string and then fail, which Redis and Valkey do not tell their
/// replicas. And they pass on a range of names as it came, though among unequal scores it has no
/// one meaning. Redis's own replicas differ from it after an approximate trim with `ACKED`, or by ID
/// with `DELREF`.
fn peers_pass_on_badly(request: &Words) -> bool {
    let is_inexact = request.has("acked") || (request.has("delref") && request.has("minid"));
    request.has("fail")
        || request.has("bylex")
        || request.name() == "zremrangebylex"
        || (is_inexact && request.has("~"))
}
