//! A `CONFIG SET` that changes the node list. It holds every shard, so that no other command sees
//! the change half made.

use std::sync::Arc;

use ebbcache_engine::dispatch::Origin;

use super::settings::{NODES, shapes_layout};
use crate::commands::prelude::*;
use crate::messaging::{Topic, with_encoder};
use crate::server::Server;
use crate::settings::ChangeError;

/// Whether a `CONFIG SET` may change the layout, and so needs the wide token.
pub fn is_requested(cx: &Context, request: &[&[u8]]) -> bool {
    cx.keyspace().is_clustered()
        && request.iter().skip(2).step_by(2).any(|name| shapes_layout(name))
}

pub fn run(cx: &mut Context, changes: &[(&[u8], &[u8])]) -> Result {
    if cx.origin() != Origin::Client {
        // The commands queued behind it were routed by the old list.
        let reason = "the list cannot be changed inside a transaction".into();
        return Err(refusal(ChangeError::Refused { name: NODES.into(), reason }));
    }
    let server = cx.host::<Client>().server;
    // The token keeps this from going out of date.
    let wanted = server.settings().with_changes(changes).map_err(refusal)?;
    let layout = wanted.cluster.layout.ok_or(CommandError::NO_CLUSTER)?;
    let apply = || server.change_settings(|now| now.with_changes(changes)).map_err(refusal);
    let old = super::commands::layout(cx)?;
    if layout == old {
        return apply();
    }
    cx.prepare_for_layout(&layout)?;
    server.snapshots.outdate()?;
    apply()?;
    let kept = layout.own_slots().filter(|&slot| cx.keyspace().serves(slot)).count();
    let (lost, gained) = (old.own_slots().count() - kept, layout.own_slots().count() - kept);
    cx.adopt_layout(Arc::clone(&layout));
    end_lost_subscriptions(server);
    let nodes = layout.nodes().len();
    tracing::info!("the cluster has {nodes} nodes; this one lost {lost} slots, gained {gained}");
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
