//! What the pool asks of the kernel.

use std::alloc::{Layout, handle_alloc_error};
use std::ops::Range;
use std::ptr;
use std::sync::LazyLock;

pub const HUGE_PAGE_BYTES: usize = 2 << 20;

pub static PAGE_BYTES: LazyLock<usize> =
    // SAFETY: `sysconf` has no preconditions.
    LazyLock::new(|| unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize);

/// The system's pages that lie wholly inside `range`.
pub fn whole_pages(range: Range<usize>) -> Range<usize> {
    let mask = *PAGE_BYTES - 1;
    (range.start + mask) & !mask..range.end & !mask
}

/// The address of `len` new bytes, which start on a huge page and are not resident yet.
pub fn map(len: usize) -> usize {
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let kind = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    let padded = len + HUGE_PAGE_BYTES;
    // SAFETY: a new anonymous mapping at an address of the kernel's choice overlaps nothing.
    let start = unsafe { libc::mmap(ptr::null_mut(), padded, access, kind, -1, 0) };
    if start == libc::MAP_FAILED {
        handle_alloc_error(Layout::array::<u8>(len).unwrap_or(Layout::new::<u8>()));
    }
    // Automatic huge pages would make released runs resident again.
    #[cfg(target_os = "linux")]
    advise(start.addr(), padded, libc::MADV_NOHUGEPAGE);
    start.expose_provenance().next_multiple_of(HUGE_PAGE_BYTES)
}

/// # Safety
/// The pages come from `map`, and nothing refers to them: they turn to zeros.
pub unsafe fn release(pages: Range<usize>) {
    let start = ptr::with_exposed_provenance_mut(pages.start);
    // SAFETY: nobody can see the contents change.
    unsafe { libc::madvise(start, pages.len(), libc::MADV_DONTNEED) };
}

/// Where the kernel is too old for this, or has no huge page to give, nothing changes.
pub fn make_huge(_start: usize) {
    #[cfg(target_os = "linux")]
    {
        const MADV_COLLAPSE: libc::c_int = 25;
        for advice in [libc::MADV_HUGEPAGE, MADV_COLLAPSE, libc::MADV_NOHUGEPAGE] {
            advise(_start, HUGE_PAGE_BYTES, advice);
        }
    }
}

/// Breaks up the huge page around this page. Releasing part of a whole one lowers the process's
/// resident size, but the kernel keeps the memory, and charges the container, until it runs short.
pub fn split_huge(_page: usize) {
    #[cfg(target_os = "linux")]
    advise(_page, *PAGE_BYTES, libc::MADV_COLD);
}

/// Only for advice that leaves the contents of memory as they are.
#[cfg(target_os = "linux")]
fn advise(start: usize, len: usize, advice: libc::c_int) {
    // SAFETY: each caller in this module names such advice.
    unsafe { libc::madvise(ptr::without_provenance_mut(start), len, advice) };
}
