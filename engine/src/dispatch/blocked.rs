//! A wait for keys, as its client holds it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{self, Poll, ready};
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

    /// The encoded reply, once the wait is over. The session's `logged_to` then covers its effects.
    pub fn poll(&self, task: &task::Context, logged_to: &mut u64) -> Poll<Vec<u8>> {
        let reply = ready!(self.waiter.poll(task));
        if let served_at @ 1.. = self.waiter.logged_to.load(Relaxed) {
            *logged_to = served_at;
        }
        Poll::Ready(if self.silent { Vec::new() } else { reply })
    }
}

impl Drop for Blocked {
    fn drop(&mut self) {
        self.waiter.abandon();
        self.interests.drain(..).for_each(|interest| self.engine.keyspace.end_interest(interest));
    }
}
