//! A set of disjoint address ranges, in which neighbours are joined.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use super::system::whole_pages;

/// A fence does not hide a run this long, or more would have to be mapped in its place.
const ALWAYS_OFFERED: usize = 16 << 20;

/// Disjoint address ranges, in order, that are being emptied.
#[derive(Clone)]
pub struct Fences(Option<Arc<[Range<usize>]>>);

impl Fences {
    pub const NONE: Self = Self(None);

    pub fn around(mut ranges: Vec<Range<usize>>) -> Self {
        ranges.sort_unstable_by_key(|range| range.start);
        Self(Some(ranges.into()))
    }

    /// Whether `range` overlaps one of them or adjoins it.
    #[inline]
    pub fn touch(&self, range: &Range<usize>) -> bool {
        let Some(ranges) = &self.0 else { return false };
        let next = ranges.partition_point(|fence| fence.end < range.start);
        ranges.get(next).is_some_and(|fence| fence.start <= range.end)
    }
}

pub struct Runs {
    by_start: BTreeMap<usize, usize>,
    by_len: BTreeSet<(usize, usize)>,
    /// Those that have been found to touch a fence, and so are kept out of `by_len`.
    hidden: BTreeSet<(usize, usize)>,
    fences: Fences,
    pub bytes: usize,
    /// The part of `bytes` in pages that no run covers whole.
    pub bytes_in_shared_pages: usize,
}

impl Runs {
    pub const fn new() -> Self {
        Self {
            by_start: BTreeMap::new(),
            by_len: BTreeSet::new(),
            hidden: BTreeSet::new(),
            fences: Fences::NONE,
            bytes: 0,
            bytes_in_shared_pages: 0,
        }
    }

    pub fn count(&self) -> usize {
        self.by_start.len()
    }

    /// The runs that start at `address` or later, in order.
    pub fn from(&self, address: usize) -> impl Iterator<Item = Range<usize>> {
        self.by_start.range(address..).map(|(&start, &len)| start..start + len)
    }

    pub fn fences(&self) -> &Fences {
        &self.fences
    }

    /// Runs that touch these are not offered.
    pub fn set_fences(&mut self, fences: Fences) {
        self.fences = fences;
        self.by_len.extend(std::mem::take(&mut self.hidden));
    }

    /// The length and start of the smallest run on offer of at least `len` bytes.
    pub fn tightest(&mut self, len: usize) -> Option<(usize, usize)> {
        loop {
            let run @ (len, start) = *self.by_len.range((len, 0)..).next()?;
            if len >= ALWAYS_OFFERED || !self.fences.touch(&(start..start + len)) {
                return Some(run);
            }
            self.by_len.remove(&run);
            self.hidden.insert(run);
        }
    }

    /// Cuts `len` bytes off the smallest run that has them.
    pub fn take(&mut self, len: usize) -> Option<usize> {
        let (found, start) = self.tightest(len)?;
        self.remove(start, found);
        if found > len {
            self.insert(start + len, found - len);
        }
        Some(start)
    }

    /// Returns the run that the range has become part of.
    pub fn add(&mut self, mut start: usize, mut len: usize) -> Range<usize> {
        if len == 0 {
            return start..start;
        }
        let mut neighbours = self.by_start.range(..=start + len).rev().map(|(&at, &len)| (at, len));
        let nearest = neighbours.next();
        let after = nearest.filter(|&(at, _)| at == start + len);
        let before = if after.is_some() { neighbours.next() } else { nearest };
        if let Some((after, after_len)) = after {
            self.remove(after, after_len);
            len += after_len;
        }
        if let Some((before, before_len)) = before.filter(|&(at, len)| at + len == start) {
            self.withdraw(before, before_len);
            (start, len) = (before, len + before_len);
        }
        self.insert(start, len);
        start..start + len
    }

    /// The run touches no other.
    fn insert(&mut self, start: usize, len: usize) {
        self.by_start.insert(start, len);
        self.by_len.insert((len, start));
        self.bytes += len;
        self.bytes_in_shared_pages += len - whole_pages(start..start + len).len();
    }

    /// Takes out the runs on either side of `range` that hold no whole page, and gives it with them.
    pub fn take_slivers_around(&mut self, mut range: Range<usize>) -> Range<usize> {
        let before = self.by_start.range(..range.start).next_back();
        let neighbours = [before, self.by_start.get_key_value(&range.end)];
        for run in
            neighbours.map(|it| it.map(|(&start, &len)| start..start + len)).into_iter().flatten()
        {
            if run.end >= range.start && whole_pages(run.clone()).is_empty() {
                self.remove(run.start, run.len());
                range = range.start.min(run.start)..range.end.max(run.end);
            }
        }
        range
    }

    /// Whether some run covers a whole page of `range`.
    pub fn has_page_within(&self, range: Range<usize>) -> bool {
        let runs = self.by_start.range(..range.end).rev().map(|(&from, &len)| (from, from + len));
        runs.take_while(|&(_, to)| to > range.start)
            .any(|(from, to)| !whole_pages(from.max(range.start)..to.min(range.end)).is_empty())
    }

    pub fn remove(&mut self, start: usize, len: usize) {
        self.by_start.remove(&start);
        self.withdraw(start, len);
    }

    /// As `remove`, for a run whose start is about to be inserted again.
    fn withdraw(&mut self, start: usize, len: usize) {
        if !self.by_len.remove(&(len, start)) {
            self.hidden.remove(&(len, start));
        }
        self.bytes -= len;
        self.bytes_in_shared_pages -= len - whole_pages(start..start + len).len();
    }
}

#[cfg(test)]
mod tests {
    use super::super::system::PAGE_BYTES;
    use super::*;

    #[test]
    fn runs_at_a_fence_are_offered_again_once_it_is_lifted() {
        let mut runs = Runs::new();
        for (start, len) in [(100, 10), (120, 10), (200, 12), (300, 5)] {
            runs.add(start, len);
        }
        runs.set_fences(Fences::around(vec![305..400, 110..120]));
        assert_eq!((runs.take(1), runs.take(12)), (Some(200), None));
        runs.add(110, 10);
        runs.set_fences(Fences::NONE);
        assert_eq!(
            [30, 11, 5, 1].map(|len| runs.take(len)),
            [Some(100), Some(201), Some(300), None]
        );
    }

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

    #[test]
    fn only_adjacent_runs_without_a_whole_page_are_slivers() {
        let (mut runs, page) = (Runs::new(), *PAGE_BYTES);
        for (start, len) in [(0, 64), (128, 64), (256, 3 * page), (4 * page, 64)] {
            runs.add(start, len);
        }
        assert_eq!(runs.take_slivers_around(192..256), 128..256);
        assert_eq!(runs.take_slivers_around(4 * page - 64..4 * page), 4 * page - 64..4 * page + 64);
        assert_eq!(runs.take_slivers_around(128..192), 128..192);
        assert_eq!(runs.bytes, 64 + 3 * page);
    }

    #[test]
    fn a_page_is_shared_until_one_run_covers_it() {
        let (mut runs, page) = (Runs::new(), *PAGE_BYTES);
        runs.add(page + 64, 2 * page);
        assert_eq!(runs.bytes_in_shared_pages, page);
        assert!(!runs.has_page_within(0..2 * page) && runs.has_page_within(0..3 * page));
        runs.add(page, 64);
        assert_eq!(runs.bytes_in_shared_pages, 64);
    }
}
