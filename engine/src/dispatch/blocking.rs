//! Parks a command whose keys are empty, and serves it when one is filled.
//!
//! Waiters are served in order of arrival, after the outermost command and before it unlocks, by
//! running their own command again. So nobody can take an element between its push and its
//! delivery.

#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use ebbcache_protocol::Reply;

use super::{Args, Blocked, Context, Origin, Replies, Stop};
use crate::error::{CommandError, Result};
use crate::shard::Waiter;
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
        if self.origin != Origin::Client {
            return false;
        }
        let request = args.request().iter().map(|word| word.to_vec()).collect();
        let waiter = Arc::new(Waiter::new(request, reply.version(), wait.kind, wait.moves));
        let interests =
            wait.keys.iter().map(|key| self.db.interests().wait_on(key, &waiter)).collect();
        let engine = Arc::clone(&self.session.engine);
        let (timeout, silent) = (wait.timeout, self.session.replies != Replies::On);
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
        if let Some(command) = self.registry().lookup(&[&waiter.request[0]]) {
            self.stats().command(command.id).failed.add(1);
        }
        self.write_error(error, reply);
    }

    #[inline]
    pub(super) fn serve_waiters(&mut self) {
        while let Some((database, key)) = self.db.interests().next_ready_key() {
            self.serve_key(database, &key);
        }
    }

    #[cold]
    fn serve_key(&mut self, database: usize, key: &[u8]) {
        let selected = self.selected();
        self.select(database);
        (self.origin, self.serving) = (Origin::Exec, true);
        self.db.act_for_host(false);
        while let Some(waiter) = self.db.interests().next_waiter(key) {
            let request: Vec<&[u8]> = waiter.request.iter().map(Vec::as_slice).collect();
            let command = self.registry().lookup(&request).expect("it was looked up before");
            if waiter.moves {
                // Before the waiter is locked: whoever holds the destination may be unblocking it.
                command.for_each_key(&request, |key, _| self.db.interests().hold_key(key));
            }
            waiter.answer_with(|reply| {
                if let Err(error) = self.run_handler(command, &&request[..], reply) {
                    reply.clear();
                    self.fail_waiter(&waiter, &error, reply);
                }
            });
        }
        (self.origin, self.serving) = (Origin::Client, false);
        self.db.act_for_host(true);
        self.select(selected);
    }
}
