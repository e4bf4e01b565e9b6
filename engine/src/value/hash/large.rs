//! The large form of a hash: a `ByteMap`, and timers for the fields that have deadlines.
//!
//! A stored value ends with a zero byte, or with four bytes that hold the position of the field's
//! timer and have their top bit set.

use super::timers::{Timer, Timers};
use super::{Due, Field};
use crate::memory::{Handle, movable};
use crate::table::{ByteMap, KeyHash};
use crate::value::element::Element;
use crate::value::trail::Trail;
use crate::value::{Kind, Large, NEVER, ValueType};

/// A map is full long before it has this many entries with timers.
const TIMED: u32 = 1 << 31;

#[derive(Clone, Default)]
pub struct Hash {
    pub(super) fields: ByteMap,
    pub(super) timers: Timers,
}

movable!(Hash { fields, timers });

/// The value itself, and the position of its timer.
#[inline]
fn split(stored: &[u8]) -> (&[u8], Option<usize>) {
    match stored {
        [value @ .., 0] => (value, None),
        _ => {
            let (value, position) = stored.split_last_chunk().expect("a value has an ending");
            (value, Some((u32::from_le_bytes(*position) ^ TIMED) as usize))
        }
    }
}

/// The bytes that follow the value of a field with this deadline.
#[inline]
pub fn ending_len(deadline: u64) -> usize {
    if deadline == NEVER { 1 } else { size_of_val(&TIMED) }
}

/// Tells fields where their timers are.
fn record_positions(fields: &mut ByteMap) -> impl FnMut(Handle, usize) {
    |entry, position| {
        let ending = fields.value_mut(entry).last_chunk_mut().expect("the field has a timer");
        *ending = (position as u32 | TIMED).to_le_bytes();
    }
}

impl Hash {
    /// The fields that have timers end with room for their positions.
    pub(super) fn with_timers(mut fields: ByteMap, unordered: Vec<Timer>) -> Self {
        let mut timers = Timers::default();
        unordered.into_iter().for_each(|timer| timers.push(timer, record_positions(&mut fields)));
        Self { fields, timers }
    }

    pub fn timed_fields(&self) -> usize {
        self.timers.len()
    }

    #[inline]
    pub(super) fn field<'a>(&'a self, (name, stored): (&'a [u8], &'a [u8])) -> Field<'a> {
        let (value, timer) = split(stored);
        let due = timer.map_or(Due::At(NEVER), |position| Due::With(self.timers.get(position)));
        Field { name: Element::Bytes(name), value: Element::Bytes(value), due }
    }

    #[inline]
    fn timer_of(&self, entry: Handle) -> Option<usize> {
        split(self.fields.entry(entry).1).1
    }

    /// Comes before a field is changed or removed.
    #[inline]
    fn keep(&self, hash: KeyHash, entry: Handle, trail: &mut Option<&mut Trail>) {
        if let Some(trail) = trail {
            trail.keep_hashed(hash, entry, self.field(self.fields.entry(entry)).into());
        }
    }

    /// Stores a field, in place of `old` if it has one. Without a `deadline` it keeps its own.
    #[inline]
    pub(super) fn put(
        &mut self,
        (hash, old): (KeyHash, Option<Handle>),
        name: &[u8],
        value: &[u8],
        deadline: Option<u64>,
        mut trail: Option<&mut Trail>,
    ) {
        old.into_iter().for_each(|old| self.keep(hash, old, &mut trail));
        let mut position = old.and_then(|old| self.timer_of(old));
        if let Some(position) = position.take_if(|_| deadline == Some(NEVER)) {
            self.timers.remove(position, record_positions(&mut self.fields));
        }
        let kept = || position.map_or(NEVER, |position| self.timers.get(position).deadline);
        let deadline = deadline.unwrap_or_else(kept);
        let len = value.len() + ending_len(deadline);
        let (entry, stored) = match old {
            Some(old) => self.fields.set_value(hash, name, old, len),
            None => self.fields.insert(hash, name, len),
        };
        stored[..value.len()].copy_from_slice(value);
        stored[value.len()] = 0;
        let (timer, placed) = (Timer { deadline, entry }, record_positions(&mut self.fields));
        match position {
            Some(position) => self.timers.replace(position, timer, placed),
            None if deadline != NEVER => self.timers.push(timer, placed),
            None => drop(placed),
        }
        trail.iter_mut().for_each(|trail| trail.note_written(entry));
        self.compact(trail);
    }

    /// Changes only the deadline, if the field had one and still will. Says whether it did.
    pub(super) fn retime(
        &mut self,
        (hash, entry): (KeyHash, Handle),
        deadline: u64,
        mut trail: Option<&mut Trail>,
    ) -> bool {
        let Some(position) = self.timer_of(entry).filter(|_| deadline != NEVER) else {
            return false;
        };
        self.keep(hash, entry, &mut trail);
        trail.into_iter().for_each(|trail| trail.note_written(entry));
        let placed = record_positions(&mut self.fields);
        self.timers.replace(position, Timer { deadline, entry }, placed);
        true
    }

    pub(super) fn remove(&mut self, hash: KeyHash, entry: Handle, mut trail: Option<&mut Trail>) {
        self.keep(hash, entry, &mut trail);
        if let Some(position) = self.timer_of(entry) {
            self.timers.remove(position, record_positions(&mut self.fields));
        }
        self.fields.remove(hash, entry);
        self.compact(trail);
    }

    #[inline]
    fn compact(&mut self, mut trail: Option<&mut Trail>) {
        self.fields.compact(|arena, old, entry| {
            trail.iter_mut().for_each(|trail| trail.note_moved(old, entry));
            if let (_, Some(position)) = split(ByteMap::entry_in(arena, entry).1) {
                self.timers.repoint(position, entry);
            }
        });
    }
}

impl ValueType for Hash {
    const KIND: Kind = Kind::Hash;
}

impl Large for Hash {
    fn heap_bytes(&self) -> usize {
        self.fields.heap_bytes() + self.timers.heap_bytes()
    }

    fn is_emptied(&self) -> bool {
        self.fields.len() == 0
    }

    fn is_full(&self) -> bool {
        self.fields.is_full()
    }

    fn encoding(&self) -> &'static str {
        "hashtable"
    }

    fn duplicate(&self) -> Box<dyn Large> {
        Box::new(self.clone())
    }

    #[inline]
    fn prefetch(&self, member: KeyHash, entry: bool) {
        self.fields.prefetch_search(member, entry);
    }

    fn keep_next(&self, trail: &mut Trail) {
        trail.keep_next_hashed(&self.fields, |entry| self.field(self.fields.entry(entry)).into());
    }

    fn validate(&self) {
        self.fields.validate();
        self.timers.validate();
        let timed = self.fields.iter().filter(|(_, stored)| split(stored).1.is_some());
        assert_eq!(timed.count(), self.timers.len());
        for position in 0..self.timers.len() {
            assert_eq!(self.timer_of(self.timers.get(position).entry), Some(position));
        }
    }
}
