//! The dispatcher, and what it hands to a handler: the accessor, the session and the host.

use std::any::Any;
use std::ops::{Deref, DerefMut};

use ebbcache_protocol::Reply;

use super::batch::Prepared;
use super::{
    Access, Admission, Args, Call, Command, Flags, Group, Host, Locking, Origin, Registry, Replies,
    Session, Stop,
};
use crate::error::{CommandError, Result};
use crate::keyspace::{Db, Room, ShardSet, Wanted};
use crate::stats::Count;

/// About what storing one argument costs beyond its bytes.
const OVERHEAD_PER_WORD: usize = 8;

pub struct Context<'a> {
    pub(super) db: Db<'a>,
    pub session: &'a mut Session,
    host: &'a dyn Host,
    registry: &'static Registry,
    /// Of the command that is running.
    pub(super) origin: Origin,
    /// Whether a blocking command is being run again for its waiter.
    pub(super) serving: bool,
    /// Whether the script that is running began with memory full and has not yet written.
    script_lacks_room: bool,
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

/// The room to make for a request that may grow the data set.
#[inline]
pub(super) fn bytes_to_store(request: &[&[u8]]) -> usize {
    request.iter().map(|word| word.len() + OVERHEAD_PER_WORD).sum()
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
        mut db: Db<'a>,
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

    /// Puts encoded pushes in front of the outermost command's reply. The handler must not fail
    /// afterwards.
    pub fn push_ahead(&mut self, pushes: &[u8], reply: &mut Reply) {
        reply.buffer_mut().splice(self.reply_start..self.reply_start, pushes.iter().copied());
        self.reply_start += pushes.len();
    }

    /// Makes sure of room for `bytes` more. Call it before changing anything: the command may be
    /// stopped here and run again from the start.
    #[inline]
    pub fn reserve(&mut self, bytes: usize) -> Result {
        if bytes <= self.session.room.granted || self.db.has_room(bytes) {
            Ok(())
        } else if self.origin == Origin::Client {
            Err(CommandError::NeedsRoom(bytes))
        } else {
            self.reserve_at_once(bytes)
        }
    }

    /// As `reserve`, but without stopping the command, and drawing on the reserve if need be.
    pub(crate) fn reserve_at_once(&mut self, bytes: usize) -> Result {
        if self.db.has_room(bytes) {
            return Ok(());
        }
        self.db.make_room_at_once(bytes, self.session.room.baseline)
    }

    /// Whether `bytes` could fit beside the values that the command works on. If not, making room
    /// would evict every other key, and then those.
    #[cold]
    fn could_hold_with_inputs(&self, call: &Call, bytes: usize) -> bool {
        let mut inputs = ahash::AHashMap::new();
        call.command.for_each_key(call.request, |key, access| {
            if !access.contains(Access::OW) {
                inputs.insert(key, self.db.again(key).map_or(0, |entry| entry.bytes()));
            }
        });
        self.db.could_ever_hold(bytes.saturating_add(inputs.values().sum()))
    }

    /// Whether the command must wait while the expired fields of a huge hash are removed in slices.
    #[cold]
    fn meets_field_backlog(&mut self, call: &Call) -> bool {
        let mut left = false;
        if matches!(call.command.group, Group::Hash | Group::Generic | Group::Scripting) {
            let reduce = |key, _| left = left || self.db.reduce_field_backlog(key);
            call.command.for_each_key(call.request, reduce);
        }
        left
    }

    /// The most that the running command may reply. A transaction's commands share one limit.
    #[inline]
    pub fn reply_limit(&self) -> usize {
        self.db.longest_useful_reply().min(self.session.reply_budget).saturating_sub(self.replied)
    }

    /// Refuses, before it is built, a reply of `count` parts of at least `bytes_each`.
    pub fn check_reply_size(&self, count: usize, bytes_each: usize) -> Result {
        let fits = count.checked_mul(bytes_each).is_some_and(|bytes| bytes <= self.reply_limit());
        if fits { Ok(()) } else { Err(CommandError::REPLY_TOO_LARGE) }
    }

    /// Whether the script that is starting found memory full with nothing to evict. Its first
    /// write is then refused if it could grow, unless it calls `allow_writes_without_room`.
    pub fn script_lacks_room(&self) -> bool {
        self.script_lacks_room
    }

    pub fn allow_writes_without_room(&mut self) {
        self.script_lacks_room = false;
    }

    /// Runs one request from the client, and says whether the batch must stop.
    #[inline]
    pub(super) fn execute(&mut self, prepared: &Prepared<'a>, reply: &mut Reply) -> Option<Stop> {
        self.reply_start = reply.len();
        self.db.begin_command();
        match self.admit_and_run(prepared, reply) {
            Ok(None) => {}
            Ok(stop) => return stop,
            Err(error) => self.reject_from_client(prepared.command, error, reply),
        }
        self.session.stand_down();
        if self.session.replies != Replies::On {
            self.silence(reply);
        }
        if self.session.receives_pushes {
            self.host.answered(prepared.command, self.session, reply);
        }
        self.stop.take()
    }

    #[cold]
    fn silence(&mut self, reply: &mut Reply) {
        reply.truncate(self.reply_start);
        if let Replies::Skip(left) = self.session.replies {
            self.session.replies = if left > 1 { Replies::Skip(left - 1) } else { Replies::On };
        }
    }

    /// Fails if the request is refused before it runs; gives a `Stop` if it has to wait.
    #[inline(always)]
    fn admit_and_run(
        &mut self,
        prepared: &Prepared<'a>,
        reply: &mut Reply,
    ) -> Result<Option<Stop>> {
        let mut call = self.check(prepared.command, prepared.request, Origin::Client)?;
        let command = call.command;
        if let Some(transaction) = &self.session.transaction {
            if !command.is(Flags::UNQUEUED) {
                call.origin = Origin::Queueing;
            } else if let Locking::Transaction = command.locking {
                call.nested_flags = transaction.flags;
            }
        }
        match self.host.admit(&call) {
            Admission::Run => {}
            Admission::Refuse(error) => return Err(error),
            Admission::Defer => return Ok(Some(Stop::Deferred)),
        }
        let grows =
            (command.flags | call.nested_flags).intersects(Flags::DENYOOM | Flags::RUNS_SCRIPT);
        if grows && !self.make_room_for(&call)? {
            return Ok(Some(Stop::Retry));
        }
        if call.origin == Origin::Queueing {
            return self.enqueue(&call, prepared.shards, reply).map(|()| None);
        }
        let wanted = self.locks_for(&call, prepared.shards);
        if !self.db.lock(wanted, command.may_push_to_lists(), &mut self.session.place) {
            self.stats().count(Count::LockWaits, 1);
            return Ok(Some(Stop::Retry));
        }
        if self.db.held().token && !self.host.may_wait_for_shards() {
            self.db.unlock();
            return Ok(Some(Stop::Deferred));
        }
        self.db.keyspace().leave_line(&mut self.session.place);
        if let Some(key) = prepared.first_key {
            self.db.hashed = key;
        }
        if self.db.may_have_field_backlog() && self.meets_field_backlog(&call) {
            self.db.unlock();
            return Ok(Some(Stop::Retry));
        }
        let needs_room = self.run(call, reply);
        self.serve_waiters();
        self.db.unlock();
        self.session.reserving = needs_room.unwrap_or(0);
        Ok(needs_room.map(|_| Stop::Retry))
    }

    #[inline(always)]
    fn check<'r>(
        &self,
        command: Option<&'static Command>,
        request: &'r [&'r [u8]],
        origin: Origin,
    ) -> Result<Call<'r>> {
        let command = command.ok_or_else(|| self.registry.unknown(request))?;
        if !command.arity.allows(request.len()) {
            return Err(CommandError::wrong_arity(command.name));
        }
        Ok(Call { command, request, origin, nested_flags: Flags::empty() })
    }

    /// False if the room is not there yet.
    #[inline(always)]
    fn make_room_for(&mut self, call: &Call) -> Result<bool> {
        let need = match &self.session.transaction {
            Some(transaction) if call.origin == Origin::Client => transaction.need,
            // The room for queued commands is made by `EXEC`; this only finds out if it can be.
            Some(_) => 0,
            None if call.command.is(Flags::RUNS_SCRIPT) => bytes_to_store(&call.request[2..]),
            None => bytes_to_store(call.request).max(self.session.reserving),
        };
        self.script_lacks_room = false;
        let room = &mut self.session.room;
        if self.db.has_room(need) || (need > 0 && room.granted >= need) {
            room.granted = room.granted.max(need);
            return Ok(true);
        }
        let nests = call.command.is(Flags::RUNS_SCRIPT) || !call.nested_flags.is_empty();
        let restored = !nests || self.db.restore_reserve();
        match if restored { self.db.make_room(need, room) } else { Room::NotYet } {
            Room::Made => Ok(true),
            Room::NotYet => {
                self.db.keyspace().leave_line(&mut self.session.place);
                Ok(false)
            }
            Room::Impossible
                if (call.command.flags | call.nested_flags).contains(Flags::DENYOOM) =>
            {
                Err(CommandError::OUT_OF_MEMORY)
            }
            Room::Impossible => {
                self.script_lacks_room = true;
                Ok(true)
            }
        }
    }

    #[inline(always)]
    pub(super) fn locks_for(&self, call: &Call, shards: ShardSet) -> Wanted {
        match call.command.locking {
            Locking::Keys => Wanted { shards, token: false },
            Locking::All => {
                Wanted { shards: ShardSet::all(self.keyspace().shard_count()), token: false }
            }
            Locking::Discovering(discovers) => {
                Wanted { shards, token: discovers(self, call.request) }
            }
            Locking::Transaction => self.locks_for_transaction(),
        }
    }

    /// Runs a handler under the locks already held. Gives the bytes that it needs room for, if it
    /// stopped for that.
    #[inline(always)]
    fn run(&mut self, call: Call, reply: &mut Reply) -> Option<usize> {
        let (command, start, started) = (call.command, reply.len(), self.stopwatch.last());
        self.db.touches = !self.session.no_touch;
        let outer = std::mem::replace(&mut self.origin, call.origin);
        let result = self.run_handler(command, &call.request, reply);
        self.origin = outer;
        if let Err(mut error) = result {
            reply.truncate(start);
            if let CommandError::NeedsRoom(bytes) = error {
                if self.could_hold_with_inputs(&call, bytes) {
                    return Some(bytes);
                }
                error = CommandError::OUT_OF_MEMORY;
            }
            self.stats().command(command.id).failed.add(1);
            self.write_error(&error, reply);
        }
        let nanos = self.db.stopwatch.read() - started;
        self.stats().command(command.id).record(nanos, self.config().latency_tracking);
        self.host.executed(&call, nanos, self.selected());
        None
    }

    #[inline(always)]
    pub(super) fn run_handler(
        &mut self,
        command: &Command,
        request: &&[&[u8]],
        reply: &mut Reply,
    ) -> Result {
        let handler = command.handler.expect("a parent's arity asks for a subcommand");
        let args = Args::new(request, command.name_words);
        // Moving a whole `Result` of which success wrote one word stalls the processor, so only a
        // failure is moved.
        let bytes_max = command.is(Flags::READONLY).then(|| self.reply_limit());
        let mut failure = None;
        let mut run = |reply: &mut Reply| {
            if let Err(error) = handler(self, args, reply) {
                std::hint::cold_path();
                failure = Some(error);
            }
        };
        // Only a read can be taken back once its reply turns out too large.
        match bytes_max {
            Some(bytes_max) => reply_within(bytes_max, reply, run)?,
            None => run(reply),
        }
        failure.map_or(Ok(()), Err)
    }

    /// Runs a request from inside a transaction or script, and writes its reply or its error.
    /// Its keys must have been declared, unless the outer command holds the wide token.
    pub fn call(&mut self, request: &[&[u8]], origin: Origin, reply: &mut Reply) {
        self.call_command(self.registry.lookup(request), request, origin, reply);
    }

    /// As `call`, for a request that has been looked up.
    pub fn call_command(
        &mut self,
        command: Option<&'static Command>,
        request: &[&[u8]],
        origin: Origin,
        reply: &mut Reply,
    ) {
        self.db.begin_command();
        match self.check(command, request, origin).and_then(|call| self.admit_nested(call)) {
            Ok(call) => _ = self.run(call, reply),
            Err(error) => self.reject(command, &error, reply),
        }
    }

    /// Whether the locks held allow a nested request: the token, or the shards of all its keys.
    #[inline]
    pub fn may_call(&self, command: &'static Command, request: &[&[u8]]) -> bool {
        let held = self.db.held();
        held.token || {
            let mut shards = Prepared::new(self.keyspace(), Some(command), request, |_| {}).shards;
            matches!(command.locking, Locking::Keys) && shards.all(|it| held.shards.contains(it))
        }
    }

    fn admit_nested<'r>(&mut self, call: Call<'r>) -> Result<Call<'r>> {
        if let Admission::Refuse(error) = self.host.admit(&call) {
            return Err(error);
        }
        if call.command.is(Flags::DENYOOM) {
            let (need, in_script) = (bytes_to_store(call.request), call.origin == Origin::Script);
            if in_script && self.script_lacks_room {
                return Err(CommandError::OUT_OF_MEMORY);
            }
            self.db.keyspace().spend_room(&mut self.session.room, need);
            if in_script {
                self.reserve_at_once(need)?;
            }
        }
        self.script_lacks_room &= !(call.origin == Origin::Script && call.command.is(Flags::WRITE));
        if let Locking::All = call.command.locking {
            self.db.reach_all();
        }
        Ok(call)
    }

    /// Refuses a request without running it.
    #[cold]
    pub fn reject(&self, command: Option<&Command>, error: &CommandError, reply: &mut Reply) {
        if let Some(command) = command {
            self.stats().command(command.id).rejected.add(1);
        }
        self.write_error(error, reply);
    }

    pub(super) fn write_error(&self, error: &CommandError, reply: &mut Reply) {
        self.stats().count_error(error.as_bytes());
        reply.error(error.as_bytes());
    }
}
