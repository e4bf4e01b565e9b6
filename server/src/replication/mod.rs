//! Replication in Redis's own protocol, in both directions.
//!
//! The engine's log of effects is the stream, and `lineage` says whose history it holds. `primary`
//! sends it to other servers, and `replica` follows another server's. A replica in a chain does both.

pub mod commands;
pub mod figures;
pub mod lineage;
pub mod metrics;
pub mod primary;
pub mod replica;
pub mod settings;

use std::sync::Arc;

use ebbcache_engine::dispatch::Engine;

use crate::client::Roster;
use crate::settings::CurrentSettings;
use lineage::Lineage;
use primary::Primary;
use replica::Following;

pub struct Replication {
    pub lineage: Arc<Lineage>,
    pub primary: Arc<Primary>,
    pub following: Following,
}

impl Replication {
    pub fn new(
        engine: &Arc<Engine>,
        settings: &Arc<CurrentSettings>,
        clients: &Arc<Roster>,
    ) -> Self {
        let lineage = Arc::default();
        let following = Following::new(engine, settings, clients, &lineage);
        Self {
            following,
            primary: Arc::new(Primary::new(engine, settings, clients, &lineage)),
            lineage,
        }
    }
}
