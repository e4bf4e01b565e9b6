//! `MULTI`, `EXEC` and `WATCH`. The dispatcher does the queueing and the locking.

use super::prelude::*;

fn multi(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
    if cx.in_transaction() {
        return Err(CommandError::new("ERR MULTI calls can not be nested"));
    }
    cx.begin_transaction();
    reply.ok();
    Ok(())
}

fn exec(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
    cx.run_transaction(reply)
}

fn discard(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
    if !cx.in_transaction() {
        return Err(CommandError::new("ERR DISCARD without MULTI"));
    }
    cx.end_transaction();
    reply.ok();
    Ok(())
}

fn watch(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    if cx.in_transaction() {
        return Err(CommandError::new("ERR WATCH inside MULTI is not allowed"));
    }
    args.rest().iter().for_each(|key| cx.watch(key));
    reply.ok();
    Ok(())
}

fn unwatch(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
    cx.unwatch();
    reply.ok();
    Ok(())
}

const ANY_TIME: Flags = Flags::NOSCRIPT.union(Flags::LOADING).union(Flags::STALE);
const CONTROL: Flags = ANY_TIME.union(Flags::FAST).union(Flags::ALLOW_BUSY);

pub const FAMILY: Family = Family {
    group: Group::Transactions,
    commands: &[
        Command::new("multi", multi)
            .flags(CONTROL.union(Flags::UNQUEUED))
            .doc("", "Queues the following commands until EXEC."),
        Command::new("exec", exec)
            .flags(ANY_TIME.union(Flags::SKIP_SLOWLOG).union(Flags::UNQUEUED))
            .locking(Locking::Transaction)
            .doc("", "Runs the queued commands as one, unless a watched key has changed."),
        Command::new("discard", discard)
            .flags(CONTROL.union(Flags::UNQUEUED))
            .doc("", "Drops the queued commands and the watches."),
        Command::new("watch", watch)
            .arity(AtLeast(2))
            .flags(CONTROL.union(Flags::UNQUEUED))
            .keys(Keys::ALL, Access::INSPECT)
            .doc("key [key ...]", "Makes the next EXEC fail if one of the keys changes."),
        Command::new("unwatch", unwatch).flags(CONTROL).doc("", "Stops watching all keys."),
    ],
};
