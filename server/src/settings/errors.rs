//! Why settings could not be loaded, changed or saved.

use std::{error, fmt, io};

/// The place of what was given as an option.
pub const COMMAND_LINE: &str = "command line";

/// Stops start-up. Displays as one line: the file and line or the command line, then the cause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoadError {
    pub place: String,
    pub cause: String,
}

/// All that is wrong with the settings or the users, in the order found. Displays as a line each.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Problems(Vec<LoadError>);

impl Problems {
    /// A file with more is probably not the one that was meant.
    const MAX: usize = 100;

    pub fn add(&mut self, place: &str, cause: impl Into<String>) {
        if !self.is_full() {
            self.0.push(LoadError { place: place.into(), cause: cause.into() });
        }
    }

    pub fn append(&mut self, others: Self) {
        others.0.into_iter().for_each(|LoadError { place, cause }| self.add(&place, cause));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.0.len() == Self::MAX
    }

    /// `value`, if there are no problems.
    pub fn or<T>(self, value: T) -> Result<T, Self> {
        if self.is_empty() { Ok(value) } else { Err(self) }
    }
}

impl From<LoadError> for Problems {
    fn from(error: LoadError) -> Self {
        Self(vec![error])
    }
}

/// Displays as Redis's reply to `CONFIG SET`, without the `ERR`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ChangeError {
    Unknown { name: String },
    Refused { name: String, reason: String },
}

/// Displays as Redis's reply to `CONFIG REWRITE`, without the `ERR`.
#[derive(Debug)]
pub enum RewriteError {
    NoConfigFile,
    Load(Problems),
    Write(io::Error),
}

impl fmt::Display for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.place, self.cause)
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines: Vec<_> = self.0.iter().map(LoadError::to_string).collect();
        lines.extend(self.is_full().then(|| format!("stopped after {} problems", Self::MAX)));
        f.write_str(&lines.join("\n"))
    }
}

impl fmt::Display for ChangeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unknown { name } => {
                write!(f, "Unknown option or number of arguments for CONFIG SET - '{name}'")
            }
            Self::Refused { name, reason } => {
                write!(f, "CONFIG SET failed (possibly related to argument '{name}') - {reason}")
            }
        }
    }
}

impl fmt::Display for RewriteError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoConfigFile => f.write_str("The server is running without a config file"),
            Self::Load(error) => write!(f, "Rewriting config file: {error}"),
            Self::Write(error) => write!(f, "Rewriting config file: {error}"),
        }
    }
}

impl error::Error for LoadError {}
impl error::Error for Problems {}
impl error::Error for ChangeError {}
impl error::Error for RewriteError {}
