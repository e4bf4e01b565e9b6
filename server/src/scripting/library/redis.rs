//! The `redis` table, and the handler of errors that a script does not catch.

use ebbcache_protocol::Resp;
use ebbcache_protocol::number::DoubleText;
use smallvec::SmallVec;

use super::{Functions, set_field};
use crate::REDIS_VERSION;
use crate::client::Client;
use crate::scripting::convert::{self, push_reply, push_tagged, until_nul};
use crate::scripting::lua::{Frame, Halt, Kept, Slot, Stack, Value};
use crate::scripting::{CHUNK_NAME, digest_of};

const FUNCTIONS: &Functions = &[
    ("call", |lua| call(lua, true)),
    ("pcall", |lua| call(lua, false)),
    ("error_reply", error_reply),
    ("status_reply", status_reply),
    ("sha1hex", sha1hex),
    ("log", log),
    ("setresp", setresp),
    ("acl_check_cmd", acl_check_cmd),
    // With no replica and no debugger, these answer as Redis then does.
    ("set_repl", set_repl),
    ("replicate_commands", |lua| return_boolean(lua, true)),
    ("breakpoint", |lua| return_boolean(lua, false)),
    ("debug", |_| 0),
];

const CONSTANTS: [(&str, u32); 9] = [
    ("LOG_DEBUG", 0),
    ("LOG_VERBOSE", 1),
    ("LOG_NOTICE", 2),
    ("LOG_WARNING", 3),
    ("REPL_NONE", 0),
    ("REPL_AOF", 1),
    ("REPL_SLAVE", 2),
    ("REPL_REPLICA", 2),
    ("REPL_ALL", 3),
];

const LOG_BYTES_MAX: usize = 1024;
/// A request of more words than this is put together on the heap.
const USUAL_WORDS_MAX: usize = 16;

pub fn push_library(lua: &mut Frame) -> Slot {
    let library = super::push_library(lua, FUNCTIONS);
    let parts = REDIS_VERSION.split('.').flat_map(str::parse::<u32>);
    let version = ("REDIS_VERSION_NUM", parts.fold(0, |number, part| number << 8 | part));
    for (name, value) in CONSTANTS.into_iter().chain([version]) {
        set_field(lua, library, name, |lua| lua.push_number(value));
    }
    set_field(lua, library, "REDIS_VERSION", |lua| lua.push_bytes(REDIS_VERSION.as_bytes()));
    library
}

fn push_error(lua: &mut Stack, text: &str) -> Slot {
    push_tagged(lua, Kept::Err, |lua| lua.push_bytes(text.as_bytes()))
}

/// Raises an error table, whose text gets no line number in front.
pub fn raise_error(lua: &mut Stack, text: &str) -> ! {
    push_error(lua, text);
    lua.raise()
}

fn return_boolean(lua: &mut Stack, value: bool) -> Slot {
    lua.push_boolean(value);
    1
}

/// Calls `work` with the arguments as a request's words. It must not touch Lua.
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
fn call(lua: &mut Frame, raises: bool) -> Slot {
    let succeeded = lua.with_run(|lua, run| match with_request(lua, |request| run.call(request)) {
        Ok(true) => {
            let reply = &run.reply;
            push_reply(lua, &mut reply.as_bytes(), reply.version());
            !reply.as_bytes().starts_with(b"-")
        }
        Ok(false) => lua.halt(Halt::Killed),
        Err(text) => {
            push_error(lua, text);
            false
        }
    });
    if raises && !succeeded {
        lua.raise();
    }
    1
}

fn acl_check_cmd(lua: &mut Frame) -> Slot {
    let (registry, account) =
        lua.with_run(|_, run| (run.cx.registry(), run.cx.host::<Client>().identity.account()));
    // It owns the account, since a Lua error would skip a later drop.
    let check = move |request: &[&[u8]]| match registry.lookup(request) {
        None => Err("ERR Invalid command passed to redis.acl_check_cmd()"),
        Some(command) if command.arity.allows(request.len()) => {
            Ok(account.permissions.check(command, request).is_ok())
        }
        Some(_) => Err("ERR Wrong number of args for redis.acl_check_cmd()"),
    };
    match with_request(lua, check).flatten() {
        Ok(is_allowed) => return_boolean(lua, is_allowed),
        Err(text) => raise_error(lua, text),
    }
}

