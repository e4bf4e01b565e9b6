//! Where the untouched parts of a sequence lie now, and where they lay at the cut.
//!
//! Cost: logarithmic in the number of parts, but for `shift`, which visits them all.

use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Default)]
pub struct Stretches {
    /// The indexes that each had at the cut, by the position of its first item.
    origins: BTreeMap<isize, Range<usize>>,
    /// The position of index 0, so that a change at the front moves no stretch.
    front: isize,
}

impl Stretches {
    pub fn new(len: usize) -> Self {
        Self { origins: (len > 0).then_some((0, 0..len)).into_iter().collect(), front: 0 }
    }

    pub fn len(&self) -> usize {
        self.origins.len()
    }

    /// The index that the first item had at the cut.
    pub fn first_origin(&self) -> Option<usize> {
        self.origins.values().next().map(|origin| origin.start)
    }

    /// The index that it has now.
    pub fn first_index(&self) -> Option<usize> {
        self.origins.keys().next().map(|position| position.abs_diff(self.front))
    }

    /// Takes out the last run that lies within `indexes`, and gives its index at the cut with it.
    pub fn withdraw(&mut self, indexes: &Range<usize>) -> Option<(usize, Range<usize>)> {
        let [start, end] = [indexes.start, indexes.end].map(|index| self.front + index as isize);
        let (&first, origin) = self.origins.range(..end).next_back()?;
        let (origin, from, to) =
            (origin.clone(), first.max(start), end.min(first + origin.len() as isize));
        if from >= to {
            return None;
        }
        let origin_of = |position: isize| origin.start + position.abs_diff(first);
        self.origins.remove(&first);
        let rest = [(first, origin.start..origin_of(from)), (to, origin_of(to)..origin.end)];
        self.origins.extend(rest.into_iter().filter(|(_, origin)| !origin.is_empty()));
        Some((origin_of(from), from.abs_diff(self.front)..to.abs_diff(self.front)))
    }

    /// Follows the adding of items at the front, or if negative the removal of withdrawn ones.
    pub fn shift_all(&mut self, added: isize) {
        self.front -= added;
    }

    /// Follows changes between the stretches. `added` says how many came before an index.
    pub fn shift(&mut self, added: impl Fn(usize) -> isize) {
        let origins = std::mem::take(&mut self.origins).into_iter();
        let shifted = origins.map(|(at, origin)| (at + added(at.abs_diff(self.front)), origin));
        self.origins = shifted.collect();
    }
}
