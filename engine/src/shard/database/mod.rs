//! One shard's slice of one database: records, the table that finds them, and their timers.
//!
//! It stores and finds; what an access means (expiry, statistics, events) is the accessor's job.
//! Invariants (see `validate`): the table holds every record; a wheel holds every timed one,
//! no later than its earliest deadline; `deadline_sum` and `expiring_bytes` cover the keys with
//! deadlines of their own.

mod changes;
mod timers;
mod validation;

use super::footprint::{Footprint, HoleAllowance};
use super::forms::{COMPRESSIBLE_BYTES_MIN, Forms, Stored, compressed_bytes};
use super::outside::Outside;
use super::record::{self, Record};
use super::saved::Cut;
use super::slot_index::SlotIndex;
use super::usage::Usage;
use super::wheel::Wheel;
use crate::compression::{Compressed, Header};
use crate::memory::{Arena, Boxed, Handle, Movable, Mover, Shelf, same_bytes};
use crate::table::{KeyHash, Records, Table};
use crate::value::{AnyView, Kind, Large, NEVER, View};

/// About its part of its shard's tree of summaries.
const SUMMARY_BYTES: usize = 200;

/// A key with its hash.
#[derive(Clone, Copy)]
pub struct Key<'a> {
    pub bytes: &'a [u8],
    pub hash: KeyHash,
}

impl<'a> Key<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, hash: KeyHash::of(bytes) }
    }
}

#[derive(Default)]
pub struct Database {
    pub(super) arena: Arena,
    table: Table,
    /// For keys with a deadline of their own, which `volatile-*` samples, and for hashes whose
    /// fields alone have them.
    wheels: [Wheel; 2],
    pub(super) outside: Shelf<Outside>,
    outside_bytes: usize,
    expiring_bytes: usize,
    deadline_sum: u128,
    allowance: HoleAllowance,
    pub forms: Forms,
    /// What records are written with.
    pub(super) epoch: u8,
    pub(super) cut: Option<Box<Cut>>,
    pub(super) slot_index: Option<Boxed<SlotIndex>>,
    /// What the budget has been told of its footprint.
    pub credit: Footprint,
}

impl Movable for Database {
    fn relocate(&mut self, mover: &mut Mover) {
        let Self { arena, table, wheels, outside, slot_index, .. } = self;
        mover.each(&mut [arena as &mut dyn Movable, table, wheels, outside, slot_index]);
    }
}

struct Keys<'a>(&'a Arena);

impl Records for Keys<'_> {
    #[inline]
    fn hash(&self, record: Handle) -> KeyHash {
        KeyHash::of(Record::at(self.0.bytes(record)).key())
    }

    #[inline]
    fn prefetch(&self, record: Handle) {
        self.0.prefetch(record, 0);
        self.0.prefetch(record, 32);
    }
}

fn record_len(bytes: &[u8]) -> usize {
    Record::at(bytes).len()
}

/// The index of the wheel for a timed key with this deadline of its own.
#[inline]
fn wheel_for(deadline: u64) -> usize {
    usize::from(deadline == NEVER)
}

impl Database {
    pub fn len(&self) -> usize {
        self.table.len()
    }

    /// The number of keys with a deadline of their own, and the sum of those deadlines.
    pub fn expiring(&self) -> (usize, u128) {
        (self.wheel().len(), self.deadline_sum)
    }

    /// What removing all those keys would free.
    pub fn expiring_bytes(&self) -> usize {
        self.expiring_bytes
    }

    #[inline]
    pub fn arena(&self) -> &Arena {
        &self.arena
    }

    #[inline]
    pub fn table(&self) -> &Table {
        &self.table
    }

    /// Holds the keys with a deadline of their own.
    pub fn wheel(&self) -> &Wheel {
        &self.wheels[0]
    }

    /// Some records whose timers have fired.
    pub fn fired(&self, now: u64) -> &[Handle] {
        match self.wheels[0].fired(now) {
            [] => self.wheels[1].fired(now),
            fired => fired,
        }
    }

    /// When the first of its timers fires, or `NEVER`.
    #[inline]
    pub fn next_timer(&self) -> u64 {
        self.wheels.iter().filter_map(Wheel::next_time).min().unwrap_or(NEVER)
    }

    /// The bytes in the table, the wheels and the index by slot.
    #[inline(always)]
    pub fn index_bytes(&self) -> usize {
        self.table.heap_bytes()
            + self.wheels[0].heap_bytes()
            + self.wheels[1].heap_bytes()
            + self.slot_index.as_ref().map_or(0, |it| it.heap_bytes() + it.entry_bytes())
    }

    /// The bytes in keys and values.
    pub fn data_bytes(&self) -> usize {
        self.arena.live_bytes() + self.outside_bytes
    }

