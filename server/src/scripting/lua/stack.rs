//! The Lua stack of one native function. Nothing here runs Lua code: all table access is raw.
//!
//! Invariants, which make the methods safe: `top` is Lua's own top; nothing is pushed beyond
//! `room`, which Lua has reserved; and the arguments are never popped or replaced, so their strings
//! can be borrowed for the whole call. (Two methods of `Frame` end that, and say so.)

use std::ffi::c_int;
use std::fmt;
use std::io::Write;

use mlua_sys as ffi;

use super::heap::{Halt, Heap};

/// A position on the stack, from 1. The arguments come first.
pub type Slot = c_int;

const MESSAGE_BYTES_MAX: usize = 256;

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
}

/// Values kept in Lua's registry, out of scripts' reach.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kept {
    /// The table behind the read-only `_G`.
    Globals = 1,
    /// From each read-only table to the table behind it.
    Contents,
    /// The compiled scripts, by number.
    Scripts,
    /// Lua's own `next`.
    Next,
    /// The `next` that sees behind a read-only table.
    NextOfReadOnly,
    // The rest are the strings of `NAMES`, interned once.
    Keys,
    Argv,
    Err,
    Ok,
    Counted,
    Double,
    BigNumber,
    Verbatim,
    Format,
    String,
    Map,
    Set,
    JsonArray,
    /// Lua makes this string where an allocation must not fail.
    HandlerFailed,
}

impl Kept {
    pub(super) const NAMES: [(Self, &str); 14] = [
        (Self::Keys, "KEYS"),
        (Self::Argv, "ARGV"),
        (Self::Err, "err"),
        (Self::Ok, "ok"),
        (Self::Counted, "ignore_error_stats_update"),
        (Self::Double, "double"),
        (Self::BigNumber, "big_number"),
        (Self::Verbatim, "verbatim_string"),
        (Self::Format, "format"),
        (Self::String, "string"),
        (Self::Map, "map"),
        (Self::Set, "set"),
        (Self::JsonArray, "__is_cjson_array"),
        (Self::HandlerFailed, "error in error handling"),
    ];
}

pub struct Stack<'f> {
    pub(super) state: *mut ffi::lua_State,
    pub(super) heap: &'f Heap,
    pub(super) arguments: Slot,
    pub(super) top: Slot,
    room: Slot,
}

/// Reading, and the stack's shape.
impl<'f> Stack<'f> {
    /// # Safety
    /// Lua has just called a C function or hook on `state`, which lasts for `'f`.
    #[inline]
    pub(super) unsafe fn enter(state: *mut ffi::lua_State, heap: &'f Heap) -> Self {
        // SAFETY: by the contract. Lua gives every such call `LUA_MINSTACK` free slots.
        let top = unsafe { ffi::lua_gettop(state) };
        Self { state, heap, arguments: top, top, room: top + ffi::LUA_MINSTACK }
    }

    #[inline]
    pub fn top(&self) -> Slot {
        self.top
    }

    /// Nil for a slot that is not in use.
    #[inline]
    pub fn get(&self, slot: Slot) -> Value<'_> {
        // SAFETY: a slot is only popped or replaced through `&mut self`.
        unsafe { self.get_for(slot) }
    }

    /// # Safety
    /// The slot keeps its value for `'v`.
    #[inline]
    pub(super) unsafe fn get_for<'v>(&self, slot: Slot) -> Value<'v> {
        if !(1..=self.top).contains(&slot) {
            return Value::Nil;
        }
        // SAFETY: the slot is in use, and Lua neither moves nor frees a string on the stack.
        unsafe {
            match ffi::lua_type(self.state, slot) {
                ffi::LUA_TSTRING => {
                    let mut len = 0;
                    let bytes = ffi::lua_tolstring(self.state, slot, &mut len);
                    Value::String(std::slice::from_raw_parts(bytes.cast(), len))
                }
                ffi::LUA_TNUMBER => Value::Number(ffi::lua_tonumber(self.state, slot)),
                ffi::LUA_TNIL => Value::Nil,
                ffi::LUA_TBOOLEAN => Value::Boolean(ffi::lua_toboolean(self.state, slot) != 0),
                ffi::LUA_TTABLE => Value::Table,
                ffi::LUA_TFUNCTION => Value::Function,
                ffi::LUA_TTHREAD => Value::Coroutine,
                _ => Value::Null,
            }
        }
    }

    /// Pops everything above `top`.
    #[inline]
    pub fn truncate(&mut self, top: Slot) {
        assert!((self.arguments..=self.top).contains(&top));
        self.top = top;
        // SAFETY: this only pops, and leaves the arguments.
        unsafe { ffi::lua_settop(self.state, top) };
    }

    #[inline]
    pub fn pop(&mut self) {
        self.truncate(self.top - 1);
    }

    /// Accounts for a push that the caller makes next, and gives its slot.
    #[inline]
    pub(super) fn claim(&mut self) -> Slot {
        // One slot stays free for the message of `fail`.
        if self.top + 1 >= self.room {
            self.grow();
        }
        self.top += 1;
        self.top
    }

    #[cold]
    fn grow(&mut self) {
        // SAFETY: the state is running this function.
        if unsafe { ffi::lua_checkstack(self.state, ffi::LUA_MINSTACK) } == 0 {
            // A call's results may have taken the slot that the message needs.
            self.truncate(self.arguments);
            self.fail(format_args!("stack overflow"));
        }
        self.room = self.top + ffi::LUA_MINSTACK;
    }

    /// Accounts for values that the caller has Lua pop next.
    #[inline]
    pub(super) fn release(&mut self, count: Slot) {
        assert!(count >= 0 && self.top - count >= self.arguments);
        self.top -= count;
    }
}

