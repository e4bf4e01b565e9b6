//! An owned run of bytes whose length is what it really costs.

use std::alloc::{self, Layout};
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use super::CACHE_LINE;
use super::pool::{self, GRAIN};

/// From this length on, a block is whole pages that can go back to the system.
const POOLED_MIN: usize = 16 << 10;
/// The heap starts blocks of whole cache lines on one by itself up to this length. To align a
/// longer one it pads it, which for a block that fills its size class costs the next class.
const SELF_ALIGNED_MAX: usize = 1 << 10;
const MOVE_STEP: usize = 1 << 20;

pub type Block = BlockIn<{ pool::VALUES }>;
pub type TableBlock = BlockIn<{ pool::TABLES }>;

/// Initialised bytes with unspecified contents.
pub struct BlockIn<const ZONE: usize> {
    start: NonNull<u8>,
    len: usize,
}

// SAFETY: a block is the only owner of its bytes, like a `Box<[u8]>`.
unsafe impl<const ZONE: usize> Send for BlockIn<ZONE> {}

impl<const ZONE: usize> BlockIn<ZONE> {
    /// The length of the block that `new(len)` makes.
    pub fn fit(len: usize) -> usize {
        if len <= 64 {
            len.next_multiple_of(16)
        } else {
            // The heap has four size classes to each doubling.
            len.next_multiple_of((1 << (len.ilog2() - 2)).min(GRAIN))
        }
    }

    pub fn new(len: usize) -> Self {
        Self::allocate(Self::fit(len))
    }

    /// Starts on a cache line. `len` is whole lines, and the block may be one short of it.
    pub fn of_lines(len: usize) -> Self {
        let len = Self::fit(len);
        let is_padded = len > SELF_ALIGNED_MAX && len < POOLED_MIN;
        Self::allocate(if is_padded { len - CACHE_LINE } else { len })
    }

    fn allocate(len: usize) -> Self {
        let start = match len {
            0 => return Self::default(),
            POOLED_MIN.. => pool::take(ZONE, len),
            // SAFETY: the layout's size is not zero.
            _ => NonNull::new(unsafe { alloc::alloc_zeroed(heap_layout(len)) })
                .unwrap_or_else(|| alloc::handle_alloc_error(heap_layout(len))),
        };
        Self { start, len }
    }

    /// Moves the first `kept` bytes to a new block of `len`. The old one is given back piece by
    /// piece, so that the bytes are never resident twice.
    pub fn regrow(&mut self, kept: usize, len: usize) {
        let mut grown = Self::new(len);
        for start in (0..kept).step_by(MOVE_STEP).rev() {
            let piece = start..kept.min(start + MOVE_STEP);
            grown[piece.clone()].copy_from_slice(&self[piece]);
            self.shrink_towards(start);
        }
        *self = grown;
    }

    /// Gives back whatever whole pages lie beyond the first `len` bytes.
    pub fn shrink_towards(&mut self, len: usize) {
        let len = len.next_multiple_of(GRAIN).max(POOLED_MIN);
        if len < self.len {
            // SAFETY: a block longer than `POOLED_MIN` is pooled, both lengths are multiples of
            // `GRAIN`, and the next line ends all access to the tail.
            unsafe { pool::give_back(ZONE, self.start.add(len), self.len - len) };
            self.len = len;
        }
    }
}

fn heap_layout(len: usize) -> Layout {
    let leaves_room = len <= SELF_ALIGNED_MAX || len < Block::fit(len);
    let align = if leaves_room && len.is_multiple_of(CACHE_LINE) { CACHE_LINE } else { 8 };
    Layout::from_size_align(len, align).expect("heap blocks are small")
}

impl<const ZONE: usize> Default for BlockIn<ZONE> {
    fn default() -> Self {
        Self { start: NonNull::<u64>::dangling().cast(), len: 0 }
    }
}

impl<const ZONE: usize> Drop for BlockIn<ZONE> {
    fn drop(&mut self) {
        match self.len {
            0 => {}
            // SAFETY: `allocate` took this run from the pool, and `shrink_towards` keeps it this long.
            POOLED_MIN.. => unsafe { pool::give_back(ZONE, self.start, self.len) },
            // SAFETY: `allocate` made it with this layout; heap blocks never change length.
            _ => unsafe { alloc::dealloc(self.start.as_ptr(), heap_layout(self.len)) },
        }
    }
}

impl<const ZONE: usize> Deref for BlockIn<ZONE> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: `allocate` obtained `len` initialised bytes, which this block alone owns.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl<const ZONE: usize> DerefMut for BlockIn<ZONE> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as for `deref`, and `&mut self` excludes other borrows.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

impl<const ZONE: usize> Clone for BlockIn<ZONE> {
    fn clone(&self) -> Self {
        let mut copy = Self::allocate(self.len);
        copy.copy_from_slice(self);
        copy
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn aligning_a_block_never_takes_it_into_the_next_size_class() {
        for len in (CACHE_LINE..2 * POOLED_MIN).step_by(CACHE_LINE) {
            let lines = Block::of_lines(len);
            assert!(lines.len() + CACHE_LINE >= len);
            for block in [&lines, &lines.clone()] {
                assert!(block.as_ptr().addr().is_multiple_of(CACHE_LINE), "{len}");
            }
            for block in [lines, Block::new(len)] {
                if (SELF_ALIGNED_MAX + 1..POOLED_MIN).contains(&block.len()) {
                    let padding = heap_layout(block.len()).align().saturating_sub(16);
                    assert_eq!(Block::fit(block.len() + padding), Block::fit(len));
                }
            }
        }
    }
}
