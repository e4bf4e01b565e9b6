//! The `timeout` setting: closes clients that have sent and taken nothing for that long.
//!
//! Each worker checks its own clients, and counts its checks rather than reading a clock. So time
//! that the worker spends in a long command is not held against those who waited for it.

use std::collections::HashMap;
use std::time::Duration;

use crate::client::{Client, ClientFlags};
use crate::server::Server;

const CHECKS_PER_SECOND: u32 = 2;

#[derive(Clone, Copy)]
struct Silence {
    /// The client's bytes in and out, and its naps, when it began.
    traffic: u64,
    checks: u64,
}

/// Those who wait for the server are not idle.
fn is_waiting(client: &Client) -> bool {
    client.is(ClientFlags::MONITOR
        | ClientFlags::SUBSCRIBED
        | ClientFlags::REPLICA
        | ClientFlags::PRIMARY)
        || client.is_blocked()
        || client.server.scripting.busy.any()
}

/// Gives the silence of each client of `worker` that is idle, by id.
fn check(server: &Server, worker: usize, before: &HashMap<u64, Silence>) -> HashMap<u64, Silence> {
    let checks_max = u64::from(server.settings().timeout_seconds) * u64::from(CHECKS_PER_SECOND);
    let mut silences = HashMap::new();
    if checks_max == 0 {
        return silences;
    }
    for client in server.clients.matching(|client| client.worker() == worker && !is_waiting(client))
    {
        let activity = &client.activity;
        let traffic = activity.bytes_in.get() + activity.bytes_out.get() + activity.naps.get();
        let unbroken = before.get(&client.id).filter(|silence| silence.traffic == traffic);
        let checks = unbroken.map_or(0, |silence| silence.checks + 1);
        if checks >= checks_max {
            tracing::debug!(client = client.id, "closed: idle for longer than timeout");
            client.kill();
        }
        silences.insert(client.id, Silence { traffic, checks });
    }
    silences
}

/// Runs on each worker for ever.
pub async fn close_idle_clients(server: &Server, worker: usize) {
    let mut silences = HashMap::new();
    loop {
        tokio::time::sleep(Duration::from_secs(1) / CHECKS_PER_SECOND).await;
        silences = check(server, worker, &silences);
    }
}
