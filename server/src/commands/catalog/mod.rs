//! `COMMAND`: the declarations, told to clients.

mod docs;
mod info;
#[cfg(test)]
mod manual;
pub mod syntax;
mod tips;

use ebbcache_engine::dispatch::{Categories, Handler, Registry};
use ebbcache_protocol::glob;

use super::prelude::*;

/// The commands that are named, with `None` for an unknown name; all of them if none is.
fn chosen(registry: &'static Registry, names: Args) -> Vec<Option<&'static Command>> {
    match names.rest() {
        [] => registry.top_level().map(Some).collect(),
        names => names.iter().map(|name| registry.named(name)).collect(),
    }
}

fn info(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    let (commands, start) = (chosen(cx.registry(), args), reply.len());
    reply.array(commands.len());
    for command in commands {
        match command {
            Some(command) => reply.raw(info::entry(command, reply.version())),
            None => reply.null(),
        }
        cx.check_reply_size(1, reply.len() - start)?;
    }
    Ok(())
}

fn docs(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    let commands: Vec<_> = chosen(cx.registry(), args).into_iter().flatten().collect();
    let start = reply.len();
    reply.map(commands.len());
    for command in commands {
        docs::describe(cx.registry(), command, reply);
        cx.check_reply_size(1, reply.len() - start)?;
    }
    Ok(())
}

fn count(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
    reply.count(cx.registry().top_level_count());
    Ok(())
}

fn list(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let mut commands: Vec<_> = cx.registry().available().collect();
    if args.eat("filterby") {
        let (filter, value) = (args.keyword().ok_or(CommandError::SYNTAX)?, args.bytes()?);
        match &*filter {
            b"module" => commands.clear(),
            b"aclcat" => commands.retain(|command| {
                let mut names = command.categories.iter_names();
                names.any(|(name, _)| value.eq_ignore_ascii_case(name.as_bytes()))
            }),
            b"pattern" => {
                commands.retain(|it| glob::matches_ignore_case(value, it.name.as_bytes()))
            }
            _ => return Err(CommandError::SYNTAX),
        }
    }
    args.finish()?;
    reply.array(commands.len());
    commands.iter().for_each(|command| reply.bulk(command.name));
    Ok(())
}

/// The keys of a request that is not run.
fn keys_of<'a>(registry: &Registry, request: &[&'a [u8]]) -> Result<Vec<(&'a [u8], Access)>> {
    let command =
        registry.lookup(request).ok_or(CommandError::new("ERR Invalid command specified"))?;
    if command.key_specs().is_empty() {
        return Err(CommandError::new("ERR The command has no key arguments"));
    }
    if !command.arity.allows(request.len()) {
        return Err(CommandError::new("ERR Invalid number of arguments specified for command"));
    }
    let mut keys = Vec::new();
    if command.key_specs().iter().all(|spec| spec.keys.fit(request)) {
        let narrowed = command.access_of.map(|access_of| access_of(request));
        command.for_each_key(request, |key, access| keys.push((key, narrowed.unwrap_or(access))));
    } else if !command.is(Flags::NO_MANDATORY_KEYS) {
        return Err(CommandError::new("ERR Invalid arguments specified for command"));
    }
    Ok(keys)
}

fn getkeys(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    let keys = keys_of(cx.registry(), args.rest())?;
    reply.array(keys.len());
    keys.iter().for_each(|(key, _)| reply.bulk(key));
    Ok(())
}

fn getkeysandflags(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    let keys = keys_of(cx.registry(), args.rest())?;
    reply.array(keys.len());
    for (key, access) in keys {
        reply.array(2);
        reply.bulk(key);
        info::describe_access(access, reply);
    }
    Ok(())
}

const fn declare(name: &'static str, handler: Handler) -> Command {
    Command::new(name, handler).flags(ANY_TIME).in_categories(Categories::CONNECTION)
}

pub const FAMILY: Family = Family {
    group: Group::Server,
    commands: &[
        declare("command", info).arity(AtLeast(1)).doc("", "Describes every command."),
        declare("command|count", count).arity(Exactly(2)).doc("", "Gives the number of commands."),
        declare("command|info", info).arity(AtLeast(2)).doc(
            "[command-name [command-name ...]]",
            "Gives the arity, flags, categories and key positions of commands.",
        ),
        declare("command|docs", docs).arity(AtLeast(2)).doc(
            "[command-name [command-name ...]]",
            "Gives the summary and the arguments of commands.",
        ),
        declare("command|list", list).arity(AtLeast(2)).doc(
            "[FILTERBY <MODULE module-name | ACLCAT category | PATTERN pattern>]",
            "Names the commands and subcommands.",
        ),
        declare("command|getkeys", getkeys)
            .arity(AtLeast(3))
            .doc("command [arg [arg ...]]", "Picks out the keys of a request."),
        declare("command|getkeysandflags", getkeysandflags).arity(AtLeast(3)).doc(
            "command [arg [arg ...]]",
            "Picks out the keys of a request, and says what it does to each.",
        ),
    ],
};
