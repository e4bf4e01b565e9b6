//! The settings that say when and where snapshots are taken.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use ebbcache_engine::setting::{Kind, OneOf, YesNo, at_start, live, words};
use ebbcache_engine::settings;
use ebbcache_engine::snapshot::FieldTtls;
use ebbcache_protocol::number::parse_i64;

settings! {
    #[derive(Clone, Debug, PartialEq)]
    pub struct SnapshotSettings {
        /// The name of the snapshot.
        pub file_name: PathBuf = "dump.rdb".into() => at_start("dbfilename", FileName("dbfilename"));
        /// When snapshots are taken: at a clean stop for one restart, never, or also at save
        /// points.
        pub save: Save = Save::OnStop => live("save", SavePoints);
        /// The options of `SHUTDOWN` that SIGTERM stands for.
        pub on_sigterm: Stop = Stop::default() => live("shutdown-on-sigterm", StopOptions);
        /// The options of `SHUTDOWN` that SIGINT stands for.
        pub on_sigint: Stop = Stop::default() => live("shutdown-on-sigint", StopOptions);
        /// Refuses writes after a failed save, until one succeeds.
        pub stop_writes_on_error: bool = false => live("stop-writes-on-bgsave-error", YesNo);
        /// Gives a snapshot a checksum, and checks it at a load.
        pub checksum: bool = true => at_start("rdbchecksum", YesNo);
        /// Whose format a snapshot with field TTLs has; both load `expire-key`.
        pub field_ttls: FieldTtls = FieldTtls::Redis
            => live("rdb-field-ttls", OneOf(&FieldTtls::NAMES));
        /// Loads what it can of a snapshot that would stop start-up.
        pub load_partial: bool = false => at_start("rdb-load-partial", YesNo);
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Save {
    Never,
    /// At a clean stop only, for the next start only.
    OnStop,
    /// After so many seconds, if there were so many changes; and at a clean stop.
    Points(Vec<(u64, u64)>),
}

/// The options of `SHUTDOWN`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Stop {
    /// `None` leaves it to the `save` setting.
    pub save: Option<bool>,
    /// Does not wait for replicas to catch up.
    pub now: bool,
    /// A save that fails is no error.
    pub force: bool,
}

impl Stop {
    /// Adds an option in lower case. False if it is none, or contradicts an earlier one.
    pub fn add(&mut self, word: &[u8]) -> bool {
        match word {
            b"save" => return self.save.replace(true) != Some(false),
            b"nosave" => return self.save.replace(false) != Some(true),
            b"now" => self.now = true,
            b"force" => self.force = true,
            _ => return false,
        }
        true
    }
}

const ON_STOP: &str = "on-stop";

struct SavePoints;

impl Kind<Save> for SavePoints {
    fn set(&self, target: &mut Save, value: &[u8]) -> Result<(), String> {
        let numbers: Option<Vec<u64>> =
            words(value).map(|word| parse_i64(word)?.try_into().ok()).collect();
        *target = match numbers.as_deref().map(<[u64]>::as_chunks) {
            _ if value.trim_ascii().eq_ignore_ascii_case(ON_STOP.as_bytes()) => Save::OnStop,
            Some(([], [])) => Save::Never,
            Some((points, [])) if points.iter().all(|&[seconds, _]| seconds > 0) => {
                Save::Points(points.iter().map(|&point| point.into()).collect())
            }
            _ => return Err("Invalid save parameters".into()),
        };
        Ok(())
    }

    /// As in Redis, the points of several lines add up.
    fn set_from_line(&self, target: &mut Save, value: &[u8]) -> Result<(), String> {
        let earlier = target.clone();
        self.set(target, value)?;
        if let (Save::Points(earlier), Save::Points(points)) = (earlier, target) {
            points.splice(..0, earlier);
        }
        Ok(())
    }

    fn get(&self, target: &Save) -> Vec<u8> {
        let print = |(seconds, changes): &(u64, u64)| format!("{seconds} {changes}");
        match target {
            Save::Never => Vec::new(),
            Save::OnStop => ON_STOP.into(),
            Save::Points(points) => points.iter().map(print).collect::<Vec<_>>().join(" ").into(),
        }
    }

    fn describe(&self) -> String {
        format!("{ON_STOP}, \"\", or pairs of seconds and changes")
    }

    fn is_list(&self) -> bool {
        true
    }
}

/// With the name of its setting.
pub struct FileName(pub &'static str);

impl Kind<PathBuf> for FileName {
    fn set(&self, target: &mut PathBuf, value: &[u8]) -> Result<(), String> {
        if matches!(value, b"" | b"." | b"..") || value.contains(&b'/') {
            return Err(format!("{} can't be a path, just a filename", self.0));
        }
        *target = OsStr::from_bytes(value).into();
        Ok(())
    }

    fn get(&self, target: &PathBuf) -> Vec<u8> {
        target.as_os_str().as_bytes().into()
    }

    fn describe(&self) -> String {
        "a file name".into()
    }
}

struct StopOptions;

impl Kind<Stop> for StopOptions {
    fn set(&self, target: &mut Stop, value: &[u8]) -> Result<(), String> {
        let mut stop = Stop::default();
        if !words(&value.to_ascii_lowercase()).all(|word| word == b"default" || stop.add(word)) {
            return Err(format!("argument(s) must be one of the following: {}", self.describe()));
        }
        *target = stop;
        Ok(())
    }

    fn get(&self, target: &Stop) -> Vec<u8> {
        let Stop { save, now, force } = *target;
        let save = save.map(|save| if save { "save" } else { "nosave" });
        let words = [save, now.then_some("now"), force.then_some("force")];
        let words: Vec<_> = words.into_iter().flatten().collect();
        if words.is_empty() { "default".into() } else { words.join(" ").into() }
    }

    fn describe(&self) -> String {
        "default, save, nosave, now, force".into()
    }

    fn is_list(&self) -> bool {
        true
    }
}
