//! Reads a reply one scalar or header at a time, without allocating.

use std::fmt;

use crate::number::parse_i64;

/// A scalar, or the header of an aggregate whose elements are the tokens that follow.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token<'a> {
    Simple(&'a [u8]),
    Error(&'a [u8]),
    Integer(i64),
    Bulk(&'a [u8]),
    /// RESP3's only null, or RESP2's null bulk string.
    Null,
    /// RESP2's null array.
    NullArray,
    Array(usize),
    /// The number of keys; twice as many elements follow.
    Map(usize),
    Set(usize),
    Push(usize),
    Double(f64),
    Boolean(bool),
    BigNumber(&'a [u8]),
    Verbatim {
        format: &'a [u8],
        text: &'a [u8],
    },
}

/// Bytes that are not a reply, and what is wrong with them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MalformedReply(pub(crate) &'static str);

impl fmt::Display for MalformedReply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "malformed reply: {}", self.0)
    }
}

impl std::error::Error for MalformedReply {}

impl<'a> Token<'a> {
    /// The token at the start of `input` and its length in bytes, or `None` if it is cut short.
    #[inline]
    pub fn read(input: &'a [u8]) -> Result<Option<(Self, usize)>, MalformedReply> {
        // Lines are a few bytes long, too short to repay a vectorised search.
        let Some(line_feed) = input.iter().position(|&byte| byte == b'\n') else { return Ok(None) };
        let ([kind, line @ .., b'\r'], rest) = (&input[..line_feed], &input[line_feed + 1..])
        else {
            return Err(MalformedReply("a line lacks its type or its CR"));
        };
        let token = match (kind, line) {
            (b'$', b"-1") | (b'_', b"") => Self::Null,
            (b'$' | b'=' | b'!', _) => {
                let len = length(line)?;
                let Some(framed) = rest.get(..len.saturating_add(2)) else { return Ok(None) };
                return Ok(Some((Self::blob(*kind, framed)?, line_feed + 1 + framed.len())));
            }
            (b'+', _) => Self::Simple(line),
            (b'-', _) => Self::Error(line),
            (b':', _) => Self::Integer(parse_i64(line).ok_or(MalformedReply("invalid integer"))?),
            (b'*', b"-1") => Self::NullArray,
            (b'*', _) => Self::Array(length(line)?),
            (b'%', _) => Self::Map(length(line)?),
            (b'~', _) => Self::Set(length(line)?),
            (b'>', _) => Self::Push(length(line)?),
            (b',', _) => Self::Double(double(line)?),
            (b'#', b"t") => Self::Boolean(true),
            (b'#', b"f") => Self::Boolean(false),
            (b'(', _) => Self::BigNumber(line),
            _ => return Err(MalformedReply("unknown type")),
        };
        Ok(Some((token, line_feed + 1)))
    }

    #[inline]
    fn blob(kind: u8, framed: &'a [u8]) -> Result<Self, MalformedReply> {
        let body = framed.strip_suffix(b"\r\n").ok_or(MalformedReply("a string lacks its CRLF"))?;
        match (kind, body) {
            (b'$', _) => Ok(Self::Bulk(body)),
            (b'!', _) => Ok(Self::Error(body)),
            (_, [_, _, _, b':', text @ ..]) => Ok(Self::Verbatim { format: &body[..3], text }),
            _ => Err(MalformedReply("a verbatim string lacks its format")),
        }
    }
}

#[inline]
fn length(line: &[u8]) -> Result<usize, MalformedReply> {
    parse_i64(line).and_then(|len| len.try_into().ok()).ok_or(MalformedReply("invalid length"))
}

fn double(line: &[u8]) -> Result<f64, MalformedReply> {
    let value = str::from_utf8(line).ok().and_then(|text| text.parse().ok());
    value.ok_or(MalformedReply("invalid double"))
}
