//! The Lua stack of one native function. Nothing here runs Lua code.
//!
//! Invariants, which make the methods safe: nothing is pushed beyond `room`, which Lua has
//! reserved; a slot changes only through `&mut self`; and a string among the arguments is never
//! popped or replaced, so it can be borrowed for the whole call.

use std::ffi::c_int;

use mlua_sys as ffi;

use super::layout::{Payload, Tagged, Thread};
use super::registry::Kept;
use super::shared::Shared;

/// A position on the stack, from 1. The arguments come first.
pub type Slot = c_int;

/// An error that is on its way to Lua. The method that gives it has noted which.
#[must_use]
pub struct Raised(pub(super) ());

pub type Result<T = (), E = Raised> = std::result::Result<T, E>;

/// A longer string is weighed against the limit before it is copied.
const UNWEIGHED_BYTES_MAX: usize = 4 << 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Value<'v> {
    Nil,
    Boolean(bool),
    Number(f64),
    String(&'v [u8]),
    Table,
    Function,
    /// `cjson.null`.
    Null,
    Coroutine,
}

impl Value<'_> {
    pub fn type_name(self) -> &'static str {
        match self {
            Self::Nil => "nil",
            Self::Boolean(_) => "boolean",
            Self::Number(_) => "number",
            Self::String(_) => "string",
            Self::Table => "table",
            Self::Function => "function",
            Self::Null => "userdata",
            Self::Coroutine => "thread",
        }
    }

    /// # Safety
    /// `tagged` is a value of Lua's that lives for as long as the result.
    #[inline]
    pub(super) unsafe fn of(tagged: Tagged) -> Self {
        // SAFETY: the tag says what the payload is.
        unsafe {
            match tagged.tag {
                ffi::LUA_TSTRING => Self::String(tagged.bytes()),
                ffi::LUA_TNUMBER => Self::Number(tagged.payload.number),
                ffi::LUA_TNIL => Self::Nil,
                ffi::LUA_TBOOLEAN => Self::Boolean(tagged.payload.boolean != 0),
                ffi::LUA_TTABLE => Self::Table,
                ffi::LUA_TFUNCTION => Self::Function,
                ffi::LUA_TTHREAD => Self::Coroutine,
                _ => Self::Null,
            }
        }
    }
}

pub struct Stack<'f> {
    pub(super) state: *mut ffi::lua_State,
    pub(super) shared: &'f Shared,
    pub(super) arguments: Slot,
    room: Slot,
}

/// Reading, and the stack's shape.
impl<'f> Stack<'f> {
    /// Takes all that is on the stack as the arguments.
    ///
    /// # Safety
    /// `state` is a thread of the `Lua` that has `shared`, with `spare` free slots. For `'f`,
    /// nothing else uses the slots of the function that it is running, and `may_refuse` is off.
    #[inline]
    pub(super) unsafe fn new(state: *mut ffi::lua_State, shared: &'f Shared, spare: Slot) -> Self {
        let mut stack = Self { state, shared, arguments: 0, room: 0 };
        (stack.arguments, stack.room) = (stack.top(), stack.top() + spare);
        stack
    }

    #[inline]
    fn thread(&self) -> *mut Thread {
        self.state.cast()
    }

    #[inline]
    pub fn top(&self) -> Slot {
        // SAFETY: the thread is alive, and both point into its stack.
        unsafe { (*self.thread()).top.offset_from((*self.thread()).base) as Slot }
    }

