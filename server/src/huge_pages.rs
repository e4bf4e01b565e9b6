//! Keeps transparent huge pages to the data set, whose pool asks for them once a region is full.
//!
//! The allocator turns them off for the whole process before `main`, which would refuse the pool's
//! requests too. Simply turning them on again would let a host set to `always` round every
//! thread's heap and stack up to 2 MiB at a time. So those mappings opt out first.

use std::ops::Range;
use std::{fs, ptr};

/// Opts out all that is mapped: the threads' stacks, and the gibibyte that the allocator reserves.
pub fn exempt_present_mappings() {
    let maps = fs::read_to_string("/proc/self/maps").unwrap_or_default();
    #[cfg(target_os = "linux")]
    for range in maps.lines().filter_map(address_range) {
        let start = ptr::without_provenance_mut(range.start);
        // SAFETY: this advice changes the contents of no memory, whatever is mapped there by now.
        unsafe { libc::madvise(start, range.len(), libc::MADV_NOHUGEPAGE) };
    }
}

fn address_range(line: &str) -> Option<Range<usize>> {
    let (start, end) = line.split(' ').next()?.split_once('-')?;
    Some(usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?)
}

/// Follows `disable-thp`.
pub fn allow(allowed: bool) {
    #[cfg(target_os = "linux")]
    // SAFETY: this request takes no pointer.
    unsafe {
        libc::prctl(libc::PR_SET_THP_DISABLE, usize::from(!allowed), 0_usize, 0_usize, 0_usize)
    };
}
