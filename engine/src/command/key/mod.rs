//! Commands on keys of any type.

pub mod expiry;
pub mod inspect;
#[cfg(test)]
mod tests;

use ebbcache_protocol::glob;

use super::common::{ScanOptions, parse_cursor, reply_scan};
use super::database::parse_database;
use super::prelude::*;

const SAME_KEY: CommandError = CommandError::new("ERR source and destination objects are the same");

const USUAL_NAME_MAX: usize = 256;

/// `UNLINK` too: large values are always freed in the background.
fn del(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    reply.count(args.rest().iter().filter(|key| cx.remove(key)).count());
    Ok(())
}

fn count_existing(cx: &mut Context, args: Args, lookup: Lookup) -> usize {
    args.rest().iter().filter(|key| cx.entry(key, lookup).is_some()).count()
}

fn exists(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    reply.count(count_existing(cx, args, Lookup::COUNT));
    Ok(())
}

fn touch(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    // Even for a client that asked for `NO-TOUCH`.
    cx.touches = true;
    reply.count(count_existing(cx, args, Lookup::READ));
    Ok(())
}

fn type_of(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let entry = cx.entry(args.bytes()?, Lookup::COUNT);
    reply.simple(entry.map_or("none", |entry| entry.kind().name()));
    Ok(())
}

/// Says whether the key got its new name.
fn rename_key(cx: &mut Context, mut args: Args, replace: bool) -> Result<bool> {
    let (from, to) = (args.bytes()?, args.bytes()?);
    cx.entry(from, Lookup::STAMP).ok_or(CommandError::NO_SUCH_KEY)?;
    if from == to || (!replace && cx.entry(to, Lookup::STAMP).is_some()) {
        return Ok(false);
    }
    // Redis lets this through when memory is full, so only a long name needs room.
    if to.len() > from.len().max(USUAL_NAME_MAX) {
        cx.reserve_at_once(to.len() - from.len())?;
    }
    let taken = cx.take(from).ok_or(CommandError::NO_SUCH_KEY)?;
    cx.put(to, taken, |db| {
        db.announce(Event::generic("rename_from"), from);
        db.announce(Event::generic("rename_to"), to);
    });
    Ok(true)
}

fn rename(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    rename_key(cx, args, true)?;
    reply.ok();
    Ok(())
}

fn renamenx(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    reply.integer(rename_key(cx, args, false)?.into());
    Ok(())
}

fn exists_in(cx: &mut Context, database: usize, key: &[u8]) -> bool {
    cx.within(database, |db| db.entry(key, Lookup::STAMP).is_some())
}

fn move_key(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    cx.forbid_in_cluster("MOVE")?;
    let (key, source, target) = (args.bytes()?, cx.selected(), parse_database(cx, &mut args)?);
    if source == target {
        return Err(SAME_KEY);
    }
    let movable = cx.entry(key, Lookup::STAMP).is_some() && !exists_in(cx, target, key);
    if movable && let Some(taken) = cx.take(key) {
        cx.within(target, |db| {
            db.put(key, taken, |db| {
                db.within(source, |db| db.announce(Event::generic("move_from"), key));
                db.announce(Event::generic("move_to"), key);
            });
        });
    }
    reply.integer(movable.into());
    Ok(())
}

fn copy(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let (from, to) = (args.bytes()?, args.bytes()?);
    let (mut target, mut replace) = (cx.selected(), false);
    while let Some(word) = args.keyword() {
        match &*word {
            b"db" => target = parse_database(cx, &mut args)?,
            b"replace" => replace = true,
            _ => return Err(CommandError::SYNTAX),
        }
    }
    if from == to && target == cx.selected() {
        return Err(SAME_KEY);
    }
    let bytes = cx.entry(from, Lookup::READ).map(|entry| entry.bytes());
    let bytes = bytes.filter(|_| replace || !exists_in(cx, target, to));
    if let Some(bytes) = bytes {
        cx.reserve(bytes + to.len())?;
        let copy = cx.duplicate(from).ok_or(CommandError::NO_SUCH_KEY)?;
        cx.within(target, |db| db.put(to, copy, |db| db.announce(Event::generic("copy_to"), to)));
    }
    reply.integer(bytes.is_some().into());
    Ok(())
}

