//! A set of slots, written as `0-4095,5000`.

use std::fmt;
use std::ops::{BitAnd, BitOr, RangeInclusive, Sub};

use super::{SLOT_COUNT, Slot};

const WORDS: usize = SLOT_COUNT / 64;

#[derive(Clone, PartialEq, Eq)]
pub struct SlotSet(Box<[u64; WORDS]>);

impl Default for SlotSet {
    fn default() -> Self {
        Self(Box::new([0; WORDS]))
    }
}

impl SlotSet {
    pub fn all() -> Self {
        Self(Box::new([u64::MAX; WORDS]))
    }

    pub fn parse(text: &str) -> Option<Self> {
        let slot = |text: &str| text.parse().ok().filter(|&it: &Slot| usize::from(it) < SLOT_COUNT);
        let mut set = Self::default();
        for range in text.split_terminator(',') {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            set.add(slot(first)?..=slot(last)?);
        }
        Some(set)
    }

    pub fn add(&mut self, range: RangeInclusive<Slot>) {
        let (mut next, end) = (usize::from(*range.start()), usize::from(*range.end()) + 1);
        while next < end {
            let bits = (64 - next % 64).min(end - next);
            self.0[next / 64] |= u64::MAX >> (64 - bits) << (next % 64);
            next += bits;
        }
    }

    #[inline]
    pub fn contains(&self, slot: Slot) -> bool {
        self.0[usize::from(slot) / 64 % WORDS] >> (slot % 64) & 1 == 1
    }

    pub fn is_empty(&self) -> bool {
        *self.0 == [0; WORDS]
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    /// The first slot from `from` on that is in the set, or that is not.
    fn find(&self, from: usize, is_member: bool) -> Option<usize> {
        (from / 64..WORDS).find_map(|at| {
            let word = if is_member { self.0[at] } else { !self.0[at] };
            let word = word & u64::MAX << from.saturating_sub(at * 64);
            (word != 0).then(|| at * 64 + word.trailing_zeros() as usize)
        })
    }

    /// In ascending order.
    pub fn ranges(&self) -> impl Iterator<Item = RangeInclusive<Slot>> + Clone {
        let mut end = 0;
        std::iter::from_fn(move || {
            let first = self.find(end, true)?;
            end = self.find(first, false).unwrap_or(SLOT_COUNT);
            Some(first as Slot..=(end - 1) as Slot)
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = Slot> {
        self.ranges().flatten()
    }

    fn combine(&self, other: &Self, combine: impl Fn(u64, u64) -> u64) -> Self {
        Self(Box::new(std::array::from_fn(|at| combine(self.0[at], other.0[at]))))
    }
}

impl BitAnd for &SlotSet {
    type Output = SlotSet;

    fn bitand(self, other: Self) -> SlotSet {
        self.combine(other, |one, other| one & other)
    }
}

impl BitOr for &SlotSet {
    type Output = SlotSet;

    fn bitor(self, other: Self) -> SlotSet {
        self.combine(other, |one, other| one | other)
    }
}

impl Sub for &SlotSet {
    type Output = SlotSet;

    fn sub(self, other: Self) -> SlotSet {
        self.combine(other, |one, other| one & !other)
    }
}

impl FromIterator<Slot> for SlotSet {
    fn from_iter<I: IntoIterator<Item = Slot>>(slots: I) -> Self {
        let mut set = Self::default();
        slots.into_iter().for_each(|slot| set.add(slot..=slot));
        set
    }
}

impl fmt::Display for SlotSet {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.ranges().enumerate().try_for_each(|(at, range)| {
            write!(f, "{}{}", if at == 0 { "" } else { "," }, range.start())?;
            if range.len() > 1 { write!(f, "-{}", range.end()) } else { Ok(()) }
        })
    }
}

impl fmt::Debug for SlotSet {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "[{self}]")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_survive_their_text_across_the_ends_of_words() {
        for text in ["", "0", "0-16383", "1-62,64,127-128,190-321,16383", "63,65-127"] {
            let set = SlotSet::parse(text).unwrap();
            assert_eq!(set.to_string(), text);
            assert_eq!((0..16384).filter(|&slot| set.contains(slot)).collect::<SlotSet>(), set);
            assert_eq!(set.iter().count(), set.len());
        }
        for text in ["16384", "1-", "x", "1,,2"] {
            assert_eq!(SlotSet::parse(text), None, "{text}");
        }
    }
}
