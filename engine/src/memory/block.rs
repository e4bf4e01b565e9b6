//! An owned run of bytes whose length is what it really costs.

use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use super::mover::{Movable, Mover};
use super::pool;

const MOVE_STEP: usize = 1 << 20;

pub type Block = BlockIn<{ pool::VALUES }>;
/// Starts out as zeros.
pub type TableBlock = BlockIn<{ pool::INDEXES }>;

/// Initialised bytes with unspecified contents; those of whole cache lines start on one.
pub struct BlockIn<const ZONE: usize> {
    start: NonNull<u8>,
    len: usize,
}

// SAFETY: a block is the only owner of its bytes, like a `Box<[u8]>`.
unsafe impl<const ZONE: usize> Send for BlockIn<ZONE> {}
// SAFETY: likewise, and its bytes are written only through `&mut self`.
unsafe impl<const ZONE: usize> Sync for BlockIn<ZONE> {}

impl<const ZONE: usize> BlockIn<ZONE> {
    /// The length of the block that `new(len)` makes.
    pub fn fit(len: usize) -> usize {
        pool::fit(len)
    }

    pub fn new(len: usize) -> Self {
        let len = Self::fit(len);
        if len == 0 {
            return Self::default();
        }
        let start = pool::take(ZONE, len);
        if !pool::is_initialised(ZONE, len) {
            // SAFETY: these bytes were just taken.
            unsafe { start.write_bytes(0, len) };
        }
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

    /// Gives back what it can of all that lies beyond the first `len` bytes.
    pub fn shrink_towards(&mut self, len: usize) {
        // SAFETY: the block owns the allocation, and ends all access to the tail.
        self.len = unsafe { pool::shrink(ZONE, self.start, self.len, len) };
    }
}

impl<const ZONE: usize> Movable for BlockIn<ZONE> {
    fn relocate(&mut self, mover: &mut Mover) {
        // SAFETY: the block owns the allocation, and `&mut self` excludes borrows of it.
        unsafe { mover.allocation(ZONE, self.start, self.len, |to| self.start = to) };
    }
}

impl<const ZONE: usize> Default for BlockIn<ZONE> {
    fn default() -> Self {
        Self { start: NonNull::<u64>::dangling().cast(), len: 0 }
    }
}

impl<const ZONE: usize> Drop for BlockIn<ZONE> {
    fn drop(&mut self) {
        if self.len > 0 {
            // SAFETY: the block owns the allocation.
            unsafe { pool::give_back(ZONE, self.start, self.len) };
        }
    }
}

impl<const ZONE: usize> Deref for BlockIn<ZONE> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: `new` obtained `len` initialised bytes, which this block alone owns.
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

impl<const ZONE: usize> AsRef<[u8]> for BlockIn<ZONE> {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl<const ZONE: usize> Clone for BlockIn<ZONE> {
    fn clone(&self) -> Self {
        let mut copy = Self::new(self.len);
        copy.copy_from_slice(self);
        copy
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::CACHE_LINE;

    #[test]
    fn blocks_that_share_pages_keep_their_bytes_while_their_neighbours_are_released() {
        let filled = |number: usize| {
            let mut block = Block::new(CACHE_LINE * (1 + number % 150));
            assert!(block.as_ptr().addr().is_multiple_of(CACHE_LINE));
            block.fill(number as u8 | 1);
            (number, block)
        };
        let mut blocks: Vec<_> = (0..2000).map(filled).collect();
        for modulus in [2, 3, 5, 7] {
            blocks.retain(|(number, _)| number % modulus != 0);
            for (number, block) in &blocks {
                assert!(block.iter().all(|&byte| byte == *number as u8 | 1));
            }
        }
    }
}
