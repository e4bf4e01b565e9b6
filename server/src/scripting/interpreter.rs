//! One Lua state. It keeps compiled code under numbers, runs it, and keeps its memory bounded.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use ebbcache_engine::dispatch::Context;
use ebbcache_engine::error::{CommandError, Result};
use ebbcache_protocol::Reply;

use super::busy::Kind;
use super::facts::Risks;
use super::functions::Function;
use super::lists::Lists;
use super::lua::{self, Frame, Halt, Kept, Lua, Slot};
use super::proof::Prover;
use super::run::{Callee, Invocation, Run};
use super::task::{Registration, Task};
use super::{convert, sandbox};
use crate::server::Server;

/// Garbage may take this much beyond the size of what is live.
pub const SLACK_BYTES: usize = 1 << 20;
/// The server's total is told of a change of this much.
const REPORT_BYTES: usize = 8 << 10;
/// A script may reply this much even if the process's total has run out.
const ASSURED_REPLY_BYTES: usize = 1 << 20;
const OUT_OF_MEMORY: &str = "OOM the script needs more memory than lua-memory-limit allows";

pub struct Interpreter {
    pub server: &'static Server,
    lua: Lua,
    /// Of the next function to go into `Kept::Compiled`.
    next_number: i32,
    lists: Lists,
    command_reply: Reply,
    runs: u64,
    /// What Lua held after its last full collection.
    live_bytes: usize,
    reported_bytes: usize,
    /// As of `settings_version`.
    bytes_max: usize,
    busy_after: Duration,
    settings_version: Option<u64>,
}

fn set_up(lua: &mut Frame) -> lua::Result {
    lua.push_table(0, 0)?;
    lua.keep(Kept::Compiled);
    sandbox::install(lua)
}

/// Pushes the code as a function, or else gives the compiler's message after `intro`.
fn compile(lua: &mut Frame, code: &[u8], kind: Kind, intro: &str) -> lua::Result<Result<Slot>> {
    let is_sound = lua.compile(code, format!("@{}", kind.chunk()).as_bytes())?;
    let top = lua.top();
    let reason = lua.bytes_at(top).unwrap_or_default();
    Ok(if is_sound { Ok(top) } else { Err(CommandError::quoting(intro, reason, "")) })
}

/// Compiling.
impl Interpreter {
    #[cold]
    pub fn new(server: &'static Server) -> Self {
        Self {
            server,
            lua: Lua::new(set_up, sandbox::record_failure).draw_on(&server.engine.keyspace),
            next_number: 1,
            lists: Lists::default(),
            command_reply: Reply::default(),
            runs: 0,
            live_bytes: 0,
            reported_bytes: 0,
            bytes_max: 0,
            busy_after: Duration::MAX,
            settings_version: None,
        }
    }

    /// Comes before any other use.
    #[inline]
    pub fn follow_settings(&mut self) {
        let version = Some(self.server.settings_version());
        if self.settings_version != version {
            let settings = self.server.settings();
            (self.settings_version, self.bytes_max) = (version, settings.lua_bytes_max());
            self.lua.set_memory_limit(self.bytes_max);
            self.busy_after = match settings.busy_reply_threshold_ms {
                0 => Duration::MAX,
                threshold => Duration::from_millis(threshold),
            };
        }
    }

    /// Gives the script's number, and its risks.
    pub fn compile_script(&mut self, code: &[u8]) -> Result<(i32, Risks)> {
        let (number, mut prover) = (self.next_number, Prover::new(self.server.engine.registry));
        let risks = self.lua.enter(Task::Upkeep, |lua| {
            let compiled = lua.push_kept(Kept::Compiled)?;
            let intro = "ERR Error compiling script (new function): ";
            let chunk = compile(lua, code, Kind::Script, intro)?;
            let risks = chunk.map(|chunk| prover.risks_of_script(lua.object(chunk)));
            if risks.is_ok() {
                lua.store_element(compiled, number)?;
            }
            Ok(risks)
        });
        let risks = risks.map_err(|_| CommandError::new(OUT_OF_MEMORY))??;
        self.next_number += 1;
        Ok((number, risks))
    }

    /// Runs a new library's code to find its functions and their risks. It keeps none of them.
    pub fn examine_library(&mut self, code: &[u8], timeout: Duration) -> Result<Vec<Function>> {
        let (numbers, mut functions) = self.run_library(code, Some(Instant::now() + timeout))?;
        let mut prover = Prover::new(self.server.engine.registry);
        let proved = self.lua.enter(Task::Upkeep, |lua| {
            let compiled = lua.push_kept(Kept::Compiled)?;
            for (number, function) in numbers.clone().zip(&mut functions) {
                let callback = lua.push_element(compiled, number)?;
                function.risks = prover.risks_of_function(lua.object(callback));
                lua.pop();
            }
            Ok(())
        });
        self.give_back(numbers);
        proved.map(|()| functions).map_err(|_| CommandError::new(OUT_OF_MEMORY))
    }

    /// Runs a known library's code, and gives the numbers of its functions.
    pub fn copy_library(&mut self, code: &[u8]) -> Result<Range<i32>> {
        Ok(self.run_library(code, None)?.0)
    }

