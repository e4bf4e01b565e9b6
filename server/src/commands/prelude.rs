//! What a module of handlers needs.

use std::time::Duration;

pub use ebbcache_engine::command::prelude::*;

pub use crate::client::{Client, ClientFlags};

/// Redis's flags for a command that needs no data.
pub const ANY_TIME: Flags = Flags::LOADING.union(Flags::STALE);
/// For a command that concerns only the caller.
pub const OWN: Flags = ANY_TIME.union(Flags::NOSCRIPT);
pub const OPERATOR: Flags = OWN.union(Flags::ADMIN);

pub fn refusal(error: impl std::fmt::Display) -> CommandError {
    CommandError::text(format!("ERR {error}"))
}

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
