//! The list of the append-only file's parts, in Redis's format.
//!
//! ```text
//! # ebbcache-id 3f9a...                              notes, which Redis passes over and drops
//! file appendonly.aof.2.base.rdb seq 2 type b        the keys at one instant
//! file appendonly.aof.1.incr.aof seq 1 type h        replaced, and yet to be deleted
//! file appendonly.aof.2.incr.aof seq 2 type i        the changes since, in order
//! ```

use std::ffi::OsString;
use std::fmt::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use ebbcache_protocol::quoting::{quote, split_words};

const NOTE: &str = "# ebbcache-";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Manifest {
    pub base: Option<Part>,
    pub increments: Vec<Part>,
    pub replaced: Vec<Part>,
    pub notes: Notes,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Part {
    pub name: OsString,
    pub number: u64,
}

/// What a later start needs to tell whether the log or the snapshot is the newer.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Notes {
    /// Stays the same across rewrites, for as long as every change goes to the log.
    pub id: Option<String>,
    /// The fingerprint of a snapshot that has nothing which the log lacks.
    pub covers: Option<String>,
    /// Why it was closed, and the length of its last part then.
    pub closed: Option<(Closing, u64)>,
    /// The primary whose copy has replaced its keys, and has no base yet.
    pub superseded_by: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Closing {
    Stopped,
    /// Likewise, and the snapshot that it covers has every change too.
    StoppedAndSaved,
    /// The server went on without it.
    TurnedOff,
}

impl Closing {
    const NAMES: [(&str, Self); 3] =
        [("stopped", Self::Stopped), ("saved", Self::StoppedAndSaved), ("off", Self::TurnedOff)];
}

impl Notes {
    /// One that is not understood is a comment.
    fn take_in(&mut self, note: &str) -> Option<()> {
        let (name, value) = note.split_once(' ')?;
        match name {
            "id" => self.id = Some(value.into()),
            "superseded-by" => self.superseded_by = Some(value.into()),
            "covers" => self.covers = Some(value.into()),
            _ => {
                let (_, closing) = Closing::NAMES.into_iter().find(|it| it.0 == name)?;
                self.closed = Some((closing, value.parse().ok()?));
            }
        }
        Some(())
    }
}

impl Manifest {
    pub fn parse(text: &[u8]) -> Result<Self, String> {
        let mut manifest = Self::default();
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        for (index, line) in text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).enumerate() {
            if let Some(note) = str::from_utf8(line).ok().and_then(|it| it.strip_prefix(NOTE)) {
                manifest.notes.take_in(note);
            } else if !line.is_empty() && !line.starts_with(b"#") {
                manifest.take_in(line).map_err(|cause| format!("line {}: {cause}", index + 1))?;
            }
        }
        let mut names: Vec<_> =
            manifest.parts().chain(&manifest.replaced).map(|it| &it.name).collect();
        names.sort_unstable();
        if names.windows(2).any(|pair| pair[0] == pair[1]) {
            Err("it lists a file twice".into())
        } else if manifest.parts().next().is_none() {
            Err("it lists no file".into())
        } else {
            Ok(manifest)
        }
    }

    fn take_in(&mut self, line: &[u8]) -> Result<(), &'static str> {
        let words = split_words(line).map_err(|_| "its quotes are unbalanced")?;
        let (pairs, []) = words.as_chunks() else { return Err("a word lacks its value") };
        let field = |name: &str| {
            let found = pairs.iter().find(|[key, _]| key.eq_ignore_ascii_case(name.as_bytes()));
            found.map(|[_, value]| &value[..]).ok_or("it lacks one of file, seq and type")
        };
        let name = field("file")?;
        if matches!(name, b"" | b"." | b"..") || name.iter().any(|it| b"/\0".contains(it)) {
            return Err("its file is no plain name");
        }
        let number = str::from_utf8(field("seq")?).ok().and_then(|it| it.parse::<i64>().ok());
        let number = number.filter(|&it| it > 0).ok_or("its seq is no positive number")? as u64;
        let part = Part { name: OsString::from_vec(name.into()), number };
        match field("type")? {
            b"b" if self.base.is_some() => return Err("it is a second base"),
            b"b" => self.base = Some(part),
            b"i" if number <= self.last_increment() => return Err("its seq is out of order"),
            b"i" => self.increments.push(part),
            b"h" => self.replaced.push(part),
            _ => return Err("its type is unknown"),
        }
        Ok(())
    }

    /// In the order in which they are loaded.
    pub fn parts(&self) -> impl Iterator<Item = &Part> {
        self.base.iter().chain(&self.increments)
    }

    /// Its number, or 0.
    pub fn last_increment(&self) -> u64 {
        self.increments.last().map_or(0, |part| part.number)
    }
}

