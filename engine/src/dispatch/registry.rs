//! Every declared command, and the way from a request's first words to one of them.

use super::Command;
use crate::error::CommandError;

const SLOTS: usize = 1024;
/// How much of a request an "unknown command" error repeats.
const QUOTED_MAX: usize = 128;

pub struct Registry {
    /// By id, which is the order of names, so subcommands stand together.
    commands: Vec<Command>,
    /// The names of commands that are not subcommands, placed by open addressing.
    slots: Box<[Slot; SLOTS]>,
}

#[derive(Clone, Copy, Default)]
struct Slot {
    fingerprint: u64,
    /// Of the name; 0 if the slot is empty.
    len: u8,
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
        let mut registry = Self { commands, slots: Box::new([Slot::default(); SLOTS]) };
        for command in registry.commands.iter().filter(|command| command.name_words == 1) {
            let name = command.name.as_bytes();
            let slot = Slot {
                fingerprint: fingerprint(name),
                len: name.len() as u8,
                is_exact: (2..=8).contains(&name.len()) && name.iter().all(u8::is_ascii_lowercase),
                is_parent: registry.subcommands(command).next().is_some(),
                id: command.id as u16,
            };
            let mut place = first_slot(slot.fingerprint);
            while registry.slots[place].len != 0 {
                place = (place + 1) % SLOTS;
            }
            registry.slots[place] = slot;
        }
        registry
    }

    /// Subcommands too, by id.
    pub fn commands(&self) -> &[Command] {
        &self.commands
    }

    /// The commands that are not subcommands.
    pub fn top_level(&self) -> impl Iterator<Item = &Command> {
        self.commands.iter().filter(|command| command.name_words == 1)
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
            if slot.fingerprint == fingerprint && usize::from(slot.len) == word.len() {
                let command = &self.commands[usize::from(slot.id)];
                if slot.is_exact || is_named(word, command.name.as_bytes()) {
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
        if let Some((parent, _)) = self.find(request[0]) {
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
