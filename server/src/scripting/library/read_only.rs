//! Read-only tables, which stock Lua lacks.
//!
//! A script gets an empty *view* whose hidden metatable reads from the real table and refuses
//! writes. The functions that bypass metatables are overridden: those that write refuse a view,
//! and those that read look behind it, without ever returning the real table.

use super::redis::raise_error;
use super::{Functions, define, push_named, set_field};
use crate::scripting::lua::{Frame, Kept, Slot, Stack, Value};

const BASE: &Functions = &[
    ("next", next),
    ("pairs", pairs),
    ("rawget", rawget),
    ("rawset", unless_read_only),
    ("setmetatable", unless_read_only),
];
/// A view has no elements for `remove` or `sort` to move.
pub const TABLE: &Functions = &[("insert", unless_read_only)];

pub fn install(lua: &mut Frame, globals: Slot) {
    push_named(lua, globals, "next");
    lua.keep(Kept::Next);
    define(lua, globals, BASE);
    push_named(lua, globals, "next");
    lua.keep(Kept::NextOfReadOnly);
}

pub fn push_view(lua: &mut Frame, contents: Slot) -> Slot {
    let view = lua.push_table(0, 0);
    let metatable = lua.push_table(0, 3);
    set_field(lua, metatable, "__index", |lua| lua.push_copy(contents));
    set_field(lua, metatable, "__newindex", |lua| lua.push_native(refuse_assignment));
    set_field(lua, metatable, "__metatable", |lua| lua.push_boolean(false));
    lua.set_metatable(view);
    let views = lua.push_kept(Kept::Contents);
    lua.push_copy(view);
    lua.push_copy(contents);
    lua.store(views);
    lua.pop();
    view
}

/// Puts the globals and the strings' metatable behind views.
pub fn seal(lua: &mut Frame, globals: Slot, string_metatable: Slot) {
    let shown = lua.push_table(0, 1);
    set_field(lua, shown, "__index", |lua| push_named(lua, globals, "string"));
    set_field(lua, string_metatable, "__metatable", |lua| push_view(lua, shown));

    let strict = lua.push_table(0, 1);
    set_field(lua, strict, "__index", |lua| lua.push_native(refuse_unknown_global));
    lua.push_copy(strict);
    lua.set_metatable(globals);
    let view = push_view(lua, globals);
    let metatable = lua.push_metatable(view).expect("a view has one");
    set_field(lua, metatable, "__metatable", |lua| push_view(lua, strict));
    set_field(lua, globals, "_G", |lua| lua.push_copy(view));
    lua.push_copy(view);
    lua.set_globals();
    lua.push_copy(globals);
    lua.keep(Kept::Globals);
}

/// Pushes the table behind the first argument, if that is a view.
#[inline]
fn push_contents(lua: &mut Stack) -> Option<Slot> {
    if lua.argument_count() == 0 {
        return None;
    }
    lua.push_metatable(1)?;
    let views = lua.push_kept(Kept::Contents);
    lua.push_copy(1);
    let contents = lua.look_up(views);
    (lua.get(contents) == Value::Table).then_some(contents)
}

fn push_second_argument(lua: &mut Stack) -> Slot {
    if lua.argument_count() >= 2 { lua.push_copy(2) } else { lua.push_nil() }
}

fn refuse_assignment(lua: &mut Frame) -> Slot {
    lua.fail(format_args!("Attempt to modify a readonly table"))
}

fn refuse_unknown_global(lua: &mut Frame) -> Slot {
    let Some(name) = lua.as_bytes(2) else {
        lua.fail(format_args!(
            "Second argument to luaProtectedTableError must be a string or number"
        ))
    };
    let name = name.escape_ascii();
    lua.fail(format_args!("Script attempted to access nonexistent global variable '{name}'"))
}

fn unless_read_only(lua: &mut Frame) -> Slot {
    if push_contents(lua).is_some() {
        raise_error(lua, "ERR Attempt to modify a readonly table");
    }
    lua.delegate()
}

fn rawget(lua: &mut Frame) -> Slot {
    let Some(contents) = push_contents(lua) else { return lua.delegate() };
    push_second_argument(lua);
    lua.look_up(contents);
    1
}

fn next(lua: &mut Frame) -> Slot {
    let Some(contents) = push_contents(lua) else { return lua.delegate() };
    push_second_argument(lua);
    if lua.advance(contents) {
        return 2;
    }
    lua.push_nil();
    1
}

fn pairs(lua: &mut Frame) -> Slot {
    lua.require(1, Value::Table);
    let next = if push_contents(lua).is_some() { Kept::NextOfReadOnly } else { Kept::Next };
    lua.push_kept(next);
    lua.push_copy(1);
    lua.push_nil();
    3
}
