//! A client's side of watching a key or waiting on it.

use std::sync::Arc;

use crate::shard::{Key, Shard, Waiter, Watch};

const BYTES_PER_INTEREST: usize = 192;

/// One client's interest in one key.
pub struct Interest {
    pub(super) database: usize,
    pub(super) key: Vec<u8>,
    pub(super) client: Interested,
}

pub(super) enum Interested {
    Watching(Arc<Watch>),
    Waiting(Arc<Waiter>),
}

impl Interest {
    /// About what it takes, here and in its shard's table.
    pub(crate) fn held_bytes(&self) -> usize {
        2 * self.key.len() + BYTES_PER_INTEREST
    }

    pub(super) fn remove_from(&self, shard: &mut Shard, key: Key) {
        match &self.client {
            Interested::Watching(watch) => _ = shard.watchers.remove(self.database, key, watch),
            Interested::Waiting(waiter) => remove_waiter(shard, self.database, key, waiter),
        }
    }
}

pub(super) fn remove_waiter(shard: &mut Shard, database: usize, key: Key, waiter: &Arc<Waiter>) {
    shard.movers -= usize::from(shard.waiters.remove(database, key, waiter) && waiter.moves);
}
