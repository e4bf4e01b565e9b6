//! `SHUTDOWN` and `TIME`.

use super::prelude::*;
use crate::snapshots::settings::{Save, Stop};

fn shutdown(cx: &mut Context, mut args: Args, _: &mut Reply) -> Result {
    if args.len() == 1 && args.eat("abort") {
        return Err(CommandError::new("ERR No shutdown in progress."));
    }
    let mut stop = Stop::default();
    while let Some(word) = args.keyword() {
        if !stop.add(&word) {
            return Err(CommandError::SYNTAX);
        }
    }
    let client = cx.host::<Client>();
    let server = client.server;
    if stop.save != Some(false) && server.scripting.busy.any() {
        return Err(server.scripting.busy.refusal());
    }
    if stop.save == Some(true)
        && !stop.force
        && let Err(error) = server.snapshots.folder.claim()
    {
        tracing::error!("cannot save {}: {error}", server.snapshots.folder.file.display());
        return Err(CommandError::new("ERR Errors trying to SHUTDOWN. Check logs."));
    }
    if stop.save.unwrap_or(server.settings().snapshots.save != Save::Never) {
        // A copy keeps the socket open until the process ends, which tells that the file is there.
        // SAFETY: `dup` takes a number and touches no memory.
        unsafe { libc::dup(client.fd) };
    }
    client.set(ClientFlags::CLOSING, true);
    server.stop(stop);
    cx.end_batch();
    Ok(())
}

fn time(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
    let micros = cx.now_micros() as i64;
    reply.array(2);
    reply.bulk_integer(micros / 1_000_000);
    reply.bulk_integer(micros % 1_000_000);
    Ok(())
}

pub const FAMILY: Family = Family {
    group: Group::Server,
    commands: &[
        Command::new("shutdown", shutdown)
            .arity(AtLeast(1))
            .flags(ANY_TIME.union(Flags::ADMIN).union(Flags::NOSCRIPT))
            .flags(Flags::NO_MULTI.union(Flags::ALLOW_BUSY))
            .doc(
                "[NOSAVE | SAVE] [NOW] [FORCE] [ABORT]",
                "Finishes the replies under way, takes the last snapshot and stops the server.",
            ),
        Command::new("time", time)
            .flags(ANY_TIME)
            .fast()
            .doc("", "Gives the server's UNIX time in seconds and microseconds."),
    ],
};
