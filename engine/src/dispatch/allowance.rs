//! The memory that a request takes outside `maxmemory`, and asking the host for more of it.
//!
//! The host gives each batch a budget for replies. A command whose reply passes it is taken back,
//! and runs again once the host has given more. A command that has changed something cannot wait, so
//! inside a script, or a transaction that has written, it gets what is free at that moment. One that
//! must finish is held only to what the process can survive, and evicts for its working memory.

use ebbcache_protocol::Reply;

use super::queue::Restart;
use super::{Call, Command, Context, Flags, Grant, Need, Origin, Upload};
use crate::config::STRING_BYTES_MAX;
use crate::error::{CommandError, Result};
use crate::value::Value;

/// What a reply may hold beyond its bytes in memory, for framing.
const REPLY_ALLOWANCE: usize = 16 << 20;
const REPLY_LIMIT_WITHOUT_MAXMEMORY: usize = 1 << 30;
/// Less working memory than this is taken without asking.
pub const UNASKED_WORK_MAX: usize = 256 << 10;

/// Fails if `write` would add more than `bytes_max` to the reply. A command that changes what it
/// returns writes its reply through this first.
#[inline(always)]
pub fn reply_within<R>(
    bytes_max: usize,
    reply: &mut Reply,
    write: impl FnOnce(&mut Reply) -> R,
) -> Result<R> {
    let start = reply.len();
    reply.set_limit(start.saturating_add(bytes_max));
    let outcome = write(reply);
    reply.set_limit(usize::MAX);
    // The limit stops only growth, and the buffer may have had more room than that.
    let bytes = reply.wanted_len().saturating_sub(start);
    if reply.overflowed() || bytes > bytes_max {
        return Err(CommandError::LongReply(bytes));
    }
    Ok(outcome)
}

