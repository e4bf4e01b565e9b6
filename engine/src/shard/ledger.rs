//! Counts the memory that is kept for a snapshot alone.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};

/// Copying this much takes about 0.1 ms. A larger value is *huge*, and is never copied whole.
const COPY_IN_PASSING_MAX: usize = 1 << 20;

#[derive(Default)]
pub struct Ledger {
    /// Copies that writes have made and that the snapshot has yet to write.
    backlog: Arc<AtomicUsize>,
    /// Past this backlog the snapshot is abandoned. Only those who cannot wait take it so far.
    backlog_max: AtomicUsize,
    /// Likewise the copies of huge values' members. Those are retained too, so `maxmemory` holds
    /// them in check, and they cost no snapshot.
    trails: Arc<AtomicUsize>,
    pub copy_in_passing_max: AtomicUsize,
    /// The budget's count of what is gone from the keyspace but still resident.
    awaiting_free: Arc<AtomicUsize>,
    abandoned: AtomicBool,
}

/// Bytes that count until this is dropped.
pub struct Charge(Arc<AtomicUsize>, usize);

impl Charge {
    fn new(total: &Arc<AtomicUsize>, bytes: usize) -> Self {
        total.fetch_add(bytes, Relaxed);
        Self(Arc::clone(total), bytes)
    }

    pub fn bytes(&self) -> usize {
        self.1
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Relaxed);
    }
}

impl Ledger {
    pub fn new(awaiting_free: Arc<AtomicUsize>) -> Self {
        Self { awaiting_free, copy_in_passing_max: COPY_IN_PASSING_MAX.into(), ..Self::default() }
    }

    pub fn is_huge(&self, bytes: usize) -> bool {
        bytes > self.copy_in_passing_max.load(Relaxed)
    }

    pub fn open(&self, backlog_max: usize) {
        self.backlog_max.store(backlog_max, Relaxed);
        self.abandoned.store(false, SeqCst);
    }

    pub fn backlog(&self) -> usize {
        self.backlog.load(Relaxed) + self.trails.load(Relaxed)
    }

    pub fn add_to_backlog(&self, bytes: usize) -> Charge {
        if self.backlog.load(Relaxed) > self.backlog_max.load(Relaxed) {
            self.abandon();
        }
        Charge::new(&self.backlog, bytes)
    }

    pub fn add_to_trails(&self, bytes: usize) -> Charge {
        Charge::new(&self.trails, bytes)
    }

    /// For a whole database or a huge value. Writers wait for it only if `maxmemory` says so.
    pub fn retain(&self, bytes: usize) -> Charge {
        Charge::new(&self.awaiting_free, bytes)
    }

    pub fn abandon(&self) {
        self.abandoned.store(true, SeqCst);
    }

    pub fn is_abandoned(&self) -> bool {
        self.abandoned.load(SeqCst)
    }
}
