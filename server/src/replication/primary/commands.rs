//! What replicas send, and `WAIT`.

use std::sync::atomic::Ordering::Relaxed;

use ebbcache_engine::dispatch::Categories;

use super::feed::Feed;
use super::follower::{Follower, Stage};
use super::waits::Goal;
use crate::commands::prelude::*;
use crate::replication::replica::role::{hold_to_serve, take_over};

fn replconf(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    let (pairs, []) = args.rest().as_chunks() else { return Err(CommandError::SYNTAX) };
    let mut handshake = cx.host::<Client>().handshake.lock();
    for &[option, value] in pairs {
        // These belong on a link, and never have a reply.
        if option.eq_ignore_ascii_case(b"ack") || option.eq_ignore_ascii_case(b"getack") {
            return Ok(());
        }
        handshake.get_or_insert_default().set(option, value)?;
    }
    reply.ok();
    Ok(())
}

/// `link` takes the connection over once its replies are written. Without a feed, it is a backup.
fn hand_over(cx: &mut Context, acknowledges: bool, feed: Option<(Feed, Stage)>) {
    let client = cx.host::<Client>();
    let server = client.server;
    if let Some(feed) = feed {
        let handshake = client.handshake.lock().as_deref().cloned().unwrap_or_default();
        let follower = Follower::new(server.clients.share(client), handshake, acknowledges, feed);
        server.replication.primary.attach(follower);
    }
    client.set(ClientFlags::CLOSING | ClientFlags::REPLICA, true);
    cx.end_batch();
}

fn start_copy(client: &Client) -> (Feed, Stage) {
    let primary = &client.server.replication.primary;
    primary.counts.full_copies.fetch_add(1, Relaxed);
    tracing::info!("the replica at {} needs a full copy", client.address());
    (primary.start_feed(), Stage::AwaitingCopy)
}

fn sync(cx: &mut Context, _: Args, _: &mut Reply) -> Result {
    let client = cx.host::<Client>();
    let _term = hold_to_serve(client.server)?;
    let is_backup = client.handshake.lock().as_ref().is_some_and(|it| it.wants_file_only);
    hand_over(cx, false, (!is_backup).then(|| start_copy(client)));
    Ok(())
}

fn psync(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let (client, id, wanted) = (cx.host::<Client>(), args.bytes()?, args.integer()?);
    if args.eat("failover") {
        take_over(client.server, id)?;
    }
    let _term = hold_to_serve(client.server)?;
    let (lineage, primary) =
        (&client.server.replication.lineage, &client.server.replication.primary);
    // It names the first byte that it lacks, counting from 1.
    let reached = u64::try_from(wanted).ok().and_then(|wanted| wanted.checked_sub(1));
    let Some(feed) = reached.and_then(|offset| primary.resume(id, offset)) else {
        primary.counts.resumptions_refused.fetch_add((id != b"?").into(), Relaxed);
        hand_over(cx, true, Some(start_copy(client)));
        return Ok(());
    };
    primary.counts.resumptions.fetch_add(1, Relaxed);
    tracing::info!("the replica at {} goes on from offset {}", client.address(), feed.next());
    hand_over(cx, true, Some((feed, Stage::Online)));
    match client.handshake.lock().as_ref().is_some_and(|it| it.follows_new_id) {
        true => reply.simple(format!("CONTINUE {}", lineage.history().id)),
        false => reply.simple("CONTINUE"),
    }
    Ok(())
}

fn wait(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let replication = &cx.host::<Client>().server.replication;
    if replication.lineage.is_replica() {
        return Err(CommandError::new(
            "ERR WAIT cannot be used with replica instances. Please also note that since Redis 4.0 \
             if a replica is configured to be writable (which is not the default) writes to \
             replicas are just local and are not propagated.",
        ));
    }
    let (primary, replicas) = (&replication.primary, args.integer()?.try_into().unwrap_or(0));
    let timeout = parse_timeout(cx, &mut args)?;
    primary.wait(cx, &args, (Goal::Applied { replicas }, timeout), reply);
    Ok(())
}

const OPERATORS: Flags = Flags::ADMIN.union(Flags::NOSCRIPT);
const SYNCS: Flags = OPERATORS.union(Flags::NO_ASYNC_LOADING).union(Flags::NO_MULTI);

pub const FAMILY: Family = Family {
    group: Group::Server,
    commands: &[
        Command::new("psync", psync).arity(AtLeast(3)).flags(SYNCS).doc(
            "replicationid offset",
            "Sends a replica the changes from an offset on, after a snapshot if it needs one.",
        ),
        Command::new("sync", sync)
            .flags(SYNCS)
            .doc("", "Sends a snapshot, and then every change unless REPLCONF said rdb-only."),
        Command::new("replconf", replconf)
            .arity(AtLeast(1))
            .flags(OPERATORS.union(ANY_TIME).union(Flags::ALLOW_BUSY))
            .doc("[option value [option value ...]]", "Takes what a replica says about itself."),
        Command::new("wait", wait)
            .arity(Exactly(3))
            .flags(Flags::BLOCKING)
            .in_categories(Categories::CONNECTION)
            .doc("numreplicas timeout", "Waits until so many replicas have this client's writes."),
    ],
};
