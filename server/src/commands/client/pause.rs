//! `CLIENT PAUSE` and `CLIENT UNPAUSE`.

use std::time::Duration;

use super::too_many_arguments;
use crate::commands::prelude::*;
use crate::state::oversight::Paused;

/// In milliseconds.
pub fn parse_timeout(cx: &Context, args: &mut Args) -> Result<Duration> {
    let invalid = CommandError::new("ERR timeout is not an integer or out of range");
    let ms = args.integer_or(i64::MIN..=i64::MAX, invalid)?;
    if ms < 0 {
        return Err(CommandError::new("ERR timeout is negative"));
    }
    if ms.checked_add_unsigned(cx.now()).is_none() {
        return Err(CommandError::new("ERR timeout is out of range"));
    }
    Ok(Duration::from_millis(ms as u64))
}

pub fn pause(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let what = match args.rest() {
        [_] => Paused::All,
        [_, mode] if mode.eq_ignore_ascii_case(b"all") => Paused::All,
        [_, mode] if mode.eq_ignore_ascii_case(b"write") => Paused::Writes,
        [_, _] => return Err(CommandError::new("ERR CLIENT PAUSE mode must be WRITE or ALL")),
        _ => return Err(too_many_arguments("CLIENT", &args)),
    };
    let duration = parse_timeout(cx, &mut args)?;
    cx.host::<Client>().server.pause(what, duration);
    reply.ok();
    Ok(())
}

pub fn unpause(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
    cx.host::<Client>().server.unpause();
    reply.ok();
    Ok(())
}
