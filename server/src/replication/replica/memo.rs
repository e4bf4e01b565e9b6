//! What a server remembers of its role from one run to the next, in a small file in `dir`.
//!
//! ```text
//! role 10.0.0.7 6379     set at run time; `role no one` for a primary
//! outranks no one        a value of the `replicaof` setting that is older than that, on each line
//! watched                it is a primary with replicas, and Sentinel watches it
//! diverged               it is a replica whose keys, and so its snapshot, may not be its primary's
//! ```
//!
//! A setting that is not listed has been edited since, and then it decides.

use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;

use crate::replication::settings::Address;
use crate::settings::Settings;

/// The primary to follow, if any.
pub type Primary = Option<Address>;

/// Sentinel may change the role any number of times in one run.
const OUTRANKED_MAX: usize = 16;

pub struct Memo {
    pub path: PathBuf,
    pub role: Option<Primary>,
    /// The setting as it was at the start, and then each earlier role, which `CONFIG REWRITE` may
    /// have saved.
    outranked: Vec<Primary>,
    pub is_watched: bool,
    pub has_diverged: bool,
}

pub fn describe(primary: &Primary) -> String {
    primary.as_ref().map_or_else(|| "no one".into(), |it| format!("{} {}", it.host, it.port))
}

pub(super) fn parse(text: &str) -> Option<Primary> {
    match text.split_whitespace().collect::<Vec<_>>()[..] {
        ["no", "one"] => Some(None),
        [host, port] => Some(Some(Address { host: host.into(), port: port.parse().ok()? })),
        _ => None,
    }
}

impl Memo {
    /// Named by the port, since several servers may share a folder.
    pub fn of(settings: &Settings) -> Self {
        let port = if settings.port == 0 { settings.tls.port } else { settings.port };
        let path = settings.process.resolve(format!("replication-{port}.state"));
        let outranked = vec![settings.replication.primary.clone()];
        Self { path, role: None, outranked, is_watched: false, has_diverged: false }
    }

    /// Takes in the last run's file. Its role is dropped if the setting has been edited since.
    pub fn read(&mut self) -> io::Result<()> {
        let text = match std::fs::read_to_string(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            text => text?,
        };
        let (mut role, mut outranked) = (None, Vec::new());
        for line in text.lines().map(str::trim).filter(|line| !line.is_empty()) {
            let damaged = || io::Error::other("it is damaged; remove it to go by the settings");
            match line.split_once(' ').unwrap_or((line, "")) {
                ("role", primary) => role = Some(parse(primary).ok_or_else(damaged)?),
                ("outranks", primary) => outranked.push(parse(primary).ok_or_else(damaged)?),
                ("watched", "") => self.is_watched = true,
                ("diverged", "") => self.has_diverged = true,
                _ => return Err(damaged()),
            }
        }
        let configured = &self.outranked[0];
        self.role = role.clone().filter(|it| it != configured && outranked.contains(configured));
        if self.role != role {
            self.save();
        }
        Ok(())
    }

    pub fn set_role(&mut self, primary: Primary) {
        let earlier = self.role.replace(primary).filter(|it| !self.outranked.contains(it));
        self.outranked.extend(earlier);
        if self.outranked.len() > OUTRANKED_MAX {
            self.outranked.remove(1);
        }
        self.is_watched = false;
        self.save();
    }

    /// A server without a folder to write still replicates, so failure is only logged.
    pub fn save(&self) {
        if let Err(error) = self.write() {
            let path = self.path.display();
            tracing::warn!("a restart will not remember the role: cannot write {path}: {error}");
        }
    }

    fn write(&self) -> io::Result<()> {
        let mut text = String::from(if self.is_watched { "watched\n" } else { "" });
        text += if self.has_diverged { "diverged\n" } else { "" };
        if let Some(role) = &self.role {
            text += &format!("role {}\n", describe(role));
            text.extend(self.outranked.iter().map(|it| format!("outranks {}\n", describe(it))));
        }
        let mut draft =
            tempfile::NamedTempFile::new_in(self.path.parent().expect("it is in `dir`"))?;
        draft.write_all(text.as_bytes())?;
        draft.as_file().sync_data()?;
        draft.persist(&self.path).map(drop).map_err(|error| error.error)
    }
}
