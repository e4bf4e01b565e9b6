//! The settings that concern the process: its folder, its files and who looks after it.

use std::ffi::OsStr;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use super::Settings;
use super::kinds::Kind;

#[derive(Clone, Debug, PartialEq)]
pub struct Process {
    pub daemonize: bool,
    pub supervised: Supervised,
    pub pidfile: Option<PathBuf>,
    pub logfile: Option<PathBuf>,
    /// As it was given, so perhaps relative to `started_in`.
    pub(super) dir: PathBuf,
    pub(super) started_in: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Supervised {
    No,
    Systemd,
    Auto,
}

impl Supervised {
    pub(super) const NAMES: [(&str, Self); 3] =
        [("no", Self::No), ("systemd", Self::Systemd), ("auto", Self::Auto)];
}

impl Default for Process {
    fn default() -> Self {
        Self {
            daemonize: false,
            supervised: Supervised::No,
            pidfile: None,
            logfile: None,
            dir: ".".into(),
            started_in: std::env::current_dir().unwrap_or_default(),
        }
    }
}

impl Settings {
    /// Where a path in a setting leads: a relative one starts at `dir`.
    pub fn resolve(&self, path: impl AsRef<Path>) -> PathBuf {
        self.process.started_in.join(&self.process.dir).join(path).components().collect()
    }
}

/// As in Redis, a relative `dir` starts at the one before it.
pub struct Dir;

impl Kind for Dir {
    fn set(&self, settings: &mut Settings, value: &[u8]) -> Result<(), String> {
        let dir = &mut settings.process.dir;
        *dir = dir.join(OsStr::from_bytes(value)).components().collect();
        Ok(())
    }

    fn get(&self, settings: &Settings) -> Vec<u8> {
        settings.resolve("").into_os_string().into_vec()
    }

    fn saved(&self, settings: &Settings) -> Vec<u8> {
        settings.process.dir.as_os_str().as_bytes().into()
    }

    fn describe(&self) -> String {
        "a path".into()
    }
}
