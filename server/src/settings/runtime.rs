//! What `CONFIG GET` and `CONFIG SET` do with the settings.

use std::sync::Arc;

use ebbcache_protocol::glob;

use super::table::{self, Setting};
use super::{ChangeError, Settings, unsupported};
use crate::cluster::settings::{self as cluster, Listening};

impl Settings {
    /// The names and aliases that match any of the patterns, each once, with their values.
    pub fn get<'a>(&self, patterns: &'a [impl AsRef<[u8]>]) -> Vec<(&'a [u8], Vec<u8>)> {
        // Each with its place in the table. A plain name comes back as it was given.
        let mut found = Vec::new();
        for pattern in patterns.iter().map(AsRef::as_ref) {
            if let Some((place, _, setting)) = table::locate(pattern) {
                found.push((place, pattern, setting));
            } else {
                let all = table::names().enumerate();
                let all = all.map(|(place, (name, setting))| (place, name.as_bytes(), setting));
                found.extend(all.filter(|(_, name, _)| glob::matches_ignore_case(pattern, name)));
            }
            found.sort_by_key(|&(place, ..)| place);
            found.dedup_by_key(|(place, ..)| *place);
        }
        found.into_iter().map(|(_, name, setting)| (name, setting.kind.get(self))).collect()
    }

    /// Takes on a value as another server's `CONFIG GET` gives it. `None` if there is no such setting.
    pub fn adopt(&mut self, name: &[u8], value: &[u8]) -> Option<Result<(), String>> {
        Some(table::find(name)?.1.kind.set(self, value))
    }

    /// These settings with all of the changes made, or the reason for making none.
    pub fn with_changes(
        &self,
        changes: &[(impl AsRef<[u8]>, impl AsRef<[u8]>)],
    ) -> Result<Arc<Self>, ChangeError> {
        // Redis reports a bad name before any bad value.
        let mut targets = Vec::new();
        for (name, _) in changes {
            targets.push(changeable(name.as_ref(), &targets)?);
        }
        // They are large, so they are changed where they will stay.
        let mut shared = Arc::new(self.clone());
        let changed = Arc::make_mut(&mut shared);
        for (&(name, setting), (_, value)) in targets.iter().zip(changes) {
            changed.from_environment.remove(setting.name);
            let outcome = setting.kind.set(changed, value.as_ref());
            outcome.map_err(|reason| ChangeError::Refused { name: name.into(), reason })?;
        }
        if changed.maxclients > self.clients_possible {
            let reason = format!(
                "The operating system is not able to handle the specified number of clients, \
                 try with {}",
                self.clients_possible
            );
            return Err(ChangeError::Refused { name: "maxclients".into(), reason });
        }
        if let Some(&(name, _)) = targets.iter().find(|it| cluster::shapes_layout(it.0.as_bytes()))
        {
            let at = Listening { ports: [self.port, self.tls.port], addresses: &self.bind };
            let outcome = changed.cluster.rejoin(&at);
            outcome.map_err(|reason| ChangeError::Refused { name: name.into(), reason })?;
        }
        // Even a value that is the same, since it is how a renewed certificate is picked up.
        if let Some(&(name, _)) = targets.iter().find(|(name, _)| name.starts_with("tls-")) {
            changed.load_tls().map_err(|cause| ChangeError::Refused {
                name: name.into(),
                reason: format!("Unable to update TLS configuration: {cause}"),
            })?;
        }
        Ok(shared)
    }
}

fn changeable(
    given: &[u8],
    earlier: &[(&str, &Setting)],
) -> Result<(&'static str, &'static Setting), ChangeError> {
    let name = || String::from_utf8_lossy(given).into_owned();
    let reason = match table::find(given) {
        Some(("dir" | "dbfilename", _)) => "can't set protected config",
        Some((_, setting)) if !setting.live => "can't set immutable config",
        Some((found, _)) if earlier.iter().any(|(name, _)| *name == found) => "duplicate parameter",
        Some(target) => return Ok(target),
        None => match unsupported::reason(given) {
            Some(reason) => reason,
            None => return Err(ChangeError::Unknown { name: name() }),
        },
    };
    Err(ChangeError::Refused { name: name(), reason: reason.into() })
}