    /// Nil for a slot that is not in use.
    #[inline]
    pub fn get(&self, slot: Slot) -> Value<'_> {
        // SAFETY: the slot keeps its value while this is borrowed, and Lua never moves a string.
        unsafe { Value::of(self.tagged(slot)) }
    }

    #[inline]
    pub(super) fn tagged(&self, slot: Slot) -> Tagged {
        if !(1..=self.top()).contains(&slot) {
            return Tagged::NIL;
        }
        // SAFETY: the slot is in use.
        unsafe { *(*self.thread()).base.add(slot as usize - 1) }
    }

    /// Pops everything above `top`.
    #[inline]
    pub fn truncate(&mut self, top: Slot) {
        assert!((self.arguments..=self.top()).contains(&top));
        // SAFETY: this only pops, and leaves the arguments.
        unsafe { (*self.thread()).top = (*self.thread()).base.add(top as usize) };
    }

    #[inline]
    pub fn pop(&mut self) {
        self.truncate(self.top() - 1);
    }

    /// Pops a value into a slot above the arguments.
    pub fn replace(&mut self, slot: Slot) {
        assert!(slot > self.arguments && slot < self.top());
        // SAFETY: both slots are in use.
        unsafe { *(*self.thread()).base.add(slot as usize - 1) = self.tagged(self.top()) };
        self.pop();
    }

    /// Makes sure of a free slot, and gives it.
    #[inline]
    pub(super) fn next_slot(&mut self) -> Result<Slot> {
        if self.top() >= self.room {
            self.grow()?;
        }
        Ok(self.top() + 1)
    }

    #[cold]
    fn grow(&mut self) -> Result {
        // SAFETY: the thread is alive, and the call catches its own errors.
        let grow = || unsafe { ffi::lua_checkstack(self.state, ffi::LUA_MINSTACK) };
        if self.shared.heap.refusing(grow) == 0 {
            return Err(self.fail(format_args!("stack overflow")));
        }
        self.room = self.top() + ffi::LUA_MINSTACK;
        Ok(())
    }

    /// Checks that Lua may pop so many values.
    #[inline]
    pub(super) fn expect_operands(&self, count: Slot) {
        assert!(self.top() - count >= self.arguments);
    }
}

/// Pushing. Each method gives the new value's slot.
impl Stack<'_> {
    /// `value` is no object, or one that Lua can reach.
    #[inline]
    pub(super) fn push_tagged(&mut self, value: Tagged) -> Result<Slot> {
        let slot = self.next_slot()?;
        // SAFETY: the slot is free, and the collector needs no notice of a store into a stack.
        unsafe {
            (*self.thread()).top.write(value);
            (*self.thread()).top = (*self.thread()).top.add(1);
        }
        Ok(slot)
    }

    #[inline]
    pub fn push_nil(&mut self) -> Result<Slot> {
        self.push_tagged(Tagged::NIL)
    }

    pub fn push_null(&mut self) -> Result<Slot> {
        let payload = Payload { pointer: std::ptr::null_mut() };
        self.push_tagged(Tagged { payload, tag: ffi::LUA_TLIGHTUSERDATA })
    }

    #[inline]
    pub fn push_boolean(&mut self, value: bool) -> Result<Slot> {
        let payload = Payload { boolean: value.into() };
        self.push_tagged(Tagged { payload, tag: ffi::LUA_TBOOLEAN })
    }

    #[inline]
    pub fn push_number(&mut self, value: impl Into<f64>) -> Result<Slot> {
        let payload = Payload { number: value.into() };
        self.push_tagged(Tagged { payload, tag: ffi::LUA_TNUMBER })
    }

    /// Nil for a slot that is not in use.
    #[inline]
    pub fn push_copy(&mut self, of: Slot) -> Result<Slot> {
        self.push_tagged(self.tagged(of))
    }

    #[inline]
    pub fn push_bytes(&mut self, bytes: &[u8]) -> Result<Slot> {
        let slot = self.next_slot()?;
        if bytes.len() <= UNWEIGHED_BYTES_MAX || self.shared.heap.admits(bytes.len()) {
            // SAFETY: the slot is free, and Lua copies the bytes.
            unsafe { ffi::lua_pushlstring_(self.state, bytes.as_ptr().cast(), bytes.len()) };
        }
        self.check_halt().map(|()| slot)
    }

    #[inline]
    pub fn push_kept(&mut self, kept: Kept) -> Result<Slot> {
        let slot = self.next_slot()?;
        // SAFETY: the slot is free, and the registry is a table.
        unsafe { ffi::lua_rawgeti_(self.state, ffi::LUA_REGISTRYINDEX, kept as c_int) };
        Ok(slot)
    }

    /// Pops a value into the registry.
    pub fn keep(&mut self, kept: Kept) {
        self.expect_operands(1);
        // SAFETY: there is a value to pop, and the registry is a table.
        unsafe { ffi::lua_rawseti_(self.state, ffi::LUA_REGISTRYINDEX, kept as c_int) };
    }

    pub fn push_globals(&mut self) -> Result<Slot> {
        let slot = self.next_slot()?;
        // SAFETY: the slot is free.
        unsafe { ffi::lua_pushvalue(self.state, ffi::LUA_GLOBALSINDEX) };
        Ok(slot)
    }
}
