//! How long a worker has been awake. Other threads can read it while the worker is stuck.

use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

const AWAKE: u64 = 1;

#[derive(Default)]
pub struct Timesheet {
    /// In half nanoseconds. While it has `AWAKE`, the time of waking has been subtracted.
    tally: AtomicU64,
}

fn now() -> u64 {
    static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
    2 * EPOCH.elapsed().as_nanos() as u64
}

impl Timesheet {
    pub fn wake(&self) {
        self.tally.store(self.total().wrapping_sub(now()) | AWAKE, Relaxed);
    }

    pub fn sleep(&self) {
        self.tally.store(self.total(), Relaxed);
    }

    pub fn awake(&self) -> Duration {
        Duration::from_nanos(self.total() / 2)
    }

    fn total(&self) -> u64 {
        let tally = self.tally.load(Relaxed);
        if tally & AWAKE == 0 { tally } else { (tally - AWAKE).wrapping_add(now()) }
    }
}
