//! Takes a server through a sequence of writes and removals, and watches its resident memory.

use std::fmt::Write;

use ebbcache_tests::{Client, Frame, Launch, Product, Server};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::pages::{LARGE_PAGES, resident_in_large_pages};
use super::values::{Kind, Shape, Words, words};

/// The client's buffers are part of what is measured, so it sends about this much at a time.
const BATCH_BYTES: usize = 64 << 10;
/// Memory is looked at this many times while `maxmemory` is written.
const LOOKS_PER_LIMIT: usize = 50;

#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub maxmemory: usize,
    pub policy: &'static str,
    pub workers: usize,
    pub large_pages: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Step {
    /// Writes `percent` of `maxmemory` in new keys, or until a write is refused. Each value has up
    /// to `spread` percent fewer elements or bytes than `shape`.
    Write { shape: Shape, spread: usize, percent: usize, timed: bool },
    /// Removes all but one key in `kept`, at once or by a deadline.
    Thin { kept: u32, by_expiry: bool },
    /// Adds this many elements to each of the collections written last.
    Grow(usize),
    /// Takes most elements out of the collections written last.
    Shrink,
}

impl Step {
    pub const fn write(shape: Shape, percent: usize) -> Self {
        Self::Write { shape, spread: 0, percent, timed: false }
    }
}

pub struct Trial {
    setup: Setup,
    server: Server,
    client: Client,
    rng: SmallRng,
    /// Whether most values are copies, which a debug build makes much sooner.
    copies: bool,
    /// The numbers of the keys that have not been removed, though they may have been evicted.
    keys: Vec<usize>,
    written: usize,
    /// The shape of the last write, and the number of its first key.
    last: (Shape, usize),
    idle: usize,
    peak: usize,
    /// The counts of evicted and expired keys at the last look of this step.
    departed: Option<(usize, usize)>,
    /// The least `used_memory` seen just after evictions.
    least_used: usize,
    log: String,
}

impl Trial {
    pub fn start(setup: Setup, seed: u64, copies: bool) -> Self {
        let (limit, workers) = (setup.maxmemory.to_string(), setup.workers.to_string());
        let flags = ["--maxmemory", &limit, "--maxmemory-policy", setup.policy];
        let mut launch =
            Launch::new(Product::Ebbcache).flags(&flags).flags(&["--threads", &workers]);
        if setup.large_pages {
            launch = launch.variable("LD_PRELOAD", &LARGE_PAGES);
        }
        let server = launch.start();
        let mut trial = Self {
            client: server.client(),
            server,
            setup,
            rng: SmallRng::seed_from_u64(seed),
            copies,
            keys: Vec::new(),
            written: 0,
            last: (Shape::string(0), 0),
            idle: 0,
            peak: 0,
            departed: None,
            least_used: setup.maxmemory,
            log: format!("seed {seed}: {setup:?}\n"),
        };
        // The program's own code becomes resident as it first runs.
        for kind in Kind::ALL {
            let elements = if kind.is_whole() { 1 } else { 600 };
            let requests =
                Shape { kind, elements, element_bytes: 8 }.requests("k", 0, &mut trial.rng);
            assert!(trial.send(requests.into_iter().chain([words(["DEL", "k"])])));
        }
        trial.client.text("INFO MEMORY STATS");
        trial.idle = trial.resident();
        trial
    }

    /// The most so far, except in large pages, where it is the present figure.
    fn resident(&self) -> usize {
        if self.setup.large_pages {
            resident_in_large_pages(self.server.pid())
        } else {
            self.server.peak_resident_bytes()
        }
    }

    /// False if a request was refused for want of memory.
    fn send(&mut self, requests: impl IntoIterator<Item = Words>) -> bool {
        let (mut requests, mut is_served) = (requests.into_iter().peekable(), true);
        while requests.peek().is_some() {
            let mut bytes = 0;
            let batch = std::iter::from_fn(|| {
                let request = requests.next_if(|_| bytes < BATCH_BYTES)?;
                bytes += request.iter().map(|word| word.len() + 8).sum::<usize>();
                Some(request)
            });
            for reply in self.client.pipeline(batch) {
                if let Frame::Error(message) = reply {
                    assert!(message.starts_with("OOM"), "{message}");
                    is_served = false;
                }
            }
        }
        is_served
    }

    fn look(&mut self) {
        self.peak = self.peak.max(self.resident());
        let info = self.client.text("INFO MEMORY STATS");
        let [evicted, expired, used] =
            ["evicted_keys:", "expired_keys:", "used_memory:"].map(|name| {
                let field = info.lines().find_map(|line| line.strip_prefix(name));
                field.expect("a field of INFO").parse::<usize>().expect("a whole number")
            });
        // Keys that expire after an eviction leave room that was not there at the time.
        let before = self.departed.replace((evicted, expired));
        if before.is_some_and(|before| before.0 < evicted && before.1 == expired) {
            self.least_used = self.least_used.min(used);
        }
    }

