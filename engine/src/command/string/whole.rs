//! Reads, writes and deletes whole strings.

use super::options::{Comparison, Expiry, SetOptions, digest_of};
use crate::command::deadline::TimeForm;
use crate::command::prelude::*;
use crate::dispatch::{Keyword, reply_within};
use crate::stats::Count;
use crate::value::View;
use crate::value::string::ByteString;

const SET: Event = Event::string("set");

#[inline(always)]
fn reply_value(value: Option<View<ByteString>>, reply: &mut Reply) {
    match value {
        Some(value) => value.reply(reply),
        None => reply.null(),
    }
}

pub fn get(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    reply_value(cx.get(args.bytes()?)?, reply);
    Ok(())
}

pub fn mget(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    const FRAMING_BYTES: usize = "$2147483648\r\n\r\n".len();
    reply.array(args.len());
    for key in args.rest() {
        if reply.overflowed() {
            // Only its length is of use now, and expanding compressed values for that takes long.
            reply.count_dropped(cx.string_len(key, Lookup::READ).unwrap_or(0) + FRAMING_BYTES);
        } else {
            reply_value(cx.get(key).unwrap_or(None), reply);
        }
    }
    Ok(())
}

pub fn digest(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let digest = cx.get_string(args.bytes()?)?.map(digest_of);
    reply.optional_bulk(digest.as_ref().map(|digest| &digest[..]));
    Ok(())
}

/// `GET`, for a command that goes on to change the key.
fn get_first(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    reply_within(cx.reply_limit(), reply, |reply| get(cx, args, reply))?
}

pub fn getdel(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    get_first(cx, args, reply)?;
    cx.remove(args.bytes()?);
    Ok(())
}

pub fn getex(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let (key, mut expiry, now) = (args.bytes()?, Expiry::default(), cx.now());
    while let Some(option) = args.keyword() {
        expiry.take(&option, b"persist", &mut args)?;
    }
    let reply_limit = cx.reply_limit();
    let Some(entry) = cx.entry(key, Lookup::READ) else {
        reply.null();
        return Ok(());
    };
    let value = entry.value().typed::<ByteString>()?;
    let (ttl, current) = (expiry.resolve(Ttl::Keep, now, "getex")?, entry.deadline());
    reply_within(reply_limit, reply, |reply| value.reply(reply))?;
    change_deadline(cx, key, current, ttl);
    Ok(())
}

/// Applies `ttl` to a key whose deadline is `current`.
pub fn change_deadline(cx: &mut Context, key: &[u8], current: Option<u64>, ttl: Ttl) {
    match ttl {
        Ttl::Until(deadline) => cx.set_deadline(key, Some(deadline)),
        Ttl::Clear if current.is_some() => cx.set_deadline(key, None),
        Ttl::Clear | Ttl::Keep => {}
    }
}

pub fn delex(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    let (key, allowed) = match *args.rest() {
        [key] => (key, true),
        [key, condition, operand] => (key, may_delete(cx, key, condition, operand)?),
        _ => return Err(CommandError::wrong_arity("delex")),
    };
    reply.integer((allowed && cx.remove(key)).into());
    Ok(())
}

pub fn delifeq(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let (key, expected) = (args.bytes()?, args.bytes()?);
    let value = cx.entry(key, Lookup::STAMP).map(|it| it.value().typed::<ByteString>());
    let is_equal = value.transpose()?.is_some_and(|value| value.bytes() == expected);
    reply.integer((is_equal && cx.remove(key)).into());
    Ok(())
}

fn may_delete(cx: &mut Context, key: &[u8], condition: &[u8], operand: &[u8]) -> Result<bool> {
    let not_a_string =
        CommandError::new("ERR Key should be of string type if conditions are specified");
    let Some(value) = cx.get_string(key).or(Err(not_a_string))? else { return Ok(false) };
    let invalid = CommandError::new("ERR Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE");
    Comparison::named(&Keyword::new(condition)).ok_or(invalid)?.holds(value, operand)
}

/// Stands in for a write whose deadline has passed: the value expires without being stored.
pub fn expire_unwritten(cx: &mut Context, key: &[u8]) {
    cx.remove(key);
    cx.stats().count(Count::ExpiredKeys, 1);
}

