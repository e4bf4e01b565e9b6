//! One shard's slice of one database: records, the table that finds them, and their timers.
//!
//! It stores and finds; what an access means (expiry, statistics, events) is the accessor's job.
//! Invariants (see `validate`): the table holds every record; the wheel holds every timed one,
//! no later than its earliest deadline; `expiring` and `deadline_sum` cover keys' own deadlines.

use slab::Slab;

use super::footprint::Footprint;
use super::record::{self, Draft, Record, Timer};
use super::usage::Usage;
use super::wheel::Wheel;
use crate::memory::{Arena, Handle, same_bytes};
use crate::table::{KeyHash, Records, Table};
use crate::value::{AnyView, Body, Editing, Large, NEVER, Value, View};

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

/// What a record holds besides its key and value.
#[derive(Clone, Copy)]
pub struct Metadata {
    pub deadline: u64,
    pub usage: Usage,
}

#[derive(Default)]
pub struct Database {
    arena: Arena,
    table: Table,
    wheel: Wheel,
    outside: Slab<Box<dyn Large>>,
    outside_bytes: usize,
    expiring: usize,
    deadline_sum: u128,
    /// What the budget has been told of its footprint.
    pub credit: Footprint,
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

impl Database {
    pub fn len(&self) -> usize {
        self.table.len()
    }

    /// The number of keys with a deadline of their own, and the sum of those deadlines.
    pub fn expiring(&self) -> (usize, u128) {
        (self.expiring, self.deadline_sum)
    }

    #[inline]
    pub fn arena(&self) -> &Arena {
        &self.arena
    }

    #[inline]
    pub fn table(&self) -> &Table {
        &self.table
    }

    pub fn wheel(&self) -> &Wheel {
        &self.wheel
    }

    /// The bytes in keys and values.
    pub fn data_bytes(&self) -> usize {
        self.arena.live_bytes() + self.outside_bytes
    }

