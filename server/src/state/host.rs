//! The server's answers to the engine: whether a command may run, and what follows from it.

use std::sync::atomic::Ordering::Relaxed;

use ebbcache_engine::dispatch::{Admission, Call, Flags, Host, Origin};
use ebbcache_engine::error::CommandError;
use ebbcache_engine::keyspace::Observer;

use super::{Client, ClientFlags, Server};
use crate::worker;

const NO_AUTH: CommandError = CommandError::new("NOAUTH Authentication required.");
const BUSY: CommandError = CommandError::new(
    "BUSY Redis is busy running a script. You can only call SCRIPT KILL or SHUTDOWN NOSAVE.",
);

/// For expiry and eviction that no client caused.
impl Observer for Server {}

impl Observer for Client {}

impl Host for Client {
    fn admit(&self, call: &Call) -> Admission {
        let command = call.command;
        if matches!(call.origin, Origin::Exec | Origin::Script) {
            return Admission::Run;
        }
        if self.must_authenticate() && !command.is(Flags::NO_AUTH) {
            return Admission::Refuse(NO_AUTH);
        }
        if self.server.busy_scripts.load(Relaxed) > 0 && !command.is(Flags::ALLOW_BUSY) {
            return Admission::Refuse(BUSY);
        }
        if let Some(restraint) = self.restraint(call) {
            return restraint;
        }
        let runs_script = (command.flags | call.nested_flags).contains(Flags::RUNS_SCRIPT);
        if runs_script && call.origin == Origin::Client && !worker::is_outside() {
            self.set(ClientFlags::NEEDS_OUTSIDE, true);
            return Admission::Defer;
        }
        Admission::Run
    }

    fn executed(&self, call: &Call, nanos: u64) {
        self.oversee(call, nanos);
    }
}