    pub fn run(&mut self, step: Step) {
        self.departed = None;
        let (shape, first) = self.last;
        let last_keys: Vec<_> = self.keys.iter().copied().filter(|&key| key >= first).collect();
        match step {
            Step::Write { shape, spread, percent, timed } => {
                self.write(shape, spread, percent, timed)
            }
            Step::Thin { kept, by_expiry } => {
                let doomed: Vec<_> =
                    self.keys.extract_if(.., |_| !self.rng.random_ratio(1, kept)).collect();
                self.send(doomed.into_iter().map(|key| match by_expiry {
                    true => words(["PEXPIRE", &name(key), "1"]),
                    false => words(["DEL", &name(key)]),
                }));
            }
            Step::Grow(more) if !shape.kind.is_whole() => {
                let grown = Shape { elements: shape.elements + more, ..shape };
                let mut rng = SmallRng::from_rng(&mut self.rng);
                let requests = |key| grown.requests(&name(key), shape.elements, &mut rng);
                self.send(last_keys.into_iter().flat_map(requests));
            }
            Step::Grow(_) => {}
            Step::Shrink => {
                self.send(last_keys.into_iter().filter_map(|key| shape.shrinking(&name(key))));
            }
        }
        self.peak = self.peak.max(self.resident());
        let (peak, used) = self.shares();
        writeln!(self.log, "  peak {peak:.3}, used {used:.3} after {step:?}").unwrap();
    }

    fn write(&mut self, shape: Shape, spread: usize, percent: usize, timed: bool) {
        self.last = (shape, self.written);
        let mut sample = shape.requests("sample", 0, &mut self.rng);
        sample.insert(0, words(["DEL", "sample"]));
        if !self.send(sample) {
            return;
        }
        // A value that compresses still counts at its plain size, and so does one evicted at once.
        let stored = match self.client.call("MEMORY USAGE sample") {
            Frame::Integer(bytes) => bytes as usize,
            _ => shape.elements * shape.element_bytes,
        };
        let count = self.setup.maxmemory / 100 * percent / (stored * (200 - spread) / 200);
        let per_look = (self.setup.maxmemory / LOOKS_PER_LIMIT / stored).max(4);
        for _ in 0..count.div_ceil(per_look) {
            let keys = self.written..self.written + per_look;
            self.keys.extend(keys.clone());
            self.written = keys.end;
            let groups = keys.step_by(4).map(|first| first..self.written.min(first + 4));
            let groups: Vec<_> = groups.collect();
            let mut requests = Vec::new();
            let mut original = None;
            for group in groups {
                let values = group.map(|key| self.value(key, shape, spread, timed, &mut original));
                requests.extend(interleaved(values.collect()));
            }
            let is_served = self.send(requests);
            self.look();
            if !is_served {
                return assert!(!self.setup.policy.starts_with("allkeys"), "{}", self.log);
            }
        }
    }

    /// The requests that make one key. `original` is a finished key that may be copied.
    fn value(
        &mut self,
        key: usize,
        mut shape: Shape,
        spread: usize,
        timed: bool,
        original: &mut Option<usize>,
    ) -> Vec<Words> {
        let first = *original.get_or_insert(key);
        if self.copies && !shape.kind.is_whole() && key >= first + 4 {
            return vec![words(["COPY", &name(first + key % 4), &name(key)])];
        }
        let size = if shape.elements > 1 { &mut shape.elements } else { &mut shape.element_bytes };
        *size -= *size * self.rng.random_range(0..=spread) / 100;
        let mut requests = shape.requests(&name(key), 0, &mut self.rng);
        let ttl = self.rng.random_range(5000..9000).to_string();
        match (timed, shape.kind.is_whole()) {
            (true, true) => requests[0].extend(words(["EX", &ttl])),
            (true, false) => requests.push(words(["EXPIRE", &name(key), &ttl])),
            (false, _) => {}
        }
        requests
    }

    /// The peak above idle, and the least in use while evicting, as shares of `maxmemory`.
    fn shares(&self) -> (f64, f64) {
        let share = |bytes: usize| bytes as f64 / self.setup.maxmemory as f64;
        (share(self.peak.saturating_sub(self.idle)), share(self.least_used))
    }

    /// Asserts the promise, and gives the peak as a share of `maxmemory`.
    #[track_caller]
    pub fn finish(self) -> f64 {
        let (peak, used) = self.shares();
        print!("{}", self.log);
        assert!(peak <= 1.1 && used >= 0.95, "peak {peak:.3}, used {used:.3}");
        peak
    }
}

fn name(key: usize) -> String {
    format!("key:{key}")
}

/// Takes a request from each value in turn, so that their blocks lie among each other's.
fn interleaved(values: Vec<Vec<Words>>) -> Vec<Words> {
    let numbered = values.into_iter().flat_map(|requests| requests.into_iter().enumerate());
    let mut numbered: Vec<_> = numbered.collect();
    numbered.sort_by_key(|&(turn, _)| turn);
    numbered.into_iter().map(|(_, request)| request).collect()
}
