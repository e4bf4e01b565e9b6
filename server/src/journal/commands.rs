//! `BGREWRITEAOF` and `WAITAOF`.

use ebbcache_engine::dispatch::{Categories, Origin};

use crate::commands::prelude::*;
use crate::replication::primary::Goal;

pub(super) const IS_OFF: CommandError = CommandError::new(
    "ERR WAITAOF cannot be used when numlocal is set but appendonly is disabled.",
);

fn bgrewriteaof(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
    let server = cx.host::<Client>().server;
    let is_put_off = cx.origin() != Origin::Client || server.snapshots.status().job.is_some();
    let mut status = server.journal.status();
    if status.rewriting_since.is_some() {
        return Err(CommandError::new(
            "ERR Background append only file rewriting already in progress",
        ));
    }
    status.is_rewrite_asked = true;
    server.journal.due.notify_one();
    reply.simple(match is_put_off {
        true => "Background append only file rewriting scheduled",
        false => "Background append only file rewriting started",
    });
    Ok(())
}

fn waitaof(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let server = cx.host::<Client>().server;
    let needs_own = args.integer_in(0..=1)? == 1;
    let replicas = args.integer_or(0..=i64::MAX, CommandError::NOT_POSITIVE)? as usize;
    let timeout = parse_timeout(cx, &mut args)?;
    if server.replication.lineage.is_replica() {
        return Err(CommandError::new(
            "ERR WAITAOF cannot be used with replica instances. Please also note that writes to \
             replicas are just local and are not propagated.",
        ));
    }
    if needs_own && !server.journal.status().is_on {
        return Err(IS_OFF);
    }
    if needs_own {
        server.journal.holds(cx.logged_to());
    }
    server.replication.primary.wait(
        cx,
        &args,
        (Goal::Synced { needs_own, replicas }, timeout),
        reply,
    );
    Ok(())
}

pub const FAMILY: Family = Family {
    group: Group::Server,
    commands: &[
        Command::new("bgrewriteaof", bgrewriteaof)
            .flags(Flags::ADMIN.union(Flags::NOSCRIPT).union(Flags::NO_ASYNC_LOADING))
            .doc("", "Starts to rewrite the append-only file from the present keys."),
        Command::new("waitaof", waitaof)
            .arity(Exactly(4))
            .flags(Flags::BLOCKING)
            .in_categories(Categories::CONNECTION)
            .doc(
                "numlocal numreplicas timeout",
                "Waits until this server and so many replicas have synced this client's writes.",
            ),
    ],
};
