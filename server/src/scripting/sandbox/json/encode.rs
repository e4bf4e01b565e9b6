//! `cjson.encode`.

use super::options::{DEPTH_MAX, Name, Options};
use crate::scripting::lua::{Frame, Kept, Outcome, Raised, Result, Slot, Stack, Value};
use crate::scripting::sandbox::define::one;

pub fn encode(lua: &mut Frame) -> Outcome {
    let options = Options::for_one_argument(lua)?;
    lua.begin_text();
    write_value(lua, &options, 1, 0)?;
    one(lua.push_text())
}

fn refuse(lua: &Stack, value: Value, reason: &str) -> Raised {
    lua.fail(format_args!("Cannot serialise {}: {reason}", value.type_name()))
}

fn write_value(lua: &mut Stack, options: &Options, slot: Slot, depth: i32) -> Result {
    match lua.get(slot) {
        Value::Nil | Value::Null => lua.write(b"null"),
        Value::Boolean(value) => lua.write(if value { b"true" } else { b"false" }),
        Value::Number(number) => write_number(lua, options, number)?,
        Value::String(bytes) => write_string(lua, bytes),
        Value::Table if depth >= options[Name::EncodeDepth].min(DEPTH_MAX) => {
            let depth = depth + 1;
            return Err(lua.fail(format_args!("Cannot serialise, excessive nesting ({depth})")));
        }
        Value::Table => match array_length(lua, options, slot)? {
            Some(length) => write_array(lua, options, slot, length, depth + 1)?,
            None => write_object(lua, options, slot, depth + 1)?,
        },
        other => return Err(refuse(lua, other, "type not supported")),
    }
    lua.check_halt()
}

fn write_number(lua: &Stack, options: &Options, number: f64) -> Result {
    let (precision, integer) = (options[Name::Precision] as u8, number as i64);
    match options[Name::EncodeInvalid] {
        0 if !number.is_finite() => {
            return Err(refuse(lua, Value::Number(number), "must not be NaN or Inf"));
        }
        2 if !number.is_finite() => lua.write(b"null"),
        _ if number.is_nan() => lua.write(b"nan"),
        _ if (integer as f64).to_bits() == number.to_bits()
            && integer.unsigned_abs() < 10_u64.pow(precision.into()) =>
        {
            lua.write(itoa::Buffer::new().format(integer).as_bytes());
        }
        _ => lua.write_number(number, precision),
    }
    Ok(())
}

#[inline]
fn first_to_escape(bytes: &[u8]) -> Option<usize> {
    static IS_ESCAPED: [bool; 256] = {
        let (mut table, mut byte) = ([false; 256], 0);
        while byte < table.len() {
            table[byte] = matches!(byte as u8, 0..0x20 | b'"' | b'/' | b'\\' | 0x7F);
            byte += 1;
        }
        table
    };
    let is_escaped = |byte: &u8| IS_ESCAPED[usize::from(*byte)];
    // One branch for eight bytes.
    let is_plain = |chunk: &&[u8; 8]| !chunk.iter().fold(false, |any, byte| any | is_escaped(byte));
    let skipped = 8 * bytes.as_chunks().0.iter().take_while(is_plain).count();
    bytes[skipped..].iter().position(is_escaped).map(|at| skipped + at)
}

fn write_string(lua: &Stack, mut bytes: &[u8]) {
    lua.write(b"\"");
    while let Some(at) = first_to_escape(bytes) {
        lua.write(&bytes[..at]);
        let hex = |digit: u8| b"0123456789abcdef"[usize::from(digit)];
        match bytes[at] {
            0x08 => lua.write(b"\\b"),
            0x0C => lua.write(b"\\f"),
            b'\t' => lua.write(b"\\t"),
            b'\n' => lua.write(b"\\n"),
            b'\r' => lua.write(b"\\r"),
            byte @ (b'"' | b'/' | b'\\') => lua.write(&[b'\\', byte]),
            byte => lua.write(&[b'\\', b'u', b'0', b'0', hex(byte >> 4), hex(byte & 15)]),
        }
        bytes = &bytes[at + 1..];
    }
    lua.write(bytes);
    lua.write(b"\"");
}

fn is_marked_as_array(lua: &mut Stack, table: Slot) -> Result<bool> {
    let Some(metatable) = lua.push_metatable(table)? else { return Ok(false) };
    let mark = lua.push_field(metatable, Kept::JsonArray)?;
    let is_marked = !matches!(lua.get(mark), Value::Nil | Value::Boolean(false));
    lua.truncate(metatable - 1);
    Ok(is_marked)
}

/// `None` if the table is to be an object, as an empty one is.
fn array_length(lua: &mut Stack, options: &Options, table: Slot) -> Result<Option<i32>> {
    if is_marked_as_array(lua, table)? {
        return Ok(Some(lua.length(table) as i32));
    }
    let (mut count, mut highest) = (0_i64, 0);
    let has_only_indexes = lua.all_pairs(table, |lua, key, _| {
        let Value::Number(index) = lua.get(key) else { return Ok(false) };
        (count, highest) = (count + 1, highest.max(index as i32));
        Ok(index >= 1.0 && index.fract() == 0.0)
    })?;
    if !has_only_indexes || count == 0 {
        return Ok(None);
    }
    let ratio = i64::from(options[Name::SparseRatio]);
    let is_sparse =
        ratio > 0 && i64::from(highest) > count * ratio && highest > options[Name::SparseSafe];
    if is_sparse && options[Name::SparseConvert] == 0 {
        return Err(refuse(lua, Value::Table, "excessively sparse array"));
    }
    Ok((!is_sparse).then_some(highest))
}

fn write_array(lua: &mut Stack, options: &Options, table: Slot, length: i32, depth: i32) -> Result {
    lua.write(b"[");
    for index in 1..=length {
        if index > 1 {
            lua.write(b",");
        }
        let element = lua.push_element(table, index)?;
        write_value(lua, options, element, depth)?;
        lua.pop();
    }
    lua.write(b"]");
    Ok(())
}

fn write_object(lua: &mut Stack, options: &Options, table: Slot, depth: i32) -> Result {
    let mut is_first = true;
    lua.write(b"{");
    lua.all_pairs(table, |lua, key, value| {
        if !std::mem::take(&mut is_first) {
            lua.write(b",");
        }
        match lua.get(key) {
            Value::String(name) => write_string(lua, name),
            Value::Number(number) => {
                lua.write(b"\"");
                write_number(lua, options, number)?;
                lua.write(b"\"");
            }
            other => return Err(refuse(lua, other, "table key must be a number or string")),
        }
        lua.write(b":");
        write_value(lua, options, value, depth).map(|()| true)
    })?;
    lua.write(b"}");
    Ok(())
}
