//! `EVAL`, `EVALSHA` and `SCRIPT`.

use ebbcache_engine::dispatch::Handler;

use crate::commands::prelude::*;
use crate::scripting::{self, Invocation, Named};

/// `EVALSHA` and `EVALSHA_RO` are told from the others by their fifth letter.
fn named<'a>(request: &[&'a [u8]]) -> Named<'a> {
    match request[0] {
        [_, _, _, _, b's' | b'S', ..] => Named::Digest(request[1]),
        _ => Named::Source(request[1]),
    }
}

fn evaluate(cx: &mut Context, mut args: Args, reply: &mut Reply, read_only: bool) -> Result {
    let (script, request) = (named(args.request()), args.request());
    let client = cx.host::<Client>();
    if client.is(ClientFlags::MONITORED) {
        // Shown as it starts, so that it stands before the commands that it calls.
        client.server.oversight.monitors.show(client, request, cx.selected(), cx.origin());
    }
    if let Named::Digest(digest) = script {
        scripting::parse_digest(digest).ok_or(scripting::NO_SCRIPT)?;
    }
    args.bytes()?;
    let count = usize::try_from(args.integer()?)
        .map_err(|_| CommandError::new("ERR Number of keys can't be negative"))?;
    let keys = args.take(count).map_err(|_| {
        CommandError::new("ERR Number of keys can't be greater than number of args")
    })?;
    let invocation = Invocation { script, keys, arguments: args.rest(), read_only };
    if !scripting::evaluate(cx, &invocation, reply)?
        && let Some(command) = cx.registry().lookup(request)
    {
        cx.stats().command(command.id).failed.add(1);
    }
    Ok(())
}

fn load(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    reply.bulk(scripting::load(cx, args.bytes()?)?);
    Ok(())
}

fn exists(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    let scripts = &cx.host::<Client>().server.scripts;
    reply.array(args.len());
    for digest in args.rest() {
        let script = scripting::parse_digest(digest).and_then(|digest| scripts.get(&digest));
        reply.count(script.is_some().into());
    }
    Ok(())
}

fn flush(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    _ = args.eat("async") || args.eat("sync");
    if !args.is_empty() {
        return Err(CommandError::new("ERR SCRIPT FLUSH only support SYNC|ASYNC option"));
    }
    scripting::flush(cx.host());
    reply.ok();
    Ok(())
}

fn kill(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
    cx.host::<Client>().server.scripts.kill()?;
    reply.ok();
    Ok(())
}

const BY_SOURCE: &str = "script numkeys [key [key ...]] [arg [arg ...]]";
const BY_DIGEST: &str = "sha1 numkeys [key [key ...]] [arg [arg ...]]";

const fn evaluator(name: &'static str, handler: Handler, access: Access) -> Command {
    Command::new(name, handler)
        .arity(AtLeast(3))
        .flags(Flags::RUNS_SCRIPT.union(Flags::NOSCRIPT).union(Flags::STALE))
        .flags(Flags::SKIP_MONITOR.union(Flags::NO_MANDATORY_KEYS))
        .keys(Keys::counted_at(2), access)
        .locking(Locking::Discovering(|_, request| !scripting::is_confined(named(request))))
}

const fn writing(name: &'static str) -> Command {
    evaluator(name, |cx, args, reply| evaluate(cx, args, reply, false), Access::READ_AND_CHANGE)
}

const fn reading(name: &'static str) -> Command {
    evaluator(name, |cx, args, reply| evaluate(cx, args, reply, true), Access::READ)
        .flags(Flags::READONLY)
}

pub const FAMILY: Family = Family {
    group: Group::Scripting,
    commands: &[
        writing("eval").doc(BY_SOURCE, "Runs a Lua script atomically."),
        reading("eval_ro").doc(BY_SOURCE, "Runs a Lua script that may not write."),
        writing("evalsha").doc(BY_DIGEST, "Runs a known script, named by its SHA-1."),
        reading("evalsha_ro").doc(BY_DIGEST, "Runs a known script, which may not write."),
        Command::parent("script").doc("", "Manages the known scripts."),
        Command::new("script|exists", exists)
            .arity(AtLeast(3))
            .flags(Flags::NOSCRIPT)
            .doc("sha1 [sha1 ...]", "Says which of the scripts are known."),
        Command::new("script|flush", flush)
            .arity(AtLeast(2))
            .flags(Flags::NOSCRIPT)
            .doc("[ASYNC | SYNC]", "Forgets every script."),
        Command::new("script|kill", kill)
            .arity(Exactly(2))
            .flags(Flags::NOSCRIPT.union(Flags::ALLOW_BUSY))
            .doc("", "Stops the busy scripts that have not written."),
        Command::new("script|load", load)
            .arity(Exactly(3))
            .flags(Flags::NOSCRIPT.union(Flags::STALE))
            .doc("script", "Compiles a script and keeps it until SCRIPT FLUSH."),
    ],
};
