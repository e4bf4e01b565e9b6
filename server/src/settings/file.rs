//! Applies directives, a name and its values, from a `redis.conf` or the command line.
//!
//! A bad one is noted and passed over, so that one attempt shows all that is wrong.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use ebbcache_protocol::glob;

use super::table::{self, Setting};
use super::text::{check_encoding, directive, lines, read_file};
use super::{LoadError, Problems, Settings, complaints};
use crate::access::files::UserLine;
use crate::cluster::settings::{self as cluster, Listening};

const INCLUDES_MAX: usize = 256;

pub struct Loader {
    pub settings: Settings,
    /// For each setting so far, whether an included file had the last word on it.
    pub set_by_include: HashMap<&'static str, bool>,
    /// Values that cannot be honoured, and that nothing has overridden yet.
    pub unhonoured: BTreeMap<&'static str, LoadError>,
    pub user_lines: Vec<UserLine>,
    pub problems: Problems,
    open_includes: Vec<PathBuf>,
    include_count: usize,
    may_include: bool,
    /// The last directive named a secret and gave none, so the next may be that secret.
    awaits_secret: bool,
    /// Where each setting was last given.
    places: HashMap<&'static str, String>,
}

impl Settings {
    /// These settings with the text of a config file applied. It touches no file: `include` is an
    /// error, and neither the password file nor certificates are read.
    pub fn with_text(self, text: &[u8]) -> Result<Self, Problems> {
        let mut loader = Loader { may_include: false, ..Loader::new(self) };
        loader.apply_text("text", text);
        loader.finish();
        loader.problems.or(loader.settings)
    }
}

impl Loader {
    pub fn new(defaults: Settings) -> Self {
        Self {
            settings: defaults,
            set_by_include: HashMap::new(),
            unhonoured: BTreeMap::new(),
            user_lines: Vec::new(),
            problems: Problems::default(),
            open_includes: Vec::new(),
            include_count: 0,
            may_include: true,
            awaits_secret: false,
            places: HashMap::new(),
        }
    }

    /// Reads the files that the settings name, now that nothing can override them.
    pub fn finish_and_read_files(mut self) -> (Settings, Problems) {
        self.finish();
        let Self { mut settings, mut problems, places, .. } = self;
        let mut fail = |name, cause: String| {
            problems.add(places.get(name).map_or("", String::as_str), format!("{name}: {cause}"));
        };
        // The path is left out, in case it is the password itself.
        settings.read_password_file().unwrap_or_else(|e| fail("requirepass-file", e.to_string()));
        settings.load_tls().unwrap_or_else(|cause| fail("tls-port", cause));
        let has_switch = places.contains_key(cluster::ENABLED);
        let at = Listening { ports: [settings.port, settings.tls.port], addresses: &settings.bind };
        settings.cluster.join(&at, has_switch).unwrap_or_else(|(name, cause)| fail(name, cause));
        if settings.cluster.own.is_some() {
            settings.databases = 1;
        }
        (settings, problems)
    }

    fn finish(&mut self) {
        match self.settings.parse_users(&self.user_lines) {
            Ok(users) => self.settings.users = users,
            Err(problems) => self.problems.append(problems),
        }
        self.unhonoured.values().for_each(|error| self.problems.append(error.clone().into()));
    }

    /// Applies the contents of a file, which errors call `source`.
    pub fn apply_text(&mut self, source: &str, text: &[u8]) {
        if let Err((number, cause)) = check_encoding(text) {
            return self.problems.add(&format!("{source}:{number}"), cause);
        }
        for (index, line) in lines(text).enumerate() {
            let place = format!("{source}:{}", index + 1);
            match directive(line) {
                _ if self.problems.is_full() => return,
                Ok(words) => self.apply(&place, &words),
                Err(cause) => self.problems.add(&place, complaints::bad_line(line, &cause)),
            }
        }
    }

    pub fn apply(&mut self, place: &str, words: &[Vec<u8>]) {
        let [name, values @ ..] = words else { return };
        let outcome = match &name.to_ascii_lowercase()[..] {
            b"include" => self.include(values),
            b"rename-command" => {
                self.settings.renames.add(values).map_err(|it| format!("rename-command: {it}"))
            }
            b"user" => {
                self.user_lines.push(UserLine::new(place, values, !self.open_includes.is_empty()));
                Ok(())
            }
            _ => self.apply_setting(place, name, values, values),
        };
        self.awaits_secret = values.is_empty() && complaints::names_secret(name);
        outcome.unwrap_or_else(|cause| self.problems.add(place, cause));
    }

