//! One shard's slice of one database: records, the table that finds them, and their timers.
//!
//! It stores and finds; what an access means (expiry, statistics, events) is the accessor's job.
//! Invariants (see `validate`): the table holds every record; a wheel holds every timed one,
//! no later than its earliest deadline; `deadline_sum` and `expiring_bytes` cover the keys with
//! deadlines of their own.

use super::footprint::{Footprint, HoleAllowance};
use super::forms::{COMPRESSIBLE_BYTES_MIN, Forms, Stored, compressed_bytes};
use super::metadata::Metadata;
use super::outside::Outside;
use super::record::{self, Draft, Form, Record, Timer, is_far};
use super::saved::Cut;
use super::slot_index::SlotIndex;
use super::usage::Usage;
use super::wheel::Wheel;
use crate::compression::{Compressed, Header};
use crate::memory::{Arena, Boxed, Handle, Movable, Mover, Shelf, same_bytes};
use crate::table::{KeyHash, Records, Table};
use crate::value::trail::Trail;
use crate::value::{AnyView, Body, Editing, Kind, Large, NEVER, Value, View};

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

    /// Lends out the stored value, with its trail if a snapshot is reading it. If its field
    /// deadlines change, call `set_deadline` after.
    #[inline(always)]
    pub fn edit<R>(
        &mut self,
        handle: Handle,
        edit: impl FnOnce(Editing<dyn Large>, Option<&mut Trail>) -> R,
    ) -> R {
        self.preserve(handle);
        let record = self.record(handle);
        let (outside, expires, mut before) = (record.outside(), record.deadline() != NEVER, 0);
        let is_untried = record.is_untried();
        let mut lent = None;
        let (stored, trail) = match outside {
            None => {
                let value = record.len() - record.value().len()..record.len();
                (Editing::Packed(&mut self.arena.bytes_mut(handle)[value]), None)
            }
            Some(index) => {
                before = self.outside[index].heap_bytes();
                let (large, trail) = self.outside[index].edit(&mut lent);
                (Editing::Large(large), trail)
            }
        };
        // With one call, the compiler inlines `edit`.
        let result = edit(stored, trail);
        drop(lent);
        if let Some(index) = outside {
            let after = self.outside[index].heap_bytes();
            self.outside_bytes = self.outside_bytes - before + after;
            if is_untried {
                self.forms.untried_bytes = self.forms.untried_bytes - before + after;
            }
            if expires {
                self.expiring_bytes = self.expiring_bytes - before + after;
            }
        }
        result
    }

    /// Stores `key`, in place of its record `old` if it has one. Returns the large value replaced.
    #[inline(always)]
    pub fn put(
        &mut self,
        old: Option<Handle>,
        key: Key,
        value: Value,
        metadata: Metadata,
        now: u64,
    ) -> Option<Box<dyn Large>> {
        let replaced = if let Some(old) = old { self.withdraw(old) } else { None };
        let due = metadata.deadline.min(value.view().field_deadline());
        self.store(old, key, (value, Form::Plain), metadata, due, now);
        replaced
    }

    /// The second half of `put`, once `old` has been withdrawn. `due` is the earliest deadline.
    #[inline(always)]
    pub(super) fn store(
        &mut self,
        old: Option<Handle>,
        key: Key,
        (value, form): (Value, Form),
        metadata: Metadata,
        due: u64,
        now: u64,
    ) -> Handle {
        let (index, packed);
        let (outside, bytes): (bool, &[u8]) = match value.body {
            Body::Packed(bytes) => {
                packed = bytes;
                (false, &packed)
            }
            Body::Large(large) => {
                self.outside_bytes += large.total_bytes();
                index = (self.outside.insert(Outside::new(large)) as u32).to_le_bytes();
                (true, &index)
            }
        };
        let (kind, Metadata { deadline, usage }) = (value.kind, metadata);
        let draft = Draft {
            kind,
            form,
            outside,
            timed: due != NEVER,
            deadline,
            usage,
            key: key.bytes,
            value: bytes,
        };
        let times = Times { deadline, due, now };
        let handle = self.write(old, key.hash, &draft, times);
        if deadline != NEVER {
            self.count_expiring(handle, 1);
        }
        if outside || bytes.len() >= COMPRESSIBLE_BYTES_MIN {
            self.forms.untried_bytes += self.untried_bytes(self.record(handle));
        }
        handle
    }

    /// Gives the key this deadline, or `NEVER`, and files it by that and its fields' deadlines.
    pub fn set_deadline(
        &mut self,
        handle: Handle,
        key: Key,
        deadline: u64,
        now: u64,
        scratch: &mut Vec<u8>,
    ) {
        self.preserve(handle);
        self.count_expiring(handle, -1);
        let record = self.record(handle);
        let due = deadline.min(self.field_deadline(record));
        let (timer, times) = (record.timer(), Times { deadline, due, now });
        let fits = timer.is_some() == (due != NEVER) || record.is_roomy();
        if fits && is_far(record.deadline()) == is_far(deadline) {
            record::set_timed(self.arena.bytes_mut(handle), due != NEVER);
            self.retime(timer.map(|timer| (handle, timer)), handle, times);
            return self.count_expiring(handle, 1);
        }
        scratch.clear();
        scratch.extend_from_slice(record.value());
        let draft = Draft {
            kind: record.kind(),
            form: record.form(),
            outside: record.outside().is_some(),
            timed: due != NEVER,
            deadline,
            usage: record.usage(),
            key: key.bytes,
            value: scratch,
        };
        let handle = self.write(Some(handle), key.hash, &draft, times);
        self.count_expiring(handle, 1);
    }

    #[inline]
    fn write(&mut self, old: Option<Handle>, hash: KeyHash, draft: &Draft, times: Times) -> Handle {
        let old = old.map(|old| (old, self.record(old).len(), self.record(old).timer()));
        let handle = match old {
            // A collection tends to grow and shrink by turns. Moving when it shrinks leaves one
            // hole that the next to grow can use, where staying leaves two for compaction.
            Some((_, old_len, _))
                if draft.kind != Kind::String
                    && Arena::padded(draft.len()) < Arena::padded(old_len)
                    && self.arena.has_hole_for(draft.len()) =>
            {
                self.arena.allocate(draft.len())
            }
            // The whole hole of a value that is compressed suits the next one to be written.
            Some(_) if draft.form == Form::Compressed => self.arena.allocate(draft.len()),
            Some((old, old_len, _)) if self.arena.resize(old, old_len, draft.len()) => old,
            _ => self.arena.allocate(draft.len()),
        };
        let bytes = self.arena.bytes_mut(handle);
        draft.write(bytes);
        record::set_epoch(bytes, self.epoch);
        match old {
            None => self.table.insert(hash, handle, &Keys(&self.arena)),
            Some((old, old_len, _)) if old != handle => {
                self.table.replace(hash, old, handle);
                self.arena.free(old, old_len);
            }
            Some(_) => {}
        }
        if let Some(index) = &mut self.slot_index {
            index.follow(draft.key, hash, old.map(|(old, ..)| old), Some(handle));
        }
        let old_timer = old.and_then(|(old, _, timer)| Some((old, timer?)));
        if old_timer.is_some() || draft.timed {
            self.retime(old_timer, handle, times);
        }
        handle
    }

    /// Brings the wheels and the timer of the record at `handle` in line with `times`.
    fn retime(&mut self, old: Option<(Handle, Timer)>, handle: Handle, times: Times) {
        let Times { deadline, due, now } = times;
        let mut chunk = None;
        if let Some((old, timer)) = old {
            let wheel = &mut self.wheels[wheel_for(timer.deadline)];
            if due != NEVER
                && wheel_for(deadline) == wheel_for(timer.deadline)
                && (due >= timer.deadline || wheel.fires_in_time(timer.chunk, due))
            {
                chunk = Some(timer.chunk);
                if old != handle {
                    wheel.replace(timer.chunk, old, handle);
                }
            } else {
                wheel.remove(timer.chunk, old);
            }
        }
        if due != NEVER {
            let wheel = &mut self.wheels[wheel_for(deadline)];
            let chunk = chunk.unwrap_or_else(|| wheel.file(handle, due, now));
            record::set_timer(self.arena.bytes_mut(handle), Timer { deadline, chunk });
        }
    }

    /// Files a timed key again, because its slot fired before it was due.
    pub fn refile(&mut self, handle: Handle, now: u64) {
        let record = self.record(handle);
        let Some(Timer { deadline, chunk }) = record.timer() else { return };
        let due = self.due(record);
        let wheel = &mut self.wheels[wheel_for(deadline)];
        wheel.remove(chunk, handle);
        let chunk = wheel.file(handle, due, now);
        record::set_timer(self.arena.bytes_mut(handle), Timer { deadline, chunk });
    }

    /// Adds a key to the totals of those with deadlines (1) or takes it out (-1), if it has one.
    #[inline(always)]
    fn count_expiring(&mut self, handle: Handle, sign: i8) {
        let record = self.record(handle);
        let deadline = record.deadline();
        if deadline != NEVER {
            let bytes = self.bytes_of(record) as isize * isize::from(sign);
            self.expiring_bytes = self.expiring_bytes.wrapping_add_signed(bytes);
            let change = i128::from(deadline) * i128::from(sign);
            self.deadline_sum = self.deadline_sum.wrapping_add_signed(change);
        }
    }

    /// Takes a record that is about to go out of the totals, and returns its large value unless
    /// a snapshot keeps that.
    #[inline(always)]
    pub(super) fn withdraw(&mut self, handle: Handle) -> Option<Box<dyn Large>> {
        self.preserve(handle);
        self.count_expiring(handle, -1);
        let record = self.record(handle);
        if record.is_compressed() {
            let (header, len) = self.header_of(record);
            self.forms.remove(header, len);
        } else if let untried @ 1.. = self.untried_bytes(record) {
            // Subtracting nothing would still take the cache line from the other workers.
            self.forms.untried_bytes -= untried;
        }
        let large = self.outside.remove(self.record(handle).outside()?);
        self.outside_bytes -= large.total_bytes();
        large.give_up()
    }

    /// Removes the key, and returns its value if that was large and no snapshot keeps it.
    pub fn remove(&mut self, handle: Handle, hash: KeyHash) -> Option<Box<dyn Large>> {
        let large = self.withdraw(handle);
        let record = self.record(handle);
        let (len, timer) = (record.len(), record.timer());
        if let Some(timer) = timer {
            self.wheels[wheel_for(timer.deadline)].remove(timer.chunk, handle);
        }
        if let Some(index) = &mut self.slot_index {
            index.follow(Record::at(self.arena.bytes(handle)).key(), hash, Some(handle), None);
        }
        self.table.remove(hash, handle, &Keys(&self.arena));
        self.arena.free(handle, len);
        large
    }

    /// Empties and frees the sparsest page. `unused` is what remains of `maxmemory`.
    pub fn compact(&mut self, unused: usize) {
        let mut moved = 0;
        self.arena.compact(record_len, |arena, old, new| {
            let record = Record::at(arena.bytes(new));
            moved += record.len();
            self.table.replace(KeyHash::of(record.key()), old, new);
            if let Some(index) = &mut self.slot_index {
                index.follow(record.key(), KeyHash::of(record.key()), Some(old), Some(new));
            }
            if let Some(timer) = record.timer() {
                self.wheels[wheel_for(timer.deadline)].replace(timer.chunk, old, new);
            }
        });
        self.allowance.note_compaction(&self.arena, moved, unused);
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

    /// Moves all its memory, and checks that this is the memory that it counts.
    pub fn validate_moves(&mut self) {
        let counted = self.arena.heap_bytes() + self.index_bytes() + self.outside.heap_bytes();
        let unmovable: usize = self.wheels.iter().map(Wheel::map_bytes).sum();
        if let Some(moved) = Mover::move_whole(self) {
            let message = "heap_bytes differs from what relocate walks over";
            assert_eq!(moved + unmovable, counted + self.outside_bytes, "{message}");
        }
    }

    pub fn validate(&self) {
        let handles = self.arena.validate(record_len);
        self.table.validate(&handles, &Keys(&self.arena));
        self.validate_cut(&handles);
        self.validate_forms(&handles);
        self.validate_slot_index(&handles);
        let (mut timed, mut outside) = ([Vec::new(), Vec::new()], 0);
        let (mut deadline_sum, mut expiring_bytes) = (0, 0);
        for handle in handles {
            let record = self.record(handle);
            assert_eq!(self.find(Key::new(record.key())), Some(handle), "a key is stored twice");
            let due = record.deadline().min(self.field_deadline(record));
            assert_eq!(record.timer().is_some(), due != NEVER);
            let filed = record.timer().map(|timer| (handle, timer.chunk, due));
            timed[wheel_for(record.deadline())].extend(filed);
            if record.deadline() != NEVER {
                deadline_sum += u128::from(record.deadline());
                expiring_bytes += self.bytes_of(record);
            }
            outside += usize::from(record.outside().is_some());
        }
        self.wheels.iter().zip(&timed).for_each(|(wheel, timed)| wheel.validate(timed));
        assert_eq!((self.deadline_sum, self.expiring_bytes), (deadline_sum, expiring_bytes));
        assert_eq!(self.outside.len(), outside);
        assert_eq!(self.outside_bytes, self.outside.iter().map(|it| it.total_bytes()).sum());
        for large in self.outside.iter() {
            assert!(!large.is_emptied());
            large.validate();
        }
        assert!(self.credit.covers(self.footprint()));
    }
}

#[derive(Clone, Copy)]
struct Times {
    /// The key's own.
    deadline: u64,
    /// The earliest of the key's and its fields'.
    due: u64,
    now: u64,
}
