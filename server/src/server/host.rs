//! The server's answers to the engine: whether a command may run, and what follows from it.

use std::time::Duration;

use ebbcache_engine::dispatch::{
    Admission, Call, Command, Effect, Flags, Grant, Host, Need, Origin, Session,
};
use ebbcache_engine::error::CommandError;
use ebbcache_engine::event::Event;
use ebbcache_engine::keyspace::Observer;
use ebbcache_engine::slots::Slot;
use ebbcache_protocol::Reply;

use super::Server;
use crate::client::memory::{Ask, Purpose};
use crate::client::{Client, ClientFlags};
use crate::journal::oversight as journal;
use crate::snapshots::Snapshots;
use crate::{cluster, scripting, worker};

/// Between two turns of a worker that waits for a busy script.
const BUSY_PAUSE: Duration = Duration::from_millis(1);

#[cold]
fn refusal_while_subscribed(command: &Command) -> CommandError {
    let allowed = "': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in \
                   this context";
    CommandError::quoting("ERR Can't execute '", command.name.as_bytes(), allowed)
}

/// A command with keys, such as `WATCH`, might wait for the script's shards for ever.
#[cold]
fn runs_while_busy(command: &Command) -> bool {
    command.is(Flags::ALLOW_BUSY) && command.key_specs().is_empty()
}

/// For expiry and eviction that no client caused.
impl Observer for Server {
    fn key_event(&self, database: usize, event: Event, key: &[u8]) {
        // A key of a lost slot may expire or be evicted here while it lives on elsewhere.
        if self.engine.keyspace.serves_key(key) {
            self.messaging.key_event(database, event, key);
        }
    }

    fn field_event(&self, database: usize, event: Event, key: &[u8], fields: &[&[u8]]) {
        if self.engine.keyspace.serves_key(key) {
            self.messaging.field_event(database, event, key, fields);
        }
    }

    fn key_changed(&self, key: &[u8], _by_command: bool) {
        self.messaging.tracking.invalidate_key(key, None);
    }

    fn changes_ended(&self) {
        self.messaging.tracking.prefixes.send_gathered();
    }
}

impl Observer for Client {
    fn key_event(&self, database: usize, event: Event, key: &[u8]) {
        self.server.key_event(database, event, key);
    }

    fn field_event(&self, database: usize, event: Event, key: &[u8], fields: &[&[u8]]) {
        self.server.field_event(database, event, key, fields);
    }

    fn key_changed(&self, key: &[u8], by_command: bool) {
        self.server.messaging.tracking.invalidate_key(key, by_command.then_some(self.id));
    }

    fn changes_ended(&self) {
        self.server.changes_ended();
    }

    fn keys_replaced(&self) {
        self.server.messaging.tracking.invalidate_all();
    }

    fn flushed_all(&self) {
        self.server.snapshots.save_empty();
    }

    /// The shard may be a busy script's, and `SCRIPT KILL` may be on its way to this very worker.
    fn while_waiting(&self) {
        let busy = &self.server.scripting.busy;
        if !busy.any() {
            return std::thread::yield_now();
        }
        // No other command may start beneath this one, even if the script ends.
        busy.prolong(worker::serve_others);
        std::thread::sleep(BUSY_PAUSE);
    }
}

/// Whether this is outside the runtime. If not, a deferred request is run there next.
fn is_outside_or_asks(client: &Client) -> bool {
    let is_outside = worker::is_outside();
    if !is_outside {
        client.set(ClientFlags::NEEDS_OUTSIDE, true);
    }
    is_outside
}

#[cold]
fn note_write(client: &Client, call: &Call, database: usize) {
    if call.command.effect() != Effect::Writes {
        return;
    }
    if client.is(ClientFlags::WATCHED_FOR_WRITES) {
        client.server.snapshots.freshness.note_write();
    }
    if client.is(ClientFlags::WRITES_LOCALLY) && !client.is(ClientFlags::PRIMARY) {
        client.server.replication.following.own_keys.note(call, database);
    }
}