    fn run_library(
        &mut self,
        code: &[u8],
        deadline: Option<Instant>,
    ) -> Result<(Range<i32>, Vec<Function>)> {
        let (first, intro) = (self.next_number, "ERR Error registering functions: ");
        let mut registration = Registration::new(first, self.bytes_max, deadline);
        let outcome = self.lua.enter(Task::Loading(&mut registration), |lua| {
            // Its functions keep this table, so it is filled with the other globals afterwards.
            let (globals, loading) = (lua.push_table(0, 64)?, lua.push_kept(Kept::LoadingGlobals)?);
            lua.copy_table(loading, globals)?;
            lua.seal(globals);
            let chunk = match compile(lua, code, Kind::Function, "ERR Error compiling function: ")?
            {
                Ok(chunk) => chunk,
                Err(error) => return Ok(Err(error)),
            };
            lua.push_copy(globals)?;
            lua.set_globals_of(chunk);
            if !lua.call(chunk, None)? {
                return Ok(Err(CommandError::quoting(
                    intro,
                    &sandbox::error_text(lua, chunk)?,
                    "",
                )));
            }
            lua.truncate(globals);
            self.lists.hide(lua)?;
            let running = lua.push_globals()?;
            lua.copy_table(running, globals).map(Ok)
        });
        self.next_number += registration.functions.len() as i32;
        let numbers = first..self.next_number;
        let error = match (outcome, self.lua.halt()) {
            (Ok(Ok(())), _) if !numbers.is_empty() => return Ok((numbers, registration.functions)),
            (Ok(Ok(())), _) => CommandError::new("ERR No functions registered"),
            (Ok(Err(error)), _) => error,
            (_, Some(Halt::Stopped)) => {
                CommandError::quoting(intro, b"ERR FUNCTION LOAD timeout", "")
            }
            (Err(_), _) => CommandError::new(OUT_OF_MEMORY),
        };
        self.give_back(numbers);
        Err(error)
    }

    /// Forgets the latest numbers, which are then used again.
    fn give_back(&mut self, numbers: Range<i32>) {
        self.next_number = numbers.start;
        numbers.for_each(|number| self.forget(number));
    }

    pub fn forget(&mut self, number: i32) {
        // It reports an earlier halt, but needs no memory itself.
        _ = self.lua.enter(Task::Upkeep, |lua| {
            let compiled = lua.push_kept(Kept::Compiled)?;
            lua.push_nil()?;
            lua.store_element(compiled, number)
        });
    }
}

/// Running, and what follows it.
impl Interpreter {
    /// Writes the reply. False if that has an error in it, which has been counted.
    #[inline]
    pub fn run(
        &mut self,
        cx: &mut Context,
        callee: &Callee,
        invocation: &Invocation,
        reply: &mut Reply,
    ) -> Result<bool> {
        let read_only = callee.facts.apply(cx, invocation.read_only)?;
        let invocation = Invocation { read_only, ..*invocation };
        self.runs += 1;
        let mut run =
            Run::new(cx, callee, invocation, &mut self.command_reply, self.runs, self.busy_after);
        let (start, headroom) = (reply.len(), self.server.engine.keyspace.headroom());
        reply.set_limit(start + self.bytes_max.min(headroom.max(ASSURED_REPLY_BYTES)));
        let written = self.lua.enter(Task::Running(&mut run), |lua| {
            let compiled = lua.push_kept(Kept::Compiled)?;
            let function = lua.push_element(compiled, callee.number)?;
            self.lists.fill(lua, callee, &invocation)?;
            let succeeded = lua.call(function, Some(Lua::ERROR_HANDLER));
            if lua.with_run(|_, run| Ok(run.tuned_collector))? {
                lua.reset_collector();
            }
            match succeeded? {
                true => {
                    lua.with_run(|lua, run| Ok(convert::write_result(lua, function, run, reply)))
                }
                false => Err(lua.raise()),
            }
        });
        reply.set_limit(usize::MAX);
        let mut failure = run.finish();
        written.unwrap_or_else(|_| {
            reply.truncate(start);
            match self.lua.halt() {
                Some(Halt::OutOfMemory) => failure.text = OUT_OF_MEMORY.into(),
                Some(Halt::Stopped) => {
                    let killer = callee.kind.killer();
                    failure.text = format!("ERR Script killed by user with {killer}...").into();
                }
                None => {}
            }
            failure.report(callee, reply).map(|()| false)
        })
    }

    /// Comes after any use. Collects the garbage if there is much, and ends a halt.
    #[inline]
    pub fn tidy_up(&mut self) -> Option<Halt> {
        let room = self.bytes_max.saturating_sub(self.live_bytes);
        let garbage_max = (self.live_bytes + SLACK_BYTES).min(room / 3);
        let halt = self.lua.take_halt();
        if halt.is_some() || self.lua.used_bytes() > self.live_bytes + garbage_max {
            self.collect_garbage();
        }
        if self.lua.used_bytes().abs_diff(self.reported_bytes) > REPORT_BYTES {
            self.report(self.lua.used_bytes());
        }
        halt
    }

    #[cold]
    pub fn collect_garbage(&mut self) {
        _ = self.lua.enter(Task::Upkeep, |lua| {
            let released = self.lists.release(lua);
            lua.collect_garbage();
            released
        });
        // Shrinking a table of Lua's own may have asked for memory past the limit.
        self.lua.take_halt();
        self.live_bytes = self.lua.used_bytes();
        self.report(self.live_bytes);
    }

    /// Whether what it keeps between runs is more than a `1 / divisor` of its limit.
    #[inline]
    pub fn keeps_more_than_share(&self, divisor: usize) -> bool {
        self.live_bytes > self.bytes_max / divisor
    }

    #[inline]
    pub fn is_short_of_numbers(&self) -> bool {
        self.next_number > i32::MAX / 2
    }

    fn report(&mut self, bytes: usize) {
        self.lua.give_back_unused();
        let change = bytes.wrapping_sub(std::mem::replace(&mut self.reported_bytes, bytes));
        self.server.scripting.lua_bytes.fetch_add(change, Relaxed);
    }
}

impl Drop for Interpreter {
    fn drop(&mut self) {
        self.report(0);
    }
}
