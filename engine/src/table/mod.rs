//! Maps hashes to record handles, in about 6.5 bytes an entry.
//!
//! A directory indexed by the leading bits of the hash leads to a segment. Segments grow, shrink,
//! split and merge one at a time, so there is no rehash pause and no doubling spike. They keep
//! hash order, so a scan cursor is simply a position in that order.
//!
//! A bucket is one cache line with twelve 32-bit handles, and a segment grows by a quarter. The
//! hash is `ahash`, keyed per process. `dashmap` holds registries only: as the keyspace it measured
//! slower than Redis, at twice the memory.

mod bucket;
mod byte_map;
mod hash;
mod scan;
mod segment;
#[cfg(test)]
mod tests;

use rand::RngExt;
use rand::rngs::SmallRng;

use crate::memory::{Array, Handle, movable, prefetch};
use bucket::{Bucket, SLOTS};
pub use byte_map::{BATCH, ByteMap, MapBuilder};
pub use hash::KeyHash;
use segment::{LOAD_SETTLED, LOAD_USUAL, Segment};

/// A segment splits past this many entries, which bounds a rebuild to about 0.1 ms.
const SEGMENT_ENTRIES_MAX: usize = 9000;
/// How far ahead of its use a bucket is loaded when many entries are inserted.
const INSERTS_AHEAD: usize = 8;

/// The records that a table's handles lead to. The table keeps no hashes, so it asks.
pub trait Records {
    fn hash(&self, record: Handle) -> KeyHash;
    fn prefetch(&self, record: Handle);
}

#[derive(Clone, Default)]
pub struct Table {
    /// `1 << depth` indexes into `segments`; empty while the table is.
    directory: Array<u32>,
    depth: u32,
    segments: Array<Segment>,
    len: usize,
    heap_bytes: usize,
}

movable!(Table { directory, segments } plain { depth, len, heap_bytes });

impl Table {
    /// An empty table that `len` entries will fill without a rebuild. It must get at least one.
    fn with_capacity(len: usize) -> Self {
        let depth = len.div_ceil(SEGMENT_ENTRIES_MAX * 7 / 8).next_power_of_two().ilog2();
        let segment = |slot: u64| {
            Segment::empty((slot << (32 - depth)) as u32, depth, len >> depth, LOAD_SETTLED)
        };
        let (directory, segments) =
            ((0..1 << depth).collect(), (0..1 << depth).map(segment).collect());
        let table = Self { directory, depth, segments, ..Self::default() };
        Self { heap_bytes: table.count_heap_bytes(), ..table }
    }

    /// A table of `entries` with room for `spare` more, unless two of them are `same`.
    fn of(
        entries: &[(KeyHash, Handle)],
        spare: usize,
        records: &impl Records,
        same: impl Fn(Handle, Handle) -> bool,
    ) -> Option<Self> {
        if entries.is_empty() {
            return Some(Self::default());
        }
        let mut table = Self::with_capacity(entries.len() + spare);
        for (index, &(hash, record)) in entries.iter().enumerate() {
            if let Some(&(ahead, _)) = entries.get(index + INSERTS_AHEAD) {
                table.prefetch(ahead);
            }
            if table.find(hash, |other| same(record, other)).is_some() {
                return None;
            }
            table.insert(hash, record, records);
        }
        Some(table)
    }

    /// Writes all of it but the handles, unless it has more than one segment.
    fn write_layout(&self, out: &mut Vec<u8>) -> bool {
        let [segment] = &self.segments[..] else { return false };
        segment.write_layout(out);
        true
    }

    /// The table that wrote `layout`, with these handles in the places of those that it iterated.
    fn from_layout(layout: &[u8], handles: impl ExactSizeIterator<Item = Handle>) -> Self {
        let len = handles.len();
        let segments = [Segment::from_layout(layout, handles)].into_iter().collect();
        let table = Self { directory: (0..1).collect(), segments, len, ..Self::default() };
        Self { heap_bytes: table.count_heap_bytes(), ..table }
    }

