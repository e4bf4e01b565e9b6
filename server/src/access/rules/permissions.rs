//! Decides whether a user may run a request.
//!
//! Cost, for each selector tried: one bit for the command, and for each key a comparison with each
//! pattern until one fits. Nothing is allocated or written.

use ebbcache_engine::dispatch::{Access, Categories, Command, Flags, Registry};

use super::User;
use super::databases::Databases;
use super::pattern::Pattern;
use super::selector::{CommandRule, KeyRights, Selector, Target, is_within};

/// With the position of the argument at fault. Of several, the greatest is reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Denial {
    /// 0 stands for the selected one, or for all.
    Database(usize),
    Command,
    Key(usize),
    Channel(usize),
}

/// A selector, worked out for one table of commands.
struct Grant {
    /// A bit for each command id.
    commands: Box<[u64]>,
    /// Commands that are allowed only with this first argument.
    first_arguments: Vec<(usize, Box<[u8]>)>,
    keys: Box<[(KeyRights, Pattern)]>,
    channels: Box<[Pattern]>,
    /// `None` for all.
    databases: Option<Databases>,
}

#[inline]
fn rights_for(access: Access) -> KeyRights {
    let mut rights = KeyRights::empty();
    rights.set(KeyRights::READ, access.contains(Access::ACCESS));
    rights
        .set(KeyRights::WRITE, access.intersects(Access::INSERT | Access::UPDATE | Access::DELETE));
    rights
}

/// These reach every key and channel, so a client's `+cluster` or `+@write` must not bring them along.
const BETWEEN_NODES: [&str; 2] = ["cluster|handover", "cluster|link"];

fn means(rule: &CommandRule, name: &[u8]) -> bool {
    rule.target == Target::Category(Categories::ADMIN) || *rule.name == *name
}

impl Grant {
    fn new(selector: &Selector, registry: &Registry) -> Self {
        let mut grant = Self {
            commands: vec![0; registry.commands().len().div_ceil(64)].into(),
            first_arguments: Vec::new(),
            keys: selector.keys.iter().map(|(text, &it)| (it, Pattern::new(text))).collect(),
            channels: selector.channels.iter().map(|text| Pattern::new(text)).collect(),
            databases: selector.databases.clone(),
        };
        for command in registry.commands() {
            let is_allowed = grant.settle(command, selector) || command.is(Flags::NO_AUTH);
            grant.commands[command.id / 64] |= u64::from(is_allowed) << (command.id % 64);
        }
        grant
    }

    /// Whether the command is allowed outright. Notes the first arguments that allow it otherwise.
    fn settle(&mut self, command: &Command, selector: &Selector) -> bool {
        let (name, categories) = (command.name.as_bytes(), command.categories);
        for rule in selector.commands.iter().rev() {
            match rule.target {
                _ if rule.allows && BETWEEN_NODES.contains(&command.name) && !means(rule, name) => {
                }
                Target::Category(category) if categories.intersects(category) => {
                    return rule.allows;
                }
                Target::Command if is_within(name, &rule.name) => return rule.allows,
                Target::FirstArgument(bar) if rule.name[..bar] == *name => {
                    self.first_arguments.push((command.id, rule.name[bar + 1..].into()));
                }
                _ => {}
            }
        }
        selector.all_commands
    }

    #[inline]
    fn has_command(&self, command: &Command) -> bool {
        self.commands[command.id / 64] >> (command.id % 64) & 1 == 1
    }

    #[cold]
    fn has_first_argument(&self, command: &Command, request: &[&[u8]]) -> bool {
        let Some(given) = request.get(1) else { return false };
        self.first_arguments
            .iter()
            .any(|(id, it)| *id == command.id && it.eq_ignore_ascii_case(given))
    }

    #[inline]
    fn has_key(&self, key: &[u8], needed: KeyRights) -> bool {
        self.keys.iter().any(|(rights, pattern)| rights.contains(needed) && pattern.matches(key))
    }

    fn has_all_keys(&self, needed: KeyRights) -> bool {
        self.keys.iter().any(|(rights, pattern)| rights.contains(needed) && pattern.is_all())
    }

