//! `SHUTDOWN` and `TIME`.

use std::sync::atomic::Ordering::Relaxed;

use super::prelude::*;
use crate::state::BUSY;

fn shutdown(cx: &mut Context, mut args: Args, _: &mut Reply) -> Result {
    let (mut save, mut abort, words) = (false, false, args.len());
    let mut no_save = false;
    while let Some(word) = args.keyword() {
        match &*word {
            b"save" => save = true,
            b"nosave" => no_save = true,
            b"abort" => abort = true,
            b"now" | b"force" => {}
            _ => return Err(CommandError::SYNTAX),
        }
    }
    if (abort && words > 1) || (save && no_save) {
        return Err(CommandError::SYNTAX);
    }
    if abort {
        return Err(CommandError::new("ERR No shutdown in progress."));
    }
    if save {
        return Err(CommandError::new("ERR SHUTDOWN SAVE is refused: ebbcache has no snapshots"));
    }
    let client = cx.host::<Client>();
    if !no_save && client.server.busy_scripts.load(Relaxed) > 0 {
        return Err(BUSY);
    }
    client.set(ClientFlags::CLOSING, true);
    client.server.stop();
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
                "Finishes the replies under way and stops the server.",
            ),
        Command::new("time", time)
            .flags(ANY_TIME)
            .fast()
            .doc("", "Gives the server's UNIX time in seconds and microseconds."),
    ],
};
