//! The buckets for one range of hash positions, small enough to rebuild without a pause.
//!
//! Entries lie in order of position, unless they come from a narrow part of the range, as they do
//! while another table is copied in the order of its scan. In order they would all share a few
//! home buckets, so such a segment is *scattered* until a rebuild finds it evenly filled.

use std::ops::Range;

use super::bucket::{Bucket, SLOTS};
use super::hash::KeyHash;
use crate::memory::{CACHE_LINE, Handle, TableBlock, movable};

/// Loads in percent. Growing from the highest to the usual one is a step of about 1.25x.
const LOAD_MAX: usize = 90;
pub const LOAD_USUAL: usize = 73;
const LOAD_MIN: usize = 30;
/// For entries that are all known beforehand: the average of a table that grew.
pub const LOAD_SETTLED: usize = 82;
/// Detours for each entry that call for a rebuild. Evenly spread entries make under one.
const DETOURS_MAX: usize = 4;
/// So many detours are harmless, however few the entries.
const DETOURS_FREE: usize = 64;
/// The bytes of a bucket that come before its handles.
const HEAD_LEN: usize = std::mem::offset_of!(Bucket, handles);
/// 2^32 divided by the golden ratio, and odd.
const SCATTER: u32 = 0x9E37_79B9;

#[derive(Clone)]
pub struct Segment {
    block: TableBlock,
    len: u32,
    /// The sum of its entries' distances from their home buckets.
    detours: u32,
    /// The first position held.
    pub start: u32,
    /// Stretches its positions over all 32 bits: `1 << depth`, times `SCATTER` if scattered.
    stretch: u32,
}

movable!(Segment { block } plain { len, detours, start, stretch });

impl Segment {
    /// With room for `len` entries at `load`.
    pub fn empty(start: u32, depth: u32, len: usize, load: usize) -> Self {
        let buckets = (len * 100).div_ceil(SLOTS * load).max(1);
        let block = TableBlock::new(buckets * size_of::<Bucket>());
        Self { block, len: 0, detours: 0, start, stretch: 1 << depth }
    }

    pub fn new(start: u32, depth: u32, entries: &[(KeyHash, Handle)]) -> Self {
        let mut segment = Self::empty(start, depth, entries.len(), LOAD_USUAL);
        let is_even = entries.iter().all(|&(hash, handle)| {
            segment.insert(hash, handle);
            segment.detours() <= entries.len() / 2 + DETOURS_FREE
        });
        if !is_even {
            segment.block.fill(0);
            (segment.len, segment.detours, segment.stretch) = (0, 0, SCATTER << depth);
            entries.iter().for_each(|&(hash, handle)| segment.insert(hash, handle));
        }
        segment
    }

    /// Writes all but the handles of a segment that holds every position.
    pub fn write_layout(&self, out: &mut Vec<u8>) {
        out.extend([self.detours, self.stretch].map(u32::to_le_bytes).as_flattened());
        self.block.chunks(CACHE_LINE).for_each(|bucket| out.extend(&bucket[..HEAD_LEN]));
    }

    /// The inverse, which fills the slots that were taken with `handles`, in order.
    pub fn from_layout(layout: &[u8], mut handles: impl ExactSizeIterator<Item = Handle>) -> Self {
        let (words, heads) = layout.split_at(2 * size_of::<u32>());
        let [detours, stretch] = bytemuck::pod_read_unaligned::<[u32; 2]>(words).map(u32::from_le);
        let mut block = TableBlock::new(heads.len() / HEAD_LEN * CACHE_LINE);
        for (bucket, head) in block.chunks_mut(CACHE_LINE).zip(heads.chunks(HEAD_LEN)) {
            bucket[..HEAD_LEN].copy_from_slice(head);
        }
        let mut segment = Self { block, len: handles.len() as u32, detours, start: 0, stretch };
        for bucket in segment.buckets_mut() {
            let tags = bucket.tags;
            for slot in (0..SLOTS).filter(|&slot| tags[slot] != 0) {
                bucket.handles[slot] = handles.next().expect("each taken slot has a handle");
            }
        }
        segment
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len as usize
    }

    #[inline]
    pub fn detours(&self) -> usize {
        self.detours as usize
    }

