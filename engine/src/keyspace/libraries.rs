//! The code of the function libraries. Only the server runs it, but it is part of the data set, so
//! each cut has the list as it stood then.

use std::sync::Arc;

use super::Keyspace;

impl Keyspace {
    pub fn libraries(&self) -> Vec<Arc<[u8]>> {
        self.libraries.lock().clone()
    }

    /// For a command that holds every shard, or a load. No cut can come in the middle of either.
    pub fn set_libraries(&self, libraries: Vec<Arc<[u8]>>) {
        *self.libraries.lock() = libraries;
    }
}
