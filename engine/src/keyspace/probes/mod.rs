//! Measures the keyspace without changing it.
//!
//! Each shard remembers why keys left, under its own lock. One simulation serves all shards, since
//! a shard's part of its sample would be too small to evict from. Workers count each miss under a
//! reason, and the count of misses is their sum, so the two cannot disagree.

pub(super) mod census;
pub(super) mod estimates;
pub(super) mod insight;
mod rounds;
