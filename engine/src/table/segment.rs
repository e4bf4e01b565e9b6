//! The buckets for one range of hash positions, small enough to rebuild without a pause.

use std::ops::Range;

use super::bucket::{Bucket, SLOTS};
use super::hash::KeyHash;
use crate::memory::{CACHE_LINE, Handle, TableBlock};

/// Loads in percent. Growing from the highest to the usual one is a step of about 1.25x.
const LOAD_MAX: usize = 90;
const LOAD_USUAL: usize = 73;
const LOAD_MIN: usize = 30;

#[derive(Clone)]
pub struct Segment {
    block: TableBlock,
    pub len: usize,
    /// The first position held.
    pub start: u32,
    /// The number of leading bits that all its positions share.
    pub depth: u32,
}

impl Segment {
    pub fn new(start: u32, depth: u32, entries: &[(KeyHash, Handle)]) -> Self {
        let buckets = (entries.len() * 100).div_ceil(SLOTS * LOAD_USUAL).max(1);
        let mut block = TableBlock::new(buckets * size_of::<Bucket>());
        block.fill(0);
        let mut segment = Self { block, len: 0, start, depth };
        for &(hash, handle) in entries {
            segment.insert(hash, handle);
        }
        segment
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
        self.len * 100 > self.buckets().len() * SLOTS * LOAD_MAX
    }

    #[inline]
    pub fn is_sparse(&self) -> bool {
        self.len == 0
            || (self.buckets().len() > 1
                && self.len * 100 < self.buckets().len() * SLOTS * LOAD_MIN)
    }

    pub fn positions(&self) -> Range<u64> {
        u64::from(self.start)..u64::from(self.start) + (1 << (32 - self.depth))
    }

    /// The bucket where a search for `position` begins. It never falls as `position` rises.
    #[inline(always)]
    pub fn home(&self, position: u32) -> usize {
        let within = (u64::from(position) << self.depth) as u32;
        ((u64::from(within) * self.buckets().len() as u64) >> 32) as usize
    }

    /// The first position whose home is `bucket` or later.
    pub fn first_position(&self, bucket: usize) -> u64 {
        let offset = ((bucket as u64) << (32 - self.depth)).div_ceil(self.buckets().len() as u64);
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
            passed = self.after(passed);
        }
    }
}