/// The only argument, if it is a string; otherwise an error is pushed.
fn reply_text<'f>(lua: &mut Stack<'f>) -> Option<&'f [u8]> {
    if let (Value::String(text), 1) = (lua.argument(1), lua.argument_count()) {
        return Some(text);
    }
    push_error(lua, "ERR wrong number or type of arguments");
    None
}

/// A text of one word has no code of its own.
fn error_reply(lua: &mut Frame) -> Slot {
    let Some(text) = reply_text(lua).map(until_nul) else { return 1 };
    let text = text.strip_prefix(b"-").unwrap_or(text);
    let end = text.iter().rposition(|byte| !b"\r\n".contains(byte)).map_or(0, |last| last + 1);
    lua.begin_text();
    lua.write(if text.contains(&b' ') { b"" } else { b"ERR " });
    lua.write(&text[..end]);
    push_tagged(lua, Kept::Err, |lua| lua.push_text());
    1
}

fn status_reply(lua: &mut Frame) -> Slot {
    if let Some(text) = reply_text(lua) {
        push_tagged(lua, Kept::Ok, |lua| lua.push_bytes(text));
    }
    1
}

fn sha1hex(lua: &mut Frame) -> Slot {
    if lua.argument_count() != 1 {
        raise_error(lua, "ERR wrong number of arguments");
    }
    let digest = digest_of(lua.as_bytes(1).unwrap_or_default());
    lua.push_bytes(&digest);
    1
}

fn log(lua: &mut Frame) -> Slot {
    if lua.argument_count() < 2 {
        raise_error(lua, "ERR redis.log() requires two arguments or more.");
    }
    let Some(level) = lua.as_number(1) else {
        raise_error(lua, "ERR First argument must be a number (log level).")
    };
    lua.begin_text();
    for position in 2..=lua.argument_count() {
        if let Some(part) = lua.as_bytes(position) {
            lua.write(if position > 2 { b" " } else { b"" });
            lua.write(&part[..part.len().min(LOG_BYTES_MAX.saturating_sub(lua.text_len()))]);
        }
    }
    let slot = lua.push_text();
    let Value::String(text) = lua.get(slot) else { return 0 };
    let text = text.escape_ascii();
    match level as i64 {
        0 => tracing::trace!("script: {text}"),
        1 => tracing::debug!("script: {text}"),
        2 => tracing::info!("script: {text}"),
        3 => tracing::warn!("script: {text}"),
        _ => raise_error(lua, "ERR Invalid log level."),
    }
    0
}

fn setresp(lua: &mut Frame) -> Slot {
    let version = match (lua.argument_count(), lua.as_number(1).map(|number| number as i64)) {
        (1, Some(2)) => Resp::V2,
        (1, Some(3)) => Resp::V3,
        (1, _) => raise_error(lua, "ERR RESP version must be 2 or 3."),
        _ => raise_error(lua, "ERR redis.setresp() requires one argument."),
    };
    lua.with_run(|_, run| run.reply.set_version(version));
    0
}

fn set_repl(lua: &mut Frame) -> Slot {
    match (lua.argument_count(), lua.as_number(1).unwrap_or(0.0) as i64) {
        (1, 0..=3) => 0,
        (1, _) => raise_error(
            lua,
            "ERR Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.",
        ),
        _ => raise_error(lua, "ERR redis.set_repl() requires one argument."),
    }
}

/// Runs where an uncaught error was raised, while the script's line can still be found.
pub fn record_failure(lua: &mut Frame) -> Slot {
    let line = lua.line_in(CHUNK_NAME);
    lua.with_run(|_, run| run.failure.line = line);
    if lua.is_halted() {
        return 0;
    }
    let (mut code, mut slot, mut is_counted) = ("ERR ", 1, false);
    if lua.argument(1) == Value::Table {
        is_counted = convert::is_counted(lua, 1);
        (code, slot) = ("", lua.push_field(1, Kept::Err));
    }
    lua.with_run(|lua, run| {
        run.failure.is_counted = is_counted;
        run.failure.text = match lua.get(slot) {
            Value::String(text) => [code.as_bytes(), until_nul(text)].concat(),
            Value::Number(number) => format!("{code}{number}").into(),
            _ if code.is_empty() => Vec::new(),
            Value::Boolean(value) => format!("{code}{value}").into(),
            other => format!("{code}{}", other.type_name()).into(),
        };
    });
    0
}
