//! `MONITOR` and `SLOWLOG`.

pub mod latency;
pub mod pause;

use ebbcache_engine::dispatch::Origin;

use super::SlowCommand;
use crate::commands::prelude::*;

const ENTRIES_SHOWN_BY_DEFAULT: usize = 10;

fn monitor(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
    if cx.origin() != Origin::Client {
        return Err(CommandError::new("ERR MONITOR isn't allowed for DENY BLOCKING client"));
    }
    let client = cx.host::<Client>();
    // Redis does not answer a second request.
    if !client.is(ClientFlags::MONITOR) {
        client.server.oversight.monitors.add(client);
        reply.ok();
    }
    Ok(())
}

fn write_entry(id: u64, entry: &SlowCommand, reply: &mut Reply) {
    reply.array(6);
    reply.integer(id as i64);
    reply.integer(entry.unix_seconds as i64);
    reply.integer(entry.duration.as_micros() as i64);
    reply.array(entry.words.len());
    entry.words.iter().for_each(|word| reply.bulk(word));
    reply.bulk(&entry.address);
    reply.bulk(&entry.client_name);
}

fn slowlog_get(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let invalid = CommandError::new("ERR count should be greater than or equal to -1");
    let count = match args.len() {
        0 => ENTRIES_SHOWN_BY_DEFAULT,
        1 => args.integer_or(-1..=i64::MAX, invalid)?.try_into().unwrap_or(usize::MAX),
        _ => return Err(args.subcommand_error()),
    };
    let slowlog = cx.host::<Client>().server.oversight.slowlog.lock();
    let entries = slowlog.entries().take(count);
    reply.array(entries.len());
    entries.for_each(|(id, entry)| write_entry(id, entry, reply));
    Ok(())
}

fn slowlog_len(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
    reply.count(cx.host::<Client>().server.oversight.slowlog.lock().entries().len());
    Ok(())
}

fn slowlog_reset(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
    cx.host::<Client>().server.oversight.slowlog.lock().clear();
    reply.ok();
    Ok(())
}

const SLOWLOG: Flags = ANY_TIME.union(Flags::ADMIN);

pub const FAMILY: Family = Family {
    group: Group::Server,
    commands: &[
        Command::new("monitor", monitor)
            .flags(OPERATOR)
            .doc("", "Streams a line for each command that the server runs."),
        Command::parent("slowlog").doc("", "Reads and clears the log of slow commands."),
        Command::new("slowlog|get", slowlog_get)
            .arity(AtLeast(2))
            .flags(SLOWLOG)
            .doc("[count]", "Gives the newest entries: 10 by default, all for -1."),
        Command::new("slowlog|len", slowlog_len)
            .arity(Exactly(2))
            .flags(SLOWLOG)
            .doc("", "Counts the entries."),
        Command::new("slowlog|reset", slowlog_reset)
            .arity(Exactly(2))
            .flags(SLOWLOG)
            .doc("", "Empties the log."),
    ],
};
