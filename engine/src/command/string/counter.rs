//! Strings as numbers: `INCR` and its kin.

use ebbcache_protocol::number::{LongDouble, parse_i64};

use crate::command::prelude::*;
use crate::value::string::ByteString;

pub const INCRBY: Event = Event::string("incrby");
pub const INCRBYFLOAT: Event = Event::string("incrbyfloat");

#[inline]
fn add(cx: &mut Context, key: &[u8], increment: i64, reply: &mut Reply) -> Result {
    cx.upsert::<ByteString, _>(key, INCRBY, |string, existed| {
        let old = if existed { parse_i64(string.view().bytes()) } else { Some(0) };
        let old = old.ok_or(CommandError::NOT_AN_INTEGER)?;
        let new = old.checked_add(increment).ok_or(CommandError::OVERFLOW)?;
        string.assign(itoa::Buffer::new().format(new).as_bytes());
        reply.integer(new);
        Ok(())
    })
}

pub fn incr(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    add(cx, args.bytes()?, 1, reply)
}

pub fn decr(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    add(cx, args.bytes()?, -1, reply)
}

pub fn incrby(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    add(cx, args.bytes()?, args.integer()?, reply)
}

pub fn decrby(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let (key, increment) = (args.bytes()?, args.integer()?.checked_neg());
    add(cx, key, increment.ok_or(CommandError::new("ERR decrement would overflow"))?, reply)
}

pub fn incrbyfloat(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let (key, increment) = (args.bytes()?, LongDouble::parse(args.bytes()?));
    cx.upsert::<ByteString, _>(key, INCRBYFLOAT, |string, existed| {
        let old =
            if existed { LongDouble::parse(string.view().bytes()) } else { Some(LongDouble::ZERO) };
        let (old, increment) = old.zip(increment).ok_or(CommandError::NOT_A_FLOAT)?;
        let not_finite = CommandError::new("ERR increment would produce NaN or Infinity");
        let new = old.checked_add(increment).ok_or(not_finite)?.to_text();
        string.assign(new.as_ref());
        reply.bulk(new);
        Ok(())
    })
}
