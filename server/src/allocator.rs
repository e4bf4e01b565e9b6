//! Tunes the heap's allocator.

use mimalloc::sys::{mi_option_purge_delay, mi_option_remap_threshold};

/// A buffer of this many KiB grows by moving its pages, so that it is never resident twice.
const REMAPPED_KIB_MIN: i64 = 512;

/// By default, freed memory stays resident for seconds. That saves page faults, but lets buffers
/// that come and go take several times what they are charged.
pub fn return_memory_at_once() {
    mimalloc::option_set(mi_option_purge_delay, 0);
    mimalloc::option_set(mi_option_remap_threshold, REMAPPED_KIB_MIN);
    // zstd uses the C library's allocator, which would keep its tables for each thread that had any.
    #[cfg(target_env = "gnu")]
    // SAFETY: this only sets a number.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 64 << 10)
    };
}