impl fmt::Display for Manifest {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Notes { id, covers, closed, superseded_by } = &self.notes;
        id.iter().try_for_each(|id| writeln!(f, "{NOTE}id {id}"))?;
        covers.iter().try_for_each(|covers| writeln!(f, "{NOTE}covers {covers}"))?;
        superseded_by
            .iter()
            .try_for_each(|primary| writeln!(f, "{NOTE}superseded-by {primary}"))?;
        for (name, closing) in Closing::NAMES {
            let mut bytes = closed.iter().filter(|it| it.0 == closing);
            bytes.try_for_each(|(_, bytes)| writeln!(f, "{NOTE}{name} {bytes}"))?;
        }
        let kinds = [('b', self.base.as_slice()), ('h', &self.replaced), ('i', &self.increments)];
        for (kind, parts) in kinds {
            for Part { name, number } in parts {
                let (name, is_plain) =
                    (name.as_bytes(), |it: &u8| it.is_ascii_graphic() && !b"\"'\\".contains(it));
                f.write_str("file ")?;
                match name.iter().all(is_plain) {
                    true => name.iter().try_for_each(|&byte| f.write_char(byte.into()))?,
                    false => f.write_str(&quote(name))?,
                }
                writeln!(f, " seq {number} type {kind}")?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_reads_back_with_its_notes_and_odd_names() {
        let text = "# ebbcache-id 1f\n# ebbcache-covers 9-9-9\n# ebbcache-off 12\n\
                    file \"my log.2.base.rdb\" seq 2 type b\nfile old seq 1 type h\n\
                    file new seq 2 type i\n";
        let manifest = Manifest::parse(text.as_bytes()).unwrap();
        assert_eq!(manifest.notes.closed, Some((Closing::TurnedOff, 12)));
        assert_eq!(manifest.base.as_ref().unwrap().name, "my log.2.base.rdb");
        assert_eq!(manifest.to_string(), text);
    }

    #[test]
    fn it_is_read_as_redis_writes_it_and_as_editors_save_it() {
        let text = "\u{feff}# mine\r\n\r\nTYPE i\tfile a seq 7 startoffset 1 endoffset 2";
        assert_eq!(Manifest::parse(text.as_bytes()).unwrap().to_string(), "file a seq 7 type i\n");
    }

    #[test]
    fn a_bad_one_is_refused_with_its_line() {
        for (text, cause) in [
            ("", "it lists no file"),
            ("file a seq 1 type h", "it lists no file"),
            ("file a seq 1 type", "line 1: a word lacks its value"),
            ("\nfile a seq 1", "line 2: it lacks one of file, seq and type"),
            ("file ../a seq 1 type b", "line 1: its file is no plain name"),
            ("file a seq 0 type b", "line 1: its seq is no positive number"),
            ("file a seq 1 type x", "line 1: its type is unknown"),
            ("file a seq 1 type b\nfile b seq 2 type b", "line 2: it is a second base"),
            ("file a seq 2 type i\nfile b seq 2 type i", "line 2: its seq is out of order"),
            ("file a seq 1 type i\nfile a seq 1 type h", "it lists a file twice"),
        ] {
            assert_eq!(Manifest::parse(text.as_bytes()).unwrap_err(), cause);
        }
    }
}
