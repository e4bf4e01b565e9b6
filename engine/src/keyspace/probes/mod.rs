//! Measures the keyspace without changing it.

pub(super) mod census;
pub(super) mod estimates;
pub(super) mod insight;
mod rounds;
