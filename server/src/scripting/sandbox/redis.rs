//! The `redis` table, which is also called `server`, as in Valkey.

use ebbcache_protocol::Resp;
use ebbcache_protocol::number::DoubleText;
use smallvec::SmallVec;

use super::define::{self, NOTHING, Natives, define, one, push_error, refuse, set_field};
use crate::REDIS_VERSION;
use crate::client::Client;
use crate::scripting::convert::{push_reply, push_tagged, until_nul};
use crate::scripting::lua::{Frame, Halt, Kept, Outcome, Result, Slot, Stack, Value};
use crate::scripting::scripts::digest_of;
use crate::scripting::task::Task;

const NATIVES: &Natives = &[
    ("call", |lua| call(lua, true)),
    ("pcall", |lua| call(lua, false)),
    ("error_reply", error_reply),
    ("status_reply", status_reply),
    ("sha1hex", sha1hex),
    ("setresp", setresp),
    ("acl_check_cmd", acl_check_cmd),
    ("set_repl", set_repl),
    ("replicate_commands", |lua| one(lua.push_boolean(true))),
    // With no debugger, these answer as Redis then does.
    ("breakpoint", |lua| one(lua.push_boolean(false))),
    ("debug", |_| NOTHING),
];

const REPLICATION_FLAGS: [(&str, u32); 5] =
    [("REPL_NONE", 0), ("REPL_AOF", 1), ("REPL_SLAVE", 2), ("REPL_REPLICA", 2), ("REPL_ALL", 3)];
const LOG_LEVELS: [(&str, u32); 4] =
    [("LOG_DEBUG", 0), ("LOG_VERBOSE", 1), ("LOG_NOTICE", 2), ("LOG_WARNING", 3)];
/// The Valkey release whose scripts are followed. Scripts choose features by it.
const VALKEY_VERSION: &str = "9.1.0";

const LOG_BYTES_MAX: usize = 1024;
/// A request of more words than this is put together on the heap.
const USUAL_WORDS_MAX: usize = 16;

pub fn push_library(lua: &mut Frame) -> Result<Slot> {
    let library = define::push_library(lua, NATIVES)?;
    add_numbers(lua, library, &REPLICATION_FLAGS)?;
    add_log_and_versions(lua, library).map(|()| library)
}

/// The part that a library has while it loads, too.
pub fn add_log_and_versions(lua: &mut Frame, table: Slot) -> Result {
    define(lua, table, &[("log", log)])?;
    add_numbers(lua, table, &LOG_LEVELS)?;
    for (name, version) in [("REDIS_VERSION", REDIS_VERSION), ("VALKEY_VERSION", VALKEY_VERSION)] {
        let parts = version.split('.').flat_map(str::parse::<u32>);
        let number = parts.fold(0, |number, part| number << 8 | part);
        add_numbers(lua, table, &[(&format!("{name}_NUM"), number)])?;
        set_field(lua, table, name, |lua| lua.push_bytes(version.as_bytes()))?;
    }
    set_field(lua, table, "SERVER_NAME", |lua| lua.push_bytes(b"ebbcache"))
}

fn add_numbers(lua: &mut Frame, table: Slot, numbers: &[(&str, u32)]) -> Result {
    let add = |&(name, number)| set_field(lua, table, name, |lua| lua.push_number(number));
    numbers.iter().try_for_each(add)
}

/// Calls `work` with the arguments as a request's words.
#[inline]
fn with_request<R>(lua: &Stack, work: impl FnOnce(&[&[u8]]) -> R) -> Result<R, &'static str> {
    let mut numbers = SmallVec::<[(usize, DoubleText); USUAL_WORDS_MAX / 2]>::new();
    let mut words = SmallVec::<[&[u8]; USUAL_WORDS_MAX]>::new();
    for position in 1..=lua.argument_count() {
        words.push(match lua.argument(position) {
            Value::String(bytes) => bytes,
            Value::Number(0.0) => b"0",
            Value::Number(number) if number.is_nan() && number.is_sign_negative() => b"-nan",
            Value::Number(number) => {
                numbers.push((words.len(), DoubleText::new(number)));
                b""
            }
            _ => return Err("ERR Lua redis lib command arguments must be strings or integers"),
        });
    }
    if words.is_empty() {
        return Err("ERR Please specify at least one argument for this redis lib call");
    }
    numbers.iter().for_each(|(at, text)| words[*at] = text.as_bytes());
    Ok(work(&words))
}

