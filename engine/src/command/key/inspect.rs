//! `OBJECT` and `MEMORY USAGE`: facts about a key, learnt without using it.

use crate::command::prelude::*;
use crate::keyspace::Entry;

/// Has `describe` reply about the key, if it exists.
fn object(
    cx: &mut Context,
    mut args: Args,
    reply: &mut Reply,
    describe: impl FnOnce(Entry, &mut Reply),
) -> Result {
    match cx.entry(args.bytes()?, Lookup::COUNT | Lookup::UNANNOUNCED) {
        Some(entry) => describe(entry, reply),
        None => reply.null(),
    }
    Ok(())
}

fn encoding(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    object(cx, args, reply, |entry, reply| reply.bulk(entry.value().encoding()))
}

fn freq(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    let (now, config) = (cx.now(), *cx.config());
    object(cx, args, reply, |entry, reply| {
        reply.integer(entry.usage().frequency(now, &config).into());
    })
}

fn idletime(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    let now = cx.now();
    object(cx, args, reply, |entry, reply| reply.integer(entry.usage().idle_ms(now) as i64 / 1000))
}

fn refcount(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    object(cx, args, reply, |_, reply| reply.integer(1))
}

/// Every value knows its size, so there is nothing to sample.
fn memory_usage(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let key = args.bytes()?;
    while args.eat("samples") {
        if args.integer()? < 0 {
            return Err(CommandError::SYNTAX);
        }
    }
    args.finish()?;
    match cx.entry(key, Lookup::empty()) {
        Some(entry) => reply.count(entry.bytes()),
        None => reply.null(),
    }
    Ok(())
}

const fn of_one_key(command: Command) -> Command {
    command.arity(Exactly(3)).keys(Keys::SECOND, Access::INSPECT)
}

pub const OBJECT: Family = Family {
    group: Group::Generic,
    commands: &[
        Command::parent("object").doc("", "Tells how a key is stored and used."),
        of_one_key(Command::read("object|encoding", encoding))
            .doc("key", "Names the form in which a value is stored."),
        of_one_key(Command::read("object|freq", freq))
            .doc("key", "Gives a key's logarithmic count of uses, under any policy."),
        of_one_key(Command::read("object|idletime", idletime))
            .doc("key", "Gives the seconds since a key was last used, under any policy."),
        of_one_key(Command::read("object|refcount", refcount))
            .doc("key", "Gives the number of keys that share a value, which is always 1."),
    ],
};

pub const MEMORY: Family = Family {
    group: Group::Server,
    commands: &[
        Command::parent("memory").doc("", "Tells how memory is used."),
        of_one_key(Command::read("memory|usage", memory_usage))
            .arity(AtLeast(3))
            .doc("key [SAMPLES count]", "Gives the bytes that a key and its value take."),
    ],
};
