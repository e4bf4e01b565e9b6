//! Between RESP and Lua values, by Redis's rules.

use ebbcache_engine::error::CommandError;
use ebbcache_protocol::{Reply, Resp, Token};

use super::lua::{Kept, Result, Slot, Stack, Value};
use super::run::Run;

/// A result nested deeper than this is taken to be a cycle.
const DEPTH_MAX: usize = 1000;

/// Pushes the first reply in `input` and takes it off. Only the engine's own replies come here.
pub fn push_reply(lua: &mut Stack, input: &mut &[u8], version: Resp) -> Result<Slot> {
    let Ok(Some((token, len))) = Token::read(input) else { return lua.push_nil() };
    *input = &input[len..];
    match token {
        Token::Bulk(bytes) => lua.push_bytes(bytes),
        Token::Integer(value) => lua.push_number(value as f64),
        Token::Null | Token::NullArray if version == Resp::V2 => lua.push_boolean(false),
        Token::Null | Token::NullArray => lua.push_nil(),
        Token::Boolean(value) => lua.push_boolean(value),
        Token::Simple(text) => push_tagged(lua, Kept::Ok, |lua| lua.push_bytes(text)),
        Token::Error(text) => {
            let error = push_tagged(lua, Kept::Err, |lua| lua.push_bytes(text))?;
            set_field(lua, error, Kept::Counted, |lua| lua.push_boolean(true))
        }
        Token::Double(value) => push_tagged(lua, Kept::Double, |lua| lua.push_number(value)),
        Token::BigNumber(digits) => push_tagged(lua, Kept::BigNumber, |lua| lua.push_bytes(digits)),
        Token::Verbatim { format, text } => push_tagged(lua, Kept::Verbatim, |lua| {
            let table = push_tagged(lua, Kept::String, |lua| lua.push_bytes(text))?;
            set_field(lua, table, Kept::Format, |lua| lua.push_bytes(format))
        }),
        Token::Array(count) | Token::Push(count) => {
            let table = lua.push_table(count, 0)?;
            for index in 1..=count {
                push_reply(lua, input, version)?;
                lua.store_element(table, index as i32)?;
            }
            Ok(table)
        }
        Token::Map(count) => push_tagged(lua, Kept::Map, |lua| {
            push_pairs(lua, input, count, |lua, input| push_reply(lua, input, version))
        }),
        Token::Set(count) => push_tagged(lua, Kept::Set, |lua| {
            push_pairs(lua, input, count, |lua, _| lua.push_boolean(true))
        }),
    }
}

fn push_pairs(
    lua: &mut Stack,
    input: &mut &[u8],
    count: usize,
    push_value: impl Fn(&mut Stack, &mut &[u8]) -> Result<Slot>,
) -> Result<Slot> {
    let table = lua.push_table(0, count)?;
    for _ in 0..count {
        push_reply(lua, input, Resp::V3)?;
        push_value(lua, input)?;
        lua.store(table)?;
    }
    Ok(table)
}

/// Pushes a table of one field, such as `{ok = "OK"}`.
#[inline]
pub fn push_tagged(
    lua: &mut Stack,
    tag: Kept,
    push: impl FnOnce(&mut Stack) -> Result<Slot>,
) -> Result<Slot> {
    let table = lua.push_table(0, 1)?;
    set_field(lua, table, tag, push)
}

#[inline]
fn set_field(
    lua: &mut Stack,
    table: Slot,
    name: Kept,
    push: impl FnOnce(&mut Stack) -> Result<Slot>,
) -> Result<Slot> {
    lua.push_kept(name)?;
    push(lua)?;
    lua.store(table).map(|()| table)
}

/// Whether an error table is a command's, and so already in the statistics.
pub fn is_counted(lua: &mut Stack, error: Slot) -> Result<bool> {
    let counted = lua.push_field(error, Kept::Counted)?;
    Ok(lua.get(counted) == Value::Boolean(true))
}

/// Redis handles these as C strings.
pub fn until_nul(text: &[u8]) -> &[u8] {
    &text[..memchr::memchr(0, text).unwrap_or(text.len())]
}

/// Writes a script's result, and says whether it is free of errors.
#[inline]
pub fn write_result(
    lua: &mut Stack,
    result: Slot,
    run: &Run,
    reply: &mut Reply,
) -> Result<bool, CommandError> {
    let mut writer = Writer { run, reply, has_error: false };
    match writer.value(lua, result, 0) {
        Ok(()) => Ok(!writer.has_error),
        Err(_) if writer.reply.overflowed() => Err(CommandError::REPLY_TOO_LARGE),
        Err(_) => Err(CommandError::new("ERR reached lua stack limit")),
    }
}

