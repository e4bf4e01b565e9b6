//! Applies directives, a name and its values, from a `redis.conf` or the command line.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use ebbcache_protocol::glob;
use ebbcache_protocol::quoting::quote;

use super::table::{self, Setting};
use super::text::{directive, lines, read_file};
use super::{LoadError, Settings, unsupported};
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
    open_includes: Vec<PathBuf>,
    include_count: usize,
    may_include: bool,
    /// Where each setting was last given.
    places: HashMap<&'static str, String>,
}

impl Settings {
    /// These settings with the text of a config file applied. It touches no file: `include` is an
    /// error, and neither the password file nor certificates are read.
    pub fn with_text(self, text: &[u8]) -> Result<Self, LoadError> {
        let mut loader = Loader { may_include: false, ..Loader::new(self) };
        loader.apply_text("text", text)?;
        loader.finish()
    }
}

impl Loader {
    pub fn new(defaults: Settings) -> Self {
        Self {
            settings: defaults,
            set_by_include: HashMap::new(),
            unhonoured: BTreeMap::new(),
            user_lines: Vec::new(),
            open_includes: Vec::new(),
            include_count: 0,
            may_include: true,
            places: HashMap::new(),
        }
    }

    /// Reads the files that the settings name, now that nothing can override them.
    pub fn finish_and_read_files(mut self) -> Result<Settings, LoadError> {
        let mut places = std::mem::take(&mut self.places);
        let has_switch = places.contains_key(cluster::ENABLED);
        let mut fail = |name, cause: String| LoadError {
            place: places.remove(name).unwrap_or_default(),
            cause: format!("{name}: {cause}"),
        };
        let mut settings = self.finish()?;
        // The path is left out, in case it is the password itself.
        settings.read_password_file().map_err(|e| fail("requirepass-file", e.to_string()))?;
        settings.load_tls().map_err(|cause| fail("tls-port", cause))?;
        let at = Listening { ports: [settings.port, settings.tls.port], addresses: &settings.bind };
        settings.cluster.join(&at, has_switch).map_err(|(name, cause)| fail(name, cause))?;
        if settings.cluster.layout.is_some() {
            settings.databases = 1;
        }
        Ok(settings)
    }

    fn finish(mut self) -> Result<Settings, LoadError> {
        self.settings.users = self.settings.parse_users(&self.user_lines)?;
        self.unhonoured.pop_first().map_or(Ok(self.settings), |(_, error)| Err(error))
    }

    /// Applies the contents of a file, which errors call `source`.
    pub fn apply_text(&mut self, source: &str, text: &[u8]) -> Result<(), LoadError> {
        for (index, line) in lines(text).enumerate() {
            let place = format!("{source}:{}", index + 1);
            match directive(line) {
                Ok(words) => self.apply(&place, &words)?,
                Err(cause) => return Err(LoadError { place, cause }),
            }
        }
        Ok(())
    }

    pub fn apply(&mut self, place: &str, words: &[Vec<u8>]) -> Result<(), LoadError> {
        let [name, values @ ..] = words else { return Ok(()) };
        let fail = |cause| LoadError { place: place.into(), cause };
        if name.eq_ignore_ascii_case(b"include") {
            let pattern = single(values).map_err(|cause| fail(format!("include: {cause}")))?;
            if !self.may_include {
                return Err(fail("include: no file may be read here".into()));
            }
            return self.include(place, &self.settings.process.resolve(OsStr::from_bytes(pattern)));
        }
        if name.eq_ignore_ascii_case(b"user") {
            self.user_lines.push(UserLine::new(place, values, !self.open_includes.is_empty()));
            return Ok(());
        }
        let (name, setting) = table::find(name).ok_or_else(|| fail(explain_unknown(name)))?;
        self.set_by_include.insert(setting.name, !self.open_includes.is_empty());
        self.unhonoured.remove(setting.name);
        self.settings.from_environment.remove(setting.name);
        self.places.insert(setting.name, place.into());
        if let Err(cause) = self.set(setting, values) {
            let error = fail(format!("{name}: {cause}"));
            if !setting.kind.is_pinned() {
                return Err(error);
            }
            self.unhonoured.insert(setting.name, error);
        }
        Ok(())
    }

    fn set(&mut self, setting: &Setting, values: &[Vec<u8>]) -> Result<(), String> {
        // A bare `save` is Redis's other way to say `save ""`.
        let may_be_bare = setting.kind.is_pinned() || setting.name == "save";
        if may_be_bare || (setting.kind.is_list() && !values.is_empty()) {
            return setting.kind.set_from_line(&mut self.settings, &values.join(&b' '));
        }
        setting.kind.set(&mut self.settings, single(values)?)
    }

    fn include(&mut self, place: &str, pattern: &Path) -> Result<(), LoadError> {
        let fail = |path: &Path, cause: String| LoadError {
            place: place.into(),
            cause: format!("include {}: {cause}", path.display()),
        };
        for path in expand(pattern).map_err(|error| fail(pattern, error.to_string()))? {
            let text = self.enter(&path).map_err(|error| fail(&path, error.to_string()))?;
            self.apply_text(&path.display().to_string(), &text)?;
            self.open_includes.pop();
        }
        Ok(())
    }

    fn enter(&mut self, path: &Path) -> io::Result<Vec<u8>> {
        let real_path = path.canonicalize()?;
        if self.open_includes.contains(&real_path) {
            return Err(io::Error::other("the file includes itself"));
        }
        self.include_count += 1;
        if self.include_count > INCLUDES_MAX {
            return Err(io::Error::other(format!("more than {INCLUDES_MAX} files are included")));
        }
        self.open_includes.push(real_path);
        read_file(path)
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

fn explain_unknown(word: &[u8]) -> String {
    // In `name=value` or `name:value`, the value may be a password.
    let name = word.split(|byte| b"=:".contains(byte)).next().unwrap_or(word);
    let name = &name[..name.len().min(64)];
    if table::find(name).is_some() {
        return format!(
            "put a space after {}, not {}",
            quote(name),
            quote(&word[name.len()..][..1])
        );
    }
    if let Some(reason) = unsupported::reason(name) {
        return format!("{} is not supported: {reason}", quote(name));
    }
    match nearest_name(&String::from_utf8_lossy(name).to_lowercase()) {
        Some(nearest) => format!("unknown setting {}; did you mean \"{nearest}\"?", quote(name)),
        None => format!("unknown setting {}", quote(name)),
    }
}

/// The name that `typed` may be a slip for.
pub fn nearest_name(typed: &str) -> Option<&'static str> {
    let known = table::names().map(|(known, _)| known).chain(["include", "user"]);
    let (distance, nearest) =
        known.map(|known| (strsim::osa_distance(typed, known), known)).min()?;
    (distance <= nearest.len() / 2).then_some(nearest)
}