fn randomkey(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
    cx.await_sweep()?;
    reply.optional_bulk(cx.random_key().as_deref());
    Ok(())
}

fn keys(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let (pattern, array, mut count) = (args.pattern()?, reply.defer(), 0);
    cx.scan(0, usize::MAX, |entry| {
        if pattern == b"*" || glob::matches(pattern, entry.key()) {
            reply.bulk(entry.key());
            count += 1;
        }
    });
    reply.close_array(array, count);
    Ok(())
}

fn scan(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let (cursor, mut kind) = (parse_cursor(args.bytes()?)?, None);
    let options = ScanOptions::parse(args, |word, args| match &**word {
        b"type" => args.bytes().map(|name| kind = Some(name)),
        _ => ScanOptions::unknown(word, args),
    })?;
    reply_scan(reply, |reply| {
        let mut count = 0;
        let next = cx.scan(cursor, options.count, |entry| {
            let has_kind = |kind: &[u8]| kind.eq_ignore_ascii_case(entry.kind().name().as_ref());
            if kind.is_none_or(has_kind) && options.matches(entry.key()) {
                reply.bulk(entry.key());
                count += 1;
            }
        });
        (count, next)
    });
    Ok(())
}

pub const FAMILY: Family = Family {
    group: Group::Generic,
    commands: &[
        Command::write("del", del)
            .arity(AtLeast(2))
            .keys(Keys::ALL, Access::DROP)
            .doc("key [key ...]", "Deletes keys."),
        Command::write("unlink", del)
            .arity(AtLeast(2))
            .fast()
            .keys(Keys::ALL, Access::DROP)
            .doc("key [key ...]", "Deletes keys, as DEL does."),
        Command::read("exists", exists)
            .arity(AtLeast(2))
            .fast()
            .keys(Keys::ALL, Access::INSPECT)
            .doc("key [key ...]", "Counts how many of the keys exist."),
        Command::read("touch", touch)
            .arity(AtLeast(2))
            .fast()
            .keys(Keys::ALL, Access::INSPECT)
            .doc("key [key ...]", "Marks keys as used, and counts those that exist."),
        Command::read("type", type_of)
            .arity(Exactly(2))
            .fast()
            .key(Access::INSPECT)
            .doc("key", "Names the type of a key's value."),
        Command::write("rename", rename)
            .arity(Exactly(3))
            .key(Access::POP)
            .keys(Keys::SECOND, Access::OVERWRITE)
            .doc("key newkey", "Gives a key another name, replacing any key of that name."),
        Command::write("renamenx", renamenx)
            .arity(Exactly(3))
            .fast()
            .key(Access::POP)
            .keys(Keys::SECOND, Access::CREATE)
            .doc("key newkey", "Gives a key another name, if that name is free."),
        Command::write("move", move_key)
            .arity(Exactly(3))
            .fast()
            .key(Access::READ_AND_CHANGE)
            .doc("key db", "Moves a key to another database, if its name is free there."),
        Command::grow("copy", copy)
            .arity(AtLeast(3))
            .key(Access::READ)
            .keys(Keys::SECOND, Access::OVERWRITE)
            .doc(
                "source destination [DB destination-db] [REPLACE]",
                "Copies a key's value and deadline to another key.",
            ),
        Command::read("randomkey", randomkey)
            .locking(Locking::All)
            .doc("", "Names a key chosen at random."),
        Command::read("keys", keys)
            .arity(Exactly(2))
            .flags(Flags::DANGEROUS)
            .locking(Locking::All)
            .doc("pattern", "Lists all the keys that match a pattern."),
        Command::read("scan", scan).arity(AtLeast(2)).locking(Locking::All).doc(
            "cursor [MATCH pattern] [COUNT count] [TYPE type]",
            "Lists the keys a few at a time.",
        ),
    ],
};
