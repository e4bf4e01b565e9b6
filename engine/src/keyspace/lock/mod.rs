//! The shard locks, and the rule that keeps them from deadlock.
//!
//! A command takes all its shards before it starts. If one stays busy for a brief spin, it lets
//! go of them all and reports contention, so nobody waits while holding a lock. The one exception
//! is the holder of the single *wide token*, which takes further shards as it discovers them.
//! Whoever holds those is running or about to give up, so that wait ends.
//!
//! A command that could write or publish, yet needs no shard, takes a lock of its worker's own. So
//! whoever takes every lock, as `CLIENT PAUSE` does, has waited for every writer.
//!
//! A command that has to wait draws a ticket and claims locks with it. A lock is only taken by a
//! ticket at least as old as its claim. `ticket.rs` has the rule that starves nobody.
//!
//! A read that would leave a much-read shard as it is takes no lock at all; see `gate.rs`.
//!
//! The token is for a script whose keys could not be proved when it was loaded, `SORT` with
//! patterns, and a write that may wake a `BLMOVE`. `DBSIZE`, `SCAN`, `KEYS` and the flushes take
//! every shard without it, and `EXEC` takes the shards of its queued and watched keys.

mod gate;
mod guard;
mod locks;
mod readers;
mod shard_set;
mod ticket;
mod wanted;

pub use guard::Guard;
pub use locks::{Glance, Locks, Sharing};
pub use readers::Reader;
pub use shard_set::{SHARDS_MAX, ShardSet};
pub use ticket::Ticket;
pub use wanted::Wanted;
