//! One consistent cut across all shards and databases, taken without a fork while writes go on.
//!
//! With every shard held, each database begins its part (`shard/cut.rs`). Any threads then `sweep`
//! the shards in turn until all is handed over. A flushed database passes to the snapshot whole.
//!
//! A writer that would add to a full backlog waits with no shard held. A transaction or script
//! waits so for its declared keys before it starts, and then copies what it must; if that takes the
//! backlog far past its bound, the snapshot is abandoned. An abandoned one is still swept to its
//! end, without output, or its unswept records would look saved to the next.
//!
//! Encoding, compression and the disk come after a shard is released, and a value of over 32 KiB is
//! shared with the snapshot until a write needs a copy. Of a huge one, a write copies only the
//! members that it changes (`shard/loan.rs`). A database keeps its number from the cut, so `SWAPDB`
//! needs nothing. After the cut of a clean stop, writes wait for ever, so none is acknowledged that
//! the file lacks.

pub(super) mod state;
pub(super) mod sweeper;
pub(super) mod waits;
