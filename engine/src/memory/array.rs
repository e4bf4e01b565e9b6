//! A `Vec` in the pool, which can also grow and shrink at its front in amortised constant time.
//!
//! ```text
//! | free | items | free |
//!  front   len
//! ```

use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use super::mover::{Movable, Mover};
use super::pool::{self, ALIGNMENT, INDEXES};

/// A smaller array doubles when it is full. A larger one grows by a quarter.
const DOUBLING_BYTES_MAX: usize = 1 << 10;

pub struct Array<T> {
    first: NonNull<T>,
    len: u32,
    /// The free places before `first`.
    front: u32,
    /// The length of the allocation, or zero.
    bytes: usize,
}

// SAFETY: it is the only owner of its items, like a `Vec`.
unsafe impl<T: Send> Send for Array<T> {}
// SAFETY: likewise.
unsafe impl<T: Sync> Sync for Array<T> {}

impl<T> Array<T> {
    pub const fn new() -> Self {
        const { assert!(size_of::<T>() > 0 && align_of::<T>() <= ALIGNMENT) };
        Self { first: NonNull::dangling(), len: 0, front: 0, bytes: 0 }
    }

    pub fn with_capacity(capacity: usize) -> Self {
        let mut array = Self::new();
        array.reserve_exact(capacity);
        array
    }

    /// The places at both ends count.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.bytes / size_of::<T>()
    }

    /// Without what the items own.
    #[inline]
    pub fn heap_bytes(&self) -> usize {
        self.bytes
    }

    #[inline]
    fn room_at_back(&self) -> usize {
        self.capacity() - self.front as usize - self.len()
    }

    fn growth(&self) -> usize {
        if size_of_val(&self[..]) < DOUBLING_BYTES_MAX { self.len() } else { self.len() / 4 }.max(1)
    }

    /// Makes room to push `count` items, and no more than it must.
    pub fn reserve_exact(&mut self, count: usize) {
        if self.room_at_back() < count {
            self.rehouse(0, count);
        }
    }

    #[inline]
    fn reserve(&mut self, count: usize) {
        if self.room_at_back() < count {
            let room = self.growth().max(count);
            let front = (self.front as usize).min((room - count) / 2);
            self.rehouse(front, room - front);
        }
    }

    pub fn shrink_to(&mut self, capacity: usize) {
        let capacity = capacity.clamp(self.len(), self.capacity());
        if pool::fit(capacity * size_of::<T>()) < self.bytes {
            self.rehouse(0, capacity - self.len());
        }
    }

    /// Moves the items to an allocation with so many free places before them, and at least so many
    /// after.
    #[cold]
    fn rehouse(&mut self, front: usize, back: usize) {
        let capacity = back.saturating_add(front + self.len());
        assert!(capacity < u32::MAX as usize - 64, "an array has under 2^32 places");
        let mut new = Self::new();
        if capacity > 0 {
            (new.bytes, new.front) = (pool::fit(capacity * size_of::<T>()), front as u32);
            // SAFETY: the new allocation has room for the items after `front` places. They are
            // counted in only one of the arrays.
            unsafe {
                new.first = pool::take(INDEXES, new.bytes).cast::<T>().add(front);
                new.first.copy_from_nonoverlapping(self.first, self.len());
            }
            new.len = std::mem::take(&mut self.len);
        }
        *self = new;
    }

    fn start(&self) -> NonNull<u8> {
        // SAFETY: the allocation starts `front` places before `first`.
        unsafe { self.first.sub(self.front as usize) }.cast()
    }

    #[inline]
    pub fn push(&mut self, item: T) {
        self.reserve(1);
        // SAFETY: there is a free place after the items.
        unsafe { self.first.add(self.len()).write(item) };
        self.len += 1;
    }

    #[inline]
    pub fn pop(&mut self) -> Option<T> {
        self.len = self.len.checked_sub(1)?;
        // SAFETY: that place holds an item, which is no longer counted.
        Some(unsafe { self.first.add(self.len()).read() })
    }

    #[inline]
    pub fn swap_remove(&mut self, index: usize) -> T {
        let last = self.len().wrapping_sub(1);
        self.swap(index, last);
        self.pop().expect("it has the item")
    }

    /// Shifts the items on the shorter side.
    pub fn insert(&mut self, index: usize, item: T) {
        let after = self.len().checked_sub(index).expect("the index is within the array");
        if index >= after {
            self.reserve(1);
            // SAFETY: there is a free place after the items.
            unsafe { self.first.add(index + 1).copy_from(self.first.add(index), after) };
        } else {
            if self.front == 0 {
                let back = self.room_at_back().min(self.growth() / 2);
                self.rehouse(self.growth() - back, back);
            }
            // SAFETY: there is a free place before the items.
            unsafe {
                self.first = self.first.sub(1);
                self.first.copy_from(self.first.add(1), index);
            }
            self.front -= 1;
        }
        // SAFETY: the shift has vacated this place.
        unsafe { self.first.add(index).write(item) };
        self.len += 1;
    }

    /// Shifts the items on the shorter side.
    pub fn remove(&mut self, index: usize) -> T {
        assert!(index < self.len(), "the index is within the array");
        self.len -= 1;
        let after = self.len() - index;
        // SAFETY: the item is read once, and the shift closes its place.
        unsafe {
            let item = self.first.add(index).read();
            if index >= after {
                self.first.add(index).copy_from(self.first.add(index + 1), after);
            } else {
                self.first.add(1).copy_from(self.first, index);
                (self.first, self.front) = (self.first.add(1), self.front + 1);
            }
            item
        }
    }
}

