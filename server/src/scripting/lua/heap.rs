//! One interpreter's memory: Lua's own blocks and the libraries' text buffer, under one limit.

use std::alloc::{self, Layout};
use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::ptr;

const ALIGNMENT: usize = 8;
const TEXT_BYTES_KEPT: usize = 64 << 10;

/// Why a script is being ended, whatever it does to catch errors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Halt {
    OutOfMemory,
    Killed,
}

#[derive(Default)]
pub(super) struct Heap {
    pub used: Cell<usize>,
    pub limit: Cell<usize>,
    pub halt: Cell<Option<Halt>>,
    /// A string that a library is building.
    pub text: RefCell<Vec<u8>>,
}

impl Heap {
    /// Accounts for a block that changes size. Lua relies on shrinking never failing.
    #[inline]
    fn resize(&self, old: usize, new: usize) -> bool {
        let used = (self.used.get() - old).saturating_add(new);
        if new > old && used > self.limit.get() {
            self.halt.set(Some(Halt::OutOfMemory));
            return false;
        }
        self.used.set(used);
        true
    }

    /// Appends to the text, unless that would pass the limit.
    #[inline]
    pub fn write(&self, bytes: &[u8]) -> bool {
        let mut text = self.text.borrow_mut();
        let (len, capacity) = (text.len(), text.capacity());
        if bytes.len() > capacity - len {
            let wanted = (len + bytes.len()).max(capacity + capacity / 2).max(256);
            if !self.resize(capacity, wanted) {
                return false;
            }
            text.reserve_exact(wanted - len);
        }
        text.extend_from_slice(bytes);
        true
    }

    pub fn clear_text(&self) {
        let mut text = self.text.borrow_mut();
        text.clear();
        if text.capacity() > TEXT_BYTES_KEPT {
            self.resize(std::mem::take(&mut *text).capacity(), 0);
        }
    }
}

/// Lua's allocator.
///
/// # Safety
/// `heap` points to a live `Heap` whose limit is below `isize::MAX`, and `block` is null with an
/// `old` of 0, or was returned by this function for a size of `old`.
pub(super) unsafe extern "C" fn reallocate(
    heap: *mut c_void,
    block: *mut c_void,
    old: usize,
    new: usize,
) -> *mut c_void {
    // SAFETY: by the contract.
    let heap = unsafe { &*heap.cast::<Heap>() };
    if !heap.resize(old, new) {
        return ptr::null_mut();
    }
    // SAFETY: the sizes are within the limit, so the layouts are valid, and a block is always
    // described by the layout that it was allocated with.
    unsafe {
        let layout = |size| Layout::from_size_align_unchecked(size, ALIGNMENT);
        let moved = match (old, new) {
            (0, 0) => return ptr::null_mut(),
            (_, 0) => {
                alloc::dealloc(block.cast(), layout(old));
                return ptr::null_mut();
            }
            (0, _) => alloc::alloc(layout(new)),
            _ => alloc::realloc(block.cast(), layout(old), new),
        };
        if moved.is_null() {
            heap.halt.set(Some(Halt::OutOfMemory));
        }
        moved.cast()
    }
}