/// Pushing. Each method gives the new value's slot.
impl Stack<'_> {
    #[inline]
    pub fn push_nil(&mut self) -> Slot {
        let slot = self.claim();
        // SAFETY: the slot was claimed.
        unsafe { ffi::lua_pushnil(self.state) };
        slot
    }

    pub fn push_null(&mut self) -> Slot {
        let slot = self.claim();
        // SAFETY: the slot was claimed.
        unsafe { ffi::lua_pushlightuserdata(self.state, std::ptr::null_mut()) };
        slot
    }

    #[inline]
    pub fn push_boolean(&mut self, value: bool) -> Slot {
        let slot = self.claim();
        // SAFETY: the slot was claimed.
        unsafe { ffi::lua_pushboolean(self.state, value.into()) };
        slot
    }

    #[inline]
    pub fn push_number(&mut self, value: impl Into<f64>) -> Slot {
        let slot = self.claim();
        // SAFETY: the slot was claimed.
        unsafe { ffi::lua_pushnumber(self.state, value.into()) };
        slot
    }

    #[inline]
    pub fn push_bytes(&mut self, bytes: &[u8]) -> Slot {
        let slot = self.claim();
        // SAFETY: the slot was claimed, and Lua copies the bytes.
        unsafe { ffi::lua_pushlstring_(self.state, bytes.as_ptr().cast(), bytes.len()) };
        slot
    }

    /// A table with room for so many array elements and other fields.
    #[inline]
    pub fn push_table(&mut self, elements: usize, fields: usize) -> Slot {
        let slot = self.claim();
        let hint = |count: usize| count.min(1 << 24) as c_int;
        // SAFETY: the slot was claimed.
        unsafe { ffi::lua_createtable(self.state, hint(elements), hint(fields)) };
        slot
    }

    #[inline]
    pub fn push_copy(&mut self, of: Slot) -> Slot {
        assert!((1..=self.top).contains(&of));
        let slot = self.claim();
        // SAFETY: one slot is in use and the other was claimed.
        unsafe { ffi::lua_pushvalue(self.state, of) };
        slot
    }

    #[inline]
    pub fn push_kept(&mut self, kept: Kept) -> Slot {
        let slot = self.claim();
        // SAFETY: the slot was claimed, and the registry is a table.
        unsafe { ffi::lua_rawgeti_(self.state, ffi::LUA_REGISTRYINDEX, kept as c_int) };
        slot
    }

    /// Pops a value into the registry.
    pub fn keep(&mut self, kept: Kept) {
        self.release(1);
        // SAFETY: there is a value to pop, and the registry is a table.
        unsafe { ffi::lua_rawseti_(self.state, ffi::LUA_REGISTRYINDEX, kept as c_int) };
    }
}

