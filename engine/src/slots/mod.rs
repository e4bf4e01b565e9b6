//! The hash slots of Redis Cluster: which slot a key is in, which position of a list a slot belongs
//! to, and which slots a node has.
//!
//! Slots have nothing to do with shards, and keys are indexed by slot only while clients search that
//! way, so otherwise a key costs no more memory on a cluster node. A search for the keys of slots
//! runs in slices, and holds no shard between them.

mod holdings;
mod key;
mod map;
mod set;

pub use holdings::{Arrival, Holdings, field};
pub use key::{slot_of, slot_of_pattern};
pub use map::shares;
pub use set::SlotSet;

pub const SLOT_COUNT: usize = 16384;

/// Below [`SLOT_COUNT`].
pub type Slot = u16;
