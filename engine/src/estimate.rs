//! Estimates the memory of a data set by storing a sample of it in a keyspace of its own, and
//! compressing that as a server would. So there is no model of memory to keep up to date.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use ahash::AHashMap;
use ebbcache_protocol::Frame;

use crate::clock::Clock;
use crate::command::FAMILIES;
use crate::command::prelude::*;
use crate::config::Config;
use crate::dispatch::{Batch, Engine, Host, Registry, Session, Worker};
use crate::keyspace::{Keyspace, Observer};

/// Longer than a value stays plain while there is memory to spare.
const IDLE: Duration = Duration::from_secs(24 * 3600);
/// One to compress, and more for the dictionaries that it trains on the way.
const ROUNDS: usize = 4;

/// No client may have this figure.
fn stored_bytes(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    reply.count(cx.entry(args.bytes()?, Lookup::empty()).map_or(0, |entry| entry.stored_bytes()));
    Ok(())
}

static REGISTRY: LazyLock<Registry> = LazyLock::new(|| {
    const OWN: &[Command] =
        &[Command::read("stored-bytes", stored_bytes).arity(Exactly(2)).key(Access::INSPECT)];
    Registry::new(&[FAMILIES, &[Family { group: Group::Generic, commands: OWN }]])
});

struct NoClient;

impl Observer for NoClient {}
impl Host for NoClient {}

/// What a sampled key is made from.
pub enum Contents {
    /// What `DUMP` gave.
    Payload(Vec<u8>),
    /// Requests that build a `fraction` of a value that is too large to be read whole.
    Excerpt { requests: Vec<Vec<Vec<u8>>>, fraction: f64 },
}

pub struct SampledKey {
    pub name: Vec<u8>,
    pub contents: Contents,
    pub has_ttl: bool,
    /// The keys of the data set that it stands for.
    pub weight: f64,
}

/// Each is what `used_memory` would be.
#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    pub plain_bytes: usize,
    /// With every value compressed that can be. Those known by an excerpt count as plain.
    pub compressed_bytes: usize,
}

struct Stored {
    name: Vec<u8>,
    database: usize,
    weight: f64,
    /// The size of the whole value, if this is an excerpt.
    whole_bytes: Option<f64>,
}

pub struct Estimator {
    engine: Arc<Engine>,
    worker: Worker,
    session: Session,
    empty_bytes: usize,
    keys: Vec<Stored>,
    /// Keys of one name, from several databases, must be kept apart.
    namesakes: AHashMap<Vec<u8>, usize>,
}

impl Estimator {
    pub fn new(config: Config) -> Self {
        // Under a clock that stands still nothing expires, and compression is not paced.
        let clock = Clock::Manual(Arc::new(Clock::system().now_ms().into()));
        let keyspace = Keyspace::new(1, usize::MAX, Config { maxmemory: 0, ..config }, clock);
        let engine = Engine::new(keyspace, &REGISTRY, 0);
        Self {
            worker: Worker::new(Arc::clone(&engine)),
            session: Session::new(Arc::clone(&engine)),
            empty_bytes: engine.keyspace.used_memory(),
            engine,
            keys: Vec::new(),
            namesakes: AHashMap::new(),
        }
    }

    /// Fails with the error that a server would give.
    pub fn add(&mut self, key: SampledKey) -> Result<(), String> {
        let SampledKey { name, contents, has_ttl, weight } = key;
        let database = *self.namesakes.entry(name.clone()).and_modify(|it| *it += 1).or_default();
        self.select(database);
        let ttl = if has_ttl { IDLE.as_millis() } else { 0 }.to_string();
        let whole_bytes = match contents {
            Contents::Payload(payload) => {
                let idle = IDLE.as_secs().to_string();
                self.run(&[
                    b"RESTORE",
                    &name,
                    ttl.as_bytes(),
                    &payload,
                    b"IDLETIME",
                    idle.as_bytes(),
                ])?;
                None
            }
            Contents::Excerpt { requests, fraction } => {
                for request in requests {
                    self.run(&request.iter().map(Vec::as_slice).collect::<Vec<_>>())?;
                }
                Some(self.stored_bytes(&name) / fraction)
            }
        };
        self.keys.push(Stored { name, database, weight, whole_bytes });
        Ok(())
    }

    /// Every weight is multiplied by `scale`.
    pub fn finish(mut self, scale: f64) -> Estimate {
        self.keys.iter_mut().for_each(|key| key.weight *= scale);
        let plain_bytes = self.extrapolate();
        // The size of a dictionary follows the limit.
        let maxmemory = plain_bytes.max(2 * self.engine.keyspace.used_memory());
        self.engine.keyspace.configure(Config { maxmemory, ..self.engine.keyspace.config() });
        (0..ROUNDS).for_each(|_| _ = self.worker.compress(&NoClient));
        Estimate { plain_bytes, compressed_bytes: self.extrapolate().min(plain_bytes) }
    }

    /// Records and values grow by each key's weight, and the indexes by the mean weight.
    fn extrapolate(&mut self) -> usize {
        let (keys, mut sampled, mut whole) = (std::mem::take(&mut self.keys), 0.0, 0.0);
        for key in &keys {
            self.select(key.database);
            let bytes = self.stored_bytes(&key.name);
            (sampled, whole) =
                (sampled + bytes, whole + key.weight * key.whole_bytes.unwrap_or(bytes));
        }
        let mean_weight = keys.iter().map(|key| key.weight).sum::<f64>() / keys.len().max(1) as f64;
        self.keys = keys;
        let keyspace = &self.engine.keyspace;
        let index: usize = keyspace.census().shards.iter().map(|shard| shard.index_bytes).sum();
        let fixed = self.empty_bytes + keyspace.compression_figures().overhead_bytes;
        let charged = keyspace.used_memory().saturating_sub(fixed + index);
        fixed
            + (index as f64 * mean_weight + charged as f64 * whole / f64::max(sampled, 1.0))
                as usize
    }

    fn select(&mut self, database: usize) {
        self.run(&[b"SELECT", database.to_string().as_bytes()]).expect("every number is allowed");
    }

    fn stored_bytes(&mut self, name: &[u8]) -> f64 {
        match self.run(&[b"STORED-BYTES", name]) {
            Ok(Frame::Integer(bytes)) => bytes as f64,
            other => unreachable!("{other:?}"),
        }
    }

    fn run(&mut self, words: &[&[u8]]) -> Result<Frame, String> {
        let batch = Batch { words, ends: &[words.len()], reply_bytes_max: usize::MAX };
        let mut reply = Reply::default();
        while self.worker.run(&mut self.session, &NoClient, batch, &mut reply).done == 0 {}
        match Frame::parse(reply.as_bytes()).ok().flatten().expect("a whole reply").0 {
            Frame::Error(error) => Err(error),
            frame => Ok(frame),
        }
    }
}