    #[inline(always)]
    pub fn footprint(&self) -> Footprint {
        // An empty one is soon discarded.
        let beside_arena = usize::from(self.len() > 0) * (size_of::<Self>() + SUMMARY_BYTES)
            + self.index_bytes()
            + self.outside_bytes
            + self.outside.heap_bytes();
        Footprint::of(&self.arena, self.allowance, beside_arena)
    }

    #[inline]
    pub fn has_many_holes(&self) -> bool {
        self.allowance.is_half_used(&self.arena)
    }

    pub fn lend_hole_allowance(&mut self) {
        self.allowance.lend_most(&self.arena);
    }

    /// Comes before a key of so many bytes is evicted. Gives the room that this will make.
    #[inline]
    pub fn note_eviction(&mut self, bytes: usize) -> usize {
        bytes - self.allowance.note_eviction(&self.arena, bytes)
    }

    #[inline(always)]
    pub fn find(&self, key: Key) -> Option<Handle> {
        self.table.find(
            key.hash,
            #[inline(always)]
            |handle| same_bytes(self.record(handle).key(), key.bytes),
        )
    }

    #[inline(always)]
    pub fn record(&self, handle: Handle) -> Record<'_> {
        Record::at(self.arena.bytes(handle))
    }

    /// What the record stores, which may be compressed bytes.
    #[inline(always)]
    pub fn body<'a>(&'a self, record: Record<'a>) -> View<'a, dyn Large> {
        match record.outside() {
            Some(index) => View::Large(&*self.outside[index]),
            None => View::Packed(record.value()),
        }
    }

    /// The record must not be compressed.
    #[inline(always)]
    pub fn value<'a>(&'a self, record: Record<'a>) -> AnyView<'a> {
        debug_assert!(!record.is_compressed());
        AnyView { kind: record.kind(), body: self.body(record) }
    }

    #[inline(always)]
    pub fn stored<'a>(&'a self, record: Record<'a>) -> Stored<'a> {
        Stored::new(record, self.body(record), self.forms.dictionaries())
    }

    pub fn compressed<'a>(&'a self, record: Record<'a>) -> Option<Compressed<'a>> {
        match self.stored(record) {
            Stored::Compressed(compressed) => Some(compressed),
            Stored::Plain(_) => None,
        }
    }

    /// The earliest deadline of a part of the value.
    #[inline(always)]
    pub fn field_deadline(&self, record: Record) -> u64 {
        match record.kind() == Kind::Hash {
            true if record.is_compressed() => self.header_of(record).0.field_deadline,
            true => self.value(record).field_deadline(),
            false => NEVER,
        }
    }

    /// Of a compressed value, with the length that it is stored in.
    #[inline(never)]
    fn header_of(&self, record: Record) -> (Header, usize) {
        let bytes = compressed_bytes(self.body(record));
        (Header::read(bytes).0, bytes.len())
    }

    /// The record's part of `Forms::untried_bytes`.
    #[inline(always)]
    pub fn untried_bytes(&self, record: Record) -> usize {
        match record.outside() {
            _ if !record.is_untried() => 0,
            Some(index) => self.outside[index].total_bytes(),
            None if record.value().len() < COMPRESSIBLE_BYTES_MIN => 0,
            None => record.value().len(),
        }
    }

    /// The earliest of the key's deadline and its fields'.
    #[inline(always)]
    pub fn due(&self, record: Record) -> u64 {
        let Some(timer) = record.timer() else { return NEVER };
        timer.deadline.min(self.field_deadline(record))
    }

    /// Whether some value is owned outside its record.
    #[inline]
    pub fn has_large_values(&self) -> bool {
        !self.outside.is_empty()
    }

    /// What removing the key would free.
    #[inline]
    pub fn bytes_of(&self, record: Record) -> usize {
        let outside = record.outside().map_or(0, |index| self.outside[index].total_bytes());
        Arena::padded(record.len()) + outside
    }

    #[inline(always)]
    pub fn set_usage(&mut self, handle: Handle, usage: Usage) {
        record::set_usage(self.arena.bytes_mut(handle), usage);
    }

    /// Rebuilds the table at once, with room for `spare` more keys.
    pub fn resize_table(&mut self, spare: usize) {
        self.table.resize(spare, &Keys(&self.arena));
    }

    /// See `Table::skim`.
    #[inline]
    pub fn skim(&self, position: u32, count: usize, visit: impl FnMut(Handle)) -> Option<u32> {
        self.table.skim(position, count, &Keys(&self.arena), visit)
    }

    /// See `Table::scan`.
    pub fn scan(&self, position: u32, count: usize, visit: impl FnMut(Handle)) -> Option<u32> {
        self.table.scan(position, count, &Keys(&self.arena), visit)
    }
}
