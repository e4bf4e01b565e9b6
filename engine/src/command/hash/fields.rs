//! The commands that read and write fields, with no regard to time.

use ebbcache_protocol::number::{LongDouble, parse_i64};

use super::deadlines::check_values_fit;
use super::deadlines::unless_wrong_type;
use super::options::only_fields;
use super::{HDEL, HSET, put_pairs, reply_value};
use crate::command::common::{ScanOptions, parse_cursor, reply_scan};
use crate::command::prelude::*;
use crate::command::random::{Picks, Population};
use crate::value::NEVER;
use crate::value::element::Element;
use crate::value::hash::{Field, Hash, Unexpired};

/// The hash that the first argument names; a missing one reads as empty.
#[inline]
fn read<'a>(cx: &'a mut Context, args: &mut Args) -> Result<Unexpired<'a>> {
    Ok(get(cx, args.bytes()?)?.unwrap_or_default())
}

#[inline]
fn get<'a>(cx: &'a mut Context, key: &[u8]) -> Result<Option<Unexpired<'a>>> {
    let now = cx.expiry_time();
    Ok(cx.get::<Hash>(key)?.map(|hash| Unexpired::new(hash, now)))
}

pub fn hget(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    reply_value(read(cx, &mut args)?.get(args.bytes()?), reply);
    Ok(())
}

pub fn hmget(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let hash = read(cx, &mut args)?;
    reply.array(args.len());
    hash.prefetching(args.rest()).for_each(|name| reply_value(hash.get(name), reply));
    Ok(())
}

pub fn hexists(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    reply.integer(read(cx, &mut args)?.get(args.bytes()?).is_some().into());
    Ok(())
}

pub fn hstrlen(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    reply.count(read(cx, &mut args)?.get(args.bytes()?).map_or(0, |value| value.text().len()));
    Ok(())
}

pub fn hlen(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    reply.count(read(cx, &mut args)?.len());
    Ok(())
}

#[inline]
fn reply_field(field: Field, with_value: bool, reply: &mut Reply) {
    field.name.reply(reply);
    if with_value {
        field.value.reply(reply);
    }
}

pub fn hgetall(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let hash = read(cx, &mut args)?;
    reply.map(hash.len());
    hash.iter().for_each(|field| reply_field(field, true, reply));
    Ok(())
}

pub fn hkeys(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let hash = read(cx, &mut args)?;
    reply.array(hash.len());
    hash.iter().for_each(|field| field.name.reply(reply));
    Ok(())
}

pub fn hvals(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let hash = read(cx, &mut args)?;
    reply.array(hash.len());
    hash.iter().for_each(|field| field.value.reply(reply));
    Ok(())
}

impl<'a> Population for Unexpired<'a> {
    type Item = Field<'a>;

    fn size(self) -> usize {
        self.len()
    }

    fn items(self) -> impl Iterator<Item = Field<'a>> {
        self.iter()
    }

    fn random_place(self, rng: &mut rand::rngs::SmallRng) -> u32 {
        self.random_place(rng)
    }

    fn item_at(self, place: u32) -> Field<'a> {
        self.at(place)
    }
}

pub fn hrandfield(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let (key, picks) = (args.bytes()?, Picks::parse(cx, args, Some("withvalues"))?);
    picks.reply(get(cx, key)?, reply, reply_field)
}

pub fn hscan(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let (key, cursor) = (args.bytes()?, parse_cursor(args.bytes()?)?);
    let Some(hash) = get(cx, key)? else {
        reply_scan(reply, |_| (0, 0));
        return Ok(());
    };
    let mut with_values = true;
    let options = ScanOptions::parse(args, |word, args| {
        with_values = false;
        if &**word == b"novalues" { Ok(()) } else { ScanOptions::unknown(word, args) }
    })?;
    reply_scan(reply, |reply| {
        let mut count = 0;
        let next = hash.scan(cursor, options.count, |field| {
            if options.matches(&field.name.text()) {
                reply_field(field, with_values, reply);
                count += 1 + usize::from(with_values);
            }
        });
        (count, next)
    });
    Ok(())
}

