//! Overrides of Lua's own functions, where the originals would let a script outlive a halt, load
//! bytecode or overflow a stack.

use super::define::{NOTHING, Natives, ORIGINAL, all_from};
use crate::scripting::lua::{Frame, Kept, Outcome, Return, Value};

/// Lua's matcher recurses once for each repetition or capture in a pattern, with no limit.
const PATTERN_REPETITIONS_MAX: usize = 2000;

pub const NATIVES: &Natives = &[
    ("collectgarbage", collectgarbage),
    ("load", load),
    ("loadstring", loadstring),
    ("pcall", |_| Ok(Return::OriginalThen(after_pcall))),
    ("unpack", unpack),
    ("xpcall", xpcall),
];

/// A halt that an original has caught is raised again, which is all that `resume` needs.
pub const COROUTINE: &Natives =
    &[("create", new_coroutine), ("resume", |_| ORIGINAL), ("wrap", new_coroutine)];

pub const STRING: &Natives = &[
    ("find", find),
    ("gfind", match_pattern),
    ("gmatch", match_pattern),
    ("gsub", match_pattern),
    ("match", match_pattern),
];

fn loadstring(lua: &mut Frame) -> Outcome {
    let source = lua.bytes(1)?;
    let name = if lua.argument(2) == Value::Nil { source } else { lua.bytes(2)? };
    lua.push_nil()?;
    Ok(Return::Values(if lua.compile(source, name)? { 1 } else { 2 }))
}

/// Reads all the pieces first: Lua's parser is not safe from what a reader can do.
fn load(lua: &mut Frame) -> Outcome {
    lua.require(1, Value::Function)?;
    let name = if lua.argument(2) == Value::Nil { b"=(load)" } else { lua.bytes(2)? };
    let (pieces, mut count) = (lua.push_table(0, 0)?, 0);
    loop {
        lua.check_in()?;
        let piece = lua.push_copy(1)?;
        let succeeded = lua.call(piece, None)?;
        match lua.get(piece) {
            Value::Nil | Value::String(b"") if succeeded => break,
            Value::String(_) if succeeded => count += 1,
            _ => {
                lua.push_nil()?;
                match succeeded {
                    true => lua.push_bytes(b"reader function must return a string")?,
                    false => lua.push_copy(piece)?,
                };
                return Ok(Return::Values(2));
            }
        }
        lua.truncate(piece);
        lua.store_element(pieces, count)?;
    }
    lua.begin_text();
    for index in 1..=count {
        let piece = lua.push_element(pieces, index)?;
        if let Value::String(piece) = lua.get(piece) {
            lua.write(piece);
        }
        lua.pop();
    }
    let function = lua.push_native(loadstring)?;
    lua.push_text()?;
    lua.push_bytes(name)?;
    lua.call(function, None)?;
    all_from(lua, function)
}

/// As in Redis, an error table is caught as its text.
fn after_pcall(lua: &mut Frame) -> Outcome {
    if lua.argument(1) == Value::Boolean(false) && lua.argument(2) == Value::Table {
        let (status, text) = (lua.push_copy(1)?, lua.push_field(2, Kept::Err)?);
        if let Value::String(_) | Value::Number(_) = lua.get(text) {
            return all_from(lua, status);
        }
        lua.truncate(status - 1);
    }
    all_from(lua, 1)
}

fn xpcall(lua: &mut Frame) -> Outcome {
    if lua.argument_count() < 2 {
        return Err(lua.bad_argument(2, "value expected"));
    }
    lua.push_copy(2)?;
    let handler = lua.push_closure(handle_unless_halted)?;
    let (status, function) = (lua.push_boolean(true)?, lua.push_copy(1)?);
    if !lua.call(function, Some(handler))? {
        lua.push_boolean(false)?;
        lua.replace(status);
    }
    all_from(lua, status)
}

/// A halt comes from inside the instruction hook, where nothing could stop a handler.
fn handle_unless_halted(lua: &mut Frame) -> Outcome {
    if lua.check_halt().is_err() {
        return NOTHING;
    }
    let handler = lua.push_captured()?;
    lua.push_copy(1)?;
    lua.call(handler, None)?;
    all_from(lua, handler)
}

/// Each coroutine counts its instructions afresh, so short ones never reach the hook.
fn new_coroutine(lua: &mut Frame) -> Outcome {
    lua.check_in()?;
    ORIGINAL
}

fn collectgarbage(lua: &mut Frame) -> Outcome {
    let is_tuning = matches!(lua.argument(1), Value::String([b's', ..]));
    lua.with_run(|_, run| {
        run.tuned_collector |= is_tuning;
        ORIGINAL
    })
}

/// The original's count of results can overflow.
fn unpack(lua: &mut Frame) -> Outcome {
    lua.require(1, Value::Table)?;
    let (first, last) = (lua.integer_or(2, 1)?, lua.integer_or(3, lua.length(1) as i64)?);
    let fits = |number: i64| i32::try_from(number).is_ok_and(|number| number < i32::MAX);
    if first > last {
        return NOTHING;
    }
    if !fits(first) || !fits(last) || !fits(last - first) {
        return Err(lua.fail(format_args!("too many results to unpack")));
    }
    ORIGINAL
}

fn find(lua: &mut Frame) -> Outcome {
    let is_plain = !matches!(lua.argument(4), Value::Nil | Value::Boolean(false));
    if is_plain { ORIGINAL } else { match_pattern(lua) }
}

fn match_pattern(lua: &mut Frame) -> Outcome {
    if let Value::String(pattern) = lua.argument(2)
        && pattern.len() > PATTERN_REPETITIONS_MAX
        && pattern.iter().filter(|byte| b"?*+-".contains(byte)).count() > PATTERN_REPETITIONS_MAX
    {
        return Err(lua.fail(format_args!("pattern too complex")));
    }
    ORIGINAL
}
