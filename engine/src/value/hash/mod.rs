//! Hashes, whose fields may have deadlines of their own.
//!
//! A command searches for a field once: `find` gives the field and its `Slot`, and the editor's
//! methods take that slot.

mod builder;
mod large;
mod listing;
mod packed;
mod timers;
mod unexpired;

use rand::RngExt;
use rand::rngs::SmallRng;
use smallvec::SmallVec;

use super::element::Element;
use super::lookahead::Mapped;
use super::rows::{self, Place, Rows};
use super::trail::{Member, Trail};
use super::{Editor, NEVER, View};
use crate::memory::Handle;
use crate::table::{ByteMap, KeyHash};
pub use builder::HashBuilder;
pub use large::Hash;
use packed::{TIMED_COLUMNS, field_at, take_field};
use timers::Timer;
pub use unexpired::Unexpired;

/// The latest deadline that a field may have, as in Redis.
pub const FIELD_DEADLINE_MAX: u64 = (1 << 46) - 1;

/// A large hash gives names and values as `Element::Bytes`, integers too.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub name: Element<'a>,
    pub value: Element<'a>,
    due: Due<'a>,
}

#[derive(Clone, Copy)]
enum Due<'a> {
    At(u64),
    /// Reading it may miss the cache, so that is left until someone asks.
    With(&'a Timer),
}

impl Field<'_> {
    /// In UNIX milliseconds, or `NEVER`.
    #[inline]
    pub fn deadline(self) -> u64 {
        match self.due {
            Due::At(deadline) => deadline,
            Due::With(timer) => timer.deadline,
        }
    }
}

impl<'a> From<Field<'a>> for Member<'a> {
    #[inline]
    fn from(field: Field<'a>) -> Self {
        Self::Field(field.name, field.value, Some(field.deadline()).filter(|&it| it != NEVER))
    }
}

/// Where a field is or would go, until the hash changes.
#[derive(Clone, Copy)]
pub struct Slot<'n> {
    name: &'n [u8],
    spot: Spot<'n>,
}

#[derive(Clone, Copy)]
enum Spot<'n> {
    Row(Element<'n>, Option<Place>),
    Entry(KeyHash, Option<Handle>),
}

enum Fields<'a, Entries> {
    Rows { rest: &'a [u8], columns: usize },
    Entries(&'a Hash, Entries),
}

impl<'a, Entries: Iterator<Item = (&'a [u8], &'a [u8])>> Iterator for Fields<'a, Entries> {
    type Item = Field<'a>;

    #[inline]
    fn next(&mut self) -> Option<Field<'a>> {
        match self {
            Self::Rows { rest, columns } => (!rest.is_empty()).then(|| take_field(rest, *columns)),
            Self::Entries(hash, entries) => entries.next().map(|entry| hash.field(entry)),
        }
    }
}

pub(super) fn packed_encoding(bytes: &[u8]) -> &'static str {
    match Rows::new(bytes) {
        Rows { oversized: true, .. } => "hashtable",
        Rows { columns: TIMED_COLUMNS, .. } => "listpackex",
        _ => "listpack",
    }
}

impl<'a> View<'a, Hash> {
    #[inline]
    pub fn len(self) -> usize {
        match self {
            View::Packed(bytes) => Rows::new(bytes).len,
            View::Large(hash) => hash.fields.len(),
        }
    }

    #[inline]
    pub fn find<'n>(self, name: &'n [u8]) -> (Slot<'n>, Option<Field<'a>>) {
        let (spot, field) = match self {
            View::Packed(bytes) => {
                let (rows, key) = (Rows::new(bytes), Element::new(name));
                let place = rows.find(key);
                (Spot::Row(key, place), place.map(|place| field_at(rows, place)))
            }
            View::Large(hash) => {
                let key = KeyHash::of(name);
                let entry = hash.fields.find(key, name);
                (Spot::Entry(key, entry), entry.map(|entry| hash.field(hash.fields.entry(entry))))
            }
        };
        (Slot { name, spot }, field)
    }

    /// A field's value.
    #[inline]
    pub fn get(self, name: &[u8]) -> Option<Element<'a>> {
        self.find(name).1.map(|field| field.value)
    }

    #[inline]
    pub fn iter(self) -> impl Iterator<Item = Field<'a>> {
        match self {
            View::Packed(bytes) => {
                let rows = Rows::new(bytes);
                Fields::Rows { rest: rows.body(), columns: rows.columns }
            }
            View::Large(hash) => Fields::Entries(hash, hash.fields.iter()),
        }
    }

    /// Visits about `count` fields from `cursor` on, and returns the next cursor, 0 at the end.
    /// A packed hash is visited whole.
    pub fn scan(self, cursor: u64, count: usize, mut visit: impl FnMut(Field<'a>)) -> u64 {
        if let View::Large(hash) = self {
            return hash
                .fields
                .scan(cursor, count, |name, stored| visit(hash.field((name, stored))));
        }
        self.iter().for_each(visit);
        0
    }

    /// A number for a random field, good until the hash changes. The hash must not be empty.
    #[inline]
    pub fn random_place(self, rng: &mut SmallRng) -> u32 {
        let View::Large(hash) = self else { return rng.random_range(0..self.len() as u32) };
        let entry = hash.fields.random(rng).expect("the hash is not empty");
        hash.fields.prefetch(entry);
        bytemuck::cast(entry)
    }

    /// The field at a place from `random_place`.
    #[inline]
    pub fn at(self, place: u32) -> Field<'a> {
        match self {
            View::Packed(bytes) => {
                let rows = Rows::new(bytes);
                field_at(rows, rows.place(place as usize))
            }
            View::Large(hash) => hash.field(hash.fields.entry(bytemuck::cast(place))),
        }
    }

    /// The number of fields whose deadline is before `now`.
    #[inline]
    pub fn expired_fields(self, now: u64) -> usize {
        match self {
            _ if self.earliest_deadline() >= now => 0,
            View::Packed(_) => self.iter().take_while(|field| field.deadline() < now).count(),
            View::Large(hash) => hash.timers.count_before(now, 0),
        }
    }

    /// The earliest deadline of a field, or `NEVER`. Takes constant time.
    #[inline]
    pub fn earliest_deadline(self) -> u64 {
        match self {
            View::Packed(bytes) if rows::columns_of(bytes) != TIMED_COLUMNS => NEVER,
            View::Packed(bytes) => field_at(Rows::new(bytes), Place::default()).deadline(),
            View::Large(hash) => hash.timers.earliest_deadline(),
        }
    }
}

