//! One run of a script: the commands that it calls, the time that it takes, and how it fails.
//!
//! Everything that a script can set lives here, and so ends with it.

use std::time::{Duration, Instant};

use ebbcache_engine::dispatch::{Command, Context, Flags, Origin};
use ebbcache_engine::error::{CommandError, Result};
use ebbcache_protocol::{Reply, Resp};

use super::library::Generator;
use super::lua::Halt;
use super::scripts::{Busy, Digest};
use crate::client::Client;
use crate::worker;

/// A command can take far longer than an instruction, so commands are counted too.
const CALLS_PER_CHECK_IN: u32 = 16;
/// How often a busy script lets its worker serve the other clients.
const TURN_INTERVAL: Duration = Duration::from_millis(1);
const REPLY_BYTES_KEPT: usize = 64 << 10;

pub const OUT_OF_MEMORY: &str = "OOM the script needs more memory than lua-memory-limit allows";

/// An error that the script did not catch.
#[derive(Default)]
pub struct Failure {
    pub text: Vec<u8>,
    pub line: Option<i32>,
    /// Whether it is a command's error, and so already in the statistics.
    pub is_counted: bool,
}

pub struct Run<'r, 'a> {
    pub cx: &'r mut Context<'a>,
    /// The reply of the latest command, in the version that the script chose.
    pub reply: &'r mut Reply,
    /// Tells this run from the interpreter's others.
    pub number: u64,
    pub generator: Option<Generator>,
    pub tuned_collector: bool,
    pub failure: Failure,
    callers_database: usize,
    read_only: bool,
    has_written: bool,
    calls: u32,
    busy_after: Duration,
    /// The first check-in, which spares short scripts the clock; once busy, the last turn given.
    since: Option<Instant>,
    busy: Option<Busy>,
}

impl<'r, 'a> Run<'r, 'a> {
    #[inline]
    pub fn new(
        cx: &'r mut Context<'a>,
        reply: &'r mut Reply,
        number: u64,
        read_only: bool,
        busy_after: Duration,
    ) -> Self {
        reply.set_version(Resp::V2);
        Self {
            callers_database: cx.selected(),
            cx,
            reply,
            number,
            generator: None,
            tuned_collector: false,
            failure: Failure::default(),
            read_only,
            has_written: false,
            calls: 0,
            busy_after,
            since: None,
            busy: None,
        }
    }

    #[inline]
    pub fn finish(self) -> Failure {
        self.cx.select(self.callers_database);
        if self.reply.buffer_mut().capacity() > REPLY_BYTES_KEPT {
            *self.reply = Reply::default();
        }
        self.failure
    }

    /// Runs a request and leaves its reply in the buffer. False if the script has been killed.
    #[inline]
    pub fn call(&mut self, request: &[&[u8]]) -> bool {
        self.calls = self.calls.wrapping_add(1);
        if self.calls.is_multiple_of(CALLS_PER_CHECK_IN) && !self.may_go_on() {
            return false;
        }
        self.reply.clear();
        let command = self.cx.registry().lookup(request);
        match self.allow(command, request) {
            Ok(writes) if writes && !self.busy.as_ref().is_none_or(Busy::may_write) => {
                return false;
            }
            Ok(writes) => {
                self.has_written |= writes;
                self.cx.call_command(command, request, Origin::Script, self.reply);
            }
            Err(error) => self.cx.reject(command, &error, self.reply),
        }
        true
    }

    /// Says whether the request writes, or refuses it.
    #[inline]
    fn allow(&self, command: Option<&'static Command>, request: &[&[u8]]) -> Result<bool> {
        Err(CommandError::new(match command {
            None => "ERR Unknown Redis command called from script",
            Some(command) if !command.arity.allows(request.len()) => {
                "ERR Wrong number of args calling Redis command from script"
            }
            Some(command) if command.is(Flags::NOSCRIPT) => {
                "ERR This Redis command is not allowed from script"
            }
            Some(command) if self.read_only && command.is(Flags::WRITE | Flags::SIDE_EFFECTS) => {
                "ERR Write commands are not allowed from read-only scripts."
            }
            Some(command) if !self.cx.may_call(command, request) => {
                "ERR The script reached a key that is not in KEYS, in a way that hid it"
            }
            Some(command) => return Ok(command.is(Flags::WRITE)),
        }))
    }

    /// Called every so often. False if the script has been killed.
    #[cold]
    pub fn may_go_on(&mut self) -> bool {
        let now = Instant::now();
        let elapsed = now - *self.since.get_or_insert(now);
        if elapsed >= if self.busy.is_some() { TURN_INTERVAL } else { self.busy_after } {
            self.busy.get_or_insert_with(|| {
                tracing::warn!("a script is still running after {} ms", elapsed.as_millis());
                Busy::begin(self.cx.host::<Client>().server, self.has_written)
            });
            self.since = Some(now);
            worker::serve_others();
        }
        !self.busy.as_ref().is_some_and(Busy::is_killed)
    }
}

impl Failure {
    /// Writes the error if it has been counted already, and otherwise fails with it.
    #[cold]
    pub fn report(mut self, halt: Option<Halt>, digest: &Digest, reply: &mut Reply) -> Result {
        match halt {
            Some(Halt::OutOfMemory) => self.text = OUT_OF_MEMORY.into(),
            Some(Halt::Killed) => {
                self.text = "ERR Script killed by user with SCRIPT KILL...".into()
            }
            None if self.text.is_empty() => self.text = "ERR unknown error".into(),
            None => {}
        }
        self.text.extend([b" script: ", &digest[..]].concat());
        self.text.extend(
            self.line.iter().flat_map(|it| format!(", on @user_script:{it}.").into_bytes()),
        );
        if !self.is_counted {
            return Err(CommandError::text(self.text));
        }
        reply.error(self.text);
        Ok(())
    }
}
