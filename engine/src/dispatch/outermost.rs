//! The way of a client's own request: admission, room, locks, the handler, and then the waiters.

use ebbcache_protocol::Reply;

use super::batch::Prepared;
use super::context::Nesting;
use super::{Admission, Call, Command, Context, Flags, Group, Locking, Origin, Replies, Stop};
use crate::error::Result;
use crate::keyspace::{ShardSet, Wanted};
use crate::stats::Count;

impl<'a> Context<'a> {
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
        self.session.end_request();
        if self.session.replies != Replies::On {
            self.silence(reply);
        }
        if self.session.receives_pushes {
            self.host.answered(prepared.command, self.session, reply);
        }
        self.stop.take()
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
                call.database = transaction.database.unwrap_or(call.database);
            } else if let Locking::Transaction = command.locking {
                (call.nested_flags, call.nested_effect) = (transaction.flags, transaction.effect);
            }
        }
        if self.keyspace().is_clustered()
            && !self.serves_lone_key(prepared.lone_key())
            && let Some(stop) = self.route(&call)?
        {
            return Ok(Some(stop));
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
        Ok(self.lock_and_run(&call, prepared, reply))
    }

    #[inline(always)]
    fn lock_and_run(
        &mut self,
        call: &Call,
        prepared: &Prepared<'a>,
        reply: &mut Reply,
    ) -> Option<Stop> {
        let may_share = self.keyspace().shares_reads() && call.command.only_reads();
        let read_key = if may_share { prepared.lone_key() } else { None };
        if !read_key.is_some_and(|key| self.db.share(key)) && !self.lock(call, prepared) {
            self.stats().count(Count::LockWaits, 1);
            return Some(Stop::Retry);
        }
        if let Some(key) = read_key {
            self.db.count_read(key);
        }
        if self.db.held().has_token() && !self.host.may_wait_for_shards() {
            self.db.unlock();
            return Some(Stop::Deferred);
        }
        self.db.keyspace().leave_line(&mut self.session.ticket);
        if let Some(key) = prepared.first_key {
            self.db.remember_hash(key);
        }
        if self.db.must_admit_again()
            || (self.keyspace().is_clustered() && !self.serves_slots(call))
            || (self.db.snapshot_waits().are_possible() && self.meets_snapshot(call))
            || (self.db.expirer().may_have_field_backlog() && self.meets_field_backlog(call))
        {
            self.db.unlock();
            return Some(Stop::Retry);
        }
        let nests = call.runs_script() || !call.nested_flags.is_empty();
        if nests {
            self.db.pin_keys();
        }
        let needs_room = self.run(call, reply);
        if nests {
            self.db.unpin_keys();
            self.nesting = Nesting::default();
        }
        self.serve_waiters();
        self.db.unlock();
        self.session.reserving = needs_room.unwrap_or(0);
        needs_room.map(|_| Stop::Retry)
    }

    #[inline(always)]
    fn lock(&mut self, call: &Call, prepared: &Prepared) -> bool {
        let Some(key) =
            prepared.lone_key().filter(|_| matches!(call.command.locking, Locking::Keys))
        else {
            return self.lock_several(call, prepared);
        };
        let wanted = ShardSet::of(self.keyspace().shard_of(key.hash)).into();
        self.db.lock(&wanted, call.command.may_push_to_lists(), &mut self.session.ticket)
    }

    #[inline(never)]
    fn lock_several(&mut self, call: &Call, prepared: &Prepared) -> bool {
        let mut wanted = self.locks_for(call, prepared.shards);
        if self.keyspace().is_clustered() {
            self.pin_slot(&mut wanted);
        }
        self.db.lock(&wanted, call.command.may_push_to_lists(), &mut self.session.ticket)
    }

    #[inline(always)]
    pub(super) fn locks_for(&self, call: &Call, shards: ShardSet) -> Wanted {
        let wanted = match call.command.locking {
            Locking::Keys => shards.into(),
            Locking::All => ShardSet::all(self.keyspace().shard_count()).into(),
            Locking::Barrier => Wanted::everything(self.keyspace().shard_count()),
            Locking::Discovering(discovers) => {
                Wanted::from(shards).with_token_if(discovers(self, call.request))
            }
            Locking::Transaction => self.locks_for_transaction(),
        };
        // A barrier must be able to wait for it.
        let is_unseen = wanted.is_empty() && call.command.is(Command::EFFECT_FLAGS);
        if is_unseen { self.db.own_lock() } else { wanted }
    }

    /// Whether the command must wait while the expired fields of a huge hash are removed in slices.
    #[cold]
    fn meets_field_backlog(&mut self, call: &Call) -> bool {
        let mut left = false;
        if matches!(call.command.group, Group::Hash | Group::Generic | Group::Scripting) {
            let reduce = |key, _| left = left || self.db.expirer().reduce_field_backlog(key);
            call.command.for_each_key(call.request, reduce);
        }
        left
    }

    #[cold]
    fn silence(&mut self, reply: &mut Reply) {
        reply.truncate(self.reply_start);
        if let Replies::Skip(left) = self.session.replies {
            self.session.replies = if left > 1 { Replies::Skip(left - 1) } else { Replies::On };
        }
    }
}
