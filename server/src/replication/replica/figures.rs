//! A replica's account of itself, for `INFO` and `ROLE`. Sentinel reads it.

use std::time::Instant;

use ebbcache_protocol::Reply;

use super::following::{Failover, Link};
use crate::server::Server;

fn seconds_since(time: Option<Instant>) -> String {
    time.map_or_else(|| "-1".into(), |time| time.elapsed().as_secs().to_string())
}

pub fn rows(server: &Server) -> Vec<(String, String)> {
    let (following, settings) = (&server.replication.following, server.settings());
    let (status, flag) = (following.status(), |on: bool| u8::from(on).to_string());
    let mut rows = Vec::new();
    if let Some(primary) = status.primary {
        let (is_up, offset) = (status.link == Link::Up, server.engine.keyspace.log().end().offset);
        let is_copying = matches!(status.link, Link::Receiving { .. } | Link::Loading);
        rows.extend([
            ("master_host", primary.host),
            ("master_port", primary.port.to_string()),
            ("master_link_status", if is_up { "up" } else { "down" }.into()),
            ("master_last_io_seconds_ago", seconds_since(status.last_heard.filter(|_| is_up))),
            ("master_sync_in_progress", flag(is_copying)),
            ("slave_read_repl_offset", offset.to_string()),
            ("slave_repl_offset", offset.to_string()),
        ]);
        match status.link {
            Link::Receiving { bytes, total } => rows.extend([
                ("master_sync_total_bytes", total.unwrap_or(0).to_string()),
                ("master_sync_read_bytes", bytes.to_string()),
                ("master_sync_last_io_seconds_ago", seconds_since(status.last_heard)),
            ]),
            Link::Halted(cause) => rows.push(("master_link_stopped_because", cause)),
            _ => {}
        }
        if !is_up {
            rows.push(("master_link_down_since_seconds", seconds_since(status.down_since)));
        }
        rows.extend([
            ("slave_priority", following.priority().to_string()),
            ("slave_read_only", flag(settings.replication.is_read_only)),
            ("replica_announced", flag(settings.replication.is_announced)),
        ]);
    }
    let failover = match status.failover {
        None => "no-failover",
        Some(Failover::Waiting(_)) => "waiting-for-sync",
        Some(Failover::InProgress { .. }) => "failover-in-progress",
    };
    rows.push(("master_failover_state", failover.into()));
    rows.into_iter().map(|(name, value)| (name.into(), value)).collect()
}

/// False, with nothing written, on a primary.
pub fn write_role(server: &Server, reply: &mut Reply) -> bool {
    let status = server.replication.following.status();
    let Some(primary) = status.primary else { return false };
    reply.array(5);
    reply.bulk("slave");
    reply.bulk(primary.host);
    reply.integer(primary.port.into());
    reply.bulk(match status.link {
        Link::Down | Link::Halted(_) => "connect",
        Link::Connecting => "connecting",
        Link::Receiving { .. } | Link::Loading => "sync",
        Link::Up => "connected",
    });
    let offset = server.engine.keyspace.log().end().offset as i64;
    reply.integer(if status.link == Link::Up { offset } else { -1 });
    true
}
