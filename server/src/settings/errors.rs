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
    Load(LoadError),
    Write(io::Error),
}

impl fmt::Display for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.place, self.cause)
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
impl error::Error for ChangeError {}
impl error::Error for RewriteError {}
