//! Reviews the cluster with the rest of the server at hand.

use ebbcache_engine::keyspace::Detour;
use ebbcache_engine::slots::Slot;

use super::state::{Cluster, Condition};
use crate::client::{Client, ClientFlags};
use crate::server::Server;

/// Follows anything that a node's facts or routes depend on. It does nothing outside a cluster.
pub fn review(server: &Server) {
    let Some(cluster) = &server.cluster else { return };
    let aftermath = cluster.review(|| Condition {
        is_replica: server.replication.lineage.is_replica(),
        is_ready: server.replication.following.is_ready() && !server.snapshots.is_loading(),
    });
    if aftermath.has_stopped_serving {
        // Another node may now take writes that this one never hears of.
        server.messaging.tracking.invalidate_all();
    }
    if aftermath.has_new_routes {
        resume_clients(server);
    }
}

/// Has every request that waits be routed again.
pub(super) fn resume_clients(server: &Server) {
    server.clients.resume_postponed();
}

/// Has `resume_clients` wake the client, unless the slot is no longer paused.
pub fn await_slot(cluster: &Cluster, client: &Client, slot: Slot) -> bool {
    // Marked first, so that the end of the pause is either seen here or sees the mark.
    client.set(ClientFlags::POSTPONED, true);
    let waits = matches!(cluster.ownership().detour(slot, 0), Some(Detour::Wait));
    if !waits {
        client.set(ClientFlags::POSTPONED, false);
    }
    waits
}

/// Whether the replicas, and the append-only file, have the log up to `offset`.
pub(super) fn is_safe(server: &Server, offset: u64) -> bool {
    server.journal.holds(offset)
        && server.replication.primary.replicas().iter().all(|replica| replica.has_applied(offset))
}

/// The end of the log, which the replicas are asked to confirm.
pub(super) fn ask_for_safety(server: &Server) -> u64 {
    let offset = server.engine.keyspace.log().end().offset;
    server.replication.primary.request_acks();
    offset
}
