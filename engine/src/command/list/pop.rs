//! The commands that take elements off an end of a list, at once or when one arrives.

use std::time::Duration;

use smallvec::SmallVec;

use super::push_event;
use crate::command::common::{MultiPop, parse_timeout};
use crate::command::prelude::*;
use crate::dispatch::{Wait, reply_within};
use crate::value::Kind;
use crate::value::list::{End, List};

fn parse_end(args: &mut Args) -> Result<End> {
    match args.keyword().as_deref() {
        Some(b"left") => Ok(End::Front),
        Some(b"right") => Ok(End::Back),
        _ => Err(CommandError::SYNTAX),
    }
}

fn pop_event(end: End) -> Event {
    Event::list(if end == End::Front { "lpop" } else { "rpop" })
}

/// Pops one element, or with a `count` an array of them. False if the key does not exist.
#[inline]
fn pop_into(
    cx: &mut Context,
    key: &[u8],
    end: End,
    count: Option<usize>,
    reply: &mut Reply,
) -> Result<bool> {
    let reply_limit = cx.reply_limit();
    let popped = cx.update::<List, _>(key, pop_event(end), |list| {
        let len = count.map_or(1, |count| count.min(list.view().len()));
        if count.is_some() {
            reply.array(len);
        }
        if len > 0 {
            let elements = list.view().walk(end).take(len);
            reply_within(reply_limit, reply, |reply| elements.for_each(|it| it.reply(reply)))?;
            list.trim(end, len);
        }
        Ok(())
    })?;
    Ok(popped.is_some())
}

#[inline]
fn pop(cx: &mut Context, mut args: Args, reply: &mut Reply, end: End) -> Result {
    let key = args.bytes()?;
    let count = match args.len() {
        0 => None,
        1 => Some(args.count()?),
        _ => return Err(CommandError::wrong_arity(pop_event(end).name)),
    };
    match (pop_into(cx, key, end, count, reply)?, count) {
        (true, _) => {}
        (false, Some(_)) => reply.null_array(),
        (false, None) => reply.null(),
    }
    Ok(())
}

pub fn lpop(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    pop(cx, args, reply, End::Front)
}

pub fn rpop(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    pop(cx, args, reply, End::Back)
}

/// Pops from the first of `keys` that exists, and names it. False if none does.
fn pop_first(
    cx: &mut Context,
    keys: &[&[u8]],
    end: End,
    count: Option<usize>,
    reply: &mut Reply,
) -> Result<bool> {
    let Some(key) = cx.first_present::<List>(keys)? else { return Ok(false) };
    reply.array(2);
    reply.bulk(key);
    pop_into(cx, key, end, count, reply)?;
    let (name, mut digits) = (pop_event(end).name.as_bytes(), itoa::Buffer::new());
    match count {
        Some(count) => cx.record(&[name, key, digits.format(count).as_bytes()]),
        None => cx.record(&[name, key]),
    }
    Ok(true)
}

fn wait_for<'a>(keys: &'a [&'a [u8]], timeout: Option<Duration>) -> Wait<'a> {
    Wait { keys, kind: Kind::List, timeout, moves: false }
}

fn blocking_pop(cx: &mut Context, mut args: Args, reply: &mut Reply, end: End) -> Result {
    let keys = args.take(args.len() - 1)?;
    let wait = wait_for(keys, parse_timeout(args.bytes()?, cx.now())?);
    if !(pop_first(cx, keys, end, None, reply)? || cx.block(&args, wait, reply)) {
        reply.null_array();
    }
    Ok(())
}

pub fn blpop(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    blocking_pop(cx, args, reply, End::Front)
}

pub fn brpop(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    blocking_pop(cx, args, reply, End::Back)
}

pub fn lmpop(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    let MultiPop { keys, side, count } = MultiPop::parse(args, parse_end)?;
    if !pop_first(cx, keys, side, Some(count), reply)? {
        reply.null_array();
    }
    Ok(())
}

pub fn blmpop(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let timeout = args.bytes()?;
    let MultiPop { keys, side, count } = MultiPop::parse(args, parse_end)?;
    let wait = wait_for(keys, parse_timeout(timeout, cx.now())?);
    if !(pop_first(cx, keys, side, Some(count), reply)? || cx.block(&args, wait, reply)) {
        reply.null_array();
    }
    Ok(())
}

/// `LMOVE` and `BLMOVE`.
pub fn lmove(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let (keys, from, to) = (args.take(2)?, parse_end(&mut args)?, parse_end(&mut args)?);
    move_or_wait(cx, args, reply, keys, (from, to))
}

/// `RPOPLPUSH` and `BRPOPLPUSH`.
pub fn rpoplpush(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let keys = args.take(2)?;
    move_or_wait(cx, args, reply, keys, (End::Back, End::Front))
}

/// `args` has the timeout left, if the command blocks.
fn move_or_wait(
    cx: &mut Context,
    mut args: Args,
    reply: &mut Reply,
    keys: &[&[u8]],
    (from, to): (End, End),
) -> Result {
    let timeout = args.optional().map(|timeout| parse_timeout(timeout, cx.now())).transpose()?;
    let (source, destination) = (keys[0], keys[1]);
    let element = cx.peek::<List>(source)?.and_then(|list| list.walk(from).next());
    let Some(element) = element.map(|it| SmallVec::<[u8; 256]>::from_slice(&it.text())) else {
        let wait = timeout.map(|timeout| Wait { moves: true, ..wait_for(&keys[..1], timeout) });
        if !wait.is_some_and(|wait| cx.block(&args, wait, reply)) {
            reply.null();
        }
        return Ok(());
    };
    reply_within(cx.reply_limit(), reply, |reply| reply.bulk(&element))?;
    // Pushing first leaves the source alone if the destination is no list, and keeps a list that
    // is both from being deleted in between.
    cx.upsert::<List, _>(destination, push_event(to), |list, _| {
        list.push(to, &element);
        Ok(())
    })?;
    cx.counts_changes = false;
    let popped = cx.update::<List, _>(source, pop_event(from), |list| {
        list.trim(from, 1);
        Ok(())
    });
    cx.counts_changes = true;
    let side = |end| if end == End::Front { &b"LEFT"[..] } else { b"RIGHT" };
    cx.record(&[b"LMOVE", source, destination, side(from), side(to)]);
    popped.map(drop)
}
