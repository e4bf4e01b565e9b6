//! Sets: sorted integers, then rows of one element, then a `ByteMap` with empty values.

mod builder;
mod integers;

use std::ops::ControlFlow;

use rand::RngExt;
use rand::rngs::SmallRng;

use super::element::{Element, Text};
use super::lookahead::{Mapped, in_batches};
use super::rows::{self, Rows};
use super::trail::{Member, Trail};
use super::{Editor, Kind, Large, ValueType, View};
use crate::memory::{Handle, movable};
use crate::table::{BATCH, ByteMap, KeyHash};
pub use builder::SetBuilder;
use integers::Integers;

#[derive(Clone, Default)]
pub struct Set {
    members: ByteMap,
}

movable!(Set { members });

impl Set {
    /// Gives the member's entry, if that is new.
    #[inline]
    fn insert(&mut self, member: &[u8]) -> Option<Handle> {
        let hash = KeyHash::of(member);
        self.members.find(hash, member).is_none().then(|| self.members.insert(hash, member, 0).0)
    }

    #[inline]
    fn member(&self, entry: Handle) -> Member<'_> {
        Member::Plain(Element::Bytes(self.members.entry(entry).0))
    }
}

impl ValueType for Set {
    const KIND: Kind = Kind::Set;
}

impl Mapped for Set {
    fn map_mut(&mut self) -> &mut ByteMap {
        &mut self.members
    }

    fn unpack_for(editor: &mut Editor<Self>, count: usize) {
        let (packing, has_integers) = (editor.packing, editor.view().integers().is_some());
        if count > if has_integers { packing.intset_entries } else { packing.set_entries } {
            editor.make_large();
        }
    }
}

impl Large for Set {
    fn heap_bytes(&self) -> usize {
        self.members.heap_bytes()
    }

    fn is_emptied(&self) -> bool {
        self.members.len() == 0
    }

    fn is_full(&self) -> bool {
        self.members.is_full()
    }

    fn encoding(&self) -> &'static str {
        "hashtable"
    }

    fn duplicate(&self) -> Box<dyn Large> {
        Box::new(self.clone())
    }

    #[inline]
    fn prefetch(&self, member: KeyHash, entry: bool) {
        self.members.prefetch_search(member, entry);
    }

    fn keep_next(&self, trail: &mut Trail) {
        trail.keep_next_hashed(&self.members, |entry| self.member(entry));
    }

    fn validate(&self) {
        self.members.validate();
    }
}

pub(super) fn packed_encoding(bytes: &[u8]) -> &'static str {
    match View::<Set>::Packed(bytes).form() {
        Form::Integers(_) => "intset",
        Form::Rows(rows) if !rows.oversized => "listpack",
        _ => "hashtable",
    }
}

