//! An engine in the test's own process, on a clock that the test moves.

mod replica;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};
use std::task::{Poll, Waker};

use ebbcache_protocol::quoting::split_words;
use ebbcache_protocol::{Frame, Reply, Resp};
use parking_lot::Mutex;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::clock::Clock;
use crate::config::Config;
use crate::dispatch::{
    Batch, Blocked, Engine, Flags, Grant, Host, Need, Registry, Session, Stop, Worker,
};
use crate::error::CommandError;
use crate::event::Event;
use crate::keyspace::{Keyspace, Maintenance, Observer, Routes};
use crate::slots::{Holdings, SlotSet};
use crate::stats::Count;
use replica::{Replica, for_each_request, line_of};

/// The time at which every test starts, in UNIX milliseconds; a whole minute.
pub const START_MS: u64 = 1_800_000_000_000;

static REGISTRY: LazyLock<Registry> = LazyLock::new(|| Registry::new(&[crate::command::FAMILIES]));

struct Recorder(Mutex<Vec<String>>, Arc<Engine>);

impl Observer for Recorder {
    fn key_event(&self, _database: usize, event: Event, key: &[u8]) {
        self.0.lock().push(format!("{} {}", event.name, key.escape_ascii()));
    }

    fn field_event(&self, _database: usize, event: Event, key: &[u8], fields: &[&[u8]]) {
        let (key, fields) = (key.escape_ascii(), fields.join(&b','));
        self.0.lock().push(format!("{} {key} {}", event.name, fields.escape_ascii()));
    }
}

impl Host for Recorder {
    fn ask_for(&self, need: Need, _may_wait: bool) -> Grant {
        match need {
            Need::Work(bytes) if self.1.keyspace.can_survive(bytes) => Grant::Given,
            Need::Work(_) | Need::Buffer(_) => Grant::Never,
        }
    }
}

/// One client of an engine.
pub struct TestCache {
    pub engine: Arc<Engine>,
    now_ms: Arc<AtomicU64>,
    config: Config,
    worker: Worker,
    maintenance: Maintenance,
    session: Session,
    host: Recorder,
    version: Resp,
    blocked: Option<Blocked>,
    /// Shared by all the clients; the last to go compares everything.
    replica: Option<Arc<Mutex<Replica>>>,
}

impl TestCache {
    pub fn new(version: Resp) -> Self {
        let mut cache = Self::without_replica(version);
        // So late that every deadline in a test has passed there.
        cache.replica = Some(Arc::new(Replica::of(&cache.engine, 2 * START_MS).into()));
        cache
    }

    /// For a test that changes keys behind the log's back, or counts the memory beside them.
    pub fn without_replica(version: Resp) -> Self {
        Self::on(version, |clock| Keyspace::new(1, 16, Config::default(), clock).sharing_eagerly())
    }

    /// With the shards, and the sharing of their locks, that a server of so many workers has.
    pub fn with_workers(workers: usize) -> Self {
        Self::on(Resp::V2, |clock| Keyspace::new(workers, 16, Config::default(), clock))
    }

    fn on(version: Resp, keyspace: impl FnOnce(Clock) -> Keyspace) -> Self {
        let now_ms = Arc::new(AtomicU64::new(START_MS));
        let engine = Engine::new(keyspace(Clock::Manual(Arc::clone(&now_ms))), &REGISTRY, 7);
        Self::client_of(engine, now_ms, Config::default(), version)
    }

    /// A cluster node.
    pub fn serving_every_slot() -> Self {
        let (now_ms, config) = (Arc::new(AtomicU64::new(START_MS)), Config::default());
        let keyspace = Keyspace::new(1, 1, config, Clock::Manual(now_ms.clone())).in_cluster(true);
        let ownership = keyspace.ownership().expect("it is in a cluster");
        let (served, refusal) = (SlotSet::all(), CommandError::NO_CLUSTER);
        ownership.set_holdings(Holdings { held: served.clone(), ..Holdings::default() });
        let (is_replica, paused, elsewhere) = Default::default();
        ownership.set_routes(Routes { served, is_replica, paused, elsewhere, refusal }, u64::MAX);
        Self::client_of(Engine::new(keyspace, &REGISTRY, 7), now_ms, config, Resp::V2)
    }

    fn client_of(
        engine: Arc<Engine>,
        now_ms: Arc<AtomicU64>,
        config: Config,
        version: Resp,
    ) -> Self {
        Self {
            worker: Worker::new(Arc::clone(&engine)),
            maintenance: Maintenance::new(0, 1, engine.keyspace.shard_count()),
            session: Session::new(Arc::clone(&engine)),
            host: Recorder(Mutex::default(), Arc::clone(&engine)),
            blocked: None,
            replica: None,
            engine,
            now_ms,
            config,
            version,
        }
    }

    /// Another client, with a worker of its own; it can be sent to another thread.
    pub fn connect(&self) -> Self {
        let (engine, now_ms) = (Arc::clone(&self.engine), Arc::clone(&self.now_ms));
        let client = Self::client_of(engine, now_ms, self.config, self.version);
        Self { replica: self.replica.clone(), ..client }
    }

    /// Makes this client's commands those of a primary.
    pub fn replay(&mut self) {
        self.session.replays = true;
    }

    /// What `work` adds to the log, a line for each command.
    pub fn effects_of(&mut self, work: impl FnOnce(&mut Self)) -> Vec<String> {
        let mut reader = self.engine.keyspace.log().reader(u64::MAX);
        work(self);
        let mut lines = Vec::new();
        let log = reader.read().expect("it may lag without limit");
        for_each_request(log, |words| lines.push(line_of(words)));
        lines
    }

