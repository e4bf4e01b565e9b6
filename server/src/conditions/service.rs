//! States other than a full memory in which clients are refused, or their data is at risk.

use super::{Condition, Finding};
use crate::client::ClientFlags;
use crate::replication::lineage::Role;
use crate::server::Server;

pub const SCRIPT_BUSY: Condition = Condition::new(script_busy, "Clients no longer get BUSY");
pub const CLIENTS_AT_LIMIT: Condition =
    Condition::new(clients_at_limit, "New clients are no longer turned away");
pub const WRITES_STOPPED: Condition =
    Condition::new(writes_stopped, "Writes no longer get MISCONF");
pub const SAVES_FAILING: Condition = Condition::unlogged(saves_failing);
pub const TOO_FEW_REPLICAS: Condition =
    Condition::new(too_few_replicas, "Writes no longer get NOREPLICAS");
pub const LINK_DOWN: Condition = Condition::unlogged(link_down);

fn script_busy(server: &Server) -> Option<Finding> {
    server.scripting.busy.any().then(|| {
        Finding::problem(
            "Clients get BUSY because a script has run past busy-reply-threshold: wait for it, or \
             end it with SCRIPT KILL or FUNCTION KILL.",
        )
    })
}

fn clients_at_limit(server: &Server) -> Option<Finding> {
    let limit = server.settings().maxclients;
    let remedy = "raise maxclients, shrink the clients' pools, or set timeout to close idle ones";
    if server.clients.len() >= limit {
        let state = format!("New clients are turned away because maxclients, {limit}, is reached");
        return Some(Finding::problem(format!("{state}: {remedy}.")));
    }
    server.refusals.connection.recent(server.circumstances()).map(|_| {
        let state = format!("Clients have just been turned away at maxclients, {limit}");
        Finding::warning(format!("{state}: {remedy}."))
    })
}

fn writes_stopped(server: &Server) -> Option<Finding> {
    server.clients.all_are(ClientFlags::WRITES_STOPPED).then(|| {
        Finding::problem(
            "Writes are being refused with MISCONF because the last snapshot failed: mend the \
             cause, which is in the log, and send BGSAVE, or set stop-writes-on-bgsave-error to no.",
        )
    })
}

fn saves_failing(server: &Server) -> Option<Finding> {
    let has_failed = server.snapshots.status().consecutive_failures > 0;
    (has_failed && !server.clients.all_are(ClientFlags::WRITES_STOPPED)).then(|| {
        Finding::problem(
            "The last snapshot failed, so a restart may lose keys: the log says why, which is \
             often a full disk or a dir that cannot be written.",
        )
    })
}

fn too_few_replicas(server: &Server) -> Option<Finding> {
    let is_primary = !server.replication.lineage.is_replica();
    (is_primary && server.clients.all_are(ClientFlags::TOO_FEW_REPLICAS)).then(|| {
        Finding::problem(
            "Writes are being refused with NOREPLICAS because too few replicas are keeping up: \
             bring them back, or lower min-replicas-to-write.",
        )
    })
}

fn link_down(server: &Server) -> Option<Finding> {
    let is_refusing = server.clients.all_are(ClientFlags::OUT_OF_SERVICE);
    Some(match (server.replication.lineage.role(), is_refusing) {
        (Role::Replica { .. }, true) => Finding::problem(
            "Commands get MASTERDOWN because this replica is not following its primary: the log \
             says why, and replica-serve-stale-data decides whether reads go on meanwhile.",
        ),
        (Role::Replica { is_linked: false }, false) => Finding::warning(
            "This replica is not following its primary at present, so its keys may be stale: the \
             log says why.",
        ),
        (_, true) => Finding::problem(
            "Commands get NODATA because this primary has restarted without its data: wait for \
             Sentinel or empty-primary-timeout, or send REPLICAOF NO ONE to serve empty.",
        ),
        (_, false) => return None,
    })
}
