//! Redis Functions are not supported. These commands answer as a Redis that has none loaded does,
//! since tools flush and list them as a matter of course.

use crate::commands::prelude::*;

fn flush(_: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    _ = args.eat("async") || args.eat("sync");
    if !args.is_empty() {
        return Err(CommandError::new("ERR FUNCTION FLUSH only supports SYNC|ASYNC option"));
    }
    reply.ok();
    Ok(())
}

fn list(_: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let no_name = CommandError::new("ERR library name argument was not given");
    while let Some(word) = args.keyword() {
        match &*word {
            b"withcode" => {}
            b"libraryname" => _ = args.optional().ok_or(no_name.clone())?,
            _ => return Err(CommandError::quoting("ERR Unknown argument ", word.original, "")),
        }
    }
    reply.array(0);
    Ok(())
}

fn load(_: &mut Context, _: Args, _: &mut Reply) -> Result {
    Err(CommandError::new("ERR ebbcache does not support functions; use EVAL or SCRIPT LOAD"))
}

fn call(_: &mut Context, _: Args, _: &mut Reply) -> Result {
    Err(CommandError::new("ERR Function not found"))
}

const fn caller(name: &'static str, access: Access) -> Command {
    Command::new(name, call)
        .arity(AtLeast(3))
        .flags(Flags::NOSCRIPT.union(Flags::STALE))
        .flags(Flags::SKIP_MONITOR.union(Flags::NO_MANDATORY_KEYS))
        .keys(Keys::counted_at(2), access)
        .doc("function numkeys [key [key ...]] [arg [arg ...]]", "Fails: there are no functions.")
}

pub const FAMILY: Family = Family {
    group: Group::Scripting,
    commands: &[
        caller("fcall", Access::READ_AND_CHANGE),
        caller("fcall_ro", Access::READ).flags(Flags::READONLY),
        Command::parent("function").doc("", "Stands in for Redis Functions."),
        Command::write("function|flush", flush)
            .arity(AtLeast(2))
            .flags(Flags::NOSCRIPT)
            .doc("[ASYNC | SYNC]", "Succeeds: there are no functions."),
        Command::new("function|list", list)
            .arity(AtLeast(2))
            .flags(Flags::NOSCRIPT)
            .doc("[LIBRARYNAME library-name-pattern] [WITHCODE]", "Gives an empty list."),
        Command::grow("function|load", load)
            .arity(AtLeast(3))
            .flags(Flags::NOSCRIPT)
            .doc("[REPLACE] function-code", "Is refused: functions are not supported."),
    ],
};
