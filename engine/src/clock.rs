//! Time, read once per command: from the processor's counter, or from a test's hand.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{SystemTime, UNIX_EPOCH};

const NANOS_PER_MS: u64 = 1_000_000;

#[derive(Clone)]
pub enum Clock {
    System(quanta::Clock),
    /// UNIX milliseconds.
    Manual(Arc<AtomicU64>),
}

impl Clock {
    pub fn system() -> Self {
        Self::System(quanta::Clock::new())
    }

    /// UNIX time.
    pub fn now_nanos(&self) -> u64 {
        match self {
            Self::System(_) => {
                SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64
            }
            Self::Manual(now) => now.load(Ordering::Relaxed) * NANOS_PER_MS,
        }
    }

    /// UNIX time.
    pub fn now_ms(&self) -> u64 {
        self.now_nanos() / NANOS_PER_MS
    }

    /// The processor time that the calling thread has used. None passes under a test's hand.
    pub fn thread_cpu_nanos(&self) -> u64 {
        let mut time = libc::timespec::default();
        if let Self::System(_) = self {
            // SAFETY: the call writes only to `time`, which outlives it.
            unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
        }
        time.tv_sec as u64 * 1000 * NANOS_PER_MS + time.tv_nsec as u64
    }

    pub fn start(&self) -> Stopwatch<'_> {
        let counter = match self {
            Self::System(counter) => Some(counter),
            Self::Manual(_) => None,
        };
        let started = counter.map_or(0, quanta::Clock::raw);
        Stopwatch { counter, started, started_nanos: self.now_nanos(), elapsed_nanos: 0 }
    }
}

/// Follows the time through a batch of work. One reading ends a command and begins the next.
pub struct Stopwatch<'a> {
    counter: Option<&'a quanta::Clock>,
    started: u64,
    started_nanos: u64,
    elapsed_nanos: u64,
}

impl Stopwatch<'_> {
    /// Reads the clock, and returns the nanoseconds since the start.
    #[inline]
    pub fn read(&mut self) -> u64 {
        self.elapsed_nanos = self.elapsed_nanos.max(self.peek());
        self.elapsed_nanos
    }

    /// As `read`, but it does not count as a reading.
    #[inline]
    pub fn peek(&self) -> u64 {
        self.counter.map_or(0, |counter| counter.delta_as_nanos(self.started, counter.raw()))
    }

    /// The nanoseconds from the start to the last reading.
    #[inline]
    pub fn last(&self) -> u64 {
        self.elapsed_nanos
    }

    /// UNIX time at a reading that gave `elapsed_nanos`.
    pub fn micros_at(&self, elapsed_nanos: u64) -> u64 {
        (self.started_nanos + elapsed_nanos) / 1000
    }

    /// UNIX time at the last reading.
    #[inline]
    pub fn now_ms(&self) -> u64 {
        (self.started_nanos + self.elapsed_nanos) / NANOS_PER_MS
    }
}
