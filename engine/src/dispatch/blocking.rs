//! Parks a command whose keys are empty, and serves it when one is filled.
//!
//! Waiters are served in order of arrival, after the outermost command and before it unlocks, by
//! running their own command again. So nobody can take an element between its push and its
//! delivery.
//!
//! A waiter can also become ready with no command at hand: its key expires or is evicted, or it
//! waits for time to pass. Such keys are revisited at the end of each cycle of housekeeping.

#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ahash::AHashSet;
use ebbcache_protocol::Reply;

use super::{Args, Blocked, Context, Host, Origin, Replies, Session, Stop, Worker};
use crate::error::{CommandError, Result};
use crate::keyspace::{Observer, ShardSet, Ticket, Wanted};
use crate::shard::{Awaited, Condition, Key, Waiter};
use crate::value::{Kind, ValueType};

/// What a blocking command waits for.
pub struct Wait<'a> {
    pub keys: &'a [&'a [u8]],
    pub kind: Kind,
    /// `None` waits for ever.
    pub timeout: Option<Duration>,
    /// Whether serving it also writes to another key.
    pub moves: bool,
}

impl Waiter {
    /// Ends the wait with a null reply, unless it is over already.
    pub fn time_out(&self) -> bool {
        self.answer_with(Reply::null_array)
    }

    pub fn answer_with(&self, write: impl FnOnce(&mut Reply)) -> bool {
        self.answer(|version| {
            let mut reply = Reply::new(version);
            write(&mut reply);
            std::mem::take(reply.buffer_mut())
        })
    }
}

/// The host of a waiter that housekeeping serves.
struct NoClient;

impl Observer for NoClient {}
impl Host for NoClient {}

impl Worker {
    /// Ends a cycle of housekeeping.
    pub(super) fn revisit_waiters(&mut self, observer: &dyn Observer) {
        let (mut session, registry) =
            (Session::new(Arc::clone(&self.engine)), self.engine.registry);
        Context::new(self.driver(observer), &mut session, &NoClient, registry).revisit();
    }
}