    pub fn configure(&mut self, change: impl FnOnce(&mut Config)) {
        // The replica takes on the settings, some of which decide a value's bytes.
        if let Some(replica) = &self.replica {
            replica.lock().catch_up();
        }
        change(&mut self.config);
        self.engine.keyspace.configure(self.config);
    }

    /// The reply's bytes; none if the command blocked.
    pub fn run(&mut self, words: &[impl AsRef<[u8]>]) -> Vec<u8> {
        loop {
            match self.attempt(words) {
                Some(reply) => return reply,
                None => std::thread::yield_now(),
            }
        }
    }

    /// As `run`, but gives up a command that has to wait.
    pub fn try_run(&mut self, words: &[impl AsRef<[u8]>]) -> Option<Vec<u8>> {
        let reply = self.attempt(words);
        self.session.end_request();
        reply
    }

    fn attempt(&mut self, words: &[impl AsRef<[u8]>]) -> Option<Vec<u8>> {
        let words: Vec<&[u8]> = words.iter().map(AsRef::as_ref).collect();
        let batch = Batch { words: &words, ends: &[words.len()], reply_bytes_max: usize::MAX };
        let mut reply = Reply::taking_loans(self.version);
        let progress = self.worker.run(&mut self.session, &self.host, batch, &mut reply);
        self.blocked = self.session.take_blocked();
        if let Some(replica) = &self.replica {
            replica.lock().end_if_long();
        }
        (progress.stop != Stop::Retry).then(|| reply.pieces(0).collect::<Vec<_>>().concat())
    }

    #[track_caller]
    fn run_line(&mut self, line: &str) -> Vec<u8> {
        let words = split_words(line.as_bytes()).expect("the quotes are balanced");
        let (words, mut keys): (Vec<&[u8]>, _) = (words.iter().map(|it| &it[..]).collect(), vec![]);
        let reply = self.run(&words);
        // Another client might be in the middle of a command.
        if let Some(replica) = self.replica.as_mut().and_then(Arc::get_mut)
            && let Some(command) = REGISTRY.lookup(&words).filter(|it| it.is(Flags::WRITE))
        {
            command.for_each_key(&words, |key, _| keys.push(key));
            replica.get_mut().compare_small(self.session.database(), &keys);
        }
        reply
    }

    /// Runs a command written as in `redis-cli`, and parses its reply.
    pub fn ask(&mut self, line: &str) -> Frame {
        let reply = self.run_line(line);
        let (frame, len) = Frame::parse(&reply).expect("valid RESP").expect("a whole reply");
        assert_eq!(len, reply.len(), "{line} sent more than one reply");
        frame
    }

    #[track_caller]
    pub fn integer(&mut self, line: &str) -> i64 {
        match self.ask(line) {
            Frame::Integer(value) => value,
            other => panic!("{line} replied {other:?}"),
        }
    }

    /// Runs a command written as in `redis-cli`; `expected` is empty if it should block.
    #[track_caller]
    pub fn check(&mut self, line: &str, expected: &str) {
        let reply = self.run_line(line).escape_ascii().to_string();
        assert_eq!(reply, expected.as_bytes().escape_ascii().to_string(), "{line}");
    }

    /// The reply to the command that blocked, if it has been served.
    pub fn served(&mut self) -> Option<String> {
        let task = std::task::Context::from_waker(Waker::noop());
        let answer = self.blocked.as_ref()?.poll(&task, &mut self.session.logged_to);
        let Poll::Ready(reply) = answer else { return None };
        self.blocked = None;
        Some(String::from_utf8(reply).expect("tests block on text"))
    }

    /// Ends the wait as its timer would, and says whether it was still waiting.
    pub fn time_out(&self) -> bool {
        self.blocked.as_ref().is_some_and(|blocked| blocked.waiter().time_out())
    }

    pub fn advance_ms(&self, ms: u64) {
        self.now_ms.fetch_add(ms, Ordering::Relaxed);
    }

    /// Runs housekeeping until it has nothing left to do.
    pub fn maintain(&mut self) {
        while self.worker.compress(&self.host).is_zero() {}
        while self.worker.maintain(&mut self.maintenance, &self.host).is_zero() {}
    }

    /// The events since the last call, as `name key`, of the classes in `Config::events`.
    pub fn events(&mut self) -> Vec<String> {
        std::mem::take(&mut self.host.0.lock())
    }

    pub fn count(&self, count: Count) -> u64 {
        self.engine.totals().get(count)
    }

    pub fn validate(&self) {
        self.engine.keyspace.validate();
    }
}

/// Bytes that do not compress.
pub fn noise(len: usize) -> Vec<u8> {
    SmallRng::seed_from_u64(len as u64).random_iter().take(len).collect()
}

/// Values like an application's: the same fields in each, with a few words of a vocabulary.
pub struct Documents {
    words: Vec<String>,
    rng: SmallRng,
}

impl Documents {
    /// Kinds share no word.
    pub fn new(kind: u64) -> Self {
        let mut rng = SmallRng::seed_from_u64(kind);
        let word = |_| (0..12).map(|_| rng.random_range('a'..='z')).collect();
        Self { words: (0..80).map(word).collect(), rng }
    }

    pub fn next(&mut self, len: usize) -> Vec<u8> {
        let (mut document, mut names) = (String::new(), self.words.iter().cycle());
        while document.len() < len {
            let (name, word) = (names.next().unwrap(), &self.words[self.rng.random_range(0..16)]);
            document += &format!("\"{name}\": \"{word}\", ");
        }
        document.truncate(len);
        document.into()
    }
}
