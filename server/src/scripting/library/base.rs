//! Overrides of Lua's own functions, where the originals would let a script outlive a halt, load
//! bytecode, overflow a stack, or waste time.

use ebbcache_protocol::number::parse_i64;

use super::{Functions, return_number};
use crate::scripting::lua::{Frame, Kept, Slot, Value};

/// Lua's matcher recurses once for each repetition or capture in a pattern, with no limit.
const PATTERN_REPETITIONS_MAX: usize = 2000;

pub const FUNCTIONS: &Functions = &[
    ("collectgarbage", collectgarbage),
    ("load", load),
    ("loadstring", loadstring),
    ("pcall", pcall),
    ("tonumber", tonumber),
    ("unpack", unpack),
    ("xpcall", xpcall),
];

pub const COROUTINE: &Functions =
    &[("create", new_coroutine), ("resume", resume), ("wrap", new_coroutine)];

pub const STRING: &Functions = &[
    ("find", find),
    ("gfind", match_pattern),
    ("gmatch", match_pattern),
    ("gsub", match_pattern),
    ("match", match_pattern),
];

fn loadstring(lua: &mut Frame) -> Slot {
    let source = lua.bytes(1);
    let name = if lua.argument(2) == Value::Nil { source } else { lua.bytes(2) };
    lua.push_nil();
    if lua.compile(source, name) { 1 } else { 2 }
}

/// Reads all the pieces first: Lua's parser is not safe from what a reader can do.
fn load(lua: &mut Frame) -> Slot {
    lua.require(1, Value::Function);
    let name = if lua.argument(2) == Value::Nil { b"=(load)" } else { lua.bytes(2) };
    let (pieces, mut count) = (lua.push_table(0, 0), 0);
    loop {
        lua.check_in();
        let piece = lua.push_copy(1);
        let succeeded = lua.call_protected(piece, None);
        match lua.get(piece) {
            Value::Nil | Value::String(b"") if succeeded => break,
            Value::String(_) if succeeded => count += 1,
            _ => {
                lua.push_nil();
                match succeeded {
                    true => lua.push_bytes(b"reader function must return a string"),
                    false => lua.push_copy(piece),
                };
                return 2;
            }
        }
        lua.truncate(piece);
        lua.store_element(pieces, count);
    }
    lua.begin_text();
    for index in 1..=count {
        let piece = lua.push_element(pieces, index);
        if let Value::String(piece) = lua.get(piece) {
            lua.write(piece);
        }
        lua.pop();
    }
    let function = lua.push_native(loadstring);
    lua.push_text();
    lua.push_bytes(name);
    lua.call_protected(function, None);
    lua.top() - function + 1
}

/// As in Redis, an error table is caught as its text.
fn pcall(lua: &mut Frame) -> Slot {
    if lua.argument_count() == 0 {
        lua.bad_argument(1, "value expected");
    }
    lua.push_boolean(true);
    lua.move_to_bottom();
    if lua.call_protected(2, None) {
        return lua.top();
    }
    let mut error = lua.top();
    if lua.get(error) == Value::Table {
        let text = lua.push_field(error, Kept::Err);
        if let Value::String(_) | Value::Number(_) = lua.get(text) {
            error = text;
        }
    }
    lua.push_boolean(false);
    lua.push_copy(error);
    2
}

fn xpcall(lua: &mut Frame) -> Slot {
    if lua.argument_count() < 2 {
        lua.bad_argument(2, "value expected");
    }
    lua.push_copy(2);
    let handler = lua.push_closure(handle_unless_halted);
    let (status, function) = (lua.push_boolean(true), lua.push_copy(1));
    if !lua.call_protected(function, Some(handler)) {
        lua.push_boolean(false);
        lua.replace(status);
    }
    lua.top() - handler
}

/// A halt comes from inside the instruction hook, where nothing could stop a handler.
fn handle_unless_halted(lua: &mut Frame) -> Slot {
    if lua.is_halted() {
        return 0;
    }
    let handler = lua.push_captured();
    lua.push_copy(1);
    lua.call_protected(handler, None);
    lua.top() - handler + 1
}

/// Each coroutine counts its instructions afresh, so short ones never reach the hook.
fn new_coroutine(lua: &mut Frame) -> Slot {
    lua.check_in();
    lua.delegate()
}

fn resume(lua: &mut Frame) -> Slot {
    let results = lua.delegate();
    lua.raise_if_halted();
    results
}

fn collectgarbage(lua: &mut Frame) -> Slot {
    if let Value::String([b's', ..]) = lua.argument(1) {
        lua.with_run(|_, run| run.tuned_collector = true);
    }
    lua.delegate()
}

/// Scripts get their numbers as strings, and the original runs `strtod` twice on each.
fn tonumber(lua: &mut Frame) -> Slot {
    match (lua.argument(1), lua.argument_count()) {
        (Value::String(text), 1) if let Some(integer) = parse_i64(text) => {
            return_number(lua, integer as f64)
        }
        _ => lua.delegate(),
    }
}

/// The original's count of results can overflow.
fn unpack(lua: &mut Frame) -> Slot {
    lua.require(1, Value::Table);
    let (first, last) = (lua.integer_or(2, 1), lua.integer_or(3, lua.length(1) as i64));
    let fits = |number: i64| i32::try_from(number).is_ok_and(|number| number < i32::MAX);
    if first > last {
        return 0;
    }
    if !fits(first) || !fits(last) || !fits(last - first) {
        lua.fail(format_args!("too many results to unpack"));
    }
    lua.delegate()
}

fn find(lua: &mut Frame) -> Slot {
    let is_plain = !matches!(lua.argument(4), Value::Nil | Value::Boolean(false));
    if is_plain { lua.delegate() } else { match_pattern(lua) }
}

fn match_pattern(lua: &mut Frame) -> Slot {
    if let Value::String(pattern) = lua.argument(2)
        && pattern.len() > PATTERN_REPETITIONS_MAX
        && pattern.iter().filter(|byte| b"?*+-".contains(byte)).count() > PATTERN_REPETITIONS_MAX
    {
        lua.fail(format_args!("pattern too complex"));
    }
    lua.delegate()
}
