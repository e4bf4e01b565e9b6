//! One run of a script: the commands that it calls, the time that it takes, and how it fails.
//!
//! Everything that a script can set lives here, and so ends with it.

use std::time::{Duration, Instant};

use ebbcache_engine::dispatch::{Command, Context, Effect, Flags, Host, Origin};
use ebbcache_engine::error::{CommandError, Result};
use ebbcache_protocol::{Reply, Resp};

use super::busy::{Kind, Listed, Overdue};
use super::facts::Facts;
use crate::client::Client;
use crate::worker;

/// A command can take far longer than an instruction, so commands are counted too.
const CALLS_PER_CHECK_IN: u32 = 16;
/// How often a busy script lets its worker serve the other clients.
const TURN_INTERVAL: Duration = Duration::from_millis(1);
const REPLY_BYTES_KEPT: usize = 64 << 10;
/// An error shows no more of an unknown command's name.
const NAME_BYTES_SHOWN: usize = 128;

/// A script or a function that an interpreter has compiled.
pub struct Callee<'c> {
    pub kind: Kind,
    /// A script's is its digest.
    pub name: &'c [u8],
    pub number: i32,
    pub facts: Facts,
}

#[derive(Clone, Copy)]
pub struct Invocation<'i> {
    pub request: &'i [&'i [u8]],
    pub keys: &'i [&'i [u8]],
    pub arguments: &'i [&'i [u8]],
    pub read_only: bool,
}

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
    /// The state of `math.random`.
    pub generator: Option<u64>,
    pub tuned_collector: bool,
    /// Whether its commands are kept from the log of effects.
    pub skips_log: bool,
    pub failure: Failure,
    callers_database: usize,
    callee: &'r Callee<'r>,
    invocation: Invocation<'r>,
    has_written: bool,
    calls: u32,
    busy_after: Duration,
    /// The first check-in, which spares short scripts the clock; once busy, the last turn given.
    since: Option<Instant>,
    busy: Option<Listed<'static>>,
}

impl<'r, 'a> Run<'r, 'a> {
    #[inline]
    pub fn new(
        cx: &'r mut Context<'a>,
        callee: &'r Callee<'r>,
        invocation: Invocation<'r>,
        reply: &'r mut Reply,
        number: u64,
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
            skips_log: false,
            failure: Failure::default(),
            callee,
            invocation,
            has_written: false,
            calls: 0,
            busy_after,
            since: None,
            busy: None,
        }
    }

    pub fn kind(&self) -> Kind {
        self.callee.kind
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
            Ok(writes) if writes && !self.busy.as_ref().is_none_or(Listed::may_write) => {
                return false;
            }
            Ok(writes) => {
                self.has_written |= writes;
                self.cx.skip_log(self.skips_log);
                self.cx.call_command(command, request, Origin::Script, self.reply);
                self.cx.skip_log(false);
            }
            Err(error) => self.cx.reject(command, &error, self.reply),
        }
        true
    }

    /// Says whether the request writes, or refuses it.
    #[inline]
    fn allow(&self, command: Option<&'static Command>, request: &[&[u8]]) -> Result<bool> {
        Err(CommandError::new(match command {
            None => return Err(self.unknown_command(request)),
            Some(command) if !command.arity.allows(request.len()) => {
                "ERR Wrong number of args calling Redis command from script"
            }
            Some(command) if command.is(Flags::NOSCRIPT) => {
                "ERR This Redis command is not allowed from script"
            }
            Some(command) if self.invocation.read_only && command.effect() != Effect::None => {
                "ERR Write commands are not allowed from read-only scripts."
            }
            Some(command) if !self.cx.may_call(command, request) => {
                "ERR The script reached a key that is not in KEYS, in a way that hid it"
            }
            Some(command) => return Ok(command.effect() == Effect::Writes),
        }))
    }

    /// Redis's text, and then the name, with the subcommand if that is what is unknown.
    #[cold]
    fn unknown_command(&self, request: &[&[u8]]) -> CommandError {
        self.cx.host::<Client>().unknown(request);
        let is_parent = self.cx.registry().lookup(&request[..1]).is_some();
        let words = request.iter().take(1 + usize::from(is_parent));
        let words: Vec<_> = words.map(|word| &word[..word.len().min(NAME_BYTES_SHOWN)]).collect();
        let name = words.join(&b' ').escape_ascii().to_string();
        CommandError::text(format!("ERR Unknown Redis command called from script ('{name}')"))
    }

    /// Called every so often. False if the script has been killed.
    #[cold]
    pub fn may_go_on(&mut self) -> bool {
        let now = Instant::now();
        let elapsed = now - *self.since.get_or_insert(now);
        if elapsed >= if self.busy.is_some() { TURN_INTERVAL } else { self.busy_after } {
            self.busy.get_or_insert_with(|| {
                tracing::warn!("a script is still running after {} ms", elapsed.as_millis());
                let Callee { kind, name, .. } = *self.callee;
                let run = Overdue::new(kind, name, self.invocation.request, now - elapsed);
                self.cx.host::<Client>().server.scripting.busy.list(run, self.has_written)
            });
            self.since = Some(now);
            worker::serve_others();
        }
        !self.busy.as_ref().is_some_and(Listed::is_killed)
    }
}

impl Failure {
    /// Writes the error if it has been counted already, and otherwise fails with it.
    #[cold]
    pub fn report(mut self, callee: &Callee, reply: &mut Reply) -> Result {
        if self.text.is_empty() {
            self.text = "ERR unknown error".into();
        }
        self.text.extend([b" script: ", callee.name].concat());
        if let Some(line) = self.line {
            self.text.extend(format!(", on @{}:{line}.", callee.kind.chunk()).into_bytes());
        }
        if !self.is_counted {
            return Err(CommandError::text(self.text));
        }
        reply.error(self.text);
        Ok(())
    }
}
