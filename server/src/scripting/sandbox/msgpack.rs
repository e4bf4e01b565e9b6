//! `cmsgpack`: MessagePack, without its binary and extension types, as in Redis.

use super::define::{self, Natives, all_from, one, set_field};
use crate::scripting::lua::{Frame, Outcome, Result, Slot, Stack, Value};

const NATIVES: &Natives = &[
    ("pack", pack),
    ("unpack", |lua| unpack(lua, 0, 0)),
    ("unpack_one", |lua| unpack(lua, 1, lua.integer_or(2, 0)?)),
    ("unpack_limit", |lua| unpack(lua, lua.integer(2)?, lua.integer_or(3, 0)?)),
];

/// A table nested deeper is packed as nil, which is also what ends a cycle.
const PACK_DEPTH_MAX: usize = 16;
const UNPACK_DEPTH_MAX: usize = 1000;

const NIL: u8 = 0xC0;
const FALSE: u8 = 0xC2;
const TRUE: u8 = 0xC3;
const FLOAT: u8 = 0xCA;
const DOUBLE: u8 = 0xCB;
/// Each of these is the first of a run of tags, whose numbers double in width.
const UNSIGNED_8: u8 = 0xCC;
const SIGNED_8: u8 = 0xD0;
const STRING_8: u8 = 0xD9;
const ARRAY_16: u8 = 0xDC;
const MAP_16: u8 = 0xDE;
/// These have their length in the tag.
const SHORT_MAP: u8 = 0x80;
const SHORT_ARRAY: u8 = 0x90;
const SHORT_STRING: u8 = 0xA0;

pub fn push_library(lua: &mut Frame) -> Result<Slot> {
    let library = define::push_library(lua, NATIVES)?;
    set_field(lua, library, "_NAME", |lua| lua.push_bytes(b"cmsgpack"))?;
    set_field(lua, library, "_VERSION", |lua| lua.push_bytes(b"lua-cmsgpack 0.4.0"))?;
    Ok(library)
}

fn pack(lua: &mut Frame) -> Outcome {
    if lua.argument_count() == 0 {
        return Err(lua.bad_argument(0, "MessagePack pack needs input."));
    }
    lua.begin_text();
    (1..=lua.argument_count()).try_for_each(|argument| pack_value(lua, argument, 0))?;
    one(lua.push_text())
}

fn pack_value(lua: &mut Stack, slot: Slot, depth: usize) -> Result {
    match lua.get(slot) {
        Value::Boolean(value) => lua.write(&[if value { TRUE } else { FALSE }]),
        Value::Number(number) => pack_number(lua, number),
        Value::String(bytes) => {
            match bytes.len() {
                len @ 0..32 => lua.write(&[SHORT_STRING | len as u8]),
                len => write_unsigned(lua, STRING_8, 1, len as u64),
            }
            lua.write(bytes);
        }
        Value::Table if depth < PACK_DEPTH_MAX => pack_table(lua, slot, depth + 1)?,
        _ => lua.write(&[NIL]),
    }
    lua.check_halt()
}

fn pack_number(lua: &Stack, number: f64) {
    let integer = number as i64;
    if integer as f64 != number || integer == i64::MAX {
        return match f64::from(number as f32) == number {
            true => write_tagged(lua, FLOAT, 4, (number as f32).to_bits().into()),
            false => write_tagged(lua, DOUBLE, 8, number.to_bits()),
        };
    }
    match integer {
        -32..128 => lua.write(&[integer as u8]),
        128.. => write_unsigned(lua, UNSIGNED_8, 1, integer as u64),
        _ => {
            let step = (0..3).find(|step| integer >= -1 << ((8 << step) - 1)).unwrap_or(3);
            write_tagged(lua, SIGNED_8 + step, 1 << step, integer as u64);
        }
    }
}

/// Uses the first tag of a run whose width holds the value.
fn write_unsigned(lua: &Stack, mut tag: u8, mut width: usize, value: u64) {
    while width < 8 && value >> (8 * width) != 0 {
        (tag, width) = (tag + 1, width * 2);
    }
    write_tagged(lua, tag, width, value);
}

fn write_tagged(lua: &Stack, tag: u8, width: usize, bits: u64) {
    lua.write(&[tag]);
    lua.write(&bits.to_be_bytes()[8 - width..]);
}

fn pack_table(lua: &mut Stack, table: Slot, depth: usize) -> Result {
    let (mut count, mut highest) = (0, 0.0_f64);
    lua.all_pairs(table, |lua, key, _| {
        count += 1;
        highest = match lua.get(key) {
            Value::Number(index) if index >= 1.0 && index.fract() == 0.0 => highest.max(index),
            _ => f64::INFINITY,
        };
        Ok(true)
    })?;
    let is_array = highest == f64::from(count);
    let (short, long) = if is_array { (SHORT_ARRAY, ARRAY_16) } else { (SHORT_MAP, MAP_16) };
    match count {
        0..16 => lua.write(&[short | count as u8]),
        _ => write_unsigned(lua, long, 2, count as u64),
    }
    if is_array {
        for index in 1..=count {
            let element = lua.push_element(table, index)?;
            pack_value(lua, element, depth)?;
            lua.pop();
        }
    } else {
        lua.all_pairs(table, |lua, key, value| {
            pack_value(lua, key, depth)?;
            pack_value(lua, value, depth).map(|()| true)
        })?;
    }
    Ok(())
}

