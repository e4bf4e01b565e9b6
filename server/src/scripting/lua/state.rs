//! Owns a Lua state, and enters it under protection.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ptr;
use std::rc::Rc;

use mlua_sys as ffi;

use super::frame::{Frame, Native};
use super::heap::{self, Halt, Heap};
use super::stack::Kept;
use crate::scripting::run::Run;

const INSTRUCTIONS_PER_CHECK_IN: c_int = 1000;
/// Slots of the main thread's stack, between calls.
const ENTRY: c_int = 1;
const ERROR_HANDLER: c_int = 2;

type Work<'w> = &'w mut dyn FnMut(&mut Frame);

/// What C callbacks find through the allocator's pointer, which points to `heap`.
#[derive(Default)]
#[repr(C)]
pub(super) struct Shared {
    pub heap: Heap,
    /// The `Run` of the script that is running, or null.
    pub run: Cell<*mut ()>,
    /// The `Work` that `do_work` is about to do.
    work: Cell<*mut ()>,
    main_thread: Cell<*mut ffi::lua_State>,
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
}

pub struct Lua {
    state: *mut ffi::lua_State,
    shared: Rc<Shared>,
}

unsafe extern "C-unwind" fn do_work(state: *mut ffi::lua_State) -> c_int {
    // SAFETY: only `Lua::protect` has Lua call this, just after storing its work.
    unsafe {
        let work = Shared::of(state).work.get().cast::<Work>();
        (*work)(&mut Frame::enter(state));
    }
    0
}

unsafe extern "C-unwind" fn on_instructions(state: *mut ffi::lua_State, _: *mut ffi::lua_Debug) {
    // SAFETY: Lua has just called this hook.
    unsafe { Frame::enter(state) }.check_in();
}

/// Lua exits the process if memory runs out while it passes values to a coroutine that is not
/// running yet. The main thread is then inside `Lua::protect`, so the error is raised there.
unsafe extern "C-unwind" fn on_unprotected_error(state: *mut ffi::lua_State) -> c_int {
    // SAFETY: the main thread is in the C function that resumes, so it has a free slot. The halt
    // keeps scripts from touching the threads that the jump abandons.
    unsafe {
        let shared = Shared::of(state);
        shared.heap.halt.set(Some(Halt::OutOfMemory));
        ffi::lua_pushnil(shared.main_thread.get());
        ffi::lua_error(shared.main_thread.get())
    }
}

impl Lua {
    /// `on_error` is called with an error that a script does not catch, where it was raised.
    pub fn new(set_up: fn(&mut Frame), on_error: Native) -> Self {
        let shared = Rc::new(Shared::default());
        shared.heap.limit.set(isize::MAX as usize / 2);
        // SAFETY: `shared` starts with its heap and outlives the state, which has no limit yet.
        let state = unsafe {
            let state = ffi::lua_newstate(heap::reallocate, Rc::as_ptr(&shared) as *mut c_void);
            assert!(!state.is_null(), "no memory for a Lua state");
            ffi::lua_atpanic(state, on_unprotected_error);
            let every = INSTRUCTIONS_PER_CHECK_IN;
            ffi::lua_sethook(state, Some(on_instructions), ffi::LUA_MASKCOUNT, every);
            ffi::lua_pushcfunction(state, do_work);
            Frame::enter(state).push_native(on_error);
            state
        };
        shared.main_thread.set(state);
        let mut lua = Self { state, shared };
        let ready = lua.enter(None, |frame| {
            for (kept, name) in Kept::NAMES {
                frame.push_bytes(name.as_bytes());
                frame.keep(kept);
            }
            set_up(frame);
        });
        assert!(ready, "the Lua sandbox could not be set up");
        lua
    }

    /// Does the work, and says whether it ended without an error. Only with a `run` may it call
    /// Lua code. After a `halt`, the state is fit only to be dropped.
    #[inline]
    pub fn enter(&mut self, run: Option<&mut Run>, mut work: impl FnMut(&mut Frame)) -> bool {
        let handler = if run.is_some() { ERROR_HANDLER } else { 0 };
        self.shared.run.set(run.map_or(ptr::null_mut(), |run| ptr::from_mut(run).cast()));
        let succeeded = self.halt().is_none() && self.protect(&mut work, handler);
        self.shared.run.set(ptr::null_mut());
        succeeded
    }

    #[inline]
    fn protect(&mut self, mut work: Work, handler: c_int) -> bool {
        self.shared.work.set(ptr::from_mut(&mut work).cast());
        // SAFETY: the stack holds `ENTRY` and `ERROR_HANDLER` alone, and is left so.
        unsafe {
            ffi::lua_pushvalue(self.state, ENTRY);
            let succeeded = ffi::lua_pcall(self.state, 0, 0, handler) == ffi::LUA_OK;
            if !succeeded {
                ffi::lua_settop(self.state, ERROR_HANDLER);
                self.shared.heap.clear_text();
            }
            succeeded
        }
    }

    #[inline]
    pub fn halt(&self) -> Option<Halt> {
        self.shared.heap.halt.get()
    }

    #[inline]
    pub fn used_bytes(&self) -> usize {
        self.shared.heap.used.get()
    }

    #[inline]
    pub fn set_memory_limit(&mut self, bytes: usize) {
        self.shared.heap.limit.set(bytes.min(i32::MAX as usize));
    }
}

impl Drop for Lua {
    fn drop(&mut self) {
        // SAFETY: nothing is running, and `shared` is dropped only afterwards.
        unsafe { ffi::lua_close(self.state) };
    }
}
