//! Every declared command, and the way from a request's first words to one of them.

use super::{Command, Handler};
use crate::error::CommandError;

const SLOTS: usize = 1024;
/// How much of a request an "unknown command" error repeats.
const QUOTED_MAX: usize = 128;

pub struct Registry {
    /// By id, which is the order of names, so subcommands stand together.
    commands: Vec<Command>,
    /// What each command that is no subcommand answers to, in lower case; empty if nothing.
    names: Vec<Box<[u8]>>,
    /// Those names, placed by open addressing.
    slots: Box<[Slot; SLOTS]>,
    top_level_count: usize,
    /// The registry that this one renames.
    original: Option<&'static Registry>,
}

#[derive(Clone, Copy, Default)]
struct Slot {
    fingerprint: u64,
    /// Of the name; 0 if the slot is empty.
    len: u32,
    /// Whether no other word of that length has the fingerprint.
    is_exact: bool,
    is_parent: bool,
    id: u16,
}

/// Up to eight of the word's bytes, with letters in lower case.
#[inline(always)]
fn fingerprint(word: &[u8]) -> u64 {
    let bytes = match (word.first_chunk(), word.last_chunk(), word) {
        (Some(&first), Some(&last), _) => {
            u64::from(u32::from_le_bytes(first)) << 32 | u64::from(u32::from_le_bytes(last))
        }
        (.., &[first, .., last]) => u32::from_le_bytes([first, word[1], last, 0]).into(),
        _ => 0,
    };
    bytes | u64::from_le_bytes([0x20; 8])
}

#[inline(always)]
fn first_slot(fingerprint: u64) -> usize {
    (fingerprint.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - SLOTS.ilog2())) as usize
}

/// `name` is in lower case.
#[inline]
fn is_named(word: &[u8], name: &[u8]) -> bool {
    word.len() == name.len() && word.iter().zip(name).all(|(a, b)| a.to_ascii_lowercase() == *b)
}

impl Registry {
    /// `commands` are in the order of their ids.
    pub(super) fn of_sorted(commands: Vec<Command>) -> Self {
        let names = commands.iter().map(|command| command.name.as_bytes().into()).collect();
        Self::with_names(commands, names, None)
    }

    /// A copy in which the commands for which `new_name` gives a name answer to that alone, and
    /// are run by `handler`.
    pub(super) fn with_new_names<'n>(
        &'static self,
        new_name: impl Fn(&str) -> Option<&'n [u8]>,
        handler: Handler,
    ) -> Self {
        let (mut commands, mut names) = (self.commands.clone(), self.names.clone());
        for command in &mut commands {
            let parent = command.name.split_once('|').map_or(command.name, |(parent, _)| parent);
            if let Some(name) = new_name(parent) {
                names[command.id] = name.to_ascii_lowercase().into();
                command.handler = command.handler.and(Some(handler));
            }
        }
        Self::with_names(commands, names, Some(self))
    }

    fn with_names(
        commands: Vec<Command>,
        names: Vec<Box<[u8]>>,
        original: Option<&'static Self>,
    ) -> Self {
        let mut slots = Box::new([Slot::default(); SLOTS]);
        let registry = Self { commands, names, slots: slots.clone(), top_level_count: 0, original };
        for command in registry.top_level() {
            let name = &registry.names[command.id];
            let slot = Slot {
                fingerprint: fingerprint(name),
                len: name.len() as u32,
                is_exact: (2..=8).contains(&name.len()) && name.iter().all(u8::is_ascii_lowercase),
                is_parent: registry.subcommands(command).next().is_some(),
                id: command.id as u16,
            };
            let mut place = first_slot(slot.fingerprint);
            while slots[place].len != 0 {
                place = (place + 1) % SLOTS;
            }
            slots[place] = slot;
        }
        Self { slots, top_level_count: registry.top_level().count(), ..registry }
    }

    /// The same commands with the same ids, as they were before any was renamed. A request that a
    /// handler was given, or that a log of effects holds, is looked up there.
    #[inline]
    pub fn original(&self) -> &Self {
        self.original.unwrap_or(self)
    }

    /// The first word of a client's request, as it would be if no command had been renamed.
    #[inline]
    pub fn original_name<'w>(&self, word: &'w [u8]) -> &'w [u8] {
        let renamed = self.original.and_then(|_| self.find(word));
        renamed.map_or(word, |(command, _)| command.name.as_bytes())
    }

    /// Subcommands too, by id.
    pub fn commands(&self) -> &[Command] {
        &self.commands
    }

    /// As `commands`, without those that renaming has left no name.
    pub fn available(&self) -> impl Iterator<Item = &Command> {
        self.commands.iter().filter(|command| !self.names[command.id].is_empty())
    }

    /// How many `top_level` gives.
    pub fn top_level_count(&self) -> usize {
        self.top_level_count
    }

    /// The available commands that are not subcommands.
    pub fn top_level(&self) -> impl Iterator<Item = &Command> {
        self.available().filter(|command| command.name_words == 1)
    }

    #[inline]
    pub fn subcommands(&self, parent: &Command) -> impl Iterator<Item = &Command> + Clone {
        let is_child = move |it: &&Command| it.name_words > parent.name_words;
        self.commands[parent.id + 1..].iter().take_while(is_child)
    }

    /// The command named `word`, and whether it has subcommands.
    #[inline(always)]
    pub(super) fn find(&self, word: &[u8]) -> Option<(&Command, bool)> {
        let fingerprint = fingerprint(word);
        let mut place = first_slot(fingerprint);
        while let slot @ Slot { len: 1.., .. } = &self.slots[place] {
            if slot.fingerprint == fingerprint && slot.len as usize == word.len() {
                let command = &self.commands[usize::from(slot.id)];
                if slot.is_exact || is_named(word, &self.names[usize::from(slot.id)]) {
                    return Some((command, slot.is_parent));
                }
            }
            place = (place + 1) % SLOTS;
        }
        None
    }

    /// By its full name, such as `get` or `config|get`, in any letter case.
    pub fn named(&self, name: &[u8]) -> Option<&Command> {
        let mut words = name.splitn(2, |&byte| byte == b'|');
        let (command, _) = self.find(words.next()?)?;
        words.next().map_or(Some(command), |word| self.subcommand(command, word))
    }

    /// The command that a request of at least one word names, whatever its arity.
    #[inline(always)]
    pub fn lookup(&self, request: &[&[u8]]) -> Option<&Command> {
        match (self.find(request[0])?, request.get(1)) {
            ((parent, true), Some(word)) => self.subcommand(parent, word),
            ((command, _), _) => Some(command),
        }
    }

    fn subcommand(&self, parent: &Command, word: &[u8]) -> Option<&Command> {
        let start = parent.name.len() + 1;
        self.subcommands(parent).find(|command| is_named(word, &command.name.as_bytes()[start..]))
    }

    /// The error for a request that `lookup` does not know.
    #[cold]
    pub fn unknown(&self, request: &[&[u8]]) -> CommandError {
        // Redis formats these as C strings.
        fn clip(word: &[u8], most: usize) -> &[u8] {
            &word[..memchr::memchr(0, word).unwrap_or(word.len()).min(most)]
        }
        if self.find(request[0]).is_some() {
            let parent = String::from_utf8_lossy(request[0]).to_uppercase();
            let advice = format!("'. Try {parent} HELP.");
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
