//! A worker's Lua state, and the scripts that it has compiled. It is made for the first script.
//!
//! Compiled scripts are never removed one by one. Once too much is dead weight, or a script has
//! been halted, the whole interpreter is dropped and the next script makes a new one.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ahash::AHashMap;
use ebbcache_engine::dispatch::Context;
use ebbcache_engine::error::{CommandError, Result};
use ebbcache_protocol::Reply;

use super::lua::{Frame, Kept, Lua, Stack, Value};
use super::run::{OUT_OF_MEMORY, Run};
use super::scripts::{Digest, Script};
use super::source::{prove, split_shebang};
use super::{CHUNK_NAME, Invocation, NO_SCRIPT, Named, convert, digest_of, library, parse_digest};
use crate::client::Client;
use crate::server::Server;

/// Garbage, and scripts that are gone, may take this much beyond the size of what is live.
const SLACK_BYTES: usize = 1 << 20;
/// Compiled scripts leave the rest of the memory limit to the one that is running.
const COMPILED_SHARE: usize = 4;

thread_local! {
    /// Borrowed while a script runs. It only lets other commands run beneath it while they get
    /// `BUSY`, and no command that is allowed then comes here.
    static INTERPRETER: RefCell<Option<Interpreter>> = const { RefCell::new(None) };
}

struct Interpreter {
    server: &'static Server,
    lua: Lua,
    /// A script's place here is its index in `Kept::Scripts`, from 0.
    compiled: Vec<Arc<Script>>,
    compiled_source_bytes: usize,
    by_digest: AHashMap<Digest, usize>,
    by_source: AHashMap<Arc<[u8]>, usize>,
    command_reply: Reply,
    runs: u64,
    /// The lengths of `KEYS` and `ARGV`, if the last script left them fit to be filled again.
    clean_lists: Option<[usize; 2]>,
    /// What Lua held after its last full collection.
    live_bytes: usize,
    /// As of `settings_version`.
    bytes_max: usize,
    busy_after: Duration,
    settings_version: Option<u64>,
}

/// Whether the script is known to touch only its `KEYS`. That follows from its text alone, so the
/// answer still holds if the script is flushed and loaded again before it runs.
#[inline]
pub fn is_confined(named: Named) -> bool {
    INTERPRETER.with_borrow(|interpreter| {
        interpreter
            .as_ref()
            .is_some_and(|it| it.find(named).is_some_and(|at| it.compiled[at].proven.is_confined))
    })
}

/// Runs a script and writes its reply. False if that has an error in it, which has been counted.
#[inline]
pub fn evaluate(cx: &mut Context, invocation: &Invocation, reply: &mut Reply) -> Result<bool> {
    with_interpreter(cx.host(), |interpreter| {
        let number = match interpreter.find(invocation.script) {
            Some(number) => number,
            None => interpreter.admit(invocation.script, false)?,
        };
        interpreter.run(number, cx, invocation, reply)
    })
}

pub fn load(cx: &Context, source: &[u8]) -> Result<Digest> {
    with_interpreter(cx.host(), |interpreter| {
        let number = interpreter.admit(Named::Source(source), true)?;
        Ok(interpreter.compiled[number].digest)
    })
}

pub fn flush(client: &Client) {
    client.server.scripts.flush();
    INTERPRETER.set(None);
    client.server.workers[client.worker].lua_bytes.store(0, Relaxed);
}

#[inline]
fn with_interpreter<R>(client: &Client, work: impl FnOnce(&mut Interpreter) -> R) -> R {
    INTERPRETER.with_borrow_mut(|place| {
        let interpreter = place.get_or_insert_with(|| Interpreter::new(client.server));
        interpreter.refresh_settings();
        let result = work(interpreter);
        if !interpreter.tidy_up() {
            *place = None;
        }
        let bytes = place.as_ref().map_or(0, |interpreter| interpreter.lua.used_bytes());
        client.server.workers[client.worker].lua_bytes.store(bytes, Relaxed);
        result
    })
}

fn set_up(lua: &mut Frame) {
    lua.push_table(0, 0);
    lua.keep(Kept::Scripts);
    library::install(lua);
}

impl Interpreter {
    #[cold]
    fn new(server: &'static Server) -> Self {
        Self {
            server,
            lua: Lua::new(set_up, library::record_failure),
            compiled: Vec::new(),
            compiled_source_bytes: 0,
            by_digest: AHashMap::new(),
            by_source: AHashMap::new(),
            command_reply: Reply::default(),
            runs: 0,
            clean_lists: None,
            live_bytes: 0,
            bytes_max: 0,
            busy_after: Duration::MAX,
            settings_version: None,
        }
    }

