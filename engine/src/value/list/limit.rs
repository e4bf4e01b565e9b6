//! What `list-max-listpack-size` allows in one chunk.

use crate::config::Packing;

/// The bytes of a chunk that is limited by count.
const COUNTED_BYTES_MAX: usize = 8 << 10;

/// A single element may exceed it.
#[derive(Clone, Copy)]
pub struct Limit {
    pub count: usize,
    pub bytes: usize,
}

impl Limit {
    #[inline]
    pub fn of(packing: &Packing) -> Self {
        match packing.list_size {
            count @ 0.. => Self { count: count.max(1) as usize, bytes: COUNTED_BYTES_MAX },
            level => Self { count: usize::MAX, bytes: 2048 << level.unsigned_abs().min(5) },
        }
    }

    #[inline]
    pub fn holds(self, count: usize, bytes: usize) -> bool {
        count <= self.count && bytes <= self.bytes
    }

    #[inline]
    pub fn halved(self) -> Self {
        Self { count: self.count / 2, bytes: self.bytes / 2 }
    }
}
