//! Why a command was refused. The texts are Redis's, since clients match them.

use std::borrow::Cow;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CommandError {
    /// The reply, beginning with its code.
    Text(Cow<'static, [u8]>),
    /// Never shown: the command changed nothing, and runs again once this many bytes are free.
    NeedsRoom(usize),
    /// Never shown: the command has yet to do what it was asked, and runs again after others.
    NotYet,
    /// The command changed nothing, and runs again if its reply can be given this many bytes.
    LongReply(usize),
    /// The command changed nothing, and runs again if eviction can free this much working memory.
    NeedsWork(usize),
}

const REPLY_TOO_LARGE: &str = "OOM the reply would be larger than memory allows";

pub type Result<T = (), E = CommandError> = std::result::Result<T, E>;

impl CommandError {
    pub const SYNTAX: Self = Self::new("ERR syntax error");
    pub const WRONG_TYPE: Self =
        Self::new("WRONGTYPE Operation against a key holding the wrong kind of value");
    pub const NOT_AN_INTEGER: Self = Self::new("ERR value is not an integer or out of range");
    pub const NOT_A_FLOAT: Self = Self::new("ERR value is not a valid float");
    pub const NOT_POSITIVE: Self = Self::new("ERR value is out of range, must be positive");
    pub const OVERFLOW: Self = Self::new("ERR increment or decrement would overflow");
    pub const NO_SUCH_KEY: Self = Self::new("ERR no such key");
    pub const NO_SUCH_DATABASE: Self = Self::new("ERR DB index is out of range");
    pub const NO_CLUSTER: Self = Self::new("ERR This instance has cluster support disabled");
    pub const OUT_OF_MEMORY: Self =
        Self::new("OOM command not allowed when used memory > 'maxmemory'.");
    pub const VALUE_FULL: Self = Self::new("OOM the value has reached its greatest size");
    pub const STRING_TOO_LONG: Self =
        Self::new("ERR string exceeds maximum allowed size (proto-max-bulk-len)");
    pub const REPLY_TOO_LARGE: Self = Self::new(REPLY_TOO_LARGE);

    pub const fn new(text: &'static str) -> Self {
        Self::Text(Cow::Borrowed(text.as_bytes()))
    }

    #[cold]
    pub fn text(text: impl Into<Vec<u8>>) -> Self {
        let mut text = text.into();
        // Other line breaks become spaces on the wire, but Redis drops those at the end.
        while text.pop_if(|byte| matches!(byte, b'\r' | b'\n')).is_some() {}
        Self::Text(Cow::Owned(text))
    }

    /// An error that repeats the user's bytes, as they are, between two texts.
    #[cold]
    pub fn quoting(before: &str, input: &[u8], after: &str) -> Self {
        Self::text([before.as_bytes(), input, after.as_bytes()].concat())
    }

    pub fn wrong_arity(command: &str) -> Self {
        Self::text(format!("ERR wrong number of arguments for '{command}' command"))
    }

    pub fn as_bytes(&self) -> &[u8] {
        match self {
            Self::Text(text) => text,
            Self::NeedsRoom(_) => b"OOM the command needs more room",
            Self::NotYet => b"ERR the command cannot run yet",
            Self::LongReply(_) => REPLY_TOO_LARGE.as_bytes(),
            Self::NeedsWork(_) => b"OOM the command needs more memory than the process has left",
        }
    }
}
