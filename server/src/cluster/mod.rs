//! Cluster mode. The list places slots and Sentinel chooses primaries, so nodes only tell each other
//! facts, and each works out alone what it may do.
//!
//! ```text
//! link -> Facts of each node -> Survey -> rules -> Report -> routes, CLUSTER, figures, the log
//!                                           |-> arbiter    begins to serve slots, or drops them
//!                                           `-> handover   moves them with their keys
//! ```
//!
//! All that waits runs on one thread of its own, so no client ever waits for another node's answer
//! on a worker.

mod arbiter;
pub mod change;
pub mod commands;
mod dial;
mod facts;
pub mod figures;
mod handover;
mod holding;
mod link;
mod list;
mod news;
mod node;
mod outbox;
mod report;
mod review;
mod rules;
pub mod settings;
mod state;
pub mod status;
mod steward;
mod survey;
pub mod thread;

pub use review::{await_slot, review};
pub use state::Cluster;
