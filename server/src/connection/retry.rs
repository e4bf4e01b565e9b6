//! Paces a request that waits for a lock or for room.
//!
//! The wait is usually microseconds, far below the runtime's timers. But the lock's holder may have
//! lost its core, perhaps to this very thread, so a worker with nothing else to do naps.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// After this long a request is retried once a millisecond.
const EAGER_FOR: Duration = Duration::from_millis(2);
const NAP: Duration = Duration::from_micros(10);

thread_local! {
    /// Counts this worker's useful turns and its naps.
    static EVENTS: Cell<u64> = const { Cell::new(0) };
}

#[inline]
pub fn note_progress() {
    EVENTS.set(EVENTS.get() + 1);
}

pub struct Retry {
    since: Instant,
    events_seen: u64,
}

impl Retry {
    pub fn new() -> Self {
        Self { since: Instant::now(), events_seen: EVENTS.get() }
    }

    pub fn is_eager(&self) -> bool {
        self.since.elapsed() < EAGER_FOR
    }

    /// After a failed try: naps if the worker has done nothing since the one before.
    pub fn give_way(&mut self) {
        if EVENTS.get() == self.events_seen {
            std::thread::sleep(NAP);
            note_progress();
        }
        self.events_seen = EVENTS.get();
    }
}
