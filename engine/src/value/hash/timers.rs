//! The deadlines of a large hash's fields, in a four-way heap with the earliest on top.
//!
//! A field stores its timer's position, so a timer is found without a search; in return, whoever
//! changes the heap is told of each timer that moves. Timers lie in pages, so growing never copies
//! more than one page.

use crate::memory::{Array, Handle, movable};
use crate::value::NEVER;

const CHILDREN: usize = 4;
const PAGE_TIMERS: usize = 1024;

#[derive(Clone, Copy)]
#[repr(C, packed(4))]
pub struct Timer {
    pub deadline: u64,
    pub entry: Handle,
}

#[derive(Clone, Default)]
pub struct Timers {
    /// All but the last are full, and none is empty.
    pages: Array<Array<Timer>>,
    len: usize,
}

movable!(plain Timer);
movable!(Timers { pages } plain { len });

impl Timers {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn heap_bytes(&self) -> usize {
        let full = self.pages.len().saturating_sub(1) * PAGE_TIMERS * size_of::<Timer>();
        full + self.pages.last().map_or(0, Array::heap_bytes) + self.pages.heap_bytes()
    }

    #[inline]
    pub fn earliest_deadline(&self) -> u64 {
        self.pages.first().map_or(NEVER, |page| page[0].deadline)
    }

    #[inline]
    pub fn get(&self, position: usize) -> &Timer {
        &self.pages[position / PAGE_TIMERS][position % PAGE_TIMERS]
    }

    #[inline]
    fn get_mut(&mut self, position: usize) -> &mut Timer {
        &mut self.pages[position / PAGE_TIMERS][position % PAGE_TIMERS]
    }

    /// The number of timers due before `now`, at `position` and below it.
    pub fn count_before(&self, now: u64, position: usize) -> usize {
        if position >= self.len || self.get(position).deadline >= now {
            return 0;
        }
        let below = (1..=CHILDREN).map(|child| self.count_before(now, position * CHILDREN + child));
        1 + below.sum::<usize>()
    }

    /// For a field whose entry has moved.
    pub fn repoint(&mut self, position: usize, entry: Handle) {
        self.get_mut(position).entry = entry;
    }

    pub fn push(&mut self, timer: Timer, placed: impl FnMut(Handle, usize)) {
        if self.len.is_multiple_of(PAGE_TIMERS) {
            self.pages.push(Array::new());
        }
        let page = &mut self.pages[self.len / PAGE_TIMERS];
        if page.len() == page.capacity() {
            page.reserve_exact(page.len().max(CHILDREN).min(PAGE_TIMERS - page.len()));
        }
        page.push(timer);
        self.len += 1;
        self.replace(self.len - 1, timer, placed);
    }

    pub fn remove(&mut self, position: usize, placed: impl FnMut(Handle, usize)) {
        self.len -= 1;
        let last = self.pages[self.len / PAGE_TIMERS].pop().expect("no page is empty");
        if self.len.is_multiple_of(PAGE_TIMERS) {
            self.pages.pop();
        }
        if position < self.len {
            self.replace(position, last, placed);
        } else if self.len == 0 {
            *self = Self::default();
        }
    }

    /// Puts `timer` in place of the one at `position`, and moves it to where it belongs.
    pub fn replace(
        &mut self,
        mut position: usize,
        timer: Timer,
        mut placed: impl FnMut(Handle, usize),
    ) {
        loop {
            let next = self.neighbour_out_of_order(position, timer.deadline);
            let settled = next.map_or(timer, |next| *self.get(next));
            *self.get_mut(position) = settled;
            placed(settled.entry, position);
            let Some(next) = next else { return };
            position = next;
        }
    }

    /// The parent or child that would have to change places with `deadline` at `position`.
    #[inline]
    fn neighbour_out_of_order(&self, position: usize, deadline: u64) -> Option<usize> {
        let deadline_at = |&position: &usize| self.get(position).deadline;
        let parent = position.checked_sub(1).map(|before| before / CHILDREN);
        parent.filter(|parent| deadline_at(parent) > deadline).or_else(|| {
            let children = position * CHILDREN + 1..self.len.min((position + 1) * CHILDREN + 1);
            children.min_by_key(deadline_at).filter(|child| deadline_at(child) < deadline)
        })
    }

    pub fn validate(&self) {
        assert_eq!(self.len, self.pages.iter().map(|page| page.len()).sum());
        for position in 0..self.len {
            assert_eq!(self.neighbour_out_of_order(position, self.get(position).deadline), None);
        }
    }
}
