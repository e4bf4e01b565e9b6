//! Keeps a primary that has lost its data from emptying its replicas.
//!
//! A crash restarts empty. If that is over before Sentinel notices, the replicas would copy the empty
//! primary. So a primary notes in its folder that it has replicas and that Sentinel watches it. If
//! it finds that note and no data, it acts dead until Sentinel has promoted a replica and made this
//! server a replica too, or until `empty-primary-timeout` has passed.

use std::time::{Duration, Instant};

use crate::messaging::{SENTINEL_HELLO, Topic};
use crate::server::Server;

const PERIOD: Duration = Duration::from_millis(100);
/// The note outlasts an absence of the replicas or of Sentinel by this long.
const ABSENCE_BORNE: Duration = Duration::from_secs(60);

/// For a start that found no snapshot to load, before any client is served.
pub fn begin_empty(server: &Server) {
    let (replication, seconds) =
        (&server.replication, server.settings().replication.empty_primary_timeout_seconds);
    if seconds > 0
        && replication.following.memo.lock().is_watched
        && !replication.lineage.is_replica()
    {
        tracing::warn!(
            "this primary had replicas and has restarted without its data. It refuses commands for \
             up to {seconds} seconds, so that Sentinel promotes a replica. To serve empty at once, \
             send REPLICAOF NO ONE"
        );
        let until = Instant::now() + Duration::from_secs(seconds.into());
        replication.following.change(|status| status.emptied_until = Some(until));
    }
}

/// Runs for ever, keeping the note true and ending the wait when its time is up.
pub async fn watch(server: &Server) {
    let (replication, mut last_watched) = (&server.replication, Instant::now());
    loop {
        tokio::time::sleep(PERIOD).await;
        let (now, emptied_until) = (Instant::now(), replication.following.status().emptied_until);
        if emptied_until.is_some_and(|until| until <= now) {
            tracing::warn!("no failover has come, so this primary serves empty");
            replication.following.change(|status| status.emptied_until = None);
        }
        let mut memo = replication.following.memo.lock();
        let is_watched = !replication.lineage.is_replica()
            && replication.primary.has_replicas()
            && server.messaging.channels.subscribers(Topic::Channel, SENTINEL_HELLO) > 0;
        if is_watched || emptied_until.is_some() {
            last_watched = now;
        }
        if is_watched != memo.is_watched && (is_watched || now - last_watched > ABSENCE_BORNE) {
            memo.is_watched = is_watched;
            memo.save();
        }
    }
}
