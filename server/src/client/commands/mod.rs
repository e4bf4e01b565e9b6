//! `CLIENT`: what a connection says of itself, and what an operator does to others.

pub mod connection;
mod kill;
mod list;

use ebbcache_engine::dispatch::Replies;

use self::connection::{checked_name, is_plain_word};
use crate::commands::prelude::*;

fn id(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
    reply.integer(cx.host::<Client>().id as i64);
    Ok(())
}

fn setname(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let name = checked_name(args.bytes()?)?;
    cx.host::<Client>().relabel(|labels| labels.name = name.to_vec());
    reply.ok();
    Ok(())
}

fn getname(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
    let labels = cx.host::<Client>().labels.lock();
    reply.optional_bulk(Some(&labels.name[..]).filter(|name| !name.is_empty()));
    Ok(())
}

fn setinfo(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let (attribute, value) = (args.keyword().ok_or(CommandError::SYNTAX)?, args.bytes()?);
    cx.host::<Client>().relabel(|labels| {
        let label = match &*attribute {
            b"lib-name" => &mut labels.library,
            b"lib-ver" => &mut labels.library_version,
            _ => {
                return Err(CommandError::quoting(
                    "ERR Unrecognized option '",
                    attribute.original,
                    "'",
                ));
            }
        };
        if !is_plain_word(value) {
            let after = " cannot contain spaces, newlines or special characters.";
            return Err(CommandError::quoting("ERR ", attribute.original, after));
        }
        *label = value.to_vec();
        reply.ok();
        Ok(())
    })
}

fn getdb(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
    reply.count(cx.selected());
    Ok(())
}

fn reply_mode(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    cx.session.replies = match &*args.keyword().ok_or(CommandError::SYNTAX)? {
        b"on" => Replies::On,
        b"skip" if cx.session.replies != Replies::Off => Replies::Skip(2),
        b"skip" | b"off" => Replies::Off,
        _ => return Err(CommandError::SYNTAX),
    };
    reply.ok();
    Ok(())
}

fn on_or_off(mut args: Args) -> Result<bool> {
    match args.keyword().as_deref() {
        Some(b"on") => Ok(true),
        Some(b"off") => Ok(false),
        _ => Err(CommandError::SYNTAX),
    }
}

fn no_evict(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    cx.host::<Client>().set(ClientFlags::NO_EVICT, on_or_off(args)?);
    reply.ok();
    Ok(())
}

fn no_touch(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    cx.session.no_touch = on_or_off(args)?;
    reply.ok();
    Ok(())
}

fn unblock(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let with_error = match args.rest() {
        [_] => false,
        [_, reason] if reason.eq_ignore_ascii_case(b"timeout") => false,
        [_, reason] if reason.eq_ignore_ascii_case(b"error") => true,
        [_, _] => {
            return Err(CommandError::new("ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR"));
        }
        _ => return Err(args.subcommand_error()),
    };
    let target = cx.host::<Client>().server.clients.find(args.integer()?);
    let unblocked = target.and_then(|target| target.waiter.lock().clone()).is_some_and(|waiter| {
        if with_error {
            waiter.answer_with(|reply| {
                const UNBLOCKED: &str = "UNBLOCKED client unblocked via CLIENT UNBLOCK";
                cx.fail_waiter(&waiter, &CommandError::new(UNBLOCKED), reply);
            })
        } else {
            cx.host::<Client>().server.replication.primary.cut_wait_short(&waiter)
                || waiter.time_out()
        }
    });
    reply.integer(unblocked.into());
    Ok(())
}

pub const FAMILY: Family = Family {
    group: Group::Connection,
    commands: &[
        Command::parent("client").doc("", "Inspects and manages connections."),
        Command::new("client|id", id)
            .arity(Exactly(2))
            .flags(OWN)
            .doc("", "Gives the connection's id."),
        Command::new("client|setname", setname)
            .arity(Exactly(3))
            .flags(OWN)
            .doc("connection-name", "Names the connection."),
        Command::new("client|getname", getname)
            .arity(Exactly(2))
            .flags(OWN)
            .doc("", "Gives the connection's name."),
        Command::new("client|setinfo", setinfo)
            .arity(Exactly(4))
            .flags(OWN)
            .doc("<LIB-NAME libname | LIB-VER libver>", "Records the client library in use."),
        Command::new("client|getdb", getdb)
            .arity(Exactly(2))
            .flags(OWN)
            .doc("", "Gives the number of the selected database."),
        Command::new("client|reply", reply_mode)
            .arity(Exactly(3))
            .flags(OWN)
            .doc("<ON | OFF | SKIP>", "Turns replies on or off, or skips the next."),
        Command::new("client|no-evict", no_evict)
            .arity(Exactly(3))
            .flags(OPERATOR)
            .doc("<ON | OFF>", "Marks the connection as one not to be closed to save memory."),
        Command::new("client|no-touch", no_touch)
            .arity(Exactly(3))
            .flags(OWN)
            .doc("<ON | OFF>", "Stops the connection's commands from marking keys as used."),
        Command::new("client|info", list::info)
            .arity(Exactly(2))
            .flags(OWN)
            .doc("", "Describes this connection."),
        Command::new("client|list", list::list).arity(AtLeast(2)).flags(OPERATOR).doc(
            "[TYPE <NORMAL | MASTER | REPLICA | PUBSUB>] [ID client-id [client-id ...]]",
            "Describes the open connections.",
        ),
        Command::new("client|kill", kill::kill).arity(AtLeast(3)).flags(OPERATOR).doc(
            "[address] [ID client-id] [TYPE <NORMAL | MASTER | REPLICA | PUBSUB>] [USER username] \
             [ADDR address] [LADDR address] [SKIPME <YES | NO>] [MAXAGE seconds]",
            "Closes the connections that match.",
        ),
        // Taking every shard lets the writes under way finish before it answers.
        Command::new("client|unblock", unblock)
            .arity(AtLeast(3))
            .flags(OPERATOR)
            .doc("client-id [TIMEOUT | ERROR]", "Ends another connection's blocking command."),
    ],
};
