//! Commands that take the lowest or highest members, at once or after waiting for them.

use std::time::Duration;

use super::output::reply_members;
use crate::command::common::{MultiPop, parse_timeout};
use crate::command::prelude::*;
use crate::dispatch::{Wait, reply_within};
use crate::value::Kind;
use crate::value::sorted_set::Direction::{self, Ascending, Descending};
use crate::value::sorted_set::{Members, SortedSet};

/// Removes up to `count` members after showing them, and their number, to `write`.
/// Says whether the key existed.
#[inline]
fn pop(
    cx: &mut Context,
    key: &[u8],
    direction: Direction,
    count: usize,
    reply: &mut Reply,
    write: impl FnOnce(usize, Members, &mut Reply),
) -> Result<bool> {
    let event = Event::sorted_set(if direction == Ascending { "zpopmin" } else { "zpopmax" });
    let reply_limit = cx.reply_limit();
    let popped = cx.update::<SortedSet, _>(key, event, |set| {
        let ranks = direction.window(0..set.view().len(), 0, count);
        let members = set.view().range(ranks.clone(), direction);
        reply_within(reply_limit, reply, |reply| write(ranks.len(), members, reply))?;
        set.remove_ranks(ranks);
        Ok(())
    })?;
    cx.record(&[event.name.as_bytes(), key, itoa::Buffer::new().format(count).as_bytes()]);
    Ok(popped.is_some())
}

/// Writes members and scores one after another, each pair in an array of its own if `nested`.
#[inline]
fn reply_pairs(members: Members, nested: bool, reply: &mut Reply) {
    for (member, score) in members {
        if nested {
            reply.array(2);
        }
        member.reply(reply);
        reply.double(score);
    }
}

fn pop_from_one(cx: &mut Context, mut args: Args, reply: &mut Reply, side: Direction) -> Result {
    let key = args.bytes()?;
    let count = match args.len() {
        0 => None,
        1 => Some(args.count()?),
        _ => return Err(CommandError::SYNTAX),
    };
    let existed = pop(cx, key, side, count.unwrap_or(1), reply, |len, members, reply| {
        if count.is_some() {
            reply_members(len, members, true, reply);
        } else {
            reply.array(2);
            reply_pairs(members, false, reply);
        }
    })?;
    if !existed {
        reply.array(0);
    }
    Ok(())
}

pub fn zpopmin(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    pop_from_one(cx, args, reply, Ascending)
}

pub fn zpopmax(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    pop_from_one(cx, args, reply, Descending)
}

fn wait(
    cx: &mut Context,
    args: &Args,
    keys: &[&[u8]],
    timeout: Option<Duration>,
    reply: &mut Reply,
) {
    if !cx.block(args, Wait { keys, kind: Kind::SortedSet, timeout, moves: false }, reply) {
        reply.null_array();
    }
}

fn pop_or_wait(cx: &mut Context, mut args: Args, reply: &mut Reply, side: Direction) -> Result {
    let keys = args.take(args.len() - 1)?;
    let timeout = parse_timeout(args.bytes()?, cx.now())?;
    let Some(key) = cx.first_present::<SortedSet>(keys)? else {
        wait(cx, &args, keys, timeout, reply);
        return Ok(());
    };
    reply.array(3);
    reply.bulk(key);
    pop(cx, key, side, 1, reply, |_, members, reply| reply_pairs(members, false, reply)).map(drop)
}

pub fn bzpopmin(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    pop_or_wait(cx, args, reply, Ascending)
}

pub fn bzpopmax(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    pop_or_wait(cx, args, reply, Descending)
}

fn parse_side(args: &mut Args) -> Result<Direction> {
    match args.keyword().as_deref() {
        Some(b"min") => Ok(Ascending),
        Some(b"max") => Ok(Descending),
        _ => Err(CommandError::SYNTAX),
    }
}

/// Says whether any of the keys existed; if none did, it writes nothing.
fn pop_from_first(cx: &mut Context, from: &MultiPop<Direction>, reply: &mut Reply) -> Result<bool> {
    let Some(key) = cx.first_present::<SortedSet>(from.keys)? else { return Ok(false) };
    reply.array(2);
    reply.bulk(key);
    pop(cx, key, from.side, from.count, reply, |len, members, reply| {
        reply.array(len);
        reply_pairs(members, true, reply);
    })
}

pub fn zmpop(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    if !pop_from_first(cx, &MultiPop::parse(args, parse_side)?, reply)? {
        reply.null_array();
    }
    Ok(())
}

pub fn bzmpop(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let timeout = args.bytes()?;
    let from = MultiPop::parse(args, parse_side)?;
    let timeout = parse_timeout(timeout, cx.now())?;
    if !pop_from_first(cx, &from, reply)? {
        wait(cx, &args, from.keys, timeout, reply);
    }
    Ok(())
}
