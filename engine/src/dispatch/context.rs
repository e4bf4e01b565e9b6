//! What a handler is given: the accessor, the session, the host, and the limit on its reply.

use std::any::Any;
use std::ops::{Deref, DerefMut};

use ebbcache_protocol::Reply;

use super::named_slots::NamedSlots;
use super::{Host, Origin, Registry, Session, Stop};
use crate::error::{CommandError, Result};
use crate::keyspace::{Db, Driver};

/// What a reply may hold beyond its bytes in memory, for framing.
const REPLY_ALLOWANCE: usize = 16 << 20;
const REPLY_LIMIT_WITHOUT_MAXMEMORY: usize = 1 << 30;

pub struct Context<'a> {
    pub(super) db: Driver<'a>,
    pub session: &'a mut Session,
    pub(super) host: &'a dyn Host,
    pub(super) registry: &'static Registry,
    /// Of the command that is running.
    pub(super) origin: Origin,
    /// Whether a blocking command is being run again for its waiter.
    pub(super) serving: bool,
    /// Whether the script that is running began with memory full and has not yet written.
    pub(super) script_lacks_room: bool,
    /// On a cluster node, the slot of the outermost command.
    pub(super) slots: NamedSlots,
    pub(super) script_keeps_to_slot: bool,
    /// Where the reply to the outermost command begins.
    pub(super) reply_start: usize,
    /// What the earlier commands of the running transaction have replied.
    pub(super) replied: usize,
    /// Ends the batch after this command.
    pub(super) stop: Option<Stop>,
}

impl<'a> Deref for Context<'a> {
    type Target = Db<'a>;

    #[inline]
    fn deref(&self) -> &Db<'a> {
        &self.db
    }
}

impl DerefMut for Context<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.db
    }
}

impl Drop for Context<'_> {
    fn drop(&mut self) {
        self.session.database = self.db.selected();
    }
}

/// Fails if `write` would add more than `bytes_max` to the reply. A command that changes what it
/// returns writes its reply through this first.
#[inline(always)]
pub fn reply_within<R>(
    bytes_max: usize,
    reply: &mut Reply,
    write: impl FnOnce(&mut Reply) -> R,
) -> Result<R> {
    let limit = reply.len().saturating_add(bytes_max);
    reply.set_limit(limit);
    let outcome = write(reply);
    reply.set_limit(usize::MAX);
    // The limit stops only growth, and the buffer may have had more room than that.
    let too_large = reply.overflowed() || reply.len() > limit;
    if too_large { Err(CommandError::REPLY_TOO_LARGE) } else { Ok(outcome) }
}

impl<'a> Context<'a> {
    pub(super) fn new(
        mut db: Driver<'a>,
        session: &'a mut Session,
        host: &'a dyn Host,
        registry: &'static Registry,
    ) -> Self {
        db.select(session.database);
        let origin = Origin::Client;
        Self {
            db,
            session,
            host,
            registry,
            origin,
            serving: false,
            script_lacks_room: false,
            slots: NamedSlots::Nothing,
            script_keeps_to_slot: false,
            reply_start: 0,
            replied: 0,
            stop: None,
        }
    }

    /// The host, for the handlers that it declared itself.
    pub fn host<H: Host>(&self) -> &'a H {
        (self.host as &dyn Any).downcast_ref().expect("a host's commands run under that host")
    }

    pub fn registry(&self) -> &'static Registry {
        self.registry
    }

    pub fn origin(&self) -> Origin {
        self.origin
    }

    /// Returns to the host after this command, before the next request runs.
    pub fn end_batch(&mut self) {
        self.stop.get_or_insert(Stop::Done);
    }

    /// Lets go of the shards early, unless a transaction or script has further use for them.
    /// The handler must not reach a key afterwards.
    pub fn release_shards(&mut self) {
        if self.origin == Origin::Client {
            self.db.unlock();
        }
    }

    /// Repeats `slice` until it gives true, and lets other clients run in between, except inside a
    /// transaction or script. It may have to start again, so it must change nothing but its state.
    pub fn in_slices<State: Any + Default + Send>(
        &mut self,
        mut slice: impl FnMut(&mut Self, &mut State) -> Result<bool>,
    ) -> Result<State> {
        let suspended = self.session.suspended.take().and_then(|state| state.downcast().ok());
        let mut state: State = suspended.map_or_else(State::default, |state| *state);
        while !slice(self, &mut state)? {
            if self.origin == Origin::Client {
                self.session.suspended = Some(Box::new(state));
                return Err(CommandError::NotYet);
            }
        }
        Ok(state)
    }

    /// Puts encoded pushes in front of the outermost command's reply. The handler must not fail
    /// afterwards.
    pub fn push_ahead(&mut self, pushes: &[u8], reply: &mut Reply) {
        reply.buffer_mut().extend_from_slice(pushes);
        reply.move_end_to(self.reply_start, pushes.len());
        self.reply_start += pushes.len();
    }

    /// The most that the running command may reply. A transaction's commands share one limit.
    #[inline]
    pub fn reply_limit(&self) -> usize {
        self.longest_useful_reply().min(self.session.reply_budget).saturating_sub(self.replied)
    }

    /// No reply need be longer than this for whatever is stored to be read.
    #[inline]
    fn longest_useful_reply(&self) -> usize {
        let limit = match self.config().maxmemory {
            0 => REPLY_LIMIT_WITHOUT_MAXMEMORY,
            maxmemory => maxmemory,
        };
        limit.max(self.keyspace().used_memory()).saturating_add(REPLY_ALLOWANCE)
    }

    /// Refuses, before it is built, a reply of `count` parts of at least `bytes_each`.
    pub fn check_reply_size(&self, count: usize, bytes_each: usize) -> Result {
        let fits = count.checked_mul(bytes_each).is_some_and(|bytes| bytes <= self.reply_limit());
        if fits { Ok(()) } else { Err(CommandError::REPLY_TOO_LARGE) }
    }
}