impl Context<'_> {
    /// The first of `keys` that exists, for a command that pops from one of several.
    /// Fails if that one is not a `T`.
    pub fn first_present<'k, T: ValueType>(
        &mut self,
        keys: &[&'k [u8]],
    ) -> Result<Option<&'k [u8]>> {
        for &key in keys {
            if (!self.serving || self.db.interests().can_serve(key, T::KIND))
                && self.peek::<T>(key)?.is_some()
            {
                return Ok(Some(key));
            }
        }
        Ok(None)
    }

    /// Makes the client wait, after which the handler writes nothing. False inside a transaction
    /// or script, which cannot wait: the handler then replies as for a timeout.
    pub fn block(&mut self, args: &Args, wait: Wait, reply: &Reply) -> bool {
        let request = args.request().iter().map(|word| word.to_vec()).collect();
        let waiter = Waiter::new(request, reply.version(), Awaited::Kind(wait.kind), wait.moves);
        self.line_up(waiter, wait.keys, wait.timeout)
    }

    /// As `block`, for a command that needs more of a key than its type. `request` is run once
    /// the condition holds, and must then have something to reply.
    pub fn block_until(
        &mut self,
        condition: impl Condition + 'static,
        request: Vec<Vec<u8>>,
        keys: &[&[u8]],
        timeout: Option<Duration>,
        reply: &Reply,
    ) -> bool {
        let awaited = Awaited::Condition(Box::new(condition));
        self.line_up(Waiter::new(request, reply.version(), awaited, false), keys, timeout)
    }

    /// Whether the handler may look at a key. One that is run for a waiter leaves alone those in
    /// other shards, whose writers would have served it.
    #[inline]
    pub fn may_serve_from(&mut self, key: &[u8]) -> bool {
        !self.serving || self.db.interests().holds_key(key)
    }

    fn line_up(&mut self, waiter: Waiter, keys: &[&[u8]], timeout: Option<Duration>) -> bool {
        if self.origin != Origin::Client {
            return false;
        }
        let waiter = Arc::new(waiter);
        // Each place in a key's line costs every write to that key a look at the whole request.
        let mut seen = AHashSet::new();
        let distinct = keys.iter().filter(|&key| keys.len() == 1 || seen.insert(key));
        let interests = distinct.map(|key| self.db.interests().wait_on(key, &waiter)).collect();
        let engine = Arc::clone(&self.session.engine);
        let silent = self.session.replies != Replies::On;
        self.session.blocked = Some(Blocked { engine, waiter, interests, timeout, silent });
        self.stop = Some(Stop::Blocked);
        true
    }

    /// Makes the client wait until the host answers the waiter, as `block` does for keys.
    pub fn suspend(&mut self, args: &Args, reply: &Reply) -> Option<Arc<Waiter>> {
        let wait = Wait { keys: &[], kind: Kind::String, timeout: None, moves: false };
        self.block(args, wait, reply);
        self.session.blocked.as_ref().map(|blocked| Arc::clone(&blocked.waiter))
    }

    /// Writes the error that ends a wait, and counts it against the command that waited.
    pub fn fail_waiter(&self, waiter: &Waiter, error: &CommandError, reply: &mut Reply) {
        if let Some(command) = self.registry().original().lookup(&[&waiter.request[0]]) {
            self.stats().command(command.id).failed.add(1);
        }
        self.write_error(error, reply);
    }

    #[inline]
    pub(super) fn serve_waiters(&mut self) {
        while let Some((database, key)) = self.db.interests().next_ready_key() {
            self.serve_key(database, key);
        }
    }

    /// Serves the waiters of the keys that are due a look. One that must wait stays due.
    fn revisit(&mut self) {
        for (database, key) in self.db.interests().take_revisits() {
            let shards = ShardSet::of(self.keyspace().shard_of(Key::new(&key).hash));
            let mut ticket = Ticket::default();
            self.db.begin_command();
            let is_held = self.db.lock(&Wanted::from(shards), false, &mut ticket);
            self.keyspace().leave_line(&mut ticket);
            // Serving a consumer is a write, which a pause or the last snapshot forbids.
            if is_held
                && !self.keyspace().holds_removals()
                && self.serves_slot_of(&key)
                && !self.db.snapshot_waits().stop_any_write()
            {
                self.serve_key(database, key);
            } else {
                self.db.interests().revisit(database, key);
            }
            self.db.unlock();
        }
    }

    #[cold]
    fn serve_key(&mut self, database: usize, key: Vec<u8>) {
        // It was evicted to make room for this command.
        if !self.db.interests().holds_key(&key) {
            return self.db.interests().revisit(database, key);
        }
        let (selected, mut passed) = (self.selected(), 0);
        self.select(database);
        (self.origin, self.serving) = (Origin::Exec, true);
        self.db.act_for_host(false);
        while let Some(waiter) = self.db.interests().next_waiter(&key, &mut passed) {
            let request: Vec<&[u8]> = waiter.request.iter().map(Vec::as_slice).collect();
            let command =
                self.registry().original().lookup(&request).expect("it was looked up before");
            if waiter.moves {
                // Before the waiter is locked: whoever holds the destination may be unblocking it.
                command.for_each_key(&request, |key, _| self.db.interests().hold_key(key));
            }
            waiter.answer_with(|reply| {
                if let Err(error) = self.run_handler(command, &&request[..], reply) {
                    reply.clear();
                    self.fail_waiter(&waiter, &error, reply);
                }
                // Its client may ask at once, on another worker, whether replicas have this.
                self.db.commit();
                waiter.logged_to.store(self.db.logged_to(), Relaxed);
            });
        }
        (self.origin, self.serving) = (Origin::Client, false);
        self.db.act_for_host(true);
        self.select(selected);
    }
}