impl Context<'_> {
    /// The most that the running command may reply without asking. A longer reply fails with
    /// `CommandError::LongReply`. A transaction's commands share one limit.
    #[inline]
    pub fn reply_limit(&self) -> usize {
        self.longest_useful_reply().min(self.session.reply_budget).saturating_sub(self.replied)
    }

    /// The longest string that the running command may build. Whoever wrote a log has judged its own.
    #[inline]
    pub(crate) fn string_bytes_max(&self) -> usize {
        if self.session.replays { STRING_BYTES_MAX } else { self.config().max_string_bytes }
    }

    /// No reply need be longer than this for whatever is stored to be read.
    #[inline]
    pub(crate) fn longest_useful_reply(&self) -> usize {
        let limit = match self.config().maxmemory {
            0 => REPLY_LIMIT_WITHOUT_MAXMEMORY,
            maxmemory => maxmemory,
        };
        limit.max(self.keyspace().used_memory()).saturating_add(REPLY_ALLOWANCE)
    }

    /// Stops, before it is built, a reply of `count` parts of at least `bytes_each`.
    pub fn check_reply_size(&self, count: usize, bytes_each: usize) -> Result {
        let bytes = count.saturating_mul(bytes_each);
        if bytes <= self.reply_limit() { Ok(()) } else { Err(CommandError::LongReply(bytes)) }
    }

    /// The budget under which the running command could reply `bytes` or more.
    fn next_reply_budget(&self, bytes: usize) -> Result<usize> {
        let (wanted, budget) = (bytes.saturating_add(self.replied), self.session.reply_budget);
        if wanted > self.longest_useful_reply() {
            return Err(CommandError::REPLY_TOO_LARGE);
        }
        // A handler that stops at the limit does not learn its whole size, and must not creep up.
        Ok(wanted.max(budget.saturating_add(budget / 4 + 1)))
    }

    #[cold]
    fn extend_reply_limit(&mut self, bytes: usize) -> Result {
        let wanted = self.next_reply_budget(bytes)?;
        let restarts = self.origin == Origin::Exec && self.restart == Restart::Possible;
        match self.host.ask_for(Need::Buffer(wanted), self.origin == Origin::Client || restarts) {
            Grant::Given => {
                self.session.reply_budget = wanted;
                self.end_batch();
                Ok(())
            }
            Grant::Later => {
                if restarts {
                    self.restart = Restart::Wanted;
                }
                Err(CommandError::NotYet)
            }
            Grant::Never => Err(CommandError::REPLY_TOO_LARGE),
        }
    }

    /// For a queued command that has run, and whose reply of `bytes` has passed the limit.
    #[cold]
    pub(super) fn keeps_long_reply(&mut self, bytes: usize) -> bool {
        self.restart = Restart::Impossible;
        let outer = std::mem::replace(&mut self.origin, Origin::Exec);
        let is_kept = self.extend_reply_limit(bytes).is_ok();
        self.origin = outer;
        is_kept
    }

    /// Makes sure that the process can survive `bytes` of working memory until the command ends.
    /// Call it before changing anything: the command may be stopped here and run again later.
    #[inline]
    pub fn afford(&self, bytes: usize) -> Result {
        self.afford_or(bytes, CommandError::NeedsWork(bytes))
    }

    #[inline]
    fn afford_or(&self, bytes: usize, refusal: CommandError) -> Result {
        if bytes <= UNASKED_WORK_MAX {
            return Ok(());
        }
        match self.host.ask_for(Need::Work(bytes), self.origin == Origin::Client) {
            Grant::Given => Ok(()),
            Grant::Later => Err(CommandError::NotYet),
            Grant::Never => Err(refusal),
        }
    }

    /// As `afford`, for `bytes` of new data: clients may be using the room that data had left.
    #[inline]
    pub(super) fn afford_data(&self, bytes: usize) -> Result {
        if bytes <= UNASKED_WORK_MAX {
            return Ok(());
        }
        let unused = match self.config().maxmemory {
            0 => usize::MAX,
            maxmemory => maxmemory.saturating_sub(self.keyspace().used_memory()),
        };
        self.afford_or(bytes.min(unused), CommandError::OUT_OF_MEMORY)
    }

    /// As `afford_data`, for a request that stores `bytes`. False if it has to wait.
    #[cold]
    pub(super) fn affords_storing(&self, call: &Call, bytes: usize) -> Result<bool> {
        let kept = match &self.session.transaction {
            Some(transaction) => transaction.kept_bytes,
            None => self.session.bytes_kept_by(call.command.group, call.request),
        };
        match self.afford_data(bytes.saturating_sub(kept)) {
            Err(CommandError::NotYet) => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }

    /// A string of one of the command's arguments. A large one is kept instead of copied.
    #[inline(always)]
    pub(crate) fn string_of<'w>(&self, word: &'w [u8]) -> Value<'w> {
        match Upload::behind(word, &self.session.uploads) {
            Some(upload) => upload.to_string_value(),
            None => Value::string(word),
        }
    }

    /// Follows a handler that stopped because its reply needs `bytes`.
    #[cold]
    #[inline(never)]
    pub(super) fn run_with_longer_reply(
        &mut self,
        command: &Command,
        request: &&[&[u8]],
        (start, bytes): (usize, usize),
        reply: &mut Reply,
    ) -> Result {
        reply.truncate(start);
        let must_run = self.nesting.must_finish && command.is(Flags::WRITE);
        if self.origin != Origin::Script && !must_run {
            self.extend_reply_limit(bytes)?;
            return self.run_handler(command, request, reply);
        }
        // A script takes the reply in, and a transaction can drop it, so no client need hold it.
        let wanted = self.next_reply_budget(bytes)?;
        if !self.takes_work(wanted - self.replied) {
            return Err(CommandError::REPLY_TOO_LARGE);
        }
        let budget = std::mem::replace(&mut self.session.reply_budget, wanted);
        let outcome = self.run_handler(command, request, reply);
        self.session.reply_budget = budget;
        self.takes_work(0);
        outcome
    }

    /// Follows a handler that was refused `bytes` of working memory.
    #[cold]
    #[inline(never)]
    pub(super) fn run_after_evicting(
        &mut self,
        command: &Command,
        request: &&[&[u8]],
        (start, bytes): (usize, usize),
        reply: &mut Reply,
    ) -> Result {
        reply.truncate(start);
        let is_given = self.nesting.must_finish
            && self.takes_work(0)
            && self.db.overdraft().evict_to_survive(bytes)
            && self.takes_work(bytes);
        if !is_given {
            return Err(CommandError::NeedsWork(bytes));
        }
        self.run_handler(command, request, reply)
    }

    /// Asks, without waiting, for working memory in place of what earlier commands were given.
    fn takes_work(&self, bytes: usize) -> bool {
        self.host.ask_for(Need::Work(bytes), false) == Grant::Given
    }
}
