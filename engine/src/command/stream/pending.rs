//! The commands that list, acknowledge and release a group's pending entries.

use super::access::{Growth, edit_group, find_group, require_group};
use super::arguments::{parse_end, parse_ids, parse_start};
use crate::command::prelude::*;
use crate::value::stream::{DELIVERIES_MAX, Group, Id, Pending};

pub fn xack(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let (key, name) = (args.bytes()?, args.bytes()?);
    let mut acknowledged = 0;
    if find_group(cx, key, name, Lookup::READ)?.is_some() {
        let ids = parse_ids(args.rest())?;
        acknowledged = edit_group(cx, key, name, |group, _| {
            ids.iter().filter(|&&id| group.acknowledge(id)).count()
        });
    }
    if acknowledged > 0 {
        cx.note_quiet_change(key, None);
    }
    reply.count(acknowledged);
    Ok(())
}

struct Release<'a> {
    /// Gives an entry's new count of deliveries.
    mode: fn(u64) -> u64,
    deliveries: Option<u64>,
    is_forced: bool,
    ids: &'a [&'a [u8]],
}

impl<'a> Release<'a> {
    fn parse(mut args: Args<'a>) -> Result<Self> {
        let mode: fn(u64) -> u64 = match args.keyword().as_deref() {
            Some(b"silent") => |count| count.saturating_sub(1),
            Some(b"fail") => |count| count,
            Some(b"fatal") => |_| DELIVERIES_MAX,
            _ => return Err(CommandError::new("ERR mode must be SILENT, FAIL, or FATAL")),
        };
        let mut release = Self { mode, deliveries: None, is_forced: false, ids: &[] };
        while let Some(word) = args.keyword() {
            match (&*word, args.len()) {
                (b"ids", 1..) => {
                    let not_positive = CommandError::new("ERR numids must be a positive integer");
                    let count = args.integer_or(1..=i64::MAX, not_positive)? as usize;
                    let too_few = CommandError::new("ERR number of IDs doesn't match numids");
                    release.ids = args.take(count).or(Err(too_few))?;
                }
                (b"force", _) => release.is_forced = true,
                (b"retrycount", 1..) => {
                    let negative = CommandError::new("ERR Invalid RETRYCOUNT value, must be >= 0");
                    release.deliveries = Some(args.integer()?.try_into().or(Err(negative))?);
                }
                _ => {
                    let unknown = "ERR Unrecognized XNACK option '";
                    return Err(CommandError::quoting(unknown, word.original, "'"));
                }
            }
        }
        let no_ids = CommandError::new("ERR syntax error, expected IDS keyword");
        if release.ids.is_empty() { Err(no_ids) } else { Ok(release) }
    }
}

pub fn xnack(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let (key, name) = (args.bytes()?, args.bytes()?);
    let group = require_group(cx, key, name, Lookup::STAMP)?;
    let Release { mode, deliveries, is_forced, ids } = Release::parse(args)?;
    let ids = parse_ids(ids)?;
    Growth::of(group, None, if is_forced { ids.len() } else { 0 }).reserve_all(cx)?;
    let released = edit_group(cx, key, name, |group, log| {
        let release = |&id: &Id| {
            let had = group.pending().get(&id).map(|pending| pending.deliveries);
            let had = had.or_else(|| (is_forced && log.get(id).is_some()).then_some(0))?;
            group.release(id, deliveries.unwrap_or(mode(had)));
            Some(())
        };
        ids.iter().filter_map(release).count()
    });
    if released > 0 {
        cx.note_quiet_change(key, None);
        cx.wake_waiters(key);
    }
    reply.count(released);
    Ok(())
}

fn summarize(group: &Group, reply: &mut Reply) {
    reply.array(4);
    reply.count(group.pending().len());
    let (Some(first), Some(last)) = (group.pending().first(), group.pending().last()) else {
        reply.null();
        reply.null();
        return reply.null_array();
    };
    first.id.reply(reply);
    last.id.reply(reply);
    let busy = || group.consumers().filter(|consumer| !consumer.pending.is_empty());
    reply.array(busy().count());
    for consumer in busy() {
        reply.array(2);
        reply.bulk(&*consumer.name);
        reply.bulk_integer(consumer.pending.len() as i64);
    }
}

pub fn xpending(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let (key, name, now) = (args.bytes()?, args.bytes()?, cx.now());
    match args.len() {
        0 => return require_group(cx, key, name, Lookup::READ).map(|it| summarize(it, reply)),
        3..=6 => {}
        _ => return Err(CommandError::SYNTAX),
    }
    let idle_ms = if args.eat("idle") { args.integer()?.max(0) as u64 } else { 0 };
    let (interval, count) = (args.take(2)?, args.integer()?.max(0) as usize);
    let (start, end) = (parse_start(interval[0])?, parse_end(interval[1])?);
    let group = require_group(cx, key, name, Lookup::READ)?;
    let candidates: &mut dyn Iterator<Item = &Pending> = match args.optional() {
        None => &mut group.pending().starting_at(&start),
        Some(consumer) => {
            &mut group.owner_named(consumer).into_iter().flat_map(|it| group.pending_of(it, start))
        }
    };
    let wanted = candidates.take_while(|it| it.id <= end).filter(|it| it.is_idle_for(idle_ms, now));
    let array = reply.defer();
    let describe = |pending: &Pending| {
        reply.array(4);
        pending.id.reply(reply);
        reply.bulk(group.owner_name(pending));
        reply.integer(pending.owner.map_or(-1, |_| pending.idle_ms(now) as i64));
        reply.integer(pending.deliveries as i64);
    };
    let listed = wanted.take(count).map(describe).count();
    reply.close_array(array, listed);
    Ok(())
}
