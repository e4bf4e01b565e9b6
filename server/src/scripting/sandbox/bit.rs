//! `bit`: operations on signed 32-bit integers, as in LuaBitOp.

use super::define::{Natives, one};
use crate::scripting::lua::{Frame, Outcome, Result, Slot, Stack};

pub const NATIVES: &Natives = &[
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
fn bits(lua: &Stack, position: Slot) -> Result<u32> {
    Ok((lua.number(position)? + (3_u64 << 51) as f64).to_bits() as u32)
}

fn unary(lua: &mut Stack, operation: fn(u32) -> u32) -> Outcome {
    let result = operation(bits(lua, 1)?);
    one(lua.push_number(result as i32))
}

fn shift(lua: &mut Stack, operation: fn(u32, u32) -> u32) -> Outcome {
    let result = operation(bits(lua, 1)?, bits(lua, 2)?);
    one(lua.push_number(result as i32))
}

fn fold(lua: &mut Stack, operation: fn(u32, u32) -> u32) -> Outcome {
    let mut result = bits(lua, 1)?;
    for position in 2..=lua.argument_count() {
        result = operation(result, bits(lua, position)?);
    }
    one(lua.push_number(result as i32))
}

/// A negative width asks for capitals.
fn tohex(lua: &mut Frame) -> Outcome {
    let value = bits(lua, 1)?;
    let width = if lua.argument_count() < 2 { 8 } else { bits(lua, 2)? as i32 };
    let digits = if width < 0 { b"0123456789ABCDEF" } else { b"0123456789abcdef" };
    let text: [u8; 8] = std::array::from_fn(|at| digits[(value >> (28 - 4 * at)) as usize & 15]);
    one(lua.push_bytes(&text[8 - width.unsigned_abs().min(8) as usize..]))
}
