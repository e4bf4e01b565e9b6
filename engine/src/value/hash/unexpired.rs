//! A hash as a reader may see it. A replica keeps expired fields until its primary deletes them,
//! so reads pass them over. Elsewhere the lookup has removed them, and this costs one test.

use rand::rngs::SmallRng;

use super::{Field, Hash};
use crate::value::View;
use crate::value::element::Element;

#[derive(Clone, Copy, Default)]
pub struct Unexpired<'a> {
    all: View<'a, Hash>,
    /// The time, if some field has expired.
    now: Option<u64>,
}

impl<'a> Unexpired<'a> {
    #[inline]
    pub fn new(all: View<'a, Hash>, now: u64) -> Self {
        Self { all, now: (all.earliest_deadline() < now).then_some(now) }
    }

    #[inline]
    fn shows(self, field: &Field) -> bool {
        self.now.is_none_or(|now| field.deadline() >= now)
    }

    #[inline]
    pub fn len(self) -> usize {
        self.all.len() - self.now.map_or(0, |now| self.all.expired_fields(now))
    }

    #[inline]
    pub fn get(self, name: &[u8]) -> Option<Element<'a>> {
        self.all.find(name).1.filter(|field| self.shows(field)).map(|field| field.value)
    }

    #[inline]
    pub fn prefetching<'m>(self, names: &'m [&'m [u8]]) -> impl Iterator<Item = &'m [u8]> {
        self.all.prefetching(names)
    }

    #[inline]
    pub fn iter(self) -> impl Iterator<Item = Field<'a>> {
        self.all.iter().filter(move |field| self.shows(field))
    }

    pub fn scan(self, cursor: u64, count: usize, mut visit: impl FnMut(Field<'a>)) -> u64 {
        self.all.scan(cursor, count, |field| {
            if self.shows(&field) {
                visit(field);
            }
        })
    }

    /// Some field must be left.
    #[inline]
    pub fn random_place(self, rng: &mut SmallRng) -> u32 {
        loop {
            let place = self.all.random_place(rng);
            if self.now.is_none() || self.shows(&self.all.at(place)) {
                return place;
            }
        }
    }

    #[inline]
    pub fn at(self, place: u32) -> Field<'a> {
        self.all.at(place)
    }
}
