//! The commands that read the log by its IDs.

use super::access::find;
use super::arguments::{parse_end, parse_start};
use crate::command::prelude::*;
use crate::value::stream::Entry;

/// Writes an array of them.
#[inline]
pub fn reply_entries<'a>(entries: impl Iterator<Item = Entry<'a>>, reply: &mut Reply) {
    let array = reply.defer();
    let count = entries.map(|entry| entry.reply(reply)).count();
    reply.close_array(array, count);
}

pub fn xlen(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    reply.count(find(cx, args.bytes()?, Lookup::READ)?.map_or(0, |stream| stream.log.len()));
    Ok(())
}

fn range(cx: &mut Context, mut args: Args, reply: &mut Reply, is_reversed: bool) -> Result {
    let (key, first, second) = (args.bytes()?, args.bytes()?, args.bytes()?);
    let (start, end) = if is_reversed { (second, first) } else { (first, second) };
    let (start, end, mut count) = (parse_start(start)?, parse_end(end)?, usize::MAX);
    while args.eat("count") {
        count = args.integer()?.max(0) as usize;
    }
    args.finish()?;
    match find(cx, key, Lookup::READ)?.map(|stream| &stream.log) {
        None => reply.array(0),
        Some(_) if count == 0 => reply.null_array(),
        Some(log) if is_reversed => {
            reply_entries(log.back_from(end).take_while(|it| it.id >= start).take(count), reply);
        }
        Some(log) => {
            reply_entries(log.starting_at(start).take_while(|it| it.id <= end).take(count), reply);
        }
    }
    Ok(())
}

pub fn xrange(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    range(cx, args, reply, false)
}

pub fn xrevrange(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    range(cx, args, reply, true)
}