enum Form<'a> {
    /// A new set starts as this.
    Integers(Integers<'a>),
    Rows(Rows<'a>),
    Map(&'a ByteMap),
}

enum Members<'a, Entries> {
    Integers(Integers<'a>, std::ops::Range<usize>),
    Rows(&'a [u8]),
    Map(Entries),
}

impl<'a, Entries: Iterator<Item = (&'a [u8], &'a [u8])>> Iterator for Members<'a, Entries> {
    type Item = Element<'a>;

    #[inline]
    fn next(&mut self) -> Option<Element<'a>> {
        match self {
            Self::Integers(all, left) => left.next().map(|at| Element::Integer(all.get(at))),
            Self::Rows(rest) => (!rest.is_empty()).then(|| rows::take(rest)),
            Self::Map(entries) => entries.next().map(|(member, _)| Element::Bytes(member)),
        }
    }
}

impl<'a> View<'a, Set> {
    #[inline]
    fn form(self) -> Form<'a> {
        match self {
            View::Packed(bytes) if rows::columns_of(bytes) == 0 => {
                Form::Integers(Integers::new(bytes))
            }
            View::Packed(bytes) => Form::Rows(Rows::new(bytes)),
            View::Large(set) => Form::Map(&set.members),
        }
    }

    #[inline]
    pub fn len(self) -> usize {
        match self.form() {
            Form::Integers(integers) => integers.len(),
            Form::Rows(rows) => rows.len,
            Form::Map(map) => map.len(),
        }
    }

    #[inline]
    pub fn contains(self, member: &[u8]) -> bool {
        match self.form() {
            Form::Integers(integers) => {
                matches!(Element::new(member), Element::Integer(it) if integers.search(it).is_ok())
            }
            Form::Rows(rows) => rows.find(Element::new(member)).is_some(),
            Form::Map(map) => map.find(KeyHash::of(member), member).is_some(),
        }
    }

    /// A bit for each of at most `BATCH` members, set if it has that one.
    #[inline]
    pub fn contains_each(self, members: &[Element]) -> u32 {
        let mut found = 0;
        match self.form() {
            Form::Integers(integers) => found = integers.contains_each(members),
            Form::Rows(rows) => {
                for (index, member) in members.iter().enumerate() {
                    found |= u32::from(rows.find(member.to_store()).is_some()) << index;
                }
            }
            Form::Map(map) => {
                let mut texts = [const { Text::Borrowed(&[]) }; BATCH];
                texts.iter_mut().zip(members).for_each(|(text, member)| *text = member.text());
                map.find_each(&texts[..members.len()], |index, _| found |= 1 << index);
            }
        }
        found
    }

    /// Its members in ascending order, if it has the form for integers.
    pub fn integers(self) -> Option<impl Iterator<Item = i64>> {
        let Form::Integers(integers) = self.form() else { return None };
        Some(integers.iter())
    }

    /// Every member. A large set gives them all as `Element::Bytes`, integers too.
    #[inline]
    pub fn iter(self) -> impl Iterator<Item = Element<'a>> {
        match self.form() {
            Form::Integers(integers) => Members::Integers(integers, 0..integers.len()),
            Form::Rows(rows) => Members::Rows(rows.body()),
            Form::Map(map) => Members::Map(map.iter()),
        }
    }

    /// As `iter`, `BATCH` at a time until `visit` breaks.
    pub fn batches<B>(
        self,
        visit: &mut dyn FnMut(&mut [Element<'a>]) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        match self.form() {
            Form::Integers(integers) => in_batches(integers.iter().map(Element::Integer), visit),
            Form::Rows(rows) => in_batches(rows.elements(), visit),
            Form::Map(map) => in_batches(map.iter().map(|entry| Element::Bytes(entry.0)), visit),
        }
    }

    /// Visits about `count` members from `cursor` on, and returns the next cursor, 0 at the end.
    /// A packed set is visited whole.
    pub fn scan(self, cursor: u64, count: usize, mut visit: impl FnMut(Element<'a>)) -> u64 {
        if let Form::Map(map) = self.form() {
            return map.scan(cursor, count, |member, _| visit(Element::Bytes(member)));
        }
        self.iter().for_each(visit);
        0
    }

    /// A number for a random member, good until the set changes. The set must not be empty.
    #[inline]
    pub fn random_place(self, rng: &mut SmallRng) -> u32 {
        let Form::Map(map) = self.form() else { return rng.random_range(0..self.len() as u32) };
        let entry = map.random(rng).expect("the set is not empty");
        map.prefetch(entry);
        bytemuck::cast(entry)
    }

    /// The member at a place from `random_place`.
    #[inline]
    pub fn at(self, place: u32) -> Element<'a> {
        match self.form() {
            Form::Integers(integers) => Element::Integer(integers.get(place as usize)),
            Form::Rows(rows) => Element::decode(rows.from(rows.place(place as usize))).0,
            Form::Map(map) => Element::Bytes(map.entry(bytemuck::cast(place)).0),
        }
    }
}

impl Editor<'_, Set> {
    /// Says whether the member is new.
    #[inline]
    pub fn insert(&mut self, member: Element) -> bool {
        let Some((set, trail)) = self.large_and_trail() else {
            return self.insert_packed(member.to_store());
        };
        let Some(entry) = set.insert(&member.text()) else { return false };
        trail.into_iter().for_each(|trail| trail.note_written(entry));
        self.mark_changed();
        true
    }

    fn insert_packed(&mut self, member: Element) -> bool {
        match (self.view().form(), member) {
            (Form::Integers(integers), Element::Integer(value)) => {
                let Err(index) = integers.search(value) else { return false };
                if integers.len() < self.packing.intset_entries && integers.has_room(value) {
                    self.insert_integer(index, value);
                } else {
                    self.make_large().insert(&member.text());
                }
            }
            (Form::Integers(integers), _) => {
                let values: Vec<_> = integers.iter().collect();
                self.clear();
                values.into_iter().for_each(|value| self.append(Element::Integer(value)));
                self.append(member);
            }
            (Form::Rows(rows), _) if rows.find(member).is_some() => return false,
            _ => self.append(member),
        }
        true
    }

    /// Adds a member that is absent to a set that is not in the form for integers.
    fn append(&mut self, member: Element) {
        let oversized = !member.is_no_longer_than(self.packing.set_value_bytes);
        let fits = |rows: Rows| {
            rows.len < self.packing.set_entries && rows.has_room(member.encoded_len(), oversized)
        };
        if matches!(self.view(), View::Packed(bytes) if fits(Rows::new(bytes))) {
            self.insert_row(self.rows().end(), &[member]);
            if oversized {
                self.mark_oversized();
            }
        } else {
            self.make_large().insert(&member.text());
        }
    }

    fn make_large(&mut self) -> &mut Set {
        if let View::Packed(bytes) = self.view() {
            let mut set = Set { members: ByteMap::for_unpacking(bytes.len()) };
            self.view().iter().for_each(|member| _ = set.insert(&member.text()));
            self.set_large(set);
        }
        self.large_mut().expect("it was just made large")
    }

    /// Says whether the member was there.
    #[inline]
    pub fn remove(&mut self, member: &[u8]) -> bool {
        match self.view().form() {
            Form::Integers(integers) => {
                let Element::Integer(value) = Element::new(member) else { return false };
                integers.search(value).map(|index| self.remove_integer(index)).is_ok()
            }
            Form::Rows(rows) => {
                rows.find(Element::new(member)).map(|place| self.remove_rows(place, 1)).is_some()
            }
            Form::Map(map) => {
                let hash = KeyHash::of(member);
                map.find(hash, member).map(|entry| self.remove_entry(hash, entry)).is_some()
            }
        }
    }

    /// Removes the member at a place from `random_place`.
    #[inline]
    pub fn remove_at(&mut self, place: u32) {
        match self.view().form() {
            Form::Integers(_) => self.remove_integer(place as usize),
            Form::Rows(rows) => self.remove_rows(rows.place(place as usize), 1),
            Form::Map(map) => {
                let entry = bytemuck::cast(place);
                self.remove_entry(KeyHash::of(map.entry(entry).0), entry);
            }
        }
    }

    #[inline]
    fn remove_entry(&mut self, hash: KeyHash, entry: Handle) {
        let (set, mut trail) = self.large_and_trail().expect("the set is large");
        trail.iter_mut().for_each(|trail| trail.keep_hashed(hash, entry, set.member(entry)));
        set.members.remove(hash, entry);
        set.members.compact(|_, old, new| trail.iter_mut().for_each(|it| it.note_moved(old, new)));
        self.mark_changed();
    }

    pub fn clear(&mut self) {
        self.set_packed(&[]);
    }
}
