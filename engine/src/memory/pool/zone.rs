//! Hands out runs of whole cache lines, and gives the pages of freed ones back to the system.
//!
//! A freed run stays resident only while the spare ones total under 1/64 of those in use or of the
//! limit.
//!
//! Address translation is a large part of a cache miss, so regions are turned into huge pages once
//! every page of them is in use. Asking beforehand would make unused memory resident.

use std::cell::Cell;
use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};

use super::runs::Runs;
use super::slack::Slack;
use super::system::{self, HUGE_PAGE_BYTES, PAGE_BYTES, whole_pages};

const MAPPING_BYTES: usize = 64 << 20;
const SPARE_BYTES_MIN: usize = 128 << 10;
/// Enough for the uploads of dozens of clients that each store megabytes.
const SPARE_BYTES_MAX: usize = 64 << 20;
const SPARE_DIVISOR: usize = 64;

/// The regions taken from last are still filling up, and are left as they are.
const FILLING_REGIONS: usize = 2;
const PAUSE_AFTER_HUGE_PAGE: Duration = Duration::from_millis(4);
const TENDING_PERIOD: Duration = Duration::from_millis(100);
const BACKGROUND_SLICE: Duration = Duration::from_micros(400);

thread_local! {
    /// Set on the background thread only.
    static WORKING_SINCE: Cell<Option<Instant>> = const { Cell::new(None) };
}

pub static ZONES: [Mutex<Zone>; 3] = [const { Mutex::new(Zone::new()) }; 3];
/// Holds nothing but bytes.
pub const VALUES: usize = 0;
/// Tables and arrays are rebuilt as they grow. Kept apart, they leave no gaps among the values.
pub const INDEXES: usize = 1;
/// Its runs are all of one length, a power of two, so each is aligned to that.
pub const SLABS: usize = 2;

static MAKES_HUGE_PAGES: AtomicBool = AtomicBool::new(false);

pub struct Zone {
    /// Free and still resident.
    spare: Runs,
    /// Free, with the pages that lie wholly inside given back.
    pub released: Runs,
    in_use: usize,
    slack: Slack,
    /// So many bytes may be spare, however few are in use.
    spare_floor: usize,
    /// Whether a run was taken since the last `tend_pages`.
    busy: bool,
    /// The numbers of the huge-page regions that have gained resident pages, oldest first.
    fresh_regions: VecDeque<usize>,
    huge_regions: BTreeSet<usize>,
}

impl Zone {
    const fn new() -> Self {
        Self {
            spare: Runs::new(),
            released: Runs::new(),
            in_use: 0,
            slack: Slack::NONE,
            spare_floor: SPARE_BYTES_MIN,
            busy: false,
            fresh_regions: VecDeque::new(),
            huge_regions: BTreeSet::new(),
        }
    }

    pub fn spare_runs(&self) -> usize {
        self.spare.count()
    }

    fn report_slack(&mut self) {
        self.slack.report(self.spare.bytes + self.released.bytes_in_shared_pages);
    }

    fn take_fresh(&mut self, len: usize) -> usize {
        let start = self.released.take(len).unwrap_or_else(|| {
            let mapped = len.next_multiple_of(MAPPING_BYTES);
            let start = system::map(mapped);
            self.released.add(start + len, mapped - len);
            start
        });
        for region in start / HUGE_PAGE_BYTES..(start + len).div_ceil(HUGE_PAGE_BYTES) {
            if self.fresh_regions.back() != Some(&region) {
                self.fresh_regions.retain(|&other| other != region);
                self.fresh_regions.push_back(region);
            }
        }
        start
    }

    /// The start of the next region that is settled and has no released page, if one is wanted.
    fn next_huge_region(&mut self) -> Option<usize> {
        while self.fresh_regions.len() > FILLING_REGIONS {
            let region = self.fresh_regions.pop_front()?;
            let start = region * HUGE_PAGE_BYTES;
            if MAKES_HUGE_PAGES.load(Relaxed)
                && !self.released.has_page_within(start..start + HUGE_PAGE_BYTES)
                && self.huge_regions.insert(region)
            {
                return Some(start);
            }
        }
        None
    }

    /// Forgets the huge pages that `pages` reach into, and gives a page of each that they leave
    /// partly in use.
    fn broken_huge_pages(&mut self, pages: &Range<usize>) -> [Option<usize>; 2] {
        let ends = [(pages.start, pages.start), (pages.end, pages.end - *PAGE_BYTES)];
        let broken = ends.map(|(edge, page)| {
            let is_inside = !edge.is_multiple_of(HUGE_PAGE_BYTES);
            (is_inside && self.huge_regions.remove(&(page / HUGE_PAGE_BYTES))).then_some(page)
        });
        for region in pages.start.div_ceil(HUGE_PAGE_BYTES)..pages.end / HUGE_PAGE_BYTES {
            self.huge_regions.remove(&region);
        }
        broken
    }
}