const OF_SNAPSHOTS: ClientFlags = ClientFlags::LOADING.union(ClientFlags::WRITES_STOPPED);
const OF_A_REPLICA: ClientFlags = ClientFlags::READ_ONLY.union(ClientFlags::OUT_OF_SERVICE);
/// The states of the server in which it refuses some commands.
const SERVER_STATES: ClientFlags =
    OF_SNAPSHOTS.union(OF_A_REPLICA).union(ClientFlags::TOO_FEW_REPLICAS);

#[inline(never)]
fn refusal_by_state(client: &Client, call: &Call) -> Option<CommandError> {
    let replication = &client.server.replication;
    let has_too_few = client.is(ClientFlags::TOO_FEW_REPLICAS);
    client
        .is(OF_SNAPSHOTS)
        .then(|| Snapshots::refusal(client, call))
        .flatten()
        .or_else(|| client.is(OF_A_REPLICA).then(|| replication.following.refusal(client, call))?)
        .or_else(|| has_too_few.then(|| replication.primary.refusal(client, call))?)
}

impl Host for Client {
    #[inline(always)]
    fn authorize(&self, call: &Call) -> Result<(), CommandError> {
        let is_limited = self.is(ClientFlags::UNAUTHENTICATED | ClientFlags::RESTRICTED);
        if is_limited { self.server.access.check(self, call) } else { Ok(()) }
    }

    fn admit(&self, call: &Call) -> Admission {
        let command = call.command;
        if let Err(refusal) = self.authorize(call) {
            return Admission::Refuse(refusal);
        }
        if self.is(SERVER_STATES)
            && let Some(refusal) = refusal_by_state(self, call)
        {
            return Admission::Refuse(refusal);
        }
        if self.is(ClientFlags::JOURNALED)
            && let Some(restraint) = journal::restraint(self, call)
        {
            return restraint;
        }
        if matches!(call.origin, Origin::Exec | Origin::Script) {
            return Admission::Run;
        }
        if self.only_listens() && !command.is(Flags::WHILE_SUBSCRIBED) {
            return Admission::Refuse(refusal_while_subscribed(command));
        }
        if self.server.scripting.busy.any() && !runs_while_busy(command) {
            return Admission::Refuse(self.server.scripting.busy.refusal());
        }
        if let Some(restraint) = self.server.oversight.restraint(self, call) {
            return restraint;
        }
        if call.runs_script() && call.origin == Origin::Client && !is_outside_or_asks(self) {
            return Admission::Defer;
        }
        Admission::Run
    }

    fn await_slot(&self, slot: Slot) -> bool {
        self.server.cluster.as_ref().is_some_and(|it| cluster::await_slot(it, self, slot))
    }

    fn effect_of_script(&self, call: &Call) -> Effect {
        scripting::effect_of(self.server, call)
    }

    fn may_wait_for_shards(&self) -> bool {
        self.server.workers.len() == 1 || is_outside_or_asks(self)
    }

    fn ask_for(&self, need: Need, may_wait: bool) -> Grant {
        let (purpose, bytes) = match need {
            Need::Buffer(bytes) => (Purpose::Buffer, bytes),
            Need::Work(bytes) => (Purpose::Work, bytes),
        };
        self.account().ask(Ask { purpose, bytes }, may_wait)
    }

    fn unknown(&self, request: &[&[u8]]) {
        self.server.missing.note(self, request);
    }

    fn executed(&self, call: &Call, nanos: u64, database: usize) {
        self.server.oversight.oversee(self, call, nanos, database);
        if self.is(ClientFlags::WATCHED_FOR_WRITES | ClientFlags::WRITES_LOCALLY) {
            note_write(self, call, database);
        }
        if self.is(ClientFlags::JOURNALED) {
            journal::note(self, call);
        }
        if self.is(ClientFlags::TRACKING) {
            self.server.messaging.tracking.remember_reads(self, call);
        }
    }

    #[cold]
    fn failed(&self, _command: Option<&Command>, error: &CommandError) {
        if let Some(kind) = self.server.refusals.kind_of(error) {
            kind.note(self.server.circumstances());
        }
    }

    fn answered(&self, command: Option<&Command>, session: &Session, reply: &mut Reply) {
        self.tracker.end_caching_exception(command, session);
        self.send_mail_behind(reply);
    }
}