    /// Rebuilds the whole table at once, with room for `spare` more entries.
    pub fn resize(&mut self, spare: usize, records: &impl Records) {
        let mut entries = Vec::with_capacity(self.len);
        self.segments.iter().for_each(|segment| list_entries(segment, records, &mut entries));
        *self = Self::of(&entries, spare, records, |_, _| false).expect("none are the same");
    }

    /// Whether it has more room than growing would have left it with.
    pub fn is_roomy(&self) -> bool {
        let buckets: usize = self.segments.iter().map(|segment| segment.buckets().len()).sum();
        self.len * 100 < buckets * SLOTS * LOAD_USUAL
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        self.heap_bytes
    }

    #[inline]
    fn directory_slot(&self, position: u64) -> usize {
        (position >> (32 - self.depth)) as usize
    }

    #[inline]
    fn segment_index(&self, position: u32) -> Option<usize> {
        self.directory.get(self.directory_slot(position.into())).map(|&index| index as usize)
    }

    #[inline]
    fn segment(&self, position: u32) -> Option<&Segment> {
        Some(&self.segments[self.segment_index(position)?])
    }

    /// The address of the bucket where `find` will begin, to prefetch.
    #[inline(always)]
    pub fn first_bucket(&self, hash: KeyHash) -> Option<usize> {
        let segment = self.segment(hash.position())?;
        Some(segment.buckets().as_ptr().wrapping_add(segment.home(hash.position())).addr())
    }

    #[inline]
    pub fn prefetch(&self, hash: KeyHash) {
        if let Some(address) = self.first_bucket(hash) {
            prefetch(std::ptr::without_provenance::<u8>(address));
        }
    }

    /// The first entry that may have this hash and that `accepts`.
    #[inline(always)]
    pub fn find(&self, hash: KeyHash, accepts: impl FnMut(Handle) -> bool) -> Option<Handle> {
        let segment = self.segment(hash.position())?;
        let (bucket, slot) = segment.find(hash, accepts)?;
        Some(segment.buckets()[bucket].handles[slot])
    }

    /// Visits the entries that may have this hash, in the first bucket that has any.
    #[inline(always)]
    pub fn candidates(&self, hash: KeyHash, visit: impl FnMut(Handle)) {
        let Some(segment) = self.segment(hash.position()) else { return };
        if let Some((index, _)) = segment.find(hash, |_| true) {
            let bucket = &segment.buckets()[index];
            bucket.slots_tagged(hash.tag()).map(|slot| bucket.handles[slot]).for_each(visit);
        }
    }

    /// Adds a record that is already written and whose key is not in the table.
    #[inline]
    pub fn insert(&mut self, hash: KeyHash, record: Handle, records: &impl Records) {
        self.len += 1;
        let Some(index) = self.segment_index(hash.position()) else {
            self.directory.push(0);
            return self.add_segment(Segment::new(0, 0, &[(hash, record)]));
        };
        self.segments[index].insert(hash, record);
        if self.segments[index].is_crowded() {
            self.grow(index, records);
        }
    }

    pub fn replace(&mut self, hash: KeyHash, old: Handle, new: Handle) {
        let index = self.segment_index(hash.position()).expect("the table has the entry");
        self.segments[index].replace(hash, old, new);
    }

    #[inline]
    pub fn remove(&mut self, hash: KeyHash, record: Handle, records: &impl Records) {
        let index = self.segment_index(hash.position()).expect("the table has the entry");
        self.segments[index].remove(hash, record);
        self.len -= 1;
        if self.len == 0 {
            *self = Self::default();
        } else if self.segments[index].is_sparse() {
            self.shrink(index, records);
        }
    }

    #[cold]
    fn grow(&mut self, index: usize, records: &impl Records) {
        let (start, depth) = (self.segments[index].start, self.segments[index].depth());
        let entries = self.take_segment(index, records);
        self.add_entries(start, depth, &entries);
    }

    /// Covers a range that has no segment, with as many as `entries` need.
    fn add_entries(&mut self, start: u32, depth: u32, entries: &[(KeyHash, Handle)]) {
        if entries.len() <= SEGMENT_ENTRIES_MAX {
            return self.add_segment(Segment::new(start, depth, entries));
        }
        if depth == self.depth {
            self.directory = self.directory.iter().flat_map(|&index| [index; 2]).collect();
            self.depth += 1;
        }
        let middle = start | 1 << (31 - depth);
        let (low, high): (Vec<_>, Vec<_>) =
            entries.iter().partition(|(hash, _)| hash.position() < middle);
        self.add_entries(start, depth + 1, &low);
        self.add_entries(middle, depth + 1, &high);
    }