/// Tables. It is a bug, and a panic, if `table` holds anything else.
impl Stack<'_> {
    #[inline]
    pub(super) fn expect_table(&self, table: Slot) {
        assert!((1..=self.top).contains(&table));
        // SAFETY: the slot is in use.
        assert!(unsafe { ffi::lua_type(self.state, table) } == ffi::LUA_TTABLE);
    }

    /// Pops a key and pushes its value.
    #[inline]
    pub fn look_up(&mut self, table: Slot) -> Slot {
        self.expect_table(table);
        assert!(self.top > self.arguments);
        // SAFETY: the table and the key were checked.
        unsafe { ffi::lua_rawget_(self.state, table) };
        self.top
    }

    #[inline]
    pub fn push_field(&mut self, table: Slot, name: Kept) -> Slot {
        self.push_kept(name);
        self.look_up(table)
    }

    #[inline]
    pub fn push_element(&mut self, table: Slot, index: i32) -> Slot {
        self.expect_table(table);
        let slot = self.claim();
        // SAFETY: the table was checked and the slot claimed.
        unsafe { ffi::lua_rawgeti_(self.state, table, index) };
        slot
    }

    /// Pops a value and the key below it into the table.
    #[inline]
    pub fn store(&mut self, table: Slot) {
        self.release(2);
        self.expect_table(table);
        // SAFETY: the table was checked, and there are two values to pop.
        unsafe { ffi::lua_rawset(self.state, table) };
    }

    /// Pops a value into the table.
    #[inline]
    pub fn store_element(&mut self, table: Slot, index: i32) {
        self.release(1);
        self.expect_table(table);
        // SAFETY: the table was checked, and there is a value to pop.
        unsafe { ffi::lua_rawseti_(self.state, table, index) };
    }

    /// Lua's `#`.
    pub fn length(&self, table: Slot) -> usize {
        self.expect_table(table);
        // SAFETY: the table was checked.
        unsafe { ffi::lua_objlen(self.state, table) }
    }

    /// Visits the slots of each key and value until `visit` says false; says whether it never did.
    pub fn all_pairs(
        &mut self,
        table: Slot,
        mut visit: impl FnMut(&mut Self, Slot, Slot) -> bool,
    ) -> bool {
        let key = self.push_nil();
        while self.advance(table) {
            if !visit(self, key, key + 1) {
                self.truncate(key - 1);
                return false;
            }
            self.truncate(key);
        }
        true
    }

    /// Pops a key, and pushes the next key and its value if there is one.
    #[inline]
    pub fn advance(&mut self, table: Slot) -> bool {
        self.expect_table(table);
        self.claim();
        self.release(2);
        // SAFETY: the table was checked, there is a key to pop, and there was room for one more.
        let found = unsafe { ffi::lua_next(self.state, table) } != 0;
        self.top += if found { 2 } else { 0 };
        found
    }

    #[inline]
    pub fn push_metatable(&mut self, of: Slot) -> Option<Slot> {
        assert!((1..=self.top).contains(&of));
        let slot = self.claim();
        // SAFETY: one slot is in use and the other was claimed.
        let found = unsafe { ffi::lua_getmetatable(self.state, of) } != 0;
        self.top -= Slot::from(!found);
        found.then_some(slot)
    }

    /// Pops a table and makes it the metatable of `table`.
    pub fn set_metatable(&mut self, table: Slot) {
        self.expect_table(self.top);
        self.release(1);
        self.expect_table(table);
        // SAFETY: both tables were checked.
        unsafe { ffi::lua_setmetatable(self.state, table) };
    }
}

/// Building a string, within the memory limit.
impl Stack<'_> {
    pub fn begin_text(&self) {
        self.heap.clear_text();
    }

    pub fn text_len(&self) -> usize {
        self.heap.text.borrow().len()
    }

    #[inline]
    pub fn write(&self, bytes: &[u8]) {
        if !self.heap.write(bytes) {
            self.raise_if_halted();
        }
    }

    /// As C's `%.*g` does.
    pub fn write_number(&self, number: f64, precision: u8) {
        let mut text = [0_u8; 48];
        let (start, precision) = (text.as_mut_ptr().cast(), c_int::from(precision.min(17)));
        // SAFETY: the arguments match the format, and the buffer's size is given.
        let len = unsafe { libc::snprintf(start, text.len(), c"%.*g".as_ptr(), precision, number) };
        self.write(&text[..len as usize]);
    }

    pub fn push_text(&mut self) -> Slot {
        // SAFETY: pushing runs no Lua code, so nothing changes the text meanwhile. A guard from
        // `borrow` could be skipped by a jump.
        let slot = self.push_bytes(unsafe { &*self.heap.text.as_ptr() });
        self.heap.clear_text();
        slot
    }
}

/// Errors.
impl Stack<'_> {
    /// Raises the value on top of the stack.
    pub fn raise(&self) -> ! {
        assert!(self.top > 0);
        // SAFETY: there is a value, and natives only run inside a protected call.
        unsafe { ffi::lua_error(self.state) }
    }

    /// Raises a message that starts with the script's line, as Lua's own libraries do.
    #[cold]
    pub fn fail(&self, message: fmt::Arguments) -> ! {
        let text = c_string(message);
        // SAFETY: the text ends with a NUL, and Lua keeps extra slots for errors.
        unsafe { ffi::luaL_error(self.state, c"%s".as_ptr(), text.as_ptr()) };
        unreachable!("Lua errors do not return")
    }

    pub fn is_halted(&self) -> bool {
        self.heap.halt.get().is_some()
    }

    /// Ends the script with an error that it cannot catch.
    #[cold]
    pub fn halt(&self, halt: Halt) -> ! {
        self.heap.halt.set(Some(halt));
        // SAFETY: any value serves as the error, and there is room for one if there is none.
        // Natives only run inside a protected call.
        unsafe {
            if self.top < self.room {
                ffi::lua_pushnil(self.state);
            }
            ffi::lua_error(self.state)
        }
    }

    /// Every place that catches errors calls this next.
    #[inline]
    pub fn raise_if_halted(&self) {
        if let Some(halt) = self.heap.halt.get() {
            self.halt(halt);
        }
    }
}

/// The message, cut short if need be, in a buffer that needs no destructor.
pub(super) fn c_string(message: fmt::Arguments) -> [u8; MESSAGE_BYTES_MAX] {
    let mut text = [0; MESSAGE_BYTES_MAX];
    _ = (&mut text[..MESSAGE_BYTES_MAX - 1]).write_fmt(message);
    text
}
