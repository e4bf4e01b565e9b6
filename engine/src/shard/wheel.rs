//! Finds the keys whose time has come, however few they are among the rest.
//!
//! A key is filed under a slot: the first tick after its deadline if that is near, or else a
//! coarser time before it, so that slots stay few. A key that is not yet due when its slot fires
//! is filed again; that is also why extending a TTL costs nothing here.
//!
//! A slot is a series of chunks. A record remembers only its chunk, which is short enough to
//! search, so removing one key never touches another's record.

use std::collections::BTreeMap;

use rand::RngExt;
use rand::rngs::SmallRng;

use crate::memory::{Array, Handle, Movable, Mover, Shelf, movable};

const TICK_MS: u64 = 16;
const CHUNK_LEN: usize = 128;
/// A record remembers this many bits of its chunk's index. Past four million chunks, several share
/// a number and are all searched. Tests get there sooner.
pub const CHUNK_BITS: u32 = 22;
const CHUNK_NUMBERS: usize = if cfg!(test) { 16 } else { 1 << CHUNK_BITS };
/// About what a chunk costs in the map, besides its handles and its place on the shelf.
const MAP_ENTRY_BYTES: usize = 32;

struct Chunk {
    /// When it fires, and its number among the chunks that fire then.
    slot: (u64, u32),
    records: Array<Handle>,
}

#[derive(Default)]
pub struct Wheel {
    chunks: Shelf<Chunk>,
    slots: BTreeMap<(u64, u32), u32>,
    /// The chunk that was filed into last, which the next key often shares.
    recent: usize,
    len: usize,
    handle_capacity: usize,
}

movable!(Chunk { records } plain { slot });

/// The map stays in the heap: it has one entry for up to 128 keys.
impl Movable for Wheel {
    fn relocate(&mut self, mover: &mut Mover) {
        self.chunks.relocate(mover);
    }
}

fn tick_after(deadline: u64) -> u64 {
    (deadline / TICK_MS + 1) * TICK_MS
}

fn slot_time(deadline: u64, now: u64) -> u64 {
    let coarse_ms = (deadline.saturating_sub(now) / 32).next_power_of_two();
    if coarse_ms <= TICK_MS { tick_after(deadline) } else { deadline & !(coarse_ms - 1) }
}

impl Wheel {
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        if self.len == 0 {
            return 0;
        }
        self.chunks.heap_bytes() + self.map_bytes() + self.handle_capacity * size_of::<Handle>()
    }

    #[inline]
    pub fn map_bytes(&self) -> usize {
        self.chunks.len() * MAP_ENTRY_BYTES
    }

    /// Returns the chunk, for the record to remember.
    pub fn file(&mut self, record: Handle, deadline: u64, now: u64) -> u32 {
        let time = slot_time(deadline, now);
        let has_room = |chunk: &Chunk| chunk.slot.0 == time && chunk.records.len() < CHUNK_LEN;
        if !self.chunks.get(self.recent).is_some_and(has_room) {
            let last = self.slots.range((time, 0)..=(time, u32::MAX)).next_back();
            self.recent = match last.map(|(slot, &index)| (slot.1, index as usize)) {
                Some((_, index)) if has_room(&self.chunks[index]) => index,
                Some((number, _)) => self.add_chunk((time, number + 1)),
                None => self.add_chunk((time, 0)),
            };
        }
        let records = &mut self.chunks[self.recent].records;
        self.handle_capacity -= records.capacity();
        records.push(record);
        self.len += 1;
        self.handle_capacity += records.capacity();
        (self.recent % CHUNK_NUMBERS) as u32
    }

    fn add_chunk(&mut self, slot: (u64, u32)) -> usize {
        let index = self.chunks.insert(Chunk { slot, records: Array::new() });
        self.slots.insert(slot, index as u32);
        index
    }

    /// Whether the chunk is known to fire soon enough for a key with this deadline.
    #[inline]
    pub fn fires_in_time(&self, chunk: u32, deadline: u64) -> bool {
        self.chunks.limit() <= CHUNK_NUMBERS
            && self.chunks[chunk as usize].slot.0 <= tick_after(deadline)
    }

    /// The index of the record's chunk, and its place there.
    fn locate(&self, chunk: u32, record: Handle) -> (usize, usize) {
        let place_in = |index: usize| {
            let records = &self.chunks.get(index)?.records;
            Some((index, records.iter().rposition(|&filed| filed == record)?))
        };
        let mut candidates = (chunk as usize..self.chunks.limit()).step_by(CHUNK_NUMBERS);
        candidates.find_map(place_in).expect("a record knows its chunk")
    }

    pub fn replace(&mut self, chunk: u32, old: Handle, new: Handle) {
        let (index, place) = self.locate(chunk, old);
        self.chunks[index].records[place] = new;
    }

    pub fn remove(&mut self, chunk: u32, record: Handle) {
        let (index, place) = self.locate(chunk, record);
        let records = &mut self.chunks[index].records;
        records.swap_remove(place);
        self.len -= 1;
        if records.len() * 4 > records.capacity() {
            return;
        }
        self.handle_capacity -= records.capacity();
        records.shrink_to(records.len() * 2);
        self.handle_capacity += records.capacity();
        if records.is_empty() {
            self.slots.remove(&self.chunks.remove(index).slot);
            if self.chunks.is_empty() {
                *self = Self::default();
            }
        }
    }

    /// Some records whose slot has fired. The latest slot comes first, so that short-lived keys
    /// do not wait behind a crowd that is only being filed again.
    pub fn fired(&self, now: u64) -> &[Handle] {
        let latest = self.slots.range(..=(now, u32::MAX)).next_back();
        latest.map_or(&[], |(_, &index)| &self.chunks[index as usize].records)
    }

    /// When the first slot fires.
    #[inline]
    pub fn next_time(&self) -> Option<u64> {
        self.slots.first_key_value().map(|(slot, _)| slot.0)
    }

    /// Some records of the slot that fires first.
    pub fn soonest(&self) -> &[Handle] {
        self.slots.values().next().map_or(&[], |&index| &self.chunks[index as usize].records)
    }

    pub fn iter(&self) -> impl Iterator<Item = Handle> {
        self.slots.values().flat_map(|&index| self.chunks[index as usize].records.iter().copied())
    }

    /// A random record. Taking the fullest of a few chunks offsets the bias towards short ones,
    /// which hold the keys that have survived longest.
    pub fn random(&self, rng: &mut SmallRng) -> Option<Handle> {
        let mut best: &[Handle] = &[];
        if self.len == 0 {
            return None;
        }
        for _ in 0..16 {
            let Some(chunk) = self.chunks.get(rng.random_range(0..self.chunks.limit())) else {
                continue;
            };
            if let Some(&record) = chunk.records.get(rng.random_range(0..CHUNK_LEN)) {
                return Some(record);
            }
            if chunk.records.len() > best.len() {
                best = &chunk.records;
            }
        }
        if best.is_empty() {
            best = self.soonest();
        }
        Some(best[rng.random_range(0..best.len())])
    }

    /// Checks that exactly these records are filed, each in its chunk and early enough.
    pub fn validate(&self, expected: &[(Handle, u32, u64)]) {
        assert_eq!((self.iter().count(), self.slots.len()), (expected.len(), self.chunks.len()));
        assert_eq!(self.len, expected.len());
        let capacity = self.chunks.iter().map(|chunk| chunk.records.capacity());
        assert_eq!(self.handle_capacity, capacity.sum());
        for &(record, chunk, deadline) in expected {
            assert!(self.chunks[self.locate(chunk, record).0].slot.0 <= tick_after(deadline));
        }
    }
}
