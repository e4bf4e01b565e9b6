//! What Lua's callbacks find through the allocator's pointer.

use std::cell::Cell;
use std::ffi::{c_uint, c_void};
use std::ptr;

use mlua_sys as ffi;

use super::heap::Heap;

/// Fixed, so that every worker and every start goes through a table in the same order.
static HASHER: ahash::RandomState = ahash::RandomState::with_seeds(1, 2, 3, 4);

#[repr(C)]
pub(super) struct Shared {
    /// `lua.c` expects this first.
    hash_long_string: unsafe extern "C" fn(*const u8, usize) -> c_uint,
    pub heap: Heap,
    /// The `Task` that `Lua::enter` was given.
    pub task: Cell<*mut ()>,
    /// Whether Lua has been called. Until then, no function is running.
    pub is_in_call: Cell<bool>,
    /// The error that a failing native is to raise, if it is not the value on top of its stack.
    pub message: Cell<Option<Vec<u8>>>,
}

impl Default for Shared {
    fn default() -> Self {
        let (heap, task, is_in_call, message) = Default::default();
        Self { hash_long_string, heap, task, is_in_call, message }
    }
}

impl Shared {
    /// # Safety
    /// `state` is a thread of a `Lua` that lives for `'s`.
    #[inline]
    pub unsafe fn of<'s>(state: *mut ffi::lua_State) -> &'s Self {
        let mut shared = ptr::null_mut();
        // SAFETY: `Lua::new` gave the allocator this pointer, and `Lua` keeps it alive.
        unsafe {
            ffi::lua_getallocf(state, &mut shared);
            &*shared.cast()
        }
    }

    /// # Safety
    /// `shared` points to a live `Shared`, and the rest is as `Heap::reallocate` needs it.
    pub unsafe extern "C" fn reallocate(
        shared: *mut c_void,
        block: *mut c_void,
        old: usize,
        new: usize,
    ) -> *mut c_void {
        // SAFETY: by the contract.
        unsafe { (*shared.cast::<Self>()).heap.reallocate(block.cast(), old, new).cast() }
    }
}

unsafe extern "C" fn hash_long_string(bytes: *const u8, len: usize) -> c_uint {
    // SAFETY: `lua.c` passes the string that it is about to copy.
    HASHER.hash_one(unsafe { std::slice::from_raw_parts(bytes, len) }) as c_uint
}
