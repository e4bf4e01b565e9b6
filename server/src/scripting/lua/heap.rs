//! One interpreter's memory: Lua's own blocks and the libraries' text buffer, under one limit.
//!
//! It also draws on the process's total, a step at a time, since clients may be using the room.

use std::alloc::{self, Layout};
use std::cell::{Cell, OnceCell, RefCell};
use std::ptr;

use ebbcache_engine::keyspace::{Held, Keyspace};

const ALIGNMENT: usize = 8;
const TEXT_BYTES_KEPT: usize = 64 << 10;
const DRAWING_STEP: usize = 256 << 10;
/// This fraction of the limit, or `ASSURED_BYTES_MIN`, is drawn even if the total has run out.
const ASSURED_DIVISOR: usize = 4;
const ASSURED_BYTES_MIN: usize = 1 << 20;

/// Why a script is being ended, whatever it does to catch errors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Halt {
    OutOfMemory,
    /// It was killed, or took too long to load.
    Stopped,
}

#[derive(Default)]
pub(super) struct Heap {
    pub used: Cell<usize>,
    limit: Cell<usize>,
    /// How much may be used without drawing more. It is never over the limit.
    drawn: Cell<usize>,
    pub total: OnceCell<(&'static Keyspace, Held)>,
    pub halt: Cell<Option<Halt>>,
    /// Whether the jump that follows a refusal would be caught before it crossed Rust code.
    pub may_refuse: Cell<bool>,
    /// A string that a library is building.
    pub text: RefCell<Vec<u8>>,
}

impl Heap {
    pub fn set_limit(&self, bytes: usize) {
        self.limit.set(bytes);
        self.give_back();
    }

    /// Returns to the process's total what is no longer in use.
    pub fn give_back(&self) {
        self.drawn.set(self.used.get().min(self.limit.get()));
        self.total.get().inspect(|(_, held)| held.set(self.used.get()));
    }

    #[cold]
    fn draw(&self, wanted: usize) -> bool {
        let limit = self.limit.get();
        if wanted > limit {
            return false;
        }
        let bytes = wanted.saturating_add(DRAWING_STEP).min(limit);
        match self.total.get() {
            Some((_, held)) if wanted <= ASSURED_BYTES_MIN.max(limit / ASSURED_DIVISOR) => {
                held.set(bytes);
            }
            Some((keyspace, held))
                if !keyspace.try_hold(held, bytes.saturating_sub(held.bytes())) =>
            {
                return false;
            }
            _ => {}
        }
        self.drawn.set(bytes);
        true
    }

    /// Whether there is room for `more` bytes. If not, the script is halted.
    #[inline]
    pub fn admits(&self, more: usize) -> bool {
        let wanted = self.used.get().saturating_add(more);
        let fits = wanted <= self.drawn.get() || self.draw(wanted);
        if !fits {
            self.halt.set(Some(Halt::OutOfMemory));
        }
        fits
    }

    /// Runs a call into Lua that catches its own errors.
    #[inline]
    pub fn refusing<R>(&self, protected_call: impl FnOnce() -> R) -> R {
        self.may_refuse.set(true);
        let result = protected_call();
        self.may_refuse.set(false);
        result
    }

    /// Appends to the text, unless that would pass the limit.
    #[inline]
    pub fn write(&self, bytes: &[u8]) {
        let mut text = self.text.borrow_mut();
        let (len, capacity) = (text.len(), text.capacity());
        if bytes.len() > capacity - len {
            let wanted = (len + bytes.len()).max(capacity + capacity / 2).max(256);
            if !self.admits(wanted - capacity) {
                return;
            }
            text.reserve_exact(wanted - len);
            self.used.update(|used| used + text.capacity() - capacity);
        }
        text.extend_from_slice(bytes);
    }

    #[inline]
    pub fn clear_text(&self) {
        let mut text = self.text.borrow_mut();
        text.clear();
        if text.capacity() > TEXT_BYTES_KEPT {
            self.used.update(|used| used - std::mem::take(&mut *text).capacity());
        }
    }

    /// Lua's allocator. Lua relies on shrinking never failing.
    ///
    /// # Safety
    /// `block` is null with an `old` of 0, or was returned by this for a size of `old`.
    #[inline]
    pub unsafe fn reallocate(&self, block: *mut u8, old: usize, new: usize) -> *mut u8 {
        if new > old && !self.admits(new - old) && self.may_refuse.get() {
            return ptr::null_mut();
        }
        self.used.update(|used| used - old + new);
        // SAFETY: a size is within the limit, or asked for by `Stack`, so the layouts are valid.
        // A block is always described by the layout that it was allocated with.
        unsafe {
            let layout = |size| Layout::from_size_align_unchecked(size, ALIGNMENT);
            let moved = match (old, new) {
                (0, 0) => return ptr::null_mut(),
                (_, 0) => {
                    alloc::dealloc(block, layout(old));
                    return ptr::null_mut();
                }
                (0, _) => alloc::alloc(layout(new)),
                _ => alloc::realloc(block, layout(old), new),
            };
            if moved.is_null() {
                alloc::handle_alloc_error(layout(new));
            }
            moved
        }
    }
}
