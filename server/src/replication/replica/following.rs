//! What is known of the link to the primary, and what clients are refused because of it.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

use ebbcache_engine::dispatch::{Call, Engine, Flags};
use ebbcache_engine::error::CommandError;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::watch;

use super::memo::Memo;
use super::own_keys::OwnKeys;
use crate::client::{Client, ClientFlags, Roster};
use crate::replication::lineage::{Lineage, Role};
use crate::replication::settings::Address;
use crate::scripting::allows_stale;
use crate::settings::CurrentSettings;

const READ_ONLY: CommandError =
    CommandError::new("READONLY You can't write against a read only replica.");
const STALE: CommandError = CommandError::new(
    "MASTERDOWN Link with MASTER is down and replica-serve-stale-data is set to 'no'.",
);
/// Sentinel takes a server that answers `LOADING` or `MASTERDOWN` for alive, and any other for dead.
const EMPTIED: CommandError = CommandError::new(
    "NODATA this primary has restarted without its data, and waits for Sentinel to replace it",
);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Link {
    #[default]
    Down,
    Connecting,
    /// A full copy is on its way to the disk. Its size may not be known.
    Receiving {
        bytes: u64,
        total: Option<u64>,
    },
    Loading,
    Up,
    /// The keys may differ from the primary's, for this reason. Only `REPLICAOF` ends it.
    Halted(String),
}

/// What `FAILOVER` was told, and when.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    pub target: Option<Address>,
    pub began: Instant,
    pub timeout: Option<Duration>,
    pub is_forced: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failover {
    /// Writes are paused until a replica, or the one named, has them all.
    Waiting(Plan),
    /// This server is a replica already, and is asking its new primary to become one.
    InProgress { deadline: Option<Instant> },
}

#[derive(Clone, Default)]
pub struct Status {
    /// `None` on a primary.
    pub primary: Option<Address>,
    pub link: Link,
    /// From a halt until a new copy or a promotion, through restarts. The keys are not served meanwhile.
    pub has_diverged: bool,
    /// When the link was last up, if it has been and is not now.
    pub down_since: Option<Instant>,
    pub last_heard: Option<Instant>,
    pub failover: Option<Failover>,
    /// A primary that has come back without its data acts dead until then.
    pub emptied_until: Option<Instant>,
}

pub struct Following {
    engine: Arc<Engine>,
    settings: Arc<CurrentSettings>,
    clients: Arc<Roster>,
    lineage: Arc<Lineage>,
    status: Mutex<Status>,
    /// Held while the role or the history changes, while the link applies a batch, and while a
    /// replica is taken on. It counts the changes of role, so that nothing from a former primary is
    /// applied.
    term: Mutex<u64>,
    /// Wakes the link after each.
    pub(super) orders: watch::Sender<u64>,
    pub(super) memo: Mutex<Memo>,
    pub own_keys: OwnKeys,
    pub bytes_in: AtomicU64,
}

impl Following {
    pub fn new(
        engine: &Arc<Engine>,
        settings: &Arc<CurrentSettings>,
        clients: &Arc<Roster>,
        lineage: &Arc<Lineage>,
    ) -> Self {
        Self {
            engine: Arc::clone(engine),
            settings: Arc::clone(settings),
            clients: Arc::clone(clients),
            lineage: Arc::clone(lineage),
            status: Mutex::default(),
            term: Mutex::new(0),
            orders: watch::Sender::new(0),
            memo: Mutex::new(Memo::of(&settings.get())),
            own_keys: OwnKeys::default(),
            bytes_in: AtomicU64::new(0),
        }
    }

    pub fn status(&self) -> Status {
        self.status.lock().clone()
    }

    /// For figures that change nothing of what clients may do.
    pub(super) fn note(&self, change: impl FnOnce(&mut Status)) {
        change(&mut self.status.lock());
    }

