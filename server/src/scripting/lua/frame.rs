//! A native function's call: its stack, the script that is running, and the ways into Lua code.
//!
//! Lua code may call other natives, which borrow the `Run` in their turn. That is why the methods
//! that run it are here and not on `Stack`: they cannot be called inside `with_run`.

use std::ffi::{CStr, c_int, c_void};
use std::mem::MaybeUninit;
use std::ops::{Deref, DerefMut};

use mlua_sys as ffi;

use super::heap::Halt;
use super::stack::{Slot, Stack, Value, c_string};
use super::state::Shared;
use crate::scripting::run::Run;

/// A Rust function that Lua can call. It gives the number of results, which top its stack.
pub type Native = fn(&mut Frame) -> Slot;

const CAPTURED: c_int = ffi::lua_upvalueindex(1);
const NATIVE: c_int = ffi::lua_upvalueindex(2);
/// How many calls up an error's line is looked for.
const LEVELS_MAX: c_int = 8;

pub struct Frame<'f> {
    stack: Stack<'f>,
    shared: &'f Shared,
}

impl<'f> Deref for Frame<'f> {
    type Target = Stack<'f>;

    #[inline]
    fn deref(&self) -> &Stack<'f> {
        &self.stack
    }
}

impl DerefMut for Frame<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.stack
    }
}

unsafe extern "C-unwind" fn call_native(state: *mut ffi::lua_State) -> c_int {
    // SAFETY: Lua calls this only as a closure from `push_closure`, which stored a `Native`.
    let (mut frame, native) = unsafe {
        let native = ffi::lua_touserdata(state, NATIVE);
        (Frame::enter(state), std::mem::transmute::<*mut c_void, Native>(native))
    };
    let results = native(&mut frame);
    assert!((0..=frame.top).contains(&results));
    results
}

impl<'f> Frame<'f> {
    /// # Safety
    /// Lua has just called a C function or hook on `state`, which lasts for `'f`.
    #[inline]
    pub(super) unsafe fn enter(state: *mut ffi::lua_State) -> Self {
        // SAFETY: by the contract.
        unsafe {
            let shared = Shared::of(state);
            Self { stack: Stack::enter(state, &shared.heap), shared }
        }
    }

