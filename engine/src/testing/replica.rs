//! Replays a test's log of effects into a second cache, with another clock and seed, and compares
//! the two. So a command that is recorded wrongly fails its own test.

use std::collections::BTreeMap;
use std::sync::Arc;

use ebbcache_protocol::{Limits, Parsed, Reply, RequestParser};

use crate::clock::Clock;
use crate::config::Config;
use crate::dispatch::{Batch, Engine, Host, Session, Worker};
use crate::keyspace::{Driver, Keyspace, Lookup, Observer, Reader, ShardSet, Ticket, Wanted};
use crate::rdb::testing::Contents;

/// The check ends here, so that tests which write a great deal stay quick.
const LOG_BYTES_MAX: u64 = 1 << 20;
/// Larger values are compared only at the end.
const COMPARED_AT_ONCE_BYTES_MAX: usize = 2 << 10;

struct Silent;

impl Observer for Silent {}

impl Host for Silent {}

type Stored = Option<(Option<u64>, Contents)>;

pub struct Replica {
    /// `None` once the check has ended.
    reader: Option<Reader>,
    engines: [Arc<Engine>; 2],
    workers: [Worker; 2],
    session: Session,
}

impl Replica {
    /// `now_ms` should be far from the primary's time.
    pub fn of(primary: &Arc<Engine>, now_ms: u64) -> Self {
        let clock = Clock::Manual(Arc::new(now_ms.into()));
        let keyspace =
            Keyspace::new(2, primary.keyspace.database_count(), Config::default(), clock);
        keyspace.hold_removals(true);
        let engines = [Arc::clone(primary), Engine::new(keyspace, primary.registry, 11)];
        let mut session = Session::new(Arc::clone(&engines[1]));
        session.replays = true;
        let workers = engines.clone().map(Worker::new);
        Self { reader: Some(primary.keyspace.log().reader(u64::MAX)), engines, workers, session }
    }

    pub fn end_if_long(&mut self) {
        self.reader.take_if(|_| self.engines[0].keyspace.log().end().offset > LOG_BYTES_MAX);
    }

    /// Applies what is new. False if the check has ended.
    pub fn catch_up(&mut self) -> bool {
        let Some(reader) = &mut self.reader else { return false };
        let mut log = Vec::new();
        while let bytes @ [_, ..] = reader.read().expect("it may lag without limit") {
            log.extend_from_slice(bytes);
        }
        let config = Config { maxmemory: 0, ..self.engines[0].keyspace.config() };
        self.engines[1].keyspace.configure(config);
        for_each_request(&log, |words| {
            let batch = Batch { words, ends: &[words.len()], reply_bytes_max: usize::MAX };
            let mut reply = Reply::default();
            while self.workers[1].run(&mut self.session, &Silent, batch, &mut reply).done == 0 {}
            let is_error = reply.as_bytes().starts_with(b"-");
            assert!(!is_error, "{} gave {}", line_of(words), reply.as_bytes().escape_ascii());
        });
        true
    }

    /// Nothing may be running on the primary.
    #[track_caller]
    pub fn compare_small(&mut self, database: usize, keys: &[&[u8]]) {
        if !self.catch_up() {
            return;
        }
        for key in keys {
            let mut drivers = self.workers.each_mut().map(|worker| hold_all(worker, database));
            let size = drivers[0].entry(key, Lookup::empty()).map_or(0, |entry| entry.bytes());
            if size <= COMPARED_AT_ONCE_BYTES_MAX {
                let [original, copy] = drivers.each_mut().map(|driver| stored(driver, key));
                assert_eq!(copy, original, "the replica's {} differs", key.escape_ascii());
            }
        }
    }

    fn compare_all(&mut self) {
        for database in 0..self.engines[0].keyspace.database_count() {
            let [original, copy] = self.workers.each_mut().map(|worker| {
                let (mut driver, mut keys) = (hold_all(worker, database), Vec::new());
                driver.scan(0, usize::MAX, |entry| keys.push(entry.key().to_vec()));
                let named =
                    |key: Vec<u8>| (key.escape_ascii().to_string(), stored(&mut driver, &key));
                keys.into_iter().map(named).collect::<BTreeMap<_, _>>()
            });
            for key in original.keys().chain(copy.keys()) {
                assert_eq!(copy.get(key), original.get(key), "the replica's {key} differs");
            }
        }
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        if !std::thread::panicking() && self.catch_up() {
            self.compare_all();
        }
    }
}

/// An accessor that sees expired keys too, and changes nothing.
fn hold_all(worker: &mut Worker, database: usize) -> Driver<'_> {
    let mut driver = worker.driver(&Silent);
    let shards = ShardSet::all(driver.keyspace().shard_count());
    let is_held = driver.lock(&Wanted::from(shards), false, &mut Ticket::default());
    assert!(is_held, "a shard was left locked");
    driver.set_replaying(true);
    driver.select(database);
    driver
}

fn stored(driver: &mut Driver, key: &[u8]) -> Stored {
    let entry = driver.entry(key, Lookup::empty())?;
    // A compressed string shows as packed at any length, which no stored value may be.
    let mut contents = Contents::of(entry.to_value().view());
    if let Contents::Stream { local, .. } = &mut contents {
        local.clear();
    }
    Some((entry.deadline(), contents))
}

pub fn for_each_request(mut log: &[u8], mut visit: impl FnMut(&[&[u8]])) {
    let mut parser = RequestParser::default();
    while !log.is_empty() {
        let mut words = Vec::new();
        match parser.parse(log, &Limits::default(), &mut words) {
            Ok(Parsed::Complete { consumed }) => log = &log[consumed..],
            other => panic!("the log holds {other:?}"),
        }
        visit(&words);
    }
}

pub fn line_of(words: &[&[u8]]) -> String {
    words.join(&b' ').escape_ascii().to_string()
}
