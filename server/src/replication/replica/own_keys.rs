//! The keys that clients have written on a writable replica.
//!
//! A replica leaves expiry to its primary, which knows nothing of these. So they are looked at in
//! turn, and each is forgotten once it has expired or turns out to have no deadline.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ebbcache_engine::dispatch::{Call, Engine, Worker};
use ebbcache_engine::keyspace::Observer;
use indexmap::IndexSet;
use parking_lot::Mutex;

const PERIOD: Duration = Duration::from_millis(100);
/// Looked at between two turns of the thread's other work.
const STEP_KEYS: usize = 1000;
/// Each round goes on while over this fraction of a step's keys could be forgotten.
const YIELD_DIVISOR: usize = 10;

/// A database and a name.
type Key = (usize, Box<[u8]>);

#[derive(Default)]
pub struct OwnKeys {
    keys: Mutex<IndexSet<Key, ahash::RandomState>>,
    has_had_writes: AtomicBool,
}

impl OwnKeys {
    /// Follows a write, while its shards are held.
    #[cold]
    pub fn note(&self, call: &Call, database: usize) {
        self.has_had_writes.store(true, Relaxed);
        let mut keys = self.keys.lock();
        call.command.for_each_key(call.request, |key, _| _ = keys.insert((database, key.into())));
    }

    /// Such writes are not in the log, and so not in the append-only file's increment.
    pub fn has_had_writes(&self) -> bool {
        self.has_had_writes.load(Relaxed)
    }

    pub(super) fn clear(&self) {
        self.has_had_writes.store(false, Relaxed);
        *self.keys.lock() = IndexSet::default();
    }

    /// Runs for ever.
    pub async fn expire(&self, engine: &Arc<Engine>, observer: &dyn Observer) {
        let (mut worker, mut next) = (None, 0);
        loop {
            let forgotten = self.step(&mut next, |database, key| {
                let worker = worker.get_or_insert_with(|| Worker::new(Arc::clone(engine)));
                worker.expire_own_key(observer, database, key)
            });
            let is_behind = forgotten > STEP_KEYS / YIELD_DIVISOR;
            tokio::time::sleep(if is_behind { Duration::ZERO } else { PERIOD }).await;
        }
    }

    /// Looks at some keys from `next` on, and says how many it has forgotten.
    fn step(&self, next: &mut usize, mut is_kept: impl FnMut(usize, &[u8]) -> bool) -> usize {
        let mut keys = self.keys.lock();
        let before = keys.len();
        for _ in 0..before.min(STEP_KEYS) {
            *next %= keys.len();
            let (database, key) = &keys[*next];
            match is_kept(*database, key) {
                true => *next += 1,
                false => _ = keys.swap_remove_index(*next),
            }
        }
        before - keys.len()
    }
}
