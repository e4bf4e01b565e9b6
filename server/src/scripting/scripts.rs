//! The scripts that the server knows, and those that are keeping it busy.
//!
//! Workers keep their own compiled copies, so running a known script takes no lock here. Scripts
//! from `SCRIPT LOAD` stay until a flush; of those from `EVAL`, the least recently used make way.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, AtomicUsize};

use dashmap::DashMap;
use ebbcache_engine::error::{CommandError, Result};
use parking_lot::Mutex;

use crate::server::Server;

const EVICTABLE_MAX: usize = 500;
/// About what a script's entries in the registry take.
const OVERHEAD_BYTES: usize = 200;

/// SHA-1 in lower-case hexadecimal.
pub type Digest = [u8; 40];

/// The flags of a `#!lua` line.
#[derive(Clone, Copy, Debug, Default)]
pub struct Shebang {
    pub no_writes: bool,
    pub allow_oom: bool,
    pub no_cluster: bool,
    pub allow_cross_slot_keys: bool,
}

/// What is certain from a script's text.
#[derive(Clone, Copy, Debug, Default)]
pub struct Proven {
    /// It touches only the keys in `KEYS`.
    pub is_confined: bool,
    /// It leaves `KEYS` and `ARGV` as it finds them.
    pub only_reads_lists: bool,
}

pub struct Script {
    pub digest: Digest,
    pub source: Arc<[u8]>,
    pub shebang: Option<Shebang>,
    pub proven: Proven,
    /// Evicted or flushed.
    is_gone: AtomicBool,
    last_used: AtomicU64,
}

impl Script {
    pub fn new(digest: Digest, source: &[u8], shebang: Option<Shebang>, proven: Proven) -> Self {
        let (is_gone, last_used) = Default::default();
        Self { digest, source: source.into(), shebang, proven, is_gone, last_used }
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
    busy: Mutex<Vec<Arc<AtomicU8>>>,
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
        let evictable_bytes: usize = evictable.iter().map(|script| script.bytes()).sum();
        let fits = self.bytes() - evictable_bytes + script.bytes() <= bytes_max;
        script.is_gone.store(!fits, Relaxed);
        if !fits {
            return script;
        }
        while self.bytes() + script.bytes() > bytes_max
            || (!stays && evictable.len() >= EVICTABLE_MAX)
        {
            self.evict_one(&mut evictable);
        }
        script.last_used.store(self.clock.fetch_add(2, Relaxed) + 2, Relaxed);
        self.bytes.fetch_add(script.bytes(), Relaxed);
        self.known.insert(script.digest, Arc::clone(&script));
        evictable.extend((!stays).then(|| Arc::clone(&script)));
        script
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
    }

    /// Kills each busy script that has not written. Fails if there is none.
    pub fn kill(&self) -> Result {
        let busy = self.busy.lock();
        if busy.is_empty() {
            return Err(CommandError::new("NOTBUSY No scripts in execution right now."));
        }
        if busy.iter().filter(|fate| settle(fate, KILLED)).count() == 0 {
            return Err(CommandError::new(
                "UNKILLABLE Sorry the script already executed write commands against the dataset. \
                 You can either wait the script termination or kill the server in a hard way \
                 using the SHUTDOWN NOSAVE command.",
            ));
        }
        Ok(())
    }
}

/// A busy script's fate. One compare-and-swap decides between its first write and a kill.
const OPEN: u8 = 0;
const WROTE: u8 = 1;
const KILLED: u8 = 2;

fn settle(fate: &AtomicU8, wanted: u8) -> bool {
    fate.compare_exchange(OPEN, wanted, Relaxed, Relaxed).err().is_none_or(|it| it == wanted)
}

/// While one of these exists, clients get `BUSY`, and `SCRIPT KILL` can reach its script.
pub struct Busy {
    server: &'static Server,
    fate: Arc<AtomicU8>,
}

impl Busy {
    pub fn begin(server: &'static Server, has_written: bool) -> Self {
        let fate = Arc::new(AtomicU8::new(if has_written { WROTE } else { OPEN }));
        server.scripts.busy.lock().push(Arc::clone(&fate));
        server.busy_scripts.fetch_add(1, Relaxed);
        Self { server, fate }
    }

    pub fn is_killed(&self) -> bool {
        self.fate.load(Relaxed) == KILLED
    }

    /// False if the script has been killed; otherwise it no longer can be.
    pub fn may_write(&self) -> bool {
        settle(&self.fate, WROTE)
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.server.busy_scripts.fetch_sub(1, Relaxed);
        self.server.scripts.busy.lock().retain(|fate| !Arc::ptr_eq(fate, &self.fate));
    }
}
