//! A native function's arguments, with Lua's coercions and error texts. They count from 1.

use mlua_sys as ffi;

use super::stack::{Raised, Result, Slot, Stack, Value};

impl<'f> Stack<'f> {
    #[inline]
    pub fn argument_count(&self) -> Slot {
        self.arguments
    }

    /// Nil if it was not given.
    #[inline]
    pub fn argument(&self, position: Slot) -> Value<'f> {
        if position > self.arguments {
            return Value::Nil;
        }
        // SAFETY: no method pops or replaces a string among the arguments, and `'f` ends when the
        // native returns.
        unsafe { Value::of(self.tagged(position)) }
    }

    #[inline]
    pub fn as_number(&self, position: Slot) -> Option<f64> {
        self.number_at(position).filter(|_| position <= self.arguments)
    }

    /// A number, or a string that reads as one, in any slot.
    #[inline]
    pub fn number_at(&self, slot: Slot) -> Option<f64> {
        match self.get(slot) {
            Value::Number(number) => Some(number),
            // SAFETY: the slot is in use, and neither call changes it.
            Value::String(_) => unsafe {
                (ffi::lua_isnumber(self.state, slot) != 0)
                    .then(|| ffi::lua_tonumber(self.state, slot))
            },
            _ => None,
        }
    }

    /// A string, or a number, which becomes one, in any slot.
    #[inline]
    pub fn bytes_at(&mut self, slot: Slot) -> Option<&[u8]> {
        if let Value::Number(_) = self.get(slot) {
            // SAFETY: the slot is in use, and nothing is borrowed from a number.
            unsafe { ffi::lua_tostring(self.state, slot) };
        }
        match self.get(slot) {
            Value::String(bytes) => Some(bytes),
            _ => None,
        }
    }

    #[inline]
    pub fn as_bytes(&mut self, position: Slot) -> Option<&'f [u8]> {
        self.bytes_at(position)?;
        match self.argument(position) {
            Value::String(bytes) => Some(bytes),
            _ => None,
        }
    }

    #[inline]
    pub fn number(&self, position: Slot) -> Result<f64> {
        self.as_number(position).ok_or_else(|| self.wrong_type(position, "number"))
    }

    pub fn integer(&self, position: Slot) -> Result<i64> {
        Ok(self.number(position)? as i64)
    }

    #[inline]
    pub fn integer_or(&self, position: Slot, default: i64) -> Result<i64> {
        if self.argument(position) == Value::Nil { Ok(default) } else { self.integer(position) }
    }

    #[inline]
    pub fn bytes(&mut self, position: Slot) -> Result<&'f [u8]> {
        self.as_bytes(position).ok_or_else(|| self.wrong_type(position, "string"))
    }

    /// Fails unless the argument is a table, or a function, as `kind` is.
    #[inline]
    pub fn require(&self, position: Slot, kind: Value) -> Result {
        let is_right = self.argument(position) == kind;
        if is_right { Ok(()) } else { Err(self.wrong_type(position, kind.type_name())) }
    }

    #[cold]
    fn wrong_type(&self, position: Slot, expected: &str) -> Raised {
        let given = position <= self.arguments;
        let found = if given { self.argument(position).type_name() } else { "no value" };
        self.bad_argument(position, format_args!("{expected} expected, got {found}"))
    }
}