#[inline]
fn store(cx: &mut Context, key: &[u8], value: &[u8], ttl: Ttl) {
    if matches!(ttl, Ttl::Until(deadline) if deadline <= cx.expiry_time()) {
        return expire_unwritten(cx, key);
    }
    let value = cx.string_of(value);
    cx.set(key, value, ttl, SET);
    if let Ttl::Until(_) = ttl {
        cx.announce(Event::EXPIRE, key);
    }
}

pub fn set(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let (key, value, options) = (args.bytes()?, args.bytes()?, SetOptions::parse(args)?);
    let ttl = options.expiry.resolve(Ttl::Clear, cx.now(), "set")?;
    if options.get {
        let (reply_limit, old) = (cx.reply_limit(), cx.get(key)?);
        reply_within(reply_limit, reply, |reply| reply_value(old, reply))?;
    }
    let allowed = options.allow(cx, key)?;
    if allowed {
        store(cx, key, value, ttl);
    }
    match (options.get, allowed) {
        (true, _) => {}
        (false, true) => reply.ok(),
        (false, false) => reply.null(),
    }
    Ok(())
}

pub fn getset(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    get_first(cx, args, reply)?;
    store(cx, args.bytes()?, args.bytes()?, Ttl::Clear);
    Ok(())
}

fn set_expiring(cx: &mut Context, mut args: Args, form: TimeForm, command: &str) -> Result {
    let (key, deadline) = (args.bytes()?, form.parse_positive(args.bytes()?, cx.now(), command)?);
    store(cx, key, args.bytes()?, Ttl::Until(deadline));
    Ok(())
}

pub fn setex(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    set_expiring(cx, args, TimeForm::Seconds, "setex").map(|()| reply.ok())
}

pub fn psetex(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    set_expiring(cx, args, TimeForm::Milliseconds, "psetex").map(|()| reply.ok())
}

type Pair<'a> = [&'a [u8]; 2];

fn pairs<'a>(args: Args<'a>, command: &str) -> Result<&'a [Pair<'a>]> {
    match args.rest().as_chunks() {
        (pairs, []) => Ok(pairs),
        _ => Err(CommandError::wrong_arity(command)),
    }
}

/// Stores all the pairs, or none if one key's existence is not as `must_exist` asks.
fn store_all(cx: &mut Context, pairs: &[Pair], must_exist: Option<bool>, ttl: Ttl) -> bool {
    if let Some(must_exist) = must_exist
        && pairs.iter().any(|[key, _]| cx.entry(key, Lookup::STAMP).is_some() != must_exist)
    {
        return false;
    }
    for [key, value] in pairs {
        if let Ttl::Until(_) = ttl {
            // Unlike `SET`, Redis's `MSETEX` announces the deadline first, and keeps a past one.
            let value = cx.string_of(value);
            cx.set(key, value, ttl, Event::EXPIRE);
            cx.announce(SET, key);
        } else {
            store(cx, key, value, ttl);
        }
    }
    true
}

pub fn mset(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    store_all(cx, pairs(args, "mset")?, None, Ttl::Clear);
    reply.ok();
    Ok(())
}

/// `SETNX` too, whose arity allows one pair.
pub fn msetnx(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    reply.integer(store_all(cx, pairs(args, "msetnx")?, Some(false), Ttl::Clear).into());
    Ok(())
}

pub fn msetex(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let invalid = CommandError::new("ERR invalid numkeys value");
    let count = args.integer_or(1..=i32::MAX.into(), invalid)? as usize;
    let too_few = CommandError::new("ERR wrong number of key-value pairs");
    let (pairs, _) = args.take(2 * count).or(Err(too_few))?.as_chunks();
    let options = SetOptions::parse(args)?;
    if options.get || options.comparison.is_some() {
        return Err(CommandError::SYNTAX);
    }
    let ttl = options.expiry.resolve(Ttl::Clear, cx.now(), "msetex")?;
    reply.integer(store_all(cx, pairs, options.must_exist, ttl).into());
    Ok(())
}
