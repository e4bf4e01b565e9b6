//! Builds the globals: those of running scripts and functions, and those of a library that loads.

use super::define::{define, push_library, push_named, set_field};
use super::{base, bit, json, msgpack, random, records, redis, register};
use crate::scripting::lua::{Frame, Kept, Outcome, Result, Slot};

/// The globals that are taken from Lua, besides the libraries.
const BASE_NAMES: &str = "_VERSION assert collectgarbage error gcinfo getmetatable ipairs next \
    pairs pcall rawequal rawget rawset select setmetatable tonumber tostring type unpack";

pub fn install(lua: &mut Frame) -> Result {
    lua.open_libraries()?;
    let (stock, strict) = (lua.push_globals()?, lua.push_table(0, 1)?);
    set_field(lua, strict, "__index", |lua| lua.push_native(refuse_unknown_global))?;
    lua.seal(strict);
    let string = lua.push_bytes(b"")?;
    let of_strings = lua.push_metatable(string)?.expect("the string library has set one");
    lua.seal(of_strings);

    let globals = push_running_globals(lua, stock)?;
    make_strict(lua, globals, strict)?;
    lua.push_copy(globals)?;
    lua.set_globals();

    let loading = lua.push_table(0, 2)?;
    for name in ["redis", "server"] {
        set_field(lua, loading, name, |lua| {
            let api = register::push_api(lua, name)?;
            make_strict(lua, api, strict).map(|()| api)
        })?;
    }
    make_strict(lua, loading, strict)?;
    lua.keep(Kept::LoadingGlobals);
    Ok(())
}

fn push_running_globals(lua: &mut Frame, stock: Slot) -> Result<Slot> {
    let globals = lua.push_table(0, 64)?;
    copy_fields(lua, stock, globals, BASE_NAMES)?;
    define(lua, globals, base::NATIVES)?;
    for (name, natives) in [
        ("coroutine", base::COROUTINE),
        ("math", random::NATIVES),
        ("string", base::STRING),
        ("table", &[]),
    ] {
        add_library(lua, globals, name, |lua| {
            let library = push_named(lua, stock, name)?;
            define(lua, library, natives).map(|()| library)
        })?;
    }
    add_library(lua, globals, "os", |lua| {
        let (whole, library) = (push_named(lua, stock, "os")?, lua.push_table(0, 1)?);
        copy_fields(lua, whole, library, "clock").map(|()| library)
    })?;
    add_library(lua, globals, "bit", |lua| push_library(lua, bit::NATIVES))?;
    add_library(lua, globals, "cjson", json::push_shared_library)?;
    add_library(lua, globals, "cmsgpack", msgpack::push_library)?;
    add_library(lua, globals, "redis", redis::push_library)?;
    add_library(lua, globals, "struct", |lua| push_library(lua, records::NATIVES))?;
    set_field(lua, globals, "server", |lua| push_named(lua, globals, "redis"))?;
    set_field(lua, globals, "_G", |_| Ok(globals)).map(|()| globals)
}

fn add_library(
    lua: &mut Frame,
    globals: Slot,
    name: &str,
    push: impl Fn(&mut Frame) -> Result<Slot>,
) -> Result {
    set_field(lua, globals, name, |lua| push(lua).inspect(|&library| lua.seal(library)))
}

fn copy_fields(lua: &mut Frame, from: Slot, to: Slot, names: &str) -> Result {
    let copy = |name| set_field(lua, to, name, |lua| push_named(lua, from, name));
    names.split_whitespace().try_for_each(copy)
}

/// Seals the table, and makes it an error to read a field that it lacks.
fn make_strict(lua: &mut Frame, table: Slot, strict: Slot) -> Result {
    lua.push_copy(strict)?;
    lua.set_metatable(table);
    lua.seal(table);
    Ok(())
}

fn refuse_unknown_global(lua: &mut Frame) -> Outcome {
    Err(match lua.as_bytes(2).map(<[u8]>::escape_ascii) {
        Some(name) => lua
            .fail(format_args!("Script attempted to access nonexistent global variable '{name}'")),
        None => lua.fail(format_args!(
            "Second argument to luaProtectedTableError must be a string or number"
        )),
    })
}
