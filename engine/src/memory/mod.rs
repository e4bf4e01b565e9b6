//! Where the bytes of the data set live: a pool, the containers that allocate from it, and arenas
//! of records in its blocks.
//!
//! Whatever is kept for each key uses these containers and never `Vec` or `Box`, because only
//! memory that can be moved follows `maxmemory`. The `movable!` macro holds a type to that.

mod arena;
mod array;
mod block;
mod boxed;
mod copy;
mod free_lists;
mod mover;
mod page;
mod pool;
mod shelf;
#[cfg(test)]
mod tests;

pub use arena::Arena;
pub use array::Array;
pub use block::{Block, TableBlock};
pub use boxed::{Boxed, Pointee};
pub use copy::{copy_bytes, copy_to_store};
pub(crate) use mover::movable;
pub use mover::{Movable, Mover, owns_nothing};
pub use page::{FREE_MARK, Handle};
pub use pool::{Survey, configure_pool, gap_bytes, slack_bytes, tend_pages};
pub use shelf::Shelf;

/// The size of a cache line on the processors that matter here.
pub const CACHE_LINE: usize = 64;

/// Asks the processor to start loading the cache line at `address`, which need not be valid.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is a hint that never faults, and SSE is part of x86-64.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch is a hint that never faults and changes no register or flag.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{0}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}

/// As `prefetch`, and also takes the line away from other cores.
#[inline(always)]
pub fn prefetch_to_write<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: as for `prefetch`; an x86-64 processor that lacks the instruction skips it.
    unsafe {
        std::arch::asm!("prefetchw [{0}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: as for `prefetch`.
    unsafe {
        std::arch::asm!("prfm pstl1keep, [{0}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}

/// `a == b`, without the call that dominates the comparison of short keys.
#[inline(always)]
pub fn same_bytes(a: &[u8], b: &[u8]) -> bool {
    fn ends_match<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        a.first_chunk::<N>() == b.first_chunk() && a.last_chunk::<N>() == b.last_chunk()
    }
    a.len() == b.len()
        && match a.len() {
            4..8 => ends_match::<4>(a, b),
            8..16 => ends_match::<8>(a, b),
            16..=32 => ends_match::<16>(a, b),
            _ => a == b,
        }
}
