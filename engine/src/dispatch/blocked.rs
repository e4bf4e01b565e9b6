//! A wait for keys, as its client holds it.

use std::sync::Arc;
use std::task::{self, Poll};
use std::time::Duration;

use super::Engine;
use crate::keyspace::Interest;
use crate::shard::Waiter;

/// A client's side of its wait. Dropping it ends the wait.
pub struct Blocked {
    pub(super) engine: Arc<Engine>,
    pub(super) waiter: Arc<Waiter>,
    pub(super) interests: Vec<Interest>,
    pub timeout: Option<Duration>,
    /// `CLIENT REPLY` has turned off this command's reply.
    pub(super) silent: bool,
}

impl Blocked {
    /// For `CLIENT UNBLOCK` on another thread.
    pub fn waiter(&self) -> &Arc<Waiter> {
        &self.waiter
    }

    /// The memory in its copy of the request and its places in line.
    pub fn held_bytes(&self) -> usize {
        let words = self.waiter.request.iter().map(|word| size_of_val(word) + word.len());
        words.chain(self.interests.iter().map(Interest::held_bytes)).sum()
    }

    /// The encoded reply, once the wait is over.
    pub fn poll(&self, task: &task::Context) -> Poll<Vec<u8>> {
        self.waiter.poll(task).map(|reply| if self.silent { Vec::new() } else { reply })
    }
}

impl Drop for Blocked {
    fn drop(&mut self) {
        self.waiter.abandon();
        self.interests.drain(..).for_each(|interest| self.engine.keyspace.end_interest(interest));
    }
}
