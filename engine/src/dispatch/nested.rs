//! Requests from inside a transaction or script, which run under the outer command's locks.

use ebbcache_protocol::Reply;

use super::batch::Prepared;
use super::reservation::bytes_to_store;
use super::{Admission, Call, Command, Context, Effect, Flags, Locking, Origin};
use crate::error::{CommandError, Result};

impl Context<'_> {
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
            Ok(call) => {
                if origin == Origin::Script {
                    // The time since the last reading was the script's own.
                    self.db.stopwatch().read();
                }
                self.run(&call, reply);
                if call.command.effect() == Effect::Writes {
                    let nesting = &mut self.nesting;
                    (nesting.has_written, nesting.must_finish) = (true, true);
                    nesting.lacks_room = false;
                }
            }
            Err(error) => self.reject(command, &error, reply),
        }
    }

    /// Whether the locks held allow a nested request: the token, or the shards of all its keys.
    #[inline]
    pub fn may_call(&self, command: &'static Command, request: &[&[u8]]) -> bool {
        let held = self.db.held();
        held.has_token() || {
            let shards = Prepared::new(self.keyspace(), Some(command), request, |_| {}).shards;
            matches!(command.locking, Locking::Keys)
                && shards.all_pass(|it| held.shards.contains(it))
        }
    }

    pub fn holds_token(&self) -> bool {
        self.db.held().has_token()
    }

    fn admit_nested<'r>(&mut self, mut call: Call<'r>) -> Result<Call<'r>> {
        call.follows_write = self.nesting.has_written;
        if let Admission::Refuse(error) = self.host.admit(&call) {
            return Err(error);
        }
        if call.origin == Origin::Script && self.keyspace().is_clustered() {
            self.route_for_script(&call)?;
        }
        if call.command.is(Flags::DENYOOM) {
            let (need, in_script) = (bytes_to_store(call.request), call.origin == Origin::Script);
            if in_script && self.nesting.lacks_room {
                return Err(CommandError::OUT_OF_MEMORY);
            }
            self.db.keyspace().spend_room(&mut self.session.room, need);
            if in_script {
                self.reserve_at_once(need)?;
            }
        }
        if let Locking::All = call.command.locking {
            self.db.hold_all();
        }
        Ok(call)
    }
}
