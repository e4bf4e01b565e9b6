//! The engine's throughput on one thread and on two: batches of uniform keys through the dispatcher,
//! with no sockets and no parsing. Two engines that share nothing show what the machine allows.
//! Prints a Markdown table.

use std::sync::{Arc, Barrier, LazyLock};
use std::thread;
use std::time::{Duration, Instant};

use ebbcache_engine::clock::Clock;
use ebbcache_engine::command::FAMILIES;
use ebbcache_engine::config::Config;
use ebbcache_engine::dispatch::{Batch, Engine, Host, Registry, Session, Stop, Worker};
use ebbcache_engine::keyspace::{Keyspace, Observer};
use ebbcache_engine::stats::Count;
use ebbcache_protocol::{Reply, Resp};
use rand::seq::SliceRandom;

const KEYS: usize = 2_000_000;
const KEY_BYTES: usize = 14;
const VALUE: &[u8] = &[b'v'; 32];
const DEPTH: usize = 64;
const ROUND: Duration = Duration::from_millis(300);
const ROUNDS: usize = 5;

#[derive(Clone, Copy)]
struct Workload {
    /// How many of the keys it uses.
    keys: usize,
    /// How many commands of each batch are a `SET`.
    sets: usize,
}

const WORKLOADS: [(&str, Workload); 5] = [
    ("engine/get", Workload { keys: KEYS, sets: 0 }),
    ("engine/get-40k-keys", Workload { keys: 40_000, sets: 0 }),
    ("engine/get-one-key", Workload { keys: 1, sets: 0 }),
    ("engine/get-set", Workload { keys: KEYS, sets: DEPTH / 2 }),
    ("engine/get-set-one-in-16", Workload { keys: KEYS, sets: DEPTH / 16 }),
];

static REGISTRY: LazyLock<Registry> = LazyLock::new(|| Registry::new(&[FAMILIES]));

type Key = [u8; KEY_BYTES];

struct NoHost;

impl Observer for NoHost {}

impl Host for NoHost {}

/// A worker with one client, on cache lines of its own.
#[repr(align(128))]
struct Caller {
    worker: Worker,
    session: Session,
    reply: Reply,
    /// The workload's keys, in an order of its own.
    keys: Vec<Key>,
    next: usize,
}

impl Caller {
    fn new(engine: &Arc<Engine>) -> Self {
        let (worker, session) = (Worker::new(Arc::clone(engine)), Session::new(Arc::clone(engine)));
        Self { worker, session, reply: Reply::new(Resp::V2), keys: Vec::new(), next: 0 }
    }

    fn use_keys(&mut self, count: usize) {
        let key = |index| format!("key:{index:010}").into_bytes().try_into().expect("14 bytes");
        self.keys = (0..count).map(key).cycle().take(count.next_multiple_of(DEPTH)).collect();
        self.keys.shuffle(&mut rand::rng());
        self.next = 0;
    }

    fn run_batch(&mut self, sets: usize) {
        let (mut words, mut ends, mut end) = ([&[][..]; 3 * DEPTH], [0; DEPTH], 0);
        for (index, key) in self.keys[self.next..][..DEPTH].iter().enumerate() {
            let is_set = index * sets % DEPTH < sets;
            let request: [&[u8]; 3] = [if is_set { b"SET" } else { b"GET" }, key, VALUE];
            words[end..][..3].copy_from_slice(&request);
            end += 2 + usize::from(is_set);
            ends[index] = end;
        }
        self.next = (self.next + DEPTH) % self.keys.len();
        self.reply.clear();
        let (mut words, mut ends) = (&words[..end], &mut ends[..]);
        while !ends.is_empty() {
            let batch = Batch { words, ends, reply_bytes_max: usize::MAX };
            let progress = self.worker.run(&mut self.session, &NoHost, batch, &mut self.reply);
            let used = ends[..progress.done].last().copied().unwrap_or(0);
            (words, ends) = (&words[used..], &mut ends[progress.done..]);
            ends.iter_mut().for_each(|end| *end -= used);
            if progress.stop == Stop::Retry {
                thread::yield_now();
            }
        }
        let expected =
            sets * "+OK\r\n".len() + (DEPTH - sets) * ("$32\r\n\r\n".len() + VALUE.len());
        assert_eq!(self.reply.len(), expected, "every GET hits and every SET succeeds");
    }

