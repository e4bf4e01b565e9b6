//! Completes the declarations for the registry: ids, ACL categories, and each parent's `HELP`.

use ebbcache_protocol::Reply;

use super::{Args, Arity, Command, Context, Family, Flags, Group, Registry};
use crate::error::{CommandError, Result};

impl Registry {
    pub fn new(families: &[&[Family]]) -> Self {
        let mut commands = Vec::new();
        for family in families.iter().copied().flatten() {
            for mut command in family.commands.iter().copied() {
                command.group = family.group;
                command.name_words = command.name.split('|').count();
                commands.push(command);
            }
        }
        let helps: Vec<_> = commands.iter().filter_map(|it| help_for(it, &commands)).collect();
        commands.extend(helps);
        commands.sort_by_key(|command| command.name.split_once('|').unwrap_or((command.name, "")));
        assert!(commands.is_sorted_by(|a, b| a.name != b.name), "a command is declared twice");
        for (id, command) in commands.iter_mut().enumerate() {
            (command.id, command.categories) = (id, command.derive_categories());
        }
        Self::of_sorted(commands)
    }
}

fn help_for(parent: &Command, commands: &[Command]) -> Option<Command> {
    let prefix = format!("{}|", parent.name);
    commands.iter().find(|command| command.name.starts_with(&prefix))?;
    let mut command = Command::new((prefix + "help").leak(), help)
        .arity(Arity::Exactly(2))
        .flags(Flags::LOADING.union(Flags::STALE))
        .doc("", "Lists the subcommands.");
    (command.group, command.name_words) = (parent.group, 2);
    command.own_categories = parent.own_categories;
    Some(command)
}

fn help(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    let registry = cx.registry();
    let (parent, _) = registry.find(args.request()[0]).ok_or(CommandError::SYNTAX)?;
    if parent.group == Group::Cluster && !cx.keyspace().is_clustered() {
        return Err(CommandError::NO_CLUSTER);
    }
    let subcommands = registry.subcommands(parent);
    reply.array(1 + 2 * subcommands.clone().count());
    let mut line = String::new();
    let mut write = |name: &str, gap: &str, text: &str| {
        line.clear();
        line += name;
        line.make_ascii_uppercase();
        line.extend([gap, text]);
        reply.simple(line.trim_ascii_end());
    };
    write(parent.name, " ", "<subcommand> [<arg> [value] [opt] ...]. Subcommands are:");
    for command in subcommands {
        write(&command.name[parent.name.len() + 1..], " ", command.syntax);
        write("", "    ", command.summary);
    }
    Ok(())
}
