//! `XINFO`: describes a stream, its groups and their consumers.

use super::access::find;
use super::arguments::{count_or_all, no_group};
use super::range::reply_entries;
use crate::command::prelude::*;
use crate::value::stream::{Consumer, Group, Id, Log, Pending, Stream};

const DEFAULT_COUNT: usize = 10;

/// Writes a field's name, and gives the reply for its value.
fn field<'r>(reply: &'r mut Reply, name: &str) -> &'r mut Reply {
    reply.bulk(name);
    reply
}

fn optional_integer(value: Option<i64>, reply: &mut Reply) {
    match value {
        Some(value) => reply.integer(value),
        None => reply.null(),
    }
}

fn require<'c>(cx: &'c mut Context, key: &[u8]) -> Result<&'c Stream> {
    find(cx, key, Lookup::READ)?.ok_or(CommandError::NO_SUCH_KEY)
}

pub fn consumers(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let (key, name, now) = (args.bytes()?, args.bytes()?, cx.now());
    let group = require(cx, key)?.groups().get(name).ok_or_else(|| no_group(key, name))?;
    let since = |time: u64| now.saturating_sub(time) as i64;
    reply.array(group.consumer_count());
    for consumer in group.consumers() {
        reply.map(4);
        field(reply, "name").bulk(&*consumer.name);
        field(reply, "pending").count(consumer.pending.len());
        field(reply, "idle").integer(since(consumer.seen_at));
        field(reply, "inactive").integer(consumer.active_at.map_or(-1, since));
    }
    Ok(())
}

/// Three fields.
fn describe_progress(group: &Group, log: &Log, reply: &mut Reply) {
    group.last_delivered.reply(field(reply, "last-delivered-id"));
    optional_integer(group.entries_read.map(|read| read as i64), field(reply, "entries-read"));
    optional_integer(group.lag(log), field(reply, "lag"));
}

pub fn groups(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let stream = require(cx, args.bytes()?)?;
    reply.array(stream.groups().len());
    for group in stream.groups().iter() {
        reply.map(6);
        field(reply, "name").bulk(group.name());
        field(reply, "consumers").count(group.consumer_count());
        field(reply, "pending").count(group.pending().len());
        describe_progress(group, &stream.log, reply);
    }
    Ok(())
}

/// Thirteen fields.
fn describe_stream(Stream { log, producers, .. }: &Stream, now: u64, reply: &mut Reply) {
    field(reply, "length").count(log.len());
    field(reply, "radix-tree-keys").count(log.chunks().len());
    field(reply, "radix-tree-nodes").count(log.chunks().len() + 1);
    log.last_id().reply(field(reply, "last-generated-id"));
    log.max_deleted.reply(field(reply, "max-deleted-entry-id"));
    field(reply, "entries-added").integer(log.added as i64);
    log.first_id().reply(field(reply, "recorded-first-entry-id"));
    field(reply, "idmp-duration").integer(producers.retention().seconds.into());
    field(reply, "idmp-maxsize").integer(producers.retention().messages.into());
    let remembered = || producers.all().iter().map(|it| producers.messages(it, now).count());
    field(reply, "pids-tracked").count(remembered().filter(|&count| count > 0).count());
    field(reply, "iids-tracked").count(remembered().sum());
    field(reply, "iids-added").integer(producers.added as i64);
    field(reply, "iids-duplicates").integer(producers.duplicates as i64);
}

fn describe_pending(pending: &Pending, owner: Option<&[u8]>, reply: &mut Reply) {
    reply.array(3 + usize::from(owner.is_some()));
    pending.id.reply(reply);
    owner.into_iter().for_each(|name| reply.bulk(name));
    reply.integer(pending.delivered_at as i64);
    reply.integer(pending.deliveries as i64);
}

fn describe_consumer(consumer: &Consumer, group: &Group, most: usize, reply: &mut Reply) {
    reply.map(5);
    field(reply, "name").bulk(&*consumer.name);
    field(reply, "seen-time").integer(consumer.seen_at as i64);
    field(reply, "active-time").integer(consumer.active_at.map_or(-1, |at| at as i64));
    field(reply, "pel-count").count(consumer.pending.len());
    field(reply, "pending").array(consumer.pending.len().min(most));
    let pending = group.pending_of(consumer.owner, Id::ZERO).take(most);
    pending.for_each(|pending| describe_pending(pending, None, reply));
}

fn describe_group(group: &Group, log: &Log, most: usize, reply: &mut Reply) {
    reply.map(8);
    field(reply, "name").bulk(group.name());
    describe_progress(group, log, reply);
    field(reply, "pel-count").count(group.pending().len());
    field(reply, "nacked-count").count(group.released_count());
    field(reply, "pending").array(group.pending().len().min(most));
    for pending in group.pending().iter().take(most) {
        describe_pending(pending, Some(group.owner_name(pending)), reply);
    }
    field(reply, "consumers").array(group.consumer_count());
    group.consumers().for_each(|consumer| describe_consumer(consumer, group, most, reply));
}

/// How many of each thing to list, for `FULL`.
fn parse_full(mut args: Args) -> Result<Option<usize>> {
    match args.len() {
        0 => Ok(None),
        1 if args.eat("full") => Ok(Some(DEFAULT_COUNT)),
        3 if args.eat("full") && args.eat("count") => {
            Ok(Some(args.integer().map(|n| if n < 0 { DEFAULT_COUNT } else { count_or_all(n) })?))
        }
        _ => Err(args.subcommand_error()),
    }
}

pub fn stream(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let now = cx.now();
    let stream = require(cx, args.bytes()?)?;
    let (log, full) = (&stream.log, parse_full(args)?);
    reply.map(if full.is_some() { 15 } else { 16 });
    describe_stream(stream, now, reply);
    if let Some(most) = full {
        reply_entries(log.starting_at(Id::ZERO).take(most), field(reply, "entries"));
        field(reply, "groups").array(stream.groups().len());
        stream.groups().iter().for_each(|group| describe_group(group, log, most, reply));
        return Ok(());
    }
    field(reply, "groups").count(stream.groups().len());
    for (name, entry) in [("first-entry", log.first()), ("last-entry", log.last())] {
        match entry {
            Some(entry) => entry.reply(field(reply, name)),
            None => field(reply, name).null(),
        }
    }
    Ok(())
}
