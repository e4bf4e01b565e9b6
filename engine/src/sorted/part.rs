//! A piece of a collection that its copies may share, until one of them changes it.

use std::ops::Deref;
use std::sync::Arc;

use crate::memory::{Movable, Mover};

#[derive(Clone)]
pub enum Part<T> {
    /// Small or still growing, so a copy of the collection copies it.
    Sole(T),
    Shared(Arc<T>),
}

impl<T: Clone + Default> Part<T> {
    /// Has the copies that are made from now on share it.
    pub fn seal(&mut self) {
        if let Self::Sole(value) = self {
            *self = Self::Shared(Arc::new(std::mem::take(value)));
        }
    }

    /// Whether another copy of the collection has it too.
    #[inline]
    pub fn is_lent(&self) -> bool {
        matches!(self, Self::Shared(shared) if Arc::strong_count(shared) > 1)
    }

    #[inline]
    pub fn to_mut(&mut self) -> &mut T {
        match self {
            Self::Sole(value) => value,
            Self::Shared(shared) => Arc::make_mut(shared),
        }
    }

    /// What sharing takes, beside what the value owns.
    #[inline]
    pub fn overhead(&self) -> usize {
        match self {
            Self::Sole(_) => 0,
            Self::Shared(_) => 2 * size_of::<usize>() + size_of::<T>(),
        }
    }
}

impl<T> Deref for Part<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        match self {
            Self::Sole(value) => value,
            Self::Shared(shared) => shared,
        }
    }
}

impl<T: Movable + Clone> Movable for Part<T> {
    fn relocate(&mut self, mover: &mut Mover) {
        match self {
            Self::Sole(value) => value.relocate(mover),
            Self::Shared(shared) => shared.relocate(mover),
        }
    }
}
