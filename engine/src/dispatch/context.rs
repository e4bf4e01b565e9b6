//! What a handler is given: the accessor, the session and the host.

use std::any::Any;
use std::ops::{Deref, DerefMut};

use ebbcache_protocol::Reply;

use super::named_slots::NamedSlots;
use super::queue::Restart;
use super::{Host, Origin, Registry, Session, Stop};
use crate::error::{CommandError, Result};
use crate::keyspace::{Db, Driver};

/// How far the running script or transaction has got.
#[derive(Default)]
pub(super) struct Nesting {
    /// It began with memory full and nothing to evict, and has not written yet.
    pub lacks_room: bool,
    pub has_written: bool,
    /// It is a transaction with a command that may write, wherever in it.
    pub has_writers: bool,
    /// Its writes may pass `maxmemory`, and are refused only if the process could not survive them.
    pub must_finish: bool,
    /// The room that it has asked for on its way.
    pub reserved_bytes: usize,
}

pub struct Context<'a> {
    pub(super) db: Driver<'a>,
    pub session: &'a mut Session,
    pub(super) host: &'a dyn Host,
    pub(super) registry: &'static Registry,
    /// Of the command that is running.
    pub(super) origin: Origin,
    /// Whether a blocking command is being run again for its waiter.
    pub(super) serving: bool,
    pub(super) nesting: Nesting,
    /// On a cluster node, the slot of the outermost command.
    pub(super) slots: NamedSlots,
    pub(super) script_keeps_to_slot: bool,
    /// Where the reply to the outermost command begins.
    pub(super) reply_start: usize,
    /// What the earlier commands of the running transaction have replied.
    pub(super) replied: usize,
    pub(super) restart: Restart,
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
        self.session.logged_to = self.logged_to();
    }
}

impl<'a> Context<'a> {
    pub(super) fn new(
        mut db: Driver<'a>,
        session: &'a mut Session,
        host: &'a dyn Host,
        registry: &'static Registry,
    ) -> Self {
        db.select(session.database);
        db.set_replaying(session.replays);
        let origin = Origin::Client;
        Self {
            db,
            session,
            host,
            registry,
            origin,
            serving: false,
            nesting: Nesting::default(),
            slots: NamedSlots::Nothing,
            script_keeps_to_slot: false,
            reply_start: 0,
            replied: 0,
            restart: Restart::Impossible,
            stop: None,
        }
    }

    /// The host, for the handlers that it declared itself.
    pub fn host<H: Host>(&self) -> &'a H {
        let cast = |host: &'a dyn Host| (host as &dyn Any).downcast_ref();
        cast(self.host)
            .or_else(|| cast(self.host.stands_for()?))
            .expect("a host's commands run under that host")
    }

    pub fn registry(&self) -> &'static Registry {
        self.registry
    }

    pub fn origin(&self) -> Origin {
        self.origin
    }

    /// The log's offset after this client's latest effects, those of the running command apart.
    #[inline]
    pub fn logged_to(&self) -> u64 {
        if self.db.logged_to() > 0 { self.db.logged_to() } else { self.session.logged_to }
    }

    /// Returns to the host after this command, before the next request runs.
    pub fn end_batch(&mut self) {
        self.stop.get_or_insert(Stop::Done);
    }

    /// Repeats `slice` until it gives true, and lets other clients run in between, except inside a
    /// transaction or script. It may never be finished, so it must change nothing but its state.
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
}
