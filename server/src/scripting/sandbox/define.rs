//! What the libraries are built with.

use crate::scripting::convert::push_tagged;
use crate::scripting::lua::{Frame, Kept, Native, Outcome, Raised, Result, Return, Slot, Stack};

pub type Natives = [(&'static str, Native)];

pub const NOTHING: Outcome = Ok(Return::Values(0));
pub const ORIGINAL: Outcome = Ok(Return::Original);

/// Returns the value that was just pushed.
#[inline]
pub fn one(pushed: Result<Slot>) -> Outcome {
    pushed.map(|_| Return::Values(1))
}

/// Returns the value in a slot, and all above it.
pub fn all_from(lua: &Stack, first: Slot) -> Outcome {
    Ok(Return::Values(lua.top() - first + 1))
}

pub fn push_error(lua: &mut Stack, text: &str) -> Result<Slot> {
    push_tagged(lua, Kept::Err, |lua| lua.push_bytes(text.as_bytes()))
}

/// Raises an error table, whose text gets no line number in front.
#[cold]
pub fn refuse(lua: &mut Stack, text: &str) -> Raised {
    push_error(lua, text).err().unwrap_or_else(|| lua.raise())
}

pub fn push_library(lua: &mut Frame, natives: &Natives) -> Result<Slot> {
    let library = lua.push_table(0, natives.len())?;
    define(lua, library, natives).map(|()| library)
}

/// Adds functions to a table. Each captures the one that it replaces, as its original.
pub fn define(lua: &mut Frame, table: Slot, natives: &Natives) -> Result {
    natives.iter().try_for_each(|&(name, native)| {
        set_field(lua, table, name, |lua| {
            push_named(lua, table, name)?;
            lua.push_closure(native)
        })
    })
}

pub fn push_named(lua: &mut Stack, table: Slot, name: &str) -> Result<Slot> {
    lua.push_bytes(name.as_bytes())?;
    Ok(lua.look_up(table))
}

/// `push` gives the slot of the value, and may leave others on the stack.
pub fn set_field(
    lua: &mut Frame,
    table: Slot,
    name: &str,
    push: impl FnOnce(&mut Frame) -> Result<Slot>,
) -> Result {
    let (top, value) = (lua.top(), push(lua)?);
    lua.push_bytes(name.as_bytes())?;
    lua.push_copy(value)?;
    lua.store(table)?;
    lua.truncate(top);
    Ok(())
}
