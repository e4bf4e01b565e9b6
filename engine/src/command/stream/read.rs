//! `XREAD`: the entries after given IDs, at once or when they arrive.

use super::access::{find, refuse_if_hopeless};
use super::arguments::{Ids, parse_id};
use super::range::reply_entries;
use super::read_options::{ReadOptions, StreamsReply};
use crate::command::prelude::*;
use crate::shard::Condition;
use crate::value::AnyView;
use crate::value::stream::{Id, Log, Stream};

/// Holds once one of the request's streams has an entry after its ID.
struct NewEntry {
    after: Ids,
}

impl Condition for NewEntry {
    fn holds(&self, request: &[Vec<u8>], key: &[u8], value: Option<AnyView>, _: u64) -> bool {
        let Some(Ok(view)) = value.map(AnyView::typed::<Stream>) else { return false };
        let keys = &request[request.len() - 2 * self.after.len()..];
        keys.iter().zip(&self.after).any(|(own, &id)| own == key && view.stream().log.has_after(id))
    }
}

/// The ID after which to read.
fn resolve(text: &[u8], log: Option<&Log>) -> Result<Id> {
    match text {
        b"$" => Ok(log.map_or(Id::ZERO, Log::last_id)),
        b"+" => Ok(log.and_then(Log::last).and_then(|last| last.id.previous()).unwrap_or_default()),
        b">" => Err(CommandError::new(
            "ERR The > ID can be specified only when calling XREADGROUP using the GROUP <group> \
             <consumer> option.",
        )),
        _ => parse_id(text),
    }
}

pub fn xread(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    let ReadOptions { count, block, keys, ids, .. } = ReadOptions::parse(args, false, cx.now())?;
    let mut after = Ids::new();
    for (key, id) in keys.iter().zip(ids) {
        let stream = if cx.may_serve_from(key) { find(cx, key, Lookup::READ)? } else { None };
        after.push(resolve(id, stream.map(|stream| &stream.log))?);
    }
    let (start, mut streams) = (reply.len(), StreamsReply::begin(reply));
    for (key, &id) in keys.iter().zip(&after) {
        if reply.overflowed() {
            refuse_if_hopeless(cx, reply.wanted_len() - start)?;
        }
        if cx.may_serve_from(key)
            && let Some(Stream { log, .. }) = find(cx, key, Lookup::READ)?
            && log.has_after(id)
        {
            streams.add(key, reply, |reply| {
                reply_entries(log.after(id).take(count), reply);
                Ok(true)
            })?;
        }
    }
    if streams.finish(reply) {
        return Ok(());
    }
    let is_blocked = block.is_some_and(|timeout| {
        // `$` and `+` keep the meaning that they have now.
        let words = args.request()[..args.request().len() - ids.len()].iter();
        let ids = after.iter().map(|id| id.text().to_vec());
        let request = words.map(|word| word.to_vec()).chain(ids).collect();
        cx.block_until(NewEntry { after }, request, keys, timeout, reply)
    });
    if !is_blocked {
        reply.null_array();
    }
    Ok(())
}