/// Gives the number of new fields.
#[inline]
fn set_fields(cx: &mut Context, mut args: Args, command: &str) -> Result<usize> {
    let (key, (pairs, [])) = (args.bytes()?, args.rest().as_chunks()) else {
        return Err(CommandError::wrong_arity(command));
    };
    cx.upsert::<Hash, _>(key, HSET, |hash, _| Ok(put_pairs(hash, pairs, Some(NEVER))))
}

pub fn hset(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    set_fields(cx, args, "hset").map(|added| reply.count(added))
}

pub fn hmset(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    set_fields(cx, args, "hmset").map(|_| reply.ok())
}

pub fn hsetnx(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let (key, name, value) = (args.bytes()?, args.bytes()?, args.bytes()?);
    cx.upsert::<Hash, _>(key, HSET, |hash, _| {
        let (slot, field) = hash.view().find(name);
        reply.integer(field.is_none().into());
        if field.is_none() {
            hash.put(slot, Element::Bytes(value), None);
        }
        Ok(())
    })
}

pub fn hincrby(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let (key, name, increment) = (args.bytes()?, args.bytes()?, args.integer()?);
    cx.upsert::<Hash, _>(key, Event::hash("hincrby"), |hash, _| {
        let (slot, field) = hash.view().find(name);
        let old = match field.map_or(Element::Integer(0), |field| field.value) {
            Element::Integer(old) => Some(old),
            Element::Bytes(text) => parse_i64(text),
        };
        let old = old.ok_or(CommandError::new("ERR hash value is not an integer"))?;
        let sum = old.checked_add(increment).ok_or(CommandError::OVERFLOW)?;
        hash.put(slot, Element::Integer(sum), None);
        reply.integer(sum);
        Ok(())
    })
}

pub fn hincrbyfloat(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let (key, name) = (args.bytes()?, args.bytes()?);
    let increment = LongDouble::parse(args.bytes()?).ok_or(CommandError::NOT_A_FLOAT)?;
    if increment.is_infinite() {
        return Err(CommandError::new("ERR value is NaN or Infinity"));
    }
    cx.upsert::<Hash, _>(key, Event::hash("hincrbyfloat"), |hash, _| {
        let (slot, field) = hash.view().find(name);
        let old = field.map_or(Some(LongDouble::ZERO), |old| LongDouble::parse(&old.value.text()));
        let old = old.ok_or(CommandError::new("ERR hash value is not a float"))?;
        let not_finite = CommandError::new("ERR increment would produce NaN or Infinity");
        let sum = old.checked_add(increment).ok_or(not_finite)?.to_text();
        hash.put(slot, Element::Bytes(sum.as_ref()), None);
        reply.bulk(sum);
        Ok(())
    })
}

pub fn hdel(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let mut removed = 0;
    cx.update::<Hash, _>(args.bytes()?, HDEL, |hash| {
        hash.for_each_member(args.rest(), |hash, name| {
            removed += usize::from(hash.remove(hash.view().find(name).0));
        });
        Ok(())
    })?;
    reply.count(removed);
    Ok(())
}

pub fn hgetdel(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let key = args.bytes()?;
    let fields = unless_wrong_type(cx, key, only_fields(args))?;
    reply.array(fields.len());
    let reply_limit = cx.reply_limit();
    let found = cx.update::<Hash, _>(key, HDEL, |hash| {
        check_values_fit(hash, fields, reply_limit)?;
        hash.for_each_member(fields, |hash, name| {
            let (slot, field) = hash.view().find(name);
            reply_value(field.map(|field| field.value), reply);
            hash.remove(slot);
        });
        Ok(())
    })?;
    if found.is_none() {
        fields.iter().for_each(|_| reply.null());
    }
    Ok(())
}
