//! A native function's call: its stack, the task that is under way, and the ways into Lua code.
//!
//! Lua code may call other natives, which borrow the `Task` in their turn. That is why the methods
//! that run it are here and not on `Stack`: they cannot be called inside `with_task`.

use std::ffi::{c_int, c_void};
use std::ops::{Deref, DerefMut};

use mlua_sys as ffi;

use super::heap::Halt;
use super::shared::Shared;
use super::stack::{Result, Slot, Stack};
use crate::scripting::run::Run;
use crate::scripting::task::Task;

/// A Rust function that Lua can call.
pub type Native = fn(&mut Frame) -> Outcome;
pub type Outcome = Result<Return>;

#[derive(Clone, Copy)]
pub enum Return {
    /// So many results, which top the stack.
    Values(Slot),
    /// The captured function of Lua's own library runs in place of this one, on the same arguments.
    Original,
    /// Likewise, and then this native is given all that it left on the stack.
    OriginalThen(Native),
}

const CAPTURED: c_int = ffi::lua_upvalueindex(1);
const NATIVE: c_int = ffi::lua_upvalueindex(2);
const CHUNK_NAME_BYTES_MAX: usize = 255;

pub struct Frame<'f>(Stack<'f>);

impl<'f> Deref for Frame<'f> {
    type Target = Stack<'f>;

    #[inline]
    fn deref(&self) -> &Stack<'f> {
        &self.0
    }
}

impl DerefMut for Frame<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

/// This and `on_instructions` are the only Rust functions that a jump crosses. Both hold nothing
/// but pointers and numbers.
unsafe extern "C-unwind" fn call_native(state: *mut ffi::lua_State) -> c_int {
    // SAFETY: Lua calls this only as a closure from `push_closure`, which stored a `Native`, and
    // gives it `LUA_MINSTACK` free slots. An original is given the stack as Lua would have.
    unsafe {
        let (shared, native) = (Shared::of(state), ffi::lua_touserdata(state, NATIVE));
        let mut native = std::mem::transmute::<*mut c_void, Native>(native);
        let mut spare = ffi::LUA_MINSTACK;
        loop {
            let then = match run_native(state, shared, spare, native) {
                Ok(Return::Values(count)) => return count,
                Ok(Return::Original) => None,
                Ok(Return::OriginalThen(then)) => Some(then),
                Err(_) => ffi::lua_error(state),
            };
            let count = ffi::lua_tocfunction(state, CAPTURED).expect("it is an override")(state);
            match then {
                // The original may have caught the halt.
                _ if shared.heap.halt.get().is_some() => ffi::lua_error(state),
                Some(then) => (native, spare) = (then, 0),
                None => return count,
            }
        }
    }
}

/// Leaves the stack ready for what is returned: the results, the arguments or the error on top.
///
/// # Safety
/// As for `Stack::new`, except that `may_refuse` is on.
#[inline]
unsafe fn run_native(
    state: *mut ffi::lua_State,
    shared: &Shared,
    spare: Slot,
    native: Native,
) -> Outcome {
    shared.heap.may_refuse.set(false);
    // SAFETY: by the contract.
    let mut frame = unsafe { Frame::new(state, shared, spare) };
    let outcome = native(&mut frame);
    let Frame(mut stack) = frame;
    match outcome {
        Ok(Return::Values(count)) => assert!((0..=stack.top()).contains(&count)),
        Ok(_) => stack.truncate(stack.arguments),
        Err(_) => {
            let message = shared.message.take();
            if message.is_some() || stack.top() == 0 {
                // The native has returned, so nothing borrows the arguments any more.
                stack.arguments = 0;
                stack.truncate(0);
                _ = stack.push_bytes(&message.unwrap_or_default());
            }
        }
    }
    shared.heap.may_refuse.set(true);
    outcome
}

pub(super) unsafe extern "C-unwind" fn on_instructions(
    state: *mut ffi::lua_State,
    _: *mut ffi::lua_Debug,
) {
    // SAFETY: Lua has just called this hook, with free slots. `check_in` does not use the stack.
    unsafe {
        if Frame::new(state, Shared::of(state), 0).check_in().is_err() {
            ffi::lua_pushnil(state);
            ffi::lua_error(state);
        }
    }
}

impl<'f> Frame<'f> {
    /// # Safety
    /// As for `Stack::new`, and `Lua::enter` is under way.
    #[inline]
    pub(super) unsafe fn new(state: *mut ffi::lua_State, shared: &'f Shared, spare: Slot) -> Self {
        // SAFETY: by the contract.
        Self(unsafe { Stack::new(state, shared, spare) })
    }

