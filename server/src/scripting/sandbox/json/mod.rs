//! `cjson`, with the behaviour and the error texts of Lua CJSON 2.1.0 as Redis ships it.

mod decode;
mod encode;
mod options;

use self::options::{Lifetime, Name, configure, push_options};
use super::define::{Natives, one, set_field};
use crate::scripting::lua::{Frame, Result, Slot};

const NATIVES: &Natives = &[
    ("encode", encode::encode),
    ("decode", decode::decode),
    ("new", |lua| one(push_library(lua, Lifetime::OfInstance))),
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

pub fn push_shared_library(lua: &mut Frame) -> Result<Slot> {
    push_library(lua, Lifetime::OfRun)
}

/// Its functions all capture one table, which holds their options.
fn push_library(lua: &mut Frame, lifetime: Lifetime) -> Result<Slot> {
    let (options, library) = (push_options(lua, lifetime)?, lua.push_table(0, NATIVES.len() + 3)?);
    for &(name, native) in NATIVES {
        set_field(lua, library, name, |lua| {
            lua.push_copy(options)?;
            lua.push_closure(native)
        })?;
    }
    set_field(lua, library, "null", |lua| lua.push_null())?;
    set_field(lua, library, "_NAME", |lua| lua.push_bytes(b"cjson"))?;
    set_field(lua, library, "_VERSION", |lua| lua.push_bytes(b"2.1.0")).map(|()| library)
}
