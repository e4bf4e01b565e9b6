//! `CONFIG REWRITE`: edits the config file so that loading it gives the current settings.
//!
//! Only the lines of settings that differ from what the file says are touched, so comments, order
//! and spellings such as `1gb` stay. Included files are never written, and what came from the
//! environment or a password file is never copied.

use std::io;

use ebbcache_protocol::quoting::quote;

use super::file::Loader;
use super::table::{self, Setting};
use super::text::{self, BYTE_ORDER_MARK, replace};
use super::{RewriteError, Settings, defaults, password};

impl Settings {
    /// Blocks on the disk. The file is replaced whole or not at all.
    pub fn rewrite(&self) -> Result<(), RewriteError> {
        let path = self.config_file.as_deref().ok_or(RewriteError::NoConfigFile)?;
        let text = match text::read_file(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            outcome => outcome.map_err(RewriteError::Write)?,
        };
        let mut on_disk = Loader::new(Self::defaults_for(self.machine));
        on_disk.settings.process.started_in.clone_from(&self.process.started_in);
        on_disk.apply_text(&path.display().to_string(), &text);
        defaults::apply(self.defaults_file.clone(), &mut on_disk);
        on_disk.problems.clone().or(()).map_err(RewriteError::Load)?;

        let body = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&text);
        let mark = &text[..text.len() - body.len()];
        let mut draft = Draft::new(body);
        let (source, source_on_disk) = (self.password_source(), on_disk.settings.password_source());
        for setting in table::all() {
            let is_overridden = password::NAMES.contains(&setting.name) && setting.name != source;
            if is_overridden || self.from_environment.contains(setting.name) {
                continue;
            }
            let value = setting.kind.saved(self);
            if setting.name == source && source != source_on_disk {
                draft.lines.retain(|(name, _)| *name != Some(source_on_disk));
                draft.put(setting, &value, false);
            } else if value != setting.kind.saved(&on_disk.settings)
                || on_disk.unhonoured.contains_key(setting.name)
            {
                let in_place = on_disk.set_by_include.get(setting.name) == Some(&false);
                draft.put(setting, &value, in_place);
            }
        }
        if let Some(lines) =
            self.lines_for_users(&on_disk.user_lines).map_err(RewriteError::Load)?
        {
            draft.put_users(lines);
        }
        replace(path, &[mark, &draft.into_text()].concat(), None).map_err(RewriteError::Write)
    }
}

struct Draft {
    /// Each line, and the name of the setting on it.
    lines: Vec<(Option<&'static str>, Vec<u8>)>,
    line_ending: &'static str,
}

impl Draft {
    fn new(text: &[u8]) -> Self {
        let name = |line| Some(table::on_line(line)?.name);
        let crlf = text::lines(text).next().is_some_and(|line| line.ends_with(b"\r\n"));
        Self {
            lines: text::lines(text).map(|line| (name(line), line.to_vec())).collect(),
            line_ending: if crlf { "\r\n" } else { "\n" },
        }
    }

    /// Leaves one line for the setting: where its last one was, or else at the end.
    fn put(&mut self, setting: &Setting, value: &[u8], in_place: bool) {
        let mut last = None;
        for (_, line) in self.lines.iter_mut().filter(|(name, _)| *name == Some(setting.name)) {
            line.clear();
            last = Some(line);
        }
        let line = format!("{} {}{}", setting.name, as_words(setting, value), self.line_ending);
        match last {
            Some(last) if in_place => *last = line.into(),
            _ => self.lines.push((None, line.into())),
        }
    }

    /// Puts these where the first `user` line was, or else at the end, and drops the old ones.
    fn put_users(&mut self, users: Vec<String>) {
        let is_user = |(_, line): &(_, Vec<u8>)| {
            let words = text::directive(line).unwrap_or_default();
            words.first().is_some_and(|name| name.eq_ignore_ascii_case(b"user"))
        };
        let at = self.lines.iter().position(is_user).unwrap_or(self.lines.len());
        self.lines.retain(|line| !is_user(line));
        let ending = self.line_ending;
        self.lines.splice(at..at, users.into_iter().map(|line| (None, (line + ending).into())));
    }

    fn into_text(self) -> Vec<u8> {
        let mut text = Vec::new();
        for (_, line) in self.lines {
            if !matches!(text.last(), None | Some(b'\n' | b'\r')) {
                text.extend(self.line_ending.as_bytes());
            }
            text.extend(line);
        }
        text
    }
}

/// A value as it is written in a file.
pub fn as_words(setting: &Setting, value: &[u8]) -> String {
    let is_bare = |byte: &u8| match byte {
        b'"' | b'\'' => false,
        b' ' => setting.kind.is_list(),
        _ => byte.is_ascii_graphic(),
    };
    if !value.is_empty() && value.iter().all(is_bare) {
        return String::from_utf8_lossy(value).into();
    }
    quote(value)
}
