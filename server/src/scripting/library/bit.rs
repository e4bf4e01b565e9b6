//! `bit`: operations on signed 32-bit integers, as in LuaBitOp.

use super::{Functions, return_number};
use crate::scripting::lua::{Frame, Slot, Stack};

pub const FUNCTIONS: &Functions = &[
    ("tobit", |lua| unary(lua, |bits| bits)),
    ("bnot", |lua| unary(lua, |bits| !bits)),
    ("bswap", |lua| unary(lua, u32::swap_bytes)),
    ("band", |lua| fold(lua, |a, b| a & b)),
    ("bor", |lua| fold(lua, |a, b| a | b)),
    ("bxor", |lua| fold(lua, |a, b| a ^ b)),
    ("lshift", |lua| shift(lua, u32::wrapping_shl)),
    ("rshift", |lua| shift(lua, u32::wrapping_shr)),
    ("arshift", |lua| shift(lua, |bits, by| (bits as i32).wrapping_shr(by) as u32)),
    ("rol", |lua| shift(lua, u32::rotate_left)),
    ("ror", |lua| shift(lua, u32::rotate_right)),
    ("tohex", tohex),
];

/// Adding 2^52 + 2^51 rounds a number and leaves it, modulo 2^32, in the low bits.
fn bits(lua: &Stack, position: Slot) -> u32 {
    (lua.number(position) + (3_u64 << 51) as f64).to_bits() as u32
}

fn unary(lua: &mut Stack, operation: fn(u32) -> u32) -> Slot {
    let result = operation(bits(lua, 1));
    return_number(lua, result as i32)
}

fn shift(lua: &mut Stack, operation: fn(u32, u32) -> u32) -> Slot {
    let result = operation(bits(lua, 1), bits(lua, 2));
    return_number(lua, result as i32)
}

fn fold(lua: &mut Stack, operation: fn(u32, u32) -> u32) -> Slot {
    let rest = (2..=lua.argument_count()).map(|position| bits(lua, position));
    let result = rest.fold(bits(lua, 1), operation);
    return_number(lua, result as i32)
}

/// A negative width asks for capitals.
fn tohex(lua: &mut Frame) -> Slot {
    let value = bits(lua, 1);
    let width = if lua.argument_count() < 2 { 8 } else { bits(lua, 2) as i32 };
    let digits = if width < 0 { b"0123456789ABCDEF" } else { b"0123456789abcdef" };
    let text: [u8; 8] = std::array::from_fn(|at| digits[(value >> (28 - 4 * at)) as usize & 15]);
    lua.push_bytes(&text[8 - width.unsigned_abs().min(8) as usize..]);
    1
}