    pub(super) fn change(&self, change: impl FnOnce(&mut Status)) {
        let mut status = self.status.lock();
        change(&mut status);
        let settings = &self.settings.get().replication;
        let is_replica = status.primary.is_some();
        let is_linked = status.link == Link::Up;
        self.lineage.set_role(if is_replica { Role::Replica { is_linked } } else { Role::Primary });
        let is_out = status.has_diverged
            || status.emptied_until.is_some()
            || (is_replica && !is_linked && !settings.serves_stale_data);
        self.clients.set_on_all(ClientFlags::OUT_OF_SERVICE, is_out);
        // Writes wait out a failover, which may yet leave this server the primary.
        let refuses_writes = is_replica && settings.is_read_only && status.failover.is_none();
        self.clients.set_on_all(ClientFlags::READ_ONLY, refuses_writes);
        self.clients.set_on_all(ClientFlags::WRITES_LOCALLY, is_replica && !settings.is_read_only);
        self.engine.keyspace.admit_again();
    }

    pub(super) fn set_diverged(&self, has_diverged: bool) {
        self.change(|status| status.has_diverged = has_diverged);
        let mut memo = self.memo.lock();
        if std::mem::replace(&mut memo.has_diverged, has_diverged) != has_diverged {
            memo.save();
        }
    }

    pub fn follow_settings(&self) {
        self.change(|_| {});
    }

    /// Keeps the link from applying anything, for a change of role that `Term::end` then announces.
    pub(super) fn hold_term(&self) -> Term<'_> {
        Term { number: self.term.lock(), following: self }
    }

    /// As `hold_term`, unless the role has changed since `term`.
    pub(super) fn hold_term_if(&self, term: u64) -> Option<Term<'_>> {
        Some(self.hold_term()).filter(|held| *held.number == term)
    }

    /// For a client that is flagged `READ_ONLY` or `OUT_OF_SERVICE`.
    #[inline]
    pub fn refusal(&self, client: &Client, call: &Call) -> Option<CommandError> {
        if client.is(ClientFlags::READ_ONLY) && call.begins_writing(client) {
            return Some(READ_ONLY);
        }
        let is_out = client.is(ClientFlags::OUT_OF_SERVICE) && !runs_without_data(client, call);
        (is_out && !call.follows_write()).then(|| self.why_out_of_service())
    }

    #[cold]
    fn why_out_of_service(&self) -> CommandError {
        match &*self.status.lock() {
            Status { link: Link::Halted(cause), .. } => {
                CommandError::text(format!("MASTERDOWN this replica has stopped: {cause}"))
            }
            Status { has_diverged: true, .. } => {
                CommandError::new("MASTERDOWN this replica has stopped, and waits for a new copy")
            }
            Status { emptied_until: Some(_), .. } => EMPTIED,
            _ => STALE,
        }
    }

    /// What Sentinel is told. A replica that is no copy of its primary must not be promoted.
    pub fn priority(&self) -> u32 {
        if self.is_ready() { self.settings.get().replication.priority } else { 0 }
    }

    /// False on a replica without a sound copy, and on a primary that acts dead.
    pub fn is_ready(&self) -> bool {
        let status = self.status.lock();
        let is_sound = !status.has_diverged && status.link != Link::Loading;
        let has_copy = is_sound && self.lineage.history().is_shared;
        status.emptied_until.is_none() && (status.primary.is_none() || has_copy)
    }
}

#[cold]
fn runs_without_data(client: &Client, call: &Call) -> bool {
    let is_script = call.command.is(Flags::RUNS_SCRIPT);
    call.command.is(Flags::STALE) && (!is_script || allows_stale(client.server, call))
}

pub struct Term<'a> {
    number: MutexGuard<'a, u64>,
    following: &'a Following,
}

impl Term<'_> {
    /// Has the link give up what it is doing, and look at the status again.
    pub(super) fn end(mut self) {
        *self.number += 1;
        self.following.orders.send_replace(*self.number);
    }
}