    #[inline]
    pub fn with_task<R>(&mut self, work: impl FnOnce(&mut Stack<'f>, &mut Task) -> R) -> R {
        // SAFETY: `Lua::enter` keeps its task there for as long as there are frames. Another frame
        // is made only when Lua code runs, and `work` has no way to run any.
        let task = unsafe { &mut *self.shared.task.get().cast::<Task>() };
        work(&mut self.0, task)
    }

    /// Gives access to the script that is running.
    #[inline]
    pub fn with_run<R>(
        &mut self,
        work: impl FnOnce(&mut Stack<'f>, &mut Run) -> Result<R>,
    ) -> Result<R> {
        self.with_task(|lua, task| match task {
            Task::Running(run) => work(lua, run),
            _ => Err(lua.fail(format_args!("this can only be called inside a script invocation"))),
        })
    }

    /// Lets a script that has run for long serve other clients, and ends it if it must stop.
    pub fn check_in(&mut self) -> Result {
        self.check_halt()?;
        let goes_on = self.with_task(|_, task| task.may_go_on());
        if goes_on { Ok(()) } else { Err(self.halt(Halt::Stopped)) }
    }

    pub fn push_native(&mut self, native: Native) -> Result<Slot> {
        self.push_nil()?;
        self.push_closure(native)
    }

    /// Pops a value, and pushes a function that can get at it again with `push_captured`.
    pub fn push_closure(&mut self, native: Native) -> Result<Slot> {
        self.expect_operands(1);
        self.next_slot()?;
        // SAFETY: there is a value to capture, and a free slot for the pointer.
        unsafe {
            ffi::lua_pushlightuserdata(self.state, native as *mut c_void);
            ffi::lua_pushcclosure(self.state, call_native, 2);
        }
        self.check_halt().map(|()| self.top())
    }

    #[inline]
    pub fn push_captured(&mut self) -> Result<Slot> {
        assert!(self.shared.is_in_call.get(), "only a native has captured a value");
        let slot = self.next_slot()?;
        // SAFETY: the slot is free, and a closure from `push_closure` is running.
        unsafe { ffi::lua_pushvalue(self.state, CAPTURED) };
        Ok(slot)
    }

    /// Calls the value in slot `function` with those above it, and leaves in their place its
    /// results, or its error as the function in slot `handler` made it. Says which.
    #[inline]
    pub fn call(&mut self, function: Slot, handler: Option<Slot>) -> Result<bool> {
        assert!(function > self.arguments && function <= self.top());
        assert!(handler.is_none_or(|handler| (1..function).contains(&handler)));
        let (count, handler) = (self.top() - function, handler.unwrap_or(0));
        let was_in_call = self.shared.is_in_call.replace(true);
        // SAFETY: the slots were checked, and Lua makes room for the results.
        let call = || unsafe { ffi::lua_pcall(self.state, count, ffi::LUA_MULTRET, handler) };
        let status = self.shared.heap.refusing(call);
        self.shared.is_in_call.set(was_in_call);
        self.check_halt().map(|()| status == ffi::LUA_OK)
    }

    /// Pushes the source as a function, or else pushes the compiler's message and says false.
    pub fn compile(&mut self, source: &[u8], name: &[u8]) -> Result<bool> {
        // Bytecode is not verified. After a space, its first byte is an ordinary syntax error.
        let source = if source.starts_with(b"\x1b") { b" \x1b" } else { source };
        let name = [&name[..name.len().min(CHUNK_NAME_BYTES_MAX)], b"\0"].concat();
        self.next_slot()?;
        // SAFETY: the slot is free, the name ends with a NUL, and the call catches its own errors.
        let status = self.shared.heap.refusing(|| unsafe {
            let (start, name) = (source.as_ptr().cast(), name.as_ptr().cast());
            ffi::luaL_loadbuffer(self.state, start, source.len(), name)
        });
        self.check_halt().map(|()| status == ffi::LUA_OK)
    }
}

/// Setting up, and the collector.
impl Frame<'_> {
    /// Puts into the globals the libraries that the sandbox chooses from.
    pub fn open_libraries(&mut self) -> Result {
        use ffi::{luaopen_base, luaopen_math, luaopen_os, luaopen_string, luaopen_table};
        for open in [luaopen_base, luaopen_table, luaopen_string, luaopen_math, luaopen_os] {
            let function = self.next_slot()?;
            // SAFETY: the slot is free.
            unsafe { ffi::lua_pushcfunction(self.state, open) };
            self.call(function, None)?;
            self.truncate(function - 1);
        }
        Ok(())
    }

    /// Starts the collector again, with its usual pace.
    pub fn reset_collector(&mut self) {
        const PERCENT: c_int = 200;
        for what in [ffi::LUA_GCSETPAUSE, ffi::LUA_GCSETSTEPMUL, ffi::LUA_GCRESTART] {
            // SAFETY: the thread is alive.
            unsafe { ffi::lua_gc(self.state, what, PERCENT) };
        }
    }

    pub fn collect_garbage(&mut self) {
        // SAFETY: the thread is alive, and scripts can make no finalizers.
        unsafe { ffi::lua_gc(self.state, ffi::LUA_GCCOLLECT, 0) };
    }
}