    #[cold]
    fn shrink(&mut self, index: usize, records: &impl Records) {
        let (mut start, mut depth) = (self.segments[index].start, self.segments[index].depth());
        let mut entries = self.take_segment(index, records);
        while depth > 0 {
            let half = 1 << (32 - depth);
            let sibling = self.segment_index(start ^ half).expect("the directory is whole");
            let (len, sibling_depth) =
                (self.segments[sibling].len(), self.segments[sibling].depth());
            if sibling_depth != depth || entries.len() + len > SEGMENT_ENTRIES_MAX / 2 {
                break;
            }
            entries.extend(self.take_segment(sibling, records));
            (start, depth) = (start & !half, depth - 1);
        }
        self.add_segment(Segment::new(start, depth, &entries));
    }

    /// Removes a segment and returns its entries. Its directory slots dangle until one is added.
    fn take_segment(&mut self, index: usize, records: &impl Records) -> Vec<(KeyHash, Handle)> {
        let segment = self.segments.swap_remove(index);
        self.heap_bytes -= segment.heap_bytes();
        if index < self.segments.len() {
            self.point_directory_at(index);
        }
        let mut entries = Vec::with_capacity(segment.len());
        list_entries(&segment, records, &mut entries);
        entries
    }

    fn add_segment(&mut self, segment: Segment) {
        self.segments.push(segment);
        self.point_directory_at(self.segments.len() - 1);
        self.heap_bytes = self.count_heap_bytes();
    }

    fn count_heap_bytes(&self) -> usize {
        self.segments.iter().map(Segment::heap_bytes).sum::<usize>()
            + self.segments.heap_bytes()
            + self.directory.heap_bytes()
    }

    fn point_directory_at(&mut self, index: usize) {
        let positions = self.segments[index].positions();
        let slots = self.directory_slot(positions.start)..self.directory_slot(positions.end);
        self.directory[slots].fill(index as u32);
    }

    #[inline]
    fn bucket_at(&self, position: u32) -> Option<&Bucket> {
        self.segment(position).map(|segment| &segment.buckets()[segment.home(position)])
    }

    /// The entries of one bucket: a fair sample for the price of one cache miss.
    #[inline]
    pub fn sample(&self, position: u32) -> impl Iterator<Item = Handle> {
        self.bucket_at(position).into_iter().flat_map(Bucket::entries)
    }

    #[inline]
    pub fn prefetch_sample(&self, position: u32) {
        self.bucket_at(position).into_iter().for_each(|bucket| prefetch(bucket));
    }

    pub fn random(&self, rng: &mut SmallRng) -> Option<Handle> {
        loop {
            let (bucket, slot) = (self.bucket_at(rng.random())?, rng.random_range(0..SLOTS));
            if bucket.tags[slot] != 0 {
                return Some(bucket.handles[slot]);
            }
        }
    }

    /// Recounts every total, and checks that the table finds exactly the records `expected`.
    pub fn validate(&self, expected: &[Handle], records: &impl Records) {
        assert_eq!((self.len, self.iter(|_| {}).count()), (expected.len(), expected.len()));
        assert_eq!(self.len, self.segments.iter().map(Segment::len).sum());
        assert_eq!(self.heap_bytes, self.count_heap_bytes());
        for &record in expected {
            assert!(self.find(records.hash(record), |found| found == record).is_some());
        }
    }
}

/// Appends a segment's entries to `entries`, with their hashes.
fn list_entries(segment: &Segment, records: &impl Records, entries: &mut Vec<(KeyHash, Handle)>) {
    let buckets = segment.buckets();
    for (index, bucket) in buckets.iter().enumerate() {
        if let Some(ahead) = buckets.get(index + 3) {
            ahead.entries().for_each(|record| records.prefetch(record));
        }
        entries.extend(bucket.entries().map(|record| (records.hash(record), record)));
    }
}
