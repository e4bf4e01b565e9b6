//! The sharded keyspace of ebbcache: values, expiry, eviction and commands. No sockets.
//!
//! The modules are layers, and a lower one never imports a higher:
//! `memory -> sorted -> table -> value -> compression -> rdb -> insight -> shard -> keyspace ->
//! dispatch -> snapshot -> command`. Beneath them all lie `clock`, `config`, `error`, `event`, `slots`
//! and `stats`.
//! The engine is given its clock and its random seed, and reaches the server through `Host`.

pub mod clock;
pub mod command;
mod compression;
pub mod config;
pub mod dispatch;
pub mod error;
pub mod estimate;
pub mod event;
pub mod insight;
pub mod keyspace;
mod memory;
pub mod rdb;
pub mod setting;
mod shard;
pub mod slots;
pub mod snapshot;
mod sorted;
pub mod stats;
mod table;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
#[cfg(test)]
mod tests;
mod value;

pub use shard::{Saved, Waiter};