impl<T: Movable> Movable for Array<T> {
    fn relocate(&mut self, mover: &mut Mover) {
        let (start, bytes, front) = (self.start(), self.bytes, self.front as usize);
        // SAFETY: the array owns the allocation, `&mut self` excludes borrows of it, and the items
        // lie as far into the copy.
        unsafe { mover.allocation(INDEXES, start, bytes, |to| self.first = to.cast().add(front)) };
        if std::mem::needs_drop::<T>() {
            mover.each(self);
        }
    }
}

impl<T> Drop for Array<T> {
    #[inline]
    fn drop(&mut self) {
        if self.bytes > 0 {
            // SAFETY: the array owns its items and its allocation.
            unsafe {
                std::ptr::drop_in_place::<[T]>(&mut **self);
                pool::give_back(INDEXES, self.start(), self.bytes);
            }
        }
    }
}

impl<T> Deref for Array<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: `len` items start at `first`, and this alone owns them.
        unsafe { std::slice::from_raw_parts(self.first.as_ptr(), self.len as usize) }
    }
}

impl<T> DerefMut for Array<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as for `deref`, and `&mut self` excludes other borrows.
        unsafe { std::slice::from_raw_parts_mut(self.first.as_ptr(), self.len as usize) }
    }
}

impl<T> Default for Array<T> {
    fn default() -> Self {
        Self::new()
    }
}

/// The copy has the same capacity, so that totals which its owner caches stay true.
impl<T: Clone> Clone for Array<T> {
    fn clone(&self) -> Self {
        let mut copy = Self::with_capacity(self.capacity());
        copy.extend(self.iter().cloned());
        copy
    }
}

impl<T> Extend<T> for Array<T> {
    fn extend<I: IntoIterator<Item = T>>(&mut self, items: I) {
        let items = items.into_iter();
        self.reserve(items.size_hint().0);
        items.for_each(|item| self.push(item));
    }
}

impl<T> FromIterator<T> for Array<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let mut array = Self::new();
        array.extend(items);
        array
    }
}

impl<'a, T> IntoIterator for &'a Array<T> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::memory::Boxed;

    #[test]
    fn an_array_holds_what_a_vec_would_through_changes_at_any_place_and_moves() {
        let (mut array, mut model) = (Array::<Boxed<u32>>::new(), Vec::new());
        let mut rng = SmallRng::seed_from_u64(1);
        for step in 0..6000 {
            let len = model.len();
            let at = [0, len, rng.random_range(0..=len)][rng.random_range(0..3)];
            match rng.random_range(0..100) {
                0 => array.shrink_to(len + at),
                1 => array = array.clone(),
                2 => assert_eq!(Mover::move_whole(&mut array), Some(array.heap_bytes() + 16 * len)),
                3..8 => assert_eq!(array.pop().map(|it| *it), model.pop()),
                8..13 if at < len => assert_eq!(*array.swap_remove(at), model.swap_remove(at)),
                roll if at < len && roll < [40, 95][step as usize / 1000 % 2] => {
                    assert_eq!(*array.remove(at), model.remove(at));
                }
                _ => {
                    array.insert(at, Boxed::new(step));
                    model.insert(at, step);
                }
            }
            assert!(array.iter().map(|it| &**it).eq(&model));
        }
    }

    #[test]
    fn a_queue_stays_about_as_large_as_its_items() {
        for (joins_at, leaves_at) in [(1000, 0), (0, 1000)] {
            let mut queue: Array<u64> = (0..1000).collect();
            let mut moves = 0;
            for item in 0..10_000 {
                let start = queue.start();
                queue.insert(joins_at, item);
                queue.remove(leaves_at);
                moves += usize::from(queue.start() != start);
                assert!(queue.capacity() < 1300);
            }
            assert!(moves < 100, "{moves}");
        }
    }
}
