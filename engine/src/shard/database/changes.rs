//! Stores, edits, moves and removes a database's records.

use super::timers::Times;
use super::{Database, Key, Keys, record_len, wheel_for};
use crate::memory::{Arena, Handle};
use crate::shard::forms::COMPRESSIBLE_BYTES_MIN;
use crate::shard::metadata::Metadata;
use crate::shard::outside::Outside;
use crate::shard::record::{self, Draft, Form, Record, is_far};
use crate::table::KeyHash;
use crate::value::trail::Trail;
use crate::value::{Body, Editing, Kind, Large, NEVER, Value};

impl Database {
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
    pub(in crate::shard) fn store(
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

    /// Takes a record that is about to go out of the totals, and returns its large value unless
    /// a snapshot keeps that.
    #[inline(always)]
    pub(in crate::shard) fn withdraw(&mut self, handle: Handle) -> Option<Box<dyn Large>> {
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
}
