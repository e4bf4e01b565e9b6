//! Makes random requests from a command's grammar, and spoils some of them.

pub mod streams;
mod syntax;
pub mod values;
mod words;

use ebbcache_protocol::number::parse_f64;
use rand::RngExt;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;

pub use syntax::{Argument, Syntax, data_commands, items};
use values::{Bounds, edge, value};
pub use words::Words;

const FAR_OFF_MS: i64 = 4_000_000_000_000;

struct Expansion<'a> {
    rng: &'a mut SmallRng,
    command: &'a Syntax,
    bounds: Bounds,
    /// The last `numkeys` or `numfields`, which later repetitions obey.
    announced: Option<usize>,
    words: Vec<String>,
}

impl Expansion<'_> {
    fn sequence(&mut self, arguments: &[Argument]) {
        for argument in arguments {
            if !argument.optional || self.rng.random_bool(0.45) {
                self.argument(argument);
            }
        }
    }

    fn argument(&mut self, argument: &Argument) {
        let repetitions = match self.announced {
            _ if !argument.multiple => 1,
            Some(count) => count,
            None => self.rng.random_range(1..4),
        };
        // `XREAD` takes as many IDs as keys.
        if argument.multiple && self.command.group == "stream" {
            self.announced = Some(repetitions);
        }
        for repetition in 0..repetitions {
            if let Some(token) = &argument.token
                && (repetition == 0 || argument.repeats_token)
            {
                self.words.push(if self.rng.random() {
                    token.to_lowercase()
                } else {
                    token.clone()
                });
            }
            self.body(argument);
        }
    }

    fn body(&mut self, argument: &Argument) {
        match (&*argument.kind, &*argument.name) {
            ("pure-token", _) => {}
            ("block", _) => self.sequence(&argument.parts),
            ("oneof", _) => {
                let choice = argument.parts.choose(self.rng).expect("a choice");
                self.argument(choice);
            }
            (_, "numkeys" | "numfields" | "numids") => {
                let count = self.announced.insert(self.rng.random_range(1..4));
                self.words.push(count.to_string());
            }
            _ => self.words.push(value(self.rng, self.command, argument, self.bounds)),
        }
    }
}

fn well_formed_arguments(rng: &mut SmallRng, command: &Syntax) -> Vec<String> {
    let bounds = *[Bounds::Ranks, Bounds::Scores, Bounds::Names].choose(rng).expect("three");
    let mut expansion = Expansion { rng, command, bounds, announced: None, words: Vec::new() };
    expansion.sequence(&command.arguments);
    expansion.words
}

/// Words borrowed from a second request give options that repeat, clash or come out of order.
fn spoil(rng: &mut SmallRng, command: &Syntax, words: &mut Vec<String>) {
    if words.is_empty() {
        return words.push(edge(rng));
    }
    let other = well_formed_arguments(rng, command);
    let [at, other_at] = [words.len(), other.len().max(1)].map(|len| rng.random_range(0..len));
    match rng.random_range(0..8) {
        0 => _ = words.remove(at),
        1 => words.truncate(at),
        2 => words.push(edge(rng)),
        3 => words[at] = edge(rng),
        4 => words[at..].rotate_left(1),
        5 => _ = words.splice(at..at, other.into_iter().skip(other_at).take(2)),
        _ => words.extend(other.into_iter().skip(other_at)),
    }
}

/// Replaces words that would make the outcome a race, keep a server waiting or writing, or
/// meet a known fault of Redis.
fn tame(rng: &mut SmallRng, request: &mut Words) {
    let mut lifetimes = [request.after("ex"), request.after("px")].concat();
    let last = request.0.len() - 1;
    match request.name() {
        "expire" | "pexpire" | "hexpire" | "hpexpire" | "setex" | "psetex" => lifetimes.push(2),
        // Redis lets the greatest lifetime overflow, and deletes the key.
        "restore" if request.integer(2) == Some(i64::MAX) => request.0[2] = "0".to_owned(),
        "restore" => lifetimes.push(2),
        "xclaim" | "xautoclaim" => lifetimes.extend([vec![4], request.after("idle")].concat()),
        "xpending" => lifetimes.extend(request.after("idle")),
        "xread" | "xreadgroup" => {
            lifetimes.extend(request.after("claim"));
            for at in request.after("block") {
                if request.integer(at).is_some_and(|ms| (0..i64::MAX).contains(&ms)) {
                    request.0[at] = "1".to_owned();
                }
            }
        }
        "blmpop" | "bzmpop" => shorten_wait(request, 1),
        "blpop" | "brpop" | "blmove" | "brpoplpush" | "bzpopmin" | "bzpopmax" => {
            shorten_wait(request, last);
        }
        "hrandfield" | "srandmember" | "zrandmember"
            if request.integer(2).is_some_and(|count| (i64::MIN + 1..-100).contains(&count)) =>
        {
            request.0[2] = "-100".to_owned();
        }
        // Redis cuts this index to 32 bits in a small list, and so sets some other element.
        "lset" if request.integer(2).is_some_and(|index| i32::try_from(index).is_err()) => {
            request.0[2] = i32::MAX.to_string();
        }
        // Redis sends two replies to a malformed digest beside `GET`.
        "set" if request.has("get") => {
            for at in [request.after("ifdeq"), request.after("ifdne")].concat() {
                request.0[at] =
                    format!("{:0>16.16}", request.word(at).escape_default().to_string());
            }
        }
        // A key stored with a deadline in the past goes whenever the expiry cycle next runs.
        "msetex" => {
            for at in [request.after("exat"), request.after("pxat")].concat() {
                if request.integer(at).is_some_and(|deadline| (1..FAR_OFF_MS).contains(&deadline)) {
                    request.0[at] = FAR_OFF_MS.to_string();
                }
            }
        }
        _ => {}
    }
    for at in lifetimes {
        // Far off, so that nothing expires, and far apart, so that `GT` and `LT` have one answer.
        if request.integer(at).is_some_and(|lifetime| (1..i64::MAX).contains(&lifetime)) {
            request.0[at] = rng.random_range(1_000_000_000..2_000_000_000_u64).to_string();
        }
    }
}

fn shorten_wait(request: &mut Words, at: usize) {
    if parse_f64(request.word(at).as_bytes()).is_some_and(|seconds| (0.0..1e16).contains(&seconds))
    {
        request.0[at] = "0.001".to_owned();
    }
}

pub fn request(rng: &mut SmallRng, command: &Syntax) -> Words {
    let mut arguments = well_formed_arguments(rng, command);
    while rng.random_bool(0.22) {
        spoil(rng, command, &mut arguments);
    }
    let mut request = Words(command.name.split('|').map(str::to_owned).chain(arguments).collect());
    tame(rng, &mut request);
    request
}
