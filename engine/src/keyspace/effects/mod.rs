//! The log of effects: commands that reproduce every change, for replicas and the append-only file.
//!
//! ```text
//! handler -> accessor -> Pending (one worker's) --commit, before unlocking--> Log --> Readers
//! ```
//!
//! A command that changed something is recorded as it came. One that would do something else on
//! another server or at another time is recorded by its results (`Flags::RECORDS_RESULTS`), or
//! as its handler says (`Db::record`). Expiry and eviction are recorded as deletions.
//!
//! Effects are committed while their shards are still held, so the log's order is a valid serial
//! order, and a snapshot's cut, which holds every shard, falls between two commits.

pub(super) mod log;
pub(super) mod pending;
mod recording;
pub(super) mod results;
mod stream;
#[cfg(test)]
mod tests;
pub(super) mod unconfirmed;

pub use log::{Log, Reader};
pub use stream::{Lost, Position};
pub use unconfirmed::Unconfirmed;
