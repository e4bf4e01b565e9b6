//! A watch on one key, for a handler that lets go of its shards and comes back to the key later.

use std::sync::Arc;

use super::{Context, Engine};
use crate::keyspace::Interest;
use crate::shard::Watch;

/// Unlike those of `WATCH`, it is no part of the client's transaction. Dropping it ends it.
pub struct KeyWatch {
    engine: Arc<Engine>,
    watch: Arc<Watch>,
    interest: Option<Interest>,
}

impl Context<'_> {
    pub fn start_watch(&mut self, key: &[u8]) -> KeyWatch {
        let watch = Arc::default();
        let interest = self.db.interests().watch(key, &watch);
        KeyWatch { engine: Arc::clone(&self.session.engine), watch, interest }
    }
}

impl KeyWatch {
    /// Whether a command has written or deleted the key since. Its shard must be held.
    pub fn is_written(&self) -> bool {
        self.watch.is_written()
    }
}

impl Drop for KeyWatch {
    fn drop(&mut self) {
        self.interest.take().into_iter().for_each(|it| self.engine.keyspace.end_interest(it));
    }
}
