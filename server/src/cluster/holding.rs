//! A change of the slots that this node holds. It has every lock, so no command sees it half made.

use std::sync::Arc;

use ebbcache_engine::dispatch::Routing;
use ebbcache_engine::slots::Holdings;

use super::review::review;
use super::steward::StewardHost;
use crate::commands::prelude::*;
use crate::messaging::{Topic, with_encoder};
use crate::server::Server;

const FOLLOWS_NODE: CommandError =
    CommandError::new("ERR slots have moved, which only a replica in cluster-nodes can follow");

/// `CLUSTER HOLD`: from the node itself, or from a log of effects.
pub fn hold(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let outside = if cx.session.replays { FOLLOWS_NODE } else { CommandError::NO_CLUSTER };
    let ownership = cx.keyspace().ownership().ok_or(outside)?;
    if cx.session.routing == Routing::Off {
        let (host, mut holdings) =
            (cx.host::<StewardHost>(), Holdings::clone(&ownership.holdings()));
        host.edit.borrow().iter().for_each(|edit| edit(&mut holdings));
        change(cx, host.server, holdings)?;
    } else if cx.session.replays {
        let holdings = str::from_utf8(args.bytes()?).ok().and_then(Holdings::parse);
        change(cx, cx.host::<Client>().server, holdings.ok_or(CommandError::SYNTAX)?)?;
    } else {
        return Err(CommandError::new("ERR slots follow cluster-nodes, and cannot be set"));
    }
    reply.ok();
    Ok(())
}

pub fn change(cx: &mut Context, server: &Server, holdings: Holdings) -> Result {
    let old = cx.keyspace().ownership().ok_or(CommandError::NO_CLUSTER)?.holdings();
    let loses = !(&old.held - &holdings.held).is_empty();
    cx.prepare_to_hold(&holdings)?;
    if loses {
        server.snapshots.outdate()?;
    }
    cx.hold(holdings);
    if loses {
        end_lost_subscriptions(server);
    }
    review(server);
    Ok(())
}

/// Tells each subscriber as if it had left, on which cluster clients subscribe at the new owner.
fn end_lost_subscriptions(server: &Server) {
    let subscribers = server.clients.iter().filter(|client| client.is(ClientFlags::SUBSCRIBED));
    for client in subscribers.map(|client| Arc::clone(&client)).collect::<Vec<_>>() {
        let channels = client.subscriptions.names(Topic::ShardChannel);
        for channel in channels.iter().filter(|it| !server.engine.keyspace.serves_key(it)) {
            server.messaging.channels.unsubscribe(&client, Topic::ShardChannel, channel);
            with_encoder(|push| {
                push.push(3);
                push.bulk("sunsubscribe");
                push.bulk(channel);
                push.count(client.subscriptions.count(Topic::ShardChannel));
                client.post(push.as_bytes());
            });
        }
    }
}
