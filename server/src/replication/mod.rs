//! Replication in Redis's own protocol, in both directions.
//!
//! The engine's log of effects is the stream, and `lineage` says whose history it holds. `primary`
//! sends it to other servers, and `replica` follows another server's. A replica in a chain does both.

pub mod lineage;
pub mod primary;
pub mod replica;
pub mod settings;

use std::sync::Arc;

use lineage::Lineage;

#[derive(Default)]
pub struct Replication {
    pub lineage: Arc<Lineage>,
}
