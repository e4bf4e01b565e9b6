//! `rename-command`. The new names are secrets, so neither `CONFIG GET` nor an error shows them.

use std::collections::BTreeMap;

use super::text::spelled;
use crate::access::rules::known_command;

/// What Sentinel sends to the servers that it watches.
const OF_SENTINEL: &str =
    "auth client config exec info multi ping publish script slaveof subscribe";
/// What a replica sends to its primary.
const OF_REPLICAS: &str = "auth ping psync replconf";

/// For each original name, the new one in lower case. It is empty if the command is removed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Renames(BTreeMap<&'static str, Vec<u8>>);

impl Renames {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn new_name(&self, original: &str) -> Option<&[u8]> {
        self.0.get(original).map(Vec::as_slice)
    }

    /// The original name of the command that answers to `name` so far. It may be one of Redis's
    /// that this server lacks.
    fn bearer(&self, name: &[u8]) -> Option<&'static str> {
        let renamed = self.0.iter().find(|(_, new)| !new.is_empty() && *new == name);
        let untouched = known_command(name).filter(|it| !it.contains('|'));
        renamed.map(|(&original, _)| original).or(untouched.filter(|it| !self.0.contains_key(it)))
    }

    pub(super) fn add(&mut self, values: &[Vec<u8>]) -> Result<(), String> {
        let [name, new] = values else {
            return Err(match values.get(2) {
                Some(extra) if extra.starts_with(b"#") => "a comment needs a line of its own",
                _ => "takes a command and its new name, or \"\" to remove it",
            }
            .into());
        };
        let unknown = || format!("no command is called {}", spelled(name));
        let original = self.bearer(&name.to_ascii_lowercase()).ok_or_else(unknown)?;
        let new = new.to_ascii_lowercase();
        if self.bearer(&new).is_some_and(|other| other != original) {
            return Err(format!("the new name of {} is that of another command", spelled(name)));
        }
        if new == original.as_bytes() {
            self.0.remove(original);
        } else {
            self.0.insert(original, new);
        }
        Ok(())
    }

    pub(super) fn warnings(&self) -> impl Iterator<Item = String> {
        let sentinel = "Sentinel needs it; give Sentinel the new name with SENTINEL rename-command";
        let replicas = "a replica sends it to its primary under the original name";
        [(OF_SENTINEL, sentinel), (OF_REPLICAS, replicas)].into_iter().flat_map(|(names, harm)| {
            let renamed = names.split(' ').filter(|name| self.0.contains_key(name));
            renamed.map(move |name| format!("{} is renamed, but {harm}", name.to_uppercase()))
        })
    }
}
