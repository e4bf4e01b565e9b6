//! `XGROUP`: makes, moves and removes groups and their consumers.

use super::access::{CONSUMER_CREATED, edit, edit_group, find};
use super::arguments::{no_group, parse_id, parse_position};
use super::effects::{record_position, record_with_ids};
use crate::command::prelude::*;
use crate::value::stream::{Group, Id, Log, Stream};

const NO_STREAM: CommandError = CommandError::new(
    "ERR The XGROUP subcommand requires the key to exist. Note that for CREATE you may want to \
     use the MKSTREAM option to create an empty stream automatically.",
);
const CREATED: Event = Event::stream("xgroup-create");

#[derive(Default)]
struct Options {
    may_create: bool,
    entries_read: Option<u64>,
    /// A primary's count is taken as it is, so a count that was lowered is recorded as lowered.
    replays: bool,
}

impl Options {
    fn parse(mut args: Args, allows_creation: bool, cx: &Context) -> Result<Self> {
        // Redis passes on `XGROUP CREATE` as it came, so that count is yet to be lowered.
        let replays = cx.session.replays && !allows_creation;
        let mut options = Self { replays, ..Self::default() };
        while let Some(word) = args.keyword() {
            match &*word {
                b"mkstream" if allows_creation => options.may_create = true,
                b"entriesread" if !args.is_empty() => match args.integer()? {
                    read @ -1.. => options.entries_read = read.try_into().ok(),
                    _ => {
                        let negative = "ERR value for ENTRIESREAD must be positive or -1";
                        return Err(CommandError::new(negative));
                    }
                },
                _ => return Err(args.subcommand_error()),
            }
        }
        Ok(options)
    }

    fn entries_read_of(&self, log: &Log) -> Option<u64> {
        self.entries_read.map(|read| if self.replays { read } else { read.min(log.added) })
    }
}

/// The log of a stream that has the group.
fn log_with<'c>(cx: &'c mut Context, key: &[u8], group: &[u8]) -> Result<&'c Log> {
    let stream = find(cx, key, Lookup::STAMP)?.ok_or(NO_STREAM)?;
    stream.groups().get(group).map(|_| &stream.log).ok_or_else(|| no_group(key, group))
}

pub fn create(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let (key, name, id) = (args.bytes()?, args.bytes()?, args.bytes()?);
    let options = Options::parse(args, true, cx)?;
    let last = find(cx, key, Lookup::STAMP)?.map(|stream| stream.log.last_id());
    if last.is_none() && !options.may_create {
        return Err(NO_STREAM);
    }
    if args.len() > 3 {
        return Err(args.subcommand_error());
    }
    let id = if id == b"$" { last.unwrap_or(Id::ZERO) } else { parse_id(id)? };
    let read = cx.upsert::<Stream, _>(key, CREATED, |editor, _| {
        let stream = editor.stream();
        let read = options.entries_read_of(&stream.log);
        let taken = CommandError::new("BUSYGROUP Consumer Group name already exists");
        stream.add_group(Group::new(name, id, read)).then_some(read).ok_or(taken)
    })?;
    if last.is_some() {
        cx.note_quiet_change(key, Some(CREATED));
    }
    if read != options.entries_read {
        record_with_ids(cx, &[b"XGROUP", b"CREATE", key, name], &[id], &[b"MKSTREAM"]);
        record_position(cx, &[b"XGROUP", b"SETID", key, name], id, read);
    }
    reply.ok();
    Ok(())
}

pub fn setid(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let (key, name, id) = (args.bytes()?, args.bytes()?, args.bytes()?);
    let options = Options::parse(args, false, cx)?;
    let last = log_with(cx, key, name)?.last_id();
    if args.len() > 2 {
        return Err(args.subcommand_error());
    }
    let id = if id == b"$" { last } else { parse_position(id, 0)? };
    let read = edit_group(cx, key, name, |group, log| {
        (group.last_delivered, group.entries_read) = (id, options.entries_read_of(log));
        group.entries_read
    });
    cx.note_quiet_change(key, Some(Event::stream("xgroup-setid")));
    if read != options.entries_read {
        record_position(cx, &[b"XGROUP", b"SETID", key, name], id, read);
    }
    cx.wake_waiters(key);
    reply.ok();
    Ok(())
}

pub fn destroy(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let (key, name) = (args.bytes()?, args.bytes()?);
    find(cx, key, Lookup::STAMP)?.ok_or(NO_STREAM)?;
    let removed = edit(cx, key, |stream| stream.remove_group(name));
    reply.count(removed.is_some().into());
    if let Some((bytes, group)) = removed {
        cx.free(Box::new(group), bytes);
        cx.note_quiet_change(key, Some(Event::stream("xgroup-destroy")));
        cx.wake_waiters(key);
    }
    Ok(())
}

pub fn createconsumer(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let (key, name, consumer, now) = (args.bytes()?, args.bytes()?, args.bytes()?, cx.now());
    log_with(cx, key, name)?;
    let is_new = edit_group(cx, key, name, |group, _| group.add_consumer(consumer, now)).is_some();
    if is_new {
        cx.note_quiet_change(key, Some(CONSUMER_CREATED));
    }
    reply.count(is_new.into());
    Ok(())
}

pub fn delconsumer(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let (key, name, consumer) = (args.bytes()?, args.bytes()?, args.bytes()?);
    log_with(cx, key, name)?;
    let pending = edit_group(cx, key, name, |group, _| group.remove_consumer(consumer));
    if pending.is_some() {
        cx.note_quiet_change(key, Some(Event::stream("xgroup-delconsumer")));
    }
    reply.count(pending.unwrap_or(0));
    Ok(())
}
