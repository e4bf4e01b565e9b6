//! What every request shares, whatever its origin: the arity check, the call to its handler, its
//! statistics and its error reply.

use ebbcache_protocol::Reply;

use super::{Args, Call, Command, Context, Flags, Origin, reply_within};
use crate::error::{CommandError, Result};

impl Context<'_> {
    #[inline(always)]
    pub(super) fn check<'r>(
        &self,
        command: Option<&'static Command>,
        request: &'r [&'r [u8]],
        origin: Origin,
    ) -> Result<Call<'r>> {
        let command = command.ok_or_else(|| self.unknown(request))?;
        if !command.arity.allows(request.len()) {
            return Err(CommandError::wrong_arity(command.name));
        }
        Ok(Call::new(command, request, origin, self.selected()))
    }

    #[cold]
    fn unknown(&self, request: &[&[u8]]) -> CommandError {
        self.host.unknown(request);
        self.registry.unknown(request)
    }

    /// Runs a handler under the locks already held. Gives the bytes that it needs room for, if it
    /// stopped for that.
    #[inline(always)]
    pub(super) fn run(&mut self, call: &Call, reply: &mut Reply) -> Option<usize> {
        let (command, start, started) = (call.command, reply.len(), self.db.stopwatch().last());
        self.db.touches = !self.session.no_touch;
        let outer = std::mem::replace(&mut self.origin, call.origin);
        let result = self.run_handler(command, &call.request, reply);
        self.origin = outer;
        if let Err(mut error) = result {
            reply.truncate(start);
            if error == CommandError::NotYet {
                return Some(0);
            }
            if let CommandError::NeedsRoom(bytes) = error {
                if self.could_hold_with_inputs(call, bytes) {
                    return Some(bytes);
                }
                error = CommandError::OUT_OF_MEMORY;
            }
            self.stats().command(command.id).failed.add(1);
            self.host.failed(Some(command), &error);
            self.write_error(&error, reply);
        }
        let nanos = self.db.stopwatch().read() - started;
        self.stats().command(command.id).record(nanos, self.config().latency_tracking);
        self.host.executed(call, nanos, self.selected());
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
        let bytes_max = command.can_be_taken_back().then(|| self.reply_limit());
        let (start, mut failure) = (reply.len(), None);
        self.db.begin_handler(command.is(Flags::WRITE), command.is(Flags::RECORDS_RESULTS));
        let mut run = |reply: &mut Reply| {
            if let Err(error) = handler(self, args, reply) {
                std::hint::cold_path();
                failure = Some(error);
                self.record_after_failure(command, request);
            }
            self.db.end_handler(request);
        };
        match bytes_max {
            Some(bytes_max) => {
                if let Err(error) = reply_within(bytes_max, reply, run) {
                    failure = Some(error);
                }
            }
            None => run(reply),
        }
        failure.map_or(Ok(()), |error| self.recover(command, request, (start, error), reply))
    }

    #[cold]
    #[inline(never)]
    fn record_after_failure(&mut self, command: &Command, request: &[&[u8]]) {
        command.for_each_key(request, |key, _| self.db.record_after_failure(key));
    }

    /// Runs the handler again, from `start` in the reply, if it failed only for want of memory.
    #[cold]
    #[inline(never)]
    fn recover(
        &mut self,
        command: &Command,
        request: &&[&[u8]],
        (start, error): (usize, CommandError),
        reply: &mut Reply,
    ) -> Result {
        match error {
            CommandError::LongReply(bytes) => {
                self.run_with_longer_reply(command, request, (start, bytes), reply)
            }
            CommandError::NeedsWork(bytes) => {
                self.run_after_evicting(command, request, (start, bytes), reply)
            }
            error => Err(error),
        }
    }

    /// Refuses a request without running it.
    #[cold]
    pub fn reject(&self, command: Option<&Command>, error: &CommandError, reply: &mut Reply) {
        if let Some(command) = command {
            self.stats().command(command.id).rejected.add(1);
        }
        self.host.failed(command, error);
        self.write_error(error, reply);
    }

    pub(super) fn write_error(&self, error: &CommandError, reply: &mut Reply) {
        self.stats().count_error(error.as_bytes());
        reply.error(error.as_bytes());
    }
}
