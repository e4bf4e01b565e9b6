//! A whole reply as an owned tree, for tests and tools. The server itself never builds one.

use std::fmt;

use crate::quoting::quote;
use crate::token::{MalformedReply, Token};

/// Parsing, comparing and dropping a frame all recurse.
const DEPTH_MAX: usize = 512;

/// A RESP2 or RESP3 reply. Bytes of a line that are not UTF-8 become U+FFFD.
#[derive(Clone, PartialEq)]
pub enum Frame {
    Simple(String),
    Error(String),
    Integer(i64),
    Bulk(Vec<u8>),
    /// RESP3's only null, or RESP2's null bulk string.
    Null,
    /// RESP2's null array.
    NullArray,
    Array(Vec<Frame>),
    Map(Vec<(Frame, Frame)>),
    Set(Vec<Frame>),
    Push(Vec<Frame>),
    Double(f64),
    Boolean(bool),
    BigNumber(String),
    Verbatim {
        format: String,
        text: Vec<u8>,
    },
}

enum Stop {
    Incomplete,
    Malformed(MalformedReply),
}

impl Frame {
    /// The reply at the start of `input` and its length in bytes, or `None` if it is cut short.
    pub fn parse(input: &[u8]) -> Result<Option<(Self, usize)>, MalformedReply> {
        let mut rest = input;
        match Self::take(&mut rest, 0) {
            Ok(frame) => Ok(Some((frame, input.len() - rest.len()))),
            Err(Stop::Incomplete) => Ok(None),
            Err(Stop::Malformed(error)) => Err(error),
        }
    }

    fn take(rest: &mut &[u8], depth: usize) -> Result<Self, Stop> {
        if depth > DEPTH_MAX {
            return Err(Stop::Malformed(MalformedReply("nested too deeply")));
        }
        let (token, len) = Token::read(rest).map_err(Stop::Malformed)?.ok_or(Stop::Incomplete)?;
        *rest = &rest[len..];
        let string = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let mut element = || Self::take(rest, depth + 1);
        Ok(match token {
            Token::Simple(text) => Self::Simple(string(text)),
            Token::Error(text) => Self::Error(string(text)),
            Token::Integer(value) => Self::Integer(value),
            Token::Bulk(bytes) => Self::Bulk(bytes.to_vec()),
            Token::Null => Self::Null,
            Token::NullArray => Self::NullArray,
            Token::Array(len) => Self::Array(repeat(len, element)?),
            Token::Map(len) => Self::Map(repeat(len, || Ok((element()?, element()?)))?),
            Token::Set(len) => Self::Set(repeat(len, element)?),
            Token::Push(len) => Self::Push(repeat(len, element)?),
            Token::Double(value) => Self::Double(value),
            Token::Boolean(value) => Self::Boolean(value),
            Token::BigNumber(digits) => Self::BigNumber(string(digits)),
            Token::Verbatim { format, text } => {
                Self::Verbatim { format: string(format), text: text.to_vec() }
            }
        })
    }
}

/// Grows with the elements that arrive, not with the declared `len`.
fn repeat<T>(len: usize, mut next: impl FnMut() -> Result<T, Stop>) -> Result<Vec<T>, Stop> {
    let mut items = Vec::new();
    for _ in 0..len {
        items.push(next()?);
    }
    Ok(items)
}

impl fmt::Debug for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Simple(text) => write!(f, "Simple({text:?})"),
            Self::Error(text) => write!(f, "Error({text:?})"),
            Self::Integer(value) => write!(f, "Integer({value})"),
            Self::Bulk(bytes) => write!(f, "Bulk({})", quote(bytes)),
            Self::Null => f.write_str("Null"),
            Self::NullArray => f.write_str("NullArray"),
            Self::Array(items) => write!(f, "Array({items:?})"),
            Self::Map(entries) => write!(f, "Map({entries:?})"),
            Self::Set(items) => write!(f, "Set({items:?})"),
            Self::Push(items) => write!(f, "Push({items:?})"),
            Self::Double(value) => write!(f, "Double({value:?})"),
            Self::Boolean(value) => write!(f, "Boolean({value})"),
            Self::BigNumber(digits) => write!(f, "BigNumber({digits})"),
            Self::Verbatim { format, text } => write!(f, "Verbatim({format}:{})", quote(text)),
        }
    }
}
