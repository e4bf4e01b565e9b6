//! Reads and writes parts of a string.

use crate::command::common::index_range;
use crate::command::prelude::*;
use crate::value::View;
use crate::value::string::ByteString;

pub fn strlen(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    reply.count(cx.string_len(args.bytes()?, Lookup::READ)?);
    Ok(())
}

pub fn getrange(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let (key, start, stop) = (args.bytes()?, args.integer()?, args.integer()?);
    let value = cx.get::<ByteString>(key)?.unwrap_or_default();
    let len = value.bytes().len();
    let backwards = stop < start && start < 0;
    // Unlike in a list, an end before the beginning means the first byte.
    let range = index_range(start, stop.max(-(len as i64)), len);
    value.reply_range(if backwards { 0..0 } else { range }, reply);
    Ok(())
}

/// Writes `bytes` at `offset`, or at the end, and gives the string's length.
fn write_at(
    cx: &mut Context,
    key: &[u8],
    offset: Option<usize>,
    bytes: &[u8],
    event: Event,
) -> Result<usize> {
    let len_max = cx.string_bytes_max();
    let old = cx.peek::<ByteString>(key)?.unwrap_or(View::Packed(&[]));
    let old_len = old.bytes().len();
    if offset.is_some() && bytes.is_empty() {
        return Ok(old_len);
    }
    let start = offset.unwrap_or(old_len);
    let end = start + bytes.len();
    if end > len_max {
        return Err(CommandError::STRING_TOO_LONG);
    }
    let growth = old.growth_to(end);
    cx.reserve(growth)?;
    cx.upsert::<ByteString, _>(key, event, |string, _| {
        string.grow_to(end);
        string.range_mut(start..end).copy_from_slice(bytes);
        Ok(end.max(old_len))
    })
}

pub fn append(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    reply.count(write_at(cx, args.bytes()?, None, args.bytes()?, Event::string("append"))?);
    Ok(())
}

pub fn setrange(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let (key, offset, bytes) = (args.bytes()?, args.integer()?, args.bytes()?);
    let offset = offset.try_into().or(Err(CommandError::new("ERR offset is out of range")))?;
    reply.count(write_at(cx, key, Some(offset), bytes, Event::string("setrange"))?);
    Ok(())
}
