//! `EVAL`, `EVALSHA` and `SCRIPT`.

use ebbcache_engine::dispatch::Handler;

use super::runner;
use crate::commands::prelude::*;
use crate::scripting::busy::Kind;
use crate::scripting::compiled::{NO_SCRIPT, Named};
use crate::scripting::execute;
use crate::scripting::facts::Facts;
use crate::scripting::scripts::parse_digest;
use crate::server::Server;

/// `EVALSHA` and `EVALSHA_RO` are told from the others by their fifth letter.
fn named<'a>(request: &[&'a [u8]]) -> Named<'a> {
    match request[0] {
        [_, _, _, _, b's' | b'S', ..] => Named::Digest(request[1]),
        _ => Named::Source(request[1]),
    }
}

fn evaluate(cx: &mut Context, args: Args, reply: &mut Reply, read_only: bool) -> Result {
    let (script, request) = (named(args.request()), args.request());
    runner::show_monitors(cx, request);
    if let Named::Digest(digest) = script {
        parse_digest(digest).ok_or(NO_SCRIPT)?;
    }
    let invocation = runner::parse(args, read_only, CommandError::NOT_AN_INTEGER)?;
    if !execute::evaluate(cx.host::<Client>().server, cx, script, &invocation, reply)? {
        runner::count_failure(cx, request);
    }
    Ok(())
}

pub(super) fn facts(server: &Server, request: &[&[u8]]) -> Facts {
    let name = server.engine.registry.original_name(request[0]);
    execute::facts_of_script(server, named(&[name, request[1]]))
}

fn needs_token(cx: &Context, request: &[&[u8]]) -> bool {
    facts(cx.host::<Client>().server, request).needs_token()
}

fn load(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    reply.bulk(execute::load_script(cx.host::<Client>().server, args.bytes()?)?);
    Ok(())
}

fn exists(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    let scripts = &cx.host::<Client>().server.scripting.scripts;
    reply.array(args.len());
    for digest in args.rest() {
        let script = parse_digest(digest).and_then(|digest| scripts.get(&digest));
        reply.count(script.is_some().into());
    }
    Ok(())
}

fn flush(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    _ = args.eat("async") || args.eat("sync");
    if !args.is_empty() {
        return Err(CommandError::new("ERR SCRIPT FLUSH only support SYNC|ASYNC option"));
    }
    cx.host::<Client>().server.scripting.scripts.flush();
    execute::drop_own_interpreter();
    reply.ok();
    Ok(())
}

fn kill(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
    cx.host::<Client>().server.scripting.busy.kill(Kind::Script)?;
    reply.ok();
    Ok(())
}

const BY_SOURCE: &str = "script numkeys [key [key ...]] [arg [arg ...]]";
const BY_DIGEST: &str = "sha1 numkeys [key [key ...]] [arg [arg ...]]";

const fn writing(name: &'static str) -> Command {
    let handler: Handler = |cx, args, reply| evaluate(cx, args, reply, false);
    runner::declare(name, handler, Flags::empty()).locking(Locking::Discovering(needs_token))
}

const fn reading(name: &'static str) -> Command {
    let handler: Handler = |cx, args, reply| evaluate(cx, args, reply, true);
    runner::declare(name, handler, Flags::READONLY).locking(Locking::Discovering(needs_token))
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
