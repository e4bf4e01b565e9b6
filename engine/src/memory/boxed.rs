//! A `Box` in the pool.

use std::alloc::{self, Layout};
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use super::mover::{Movable, Mover};
use super::pool::{self, ALIGNMENT, INDEXES};

/// Lets a pointer be made to where a value is going, even if its type is `dyn`.
///
/// # Safety
/// `same_type_at` returns `address`, as a pointer to the concrete type of `self`.
pub unsafe trait Pointee {
    fn same_type_at(&self, address: NonNull<u8>) -> NonNull<Self>;
}

// SAFETY: a sized type is its own concrete type.
unsafe impl<T> Pointee for T {
    fn same_type_at(&self, address: NonNull<u8>) -> NonNull<Self> {
        address.cast()
    }
}

pub struct Boxed<T: ?Sized>(NonNull<T>);

// SAFETY: it is the only owner of its value, like a `Box`.
unsafe impl<T: ?Sized + Send> Send for Boxed<T> {}
// SAFETY: likewise.
unsafe impl<T: ?Sized + Sync> Sync for Boxed<T> {}

impl<T> Boxed<T> {
    #[inline]
    pub fn new(value: T) -> Self {
        let start = Self::room_for(&value).cast();
        // SAFETY: the room is new, long enough and aligned.
        unsafe { start.write(value) };
        Self(start)
    }
}

impl<T: ?Sized> Boxed<T> {
    /// What `value` takes once it is boxed.
    #[inline]
    pub fn bytes_for(value: &T) -> usize {
        pool::fit(size_of_val(value))
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        Self::bytes_for(self)
    }

    #[inline]
    fn room_for(value: &T) -> NonNull<u8> {
        assert!(size_of_val(value) > 0 && align_of_val(value) <= ALIGNMENT);
        pool::take(INDEXES, Self::bytes_for(value))
    }
}

impl<T: ?Sized + Pointee> Boxed<T> {
    pub fn from_box(value: Box<T>) -> Self {
        let (moved, len) = (T::same_type_at(&value, Self::room_for(&value)), size_of_val(&*value));
        let old = Box::into_raw(value);
        // SAFETY: the value moves to room that fits it, and its box is freed without dropping it.
        unsafe {
            moved.cast::<u8>().as_ptr().copy_from_nonoverlapping(old.cast(), len);
            drop(Box::from_raw(old as *mut ManuallyDrop<T>));
        }
        Self(moved)
    }

    pub fn into_box(self) -> Box<T> {
        let this = ManuallyDrop::new(self);
        let (layout, bytes) = (Layout::for_value::<T>(&this), this.heap_bytes());
        // SAFETY: `room_for` has checked that the size is not zero.
        let room = NonNull::new(unsafe { alloc::alloc(layout) });
        let moved =
            T::same_type_at(&this, room.unwrap_or_else(|| alloc::handle_alloc_error(layout)));
        // SAFETY: the value moves to a heap allocation of its layout, and is not dropped here.
        unsafe {
            moved.cast::<u8>().copy_from_nonoverlapping(this.0.cast(), layout.size());
            pool::give_back(INDEXES, this.0.cast(), bytes);
            Box::from_raw(moved.as_ptr())
        }
    }
}

impl<T: ?Sized + Pointee + Movable> Movable for Boxed<T> {
    fn relocate(&mut self, mover: &mut Mover) {
        let (start, bytes) = (self.0.cast(), self.heap_bytes());
        let retype = |address| self.0 = T::same_type_at(self, address);
        // SAFETY: this owns the allocation, and `&mut self` excludes borrows of it.
        unsafe { mover.allocation(INDEXES, start, bytes, retype) };
        (**self).relocate(mover);
    }
}

impl<T: ?Sized> Drop for Boxed<T> {
    fn drop(&mut self) {
        let bytes = self.heap_bytes();
        // SAFETY: this owns the value and its allocation.
        unsafe {
            self.0.drop_in_place();
            pool::give_back(INDEXES, self.0.cast(), bytes);
        }
    }
}

impl<T: ?Sized> Deref for Boxed<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: it points to a value that this alone owns.
        unsafe { self.0.as_ref() }
    }
}

impl<T: ?Sized> DerefMut for Boxed<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as for `deref`, and `&mut self` excludes other borrows.
        unsafe { self.0.as_mut() }
    }
}

impl<T: Default> Default for Boxed<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T: Clone> Clone for Boxed<T> {
    fn clone(&self) -> Self {
        Self::new(T::clone(self))
    }
}
