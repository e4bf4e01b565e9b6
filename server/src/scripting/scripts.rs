//! The scripts that the server knows.
//!
//! Workers keep their own compiled copies, so running a known script takes no lock here. Scripts
//! from `SCRIPT LOAD` stay until a flush; of those from `EVAL`, the least recently used make way.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use dashmap::DashMap;
use parking_lot::Mutex;

use super::facts::Facts;

const EVICTABLE_MAX: usize = 500;
/// About what a script's entries in the registry take.
const OVERHEAD_BYTES: usize = 200;

/// SHA-1 in lower-case hexadecimal.
pub type Digest = [u8; 40];

pub fn digest_of(bytes: &[u8]) -> Digest {
    let (hash, mut digest) = (sha1_smol::Sha1::from(bytes).digest().bytes(), [0; _]);
    hex::encode_to_slice(hash, &mut digest).expect("a digest has two digits for each byte");
    digest
}

/// Takes either letter case.
#[inline]
pub fn parse_digest(text: &[u8]) -> Option<Digest> {
    let mut digest = Digest::try_from(text).ok()?;
    digest.make_ascii_lowercase();
    Some(digest)
}

pub struct Script {
    pub digest: Digest,
    pub source: Arc<[u8]>,
    pub facts: Facts,
    /// Evicted or flushed.
    is_gone: AtomicBool,
    last_used: AtomicU64,
}

impl Script {
    pub fn new(digest: Digest, source: &[u8], facts: Facts) -> Self {
        let (is_gone, last_used) = Default::default();
        Self { digest, source: source.into(), facts, is_gone, last_used }
    }

    #[inline]
    pub fn is_gone(&self) -> bool {
        self.is_gone.load(Relaxed)
    }

    pub fn bytes(&self) -> usize {
        self.source.len() + OVERHEAD_BYTES
    }
}

#[derive(Default)]
pub struct Scripts {
    known: DashMap<Digest, Arc<Script>, ahash::RandomState>,
    /// Its lock is held for every change to `known`.
    evictable: Mutex<Vec<Arc<Script>>>,
    bytes: AtomicUsize,
    /// Moves only when a script is added, so that using one seldom writes to shared memory.
    clock: AtomicU64,
    evicted: AtomicU64,
    flushes: AtomicU64,
}

impl Scripts {
    pub fn get(&self, digest: &Digest) -> Option<Arc<Script>> {
        self.known.get(digest).map(|script| Arc::clone(&script))
    }

    pub fn count(&self) -> usize {
        self.known.len()
    }

    pub fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    pub fn evicted(&self) -> u64 {
        self.evicted.load(Relaxed)
    }

    #[inline]
    pub fn flushes(&self) -> u64 {
        self.flushes.load(Relaxed)
    }

    #[inline]
    pub fn touch(&self, script: &Script) {
        let now = self.clock.load(Relaxed) + 1;
        if script.last_used.load(Relaxed) != now {
            script.last_used.store(now, Relaxed);
        }
    }

    /// Lists a script, within `bytes_max` for all of them, and gives the one that is listed.
    /// If it cannot fit, it is given back as gone: it can still be run once.
    pub fn add(&self, script: Arc<Script>, stays: bool, bytes_max: usize) -> Arc<Script> {
        let mut evictable = self.evictable.lock();
        if let Some(listed) = self.get(&script.digest) {
            evictable.retain(|other| !(stays && Arc::ptr_eq(other, &listed)));
            return listed;
        }
        let rest = bytes_max.checked_sub(script.bytes());
        let fits = rest.is_some_and(|rest| self.evict_down_to(rest, &mut evictable));
        script.is_gone.store(!fits, Relaxed);
        if !fits {
            return script;
        }
        if !stays && evictable.len() >= EVICTABLE_MAX {
            self.evict_one(&mut evictable);
        }
        script.last_used.store(self.clock.fetch_add(2, Relaxed) + 2, Relaxed);
        self.bytes.fetch_add(script.bytes(), Relaxed);
        self.known.insert(script.digest, Arc::clone(&script));
        evictable.extend((!stays).then(|| Arc::clone(&script)));
        script
    }

    /// Evicts until the scripts take at most `bytes_max`, unless they cannot be made to.
    pub fn shrink_to(&self, bytes_max: usize) -> bool {
        self.evict_down_to(bytes_max, &mut self.evictable.lock())
    }

    fn evict_down_to(&self, bytes_max: usize, evictable: &mut Vec<Arc<Script>>) -> bool {
        let evictable_bytes: usize = evictable.iter().map(|script| script.bytes()).sum();
        let is_possible = self.bytes() - evictable_bytes <= bytes_max;
        while is_possible && self.bytes() > bytes_max {
            self.evict_one(evictable);
        }
        is_possible
    }

    fn evict_one(&self, evictable: &mut Vec<Arc<Script>>) {
        let oldest = (0..evictable.len()).min_by_key(|at| evictable[*at].last_used.load(Relaxed));
        let script = evictable.remove(oldest.expect("evicting them all would be enough"));
        script.is_gone.store(true, Relaxed);
        self.known.remove(&script.digest);
        self.bytes.fetch_sub(script.bytes(), Relaxed);
        self.evicted.fetch_add(1, Relaxed);
    }

    pub fn flush(&self) {
        let mut evictable = self.evictable.lock();
        evictable.clear();
        self.known.iter().for_each(|script| script.is_gone.store(true, Relaxed));
        self.known.clear();
        self.known.shrink_to_fit();
        self.bytes.store(0, Relaxed);
        self.flushes.fetch_add(1, Relaxed);
    }
}
