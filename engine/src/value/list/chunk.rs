//! One block of a large list, with room to push at its ends.
//!
//! ```text
//! [ free | tags | free | payloads | free ]
//! ```
//! A push at the front uses the first two gaps, and one at the back the last two.

use std::ops::Range;

use super::run::{End, Item, Run};
use crate::memory::{Block, movable, prefetch};

/// The room to leave at each end of a new chunk, as the lanes divide it.
#[derive(Clone, Copy)]
struct Room {
    tags: usize,
    payloads: usize,
}

#[derive(Clone)]
pub struct Chunk {
    block: Block,
    tags: Range<u32>,
    payloads: Range<u32>,
    /// The position of its first element. Positions wrap, and only their differences matter.
    pub position: usize,
}

movable!(Chunk { block } plain { tags, payloads, position });

fn widen(range: &Range<u32>) -> Range<usize> {
    range.start as usize..range.end as usize
}

impl Chunk {
    /// The pieces joined, with no room to spare.
    pub fn of(pieces: &[Run]) -> Self {
        let block = Block::new(pieces.iter().map(|piece| piece.bytes()).sum());
        Self::lay_out(block, pieces, Room { tags: 0, payloads: 0 }, 0)
    }

    /// `run` in a block of `capacity`, with room for `item` at `end`. The rest of the room goes to
    /// that end too, but for a quarter if `both_ends` may be pushed at.
    pub fn with_room(run: Run, capacity: usize, item: Item, end: End, both_ends: bool) -> Self {
        let block = Block::new(capacity);
        let (count, bytes) = (run.len() + 1, run.bytes() + item.bytes());
        // Further elements are taken to be of the average size.
        let divide = |spare: usize| {
            let tags = spare * count / bytes;
            Room { tags, payloads: spare - tags }
        };
        let spare = block.len() - bytes;
        let far_spare = if both_ends { spare / 4 } else { 0 };
        let (far, near) = (divide(far_spare), divide(spare - far_spare));
        let near = Room { tags: near.tags + 1, payloads: near.payloads + item.payload_len };
        let (front, back) = if end == End::Front { (near, far) } else { (far, near) };
        Self::lay_out(block, &[run], front, back.tags)
    }

    fn lay_out(mut block: Block, pieces: &[Run], front: Room, back_tags: usize) -> Self {
        let mut fill = |start: usize, lane: for<'r> fn(&Run<'r>) -> &'r [u8]| {
            let end = pieces.iter().map(lane).fold(start, |at, bytes| {
                block[at..at + bytes.len()].copy_from_slice(bytes);
                at + bytes.len()
            });
            start as u32..end as u32
        };
        let tags = fill(front.tags, |run| run.tags);
        let payloads = fill(tags.end as usize + back_tags + front.payloads, |run| run.payloads);
        Self { block, tags, payloads, position: 0 }
    }

    #[inline]
    pub fn run(&self) -> Run<'_> {
        Run { tags: &self.block[widen(&self.tags)], payloads: &self.block[widen(&self.payloads)] }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.tags.len()
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        self.tags.len() + self.payloads.len()
    }

    #[inline]
    pub fn capacity(&self) -> usize {
        self.block.len()
    }

    #[inline]
    pub fn has_room(&self, end: End, item: Item) -> bool {
        let middle = (self.payloads.start - self.tags.end) as usize;
        match end {
            End::Front => self.tags.start > 0 && middle >= item.payload_len,
            End::Back => {
                middle > 0 && self.capacity() - self.payloads.end as usize >= item.payload_len
            }
        }
    }

    /// There must be room.
    #[inline]
    pub fn push(&mut self, end: End, item: Item) {
        let len = item.payload_len as u32;
        let (tag_at, payload_at) = match end {
            End::Front => {
                self.position = self.position.wrapping_sub(1);
                self.tags.start -= 1;
                self.payloads.start -= len;
                (self.tags.start, self.payloads.start)
            }
            End::Back => {
                self.tags.end += 1;
                self.payloads.end += len;
                (self.tags.end - 1, self.payloads.end - len)
            }
        };
        self.write(tag_at as usize, payload_at as usize, item);
    }

    #[inline]
    fn write(&mut self, tag_at: usize, payload_at: usize, item: Item) {
        self.block[tag_at] = item.tag;
        item.write_payload(&mut self.block[payload_at..][..item.payload_len]);
    }

    /// Replaces the element at `index`, if it is as long as `item`.
    pub fn overwrite(&mut self, index: usize, item: Item) -> bool {
        let (before, rest) = self.run().split_at(index);
        let fits = rest.bytes() - rest.without(End::Front, 1).bytes() == item.bytes();
        if fits {
            let payload_at = self.payloads.start as usize + before.payloads.len();
            self.write(self.tags.start as usize + index, payload_at, item);
        }
        fits
    }

    /// Drops `count` elements at one end, and returns the bytes that they took.
    #[inline]
    pub fn trim(&mut self, end: End, count: usize) -> usize {
        let dropped = self.payloads.len() - self.run().without(end, count).payloads.len();
        match end {
            End::Front => {
                self.position = self.position.wrapping_add(count);
                self.tags.start += count as u32;
                self.payloads.start += dropped as u32;
            }
            End::Back => {
                self.tags.end -= count as u32;
                self.payloads.end -= dropped as u32;
            }
        }
        count + dropped
    }

    pub fn prefetch(&self, end: End) {
        for lane in [&self.tags, &self.payloads] {
            let offset = if end == End::Front { lane.start } else { lane.end };
            prefetch(self.block.as_ptr().wrapping_add(offset as usize));
        }
    }
}
