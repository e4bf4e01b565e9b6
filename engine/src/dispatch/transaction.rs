//! Queues commands after `MULTI`, and runs them under all their locks at once.

use std::sync::Arc;

use ebbcache_protocol::Reply;
use ebbcache_protocol::number::parse_i64;

use super::queue::{Restart, Transaction};
use super::reservation::bytes_to_store;
use super::routing::is_misrouted;
use super::{Call, Command, Context, Effect, Flags, Locking, Origin, UNASKED_WORK_MAX};
use crate::error::{CommandError, Result};
use crate::keyspace::{ShardSet, Wanted};

/// The list of a client's watches keeps room for this many.
const WATCHES_KEPT: usize = 16;
/// A reply this short takes hardly more than the error that would replace it.
const SHORT_REPLY_MAX: usize = 128;
const REPLY_DROPPED: CommandError =
    CommandError::new("ERR the command ran, but its reply is larger than memory allows");

impl Context<'_> {
    pub(super) fn enqueue(&mut self, call: &Call, shards: ShardSet, reply: &mut Reply) -> Result {
        let command = call.command;
        if command.is(Flags::NO_MULTI) {
            return Err(CommandError::new("ERR Command not allowed inside a transaction"));
        }
        // By the time that it runs, an earlier command may have loaded another script.
        let wanted = self.locks_for(call, shards).with_token_if(command.is(Flags::RUNS_SCRIPT));
        let effect = call.effect(self.host);
        let kept_bytes = self.session.bytes_kept_by(command.group, call.request);
        let selects = command.name == "select";
        let database = selects.then(|| usize::try_from(parse_i64(call.request[1])?).ok()).flatten();
        let database = database.filter(|&it| it < self.keyspace().database_count());
        let transaction = self.session.transaction.as_mut().expect("only queued inside MULTI");
        reply.raw(b"+QUEUED\r\n");
        if transaction.doomed {
            return Ok(());
        }
        transaction.push(command, call.request, &self.session.uploads);
        transaction.database = database.or(transaction.database);
        transaction.kept_bytes += kept_bytes;
        transaction.wanted = transaction.wanted.union(wanted);
        transaction.flags |= command.flags;
        transaction.effect = transaction.effect.max(effect);
        transaction.writers += usize::from(effect >= Effect::MayWrite);
        transaction.slots = transaction.slots.and(self.slots);
        if command.is(Flags::DENYOOM) {
            transaction.need += bytes_to_store(call.request);
        }
        Ok(())
    }

    pub(super) fn locks_for_transaction(&self) -> Wanted {
        let queued = self.session.transaction.as_ref().map(|it| it.wanted).unwrap_or_default();
        let watched = self.keyspace().shards_of_interests(&self.session.watched);
        queued.union(watched.into())
    }

    /// Refuses a client's request. Inside `MULTI` that dooms the transaction.
    #[cold]
    pub(super) fn reject_from_client(
        &mut self,
        command: Option<&Command>,
        mut error: CommandError,
        reply: &mut Reply,
    ) {
        if command.is_some_and(|command| matches!(command.locking, Locking::Transaction)) {
            self.end_transaction();
            if !is_misrouted(&error) {
                let cause = error.as_bytes().strip_prefix(b"ERR ").unwrap_or(error.as_bytes());
                let discarded = "EXECABORT Transaction discarded because of: ";
                error = CommandError::quoting(discarded, cause, "");
            }
        } else if let Some(transaction) = &mut self.session.transaction {
            transaction.doom();
        }
        self.reject(command, &error, reply);
    }

    /// Whether the running command is part of an `EXEC` that may write.
    pub fn is_in_writing_transaction(&self) -> bool {
        self.nesting.has_writers
    }

    pub fn in_transaction(&self) -> bool {
        self.session.transaction.is_some()
    }

    pub(crate) fn begin_transaction(&mut self) {
        self.session.transaction = Some(Box::new(Transaction::new()));
    }

    /// Drops the queued commands and the watches.
    pub fn end_transaction(&mut self) {
        self.session.transaction = None;
        self.unwatch();
    }

    pub(crate) fn watch(&mut self, key: &[u8]) {
        let watch = Arc::clone(self.session.watch.get_or_insert_default());
        if let Some(interest) = self.db.interests().watch(key, &watch) {
            self.session.watched_bytes += interest.held_bytes();
            self.session.watched.push(interest);
        }
    }

    pub(crate) fn unwatch(&mut self) {
        (self.session.watch, self.session.watched_bytes) = (None, 0);
        self.session
            .watched
            .drain(..)
            .for_each(|interest| self.db.interests().end_interest(interest));
        self.session.watched.shrink_to(WATCHES_KEPT);
    }

    pub(crate) fn run_transaction(&mut self, reply: &mut Reply) -> Result {
        let no_multi = CommandError::new("ERR EXEC without MULTI");
        let transaction = self.session.transaction.take().ok_or(no_multi)?;
        self.session.watched.iter().for_each(|interest| self.db.interests().check_expiry(interest));
        // Once its watches have ended, a second attempt would not know of a change.
        let restart =
            if self.session.watch.is_none() { Restart::Possible } else { Restart::Impossible };
        let spoiled = self.session.watch.as_ref().is_some_and(|watch| watch.is_spoiled());
        self.unwatch();
        if transaction.doomed {
            return Err(CommandError::new(
                "EXECABORT Transaction discarded because of previous errors.",
            ));
        }
        if spoiled {
            reply.null_array();
            return Ok(());
        }
        reply.array(transaction.len());
        self.session.uploads.extend(transaction.uploads().cloned());
        self.restart = restart;
        // Refusing one write would leave the others applied.
        self.nesting.must_finish = transaction.writers > 1;
        self.nesting.has_writers = transaction.writers > 0;
        if transaction.bytes() > UNASKED_WORK_MAX {
            // The host must learn that this has been freed before a later request asks for memory.
            self.end_batch();
        }
        transaction.for_each_request(|command, request| self.call_queued(command, request, reply));
        self.replied = 0;
        if std::mem::replace(&mut self.restart, Restart::Impossible) == Restart::Wanted {
            self.session.transaction = Some(transaction);
            return Err(CommandError::NotYet);
        }
        Ok(())
    }

    /// A read past the reply limit refuses itself. Any other command must run, for the transaction
    /// to be whole, so it can only lose its reply.
    #[inline]
    fn call_queued(&mut self, command: &'static Command, request: &[&[u8]], reply: &mut Reply) {
        match self.restart {
            Restart::Wanted => return,
            _ if !command.can_be_taken_back() => self.restart = Restart::Impossible,
            _ => {}
        }
        // Measured from the start, which pushes that are put ahead may move.
        self.replied = reply.len() - self.reply_start;
        self.call_command(Some(command), request, Origin::Exec, reply);
        let start = self.reply_start + self.replied;
        let len = reply.len() - start;
        if len > SHORT_REPLY_MAX && len > self.reply_limit() && !self.keeps_long_reply(len) {
            reply.truncate(start);
            self.write_error(&REPLY_DROPPED, reply);
        }
    }
}