impl Mapped for Hash {
    fn map_mut(&mut self) -> &mut ByteMap {
        &mut self.fields
    }

    fn unpack_for(editor: &mut Editor<Self>, count: usize) {
        if matches!(editor.view(), View::Packed(_)) && count > editor.packing.hash_entries {
            editor.make_large();
        }
    }
}

impl Editor<'_, Hash> {
    /// As `put`, by name. Says whether the field is new.
    #[inline]
    pub fn insert(&mut self, name: &[u8], value: &[u8], deadline: Option<u64>) -> bool {
        let (slot, field) = self.view().find(name);
        let is_new = field.is_none();
        self.put(slot, Element::Bytes(value), deadline);
        is_new
    }

    /// Gives a field a value. Without a `deadline` it keeps its own; `NEVER` takes that away.
    #[inline]
    pub fn put(&mut self, slot: Slot, value: Element, deadline: Option<u64>) {
        self.note_field(slot.name);
        let entry = match slot.spot {
            Spot::Entry(hash, entry) => (hash, entry),
            Spot::Row(name, old) if self.try_put_packed(old, name, value.to_store(), deadline) => {
                return;
            }
            Spot::Row(..) => {
                let hash = KeyHash::of(slot.name);
                (hash, self.make_large().fields.find(hash, slot.name))
            }
        };
        let (large, trail) = self.changed_large();
        large.put(entry, slot.name, &value.text(), deadline, trail);
    }

    /// Changes the deadline of a field that exists; `NEVER` takes it away.
    pub fn set_deadline(&mut self, slot: Slot, deadline: u64) {
        if let Spot::Entry(hash, Some(entry)) = slot.spot
            && let (large, trail) = self.changed_large()
            && large.retime((hash, entry), deadline, trail)
        {
            return self.note_field(slot.name);
        }
        let field = match slot.spot {
            Spot::Row(_, Some(place)) => field_at(self.rows(), place),
            Spot::Entry(_, Some(entry)) => self.view().at(bytemuck::cast(entry)),
            _ => unreachable!("the field exists"),
        };
        let value = SmallVec::<[u8; 128]>::from_slice(&field.value.text());
        self.put(slot, Element::Bytes(&value), Some(deadline));
    }

    /// Says whether the field was there.
    #[inline]
    pub fn remove(&mut self, slot: Slot) -> bool {
        match slot.spot {
            Spot::Row(_, Some(place)) => self.remove_rows(place, 1),
            Spot::Entry(hash, Some(entry)) => {
                let (large, trail) = self.changed_large();
                large.remove(hash, entry, trail);
            }
            _ => return false,
        }
        self.note_field(slot.name);
        true
    }

    /// Has the effect of storing a field and then removing it.
    pub fn set_and_remove(&mut self, name: &[u8]) {
        if !self.remove(self.view().find(name).0) {
            self.mark_changed();
            self.note_field(name);
        }
    }

    /// Removes up to `most` fields whose deadline is before `now`, and says how many.
    pub fn remove_expired(&mut self, now: u64, most: usize) -> usize {
        let mut removed = 0;
        if let View::Packed(_) = self.view() {
            let expired = self.view().iter().take_while(|field| field.deadline() < now);
            removed = expired.take(most).count();
            for index in 0..removed {
                self.note_field_at(index as u32);
            }
            if removed > 0 {
                self.remove_rows(Place::default(), removed);
            }
            return removed;
        }
        while removed < most && self.view().earliest_deadline() < now {
            let entry = self.changed_large().0.timers.get(0).entry;
            self.note_field_at(bytemuck::cast(entry));
            let (hash, trail) = self.changed_large();
            hash.remove(KeyHash::of(hash.fields.entry(entry).0), entry, trail);
            removed += 1;
        }
        removed
    }

    #[inline]
    fn note_field(&mut self, name: &[u8]) {
        if let Some(names) = &mut self.changed_fields {
            names.push(name.to_vec());
        }
    }

    fn note_field_at(&mut self, place: u32) {
        if self.changed_fields.is_some() {
            let name = self.view().at(place).name.text().to_vec();
            self.note_field(&name);
        }
    }

    #[inline]
    fn changed_large(&mut self) -> (&mut Hash, Option<&mut Trail>) {
        self.mark_changed();
        self.large_and_trail().expect("the hash is large")
    }

    #[cold]
    fn make_large(&mut self) -> &mut Hash {
        let fields = ByteMap::for_unpacking(self.view().stored_bytes());
        let mut hash = Hash { fields, ..Hash::default() };
        for field in self.view().iter() {
            let (name, value) = (field.name.text(), field.value.text());
            hash.put((KeyHash::of(&name), None), &name, &value, Some(field.deadline()), None);
        }
        self.set_large(hash)
    }
}