struct Writer<'w, 'r, 'a> {
    run: &'w Run<'r, 'a>,
    reply: &'w mut Reply,
    has_error: bool,
}

/// Each method fails if the result is too deep or too large.
impl Writer<'_, '_, '_> {
    #[inline]
    fn value(&mut self, lua: &mut Stack, slot: Slot, depth: usize) -> Result {
        match lua.get(slot) {
            Value::String(bytes) => self.reply.bulk(bytes),
            // What C's conversion gives on x86 for a number out of range.
            Value::Number(number) if number.is_nan() || number >= i64::MAX as f64 => {
                self.reply.integer(i64::MIN);
            }
            Value::Number(number) => self.reply.integer(number as i64),
            Value::Boolean(value) if self.run.reply.version() == Resp::V3 => {
                self.reply.boolean(value);
            }
            Value::Boolean(true) => self.reply.count(1),
            Value::Table if depth == DEPTH_MAX => return Err(lua.raise()),
            Value::Table => {
                let top = lua.top();
                if !(lua.may_have_fields(slot) && self.write_if_tagged(lua, slot, depth + 1)?) {
                    self.array(lua, slot, depth + 1)?;
                }
                lua.truncate(top);
            }
            _ => self.reply.null(),
        }
        if self.reply.overflowed() { Err(lua.raise()) } else { Ok(()) }
    }

    /// Says whether the table has a field that makes it something else than an array.
    fn write_if_tagged(&mut self, lua: &mut Stack, table: Slot, depth: usize) -> Result<bool> {
        use Kept::{BigNumber, Double, Map, Set, Verbatim};
        let top = lua.top();
        for tag in [Kept::Err, Kept::Ok, Double, BigNumber, Verbatim, Map, Set] {
            let field = lua.push_field(table, tag)?;
            let mut is_written = true;
            match (tag, lua.get(field)) {
                (Kept::Err, Value::String(_)) => self.error(lua, table, field)?,
                (Kept::Ok, Value::String(text)) => self.reply.simple(until_nul(text)),
                (Double, Value::Number(number)) => self.reply.double(number),
                (BigNumber, Value::String(digits)) => self.reply.big_number(digits),
                (Verbatim, Value::Table) => is_written = self.write_if_verbatim(lua, field)?,
                (Map | Set, Value::Table) => self.pairs(lua, field, tag == Map, depth)?,
                _ => is_written = false,
            }
            if is_written {
                return Ok(true);
            }
            lua.truncate(top);
        }
        Ok(false)
    }

    fn error(&mut self, lua: &mut Stack, table: Slot, text: Slot) -> Result {
        let is_counted = is_counted(lua, table)?;
        let text = lua.bytes_at(text).unwrap_or_default();
        if !is_counted {
            self.run.cx.stats().count_error(text);
        }
        self.reply.error(until_nul(text));
        self.has_error = true;
        Ok(())
    }

    /// Says whether the table has the fields of a verbatim string.
    fn write_if_verbatim(&mut self, lua: &mut Stack, table: Slot) -> Result<bool> {
        let (format, text) =
            (lua.push_field(table, Kept::Format)?, lua.push_field(table, Kept::String)?);
        let (Value::String(format), Value::String(text)) = (lua.get(format), lua.get(text)) else {
            return Ok(false);
        };
        self.reply.verbatim(&String::from_utf8_lossy(&format[..format.len().min(3)]), text);
        Ok(true)
    }

    fn pairs(&mut self, lua: &mut Stack, table: Slot, with_values: bool, depth: usize) -> Result {
        let (header, mut count) = (self.reply.defer(), 0);
        lua.all_pairs(table, |lua, key, value| {
            count += 1;
            self.value(lua, key, depth)?;
            if with_values { self.value(lua, value, depth).map(|()| true) } else { Ok(true) }
        })?;
        match with_values {
            true => self.reply.close_map(header, count),
            false => self.reply.close_set(header, count),
        }
        Ok(())
    }

    /// Up to the first nil.
    fn array(&mut self, lua: &mut Stack, table: Slot, depth: usize) -> Result {
        let (header, mut count) = (self.reply.defer(), 0);
        loop {
            let element = lua.push_element(table, count + 1)?;
            if lua.get(element) == Value::Nil {
                self.reply.close_array(header, count as usize);
                return Ok(());
            }
            self.value(lua, element, depth)?;
            lua.pop();
            count += 1;
        }
    }
}
