//! `FCALL` and `FUNCTION`.

use ebbcache_engine::dispatch::Handler;
use ebbcache_engine::rdb::{self, Cause, Payload};
use ebbcache_protocol::glob;

use super::runner;
use crate::commands::prelude::*;
use crate::scripting::busy::{Kind, Overdue};
use crate::scripting::facts::Facts;
use crate::scripting::functions::{Function, Library, NO_ROOM, Policy};
use crate::scripting::{Scripting, changes, execute};

fn scripting(cx: &Context) -> &'static Scripting {
    &cx.host::<Client>().server.scripting
}

fn call(cx: &mut Context, args: Args, reply: &mut Reply, read_only: bool) -> Result {
    let (server, request) = (cx.host::<Client>().server, args.request());
    let begin = |cx: &Context, exists: bool| {
        runner::show_monitors(cx, request);
        let not_a_count = CommandError::new("ERR Bad number of keys provided");
        if exists { runner::parse(args, read_only, not_a_count) } else { Err(execute::NO_FUNCTION) }
    };
    if !execute::call_function(server, cx, request[1], begin, reply)? {
        runner::count_failure(cx, request);
    }
    Ok(())
}

fn needs_token(cx: &Context, request: &[&[u8]]) -> bool {
    execute::facts_of_function(cx.host::<Client>().server, request[1])
        .is_some_and(Facts::needs_token)
}

fn load(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let mut policy = Policy::Append;
    while args.len() > 1 {
        if !args.eat("replace") {
            return Err(CommandError::quoting("ERR Unknown option given: ", args.bytes()?, ""));
        }
        policy = Policy::Replace;
    }
    reply.bulk(changes::load(cx, args.bytes()?, policy)?);
    Ok(())
}

fn delete(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    changes::delete(cx, args.bytes()?)?;
    reply.ok();
    Ok(())
}

fn flush(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    if args.len() > 1 {
        return Err(args.subcommand_error());
    }
    if !(args.is_empty() || args.eat("async") || args.eat("sync")) {
        return Err(CommandError::new("ERR FUNCTION FLUSH only supports SYNC|ASYNC option"));
    }
    changes::restore(cx, &[], Policy::Flush)?;
    reply.ok();
    Ok(())
}

fn dump(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
    let mut payload = Vec::new();
    rdb::write_libraries_payload(&mut payload, &scripting(cx).functions.sources());
    reply.bulk(payload);
    Ok(())
}

fn restore(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    if args.len() > 2 {
        return Err(args.subcommand_error());
    }
    let payload = args.bytes()?;
    let policy = match args.keyword().as_deref() {
        None | Some(b"append") => Policy::Append,
        Some(b"replace") => Policy::Replace,
        Some(b"flush") => Policy::Flush,
        Some(_) => {
            return Err(CommandError::new(
                "ERR Wrong restore policy given, value should be either FLUSH, APPEND or REPLACE.",
            ));
        }
    };
    let payload = Payload::open(payload)
        .map_err(|_| CommandError::new("ERR DUMP payload version or checksum are wrong"))?;
    let bytes_max = cx.host::<Client>().server.settings().script_sources_bytes_max();
    let sources = rdb::read_libraries_payload(payload, bytes_max).map_err(|cause| match cause {
        Cause::TooLarge => NO_ROOM,
        Cause::Unsupported(_) => CommandError::new("ERR Pre-GA function format not supported"),
        Cause::UnknownType(_) => CommandError::new("ERR given type is not a function"),
        _ => CommandError::new("ERR Failed loading library payload"),
    })?;
    changes::restore(cx, &sources, policy)?;
    reply.ok();
    Ok(())
}

fn list(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let (mut with_code, mut pattern) = (false, None);
    while let Some(word) = args.keyword() {
        match &*word {
            b"withcode" if !with_code => with_code = true,
            b"libraryname" if pattern.is_none() => {
                let missing = CommandError::new("ERR library name argument was not given");
                pattern = Some(args.optional().ok_or(missing)?);
            }
            _ => return Err(CommandError::quoting("ERR Unknown argument ", word.original, "")),
        }
    }
    let mut libraries = scripting(cx).functions.libraries();
    if let Some(pattern) = pattern {
        glob::check(pattern).map_err(CommandError::new)?;
        libraries.retain(|library| glob::matches_ignore_case(pattern, &library.name));
    }
    reply.array(libraries.len());
    libraries.iter().for_each(|library| describe_library(library, with_code, reply));
    Ok(())
}

