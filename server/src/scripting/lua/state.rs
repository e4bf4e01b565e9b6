//! Owns a Lua state, and enters it.

use std::ffi::c_int;
use std::ptr;

use ebbcache_engine::keyspace::Keyspace;
use mlua_sys as ffi;

use super::frame::{Frame, Native, on_instructions};
use super::heap::Halt;
use super::registry::Kept;
use super::shared::Shared;
use super::stack::{Result, Slot};
use crate::scripting::task::Task;

const INSTRUCTIONS_PER_CHECK_IN: c_int = 1000;

pub struct Lua {
    state: *mut ffi::lua_State,
    /// A `Box`, to which Lua has a pointer too.
    shared: *mut Shared,
}

// SAFETY: it owns all that it points to, and Lua keeps nothing for each thread.
unsafe impl Send for Lua {}

unsafe extern "C-unwind" fn on_unprotected_error(_: *mut ffi::lua_State) -> c_int {
    unreachable!("Lua raises errors only under a protected call")
}

impl Lua {
    /// The slot, in the frame that `enter` gives, of the function that `new` was given.
    pub const ERROR_HANDLER: Slot = 1;

    pub fn new(set_up: fn(&mut Frame) -> Result, on_error: Native) -> Self {
        let shared = Box::<Shared>::default();
        shared.heap.set_limit(usize::MAX);
        let shared = Box::into_raw(shared);
        // SAFETY: `shared` outlives the state, and with no limit nothing here can fail.
        let mut lua = unsafe {
            let state = ffi::lua_newstate(Shared::reallocate, shared.cast());
            ffi::lua_atpanic(state, on_unprotected_error);
            let every = INSTRUCTIONS_PER_CHECK_IN;
            ffi::lua_sethook(state, Some(on_instructions), ffi::LUA_MASKCOUNT, every);
            ffi::lua_checkstack(state, Self::ERROR_HANDLER + ffi::LUA_MINSTACK);
            Self { state, shared }
        };
        let ready = lua.enter(Task::Upkeep, |frame| {
            // As an argument of this frame, and so of every later one, it stays on the stack.
            frame.arguments = frame.push_native(on_error)?;
            for (kept, name) in Kept::NAMES {
                frame.push_bytes(name.as_bytes())?;
                frame.keep(kept);
            }
            set_up(frame)
        });
        assert!(ready.is_ok(), "the Lua sandbox could not be set up");
        lua
    }

    #[inline]
    fn shared(&self) -> &Shared {
        // SAFETY: it is freed only when this is dropped.
        unsafe { &*self.shared }
    }

    /// Does some work with the state. If that fails, `halt` says why, or else the stack overflowed.
    #[inline]
    pub fn enter<R>(
        &mut self,
        mut task: Task,
        work: impl FnOnce(&mut Frame) -> Result<R>,
    ) -> Result<R> {
        let shared = self.shared();
        shared.task.set(ptr::from_mut(&mut task).cast());
        // SAFETY: the main thread is idle, `new` reserved the slots, and each entry leaves them.
        let mut frame = unsafe { Frame::new(self.state, shared, ffi::LUA_MINSTACK) };
        let result = work(&mut frame);
        let arguments = frame.arguments;
        frame.truncate(arguments);
        shared.heap.clear_text();
        result
    }

    /// Until it is taken, the state does nothing more.
    #[inline]
    pub fn halt(&self) -> Option<Halt> {
        self.shared().heap.halt.get()
    }

    pub fn take_halt(&mut self) -> Option<Halt> {
        self.shared().heap.halt.take()
    }

    #[inline]
    pub fn used_bytes(&self) -> usize {
        self.shared().heap.used.get()
    }

    #[inline]
    pub fn set_memory_limit(&mut self, bytes: usize) {
        self.shared().heap.set_limit(bytes.min(i32::MAX as usize));
    }

    /// Counts its memory toward the process's total from here on.
    pub fn draw_on(self, keyspace: &'static Keyspace) -> Self {
        self.shared().heap.total.get_or_init(|| (keyspace, keyspace.new_held()));
        self
    }

    pub fn give_back_unused(&mut self) {
        self.shared().heap.give_back();
    }
}

impl Drop for Lua {
    fn drop(&mut self) {
        // SAFETY: nothing is running, and the allocator is not called after the state is closed.
        unsafe {
            ffi::lua_close(self.state);
            drop(Box::from_raw(self.shared));
        }
    }
}
