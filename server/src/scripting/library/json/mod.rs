//! `cjson`, with the behaviour and the error texts of Lua CJSON 2.1.0 as Redis ships it.

mod decode;
mod encode;
mod options;

use self::options::{Name, Options, configure};
use super::{Functions, set_field};
use crate::scripting::lua::{Frame, Slot};

/// However high a script sets its own limits. It bounds the recursion.
const DEPTH_MAX: i32 = 2000;

const FUNCTIONS: &Functions = &[
    ("encode", encode::encode),
    ("decode", decode::decode),
    ("new", new),
    ("encode_sparse_array", |lua| {
        configure(lua, &[Name::SparseConvert, Name::SparseRatio, Name::SparseSafe])
    }),
    ("encode_max_depth", |lua| configure(lua, &[Name::EncodeDepth])),
    ("decode_max_depth", |lua| configure(lua, &[Name::DecodeDepth])),
    ("encode_number_precision", |lua| configure(lua, &[Name::Precision])),
    ("encode_keep_buffer", |lua| configure(lua, &[Name::KeepBuffer])),
    ("encode_invalid_numbers", |lua| configure(lua, &[Name::EncodeInvalid])),
    ("decode_invalid_numbers", |lua| configure(lua, &[Name::DecodeInvalid])),
    ("decode_array_with_array_mt", |lua| configure(lua, &[Name::MarkArrays])),
];

/// Its functions all capture one table, which holds their options.
pub fn push_library(lua: &mut Frame) -> Slot {
    let (options, library) = (lua.push_table(0, 0), lua.push_table(0, 0));
    for &(name, native) in FUNCTIONS {
        set_field(lua, library, name, |lua| {
            lua.push_copy(options);
            lua.push_closure(native)
        });
    }
    set_field(lua, library, "null", |lua| lua.push_null());
    set_field(lua, library, "_NAME", |lua| lua.push_bytes(b"cjson"));
    set_field(lua, library, "_VERSION", |lua| lua.push_bytes(b"2.1.0"));
    library
}

fn options_for_one_argument(lua: &mut Frame) -> Options {
    if lua.argument_count() != 1 {
        lua.bad_argument(1, "expected 1 argument");
    }
    Options::read(lua)
}

fn new(lua: &mut Frame) -> Slot {
    push_library(lua);
    1
}