fn describe_library(library: &Library, with_code: bool, reply: &mut Reply) {
    reply.map(3 + usize::from(with_code));
    for word in [b"library_name", &*library.name, b"engine", b"LUA", b"functions"] {
        reply.bulk(word);
    }
    reply.array(library.functions.len());
    for Function { name, description, flags, .. } in &library.functions {
        reply.map(3);
        [b"name", &**name, b"description"].into_iter().for_each(|word| reply.bulk(word));
        match description {
            Some(description) => reply.bulk(description),
            None => reply.null(),
        }
        reply.bulk("flags");
        reply.set(flags.names().count());
        flags.names().for_each(|flag| reply.simple(flag));
    }
    if with_code {
        reply.bulk("library_code");
        reply.bulk(&library.source);
    }
}

fn stats(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
    let (running, totals) = (scripting(cx).busy.function()?, scripting(cx).functions.totals());
    reply.map(2);
    reply.bulk("running_script");
    match running {
        Some(run) => describe_run(&run, reply),
        None => reply.null(),
    }
    reply.bulk("engines");
    reply.map(1);
    reply.bulk("LUA");
    reply.map(2);
    reply.bulk("libraries_count");
    reply.count(totals.libraries);
    reply.bulk("functions_count");
    reply.count(totals.functions);
    Ok(())
}

fn describe_run(run: &Overdue, reply: &mut Reply) {
    reply.map(3);
    [b"name", &run.name[..], b"command"].into_iter().for_each(|word| reply.bulk(word));
    reply.array(run.request.len());
    run.request.iter().for_each(|word| reply.bulk(word));
    reply.bulk("duration_ms");
    reply.count(run.started.elapsed().as_millis() as usize);
}

fn kill(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
    scripting(cx).busy.kill(Kind::Function)?;
    reply.ok();
    Ok(())
}

const CALL: &str = "function numkeys [key [key ...]] [arg [arg ...]]";
const WHILE_BUSY: Flags = Flags::NOSCRIPT.union(Flags::ALLOW_BUSY);

const fn change(name: &'static str, handler: Handler) -> Command {
    Command::write(name, handler).flags(Flags::NOSCRIPT).locking(Locking::Barrier)
}

pub const FAMILY: Family = Family {
    group: Group::Scripting,
    commands: &[
        runner::declare("fcall", |cx, args, reply| call(cx, args, reply, false), Flags::empty())
            .locking(Locking::Discovering(needs_token))
            .doc(CALL, "Runs a function atomically."),
        runner::declare("fcall_ro", |cx, args, reply| call(cx, args, reply, true), Flags::READONLY)
            .locking(Locking::Discovering(needs_token))
            .doc(CALL, "Runs a function that has the no-writes flag."),
        Command::parent("function").doc("", "Manages the libraries of functions."),
        change("function|delete", delete)
            .arity(Exactly(3))
            .doc("library-name", "Removes a library and its functions."),
        Command::new("function|dump", dump)
            .arity(Exactly(2))
            .flags(Flags::NOSCRIPT)
            .doc("", "Gives all libraries as a payload for FUNCTION RESTORE."),
        change("function|flush", flush)
            .arity(AtLeast(2))
            .doc("[ASYNC | SYNC]", "Removes every library."),
        Command::new("function|kill", kill)
            .arity(Exactly(2))
            .flags(WHILE_BUSY)
            .doc("", "Stops the busy functions that have not written."),
        Command::new("function|list", list).arity(AtLeast(2)).flags(Flags::NOSCRIPT).doc(
            "[LIBRARYNAME library-name-pattern] [WITHCODE]",
            "Describes the libraries and their functions.",
        ),
        change("function|load", load)
            .arity(AtLeast(3))
            .flags(Flags::DENYOOM)
            .doc("[REPLACE] function-code", "Adds a library, and gives its name."),
        change("function|restore", restore).arity(AtLeast(3)).flags(Flags::DENYOOM).doc(
            "serialized-value [FLUSH | APPEND | REPLACE]",
            "Adds the libraries of a payload from FUNCTION DUMP.",
        ),
        Command::new("function|stats", stats)
            .arity(Exactly(2))
            .flags(WHILE_BUSY)
            .doc("", "Counts the libraries and functions, and shows a function that is busy."),
    ],
};
