//! Looks into functions and the values that they keep, for the proof.
//!
//! Every view borrows the `Stack`. Lua allocates and collects only through `&mut Stack`, so all
//! that a slot leads to stays as it is meanwhile.

use std::marker::PhantomData;
use std::slice;

use mlua_sys as ffi;

use super::layout::{self, SEALED, Tagged};
use super::stack::{Slot, Stack};

#[derive(Clone, Copy)]
pub enum Object<'o> {
    NilOrBoolean,
    String(&'o [u8]),
    /// One with no seal and no metatable.
    Table(Table<'o>),
    Closure(Closure<'o>),
    /// A number, a sealed table or one of the sandbox's functions.
    Unchanging,
    /// Anything else, such as the iterator that `gmatch` gives.
    Opaque,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Table<'o>(*const layout::Table, PhantomData<&'o ()>);

/// A function that is written in Lua.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Closure<'o>(*const layout::Closure<*const layout::Upvalue>, PhantomData<&'o ()>);

/// A function's compiled code.
#[derive(Clone, Copy)]
pub struct Prototype<'o>(&'o layout::Prototype);

impl Stack<'_> {
    pub fn object(&self, slot: Slot) -> Object<'_> {
        // SAFETY: the stack is borrowed.
        unsafe { Object::of(self.tagged(slot)) }
    }
}

impl Object<'_> {
    /// # Safety
    /// A `Stack` that leads to the value is borrowed for as long as the result lives.
    unsafe fn of(value: Tagged) -> Self {
        // SAFETY: the tag says what the payload is, and `is_c` which kind of closure.
        unsafe {
            match value.tag {
                ffi::LUA_TNIL | ffi::LUA_TBOOLEAN => Self::NilOrBoolean,
                ffi::LUA_TNUMBER | ffi::LUA_TLIGHTUSERDATA => Self::Unchanging,
                ffi::LUA_TSTRING => Self::String(value.bytes()),
                ffi::LUA_TTABLE => match &*value.payload.pointer.cast::<layout::Table>() {
                    table if table.marked & SEALED != 0 => Self::Unchanging,
                    table if table.metatable.is_null() => Self::Table(Table(table, PhantomData)),
                    _ => Self::Opaque,
                },
                ffi::LUA_TFUNCTION => {
                    let closure = value.payload.pointer.cast::<layout::Closure<*const _>>();
                    if (*closure).is_c == 0 {
                        return Self::Closure(Closure(closure, PhantomData));
                    }
                    // A native's last upvalue is its address; Lua's own keep their state there.
                    match upvalues::<Tagged>(closure.cast()).last() {
                        Some(last) if last.tag != ffi::LUA_TLIGHTUSERDATA => Self::Opaque,
                        _ => Self::Unchanging,
                    }
                }
                _ => Self::Opaque,
            }
        }
    }
}

/// # Safety
/// The closure is of the kind that `U` stands for, and lives for `'o`.
unsafe fn upvalues<'o, U>(closure: *const layout::Closure<U>) -> &'o [U] {
    // SAFETY: Lua allocates them behind the closure.
    unsafe {
        let first = (&raw const (*closure).upvalues).cast();
        slice::from_raw_parts(first, (*closure).upvalues_len.into())
    }
}

impl<'o> Table<'o> {
    pub fn entries(self) -> impl Iterator<Item = (Object<'o>, Object<'o>)> {
        // SAFETY: the stack that leads to it is borrowed for `'o`.
        let table = unsafe { &*self.0 };
        let entries = (0..table.capacity()).filter_map(|place| table.entry(place));
        // SAFETY: the same stack leads to its entries.
        entries.map(|(key, value)| unsafe { (Object::of(key), Object::of(value)) })
    }
}

impl<'o> Closure<'o> {
    pub fn prototype(self) -> Prototype<'o> {
        // SAFETY: it is written in Lua, and the stack that leads to it is borrowed for `'o`.
        Prototype(unsafe { &*(*self.0).body.cast() })
    }

    pub fn upvalues(self) -> impl Iterator<Item = Object<'o>> {
        // SAFETY: as above. An upvalue points to its value whether it is open or closed.
        unsafe { upvalues(self.0).iter().map(|&upvalue| Object::of(*(*upvalue).value)) }
    }
}

impl<'o> Prototype<'o> {
    pub fn code(self) -> &'o [u32] {
        // SAFETY: a finished prototype has this many instructions, and at least one.
        unsafe { slice::from_raw_parts(self.0.code, self.0.code_len as usize) }
    }

    pub fn constant(self, index: usize) -> Object<'o> {
        assert!(index < self.0.constants_len as usize);
        // SAFETY: the index was checked, and the prototype keeps its constants alive.
        unsafe { Object::of(*self.0.constants.add(index)) }
    }

    /// One of the functions that are defined inside it.
    pub fn child(self, index: usize) -> Self {
        assert!(index < self.0.children_len as usize);
        // SAFETY: the index was checked, and the prototype keeps its children alive.
        Self(unsafe { &**self.0.children.add(index) })
    }

    pub fn upvalues(self) -> usize {
        self.0.upvalues.into()
    }

    pub fn parameters(self) -> usize {
        self.0.parameters.into()
    }

    pub fn registers(self) -> usize {
        self.0.registers.into()
    }

    /// Whether Lua gathers its further arguments into a table called `arg`.
    pub fn gathers_arguments(self) -> bool {
        const NEEDS_ARG: u8 = 4;
        self.0.vararg_flags & NEEDS_ARG != 0
    }
}
