//! Requests that get `-OOM`, or are about to.

use ebbcache_engine::config::Policy;

use super::{Condition, Finding};
use crate::server::Server;

/// From this share of `maxmemory`, a cache that cannot evict is warned of.
const NEARLY_FULL: f64 = 0.95;
/// A write that is refused with less than this share in use is itself at fault.
const CROWDED: f64 = 0.8;
/// Once this share of `maxmemory` has been freed, a refusal says nothing about the next write.
const RELIEF: f64 = 0.02;

pub const FULL: Condition = Condition::new(full, "Memory has room for writes again");
pub const TOO_LARGE: Condition =
    Condition::new(too_large, "Requests are no longer being refused for their size");

/// The share of `maxmemory` that so many bytes are, or 0 without a limit.
fn share(server: &Server, bytes: usize) -> f64 {
    match server.settings().engine.maxmemory {
        0 => 0.0,
        limit => bytes as f64 / limit as f64,
    }
}

/// If a write was refused that still would be: whether that was for want of keys to evict.
fn refusal_was_for_fullness(server: &Server) -> Option<bool> {
    let now = server.circumstances();
    let then = server.refusals.write.recent(now)?;
    let may_evict_all = matches!(server.settings().engine.policy, Policy::AllKeys(_));
    let freed = share(server, then.used_memory.saturating_sub(now.used_memory));
    (freed < RELIEF).then(|| !may_evict_all && share(server, then.used_memory) >= CROWDED)
}

fn full(server: &Server) -> Option<Finding> {
    let (keyspace, policy) = (&server.engine.keyspace, server.settings().engine.policy);
    // A replica stores what its primary does, whatever its own limit.
    if server.replication.lineage.is_replica() || server.snapshots.is_loading() {
        return None;
    }
    let (cause, remedy) = match policy {
        Policy::AllKeys(_) => return None,
        Policy::NoEviction => ("maxmemory-policy is noeviction", "delete keys"),
        Policy::Volatile(_) => ("only keys with a TTL may be evicted", "give keys TTLs"),
    };
    let remedies =
        format!("raise maxmemory, {remedy}, or set maxmemory-policy to allkeys-adaptive");
    if refusal_was_for_fullness(server) == Some(true) {
        let state = "Writes are being refused because memory is full";
        return Some(Finding::problem(format!("{state} and {cause}: {remedies}.")));
    }
    let fullness = share(server, keyspace.used_memory());
    if fullness < NEARLY_FULL || (policy != Policy::NoEviction && keyspace.had_expiring_keys()) {
        return None;
    }
    let state = format!("Memory is at {:.0}% of maxmemory and {cause}", 100.0 * fullness);
    Some(match fullness > 1.0 + RELIEF {
        true => Finding::problem(format!("{state}, so writes are refused: {remedies}.")),
        false => Finding::warning(format!("{state}, so writes may soon be refused: {remedies}.")),
    })
}

fn too_large(server: &Server) -> Option<Finding> {
    if refusal_was_for_fullness(server) == Some(false) {
        return Some(Finding::warning(
            "A write has just got OOM because it is too large for the memory: store smaller \
             values, or raise maxmemory.",
        ));
    }
    server.refusals.oversized.recent(server.circumstances()).map(|_| {
        Finding::warning(
            "A request has just got OOM because a reply, a value or a script is too large: ask for \
             less at once, or see maxmemory-clients and lua-memory-limit.",
        )
    })
}
