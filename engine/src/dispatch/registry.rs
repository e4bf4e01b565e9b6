//! Every declared command, and the way from a request's first words to one of them.

use ebbcache_protocol::Reply;

use super::{Args, Arity, Command, Context, Family, Flags};
use crate::error::{CommandError, Result};

const SLOTS: usize = 2048;
const EMPTY: u16 = u16::MAX;
/// How much of a request an "unknown command" error repeats.
const QUOTED_MAX: usize = 128;

pub struct Registry {
    /// By id, which is the order of names, so subcommands stand together.
    commands: Vec<Command>,
    /// Ids, placed by open addressing.
    slots: Box<[u16; SLOTS]>,
}

/// Mixes the length and four of the bytes, ignoring letter case.
#[inline]
fn first_slot(word: &[u8], parent: usize) -> usize {
    let byte = |at: usize| u64::from(word.get(at).map_or(0, |byte| byte | 0x20));
    let bytes = byte(0) | byte(1) << 8 | byte(word.len() / 2) << 16;
    let mixed =
        bytes | byte(word.len().wrapping_sub(1)) << 24 | ((word.len() + parent) as u64) << 32;
    (mixed.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - SLOTS.ilog2())) as usize
}

/// `name` is in lower case.
#[inline]
fn is_named(word: &[u8], name: &[u8]) -> bool {
    word.len() == name.len() && word.iter().zip(name).all(|(a, b)| a.to_ascii_lowercase() == *b)
}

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
        let mut slots = Box::new([EMPTY; SLOTS]);
        for (id, command) in commands.iter_mut().enumerate() {
            command.id = id;
            let start = command.name.find('|').map_or(0, |bar| bar + 1);
            let mut slot = first_slot(&command.name.as_bytes()[start..], start);
            while slots[slot] != EMPTY {
                slot = (slot + 1) % SLOTS;
            }
            slots[slot] = id as u16;
        }
        assert!(commands.is_sorted_by(|a, b| a.name != b.name), "a command is declared twice");
        Self { commands, slots }
    }

    /// Subcommands too, by id.
    pub fn commands(&self) -> &[Command] {
        &self.commands
    }

    #[inline]
    pub fn subcommands(&self, parent: &Command) -> impl Iterator<Item = &Command> + Clone {
        let is_child = move |it: &&Command| it.name_words > parent.name_words;
        self.commands[parent.id + 1..].iter().take_while(is_child)
    }

    /// The command named `word`, or with a `parent` its subcommand.
    #[inline]
    fn find(&self, parent: Option<&Command>, word: &[u8]) -> Option<&Command> {
        let start = parent.map_or(0, |parent| parent.name.len() + 1);
        let mut slot = first_slot(word, start);
        loop {
            let command = self.commands.get(usize::from(self.slots[slot]))?;
            let matches = match parent {
                None => is_named(word, command.name.as_bytes()) && command.name_words == 1,
                Some(parent) => command.name.split_once('|').is_some_and(|(first, second)| {
                    first == parent.name && is_named(word, second.as_bytes())
                }),
            };
            if matches {
                return Some(command);
            }
            slot = (slot + 1) % SLOTS;
        }
    }

    /// By its full name, such as `get` or `config|get`, in any letter case.
    pub fn named(&self, name: &[u8]) -> Option<&Command> {
        self.commands.iter().find(|command| is_named(name, command.name.as_bytes()))
    }

    /// The command that a request of at least one word names, whatever its arity.
    #[inline]
    pub fn lookup(&self, request: &[&[u8]]) -> Option<&Command> {
        let command = self.find(None, request[0])?;
        match request.get(1) {
            Some(word) if self.subcommands(command).next().is_some() => {
                self.find(Some(command), word)
            }
            _ => Some(command),
        }
    }

    /// The error for a request that `lookup` does not know.
    #[cold]
    pub fn unknown(&self, request: &[&[u8]]) -> CommandError {
        // Redis formats these as C strings.
        fn clip(word: &[u8], most: usize) -> &[u8] {
            &word[..memchr::memchr(0, word).unwrap_or(word.len()).min(most)]
        }
        if let Some(parent) = self.find(None, request[0]) {
            let advice = format!("'. Try {} HELP.", parent.name.to_uppercase());
            let word = clip(request[1], QUOTED_MAX);
            return CommandError::quoting("ERR unknown subcommand '", word, &advice);
        }
        let mut quoted = Vec::new();
        for word in &request[1..] {
            let Some(room @ 1..) = QUOTED_MAX.checked_sub(quoted.len()) else { break };
            quoted.extend([b"'", clip(word, room), b"' "].concat());
        }
        let intro: &[u8] = if request.len() > 1 { b"', with args beginning with: " } else { b"'" };
        let name = clip(request[0], QUOTED_MAX);
        CommandError::text([b"ERR unknown command '", name, intro, &quoted].concat())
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
    let parent = registry.find(None, args.request()[0]).ok_or(CommandError::SYNTAX)?;
    let subcommands = registry.subcommands(parent);
    reply.array(1 + 2 * subcommands.clone().count());
    let name = parent.name.to_uppercase();
    reply.simple(format!("{name} <subcommand> [<arg> [value] [opt] ...]. Subcommands are:"));
    for command in subcommands {
        let word = command.name[name.len() + 1..].to_uppercase();
        reply.simple(format!("{word} {}", command.syntax).trim_end());
        reply.simple(format!("    {}", command.summary));
    }
    Ok(())
}
