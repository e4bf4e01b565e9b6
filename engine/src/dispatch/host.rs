//! The server's side of a command, as the engine sees it.

use std::any::Any;

use ebbcache_protocol::Reply;

use super::{Command, Effect, Flags, Session};
use crate::error::CommandError;
use crate::keyspace::Observer;
use crate::slots::Slot;

/// Where a request came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Client,
    /// From the client, inside `MULTI`, to be queued.
    Queueing,
    Exec,
    Script,
}

/// A request whose command is known and whose arity is right.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub command: &'static Command,
    pub request: &'a [&'a [u8]],
    pub origin: Origin,
    /// The one that is selected, or for a queued command, that will be.
    pub database: usize,
    /// For `EXEC`, those of all the queued commands.
    pub(super) nested_flags: Flags,
    pub(super) nested_effect: Effect,
    pub(super) follows_write: bool,
}

impl<'a> Call<'a> {
    #[inline(always)]
    pub fn new(
        command: &'static Command,
        request: &'a [&'a [u8]],
        origin: Origin,
        database: usize,
    ) -> Self {
        let (nested_flags, nested_effect) = Default::default();
        Self {
            command,
            request,
            origin,
            database,
            nested_flags,
            nested_effect,
            follows_write: false,
        }
    }

    /// What it may do, with all that it runs.
    #[inline]
    pub fn effect(&self, host: &dyn Host) -> Effect {
        let own = match self.command.effect() {
            Effect::MayWrite => host.effect_of_script(self),
            effect => effect,
        };
        own.max(self.nested_effect)
    }

    /// Whether a server that takes no writes refuses it. What has begun to write is not cut short.
    pub fn begins_writing(&self, host: &dyn Host) -> bool {
        self.origin != Origin::Exec && !self.follows_write && self.effect(host) == Effect::Writes
    }

    /// Whether it is part of a script or transaction that has written, and so must not be refused.
    pub fn follows_write(&self) -> bool {
        self.follows_write
    }

    #[inline(always)]
    pub fn runs_script(&self) -> bool {
        (self.command.flags | self.nested_flags).contains(Flags::RUNS_SCRIPT)
    }
}

pub enum Admission {
    Run,
    Refuse(CommandError),
    /// Stops the batch before this request, with `Stop::Deferred`. Not for nested calls.
    Defer,
}

/// Memory that a request wants outside `maxmemory`, until its batch ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// Bytes that the client will go on to hold, such as a reply.
    Buffer(usize),
    /// Bytes that are freed, or have become data, by the time that the command ends.
    Work(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grant {
    Given,
    /// The batch stops before this request with `Stop::Retry`, and the host knows when to go on.
    Later,
    Never,
}

/// One client's connection. The server's own handlers get it back with `Context::host`.
pub trait Host: Observer + Any {
    /// The host that handlers get in place of this one.
    fn stands_for(&self) -> Option<&dyn Host> {
        None
    }

    /// Asked, in place of `admit`, before a request is redirected.
    fn authorize(&self, _call: &Call) -> Result<(), CommandError> {
        Ok(())
    }

    /// Told before a request is deferred because its slot is paused. If the host finds that it no
    /// longer is, and so would never resume the request, it gives false.
    fn await_slot(&self, _slot: Slot) -> bool {
        false
    }

    /// Asked before a command runs or is queued, and again each time that it is retried. After
    /// `Keyspace::admit_again`, a command that did not hold its locks yet is retried.
    fn admit(&self, _call: &Call) -> Admission {
        Admission::Run
    }

    /// What the script that the call runs has declared. The answer for a call that is being queued
    /// must still hold at `EXEC`.
    fn effect_of_script(&self, _call: &Call) -> Effect {
        Effect::MayWrite
    }

    /// Asked before a command starts with the wide token, and so may come to `while_waiting`.
    /// If not, the request is deferred.
    fn may_wait_for_shards(&self) -> bool {
        true
    }

    /// Never answers `Later` unless the request `may_wait`.
    fn ask_for(&self, need: Need, _may_wait: bool) -> Grant {
        if let Need::Work(_) = need { Grant::Given } else { Grant::Never }
    }

    /// Told of each request that names no command, before it is refused.
    fn unknown(&self, _request: &[&[u8]]) {}

    /// Told of each request that is refused or fails, nested ones too.
    fn failed(&self, _command: Option<&Command>, _error: &CommandError) {}

    /// Told after a command has run, while its shards are still held, with the database that it
    /// left selected.
    fn executed(&self, _call: &Call, _nanos: u64, _database: usize) {}

    /// Told after each request, refused ones too, of a session that `receives_pushes`. What it adds
    /// to `reply` comes between two replies.
    fn answered(&self, _command: Option<&Command>, _session: &Session, _reply: &mut Reply) {}
}
