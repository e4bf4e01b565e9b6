//! The commands that read or change the deadlines of fields.

use super::options::{AccessOptions, ExpireOptions, Verb, Words, only_fields};
use super::{HDEL, HSET, put_pairs, reply_value};
use crate::command::deadline::TimeForm;
use crate::command::prelude::*;
use crate::stats::Count;
use crate::value::hash::{Hash, Slot};
use crate::value::lookahead::BATCH;
use crate::value::{Editor, NEVER};

/// What is replied for each field.
const NO_FIELD: i64 = -2;
const NO_DEADLINE: i64 = -1;
const REFUSED: i64 = 0;
const CHANGED: i64 = 1;
const DELETED: i64 = 2;

fn event_for(deadline: u64, now: u64) -> Event {
    match deadline {
        NEVER => Event::HPERSIST,
        _ if deadline <= now => HDEL,
        _ => Event::HEXPIRE,
    }
}

/// Gives a field that exists a new deadline; one that is not in the future deletes it.
fn retime(hash: &mut Editor<Hash>, slot: Slot, old: u64, deadline: u64, now: u64) -> i64 {
    if deadline <= now {
        hash.remove(slot);
        DELETED
    } else if deadline == NEVER && old == NEVER {
        NO_DEADLINE
    } else {
        hash.set_deadline(slot, deadline);
        CHANGED
    }
}

/// Edits the hash, and counts the fields that this deletes as expired. False if there is no hash.
fn expiring(
    cx: &mut Context,
    key: &[u8],
    deadline: u64,
    edit: impl FnOnce(&mut Editor<Hash>),
) -> Result<bool> {
    let event = event_for(deadline, cx.expiry_time());
    let deleted = cx.update::<Hash, _>(key, event, |hash| {
        let before = hash.view().len();
        edit(hash);
        Ok(before - hash.view().len())
    })?;
    Ok(deleted.map(|deleted| cx.stats().count(Count::ExpiredFields, deleted as u64)).is_some())
}

/// A wrong type outranks a mistake in the arguments.
pub fn unless_wrong_type<T>(cx: &mut Context, key: &[u8], parsed: Result<T>) -> Result<T> {
    parsed.or_else(|error| cx.peek::<Hash>(key).and(Err(error)))
}

fn change_deadlines(
    cx: &mut Context,
    key: &[u8],
    options: ExpireOptions,
    reply: &mut Reply,
) -> Result {
    let (ExpireOptions { deadline, conditions, fields }, now) = (options, cx.expiry_time());
    reply.array(fields.len());
    let exists = expiring(cx, key, deadline, |hash| {
        hash.for_each_member(fields, |hash, name| {
            let (slot, field) = hash.view().find(name);
            reply.integer(match field.map(|field| field.deadline()) {
                None => NO_FIELD,
                Some(old) if !conditions.allow((old != NEVER).then_some(old), deadline) => REFUSED,
                Some(old) => retime(hash, slot, old, deadline, now),
            });
        });
    })?;
    if !exists {
        fields.iter().for_each(|_| reply.integer(NO_FIELD));
    }
    Ok(())
}

pub fn expire(cx: &mut Context, mut args: Args, reply: &mut Reply, form: TimeForm) -> Result {
    let key = args.bytes()?;
    let options = unless_wrong_type(cx, key, ExpireOptions::parse(args, form, cx))?;
    change_deadlines(cx, key, options, reply)
}

pub fn hpersist(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let key = args.bytes()?;
    let fields = unless_wrong_type(cx, key, only_fields(args))?;
    let options = ExpireOptions { deadline: NEVER, conditions: Default::default(), fields };
    change_deadlines(cx, key, options, reply)
}

pub fn time_left(cx: &mut Context, mut args: Args, reply: &mut Reply, form: TimeForm) -> Result {
    let now = cx.now();
    let (origin, unit) = form.origin_and_unit(now);
    let (hash, fields) = (cx.get::<Hash>(args.bytes()?)?.unwrap_or_default(), only_fields(args)?);
    reply.array(fields.len());
    for name in hash.prefetching(fields) {
        reply.integer(match hash.find(name).1.map(|field| field.deadline()) {
            Some(NEVER) => NO_DEADLINE,
            Some(deadline) if deadline > now => (deadline - origin).div_ceil(unit) as i64,
            _ => NO_FIELD,
        });
    }
    Ok(())
}

pub fn hgetex(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let key = args.bytes()?;
    let AccessOptions { deadline, fields, .. } =
        unless_wrong_type(cx, key, AccessOptions::parse(args, Verb::Get, cx))?;
    let (reply_limit, now) = (cx.reply_limit(), cx.expiry_time());
    let mut size_check = Ok(());
    reply.array(fields.len());
    let exists = expiring(cx, key, deadline.unwrap_or(NEVER), |hash| {
        size_check = check_values_fit(hash, fields, reply_limit);
        if size_check.is_err() {
            return;
        }
        hash.for_each_member(fields, |hash, name| {
            let (slot, field) = hash.view().find(name);
            reply_value(field.map(|field| field.value), reply);
            if let (Some(old), Some(deadline)) = (field.map(|field| field.deadline()), deadline) {
                retime(hash, slot, old, deadline, now);
            }
        });
    })?;
    if !exists {
        fields.iter().for_each(|_| reply.null());
    }
    size_check
}

/// A write cannot be taken back once its reply has grown too large, and naming one field many
/// times can make it so. The values are measured first, unless no such reply is possible.
pub(super) fn check_values_fit(hash: &Editor<Hash>, fields: Words, limit: usize) -> Result {
    let hash = hash.view();
    if fields.len().saturating_mul(hash.stored_bytes()) <= limit {
        return Ok(());
    }
    let value_len = |name| hash.get(name).map_or(0, |value| value.text().len());
    let bytes = hash.prefetching(fields).map(value_len).sum();
    if bytes <= limit { Ok(()) } else { Err(CommandError::LongReply(bytes)) }
}

pub fn hsetex(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let key = args.bytes()?;
    let AccessOptions { deadline, must_exist, fields } = AccessOptions::parse(args, Verb::Set, cx)?;
    let (pairs, is_past) =
        (fields.as_chunks().0, deadline.is_some_and(|it| it <= cx.expiry_time()));
    let stored = cx.upsert::<Hash, _>(key, HSET, |hash, _| {
        let view = hash.view();
        let allows = |must_exist| {
            pairs.chunks(BATCH).all(|batch| {
                view.prefetch_members(batch.iter().map(|[name, _]| name));
                batch.iter().all(|[name, _]| view.get(name).is_some() == must_exist)
            })
        };
        if !must_exist.is_none_or(allows) {
            return Ok(false);
        }
        if is_past {
            hash.events = Some(&[HSET, HDEL]);
            pairs.iter().for_each(|[name, _]| hash.set_and_remove(name));
        } else {
            hash.events = deadline.filter(|&it| it != NEVER).and(Some(&[HSET, Event::HEXPIRE]));
            put_pairs(hash, pairs, deadline);
        }
        Ok(true)
    })?;
    if stored && is_past {
        cx.stats().count(Count::ExpiredFields, pairs.len() as u64);
    }
    reply.integer(stored.into());
    Ok(())
}
