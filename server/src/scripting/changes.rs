//! Adds and removes function libraries.
//!
//! A command that does so holds every lock, so no function is running, and a snapshot has all of
//! the change or none of it.

use std::time::Duration;

use ebbcache_engine::dispatch::Context;
use ebbcache_engine::error::{CommandError, Result};
use ebbcache_engine::stats::Count;

use super::execute;
use super::functions::{Library, Policy};
use super::shebang::split_library;
use crate::client::Client;
use crate::server::Server;

/// How long a library's code may take to register its functions, as in Redis.
const LOAD_TIMEOUT: Duration = Duration::from_millis(500);
/// One that has passed that test must not fail it in a file, a payload or a slower replica.
const RESTORE_TIMEOUT: Duration = Duration::from_secs(5);

fn examine(server: &'static Server, source: &[u8], timeout: Duration) -> Result<Library> {
    let (name, code) = split_library(source)?;
    let functions = execute::with_interpreter(server, |it| it.examine_library(code, timeout))?;
    Ok(Library::new(name, source, functions))
}

/// Gives the library's name.
pub fn load(cx: &mut Context, source: &[u8], policy: Policy) -> Result<Box<[u8]>> {
    let (server, (name, _)) = (cx.host::<Client>().server, split_library(source)?);
    if policy == Policy::Append && server.scripting.functions.has_library(&name) {
        return Err(CommandError::quoting("ERR Library '", &name, "' already exists"));
    }
    let timeout = if cx.session.replays { RESTORE_TIMEOUT } else { LOAD_TIMEOUT };
    add(cx, vec![examine(server, source, timeout)?], policy).map(|()| name)
}

pub fn restore(cx: &mut Context, sources: &[Vec<u8>], policy: Policy) -> Result {
    let server = cx.host::<Client>().server;
    let libraries = sources.iter().map(|source| examine(server, source, RESTORE_TIMEOUT));
    add(cx, libraries.collect::<Result<_>>()?, policy)
}

pub fn delete(cx: &mut Context, name: &[u8]) -> Result {
    cx.host::<Client>().server.scripting.functions.delete(name)?;
    publish(cx);
    Ok(())
}

/// Libraries and scripts share one limit, and the scripts that `EVAL` left behind make way.
fn add(cx: &mut Context, libraries: Vec<Library>, policy: Policy) -> Result {
    let server = cx.host::<Client>().server;
    let bytes_max = server.settings().script_sources_bytes_max();
    server.scripting.functions.add(libraries, policy, |bytes| {
        bytes_max.checked_sub(bytes).is_some_and(|rest| server.scripting.scripts.shrink_to(rest))
    })?;
    publish(cx);
    Ok(())
}

fn publish(cx: &mut Context) {
    cx.keyspace().set_libraries(cx.host::<Client>().server.scripting.functions.sources());
    cx.stats().count(Count::Changes, 1);
    cx.mark_for_log();
    execute::tidy_shared_interpreter();
}

/// Adds a library from a snapshot, whatever the limit on their size, or says why it cannot.
pub fn adopt_library(server: &'static Server, source: &[u8]) -> Result<(), String> {
    let functions = &server.scripting.functions;
    examine(server, source, RESTORE_TIMEOUT)
        .and_then(|library| functions.add(vec![library], Policy::Append, |_| true))
        .map_err(|error| error.as_bytes().escape_ascii().to_string())?;
    server.engine.keyspace.set_libraries(functions.sources());
    Ok(())
}
