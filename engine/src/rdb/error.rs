//! Why a file or a payload cannot be read, and where.

use std::borrow::Cow;
use std::{fmt, io};

use crate::value::builder::Flaw;

/// A message shows no more of a key than this.
const KEY_BYTES_SHOWN: usize = 200;

pub(super) type Result<T = (), E = Cause> = std::result::Result<T, E>;

#[derive(Debug)]
pub enum Cause {
    Io(io::Error),
    NotRdb,
    Version(u16),
    Truncated,
    Checksum,
    Corrupt(&'static str),
    /// Where it ends is unknown too, so nothing after it can be read.
    UnknownType(u8),
    /// Sound, but something that ebbcache lacks, such as "an array".
    Unsupported(&'static str),
    /// Sound, but a module's.
    Module(ModuleType),
    TooLarge,
}

/// The ID under which a module stores data: nine letters of six bits, and a revision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ModuleType(pub(super) u64);

#[derive(Debug)]
pub struct Error {
    /// Where the entry, or whatever else was being read, begins.
    pub offset: u64,
    pub key: Option<Vec<u8>>,
    pub cause: Cause,
}

impl Cause {
    /// What to call the type, if the cause is that ebbcache lacks it.
    pub fn lacked(&self) -> Option<Cow<'static, str>> {
        match self {
            Self::Unsupported(what) => Some(Cow::Borrowed(what)),
            Self::Module(name) => Some(format!("the module type {name}").into()),
            _ => None,
        }
    }
}

impl Error {
    /// In quotes, escaped and cut short.
    pub fn shown_key(&self) -> Option<String> {
        let key = self.key.as_ref()?;
        let (shown, rest) = key.split_at(key.len().min(KEY_BYTES_SHOWN));
        Some(format!("\"{}\"{}", shown.escape_ascii(), if rest.is_empty() { "" } else { "..." }))
    }
}

impl fmt::Display for ModuleType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        const LETTERS: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
        (1..=9).try_for_each(|at| {
            f.write_str(&LETTERS[(self.0 >> (64 - 6 * at)) as usize % 64..][..1])
        })
    }
}

impl From<Flaw> for Cause {
    fn from(flaw: Flaw) -> Self {
        match flaw {
            Flaw::Duplicate => Self::Corrupt("a member or field occurs twice"),
            Flaw::NotANumber => Self::Corrupt("a score is not a number"),
            Flaw::TooLarge => Self::TooLarge,
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Io(error) => error.fmt(f),
            Self::NotRdb => f.write_str("it is not an RDB file"),
            Self::Version(version) => write!(f, "RDB version {version} is not supported"),
            Self::Truncated => f.write_str("the data ends too soon"),
            Self::Checksum => f.write_str("the checksum is wrong"),
            Self::Corrupt(what) => write!(f, "the data is corrupt: {what}"),
            Self::UnknownType(code) => write!(f, "type {code} is unknown"),
            Self::Unsupported(what) => write!(f, "it is {what}, which ebbcache lacks"),
            Self::Module(name) => write!(f, "it has the module type {name}, which ebbcache lacks"),
            Self::TooLarge => f.write_str("the value is too large"),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "at offset {}", self.offset)?;
        if let Some(key) = self.shown_key() {
            write!(f, ", key {key}")?;
        }
        write!(f, ": {}", self.cause)
    }
}

impl std::error::Error for Error {}