    /// A subscriber's pattern must be one of the user's, to the letter.
    fn has_channel(&self, name: &[u8], is_pattern: bool) -> bool {
        let fits = |it: &Pattern| {
            if is_pattern { it.is_all() || *it.text == *name } else { it.matches(name) }
        };
        self.channels.iter().any(fits)
    }

    #[inline]
    fn check(&self, command: &Command, request: &[&[u8]], selected: usize) -> Result<(), Denial> {
        if let Some(databases) = &self.databases
            && let Some(at) = databases.fault(command, request, selected)
        {
            return Err(Denial::Database(at));
        }
        if !self.has_command(command) && !self.has_first_argument(command, request) {
            return Err(Denial::Command);
        }
        for spec in command.key_specs() {
            let needed = rights_for(command.access_of.map_or(spec.access, |of| of(request)));
            for at in spec.keys.positions(request) {
                if !self.has_key(request[at], needed) {
                    return Err(Denial::Key(at));
                }
            }
        }
        if command.is(Flags::PUBSUB) { self.check_channels(command, request) } else { Ok(()) }
    }

    fn check_channels(&self, command: &Command, request: &[&[u8]]) -> Result<(), Denial> {
        let (end, is_pattern) = match command.name {
            "publish" | "spublish" => (2, false),
            "subscribe" | "ssubscribe" => (request.len(), false),
            "psubscribe" => (request.len(), true),
            _ => return Ok(()),
        };
        let denied = (1..end).find(|&at| !self.has_channel(request[at], is_pattern));
        denied.map_or(Ok(()), |at| Err(Denial::Channel(at)))
    }
}

/// Requests given to its methods have their command's arity, and would run in database `selected`.
pub struct Permissions {
    root: Grant,
    others: Box<[Grant]>,
    /// Whether every check is bound to pass.
    pub is_unrestricted: bool,
}

impl Permissions {
    pub fn new(user: &User, registry: &Registry) -> Self {
        let root = Grant::new(&user.root, registry);
        Self {
            is_unrestricted: registry.commands().iter().all(|command| root.has_command(command))
                && root.databases.is_none()
                && root.has_all_keys(KeyRights::all())
                && root.channels.iter().any(Pattern::is_all),
            others: user.selectors.iter().map(|it| Grant::new(it, registry)).collect(),
            root,
        }
    }

    fn any(&self, test: impl Fn(&Grant) -> bool) -> bool {
        test(&self.root) || self.others.iter().any(test)
    }

    #[inline]
    pub fn check(
        &self,
        command: &Command,
        request: &[&[u8]],
        selected: usize,
    ) -> Result<(), Denial> {
        let Err(mut denial) = self.root.check(command, request, selected) else { return Ok(()) };
        for grant in &self.others {
            let Err(other) = grant.check(command, request, selected) else { return Ok(()) };
            denial = denial.max(other);
        }
        Err(denial)
    }

    /// Whether a selector that allows the request may also read every key.
    pub fn allows_with_all_keys(
        &self,
        command: &Command,
        request: &[&[u8]],
        selected: usize,
    ) -> bool {
        self.any(|it| {
            it.has_all_keys(KeyRights::READ) && it.check(command, request, selected).is_ok()
        })
    }

    /// In some database.
    pub fn may_read(&self, key: &[u8]) -> bool {
        self.any(|grant| grant.has_key(key, KeyRights::READ))
    }

    pub fn may_read_in(&self, database: usize, key: &[u8]) -> bool {
        let has_database =
            |it: &Grant| it.databases.as_ref().is_none_or(|it| it.contains(database));
        self.any(|grant| has_database(grant) && grant.has_key(key, KeyRights::READ))
    }

    /// In every database.
    pub fn may_read_all_under(&self, prefix: &[u8]) -> bool {
        self.any(|grant| {
            grant.databases.is_none()
                && grant
                    .keys
                    .iter()
                    .any(|(rights, it)| rights.contains(KeyRights::READ) && it.covers(prefix))
        })
    }

    pub fn may_listen(&self, name: &[u8], is_pattern: bool) -> bool {
        self.any(|grant| grant.has_channel(name, is_pattern))
    }
}
