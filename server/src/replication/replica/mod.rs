//! Follows a primary, and changes this server's role.
//!
//! ```text
//! following  what is known of the link, and what clients are refused because of it
//! role       becoming a replica or a primary; `memo` makes that survive a restart
//! link       a thread of its own: connects, and then runs `handshake`, `copy` and `apply`
//! failover   hands the primary's role to a replica
//! guard      keeps a primary that has lost its data from emptying its replicas
//! ```

mod apply;
pub mod commands;
mod copy;
mod failover;
pub mod figures;
mod following;
pub mod guard;
mod handshake;
pub mod link;
mod memo;
pub mod own_keys;
pub mod role;
mod wire;

pub use apply::{Applier, LOG_LIMITS, is_applied};
pub use following::{Following, Link, Status};
