//! The ebbcache server: settings, workers, connections, and the commands that concern them.
//!
//! Each feature has a folder with its state, its logic and its commands: `access`, `client`,
//! `cluster`, `insight`, `messaging`, `oversight`, `scripting` and `snapshots`. `server` holds the
//! features together, and `commands`, `figures`, `metrics` and `settings` list what they declare.

pub mod access;
mod allocator;
mod certificates;
pub mod client;
mod cluster;
mod commands;
mod compression;
mod conditions;
mod connection;
pub mod control;
mod figures;
mod huge_pages;
mod insight;
pub mod journal;
mod lifecycle;
mod listener;
mod log;
#[cfg(test)]
mod manual;
mod messaging;
mod metrics;
mod migrate;
mod missing;
mod opening;
pub mod outgoing;
mod oversight;
mod phrases;
pub mod preflight;
mod process;
pub mod replication;
mod resident;
mod scripting;
pub mod server;
pub mod settings;
mod snapshots;
mod syslog;
mod worker;

/// For the fuzz targets.
#[doc(hidden)]
pub use commands::{REGISTRY, syntax};
pub use lifecycle::serve;
/// For the fuzz targets.
#[doc(hidden)]
pub use worker::{run as run_worker, run_outside};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
/// The Redis release whose behaviour is followed. Clients choose features by it.
pub const REDIS_VERSION: &str = "8.8.0";