    #[inline(always)]
    pub fn footprint(&self) -> Footprint {
        let beside_arena = self.table.heap_bytes()
            + self.wheel.heap_bytes()
            + self.outside_bytes
            + self.outside.capacity() * 3 * size_of::<usize>();
        Footprint::of(&self.arena, beside_arena)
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

    #[inline(always)]
    pub fn value<'a>(&'a self, record: Record<'a>) -> AnyView<'a> {
        let body = match record.outside() {
            Some(index) => View::Large(&*self.outside[index]),
            None => View::Packed(record.value()),
        };
        AnyView { kind: record.kind(), body }
    }

    /// Whether some value is owned outside its record.
    #[inline]
    pub fn has_large_values(&self) -> bool {
        !self.outside.is_empty()
    }

    /// What removing the key would free.
    pub fn bytes_of(&self, record: Record) -> usize {
        let outside = record.outside().map_or(0, |index| self.outside[index].total_bytes());
        Arena::padded(record.len()) + outside
    }

    #[inline(always)]
    pub fn set_usage(&mut self, handle: Handle, usage: Usage) {
        record::set_usage(self.arena.bytes_mut(handle), usage);
    }

    /// Lends out the stored value. If its field deadlines change, call `set_deadline` after.
    #[inline(always)]
    pub fn edit<R>(&mut self, handle: Handle, edit: impl FnOnce(Editing<dyn Large>) -> R) -> R {
        let record = self.record(handle);
        let Some(index) = record.outside() else {
            let value = record.len() - record.value().len()..record.len();
            return edit(Editing::Packed(&mut self.arena.bytes_mut(handle)[value]));
        };
        let large = &mut *self.outside[index];
        self.outside_bytes -= large.heap_bytes();
        let result = edit(Editing::Large(large));
        self.outside_bytes += large.heap_bytes();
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
        let replaced = old.and_then(|old| self.take_outside(old));
        let due = metadata.deadline.min(value.view().field_deadline());
        let (index, packed);
        let (outside, bytes): (bool, &[u8]) = match value.body {
            Body::Packed(bytes) => {
                packed = bytes;
                (false, &packed)
            }
            Body::Large(large) => {
                self.outside_bytes += large.total_bytes();
                index = (self.outside.insert(large) as u32).to_le_bytes();
                (true, &index)
            }
        };
        let (kind, usage) = (value.kind, metadata.usage);
        let draft =
            Draft { kind, outside, timed: due != NEVER, usage, key: key.bytes, value: bytes };
        self.write(old, key.hash, &draft, Times { deadline: metadata.deadline, due, now });
        replaced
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
        let record = self.record(handle);
        let due = deadline.min(self.value(record).field_deadline());
        let (timer, times) = (record.timer(), Times { deadline, due, now });
        if timer.is_some() == (due != NEVER) {
            return self.retime(timer.map(|timer| (handle, timer)), handle, times);
        }
        scratch.clear();
        scratch.extend_from_slice(record.value());
        let draft = Draft {
            kind: record.kind(),
            outside: record.outside().is_some(),
            timed: due != NEVER,
            usage: record.usage(),
            key: key.bytes,
            value: scratch,
        };
        self.write(Some(handle), key.hash, &draft, times);
    }

    #[inline]
    fn write(&mut self, old: Option<Handle>, hash: KeyHash, draft: &Draft, times: Times) {
        let old = old.map(|old| (old, self.record(old).len(), self.record(old).timer()));
        let handle = match old {
            Some((old, old_len, _)) if self.arena.resize(old, old_len, draft.len()) => old,
            _ => self.arena.allocate(draft.len()),
        };
        draft.write(self.arena.bytes_mut(handle));
        match old {
            None => self.table.insert(hash, handle, &Keys(&self.arena)),
            Some((old, old_len, _)) if old != handle => {
                self.table.replace(hash, old, handle);
                self.arena.free(old, old_len);
            }
            Some(_) => {}
        }
        let old_timer = old.and_then(|(old, _, timer)| Some((old, timer?)));
        if old_timer.is_some() || draft.timed {
            self.retime(old_timer, handle, times);
        }
    }

    /// Brings the wheel, the totals and the timer of the record at `handle` in line with `times`.
    fn retime(&mut self, old: Option<(Handle, Timer)>, handle: Handle, times: Times) {
        let Times { deadline, due, now } = times;
        let mut chunk = None;
        if let Some((old, timer)) = old {
            self.count_deadline(timer.deadline, -1);
            if due != NEVER && (due >= timer.deadline || self.wheel.fires_in_time(timer.chunk, due))
            {
                chunk = Some(timer.chunk);
                if old != handle {
                    self.wheel.replace(timer.chunk, old, handle);
                }
            } else {
                self.wheel.remove(timer.chunk, old);
            }
        }
        if due != NEVER {
            let chunk = chunk.unwrap_or_else(|| self.wheel.file(handle, due, now));
            record::set_timer(self.arena.bytes_mut(handle), Timer { deadline, chunk });
            self.count_deadline(deadline, 1);
        }
    }

    /// Files a timed key again, because its slot fired before it was due.
    pub fn refile(&mut self, handle: Handle, now: u64) {
        let record = self.record(handle);
        let Some(Timer { deadline, chunk }) = record.timer() else { return };
        let due = deadline.min(self.value(record).field_deadline());
        self.wheel.remove(chunk, handle);
        let chunk = self.wheel.file(handle, due, now);
        record::set_timer(self.arena.bytes_mut(handle), Timer { deadline, chunk });
    }

    #[inline]
    fn count_deadline(&mut self, deadline: u64, sign: i8) {
        if deadline != NEVER {
            self.expiring = self.expiring.wrapping_add_signed(sign.into());
            let change = i128::from(deadline) * i128::from(sign);
            self.deadline_sum = self.deadline_sum.wrapping_add_signed(change);
        }
    }

    #[inline(always)]
    fn take_outside(&mut self, handle: Handle) -> Option<Box<dyn Large>> {
        let large = self.outside.remove(self.record(handle).outside()?);
        self.outside_bytes -= large.total_bytes();
        if self.outside.is_empty() {
            self.outside = Slab::new();
        }
        Some(large)
    }

    /// Removes the key, and returns its value if that was large.
    pub fn remove(&mut self, handle: Handle, hash: KeyHash) -> Option<Box<dyn Large>> {
        let large = self.take_outside(handle);
        let record = self.record(handle);
        let (len, timer) = (record.len(), record.timer());
        if let Some(timer) = timer {
            self.count_deadline(timer.deadline, -1);
            self.wheel.remove(timer.chunk, handle);
        }
        self.table.remove(hash, handle, &Keys(&self.arena));
        self.arena.free(handle, len);
        large
    }

    /// Empties and frees the sparsest page.
    pub fn compact(&mut self) {
        self.arena.compact(record_len, |arena, old, new| {
            let record = Record::at(arena.bytes(new));
            self.table.replace(KeyHash::of(record.key()), old, new);
            if let Some(timer) = record.timer() {
                self.wheel.replace(timer.chunk, old, new);
            }
        });
    }

    /// See `Table::scan`.
    pub fn scan(&self, position: u32, count: usize, visit: impl FnMut(Handle)) -> Option<u32> {
        self.table.scan(position, count, &Keys(&self.arena), visit)
    }

    pub fn validate(&self) {
        let handles = self.arena.validate(record_len);
        self.table.validate(&handles, &Keys(&self.arena));
        let (mut timed, mut deadlines, mut outside) = (Vec::new(), Vec::new(), 0);
        for handle in handles {
            let record = self.record(handle);
            assert_eq!(self.find(Key::new(record.key())), Some(handle), "a key is stored twice");
            let due = record.deadline().min(self.value(record).field_deadline());
            assert_eq!(record.timer().is_some(), due != NEVER);
            timed.extend(record.timer().map(|timer| (handle, timer.chunk, due)));
            deadlines.extend((record.deadline() != NEVER).then_some(u128::from(record.deadline())));
            outside += usize::from(record.outside().is_some());
        }
        self.wheel.validate(&timed);
        assert_eq!(self.expiring(), (deadlines.len(), deadlines.iter().sum()));
        assert_eq!(self.outside.len(), outside);
        assert_eq!(self.outside_bytes, self.outside.iter().map(|(_, v)| v.total_bytes()).sum());
        for (_, large) in &self.outside {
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