    /// The number of leading bits that all its positions share.
    pub fn depth(&self) -> u32 {
        self.stretch.trailing_zeros()
    }

    pub fn is_scattered(&self) -> bool {
        !self.stretch.is_power_of_two()
    }

    #[inline(always)]
    pub fn buckets(&self) -> &[Bucket] {
        bytemuck::must_cast_slice(self.block.as_chunks::<CACHE_LINE>().0)
    }

    #[inline(always)]
    fn buckets_mut(&mut self) -> &mut [Bucket] {
        bytemuck::must_cast_slice_mut(self.block.as_chunks_mut::<CACHE_LINE>().0)
    }

    pub fn heap_bytes(&self) -> usize {
        self.block.len()
    }

    #[inline]
    pub fn is_crowded(&self) -> bool {
        self.len() * 100 > self.buckets().len() * SLOTS * LOAD_MAX
            || self.detours() > self.len() * DETOURS_MAX + DETOURS_FREE
    }

    #[inline]
    pub fn is_sparse(&self) -> bool {
        self.len == 0
            || (self.buckets().len() > 1
                && self.len() * 100 < self.buckets().len() * SLOTS * LOAD_MIN)
    }

    pub fn positions(&self) -> Range<u64> {
        u64::from(self.start)..u64::from(self.start) + (1 << (32 - self.depth()))
    }

    /// The bucket where a search for `position` begins. Unless the segment is scattered, it never
    /// falls as `position` rises.
    #[inline(always)]
    pub fn home(&self, position: u32) -> usize {
        let within = position.wrapping_mul(self.stretch);
        ((u64::from(within) * self.buckets().len() as u64) >> 32) as usize
    }

    /// The first position whose home is `bucket` or later, in a segment that is not scattered.
    pub fn first_position(&self, bucket: usize) -> u64 {
        let offset = ((bucket as u64) << (32 - self.depth())).div_ceil(self.buckets().len() as u64);
        u64::from(self.start) + offset
    }

    #[inline]
    pub fn after(&self, bucket: usize) -> usize {
        if bucket + 1 == self.buckets().len() { 0 } else { bucket + 1 }
    }

    /// The bucket and slot of the first entry with this hash's tag that `accepts`.
    #[inline(always)]
    pub fn find(
        &self,
        hash: KeyHash,
        mut accepts: impl FnMut(Handle) -> bool,
    ) -> Option<(usize, usize)> {
        let (tag, home) = (hash.tag(), self.home(hash.position()));
        let mut index = home;
        loop {
            let bucket = &self.buckets()[index];
            for slot in bucket.slots_tagged(tag) {
                if accepts(bucket.handles[slot]) {
                    return Some((index, slot));
                }
            }
            index = self.after(index);
            if bucket.overflow(tag) == 0 || index == home {
                return None;
            }
        }
    }

    /// There is always room: a crowded segment is rebuilt before the next insert.
    #[inline]
    pub fn insert(&mut self, hash: KeyHash, handle: Handle) {
        let mut index = self.home(hash.position());
        self.len += 1;
        loop {
            let bucket = &mut self.buckets_mut()[index];
            if let Some(slot) = bucket.slots_tagged(0).next() {
                (bucket.tags[slot], bucket.handles[slot]) = (hash.tag(), handle);
                return;
            }
            bucket.count_overflow(hash.tag(), 1);
            self.detours += 1;
            index = self.after(index);
        }
    }

    #[inline]
    fn slot_of(&self, hash: KeyHash, handle: Handle) -> (usize, usize) {
        self.find(hash, |found| found == handle).expect("the entry is in the table")
    }

    pub fn replace(&mut self, hash: KeyHash, old: Handle, new: Handle) {
        let (index, slot) = self.slot_of(hash, old);
        self.buckets_mut()[index].handles[slot] = new;
    }

    #[inline]
    pub fn remove(&mut self, hash: KeyHash, handle: Handle) {
        let (index, slot) = self.slot_of(hash, handle);
        self.buckets_mut()[index].tags[slot] = 0;
        self.len -= 1;
        let mut passed = self.home(hash.position());
        while passed != index {
            self.buckets_mut()[passed].count_overflow(hash.tag(), -1);
            self.detours -= 1;
            passed = self.after(passed);
        }
    }
}
