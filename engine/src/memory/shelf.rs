//! Keeps values in the pool under numbers that stay theirs until they are removed.

use std::ops::{Index, IndexMut};

use super::array::Array;
use super::mover::{Movable, Mover};

enum Place<T> {
    Taken(T),
    /// Holds the number of the next vacant place, or the count of places.
    Vacant(usize),
}

pub struct Shelf<T> {
    places: Array<Place<T>>,
    vacant: usize,
    len: usize,
}

impl<T> Shelf<T> {
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Above the number of every value.
    #[inline]
    pub fn limit(&self) -> usize {
        self.places.len()
    }

    /// Without what the values own.
    #[inline]
    pub fn heap_bytes(&self) -> usize {
        self.places.heap_bytes()
    }

    #[inline]
    pub fn get(&self, number: usize) -> Option<&T> {
        match self.places.get(number)? {
            Place::Taken(value) => Some(value),
            Place::Vacant(_) => None,
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        (0..self.limit()).filter_map(|number| self.get(number))
    }

    pub fn insert(&mut self, value: T) -> usize {
        let number = self.vacant;
        if number == self.limit() {
            self.places.push(Place::Vacant(number + 1));
        }
        let old = std::mem::replace(&mut self.places[number], Place::Taken(value));
        let Place::Vacant(next) = old else { unreachable!("the list holds vacant places") };
        (self.vacant, self.len) = (next, self.len + 1);
        number
    }

    /// Removing the last value frees the shelf's memory.
    pub fn remove(&mut self, number: usize) -> T {
        let old = std::mem::replace(&mut self.places[number], Place::Vacant(self.vacant));
        let Place::Taken(value) = old else { panic!("no value has this number") };
        (self.vacant, self.len) = (number, self.len - 1);
        if self.is_empty() {
            *self = Self::default();
        }
        value
    }
}

impl<T> Default for Shelf<T> {
    fn default() -> Self {
        Self { places: Array::new(), vacant: 0, len: 0 }
    }
}

impl<T> Index<usize> for Shelf<T> {
    type Output = T;

    #[inline]
    fn index(&self, number: usize) -> &T {
        self.get(number).expect("a value has this number")
    }
}

impl<T> IndexMut<usize> for Shelf<T> {
    #[inline]
    fn index_mut(&mut self, number: usize) -> &mut T {
        match &mut self.places[number] {
            Place::Taken(value) => value,
            Place::Vacant(_) => panic!("no value has this number"),
        }
    }
}

impl<T: Movable> Movable for Place<T> {
    fn relocate(&mut self, mover: &mut Mover) {
        if let Self::Taken(value) = self {
            value.relocate(mover);
        }
    }
}

impl<T: Movable> Movable for Shelf<T> {
    fn relocate(&mut self, mover: &mut Mover) {
        self.places.relocate(mover);
    }
}
