//! An arena's pages, and the 32-bit handles that point into them.
//!
//! ```text
//! | record | hole | record | record |   unused   |
//! 0                                end      block.len()
//! ```

use super::{Block, movable};

/// Records start on multiples of this, which lets 16 bits address a page.
pub const ALIGN: usize = 4;
pub const PAGE_BYTES_MAX: usize = ALIGN << 16;
/// The first byte of a hole. No record may begin with it.
pub const FREE_MARK: u8 = 0xFF;

/// A record's page and offset. It stays valid until the record is freed or compacted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, packed)]
pub struct Handle(u32);

impl Handle {
    pub(super) const NONE: Self = Self(u32::MAX);

    #[inline]
    pub(super) fn new(page: usize, offset: usize) -> Self {
        Self((page << 16) as u32 | (offset / ALIGN) as u32)
    }

    #[inline]
    pub(super) fn page(self) -> usize {
        (self.0 >> 16) as usize
    }

    #[inline]
    pub(super) fn offset(self) -> usize {
        (self.0 & 0xFFFF) as usize * ALIGN
    }
}

#[derive(Clone, Default)]
pub struct Page {
    pub block: Block,
    /// Records and holes fill the block up to here.
    pub end: u32,
    /// Bytes in records.
    pub live: u32,
}

movable!(plain Handle);
movable!(Page { block } plain { end, live });

impl Page {
    pub fn holes(&self) -> usize {
        (self.end - self.live) as usize
    }

    pub fn unused(&self) -> usize {
        self.block.len() - self.end as usize
    }

    /// The length of the hole at `offset`, unless a record or nothing starts there.
    #[inline]
    pub fn hole_at(&self, offset: usize) -> Option<usize> {
        (offset < self.end as usize && self.block[offset] == FREE_MARK)
            .then(|| (self.word(offset) >> 8) as usize)
    }

    pub fn mark_hole(&mut self, offset: usize, len: usize) {
        self.set_word(offset, (len as u32) << 8 | u32::from(FREE_MARK));
    }

    /// A handle stored in a hole.
    pub fn link(&self, offset: usize) -> Handle {
        Handle(self.word(offset))
    }

    pub fn set_link(&mut self, offset: usize, handle: Handle) {
        self.set_word(offset, handle.0);
    }

    fn word(&self, offset: usize) -> u32 {
        u32::from_le_bytes(*self.block[offset..].first_chunk().expect("a whole word"))
    }

    fn set_word(&mut self, offset: usize, word: u32) {
        self.block[offset..offset + 4].copy_from_slice(&word.to_le_bytes());
    }
}
