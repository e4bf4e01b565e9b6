//! Lua's own structures, from `lobject.h` and `lstate.h`, which have not changed since 2012.
//!
//! Reading them here spares a call into C for each value, and shows the proof a function's code.
//! A structure of which only the first fields are listed is never copied or made here.

use std::ffi::{c_int, c_uint, c_void};

use mlua_sys as ffi;

/// Bits of `marked`. The collector must be told of a store into a black table.
pub const BLACK: u8 = 1 << 2;
/// Set here, and obeyed in `lua.c`.
pub const SEALED: u8 = 1 << 7;

#[derive(Clone, Copy)]
#[repr(C)]
pub union Payload {
    pub pointer: *mut c_void,
    pub number: f64,
    pub boolean: c_int,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Tagged {
    pub payload: Payload,
    pub tag: c_int,
}

impl Tagged {
    pub const NIL: Self = Self { payload: Payload { number: 0.0 }, tag: ffi::LUA_TNIL };

    /// # Safety
    /// It is a string that lives for `'s`.
    #[inline]
    pub unsafe fn bytes<'s>(self) -> &'s [u8] {
        // SAFETY: by the contract. The bytes follow the header.
        unsafe {
            let string = self.payload.pointer.cast::<StringHeader>();
            std::slice::from_raw_parts(string.add(1).cast(), (*string).len)
        }
    }
}

#[repr(C)]
struct StringHeader {
    alignment: [f64; 0],
    next: *mut c_void,
    tag: u8,
    marked: u8,
    reserved: u8,
    hash: c_uint,
    len: usize,
}

#[repr(C)]
pub struct Thread {
    next: *mut c_void,
    tag: u8,
    marked: u8,
    status: u8,
    /// The first free slot.
    pub top: *mut Tagged,
    /// The first slot of the function that is running. Any call into Lua may move the stack.
    pub base: *mut Tagged,
}

#[repr(C)]
pub struct Node {
    value: Tagged,
    key: Payload,
    key_tag: c_int,
    next: *mut Node,
}

#[repr(C)]
pub struct Table {
    next: *mut c_void,
    tag: u8,
    pub marked: u8,
    absent_metamethods: u8,
    nodes_log2: u8,
    pub metatable: *mut Table,
    array: *mut Tagged,
    nodes: *mut Node,
    last_free: *mut Node,
    gray_list: *mut c_void,
    array_len: c_int,
}

impl Table {
    /// Its places for entries, in the array and among the nodes.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.array_len as usize + (1 << self.nodes_log2)
    }

    /// Where `t[index]` is, if that is in the array.
    #[inline]
    pub fn element(&self, index: i32) -> Option<*mut Tagged> {
        (1..=self.array_len).contains(&index).then(|| self.array.wrapping_add(index as usize - 1))
    }

    /// The key and the value at a place, in the order of `next`, unless the place is empty.
    #[inline]
    pub fn entry(&self, place: usize) -> Option<(Tagged, Tagged)> {
        assert!(place < self.capacity());
        // SAFETY: only Lua makes tables, and it keeps this many elements and nodes in each.
        let (key, value) = unsafe {
            match place.checked_sub(self.array_len as usize).map(|at| &*self.nodes.add(at)) {
                Some(node) => (Tagged { payload: node.key, tag: node.key_tag }, node.value),
                None => {
                    let payload = Payload { number: (place + 1) as f64 };
                    (Tagged { payload, tag: ffi::LUA_TNUMBER }, *self.array.add(place))
                }
            }
        };
        (value.tag != ffi::LUA_TNIL).then_some((key, value))
    }

    #[inline]
    pub fn may_have_fields(&self) -> bool {
        self.nodes_log2 > 0 || self.entry(self.array_len as usize).is_some()
    }
}

#[repr(C)]
pub struct Prototype {
    next: *mut c_void,
    tag: u8,
    marked: u8,
    pub constants: *const Tagged,
    pub code: *const u32,
    pub children: *const *const Prototype,
    debug_lists: [*const c_void; 4],
    upvalue_names_len: c_int,
    pub constants_len: c_int,
    pub code_len: c_int,
    lines_len: c_int,
    pub children_len: c_int,
    locals_len: c_int,
    line_range: [c_int; 2],
    gray_list: *mut c_void,
    pub upvalues: u8,
    pub parameters: u8,
    pub vararg_flags: u8,
    pub registers: u8,
}

#[repr(C)]
pub struct Upvalue {
    next: *mut c_void,
    tag: u8,
    marked: u8,
    pub value: *const Tagged,
}

/// `U` is `Tagged` for a function in C, and a pointer to an `Upvalue` for one in Lua.
#[repr(C)]
pub struct Closure<U> {
    next: *mut c_void,
    tag: u8,
    marked: u8,
    pub is_c: u8,
    pub upvalues_len: u8,
    gray_list: *mut c_void,
    environment: *mut Table,
    /// The C function, or the `Prototype`.
    pub body: *const c_void,
    pub upvalues: [U; 0],
}

unsafe extern "C" {
    pub fn ebbcache_try_rawset(state: *mut ffi::lua_State, table: c_int) -> c_int;
}