    /// An error never shows the value, since a variable may have been filled from the wrong secret.
    pub fn apply_variable(&mut self, variable: &str, name: &str, value: Vec<u8>) {
        let outcome = self.apply_setting(variable, name.as_bytes(), &[value], &[]);
        outcome.unwrap_or_else(|cause| self.problems.add(variable, cause));
    }

    fn apply_setting(
        &mut self,
        place: &str,
        name: &[u8],
        values: &[Vec<u8>],
        shown: &[Vec<u8>],
    ) -> Result<(), String> {
        let unknown = || complaints::unknown_setting(name, self.awaits_secret);
        let (name, setting) = table::find(name).ok_or_else(unknown)?;
        self.set_by_include.insert(setting.name, !self.open_includes.is_empty());
        self.unhonoured.remove(setting.name);
        self.settings.from_environment.remove(setting.name);
        self.places.insert(setting.name, place.into());
        match self.set(setting, values) {
            Err(cause) if setting.kind.is_pinned() => {
                let cause = complaints::bad_values(name, shown, &cause);
                self.unhonoured.insert(setting.name, LoadError { place: place.into(), cause });
                Ok(())
            }
            outcome => outcome.map_err(|cause| complaints::bad_values(name, shown, &cause)),
        }
    }

    fn set(&mut self, setting: &Setting, values: &[Vec<u8>]) -> Result<(), String> {
        // A bare `save` is Redis's other way to say `save ""`.
        let may_be_bare = setting.kind.is_pinned() || setting.name == "save";
        if may_be_bare || (setting.kind.is_list() && !values.is_empty()) {
            return setting.kind.set_from_line(&mut self.settings, &values.join(&b' '));
        }
        setting.kind.set(&mut self.settings, single(values)?)
    }

    fn include(&mut self, values: &[Vec<u8>]) -> Result<(), String> {
        let pattern = single(values).map_err(|cause| format!("include: {cause}"))?;
        if !self.may_include {
            return Err("include: no file may be read here".into());
        }
        let pattern = self.settings.process.resolve(OsStr::from_bytes(pattern));
        let fail = |path: &Path, error| format!("include {}: {error}", path.display());
        for path in expand(&pattern).map_err(|error| fail(&pattern, error))? {
            let (real_path, text) = self.open(&path).map_err(|error| fail(&path, error))?;
            self.open_includes.push(real_path);
            self.apply_text(&path.display().to_string(), &text);
            self.open_includes.pop();
        }
        Ok(())
    }

    fn open(&mut self, path: &Path) -> io::Result<(PathBuf, Vec<u8>)> {
        let real_path = path.canonicalize()?;
        if self.open_includes.contains(&real_path) {
            return Err(io::Error::other("the file includes itself"));
        }
        self.include_count += 1;
        if self.include_count > INCLUDES_MAX {
            return Err(io::Error::other(format!("more than {INCLUDES_MAX} files are included")));
        }
        Ok((real_path, read_file(path)?))
    }
}

fn single(values: &[Vec<u8>]) -> Result<&[u8], String> {
    match values {
        [value] => Ok(value),
        [] => Err("the value is missing".into()),
        [_, extra, ..] if extra.starts_with(b"#") => {
            Err("a comment needs a line of its own".into())
        }
        _ => Err(format!("takes one value, not {}", values.len())),
    }
}

/// The files that an `include` names, in order. The file name may have wildcards.
fn expand(pattern: &Path) -> io::Result<Vec<PathBuf>> {
    let wanted = pattern.file_name().unwrap_or_default().as_bytes();
    if !wanted.iter().any(|byte| b"*?[".contains(byte)) {
        return Ok(vec![pattern.into()]);
    }
    let folder = pattern.parent().filter(|folder| !folder.as_os_str().is_empty());
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder.unwrap_or(Path::new(".")))? {
        let name = entry?.file_name();
        let hidden = name.as_bytes().starts_with(b".") && !wanted.starts_with(b".");
        if !hidden && glob::matches(wanted, name.as_bytes()) {
            paths.push(pattern.with_file_name(name));
        }
    }
    paths.sort();
    Ok(paths)
}