#[inline]
fn call(lua: &mut Frame, raises: bool) -> Outcome {
    lua.with_run(|lua, run| {
        let (result, is_error) = match with_request(lua, |request| run.call(request)) {
            Ok(true) => {
                let (mut bytes, version) = (run.reply.as_bytes(), run.reply.version());
                let is_error = bytes.starts_with(b"-");
                (push_reply(lua, &mut bytes, version)?, is_error)
            }
            Ok(false) => return Err(lua.halt(Halt::Stopped)),
            Err(text) => (push_error(lua, text)?, true),
        };
        if raises && is_error { Err(lua.raise()) } else { one(Ok(result)) }
    })
}

fn acl_check_cmd(lua: &mut Frame) -> Outcome {
    lua.with_run(|lua, run| {
        let account = run.cx.host::<Client>().identity.account();
        let check = |request: &[&[u8]]| match run.cx.registry().lookup(request) {
            None => Err("ERR Invalid command passed to redis.acl_check_cmd()"),
            Some(command) if command.arity.allows(request.len()) => {
                Ok(account.permissions.check(command, request, run.cx.selected()).is_ok())
            }
            Some(_) => Err("ERR Wrong number of args for redis.acl_check_cmd()"),
        };
        let is_allowed = with_request(lua, check).flatten().map_err(|text| refuse(lua, text))?;
        one(lua.push_boolean(is_allowed))
    })
}

/// Returns what `push` makes of the only argument, if that is a string, and otherwise an error.
fn reply_from(lua: &mut Stack, push: impl FnOnce(&mut Stack, &[u8]) -> Result<Slot>) -> Outcome {
    one(match (lua.argument(1), lua.argument_count()) {
        (Value::String(text), 1) => push(lua, text),
        _ => push_error(lua, "ERR wrong number or type of arguments"),
    })
}

/// A text of one word has no code of its own.
fn error_reply(lua: &mut Frame) -> Outcome {
    reply_from(lua, |lua, text| {
        let text = until_nul(text.strip_prefix(b"-").unwrap_or(text));
        let end = text.iter().rposition(|byte| !b"\r\n".contains(byte)).map_or(0, |last| last + 1);
        lua.begin_text();
        lua.write(if text.contains(&b' ') { b"" } else { b"ERR " });
        lua.write(&text[..end]);
        push_tagged(lua, Kept::Err, |lua| lua.push_text())
    })
}

fn status_reply(lua: &mut Frame) -> Outcome {
    reply_from(lua, |lua, _| push_tagged(lua, Kept::Ok, |lua| lua.push_copy(1)))
}

fn sha1hex(lua: &mut Frame) -> Outcome {
    if lua.argument_count() != 1 {
        return Err(refuse(lua, "ERR wrong number of arguments"));
    }
    let digest = digest_of(lua.as_bytes(1).unwrap_or_default());
    one(lua.push_bytes(&digest))
}

fn log(lua: &mut Frame) -> Outcome {
    if lua.argument_count() < 2 {
        return Err(refuse(lua, "ERR redis.log() requires two arguments or more."));
    }
    let Some(level) = lua.as_number(1) else {
        return Err(refuse(lua, "ERR First argument must be a number (log level)."));
    };
    let mut text = Vec::new();
    for position in 2..=lua.argument_count() {
        if let Some(part) = lua.as_bytes(position) {
            text.extend((position > 2).then_some(b' '));
            text.extend(part.iter().take(LOG_BYTES_MAX.saturating_sub(text.len())));
        }
    }
    let text = text.escape_ascii();
    let is_repeat = lua.with_task(|_, task| matches!(task, Task::Loading(it) if it.is_repeat()));
    match level as i64 {
        0..=3 if is_repeat => {}
        0 => tracing::trace!("script: {text}"),
        1 => tracing::debug!("script: {text}"),
        2 => tracing::info!("script: {text}"),
        3 => tracing::warn!("script: {text}"),
        _ => return Err(refuse(lua, "ERR Invalid log level.")),
    }
    NOTHING
}

fn setresp(lua: &mut Frame) -> Outcome {
    let version = match (lua.argument_count(), lua.as_number(1).map(|number| number as i64)) {
        (1, Some(2)) => Resp::V2,
        (1, Some(3)) => Resp::V3,
        (1, _) => return Err(refuse(lua, "ERR RESP version must be 2 or 3.")),
        _ => return Err(refuse(lua, "ERR redis.setresp() requires one argument.")),
    };
    lua.with_run(|_, run| {
        run.reply.set_version(version);
        NOTHING
    })
}

fn set_repl(lua: &mut Frame) -> Outcome {
    let reason = match (lua.argument_count(), lua.as_number(1).unwrap_or(0.0) as i64) {
        (1, flags @ 0..=3) => {
            return lua.with_run(|_, run| {
                // Replicas and the append-only file read one log, so what either is to get, both get.
                run.skips_log = flags == 0;
                NOTHING
            });
        }
        (1, _) => {
            "ERR Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE."
        }
        _ => "ERR redis.set_repl() requires one argument.",
    };
    Err(refuse(lua, reason))
}
