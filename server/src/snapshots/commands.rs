//! `SAVE`, `BGSAVE` and `LASTSAVE`.

use ebbcache_engine::dispatch::Origin;

use super::Purpose;
use crate::commands::prelude::*;

const IN_PROGRESS: CommandError = CommandError::new("ERR Background save already in progress");

/// Only its own client waits.
fn save(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    let client = cx.host::<Client>();
    let snapshots = &client.server.snapshots;
    let is_saving = || snapshots.status().saving().is_some() || client.server.is_stopping();
    // It waits out a rewrite of the append-only file.
    let job = snapshots
        .begin_job(Purpose::Save)
        .ok_or_else(|| if is_saving() { IN_PROGRESS } else { CommandError::NotYet })?;
    let waiter = cx.suspend(&args, reply).expect("neither a transaction nor a script may call it");
    client.server.snapshots.save_in_background(job, Some(cx.cut()), move |saved| {
        waiter.answer_with(|reply| if saved { reply.ok() } else { reply.error("ERR") });
    });
    Ok(())
}

fn bgsave(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    args.eat("schedule");
    args.finish()?;
    let server = cx.host::<Client>().server;
    if cx.origin() == Origin::Client
        && let Some(job) = server.snapshots.begin_job(Purpose::Save)
    {
        server.snapshots.save_in_background(job, Some(cx.cut()), |_| {});
        reply.simple("Background saving started");
        return Ok(());
    }
    // A cut here would hold half of a transaction, or the append-only file is being rewritten.
    let mut status = server.snapshots.status();
    if status.saving().is_some() || server.is_stopping() {
        return Err(IN_PROGRESS);
    }
    status.is_scheduled = true;
    reply.simple("Background saving scheduled");
    Ok(())
}

fn lastsave(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
    reply.count(cx.host::<Client>().server.snapshots.status().saved_at as usize);
    Ok(())
}

const SAVES: Flags = Flags::ADMIN.union(Flags::NOSCRIPT).union(Flags::NO_ASYNC_LOADING);

pub const FAMILY: Family = Family {
    group: Group::Server,
    commands: &[
        Command::new("save", save)
            .flags(SAVES.union(Flags::NO_MULTI))
            .locking(Locking::All)
            .doc("", "Takes a snapshot, and replies once it is on the disk."),
        Command::new("bgsave", bgsave)
            .arity(AtLeast(1))
            .flags(SAVES)
            .locking(Locking::All)
            .doc("[SCHEDULE]", "Starts to take a snapshot."),
        Command::new("lastsave", lastsave)
            .flags(ANY_TIME.union(Flags::DANGEROUS))
            .in_categories(ebbcache_engine::dispatch::Categories::ADMIN)
            .fast()
            .doc("", "Gives the UNIX time of the last snapshot, or of the start."),
    ],
};
