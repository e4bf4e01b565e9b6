//! The commands that run and manage Lua.

pub mod functions;
mod runner;
pub mod scripts;

use ebbcache_engine::dispatch::{Call, Effect, Origin};

use super::execute;
use super::facts::Facts;
use crate::server::Server;

/// What the script or function that a call runs has declared.
pub fn effect_of(server: &Server, call: &Call) -> Effect {
    facts_of(server, call).effect()
}

/// Whether it may start on a replica that serves no keys.
pub fn allows_stale(server: &Server, call: &Call) -> bool {
    facts_of(server, call).allows_stale()
}

fn facts_of(server: &Server, call: &Call) -> Facts {
    let facts = match call.command.name {
        // It may be replaced before `EXEC`.
        "fcall" if call.origin == Origin::Queueing => None,
        "fcall" | "fcall_ro" => execute::facts_of_function(server, call.request[1]),
        _ => Some(scripts::facts(server, call.request)),
    };
    facts.unwrap_or(Facts::UNKNOWN)
}
