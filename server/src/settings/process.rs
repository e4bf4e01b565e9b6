//! The settings that concern the process: its folder, its files and who looks after it.

use std::ffi::OsStr;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use ebbcache_engine::setting::{Kind, OneOf, OptionalPath, Text, YesNo, at_start};
use ebbcache_engine::settings;
use nix::syslog::Facility;

use super::errors::Problems;

const FACILITIES: [(&str, Facility); 10] = [
    ("user", Facility::LOG_USER),
    ("daemon", Facility::LOG_DAEMON),
    ("local0", Facility::LOG_LOCAL0),
    ("local1", Facility::LOG_LOCAL1),
    ("local2", Facility::LOG_LOCAL2),
    ("local3", Facility::LOG_LOCAL3),
    ("local4", Facility::LOG_LOCAL4),
    ("local5", Facility::LOG_LOCAL5),
    ("local6", Facility::LOG_LOCAL6),
    ("local7", Facility::LOG_LOCAL7),
];

settings! {
    #[derive(Clone, Debug, PartialEq)]
    pub struct Process {
        /// The file that the log is added to; empty for standard output.
        pub logfile: Option<PathBuf> = None => at_start("logfile", OptionalPath);
        /// Sends the log to syslog as well.
        pub uses_syslog: bool = false => at_start("syslog-enabled", YesNo);
        /// The program's name in syslog.
        pub syslog_ident: Vec<u8> = b"redis".into() => at_start("syslog-ident", Text);
        /// The facility of its messages in syslog.
        pub syslog_facility: Facility = Facility::LOG_LOCAL0
            => at_start("syslog-facility", OneOf(&FACILITIES));
        /// Goes into the background once the server is ready.
        pub daemonize: bool = false => at_start("daemonize", YesNo);
        /// Tells systemd or Upstart when the server is ready.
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
    Upstart,
    Systemd,
    Auto,
}

impl Supervised {
    pub(super) const NAMES: [(&str, Self); 4] = [
        ("no", Self::No),
        ("upstart", Self::Upstart),
        ("systemd", Self::Systemd),
        ("auto", Self::Auto),
    ];
}

impl Process {
    /// Where a path in a setting leads: a relative one starts at `dir`.
    pub fn resolve(&self, path: impl AsRef<Path>) -> PathBuf {
        self.started_in.join(&self.dir).join(path).components().collect()
    }

    /// Of those without which the server does not start.
    pub(super) fn missing_folders(&self) -> Problems {
        let log_folder = self.logfile.as_deref().and_then(Path::parent).map(|it| self.resolve(it));
        let dir = self.resolve("");
        let mut problems = Problems::default();
        for (name, folder) in [("logfile", log_folder.filter(|it| *it != dir)), ("dir", Some(dir))]
        {
            if let Some(folder) = folder.filter(|folder| !folder.is_dir()) {
                problems.add(name, format!("there is no folder {}", folder.display()));
            }
        }
        problems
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
