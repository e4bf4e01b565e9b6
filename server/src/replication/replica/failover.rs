//! The first half of `FAILOVER`: with writes paused, waits until a replica has them all, and becomes
//! its replica. The link then asks it to take over, with `PSYNC ... FAILOVER`.

use std::time::{Duration, Instant};

use super::following::Failover;
use super::role;
use crate::replication::primary::Stage;
use crate::replication::settings::Address;
use crate::server::Server;

/// The deadline is looked at this often.
const PERIOD: Duration = Duration::from_millis(10);

pub async fn await_successor(
    server: &Server,
    term: u64,
    (target, deadline, is_forced): (Option<Address>, Option<Instant>, bool),
) {
    let (primary, following) = (&server.replication.primary, &server.replication.following);
    // Nothing is written, expires or is evicted after this.
    let last_change = server.engine.keyspace.log().end().offset;
    let mut has_asked = false;
    let successor = loop {
        let acked = primary.acked.notified();
        let mut replicas = primary.replicas().into_iter();
        let ready = replicas.find(|replica| {
            let is_online = replica.progress().stage == Stage::Online;
            let is_wanted = target.as_ref().is_none_or(|target| replica.is_at(target));
            is_online && is_wanted && replica.has_applied(last_change)
        });
        if let Some(replica) = ready {
            break Some(Address { host: replica.host.clone(), port: replica.port });
        }
        if deadline.is_some_and(|deadline| deadline <= Instant::now()) {
            break target.filter(|_| is_forced);
        }
        // Only if need be: the request joins the log, and a successor that lacked it could not
        // serve this server without a full copy.
        if !std::mem::replace(&mut has_asked, true) {
            primary.request_acks();
        }
        _ = tokio::time::timeout(PERIOD, acked).await;
    };
    let Some(term) = following.hold_term_if(term) else { return };
    match successor {
        Some(successor) => role::follow(server, term, successor, Some(Failover::InProgress)),
        None => {
            tracing::warn!("the failover is aborted: no replica caught up in time");
            role::lead(server, term);
        }
    }
}
