//! Completes the declarations for the registry: ids, ACL categories, and each parent's `HELP`.

use ebbcache_protocol::Reply;

use super::{Args, Arity, Categories, Command, Context, Family, Flags, Group, Registry};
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

impl Command {
    fn derive_categories(&self) -> Categories {
        let mut all = self.own_categories.unwrap_or_else(|| self.categories_of_group());
        let from_flags = [
            (Categories::WRITE, self.is(Flags::WRITE)),
            (Categories::READ, self.is(Flags::READONLY) && self.group != Group::Scripting),
            (Categories::ADMIN, self.is(Flags::ADMIN)),
            (Categories::DANGEROUS, self.is(Flags::ADMIN | Flags::DANGEROUS)),
            (Categories::PUBSUB, self.is(Flags::PUBSUB)),
            (Categories::BLOCKING, self.is(Flags::BLOCKING)),
            (Categories::FAST, self.is(Flags::FAST)),
            (Categories::SLOW, !self.is(Flags::FAST)),
        ];
        all.extend(from_flags.into_iter().filter_map(|(category, has)| has.then_some(category)));
        all
    }

    fn categories_of_group(&self) -> Categories {
        let on_databases = self.is(Flags::READONLY | Flags::WRITE) && self.key_specs().is_empty();
        match self.group {
            _ if self.handler.is_none() => Categories::empty(),
            Group::String => Categories::STRING,
            Group::Bitmap => Categories::BITMAP,
            Group::HyperLogLog => Categories::HYPERLOGLOG,
            Group::Hash => Categories::HASH,
            Group::List => Categories::LIST,
            Group::Set => Categories::SET,
            Group::SortedSet => Categories::SORTEDSET,
            Group::Geo => Categories::GEO,
            Group::Stream => Categories::STREAM,
            Group::Generic => Categories::KEYSPACE,
            Group::Transactions => Categories::TRANSACTION,
            Group::Scripting => Categories::SCRIPTING,
            Group::Connection => Categories::CONNECTION,
            Group::Server if on_databases => Categories::KEYSPACE,
            Group::Server | Group::PubSub | Group::Cluster => Categories::empty(),
        }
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
    let registry = cx.registry().original();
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