/// With no limit and no offset, gives all the values. Otherwise first the next offset, or -1.
fn unpack(lua: &mut Frame, limit: i64, offset: i64) -> Outcome {
    let input = lua.bytes(1)?;
    let len = input.len();
    if offset < 0 || limit < 0 {
        return Err(lua.fail(format_args!(
            "Invalid request to unpack with offset of {offset} and limit of {len}."
        )));
    }
    let too_far =
        || lua.fail(format_args!("Start offset {offset} greater than input length {len}."));
    let mut rest = input.get(offset as usize..).ok_or_else(too_far)?;
    let (wants_all, next_offset) = (limit == 0 && offset == 0, lua.push_nil()?);
    while !rest.is_empty() && (wants_all || i64::from(lua.top() - next_offset) < limit) {
        unpack_value(lua, &mut rest, 0)?;
    }
    lua.push_number(if rest.is_empty() { -1.0 } else { (len - rest.len()) as f64 })?;
    lua.replace(next_offset);
    all_from(lua, next_offset + Slot::from(wants_all))
}

fn take<'i>(lua: &Stack, input: &mut &'i [u8], count: u64) -> Result<&'i [u8]> {
    let taken = input.split_off(..count as usize);
    taken.ok_or_else(|| lua.fail(format_args!("Missing bytes in input.")))
}

fn read(lua: &Stack, input: &mut &[u8], width: u64) -> Result<u64> {
    Ok(take(lua, input, width)?.iter().fold(0, |bits, byte| bits << 8 | u64::from(*byte)))
}

fn unpack_value(lua: &mut Stack, input: &mut &[u8], depth: usize) -> Result<Slot> {
    let tag = read(lua, input, 1)? as u8;
    let number = match tag {
        0x00..0x80 => u64::from(tag),
        SHORT_MAP..SHORT_STRING => u64::from(tag & 0x0F),
        SHORT_STRING..NIL => u64::from(tag & 0x1F),
        FLOAT..=DOUBLE => read(lua, input, 4 << (tag - FLOAT))?,
        UNSIGNED_8..0xD4 => read(lua, input, 1 << (tag & 3))?,
        STRING_8..ARRAY_16 => read(lua, input, 1 << (tag - STRING_8))?,
        ARRAY_16..0xE0 => read(lua, input, 2 << (tag & 1))?,
        _ => 0,
    };
    match tag {
        NIL => lua.push_nil(),
        FALSE | TRUE => lua.push_boolean(tag == TRUE),
        FLOAT => lua.push_number(f32::from_bits(number as u32)),
        DOUBLE => lua.push_number(f64::from_bits(number)),
        // As in Redis, 2^63 and above come out negative.
        0x00..0x80 | UNSIGNED_8..SIGNED_8 => lua.push_number(number as i64 as f64),
        0xE0.. => lua.push_number(tag as i8),
        SIGNED_8..0xD4 => {
            let unused = 64 - (8 << (tag & 3));
            lua.push_number(((number << unused) as i64 >> unused) as f64)
        }
        SHORT_STRING..NIL | STRING_8..ARRAY_16 => lua.push_bytes(take(lua, input, number)?),
        SHORT_ARRAY..SHORT_STRING | ARRAY_16..MAP_16 => unpack_table(lua, input, depth, number, 0),
        SHORT_MAP..SHORT_ARRAY | MAP_16..0xE0 => unpack_table(lua, input, depth, 0, number),
        _ => Err(lua.fail(format_args!("Bad data format in input."))),
    }
}

fn unpack_table(
    lua: &mut Stack,
    input: &mut &[u8],
    depth: usize,
    elements: u64,
    fields: u64,
) -> Result<Slot> {
    if depth == UNPACK_DEPTH_MAX {
        return Err(lua.fail(format_args!("stack overflow (input nested too deeply)")));
    }
    // The counts are only claims. Sizing a table ahead would also give it another `#` than in Redis
    // where it has nils, and its fields another order.
    let table = lua.push_table(0, 0)?;
    for index in 1..=elements {
        unpack_value(lua, input, depth + 1)?;
        lua.store_element(table, index as i32)?;
    }
    for _ in 0..fields {
        unpack_value(lua, input, depth + 1)?;
        unpack_value(lua, input, depth + 1)?;
        lua.store(table)?;
    }
    Ok(table)
}
