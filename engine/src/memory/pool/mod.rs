//! The data set's allocator. It knows how much of its memory is resident, and can free any page.
//!
//! A general allocator keeps freed memory in its size classes, so resident memory drifts above what
//! is in use when types and sizes shift. Here a page goes back to the system once it is empty.
//! What stays resident without being in use is the *slack*: *gaps*, which are free bytes that
//! share a page with bytes in use, and a few *spare* runs that save page faults under churn.
//! An `Evacuation` closes gaps, by having the owners of the blocks between them move those.

mod cells;
mod evacuation;
mod runs;
mod slack;
mod system;
mod zone;

use std::alloc::{self, Layout};
use std::ptr::NonNull;

use cells::CELL_BYTES_MAX;
pub use evacuation::{Evacuation, Survey};
pub use slack::slack_bytes;
pub use zone::{INDEXES, VALUES, configure_pool, tend_pages};

use super::CACHE_LINE;

/// What every allocation is aligned to. One of whole cache lines starts on a line.
pub const ALIGNMENT: usize = 16;
/// A memory checker sees into the heap alone.
const USES_HEAP: bool = cfg!(feature = "memcheck");

/// The bytes that an allocation of `len` takes.
#[inline]
pub fn fit(len: usize) -> usize {
    match len {
        ..=128 => len.next_multiple_of(ALIGNMENT),
        129..=256 => len.next_multiple_of(32),
        _ => len.next_multiple_of(CACHE_LINE),
    }
}

/// Returns `len` bytes that nobody else refers to. `len` comes from `fit`, and is not zero.
#[inline]
pub fn take(zone: usize, len: usize) -> NonNull<u8> {
    if USES_HEAP {
        // SAFETY: the layout's size is not zero.
        let start = unsafe { alloc::alloc(heap_layout(len)) };
        return NonNull::new(start).unwrap_or_else(|| alloc::handle_alloc_error(heap_layout(len)));
    }
    if len <= CELL_BYTES_MAX { cells::take(len) } else { zone::take(zone, len) }
}

/// Whether `take` returns initialised bytes. Elsewhere the padding of a typed value may have lain.
#[inline]
pub fn is_initialised(zone: usize, len: usize) -> bool {
    !USES_HEAP && zone == VALUES && len > CELL_BYTES_MAX
}

/// # Safety
/// These bytes are an allocation from `take` in this zone, and are not used again.
#[inline]
pub unsafe fn give_back(zone: usize, start: NonNull<u8>, len: usize) {
    // SAFETY: `take` chose the source in the same way, and `shrink` never changes the choice.
    unsafe {
        match len {
            _ if USES_HEAP => alloc::dealloc(start.as_ptr(), heap_layout(len)),
            ..=CELL_BYTES_MAX => cells::give_back(start, len),
            _ => zone::give_back(zone, start, len),
        }
    }
}

/// Gives back what it can beyond the first `kept` bytes, and returns the allocation's new length.
///
/// # Safety
/// As for `give_back`, but for the bytes within the length returned.
pub unsafe fn shrink(zone: usize, start: NonNull<u8>, len: usize, kept: usize) -> usize {
    let kept = fit(kept.max(CELL_BYTES_MAX + 1));
    if USES_HEAP || kept >= len {
        return len;
    }
    // SAFETY: the allocation is longer than a cell, and both lengths are whole cache lines.
    unsafe { zone::give_back(zone, start.add(kept), len - kept) };
    kept
}

/// The part of the slack that an evacuation could give back. It takes every lock of the pool.
pub fn gap_bytes() -> usize {
    zone::gap_bytes() + cells::gap_bytes()
}

fn heap_layout(len: usize) -> Layout {
    Layout::from_size_align(len, CACHE_LINE).expect("no value is that large")
}
