//! Finds a hole for a new record in constant time.
//!
//! Holes of similar length form a doubly linked list, threaded through the holes themselves:
//! `| mark, length | next | previous |`. A hole too short for that is in no list, and waits for
//! a neighbour or for compaction. The `previous` of a list's head is never read.

use super::page::{ALIGN, Handle, Page};
use super::{Array, movable, prefetch};

const NEXT: usize = 4;
const PREVIOUS: usize = 8;
const LISTED_MIN: usize = 12;
/// Up to here each length has its own list; beyond, each doubling has 16.
const EXACT_MAX: usize = 512;

#[derive(Clone, Default)]
pub struct FreeLists {
    heads: Array<Handle>,
    /// A bit for each list that is not empty.
    occupied: [u64; 5],
}

movable!(FreeLists { heads } plain { occupied });

fn list_for(len: usize) -> usize {
    if len < EXACT_MAX {
        return len / ALIGN;
    }
    let doublings = (len.ilog2() - EXACT_MAX.ilog2()) as usize;
    EXACT_MAX / ALIGN + doublings * 16 + (len >> (len.ilog2() - 4)) % 16
}

impl FreeLists {
    pub fn heap_bytes(&self) -> usize {
        self.heads.heap_bytes()
    }

    /// Turns `len` bytes at `hole` into a hole.
    pub fn add(&mut self, pages: &mut [Page], hole: Handle, len: usize) {
        let page = &mut pages[hole.page()];
        page.mark_hole(hole.offset(), len);
        if len < LISTED_MIN {
            return;
        }
        let list = list_for(len);
        if list >= self.heads.len() {
            self.heads.extend((self.heads.len()..=list).map(|_| Handle::NONE));
        }
        let next = std::mem::replace(&mut self.heads[list], hole);
        page.set_link(hole.offset() + NEXT, next);
        if next != Handle::NONE {
            pages[next.page()].set_link(next.offset() + PREVIOUS, hole);
        }
        self.occupied[list / 64] |= 1 << (list % 64);
    }

    pub fn remove(&mut self, pages: &mut [Page], hole: Handle, len: usize) {
        if len < LISTED_MIN {
            return;
        }
        let list = list_for(len);
        let page = &pages[hole.page()];
        let next = page.link(hole.offset() + NEXT);
        if self.heads[list] == hole {
            self.heads[list] = next;
            if let Some(page) = pages.get(next.page()) {
                prefetch(page.block.as_ptr().wrapping_add(next.offset()));
            }
            self.occupied[list / 64] &= !(u64::from(next == Handle::NONE) << (list % 64));
            return;
        }
        let previous = page.link(hole.offset() + PREVIOUS);
        pages[previous.page()].set_link(previous.offset() + NEXT, next);
        if next != Handle::NONE {
            pages[next.page()].set_link(next.offset() + PREVIOUS, previous);
        }
    }

    /// About the shortest hole of at least `len` bytes, with its length.
    #[inline]
    pub fn find(&self, pages: &[Page], len: usize) -> Option<(Handle, usize)> {
        let head = |list: usize| {
            let hole = self.heads[list];
            (hole, pages[hole.page()].hole_at(hole.offset()).expect("lists hold holes"))
        };
        let list = self.first_occupied(list_for(len))?;
        // Only the list of `len` itself can hold shorter holes.
        Some(head(list))
            .filter(|&(_, found)| found >= len)
            .or_else(|| self.first_occupied(list + 1).map(head))
    }

    #[inline]
    fn first_occupied(&self, from: usize) -> Option<usize> {
        let mut mask = u64::MAX << (from % 64);
        for word in from / 64..self.heads.len().div_ceil(64) {
            let lists = self.occupied[word] & std::mem::replace(&mut mask, u64::MAX);
            if lists != 0 {
                return Some(word * 64 + lists.trailing_zeros() as usize);
            }
        }
        None
    }

    /// Checks that the lists hold exactly those of `holes` that are long enough.
    pub fn validate(&self, pages: &[Page], holes: &[(Handle, usize)]) {
        let mut listed = std::collections::HashSet::new();
        for (list, &head) in self.heads.iter().enumerate() {
            assert_eq!(self.occupied[list / 64] >> (list % 64) & 1 == 1, head != Handle::NONE);
            let mut hole = head;
            while hole != Handle::NONE {
                assert!(listed.insert((hole, list)), "a free list has a cycle");
                hole = pages[hole.page()].link(hole.offset() + NEXT);
            }
        }
        let long_enough = holes.iter().filter(|&&(_, len)| len >= LISTED_MIN);
        assert_eq!(listed, long_enough.map(|&(hole, len)| (hole, list_for(len))).collect());
    }
}
