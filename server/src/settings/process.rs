//! The settings that concern the process: its folder, its files and who looks after it.

use std::ffi::OsStr;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use ebbcache_engine::setting::{Kind, OneOf, OptionalPath, YesNo, at_start};
use ebbcache_engine::settings;

settings! {
    #[derive(Clone, Debug, PartialEq)]
    pub struct Process {
        /// The file that the log is added to; empty for standard output.
        pub logfile: Option<PathBuf> = None => at_start("logfile", OptionalPath);
        /// Goes into the background once the server is ready.
        pub daemonize: bool = false => at_start("daemonize", YesNo);
        /// Tells systemd when the server is ready and when it stops.
        pub supervised: Supervised = Supervised::No
            => at_start("supervised", OneOf(&Supervised::NAMES));
        /// A file that holds the process's id while it runs.
        pub pidfile: Option<PathBuf> = None => at_start("pidfile", OptionalPath);
        /// The working directory, where the snapshot is and relative paths start.
        pub(super) dir: PathBuf = ".".into()
            => at_start("dir", Dir).default_rule("where the server was started").of_whole();
        pub(super) started_in: PathBuf = std::env::current_dir().unwrap_or_default();
    }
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

impl Process {
    /// Where a path in a setting leads: a relative one starts at `dir`.
    pub fn resolve(&self, path: impl AsRef<Path>) -> PathBuf {
        self.started_in.join(&self.dir).join(path).components().collect()
    }
}

/// As in Redis, a relative `dir` starts at the one before it.
pub struct Dir;

impl Kind<Process> for Dir {
    fn set(&self, target: &mut Process, value: &[u8]) -> Result<(), String> {
        let dir = &mut target.dir;
        *dir = dir.join(OsStr::from_bytes(value)).components().collect();
        Ok(())
    }

    fn get(&self, target: &Process) -> Vec<u8> {
        target.resolve("").into_os_string().into_vec()
    }

    fn saved(&self, target: &Process) -> Vec<u8> {
        target.dir.as_os_str().as_bytes().into()
    }

    fn describe(&self) -> String {
        "a path".into()
    }
}
