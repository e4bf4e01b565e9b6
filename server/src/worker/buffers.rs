//! Buffers that a worker's connections borrow while they have bytes in flight.
//!
//! An idle connection holds none, and the busy ones share memory that is warm in the cache.

use std::cell::RefCell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// The capacity of a new buffer, and so the most that one read usually takes.
pub const BUFFER_BYTES: usize = 32 << 10;
/// One for reading and one for replying, with two more for connections that overlap.
const SPARE_MAX: usize = 4;
/// Unused room up to this is never worth a copy.
const SLACK_BYTES_MIN: usize = 4 << 10;

/// The most that one worker keeps in buffers that have been stretched.
static STRETCHED_BYTES_MAX: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static SPARE: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

pub fn set_spare_bytes_max(bytes: usize) {
    if STRETCHED_BYTES_MAX.load(Relaxed) != bytes {
        STRETCHED_BYTES_MAX.store(bytes, Relaxed);
    }
}

#[inline]
pub fn take() -> Vec<u8> {
    SPARE.with_borrow_mut(Vec::pop).unwrap_or_else(|| Vec::with_capacity(BUFFER_BYTES))
}

#[inline]
pub fn give_back(mut buffer: Vec<u8>) {
    buffer.clear();
    SPARE.with_borrow_mut(|spare| {
        let is_worth_keeping = match buffer.capacity() {
            ..BUFFER_BYTES => false,
            BUFFER_BYTES => true,
            bytes => {
                bytes + spare.iter().map(Vec::capacity).sum::<usize>()
                    <= STRETCHED_BYTES_MAX.load(Relaxed)
            }
        };
        if is_worth_keeping && spare.len() < SPARE_MAX {
            spare.push(buffer);
        }
    });
}

/// Whether a buffer is far larger than it needs to be.
#[inline]
pub fn is_slack(capacity: usize, needed: usize) -> bool {
    capacity > 3 * needed + SLACK_BYTES_MIN
}

/// Gives back `buffer`, for one that just holds its bytes from `start` on.
#[inline]
pub fn shrink(buffer: &mut Vec<u8>, start: usize) {
    let remainder = buffer[start..].to_vec();
    give_back(std::mem::replace(buffer, remainder));
}

/// Frees the buffers that large requests or replies have stretched.
pub fn trim() {
    SPARE.with_borrow_mut(|spare| spare.retain(|buffer| buffer.capacity() == BUFFER_BYTES));
}
