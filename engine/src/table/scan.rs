//! Walks a table: all at once, or in steps between which it may change.

use super::bucket::SLOTS;
use super::segment::Segment;
use super::{Records, Table, list_entries};
use crate::memory::Handle;

/// Entries that an iterator gathers and starts loading at a time.
const GATHERED: usize = 48;
/// Each step reads the whole of a scattered segment, so it takes no more steps than this.
const SCATTERED_STEPS_MAX: usize = 32;

impl Table {
    /// Every entry, in an order that holds until the table changes. `prefetch` sees each early.
    #[inline]
    pub fn iter(&self, prefetch: impl Fn(Handle)) -> impl Iterator<Item = Handle> {
        let mut buckets = self.segments.iter().flat_map(Segment::buckets);
        let (mut gathered, mut left) = ([bytemuck::Zeroable::zeroed(); GATHERED + SLOTS], 0..0);
        std::iter::from_fn(move || {
            if left.is_empty() {
                left = 0..0;
                while left.end < GATHERED
                    && let Some(bucket) = buckets.next()
                {
                    left.end += bucket.gather(&mut gathered[left.end..]);
                }
                gathered[left.clone()].iter().copied().for_each(&prefetch);
            }
            left.next().map(|index| gathered[index])
        })
    }

    /// As `scan`, but bucket by bucket, which spares hashing and takes a fraction of the time.
    /// An entry that moves between two steps may be missed or met twice.
    #[inline]
    pub fn skim(
        &self,
        position: u32,
        count: usize,
        records: &impl Records,
        visit: impl FnMut(Handle),
    ) -> Option<u32> {
        let segment = self.segment(position)?;
        if segment.is_scattered() {
            return self.scan(position, count, records, visit);
        }
        let (mut gathered, mut len) = ([bytemuck::Zeroable::zeroed(); GATHERED + SLOTS], 0);
        let mut next = segment.home(position);
        while len < count.min(GATHERED)
            && let Some(bucket) = segment.buckets().get(next)
        {
            (len, next) = (len + bucket.gather(&mut gathered[len..]), next + 1);
        }
        gathered[..len].iter().for_each(|&record| records.prefetch(record));
        gathered[..len].iter().copied().for_each(visit);
        segment.first_position(next).try_into().ok()
    }

    /// Visits about `count` entries from `position` on, and returns where to go on, unless that
    /// is the end. An entry that stays in the table is visited exactly once by a whole scan.
    pub fn scan(
        &self,
        mut position: u32,
        count: usize,
        records: &impl Records,
        mut visit: impl FnMut(Handle),
    ) -> Option<u32> {
        let mut visited = 0;
        while visited < count {
            let (segment, wanted) = (self.segment(position)?, count - visited);
            let visit = |record| {
                visit(record);
                visited += 1;
            };
            let end = if segment.is_scattered() {
                scan_scattered(segment, position, wanted, records, visit)
            } else {
                scan_ordered(segment, position, wanted, records, visit)
            };
            position = end.try_into().ok()?;
        }
        Some(position)
    }
}

/// Visits about `count` entries from `position` on, and returns the position after them.
fn scan_ordered(
    segment: &Segment,
    position: u32,
    count: usize,
    records: &impl Records,
    mut visit: impl FnMut(Handle),
) -> u64 {
    let (buckets, first) = (segment.buckets(), segment.home(position));
    let homes = count.div_ceil(SLOTS).min(buckets.len() - first);
    let wanted = u64::from(position)..segment.first_position(first + homes);
    let wants_all = wanted == segment.positions();
    // Entries that overflowed lie in the buckets that follow their homes.
    let mut index = first;
    for step in 1..=buckets.len() {
        let next = segment.after(index);
        buckets[next].entries().for_each(|record| records.prefetch(record));
        for record in buckets[index].entries() {
            if wants_all || wanted.contains(&records.hash(record).position().into()) {
                visit(record);
            }
        }
        if step >= homes && !buckets[index].has_overflow() {
            break;
        }
        index = next;
    }
    wanted.end
}

/// As `scan_ordered`.
#[cold]
fn scan_scattered(
    segment: &Segment,
    position: u32,
    count: usize,
    records: &impl Records,
    mut visit: impl FnMut(Handle),
) -> u64 {
    let mut entries = Vec::with_capacity(segment.len());
    list_entries(segment, records, &mut entries);
    entries.retain(|(hash, _)| hash.position() >= position);
    let count = count.max(segment.len() / SCATTERED_STEPS_MAX);
    let mut end = segment.positions().end;
    if count < entries.len() {
        let (last, _) = *entries.select_nth_unstable_by_key(count - 1, |it| it.0.position()).1;
        end = u64::from(last.position()) + 1;
    }
    entries.retain(|(hash, _)| u64::from(hash.position()) < end);
    entries.iter().for_each(|&(_, record)| visit(record));
    end
}
