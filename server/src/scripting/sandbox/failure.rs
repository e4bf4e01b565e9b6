//! The errors that a script does not catch.

use super::define::NOTHING;
use crate::scripting::convert::{is_counted, until_nul};
use crate::scripting::lua::{Frame, Kept, Outcome, Result, Slot, Stack, Value};

/// Runs where an uncaught error was raised, while the script's line can still be found.
pub fn record_failure(lua: &mut Frame) -> Outcome {
    lua.with_run(|lua, run| {
        run.failure.line = lua.line_in(run.kind().chunk());
        if lua.check_halt().is_ok() {
            run.failure.is_counted = lua.argument(1) == Value::Table && is_counted(lua, 1)?;
            run.failure.text = error_text(lua, 1)?;
        }
        NOTHING
    })
}

/// What the value in a slot says as an error, with its code in front.
pub fn error_text(lua: &mut Stack, error: Slot) -> Result<Vec<u8>> {
    let (code, slot) = match lua.get(error) {
        Value::Table => ("", lua.push_field(error, Kept::Err)?),
        _ => ("ERR ", error),
    };
    Ok(match lua.get(slot) {
        Value::String(text) => [code.as_bytes(), until_nul(text)].concat(),
        Value::Number(number) => format!("{code}{number}").into(),
        _ if code.is_empty() => Vec::new(),
        Value::Boolean(value) => format!("{code}{value}").into(),
        other => format!("{code}{}", other.type_name()).into(),
    })
}
