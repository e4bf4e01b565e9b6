//! What a connection last published about itself, for `CLIENT LIST`, `INFO` and `timeout`.
//!
//! Only the connection writes here, once for each batch, read or write, and never per command.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use ebbcache_engine::dispatch::{Command, Session};
use ebbcache_engine::stats::Counter;

#[derive(Default)]
pub struct Activity {
    /// UNIX milliseconds.
    pub last_ms: AtomicU64,
    pub input_bytes: AtomicUsize,
    pub output_bytes: AtomicUsize,
    pub bytes_in: Counter,
    pub bytes_out: Counter,
    pub commands: Counter,
    /// Pauses of a request that has long been waiting for a lock or for room.
    pub naps: Counter,
    pub database: AtomicUsize,
    /// One more than the id of its last command; 0 for none, or an unknown one.
    last_command: AtomicUsize,
    /// One more than the number of commands queued; 0 outside `MULTI`.
    queued: AtomicUsize,
    pub queued_bytes: AtomicUsize,
    pub watched_keys: AtomicUsize,
    pub no_touch: AtomicBool,
}

impl Activity {
    pub fn since(connected_ms: u64) -> Self {
        Self { last_ms: connected_ms.into(), ..Self::default() }
    }

    #[inline]
    pub fn publish(&self, session: &Session, database: usize, last_command: Option<&Command>) {
        let (queued, bytes) = session.queued().map_or((0, 0), |(count, bytes)| (count + 1, bytes));
        self.database.store(database, Relaxed);
        self.last_command.store(last_command.map_or(0, |command| command.id + 1), Relaxed);
        self.queued.store(queued, Relaxed);
        self.queued_bytes.store(bytes, Relaxed);
        self.watched_keys.store(session.watched_keys(), Relaxed);
        self.no_touch.store(session.no_touch, Relaxed);
    }

    pub fn last_command_id(&self) -> Option<usize> {
        self.last_command.load(Relaxed).checked_sub(1)
    }

    /// Inside `MULTI`, the number of commands queued.
    pub fn queued(&self) -> Option<usize> {
        self.queued.load(Relaxed).checked_sub(1)
    }
}
