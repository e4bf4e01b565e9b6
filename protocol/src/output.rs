//! A byte buffer with a size guard, that appends several pieces for one capacity check.
//!
//! The guard is consulted only when the buffer must grow. Growth stops at the limit, so a buffer
//! that started below it notices the very first write that does not fit.

use crate::loans::Loans;

#[derive(Debug)]
pub(crate) struct Output {
    pub bytes: Vec<u8>,
    pub loans: Loans,
    pub limit: usize,
    pub overflowed: bool,
    /// The length of the writes that did not fit.
    pub dropped: usize,
}

impl Default for Output {
    fn default() -> Self {
        let (bytes, loans) = Default::default();
        Self { bytes, loans, limit: usize::MAX, overflowed: false, dropped: 0 }
    }
}

impl Output {
    const FIRST_CAPACITY: usize = 64;

    /// Appends all of the pieces, or none if they would pass the limit.
    #[inline(always)]
    pub fn append<const N: usize>(&mut self, pieces: [&[u8]; N]) {
        let added = pieces.iter().fold(0usize, |sum, piece| sum.saturating_add(piece.len()));
        if added > self.bytes.capacity() - self.bytes.len() && !self.grow(added) {
            return;
        }
        let mut len = self.bytes.len();
        for piece in pieces {
            // SAFETY: the check above left room for `added` bytes, the sum of the pieces. No piece
            // overlaps the buffer, which is borrowed exclusively.
            unsafe {
                let end = self.bytes.as_mut_ptr().add(len);
                end.copy_from_nonoverlapping(piece.as_ptr(), piece.len());
            }
            len += piece.len();
        }
        // SAFETY: the loop initialised every byte up to `len`, which is within the capacity.
        unsafe { self.bytes.set_len(len) };
    }

    #[cold]
    fn grow(&mut self, added: usize) -> bool {
        let needed = self.bytes.len().saturating_add(added);
        let limit = self.limit.saturating_sub(self.loans.bytes);
        if needed > limit {
            (self.overflowed, self.dropped) = (true, self.dropped.saturating_add(added));
            return false;
        }
        let capacity = (self.bytes.capacity() * 2).max(Self::FIRST_CAPACITY);
        self.bytes.reserve_exact(capacity.clamp(needed, limit) - self.bytes.len());
        true
    }
}