    /// Gives access to the script that is running.
    #[inline]
    pub fn with_run<R>(&mut self, work: impl FnOnce(&mut Stack<'f>, &mut Run) -> R) -> R {
        // SAFETY: `Lua::enter` stores its exclusive borrow here for as long as natives can run. No
        // other native starts during `work`, except an error handler, after which `work` is over.
        let run = unsafe { self.shared.run.get().cast::<Run>().as_mut() };
        work(&mut self.stack, run.expect("only scripts call natives"))
    }

    /// Lets a script that has run for long serve other clients, and ends it if it was killed.
    pub fn check_in(&mut self) {
        if !self.is_halted() && !self.with_run(|_, run| run.may_go_on()) {
            self.halt(Halt::Killed);
        }
        self.raise_if_halted();
    }

    pub fn push_native(&mut self, native: Native) -> Slot {
        self.push_nil();
        self.push_closure(native)
    }

    /// Pops a value, and pushes a function that can get at it again with `push_captured`.
    pub fn push_closure(&mut self, native: Native) -> Slot {
        self.claim();
        self.release(2);
        // SAFETY: there is a value to capture, and the pointer's slot was claimed.
        unsafe {
            ffi::lua_pushlightuserdata(self.state, native as *mut c_void);
            ffi::lua_pushcclosure(self.state, call_native, 2);
        }
        self.claim()
    }

    pub fn push_captured(&mut self) -> Slot {
        let slot = self.claim();
        // SAFETY: the slot was claimed, and Lua takes any upvalue index.
        unsafe { ffi::lua_pushvalue(self.state, CAPTURED) };
        slot
    }

    /// Runs the captured function of Lua's own library in place of this one, on the same
    /// arguments, and gives the number of its results. It must be one that has no upvalues.
    /// It uses the arguments up, so none of their strings may be read afterwards.
    #[inline]
    pub fn delegate(&mut self) -> Slot {
        let arguments = self.arguments;
        self.truncate(arguments);
        // SAFETY: the stack is as Lua would have passed it to that function.
        unsafe {
            let original = ffi::lua_tocfunction(self.state, CAPTURED);
            let results = original.expect("only overrides delegate")(self.state);
            self.top = ffi::lua_gettop(self.state);
            self.arguments = 0;
            results
        }
    }

    /// Pops a function, calls it with no arguments, and pushes its first result.
    #[inline]
    pub fn call(&mut self) -> Slot {
        assert!(self.top > self.arguments);
        // SAFETY: there is a value to call, and the result takes its slot.
        unsafe { ffi::lua_call(self.state, 0, 1) };
        self.top
    }

    /// Calls the value in slot `function` with those above it, and leaves in their place its
    /// results, or its error as the function in slot `handler` made it.
    pub fn call_protected(&mut self, function: Slot, handler: Option<Slot>) -> bool {
        assert!(function > self.arguments && function <= self.top);
        assert!(handler.is_none_or(|handler| (1..function).contains(&handler)));
        let (count, handler) = (self.top - function, handler.unwrap_or(0));
        // SAFETY: the slots were checked, and Lua makes room for the results.
        let status = unsafe { ffi::lua_pcall(self.state, count, ffi::LUA_MULTRET, handler) };
        // SAFETY: the state is running this function.
        self.top = unsafe { ffi::lua_gettop(self.state) };
        self.raise_if_halted();
        status == ffi::LUA_OK
    }

    /// Moves the top value to slot 1. The arguments become ordinary values above it, so none of
    /// their strings may be read afterwards.
    pub fn move_to_bottom(&mut self) {
        assert!(self.top > 0);
        self.arguments = 0;
        // SAFETY: slot 1 is in use.
        unsafe { ffi::lua_insert(self.state, 1) };
    }

    /// Pops a value into a slot above the arguments.
    pub fn replace(&mut self, slot: Slot) {
        self.release(1);
        assert!(slot > self.arguments && slot <= self.top);
        // SAFETY: the slot is in use, and there is a value to pop.
        unsafe { ffi::lua_replace(self.state, slot) };
    }

    /// Pushes the source as a function, or else pushes the compiler's message and says false.
    pub fn compile(&mut self, source: &[u8], name: &[u8]) -> bool {
        // Bytecode is not verified. After a space, its first byte is an ordinary syntax error.
        let source = if source.starts_with(b"\x1b") { b" \x1b" } else { source };
        let mut c_name = c_string(format_args!(""));
        let room = c_name.len() - 1;
        c_name[..room].iter_mut().zip(name).for_each(|(to, from)| *to = *from);
        self.claim();
        // SAFETY: the slot was claimed, and the name ends with a NUL.
        let status = unsafe {
            let (start, name) = (source.as_ptr().cast(), c_name.as_ptr().cast());
            ffi::luaL_loadbuffer(self.state, start, source.len(), name)
        };
        self.raise_if_halted();
        status == ffi::LUA_OK
    }

    /// The line at which the nearest caller from the named chunk stands.
    pub fn line_in(&self, chunk: &[u8]) -> Option<c_int> {
        (0..LEVELS_MAX).find_map(|level| {
            let mut info = MaybeUninit::<ffi::lua_Debug>::zeroed();
            // SAFETY: all zeros is a valid record, and `S` fills in `source`.
            unsafe {
                let info = info.assume_init_mut();
                let found = ffi::lua_getstack(self.state, level, info) != 0
                    && ffi::lua_getinfo(self.state, c"Sl".as_ptr(), info) != 0
                    && CStr::from_ptr(info.source).to_bytes() == chunk;
                found.then_some(info.currentline)
            }
        })
    }
}

/// Setting up, and the collector.
impl Frame<'_> {
    /// Opens the libraries that the sandbox chooses from, and pushes the table of globals and the
    /// strings' metatable.
    pub fn open_libraries(&mut self) -> (Slot, Slot) {
        use ffi::{luaopen_base, luaopen_math, luaopen_os, luaopen_string, luaopen_table};
        for open in [luaopen_base, luaopen_table, luaopen_string, luaopen_math, luaopen_os] {
            self.claim();
            // SAFETY: the slot was claimed.
            unsafe { ffi::lua_pushcfunction(self.state, open) };
            self.call();
            self.pop();
        }
        let globals = self.claim();
        // SAFETY: the slot was claimed.
        unsafe { ffi::lua_pushvalue(self.state, ffi::LUA_GLOBALSINDEX) };
        let string = self.push_bytes(b"");
        (globals, self.push_metatable(string).expect("the string library has set one"))
    }

    /// Pops the table that chunks compiled from now on have as their globals.
    pub fn set_globals(&mut self) {
        assert!(self.get(self.top) == Value::Table);
        self.release(1);
        // SAFETY: there is a table to pop.
        unsafe { ffi::lua_replace(self.state, ffi::LUA_GLOBALSINDEX) };
    }

    /// Starts the collector again, with its usual pace.
    pub fn reset_collector(&mut self) {
        const PERCENT: c_int = 200;
        for what in [ffi::LUA_GCSETPAUSE, ffi::LUA_GCSETSTEPMUL, ffi::LUA_GCRESTART] {
            // SAFETY: the state is running this function.
            unsafe { ffi::lua_gc(self.state, what, PERCENT) };
        }
    }

    pub fn collect_garbage(&mut self) {
        // SAFETY: the state is running this function, and scripts can make no finalizers.
        unsafe { ffi::lua_gc(self.state, ffi::LUA_GCCOLLECT, 0) };
    }
}
