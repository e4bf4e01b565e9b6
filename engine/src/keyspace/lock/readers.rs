//! Where readers say which shard they are in, each on cache lines of its own.
//!
//! There is a row of marks for each worker. Whoever needs a shard alone goes down its column.

use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};

use crossbeam::utils::CachePadded;

use super::super::sync::{AtomicU16, SPINS, spin_loop};
use super::shard_set::{Bitmap, SHARDS_MAX};

const PRESENT: u16 = 1;
/// Above `PRESENT`, a mark counts the reads that have ended. The count wraps.
const ONE_READ: u16 = 2;

/// What a worker keeps in order to read shards beside others.
pub struct Reader {
    /// Two that have the same row find out by meeting, and one moves on.
    row: usize,
    /// The shards that were open to readers when it last looked.
    pub(super) shared: Bitmap,
}

impl Reader {
    pub fn new(worker: usize) -> Self {
        Self { row: worker, shared: Bitmap::default() }
    }

    #[inline(always)]
    pub fn expects_to_share(&self, shard: usize) -> bool {
        self.shared.contains(shard)
    }
}

pub struct Rows(Box<[CachePadded<[AtomicU16; SHARDS_MAX]>]>);

impl Rows {
    pub fn new(count: usize) -> Self {
        let row = |_| CachePadded::new(std::array::from_fn(|_| AtomicU16::new(0)));
        Self((0..count).map(row).collect())
    }

    #[inline(always)]
    pub fn count(&self) -> usize {
        self.0.len()
    }

    #[inline(always)]
    pub fn mark(&self, reader: &mut Reader, shard: usize) -> Option<Mark<'_>> {
        if reader.row >= self.count() {
            reader.row %= self.count();
        }
        let place = &self.0[reader.row][shard];
        let before = place.load(Relaxed) & !PRESENT;
        if place.compare_exchange(before, before | PRESENT, SeqCst, Relaxed).is_err() {
            reader.row += 1;
            return None;
        }
        Some(Mark { place, after: before })
    }

    pub fn has_any_in(&self, shard: usize) -> bool {
        self.0.iter().any(|row| row[shard].load(Relaxed) & PRESENT != 0)
    }

    /// Gives the shard's count of reads once nobody is in it, unless that takes over a brief spin.
    pub fn await_leaving(&self, shard: usize) -> Option<ReadCount> {
        let mut count = 0_u16;
        for row in &self.0 {
            let look = || Some(row[shard].load(SeqCst)).filter(|mark| mark & PRESENT == 0);
            let look_again = |_| {
                spin_loop();
                look()
            };
            count = count.wrapping_add(look().or_else(|| (0..SPINS).find_map(look_again))?);
        }
        Some(ReadCount(count))
    }
}

#[derive(Clone, Copy)]
pub struct ReadCount(pub(super) u16);

impl ReadCount {
    pub fn since(self, earlier: Self) -> usize {
        usize::from(self.0.wrapping_sub(earlier.0) / ONE_READ)
    }
}

/// A reader's presence in a shard, until it is dropped.
pub struct Mark<'a> {
    place: &'a AtomicU16,
    after: u16,
}

impl Mark<'_> {
    #[inline(always)]
    pub fn count_read(&mut self) {
        self.after = self.after.wrapping_add(ONE_READ);
    }
}

impl Drop for Mark<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.place.store(self.after, Release);
    }
}
