//! Paces a request that waits for a lock or for room.
//!
//! The wait is usually microseconds, far below the runtime's timers. But the lock's holder may have
//! lost its core, perhaps to this very thread, so a worker with nothing else to do naps.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// After this long a request is retried once a millisecond.
const EAGER_FOR: Duration = Duration::from_millis(2);
/// A request that waits its turn is parsed and admitted again at least this often.
const REVIEW_PAUSE_MAX: Duration = Duration::from_secs(1);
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
    next_review: Duration,
    events_seen: u64,
}

impl Retry {
    pub fn new() -> Self {
        Self { since: Instant::now(), next_review: EAGER_FOR, events_seen: EVENTS.get() }
    }

    pub fn is_eager(&self) -> bool {
        self.since.elapsed() < EAGER_FOR
    }

    /// Whether to try although it is not its turn, since admission may now answer `BUSY`. That gets
    /// rarer, or hundreds of long requests would leave the worker no time to run any.
    pub fn is_review_due(&mut self) -> bool {
        let waited = self.since.elapsed();
        let is_due = waited >= self.next_review;
        if is_due {
            self.next_review = waited + (waited / 4).min(REVIEW_PAUSE_MAX);
        }
        is_due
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
