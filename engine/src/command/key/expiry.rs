//! Sets, reads and removes the deadline of a key.

use crate::command::deadline::{Conditions, TimeForm};
use crate::command::prelude::*;

fn parse_conditions(mut args: Args) -> Result<Conditions> {
    let mut conditions = Conditions::empty();
    while let Some(word) = args.keyword() {
        let unsupported = || CommandError::quoting("ERR Unsupported option ", word.original, "");
        conditions |= Conditions::named(&word).ok_or_else(unsupported)?;
    }
    if conditions.contains(Conditions::NX) && conditions != Conditions::NX {
        Err(CommandError::new(
            "ERR NX and XX, GT or LT options at the same time are not compatible",
        ))
    } else if conditions.contains(Conditions::GT | Conditions::LT) {
        Err(CommandError::new("ERR GT and LT options at the same time are not compatible"))
    } else {
        Ok(conditions)
    }
}

fn set_deadline(
    cx: &mut Context,
    mut args: Args,
    reply: &mut Reply,
    form: TimeForm,
    command: &str,
) -> Result {
    let (key, amount) = (args.bytes()?, args.integer());
    let conditions = parse_conditions(args)?;
    let deadline = form.deadline(amount?, cx.now(), command)?;
    let entry = cx.entry(key, Lookup::STAMP);
    let allowed = entry.is_some_and(|entry| conditions.allow(entry.deadline(), deadline));
    if allowed {
        cx.set_deadline(key, Some(deadline));
    }
    reply.integer(allowed.into());
    Ok(())
}

fn expire(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    set_deadline(cx, args, reply, TimeForm::Seconds, "expire")
}

fn pexpire(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    set_deadline(cx, args, reply, TimeForm::Milliseconds, "pexpire")
}

fn expireat(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    set_deadline(cx, args, reply, TimeForm::UnixSeconds, "expireat")
}

fn pexpireat(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    set_deadline(cx, args, reply, TimeForm::UnixMilliseconds, "pexpireat")
}

fn tell_deadline(cx: &mut Context, mut args: Args, reply: &mut Reply, form: TimeForm) -> Result {
    let (origin, unit) = form.origin_and_unit(cx.now());
    reply.integer(match cx.entry(args.bytes()?, Lookup::COUNT).map(|entry| entry.deadline()) {
        None => -2,
        Some(None) => -1,
        Some(Some(deadline)) => ((deadline.saturating_sub(origin) + unit / 2) / unit) as i64,
    });
    Ok(())
}

fn ttl(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    tell_deadline(cx, args, reply, TimeForm::Seconds)
}

fn pttl(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    tell_deadline(cx, args, reply, TimeForm::Milliseconds)
}

fn expiretime(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    tell_deadline(cx, args, reply, TimeForm::UnixSeconds)
}

fn pexpiretime(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    tell_deadline(cx, args, reply, TimeForm::UnixMilliseconds)
}

fn persist(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let key = args.bytes()?;
    let expires = cx.entry(key, Lookup::STAMP).is_some_and(|entry| entry.deadline().is_some());
    if expires {
        cx.set_deadline(key, None);
    }
    reply.integer(expires.into());
    Ok(())
}

const fn setter(command: Command) -> Command {
    command.arity(AtLeast(3)).fast().key(Access::CHANGE).by_results()
}

const fn getter(command: Command) -> Command {
    command.arity(Exactly(2)).fast().key(Access::READ)
}

pub const FAMILY: Family = Family {
    group: Group::Generic,
    commands: &[
        setter(Command::write("expire", expire))
            .doc("key seconds [NX | XX | GT | LT]", "Makes a key expire after some seconds."),
        setter(Command::write("pexpire", pexpire)).doc(
            "key milliseconds [NX | XX | GT | LT]",
            "Makes a key expire after some milliseconds.",
        ),
        setter(Command::write("expireat", expireat)).doc(
            "key unix-time-seconds [NX | XX | GT | LT]",
            "Makes a key expire at a UNIX time in seconds.",
        ),
        setter(Command::write("pexpireat", pexpireat)).doc(
            "key unix-time-milliseconds [NX | XX | GT | LT]",
            "Makes a key expire at a UNIX time in milliseconds.",
        ),
        getter(Command::read("ttl", ttl)).doc("key", "Gives the seconds that a key has left."),
        getter(Command::read("pttl", pttl))
            .doc("key", "Gives the milliseconds that a key has left."),
        getter(Command::read("expiretime", expiretime))
            .doc("key", "Gives a key's deadline as a UNIX time in seconds."),
        getter(Command::read("pexpiretime", pexpiretime))
            .doc("key", "Gives a key's deadline as a UNIX time in milliseconds."),
        Command::write("persist", persist)
            .arity(Exactly(2))
            .fast()
            .key(Access::CHANGE)
            .doc("key", "Takes a key's deadline away."),
    ],
};
