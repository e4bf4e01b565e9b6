//! Tables, without their metamethods or seals. It is a bug, and a panic, if a slot that is called
//! `table` holds anything else.

use std::ffi::c_int;

use mlua_sys as ffi;

use super::layout::{self, BLACK, Node, SEALED, Table, Tagged};
use super::registry::Kept;
use super::stack::{Result, Slot, Stack, Value};

/// A table with more places than this could go far past the memory limit by doubling.
const SMALL_CAPACITY_MAX: usize = 1024;
const PRESIZE_MAX: usize = 1 << 24;

impl Stack<'_> {
    #[inline]
    fn table_pointer(&self, table: Slot) -> *mut Table {
        let tagged = self.tagged(table);
        assert!(tagged.tag == ffi::LUA_TTABLE);
        // SAFETY: the tag says what the payload is.
        unsafe { tagged.payload.pointer.cast() }
    }

    #[inline]
    fn table(&self, table: Slot) -> &Table {
        // SAFETY: the stack keeps it alive, and nothing changes it except through `&mut self`.
        unsafe { &*self.table_pointer(table) }
    }

    /// A table with room for so many array elements and other fields.
    #[inline]
    pub fn push_table(&mut self, elements: usize, fields: usize) -> Result<Slot> {
        let slot = self.next_slot()?;
        let (elements, fields) = (elements.min(PRESIZE_MAX), fields.min(PRESIZE_MAX));
        if self.shared.heap.admits(elements * size_of::<Tagged>() + fields * size_of::<Node>()) {
            // SAFETY: the slot is free.
            unsafe { ffi::lua_createtable(self.state, elements as c_int, fields as c_int) };
        }
        self.check_halt().map(|()| slot)
    }

    /// Pops a key and pushes its value.
    #[inline]
    pub fn look_up(&mut self, table: Slot) -> Slot {
        self.table_pointer(table);
        self.expect_operands(1);
        // SAFETY: the table and the key were checked.
        unsafe { ffi::lua_rawget_(self.state, table) };
        self.top()
    }

    #[inline]
    pub fn push_field(&mut self, table: Slot, name: Kept) -> Result<Slot> {
        self.push_kept(name)?;
        Ok(self.look_up(table))
    }

    #[inline]
    pub fn push_element(&mut self, table: Slot, index: i32) -> Result<Slot> {
        if let Some(element) = self.table(table).element(index) {
            // SAFETY: it is within the table's array.
            return self.push_tagged(unsafe { *element });
        }
        self.push_number(index)?;
        Ok(self.look_up(table))
    }

    /// Pops a value and the key below it into the table.
    #[inline]
    pub fn store(&mut self, table: Slot) -> Result {
        self.expect_operands(2);
        match self.get(self.top() - 1) {
            Value::Nil => return Err(self.fail_without_line(b"table index is nil")),
            Value::Number(key) if key.is_nan() => {
                return Err(self.fail_without_line(b"table index is NaN"));
            }
            _ => {}
        }
        let is_small = self.table(table).capacity() <= SMALL_CAPACITY_MAX;
        // SAFETY: the table, the key and the value were checked. Only a lack of memory is left to
        // fail for, and that halts the script.
        unsafe {
            match is_small {
                true => ffi::lua_rawset(self.state, table),
                false => {
                    self.shared.heap.refusing(|| layout::ebbcache_try_rawset(self.state, table));
                }
            }
        }
        self.check_halt()
    }

    /// Pops a value into the table.
    #[inline]
    pub fn store_element(&mut self, table: Slot, index: i32) -> Result {
        self.expect_operands(1);
        let (target, value) = (self.table(table), self.tagged(self.top()));
        match target.element(index) {
            Some(element) if target.marked & BLACK == 0 => {
                // SAFETY: it is within the array of a table that the collector has yet to finish.
                unsafe { element.write(value) };
                self.pop();
            }
            // SAFETY: the table was checked, there is a value to pop, and nothing is allocated.
            Some(_) => unsafe { ffi::lua_rawseti_(self.state, table, index) },
            None => {
                self.push_number(index)?;
                self.push_tagged(value)?;
                self.store(table)?;
                self.pop();
            }
        }
        Ok(())
    }

    /// Lua's `#`.
    pub fn length(&self, table: Slot) -> usize {
        self.table_pointer(table);
        // SAFETY: the table was checked.
        unsafe { ffi::lua_objlen(self.state, table) }
    }

    /// False if it is sure to have nothing but array elements.
    #[inline]
    pub fn may_have_fields(&self, table: Slot) -> bool {
        self.table(table).may_have_fields()
    }

    /// Visits the slots of each key and value until `visit` says false; says whether it never did.
    #[inline]
    pub fn all_pairs(
        &mut self,
        table: Slot,
        mut visit: impl FnMut(&mut Self, Slot, Slot) -> Result<bool>,
    ) -> Result<bool> {
        let (top, mut place, mut goes_on) = (self.top(), 0, true);
        while goes_on && place < self.table(table).capacity() {
            if let Some((key, value)) = self.table(table).entry(place) {
                let (key, value) = (self.push_tagged(key)?, self.push_tagged(value)?);
                goes_on = visit(self, key, value)?;
                self.truncate(top);
            }
            place += 1;
        }
        Ok(goes_on)
    }

    /// Copies the entries of one table into another, and shares its metatable with it.
    pub fn copy_table(&mut self, from: Slot, to: Slot) -> Result {
        self.all_pairs(from, |lua, _, _| lua.store(to).map(|()| true))?;
        if self.push_metatable(from)?.is_some() {
            self.set_metatable(to);
        }
        Ok(())
    }

    #[inline]
    pub fn push_metatable(&mut self, of: Slot) -> Result<Option<Slot>> {
        assert!((1..=self.top()).contains(&of));
        let slot = self.next_slot()?;
        // SAFETY: one slot is in use and the other is free.
        Ok((unsafe { ffi::lua_getmetatable(self.state, of) } != 0).then_some(slot))
    }

    /// Pops a table and makes it the metatable of `table`.
    pub fn set_metatable(&mut self, table: Slot) {
        self.expect_operands(1);
        self.table_pointer(self.top());
        self.table_pointer(table);
        // SAFETY: both tables were checked.
        unsafe { ffi::lua_setmetatable(self.state, table) };
    }

    /// From now on a script gets an error if it tries to change the table.
    pub fn seal(&mut self, table: Slot) {
        // SAFETY: the stack keeps it alive, and nothing is borrowed from it.
        unsafe { (*self.table_pointer(table)).marked |= SEALED };
    }

    /// Pops the table that the function is to have as its globals.
    pub fn set_globals_of(&mut self, function: Slot) {
        self.expect_operands(1);
        self.table_pointer(self.top());
        assert!(self.get(function) == Value::Function);
        // SAFETY: the table and the function were checked.
        unsafe { ffi::lua_setfenv(self.state, function) };
    }

    /// Pops the table that chunks compiled from now on have as their globals.
    pub fn set_globals(&mut self) {
        self.expect_operands(1);
        self.table_pointer(self.top());
        // SAFETY: there is a table to pop.
        unsafe { ffi::lua_replace(self.state, ffi::LUA_GLOBALSINDEX) };
    }
}
