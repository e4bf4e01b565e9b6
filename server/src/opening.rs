//! The first lines of the log: what the server has found out about its memory and its place.

use ebbcache_engine::config::Policy;

use crate::phrases::bytes_as_text;
use crate::server::Server;
use crate::settings::{Settings, cgroup_memory_limit};

/// Once the role and the users are known.
pub fn log(server: &Server) {
    let settings = server.settings();
    tracing::info!("{}", machine_memory(&settings));
    tracing::info!("{}", data_memory(&settings));
    match &settings.replication.primary {
        Some(primary) => tracing::info!("the role is replica of {}:{}", primary.host, primary.port),
        None => tracing::info!("the role is primary"),
    }
    let list = &settings.cluster.list;
    match settings.cluster.own.as_ref().map(|node| (node, list.place_of(node))) {
        Some((node, Some(place))) => {
            let (positions, slots) = (list.positions.len(), list.positions[place].slots.len());
            tracing::info!(
                "this is {node}, node {} of {positions} in cluster-nodes, with {slots} slots",
                place + 1
            );
        }
        Some((node, None)) => tracing::warn!("this is {node}, which cluster-nodes leaves out"),
        None => {}
    }
    if let Some(cause) = unreachable(&settings, server.access.is_open()) {
        tracing::warn!("{cause}");
    }
}

/// Why other machines will get no service, where that is unlikely to be meant.
fn unreachable(settings: &Settings, needs_no_password: bool) -> Option<&'static str> {
    if settings.port == 0 && settings.tls.port == 0 {
        return None;
    }
    if settings.bind.iter().all(|bind| bind.ip.is_loopback()) {
        // A file of defaults is the sign of a container image.
        return settings.defaults_file.as_ref().and(Some(
            "bind names only loopback, which other containers and published ports cannot reach: \
             remove that setting if they should",
        ));
    }
    (settings.protected_mode && needs_no_password).then_some(
        "Other machines and containers are refused, because there is no password: set \
         requirepass or, if the network is trusted, the variable EBBCACHE_PROTECTED_MODE=no",
    )
}

fn machine_memory(settings: &Settings) -> String {
    let machine = settings.machine;
    match machine.cgroup_limit_bytes.zip(cgroup_memory_limit()) {
        Some((limit, (_, file))) => {
            format!("the memory limit is {}, from {}", bytes_as_text(limit), file.display())
        }
        None if machine.physical_bytes == 0 => "no memory limit was found in a cgroup".into(),
        None => format!(
            "no memory limit was found in a cgroup; the machine has {}",
            bytes_as_text(machine.physical_bytes)
        ),
    }
}

fn data_memory(settings: &Settings) -> String {
    let (limit, policy) = (settings.engine.maxmemory, settings.engine.policy);
    let share = settings.maxmemory_percent.map(|percent| format!(", {percent}% of that"));
    let size = match limit {
        0 => "0".into(),
        _ => bytes_as_text(limit as u64) + &share.unwrap_or_default(),
    };
    let effect = match policy {
        _ if limit == 0 => "nothing bounds the keys' memory until maxmemory is set",
        Policy::NoEviction => "writes are refused once it is full",
        Policy::Volatile(_) => "only keys with a TTL are evicted once it is full",
        Policy::AllKeys(_) => "keys are evicted once it is full",
    };
    format!("maxmemory is {size}, and maxmemory-policy is {}, so {effect}", policy.name())
}
