//! Users in files: the `user` lines of a config file, and the `aclfile`.

use std::io;
use std::path::Path;

use ebbcache_protocol::quoting::quote;

use super::rules::{self, Cause, DEFAULT_USER, User, Users};
use crate::settings::text::{self, BYTE_ORDER_MARK};
use crate::settings::{COMMAND_LINE, LoadError, Problems, Settings};

const OWNER_ONLY: u32 = 0o600;

/// Read once all settings are known, since `acl-pubsub-default` may come after it.
pub struct UserLine {
    place: String,
    /// After `user`.
    words: Vec<Vec<u8>>,
    is_included: bool,
}

impl UserLine {
    pub fn new(place: &str, values: &[Vec<u8>], is_included: bool) -> Self {
        let words = match values {
            // As in `--user "app on nopass"`.
            [whole] => rules::words(whole).map(Vec::from).collect(),
            _ => values.into(),
        };
        Self { place: place.into(), words, is_included }
    }
}

impl Settings {
    fn add_user(&self, users: &mut Users, words: &[impl AsRef<[u8]>]) -> Result<(), String> {
        let (name, rules) = words.split_first().ok_or("the user's name is missing")?;
        let (name, channels) = (name.as_ref(), self.acl_pubsub_default);
        rules::check_name(name)?;
        if users.contains_key(name) {
            return Err(format!("Duplicate user '{}' found", name.escape_ascii()));
        }
        let user = User::new(channels).with_rules(rules, channels).map_err(|error| {
            if error.cause == Cause::BadHash && rules.iter().any(|rule| rule.as_ref() == b"#") {
                return "a comment needs a line of its own".into();
            }
            error.to_string()
        })?;
        users.insert(name.into(), user);
        Ok(())
    }

    /// As with any setting, the command line overrides the file.
    pub(crate) fn parse_users<'a>(
        &self,
        lines: impl IntoIterator<Item = &'a UserLine>,
    ) -> Result<Users, Problems> {
        let (mut filed, mut given, mut problems) =
            (Users::new(), Users::new(), Problems::default());
        for UserLine { place, words, .. } in lines {
            let users = if place == COMMAND_LINE { &mut given } else { &mut filed };
            let outcome = match self.aclfile {
                Some(_) => Err("users go either here or in the aclfile, not in both".into()),
                None => self.add_user(users, words),
            };
            outcome.unwrap_or_else(|cause| problems.add(place, format!("user: {cause}")));
        }
        filed.extend(given);
        problems.or(filed)
    }

    fn read_acl_file(&self, path: &Path) -> Result<Users, Problems> {
        let source = path.display();
        let unreadable =
            |error| LoadError { place: source.to_string(), cause: format!("aclfile: {error}") };
        let contents = text::read_file(&self.process.resolve(path)).map_err(unreadable)?;
        let (mut users, mut problems) = (Users::new(), Problems::default());
        if let Err((number, cause)) = text::check_encoding(&contents) {
            return Err(
                LoadError { place: format!("{source}:{number}"), cause: cause.into() }.into()
            );
        }
        for (line, number) in text::lines(&contents).zip(1..) {
            let words: Vec<_> =
                rules::words(line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line)).collect();
            let outcome = match &words[..] {
                [] | [[b'#', ..], ..] => Ok(()),
                [first, rest @ ..] if first.eq_ignore_ascii_case(b"user") => {
                    self.add_user(&mut users, rest)
                }
                [first, ..] => Err(not_user(first)),
            };
            outcome.unwrap_or_else(|cause| problems.add(&format!("{source}:{number}"), cause));
        }
        problems.or(users)
    }

    /// The users of the `aclfile` or the `user` lines, and always a default one. Blocks on the disk.
    pub fn load_users(&self) -> Result<Users, Problems> {
        let mut users = match &self.aclfile {
            Some(path) => self.read_acl_file(path)?,
            None => self.users.clone(),
        };
        users.entry(DEFAULT_USER.into()).or_insert_with(|| User::unrestricted(&self.requirepass));
        Ok(users)
    }

    /// The `user` lines that a config file needs in place of its own, if those are out of date.
    pub(crate) fn lines_for_users(
        &self,
        on_disk: &[UserLine],
    ) -> Result<Option<Vec<String>>, Problems> {
        if self.aclfile.is_some() {
            return Ok(None);
        }
        // What the lines mean depends on `acl-pubsub-default`, which is being saved with them.
        let (mut wanted, saved) = (self.users.clone(), self.parse_users(on_disk).ok());
        if !on_disk.iter().any(|line| line.words.first().is_some_and(|it| it == DEFAULT_USER))
            && wanted.get(DEFAULT_USER) == Some(&User::unrestricted(&self.requirepass))
        {
            wanted.remove(DEFAULT_USER);
        }
        if saved.as_ref() == Some(&wanted) {
            return Ok(None);
        }
        for line in on_disk.iter().filter(|line| line.is_included) {
            for (name, user) in self.parse_users([line])? {
                if wanted.remove(&name) != Some(user) {
                    let cause = "this user has changed, but included files are never written";
                    return Err(LoadError { place: line.place.clone(), cause: cause.into() }.into());
                }
            }
        }
        Ok(Some(wanted.iter().map(|(name, user)| quoted(&user.line(name))).collect()))
    }
}

/// Any other word may be a password whose line was wrapped.
fn not_user(word: &[u8]) -> String {
    let cause = "the line should start with \"user\" and a name";
    let visible = word.iter().position(u8::is_ascii_graphic).unwrap_or(0);
    let Some(rest) = word[visible..].to_ascii_lowercase().strip_prefix(b"user").map(Vec::from)
    else {
        return cause.into();
    };
    let invisible = rest.iter().take_while(|byte| !byte.is_ascii_graphic()).count();
    format!(
        "{cause}; found {}",
        text::spelled(&word[..word.len() - rest.len() + invisible.max(rest.len().min(1))])
    )
}

/// A config file, unlike an ACL file, gives quotes a meaning.
fn quoted(line: &[u8]) -> String {
    let is_bare = |byte: &u8| byte.is_ascii_graphic() && !b"\"'".contains(byte);
    let spell = |word: &[u8]| match str::from_utf8(word) {
        Ok(bare) if word.iter().all(is_bare) => bare.into(),
        _ => quote(word),
    };
    rules::words(line).map(spell).collect::<Vec<String>>().join(" ")
}

/// Blocks on the disk. The file is replaced whole or not at all, and only its owner may read it.
pub fn write_acl_file(path: &Path, users: &Users) -> io::Result<()> {
    let lines = users.iter().flat_map(|(name, user)| [user.line(name), b"\n".into()]);
    text::replace(path, &lines.flatten().collect::<Vec<u8>>(), Some(OWNER_ONLY))
}
