//! What `EVAL` and `FCALL` have in common.

use ebbcache_engine::dispatch::Handler;

use crate::commands::prelude::*;
use crate::scripting::run::Invocation;

/// Only `READONLY` tells the two kinds apart.
pub const fn declare(name: &'static str, handler: Handler, flags: Flags) -> Command {
    let access =
        if flags.contains(Flags::READONLY) { Access::READ } else { Access::READ_AND_CHANGE };
    Command::new(name, handler)
        .arity(AtLeast(3))
        .flags(flags.union(Flags::RUNS_SCRIPT).union(Flags::NOSCRIPT).union(Flags::STALE))
        .flags(Flags::SKIP_MONITOR.union(Flags::NO_MANDATORY_KEYS))
        .keys(Keys::counted_at(2), access)
}

/// A run is shown as it starts, so that it stands before the commands that it calls.
#[inline]
pub fn show_monitors(cx: &Context, request: &[&[u8]]) {
    let client = cx.host::<Client>();
    if client.is(ClientFlags::MONITORED) {
        client.server.oversight.monitors.show(client, request, cx.selected(), cx.origin());
    }
}

/// Reads what follows the name of the script or function.
#[inline]
pub fn parse<'a>(
    mut args: Args<'a>,
    read_only: bool,
    not_a_count: CommandError,
) -> Result<Invocation<'a>> {
    args.bytes()?;
    let count = usize::try_from(args.integer_or(i64::MIN..=i64::MAX, not_a_count)?)
        .map_err(|_| CommandError::new("ERR Number of keys can't be negative"))?;
    let keys = args.take(count).map_err(|_| {
        CommandError::new("ERR Number of keys can't be greater than number of args")
    })?;
    Ok(Invocation { request: args.request(), keys, arguments: args.rest(), read_only })
}

/// For a run whose reply has an error in it.
#[cold]
pub fn count_failure(cx: &Context, request: &[&[u8]]) {
    if let Some(command) = cx.registry().original().lookup(request) {
        cx.stats().command(command.id).failed.add(1);
    }
}
