//! What scripts find in their globals: Redis's choice of Lua's libraries, and its additions.
//!
//! All scripts of a worker share these tables, so none can be changed; see `read_only`.

mod base;
mod bit;
mod json;
mod msgpack;
mod random;
mod read_only;
mod records;
mod redis;

pub use random::Generator;
pub use redis::record_failure;

use super::lua::{Frame, Kept, Native, Slot, Stack};

type Functions = [(&'static str, Native)];

/// The globals that are taken from Lua, besides the libraries.
const BASE_NAMES: &str = "_VERSION assert collectgarbage error gcinfo getmetatable ipairs next \
    rawequal rawget rawset select setmetatable tonumber tostring type unpack";

/// Builds the sandbox.
pub fn install(lua: &mut Frame) {
    let (stock, string_metatable) = lua.open_libraries();
    lua.push_table(0, 0);
    lua.keep(Kept::Contents);
    let globals = lua.push_table(0, 0);
    copy_fields(lua, stock, globals, BASE_NAMES);
    read_only::install(lua, globals);
    define(lua, globals, base::FUNCTIONS);
    for (name, functions) in [
        ("coroutine", base::COROUTINE),
        ("math", random::FUNCTIONS),
        ("string", base::STRING),
        ("table", read_only::TABLE),
    ] {
        add_library(lua, globals, name, |lua| {
            let library = push_named(lua, stock, name);
            define(lua, library, functions);
            library
        });
    }
    add_library(lua, globals, "os", |lua| {
        let (whole, library) = (push_named(lua, stock, "os"), lua.push_table(0, 1));
        copy_fields(lua, whole, library, "clock");
        library
    });
    add_library(lua, globals, "bit", |lua| push_library(lua, bit::FUNCTIONS));
    add_library(lua, globals, "cjson", json::push_library);
    add_library(lua, globals, "cmsgpack", |lua| push_library(lua, msgpack::FUNCTIONS));
    add_library(lua, globals, "redis", redis::push_library);
    add_library(lua, globals, "struct", |lua| push_library(lua, records::FUNCTIONS));
    read_only::seal(lua, globals, string_metatable);
}

fn add_library(lua: &mut Frame, globals: Slot, name: &str, push: impl Fn(&mut Frame) -> Slot) {
    let top = lua.top();
    let library = push(lua);
    set_field(lua, globals, name, |lua| read_only::push_view(lua, library));
    lua.truncate(top);
}

fn push_library(lua: &mut Frame, functions: &Functions) -> Slot {
    let library = lua.push_table(0, functions.len());
    define(lua, library, functions);
    library
}

/// Adds functions to a table. Each captures the one that it replaces, so that it can `delegate`.
fn define(lua: &mut Frame, table: Slot, functions: &Functions) {
    for &(name, native) in functions {
        set_field(lua, table, name, |lua| {
            push_named(lua, table, name);
            lua.push_closure(native)
        });
    }
}

fn copy_fields(lua: &mut Frame, from: Slot, to: Slot, names: &str) {
    for name in names.split_whitespace() {
        set_field(lua, to, name, |lua| push_named(lua, from, name));
    }
}

fn push_named(lua: &mut Stack, table: Slot, name: &str) -> Slot {
    lua.push_bytes(name.as_bytes());
    lua.look_up(table)
}

fn set_field(lua: &mut Frame, table: Slot, name: &str, push: impl FnOnce(&mut Frame) -> Slot) {
    lua.push_bytes(name.as_bytes());
    push(lua);
    lua.store(table);
}

fn return_number(lua: &mut Stack, number: impl Into<f64>) -> Slot {
    lua.push_number(number);
    1
}
