//! Gives memory back: expiry, compression, eviction and compaction, and the budget that calls for them.

pub(super) mod adaptive;
pub(super) mod budget;
pub(super) mod candidates;
pub(super) mod compaction;
pub(super) mod compression;
pub(super) mod evacuation;
pub(super) mod eviction;
pub(super) mod expiry;
pub(super) mod leftovers;
pub(super) mod maintenance;
pub(super) mod overdraft;
pub(super) mod pinned;
pub(super) mod room;
pub(super) mod sampling;
pub(super) mod slot_indexes;