/// Returns `len` bytes that nobody else refers to. `len` is a number of whole cache lines.
pub fn take(zone: usize, len: usize) -> NonNull<u8> {
    let mut zone = ZONES[zone].lock();
    zone.in_use += len;
    zone.busy = true;
    // So short a run shares its pages with runs in use, and is resident already.
    let fills_gap = zone.released.tightest(len).is_some_and(|(found, _)| found < 2 * *PAGE_BYTES);
    let spare = if fills_gap { None } else { zone.spare.take(len) };
    let start = spare.unwrap_or_else(|| zone.take_fresh(len));
    zone.report_slack();
    NonNull::new(ptr::with_exposed_provenance_mut(start)).expect("mappings are never at zero")
}

/// # Safety
/// The range lies within one that `take` returned, is whole cache lines, and is not used again.
pub unsafe fn give_back(zone: usize, start: NonNull<u8>, len: usize) {
    let (shared, run) = (&ZONES[zone], start.addr().get()..start.addr().get() + len);
    let mut zone = shared.lock();
    zone.in_use -= len;
    if zone.released.fences().touch(&run) {
        return release(zone, run);
    }
    // Left apart, slivers would pile up between runs that keep being reused.
    let run = zone.released.take_slivers_around(run);
    zone.spare.add(run.start, run.len());
    zone.report_slack();
    let keep = (zone.in_use / SPARE_DIVISOR).clamp(zone.spare_floor, SPARE_BYTES_MAX);
    drop(zone);
    while release_spare_run(shared, keep) {}
}

pub fn gap_bytes() -> usize {
    ZONES.iter().map(|zone| zone.lock().released.bytes_in_shared_pages).sum()
}

/// A high `maxmemory` lets even a small data set overwrite large values without page faults.
pub fn configure_pool(maxmemory: usize, huge_pages: bool) {
    let limit = if maxmemory == 0 { usize::MAX } else { maxmemory };
    ZONES[VALUES].lock().spare_floor =
        (limit / SPARE_DIVISOR).clamp(SPARE_BYTES_MIN, SPARE_BYTES_MAX);
    MAKES_HUGE_PAGES.store(huge_pages, Relaxed);
}

/// Makes a huge page of a full region, or releases the spare runs if nothing has needed one since
/// the last call. For a background thread; returns how long to wait before calling again.
pub fn tend_pages() -> Duration {
    WORKING_SINCE.set(Some(Instant::now()));
    if let Some(start) = ZONES.iter().find_map(|zone| zone.lock().next_huge_region()) {
        system::make_huge(start);
        return PAUSE_AFTER_HUGE_PAGE;
    }
    for zone in &ZONES {
        let busy = std::mem::take(&mut zone.lock().busy);
        while !busy && release_spare_run(zone, 0) {}
    }
    TENDING_PERIOD
}

/// Keeps the background thread from holding on to a core that it shares with a worker.
fn give_way() {
    if WORKING_SINCE.get().is_some_and(|since| since.elapsed() > BACKGROUND_SLICE) {
        std::thread::yield_now();
        WORKING_SINCE.set(Some(Instant::now()));
    }
}

/// Releases the smallest spare run, which is the least useful, if over `keep` bytes are spare.
pub fn release_spare_run(zone: &Mutex<Zone>, keep: usize) -> bool {
    let mut zone = zone.lock();
    if zone.spare.bytes <= keep {
        return false;
    }
    let (len, start) = zone.spare.tightest(0).expect("some bytes are spare");
    zone.spare.remove(start, len);
    release(zone, start..start + len);
    true
}

/// Files a free run as released, and gives back the pages that it leaves wholly free.
fn release(mut zone: MutexGuard<Zone>, run: Range<usize>) {
    let joined = zone.released.add(run.start, run.len());
    let (page, free) = (*PAGE_BYTES, whole_pages(joined.clone()));
    let pages =
        (run.start / page * page).max(free.start)..run.end.next_multiple_of(page).min(free.end);
    zone.report_slack();
    if pages.is_empty() {
        return;
    }
    zone.released.remove(joined.start, joined.len());
    zone.released.add(joined.start, pages.start - joined.start);
    zone.released.add(pages.end, joined.end - pages.end);
    let broken = zone.broken_huge_pages(&pages);
    MutexGuard::unlocked(&mut zone, || {
        broken.into_iter().flatten().for_each(system::split_huge);
        // SAFETY: these pages are free and in neither list, so nothing refers to them.
        unsafe { system::release(pages.clone()) };
    });
    zone.released.add(pages.start, pages.len());
    drop(zone);
    give_way();
}
