//! What the engine keeps for one client between commands.

use std::any::Any;
use std::sync::Arc;

use super::queue::Transaction;
use super::{Blocked, Engine, Group, Registry, Upload};
use crate::keyspace::{Interest, RoomClaim, Ticket};
use crate::shard::Watch;

/// The modes of `CLIENT REPLY`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Replies {
    #[default]
    On,
    Off,
    /// Off for this many commands, the present one included.
    Skip(u8),
}

/// Which slots a client of a cluster node may use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Routing {
    #[default]
    Served,
    /// After `READONLY`: to read, also those that a replica has.
    Copies,
    /// Any. This is the node itself, storing the keys that it is handed.
    Off,
}

pub struct Session {
    pub(super) engine: Arc<Engine>,
    pub(super) database: usize,
    /// `CLIENT NO-TOUCH`.
    pub no_touch: bool,
    /// Its commands come from a log of effects: a primary's, or the append-only file.
    pub replays: bool,
    /// `rename-command` does not hold for it, from its next batch on. Nor does it if it `replays`.
    pub uses_original_names: bool,
    /// The log's offset after its latest effects, between batches.
    pub logged_to: u64,
    pub replies: Replies,
    pub routing: Routing,
    /// Asks for `Host::answered`.
    pub receives_pushes: bool,
    /// The most that the host will hold of one reply without being asked.
    pub reply_budget: usize,
    /// Those that the batch's words are borrowed from. The host clears them after it.
    pub uploads: Vec<Upload>,
    pub(super) transaction: Option<Box<Transaction>>,
    pub(super) watch: Option<Arc<Watch>>,
    pub(super) watched: Vec<Interest>,
    pub(super) watched_bytes: usize,
    pub(super) blocked: Option<Blocked>,
    pub(super) ticket: Ticket,
    pub(super) room: RoomClaim,
    /// What the handler of the request being retried asked to `reserve`.
    pub(super) reserving: usize,
    /// How far that handler had got, if it works in slices.
    pub(super) suspended: Option<Box<dyn Any + Send>>,
}

impl Session {
    pub fn new(engine: Arc<Engine>) -> Self {
        Self {
            engine,
            database: 0,
            no_touch: false,
            replays: false,
            uses_original_names: false,
            logged_to: 0,
            replies: Replies::On,
            routing: Routing::Served,
            receives_pushes: false,
            reply_budget: usize::MAX,
            uploads: Vec::new(),
            transaction: None,
            watch: None,
            watched: Vec::new(),
            watched_bytes: 0,
            blocked: None,
            ticket: Ticket::default(),
            room: RoomClaim::default(),
            reserving: 0,
            suspended: None,
        }
    }

    /// Where its requests are looked up.
    #[inline]
    pub fn registry(&self) -> &'static Registry {
        let registry = self.engine.registry;
        if self.replays || self.uses_original_names { registry.original() } else { registry }
    }

    /// The selected database, between batches.
    pub fn database(&self) -> usize {
        self.database
    }

    /// Inside `MULTI`, the number of commands queued and the bytes that they hold.
    pub fn queued(&self) -> Option<(usize, usize)> {
        self.transaction.as_ref().map(|transaction| (transaction.len(), transaction.bytes()))
    }

    /// The memory in its queued commands and its watches.
    #[inline]
    pub fn held_bytes(&self) -> usize {
        self.watched_bytes + self.queued().map_or(0, |(_, bytes)| bytes)
    }

    /// The bytes of uploads that a request stores with no copy. The commands that edit a string
    /// do copy them, but `reserve` that for themselves.
    #[inline]
    pub(super) fn bytes_kept_by(&self, group: Group, request: &[&[u8]]) -> usize {
        if self.uploads.is_empty() || group != Group::String {
            return 0;
        }
        let kept = request.iter().filter(|word| Upload::behind(word, &self.uploads).is_some());
        kept.map(|word| word.len()).sum()
    }

    pub fn watched_keys(&self) -> usize {
        self.watched.len()
    }

    /// After `Stop::Blocked`, the wait.
    pub fn take_blocked(&mut self) -> Option<Blocked> {
        self.blocked.take()
    }

    /// After `Stop::Retry`: false while the locks that it waits for are still out of reach.
    /// Asking keeps its place in line, and is far cheaper than trying.
    pub fn is_its_turn(&mut self) -> bool {
        self.engine.keyspace.is_turn_of(&mut self.ticket)
    }

    /// Gives up the place in line and the room of a request that is not retried at once.
    #[inline(always)]
    pub fn stand_down(&mut self) {
        self.engine.keyspace.leave_line(&mut self.ticket);
        self.engine.keyspace.release_room(&mut self.room);
        self.reserving = 0;
    }

    /// Also forgets the request's progress, since it will not be offered again.
    #[inline(always)]
    pub fn end_request(&mut self) {
        self.stand_down();
        self.suspended = None;
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.stand_down();
        self.watched.drain(..).for_each(|interest| self.engine.keyspace.end_interest(interest));
    }
}