    #[inline]
    fn refresh_settings(&mut self) {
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

    #[inline]
    fn find(&self, named: Named) -> Option<usize> {
        let number = *match named {
            Named::Source(source) => self.by_source.get(source),
            Named::Digest(digest) => self.by_digest.get(&parse_digest(digest)?),
        }?;
        (!self.compiled[number].is_gone()).then_some(number)
    }

    /// Compiles a script, and lists it with the server if it is named by its source.
    #[cold]
    fn admit(&mut self, named: Named, stays: bool) -> Result<usize> {
        let (scripts, found) = (&self.server.scripts, self.find(named));
        let script = match (found, named) {
            (Some(number), _) => Arc::clone(&self.compiled[number]),
            (None, Named::Digest(digest)) => {
                let script =
                    parse_digest(digest).and_then(|it| scripts.get(&it)).ok_or(NO_SCRIPT)?;
                self.compile(split_shebang(&script.source)?.1)?;
                return Ok(self.remember(script));
            }
            (None, Named::Source(source)) => {
                let (shebang, code) = split_shebang(source)?;
                self.compile(code)?;
                let proven = prove(code, self.server.engine.registry);
                Arc::new(Script::new(digest_of(source), source, shebang, proven))
            }
        };
        let bytes_max = self.server.settings().script_sources_bytes_max();
        let script = scripts.add(script, stays, bytes_max);
        if stays && script.is_gone() {
            return Err(CommandError::new(
                "OOM there is no room for more scripts; use SCRIPT FLUSH",
            ));
        }
        Ok(found.unwrap_or_else(|| self.remember(script)))
    }

    /// Compiles code under the number that `remember` gives next.
    fn compile(&mut self, code: &[u8]) -> Result {
        let (number, mut outcome) = (self.compiled.len() as i32, Ok(()));
        let had_memory = self.lua.enter(None, |lua| {
            let scripts = lua.push_kept(Kept::Scripts);
            if lua.compile(code, CHUNK_NAME) {
                lua.store_element(scripts, number + 1);
            } else if let Value::String(reason) = lua.get(lua.top()) {
                let intro = "ERR Error compiling script (new function): ";
                outcome = Err(CommandError::quoting(intro, reason, ""));
            }
        });
        if had_memory { outcome } else { Err(CommandError::new(OUT_OF_MEMORY)) }
    }

    fn remember(&mut self, script: Arc<Script>) -> usize {
        let number = self.compiled.len();
        self.compiled_source_bytes += script.bytes();
        self.by_digest.insert(script.digest, number);
        self.by_source.insert(Arc::clone(&script.source), number);
        self.compiled.push(script);
        number
    }

    #[inline]
    fn run(
        &mut self,
        number: usize,
        cx: &mut Context,
        invocation: &Invocation,
        reply: &mut Reply,
    ) -> Result<bool> {
        let script = &*self.compiled[number];
        self.server.scripts.touch(script);
        let read_only = apply_shebang(cx, script, invocation.read_only)?;
        let lists = [invocation.keys, invocation.arguments];
        let left_clean = script.proven.only_reads_lists.then(|| lists.map(<[_]>::len));
        let clean_lists = std::mem::replace(&mut self.clean_lists, left_clean);
        self.runs += 1;
        let mut run = Run::new(cx, &mut self.command_reply, self.runs, read_only, self.busy_after);
        let (start, mut converted) = (reply.len(), Ok(true));
        reply.set_limit(start + self.bytes_max);
        let finished = self.lua.enter(Some(&mut run), |lua| {
            set_lists(lua, lists, clean_lists);
            let scripts = lua.push_kept(Kept::Scripts);
            lua.push_element(scripts, number as i32 + 1);
            let result = lua.call();
            converted = lua.with_run(|lua, run| convert::write_result(lua, result, run, reply));
        });
        reply.set_limit(usize::MAX);
        if run.tuned_collector {
            self.lua.enter(None, |lua| lua.reset_collector());
        }
        let failure = run.finish();
        if finished {
            return converted;
        }
        reply.truncate(start);
        failure.report(self.lua.halt(), &script.digest, reply).map(|()| false)
    }

    /// False if the interpreter is to be dropped.
    #[inline]
    fn tidy_up(&mut self) -> bool {
        let share = self.bytes_max / COMPILED_SHARE;
        if self.lua.used_bytes() > (2 * self.live_bytes + SLACK_BYTES).min(2 * share) {
            self.clean_lists = None;
            self.lua.enter(None, |lua| {
                set_lists(lua, [&[], &[]], None);
                lua.collect_garbage();
            });
            self.live_bytes = self.lua.used_bytes();
        }
        self.lua.halt().is_none()
            && self.live_bytes <= share
            && self.compiled_source_bytes <= 2 * self.server.scripts.bytes() + SLACK_BYTES
    }
}

/// Says whether the script is read-only, or refuses to run it.
#[inline]
fn apply_shebang(cx: &mut Context, script: &Script, read_only: bool) -> Result<bool> {
    cx.keep_script_to_one_slot(script.shebang.is_some_and(|it| !it.allow_cross_slot_keys));
    let Some(shebang) = script.shebang else { return Ok(read_only) };
    if shebang.no_cluster && cx.keyspace().is_clustered() {
        return Err(CommandError::new(
            "ERR Can not run script on cluster, 'no-cluster' flag is set.",
        ));
    }
    if read_only && !shebang.no_writes {
        return Err(CommandError::new(
            "ERR Can not execute a script with write flag using *_ro command.",
        ));
    }
    if shebang.allow_oom {
        cx.allow_writes_without_room();
    } else if cx.script_lacks_room() && !shebang.no_writes {
        return Err(CommandError::OUT_OF_MEMORY);
    }
    Ok(shebang.no_writes)
}

/// Sets `KEYS` and `ARGV`, reusing the last script's tables if they are clean and as long.
#[inline]
fn set_lists(lua: &mut Stack, lists: [&[&[u8]]; 2], clean: Option<[usize; 2]>) {
    let globals = lua.push_kept(Kept::Globals);
    for (at, name) in [Kept::Keys, Kept::Argv].into_iter().enumerate() {
        if clean.is_none_or(|lengths| lengths[at] != lists[at].len()) {
            lua.push_kept(name);
            lua.push_table(lists[at].len(), 0);
            lua.store(globals);
        }
        if !lists[at].is_empty() {
            let list = lua.push_field(globals, name);
            for (index, word) in (1..).zip(lists[at]) {
                lua.push_bytes(word);
                lua.store_element(list, index);
            }
        }
    }
}
