//! Hands out runs of whole pages, and gives freed ones back to the system.
//!
//! A general allocator keeps freed memory in its size classes, so resident memory drifts above
//! what is in use when value sizes shift. Here a freed run stays resident only while the spare
//! ones total under 1/64 of those in use, which saves page faults under churn.

use std::alloc::{Layout, handle_alloc_error};
use std::collections::{BTreeMap, BTreeSet};
use std::ptr::{self, NonNull};

use parking_lot::Mutex;

/// Runs start and end on multiples of this.
pub const GRAIN: usize = 4096;
const MAPPING_BYTES: usize = 64 << 20;
const SPARE_BYTES_MIN: usize = 256 << 10;
const SPARE_BYTES_MAX: usize = 32 << 20;

static POOL: Mutex<Pool> =
    Mutex::new(Pool { spare: Runs::new(), released: Runs::new(), in_use: 0, busy: false });

struct Pool {
    /// Free and still resident.
    spare: Runs,
    /// Free, with only the address range kept.
    released: Runs,
    in_use: usize,
    /// Whether a run was taken since the last `trim_idle_pages`.
    busy: bool,
}

/// Returns `len` initialised bytes that nobody else refers to. `len` is a multiple of `GRAIN`.
pub fn take(len: usize) -> NonNull<u8> {
    let mut pool = POOL.lock();
    pool.in_use += len;
    pool.busy = true;
    let start = pool.spare.take(len).or_else(|| pool.released.take(len)).unwrap_or_else(|| {
        let mapped = len.next_multiple_of(MAPPING_BYTES);
        let start = map(mapped);
        pool.released.add(start + len, mapped - len);
        start
    });
    NonNull::new(ptr::with_exposed_provenance_mut(start)).expect("mappings are never at zero")
}

/// # Safety
/// The range lies within one that `take` returned, is aligned to `GRAIN`, and is not used again.
pub unsafe fn give_back(start: NonNull<u8>, len: usize) {
    let mut pool = POOL.lock();
    pool.in_use -= len;
    pool.spare.add(start.as_ptr().addr(), len);
    let keep = (pool.in_use / 64).clamp(SPARE_BYTES_MIN, SPARE_BYTES_MAX);
    drop(pool);
    while release_one(keep) {}
}

/// Releases a few spare runs, if nothing has needed one since the last call.
pub fn trim_idle_pages() {
    if !std::mem::take(&mut POOL.lock().busy) {
        for _ in 0..32 {
            release_one(0);
        }
    }
}

/// Releases the smallest spare run, which is the least useful, if over `keep` bytes are spare.
fn release_one(keep: usize) -> bool {
    let mut pool = POOL.lock();
    if pool.spare.bytes <= keep {
        return false;
    }
    let &(len, start) = pool.spare.by_len.first().expect("some bytes are spare");
    pool.spare.remove(start, len);
    drop(pool);

    // SAFETY: `sysconf` has no preconditions.
    let system_page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    let first = start.next_multiple_of(system_page);
    let whole_pages = (start + len).saturating_sub(first) / system_page * system_page;
    // SAFETY: the run is free and in neither list, so nothing refers to the pages inside it.
    unsafe {
        libc::madvise(ptr::with_exposed_provenance_mut(first), whole_pages, libc::MADV_DONTNEED)
    };
    POOL.lock().released.add(start, len);
    true
}

fn map(len: usize) -> usize {
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let kind = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: a new anonymous mapping at an address of the kernel's choice overlaps nothing.
    let start = unsafe { libc::mmap(ptr::null_mut(), len, access, kind, -1, 0) };
    if start == libc::MAP_FAILED {
        handle_alloc_error(Layout::array::<u8>(len).unwrap_or(Layout::new::<u8>()));
    }
    // Automatic huge pages would make released runs resident again.
    #[cfg(target_os = "linux")]
    // SAFETY: this advice does not change the contents of the mapping made above.
    unsafe {
        libc::madvise(start, len, libc::MADV_NOHUGEPAGE)
    };
    start.expose_provenance()
}

/// Disjoint address ranges; neighbours are joined.
struct Runs {
    by_start: BTreeMap<usize, usize>,
    by_len: BTreeSet<(usize, usize)>,
    bytes: usize,
}

impl Runs {
    const fn new() -> Self {
        Self { by_start: BTreeMap::new(), by_len: BTreeSet::new(), bytes: 0 }
    }

    /// Cuts `len` bytes off the smallest run that has them.
    fn take(&mut self, len: usize) -> Option<usize> {
        let &(found, start) = self.by_len.range((len, 0)..).next()?;
        self.remove(start, found);
        self.add(start + len, found - len);
        Some(start)
    }

    fn add(&mut self, mut start: usize, mut len: usize) {
        if len == 0 {
            return;
        }
        if let Some(&after) = self.by_start.get(&(start + len)) {
            self.remove(start + len, after);
            len += after;
        }
        if let Some((&before, &before_len)) = self.by_start.range(..start).next_back()
            && before + before_len == start
        {
            self.remove(before, before_len);
            (start, len) = (before, len + before_len);
        }
        self.by_start.insert(start, len);
        self.by_len.insert((len, start));
        self.bytes += len;
    }

    fn remove(&mut self, start: usize, len: usize) {
        self.by_start.remove(&start);
        self.by_len.remove(&(len, start));
        self.bytes -= len;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbouring_runs_join_and_the_tightest_is_cut() {
        let mut runs = Runs::new();
        for (start, len) in [(100, 10), (120, 10), (110, 10), (200, 12)] {
            runs.add(start, len);
        }
        assert_eq!(runs.take(31), None);
        assert_eq!(runs.take(11), Some(200));
        assert_eq!(runs.take(30), Some(100));
        assert_eq!(runs.bytes, 1);
    }
}
