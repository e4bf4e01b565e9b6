//! The total of the bytes that are resident in the pool without being in use.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crossbeam::utils::CachePadded;

/// Every write reads the total, so a part changes it only by this much or more.
const STEP: usize = 16 << 10;

static TOTAL: CachePadded<AtomicUsize> = CachePadded::new(AtomicUsize::new(0));

#[inline]
pub fn slack_bytes() -> usize {
    // Unit tests run many keyspaces on the one pool.
    if cfg!(test) { 0 } else { TOTAL.load(Relaxed) }
}

/// One part of the total.
pub struct Slack(usize);

impl Slack {
    pub const NONE: Self = Self(0);

    #[inline]
    pub fn report(&mut self, bytes: usize) {
        if bytes.abs_diff(self.0) >= STEP {
            TOTAL.fetch_add(bytes.wrapping_sub(std::mem::replace(&mut self.0, bytes)), Relaxed);
        }
    }
}
