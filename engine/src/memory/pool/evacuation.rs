//! Chooses the blocks whose moving would free the most pages, and keeps new ones out of their way.
//!
//! ```text
//! ..| gap | island | gap | island | gap | island |..
//!         \_______ window ______________/
//! ```
//! The blocks between two free runs are an *island*. Moving one away joins the runs, so their
//! pages come free. A survey groups islands into windows of a few pages, and keeps those with the
//! most resident gap for each byte to move. The pool cannot find a block's owner, so the owners are
//! all asked in turn; see `Mover`.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::ptr::NonNull;

use super::cells::{self, CELL_BYTES_MAX};
use super::runs::Fences;
use super::system::{PAGE_BYTES, whole_pages};
use super::zone::{ZONES, release_spare_run};

const WINDOW_PAGES: usize = 8;
/// A longer island stays: the gap beside it is a small share, and moving it would be a pause.
const ISLAND_PAGES_MAX: usize = 64;
/// No more bytes than this are moved for each byte of gap.
const COST_MAX: usize = 32;
const SPARE_RUNS_PER_STEP: usize = 16;
const GAPS_PER_STEP: usize = 2048;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Window {
    /// Resident gap for each byte in use, in fixed point.
    gain: usize,
    start: usize,
    end: usize,
    in_use: usize,
    gaps: usize,
}

/// The search for what to evacuate, in short steps.
pub struct Survey {
    zone: usize,
    /// Spare runs are released first, since they would look like islands.
    spare_runs: Option<usize>,
    address: usize,
    /// The poorest is on top.
    best: BinaryHeap<Reverse<Window>>,
    to_move: usize,
    to_move_max: usize,
}

impl Survey {
    /// A page is freed only when its last block has moved, so memory may grow by `to_move_max`
    /// before it shrinks.
    pub fn new(to_move_max: usize) -> Self {
        let to_move_max = to_move_max.max(WINDOW_PAGES * *PAGE_BYTES);
        Self { zone: 0, spare_runs: None, address: 0, best: [].into(), to_move: 0, to_move_max }
    }

    /// Works for some tens of microseconds. The last step starts the evacuation.
    pub fn step(&mut self) -> Option<Evacuation> {
        let Some(zone) = ZONES.get(self.zone) else {
            let windows = self.best.drain().map(|Reverse(window)| window.start..window.end);
            return Some(Evacuation::of(Fences::around(windows.collect())));
        };
        let spare_runs = self.spare_runs.get_or_insert_with(|| zone.lock().spare_runs());
        if *spare_runs > 0 {
            *spare_runs = spare_runs.saturating_sub(SPARE_RUNS_PER_STEP);
            (0..SPARE_RUNS_PER_STEP).for_each(|_| _ = release_spare_run(zone, 0));
            return None;
        }
        let gaps: Vec<_> = zone.lock().released.from(self.address).take(GAPS_PER_STEP).collect();
        self.look_between(&gaps);
        match gaps.get(GAPS_PER_STEP - 1) {
            Some(last) => self.address = last.start,
            None => (self.zone, self.spare_runs, self.address) = (self.zone + 1, None, 0),
        }
        None
    }

    fn look_between(&mut self, gaps: &[Range<usize>]) {
        let mut window = Window::default();
        for [before, after] in gaps.array_windows() {
            let island = before.end..after.start;
            if island.len() > ISLAND_PAGES_MAX * *PAGE_BYTES {
                self.consider(std::mem::take(&mut window));
                continue;
            }
            if window.in_use == 0 {
                window.start = island.start;
            }
            window.end = island.end;
            window.in_use += island.len();
            window.gaps += after.len() - whole_pages(after.clone()).len();
            if after.end - window.start >= WINDOW_PAGES * *PAGE_BYTES {
                self.consider(std::mem::take(&mut window));
            }
        }
        self.consider(window);
    }

    fn consider(&mut self, window: Window) {
        if !(1..=self.to_move_max.min(window.gaps * COST_MAX)).contains(&window.in_use) {
            return;
        }
        self.best.push(Reverse(Window { gain: (window.gaps << 16) / window.in_use, ..window }));
        self.to_move += window.in_use;
        while self.to_move > self.to_move_max
            && let Some(Reverse(poorest)) = self.best.pop()
        {
            self.to_move -= poorest.in_use;
        }
    }
}

/// While this lasts, nothing new is put in the chosen windows or slabs. Safety does not rest on
/// that: a block that stays or lands there only keeps its pages resident.
pub struct Evacuation(Fences);

impl Evacuation {
    fn of(fences: Fences) -> Self {
        ZONES.iter().for_each(|zone| zone.lock().released.set_fences(fences.clone()));
        cells::condemn_slabs();
        Self(fences)
    }

    /// Whether the allocation should move.
    ///
    /// # Safety
    /// It comes from the pool's `take`, and is in use.
    #[inline]
    pub unsafe fn includes(&self, start: NonNull<u8>, len: usize) -> bool {
        if len <= CELL_BYTES_MAX && !cfg!(feature = "memcheck") {
            // SAFETY: an allocation this short is a cell.
            return unsafe { cells::is_condemned(start) };
        }
        let inside = start.addr().get() + 1;
        len <= ISLAND_PAGES_MAX * *PAGE_BYTES && self.0.touch(&(inside..inside))
    }
}

impl Drop for Evacuation {
    fn drop(&mut self) {
        ZONES.iter().for_each(|zone| zone.lock().released.set_fences(Fences::NONE));
        cells::pardon_slabs();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_survey_keeps_the_sparsest_windows_that_it_may_move() {
        let page = *PAGE_BYTES;
        // In each of four stretches of eight pages, every page starts with so many bytes in use.
        let gaps = [page / 2, page / 8, page - 64, page / 4].into_iter().enumerate().flat_map(
            |(stretch, used)| {
                (8 * stretch..8 * stretch + 8).map(move |at| at * page + used..(at + 1) * page)
            },
        );
        let gaps: Vec<_> = std::iter::once(0..0).chain(gaps).collect();
        let starts = |to_move_max| {
            let mut survey = Survey { to_move_max, ..Survey::new(0) };
            survey.look_between(&gaps);
            let best = survey.best.into_sorted_vec();
            best.iter().map(|window| window.0.start / page).collect::<Vec<_>>()
        };
        assert_eq!(starts(4 * page), [8, 24]);
        assert_eq!(starts(100 * page), [8, 24, 0]);
    }
}