    fn run_round(&mut self, sets: usize) -> usize {
        const BATCHES_PER_CLOCK_READ: usize = 16;
        let (started, mut commands) = (Instant::now(), 0);
        while started.elapsed() < ROUND {
            (0..BATCHES_PER_CLOCK_READ).for_each(|_| self.run_batch(sets));
            commands += BATCHES_PER_CLOCK_READ * DEPTH;
        }
        commands
    }
}

/// A full engine, with the shards that a server of this many workers has.
struct Team {
    engine: Arc<Engine>,
    callers: Vec<Caller>,
}

#[derive(Clone, Copy, Default)]
struct Round {
    per_second: f64,
    lock_waits_per_thousand: f64,
    /// The share of commands that took no lock.
    shared: f64,
}

impl Team {
    fn new(threads: usize) -> Self {
        let keyspace = Keyspace::new(threads, 16, Config::default(), Clock::system());
        let engine = Engine::new(keyspace, &REGISTRY, rand::random());
        let mut filler = Caller::new(&engine);
        filler.use_keys(KEYS);
        (0..KEYS / DEPTH).for_each(|_| filler.run_batch(DEPTH));
        Self { callers: (0..threads).map(|_| Caller::new(&engine)).collect(), engine }
    }

    fn apart() -> Self {
        let mut team = Self::new(1);
        team.callers.extend(Self::new(1).callers);
        team
    }

    fn run_round(&mut self, sets: usize) -> Round {
        let (before, start_line) = (self.engine.totals(), &Barrier::new(self.callers.len()));
        let started = Instant::now();
        let commands: usize = thread::scope(|scope| {
            let threads: Vec<_> = (self.callers.iter_mut())
                .map(|caller| {
                    scope.spawn(move || {
                        start_line.wait();
                        caller.run_round(sets)
                    })
                })
                .collect();
            threads.into_iter().map(|thread| thread.join().expect("no panic")).sum()
        });
        let after = self.engine.totals();
        let per_command = |count| (after.get(count) - before.get(count)) as f64 / commands as f64;
        Round {
            per_second: commands as f64 / started.elapsed().as_secs_f64(),
            lock_waits_per_thousand: per_command(Count::LockWaits) * 1e3,
            shared: per_command(Count::SharedReads),
        }
    }
}

fn main() {
    // `cargo test --all-targets` starts benchmarks too.
    if cfg!(debug_assertions) {
        return eprintln!("An unoptimized build measures nothing: use `cargo bench`.");
    }
    let filter = std::env::args().skip(1).find(|it| !it.starts_with('-')).unwrap_or_default();
    let is_chosen = |(name, _): &(&str, _)| name.contains(&filter);
    let mut teams = [Team::new(1), Team::new(2), Team::apart()];
    println!(
        "| | One thread | Two threads | Gain | Lock waits per 1000 | Without a lock | Gain of two engines |\n|---|--:|--:|--:|--:|--:|--:|"
    );
    for (name, Workload { keys, sets }) in WORKLOADS.into_iter().filter(is_chosen) {
        teams.iter_mut().flat_map(|team| &mut team.callers).for_each(|it| it.use_keys(keys));
        let mut bests = [Round::default(); 3];
        for _ in 0..ROUNDS {
            for (team, best) in teams.iter_mut().zip(&mut bests) {
                let round = team.run_round(sets);
                if round.per_second > best.per_second {
                    *best = round;
                }
            }
        }
        let [one, two, apart] = bests.map(|best| best.per_second / 1e6);
        let (gain, waits, most) = (two / one, bests[1].lock_waits_per_thousand, apart / one);
        let shared = 100.0 * bests[1].shared;
        println!(
            "| {name} | {one:.2}M/s | {two:.2}M/s | {gain:.2}x | {waits:.2} | {shared:.2}% | {most:.2}x |"
        );
    }
}
