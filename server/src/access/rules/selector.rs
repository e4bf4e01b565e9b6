//! One set of commands, keys, channels and databases. A request needs one that allows all of it.

use bitflags::bitflags;
use ebbcache_engine::dispatch::Categories;
use indexmap::{IndexMap, IndexSet};

use super::databases::Databases;
use super::error::{COMMAND_RULES_MAX, Cause};
use super::{fits_in_word, names};

/// The channels that a selector starts with: `acl-pubsub-default`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum NewChannels {
    All,
    #[default]
    None,
}

impl NewChannels {
    pub const NAMES: [(&str, Self); 2] =
        [("allchannels", Self::All), ("resetchannels", Self::None)];
}

bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub(super) struct KeyRights: u8 {
        const READ = 1;
        const WRITE = 1 << 1;
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct CommandRule {
    pub allows: bool,
    /// In lower case, without the sign.
    pub name: Vec<u8>,
    pub target: Target,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Target {
    Category(Categories),
    /// With its subcommands.
    Command,
    /// `command|argument`, with the bar at this offset.
    FirstArgument(usize),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selector {
    /// What holds for a command that no rule covers.
    pub(super) all_commands: bool,
    /// The last one that covers a command decides.
    pub(super) commands: Vec<CommandRule>,
    pub(super) keys: IndexMap<Vec<u8>, KeyRights>,
    pub(super) channels: IndexSet<Vec<u8>>,
    /// `None` for all.
    pub(super) databases: Option<Databases>,
}

const ALL: &[u8] = b"*";
const USUAL_RULES_BYTES: usize = 128;

impl Selector {
    pub(super) fn new(channels: NewChannels) -> Self {
        let channels = (channels == NewChannels::All).then(|| ALL.into());
        Self { channels: channels.into_iter().collect(), ..Self::default() }
    }

    pub(super) fn apply(&mut self, rule: &[u8]) -> Result<(), Cause> {
        if !fits_in_word(rule) {
            return Err(Cause::Syntax);
        }
        match &rule.to_ascii_lowercase()[..] {
            b"allkeys" | b"~*" => self.keys = [(ALL.into(), KeyRights::all())].into(),
            b"resetkeys" => self.keys.clear(),
            b"allchannels" | b"&*" => self.channels = [ALL.into()].into(),
            b"resetchannels" => self.channels.clear(),
            b"allcommands" | b"+@all" => (self.all_commands, self.commands) = (true, Vec::new()),
            b"nocommands" | b"-@all" => (self.all_commands, self.commands) = (false, Vec::new()),
            b"alldbs" => self.databases = None,
            b"resetdbs" => self.databases = Some(Databases::default()),
            [b'd', b'b', b'=', list @ ..] => self.databases = Some(Databases::parse(list)?),
            [b'~' | b'%', ..] => self.add_keys(rule)?,
            [b'&', ..] if self.has_all_channels() => return Err(Cause::ChannelAfterAll),
            [b'&', ..] => _ = self.channels.insert(rule[1..].into()),
            [sign @ (b'+' | b'-'), name @ ..] => self.add_command_rule(*sign == b'+', name)?,
            _ => return Err(Cause::Syntax),
        }
        Ok(())
    }

    fn has_all_channels(&self) -> bool {
        self.channels.contains(ALL)
    }

    fn add_keys(&mut self, rule: &[u8]) -> Result<(), Cause> {
        if self.keys.get(ALL) == Some(&KeyRights::all()) {
            return Err(Cause::KeyAfterAll);
        }
        let mut parts = rule.splitn(2, |&byte| byte == b'~');
        let rights = match &parts.next().unwrap_or_default().to_ascii_lowercase()[..] {
            b"" | b"%rw" | b"%wr" => KeyRights::all(),
            b"%r" => KeyRights::READ,
            b"%w" => KeyRights::WRITE,
            _ => return Err(Cause::Syntax),
        };
        let pattern = parts.next().unwrap_or_default();
        let held = self.keys.entry(pattern.into()).or_default();
        *held |= rights;
        // Any other pattern would print after `~*`, where it could not be read back.
        if pattern == ALL && held.is_all() {
            self.keys.retain(|pattern, _| pattern == ALL);
        }
        Ok(())
    }

    fn add_command_rule(&mut self, allows: bool, name: &[u8]) -> Result<(), Cause> {
        let target = target(allows, name)?;
        self.commands.retain(|earlier| {
            let is_below = target == Target::Command && is_within(&earlier.name, name);
            earlier.name != name && !is_below
        });
        if self.commands.len() == COMMAND_RULES_MAX {
            return Err(Cause::TooManyCommandRules);
        }
        self.commands.push(CommandRule { allows, name: name.into(), target });
        Ok(())
    }

    pub fn command_rules(&self) -> Vec<Vec<u8>> {
        let signed = |allows, name: &[u8]| [if allows { b"+" } else { b"-" }, name].concat();
        let rules = self.commands.iter().map(|rule| signed(rule.allows, &rule.name));
        [signed(self.all_commands, b"@all")].into_iter().chain(rules).collect()
    }

    pub fn key_rules(&self) -> Vec<Vec<u8>> {
        let start = |rights| match rights {
            KeyRights::READ => "%R~",
            KeyRights::WRITE => "%W~",
            _ => "~",
        };
        self.keys.iter().map(|(keys, &rights)| [start(rights).as_bytes(), keys].concat()).collect()
    }

    pub fn channel_rules(&self) -> Vec<Vec<u8>> {
        self.channels.iter().map(|pattern| [b"&", &pattern[..]].concat()).collect()
    }

    /// `None` if it may use every database. Redis could not read a rule that said so.
    pub fn database_rules(&self) -> Option<Vec<Vec<u8>>> {
        self.databases.as_ref().map(|it| Vec::from_iter(it.rule().map(String::into_bytes)))
    }

    /// The rules that make it, whatever channels a new selector has.
    pub(super) fn rules(&self) -> Vec<u8> {
        let reset = Vec::from_iter((!self.has_all_channels()).then(|| b"resetchannels".into()));
        let mut line = Vec::with_capacity(USUAL_RULES_BYTES);
        let databases = match self.database_rules() {
            Some(rules) if rules.is_empty() => vec![b"resetdbs".into()],
            rules => rules.unwrap_or_default(),
        };
        let all = [self.key_rules(), reset, self.channel_rules(), databases, self.command_rules()];
        for rule in all.iter().flatten() {
            line.extend_from_slice(rule);
            line.push(b' ');
        }
        line.pop();
        line
    }
}

/// Whether `name` is `command`, or `command|` and more.
pub(super) fn is_within(name: &[u8], command: &[u8]) -> bool {
    matches!(name.strip_prefix(command), Some([] | [b'|', ..]))
}

fn target(allows: bool, name: &[u8]) -> Result<Target, Cause> {
    if let Some(category) = name.strip_prefix(b"@") {
        return names::category(category).map(Target::Category).ok_or(Cause::UnknownName);
    }
    if names::is_command(name) {
        return Ok(Target::Command);
    }
    let bar = memchr::memrchr(b'|', name).filter(|_| allows).ok_or(Cause::UnknownName)?;
    match &name[..bar] {
        command if !names::is_command(command) => Err(Cause::UnknownName),
        command if command.contains(&b'|') => Err(Cause::FirstArgumentOfSubcommand),
        _ if bar + 1 == name.len() => Err(Cause::Syntax),
        command if names::has_subcommands(command) => Err(Cause::UnknownName),
        _ => Ok(Target::FirstArgument(bar)),
    }
}
