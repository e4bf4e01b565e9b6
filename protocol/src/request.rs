//! Parses requests, borrowing their arguments from the read buffer.
//!
//! A request is an array of bulk strings or an inline command: one line of words. One that has
//! arrived whole is read in a single pass. For one that has not, the parser keeps only how far it
//! has checked, and collects the arguments in a second pass once the last is there.
//!
//! Cost: linear in the request however it is split, and no memory for a declared length.

use std::fmt;
use std::ops::Range;

use crate::number::parse_i64;
use crate::quoting::{self, split_words};
use crate::reply::Reply;

/// The longest inline command or length line.
const LINE_BYTES_MAX: usize = 64 * 1024;
const UNAUTHENTICATED_ARGUMENTS_MAX: usize = 10;
const UNAUTHENTICATED_BULK_BYTES_MAX: usize = 16 * 1024;

/// How large a request may be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    pub max_bulk_bytes: usize,
    pub max_arguments: usize,
    /// If false, a request has at most 10 arguments of 16 KiB each.
    pub authenticated: bool,
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_bulk_bytes: 512 << 20, max_arguments: i32::MAX as usize, authenticated: true }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Parsed {
    /// The request's arguments were appended to `args`. An empty request has none.
    Complete { consumed: usize },
    /// An inline command with quotes, whose words cannot be borrowed.
    Inline { consumed: usize, words: Vec<Vec<u8>> },
    /// Nothing can change until the input is `wanted` bytes long. The client chose that number,
    /// so it is no size to reserve.
    Incomplete { wanted: usize },
}

/// A request after which the stream cannot be understood.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProtocolError {
    InvalidArrayLength,
    InvalidBulkLength,
    UnauthenticatedArrayLength,
    UnauthenticatedBulkLength,
    ArrayLengthLineTooLong,
    BulkLengthLineTooLong,
    InlineTooLong,
    ExpectedBulk {
        found: u8,
    },
    ExpectedCrlf,
    UnbalancedQuotes,
    /// A web page can have a browser post to any port, with commands as the body.
    Http,
}

impl fmt::Display for ProtocolError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Protocol error: ")?;
        f.write_str(match self {
            Self::InvalidArrayLength => "invalid multibulk length",
            Self::InvalidBulkLength => "invalid bulk length",
            Self::UnauthenticatedArrayLength => "unauthenticated multibulk length",
            Self::UnauthenticatedBulkLength => "unauthenticated bulk length",
            Self::ArrayLengthLineTooLong => "too big mbulk count string",
            Self::BulkLengthLineTooLong => "too big bulk count string",
            Self::InlineTooLong => "too big inline request",
            Self::ExpectedBulk { found: b'\r' | b'\n' } => "expected '$', got ' '",
            Self::ExpectedBulk { found } => {
                return write!(f, "expected '$', got '{}'", char::from(*found));
            }
            Self::ExpectedCrlf => "invalid CRLF in request",
            Self::Http => "HTTP is not served on this port",
            Self::UnbalancedQuotes => "unbalanced quotes in request",
        })
    }
}

impl std::error::Error for ProtocolError {}

/// A connection's progress through a request that has not arrived whole.
#[derive(Clone, Debug, Default)]
pub struct RequestParser {
    /// Where the first argument that is still missing starts; 0 before the array's header.
    checked: usize,
    missing_arguments: usize,
    /// The unfinished line has no end before this offset.
    searched: usize,
    /// Of the whole array.
    arguments: usize,
    /// Where the first missing argument's bytes go, once its length has arrived.
    awaited: Option<Range<usize>>,
}

/// An argument whose length has arrived, but not all of its bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AwaitedArgument {
    /// Where the line with its length starts.
    pub start: usize,
    pub bytes: Range<usize>,
}

/// Why reading stopped short of a request's end.
enum Stop {
    Wanted(usize),
    Failed(ProtocolError),
}

impl From<ProtocolError> for Stop {
    fn from(error: ProtocolError) -> Self {
        Self::Failed(error)
    }
}

impl RequestParser {
    /// Reads the request that starts at `input[0]`. After [`Parsed::Incomplete`], the next call
    /// must give the same request again. Only [`Parsed::Complete`] changes `args`.
    #[inline(always)]
    pub fn parse<'a>(
        &mut self,
        input: &'a [u8],
        limits: &Limits,
        args: &mut Vec<&'a [u8]>,
    ) -> Result<Parsed, ProtocolError> {
        let args_before = args.len();
        let outcome = match input.first() {
            Some(b'*') => self.array(input, limits, args),
            Some(_) => self.inline(input, args),
            None => return Ok(Parsed::Incomplete { wanted: 1 }),
        };
        if outcome.is_err() {
            args.truncate(args_before);
        }
        if !matches!(outcome, Err(Stop::Wanted(_))) {
            *self = Self::default();
        }
        match outcome {
            Ok(parsed) => Ok(parsed),
            Err(Stop::Wanted(wanted)) => Ok(Parsed::Incomplete { wanted }),
            Err(Stop::Failed(error)) => Err(error),
        }
    }

    /// After [`Parsed::Incomplete`]. The caller may put another argument in its place in the input.
    pub fn awaited_argument(&self) -> Option<AwaitedArgument> {
        self.awaited.clone().map(|bytes| AwaitedArgument { start: self.checked, bytes })
    }

    /// The number of arguments that have arrived of an incomplete request.
    #[inline]
    pub fn arguments_seen(&self) -> usize {
        self.arguments.saturating_sub(self.missing_arguments)
    }

    #[inline(always)]
    fn array<'a>(
        &mut self,
        input: &'a [u8],
        limits: &Limits,
        args: &mut Vec<&'a [u8]>,
    ) -> Result<Parsed, Stop> {
        if self.checked != 0 {
            self.resume(input, limits)?;
        }
        let (count, start) = match short_length(input, b'*') {
            Some(header) => header,
            None => self.array_length(input)?,
        };
        if count > limits.max_arguments {
            return Err(ProtocolError::InvalidArrayLength.into());
        }
        if count > UNAUTHENTICATED_ARGUMENTS_MAX && !limits.authenticated {
            return Err(ProtocolError::UnauthenticatedArrayLength.into());
        }
        let consumed = self.arguments(input, start, count, limits, |arg| args.push(arg));
        let consumed = consumed.inspect_err(|_| self.arguments = count)?;
        Ok(Parsed::Complete { consumed })
    }

    /// Succeeds once the arguments that were missing have all arrived.
    #[cold]
    fn resume(&mut self, input: &[u8], limits: &Limits) -> Result<usize, Stop> {
        self.awaited = None;
        self.arguments(input, self.checked, self.missing_arguments, limits, |_| {})
    }

    /// Visits `count` bulk strings from `offset` on, and returns where they end.
    #[inline(always)]
    fn arguments<'a>(
        &mut self,
        input: &'a [u8],
        mut offset: usize,
        mut count: usize,
        limits: &Limits,
        mut visit: impl FnMut(&'a [u8]),
    ) -> Result<usize, Stop> {
        while count > 0 {
            match self.bulk(input, offset, limits) {
                Ok((argument, end)) => {
                    visit(argument);
                    (offset, count) = (end, count - 1);
                }
                Err(stop) => {
                    (self.checked, self.missing_arguments) = (offset, count);
                    return Err(stop);
                }
            }
        }
        Ok(offset)
    }

    /// The bulk string at `offset`, and where it ends.
    #[inline(always)]
    fn bulk<'a>(
        &mut self,
        input: &'a [u8],
        offset: usize,
        limits: &Limits,
    ) -> Result<(&'a [u8], usize), Stop> {
        let (len, start) = match short_length(input.get(offset..).unwrap_or_default(), b'$') {
            Some((len, line_len)) => (len, offset + line_len),
            None => self.bulk_length(input, offset)?,
        };
        if len > limits.max_bulk_bytes {
            return Err(ProtocolError::InvalidBulkLength.into());
        }
        if len > UNAUTHENTICATED_BULK_BYTES_MAX && !limits.authenticated {
            return Err(ProtocolError::UnauthenticatedBulkLength.into());
        }
        let end = (start + 2).saturating_add(len);
        match input.get(start..end) {
            Some([argument @ .., b'\r', b'\n']) => Ok((argument, end)),
            Some(_) => Err(ProtocolError::ExpectedCrlf.into()),
            None => {
                (self.awaited, self.searched) = (Some(start..end - 2), 0);
                Err(Stop::Wanted(end))
            }
        }
    }

    #[cold]
    fn array_length(&mut self, input: &[u8]) -> Result<(usize, usize), Stop> {
        let (line, end) = self.length_line(input, 0, ProtocolError::ArrayLengthLineTooLong)?;
        // A negative length is an empty request.
        let count = line.get(1..).and_then(parse_i64).and_then(|n| n.max(0).try_into().ok());
        Ok((count.ok_or(ProtocolError::InvalidArrayLength)?, end))
    }

    #[cold]
    fn bulk_length(&mut self, input: &[u8], offset: usize) -> Result<(usize, usize), Stop> {
        let (line, end) = self.length_line(input, offset, ProtocolError::BulkLengthLineTooLong)?;
        let [b'$', digits @ ..] = line else {
            return Err(ProtocolError::ExpectedBulk { found: input[offset] }.into());
        };
        let len = parse_i64(digits).and_then(|len| len.try_into().ok());
        Ok((len.ok_or(ProtocolError::InvalidBulkLength)?, end))
    }

    /// The line at `start` without its CRLF, and where the next one starts.
    fn length_line<'a>(
        &mut self,
        input: &'a [u8],
        start: usize,
        too_long: ProtocolError,
    ) -> Result<(&'a [u8], usize), Stop> {
        let end = self.find(b'\r', input, start, too_long)?;
        match input.get(end + 1) {
            Some(b'\n') => Ok((&input[start..end], end + 2)),
            Some(_) => Err(ProtocolError::ExpectedCrlf.into()),
            None => Err(Stop::Wanted(end + 2)),
        }
    }

    /// The offset of the `terminator` that ends the line at `start`.
    fn find(
        &mut self,
        terminator: u8,
        input: &[u8],
        start: usize,
        too_long: ProtocolError,
    ) -> Result<usize, Stop> {
        // In the second pass over a request, `searched` belongs to a later line.
        let from = if start == self.checked { self.searched.max(start) } else { start };
        let limit = start + LINE_BYTES_MAX + 1;
        let unsearched = input.get(from..limit.min(input.len())).unwrap_or_default();
        match memchr::memchr(terminator, unsearched) {
            Some(index) => Ok(from + index),
            None if input.len() >= limit => Err(too_long.into()),
            None => {
                self.searched = input.len();
                Err(Stop::Wanted(input.len() + 1))
            }
        }
    }

    fn inline<'a>(&mut self, input: &'a [u8], args: &mut Vec<&'a [u8]>) -> Result<Parsed, Stop> {
        let end = self.find(b'\n', input, 0, ProtocolError::InlineTooLong)?;
        let (line, consumed) = (&input[..end], end + 1);
        if is_http(line) {
            return Err(ProtocolError::Http.into());
        }
        if line.iter().any(|&byte| quoting::is_quote(byte)) {
            let words = split_words(line).map_err(|_| ProtocolError::UnbalancedQuotes)?;
            return Ok(Parsed::Inline { consumed, words });
        }
        args.extend(quoting::bare_words(line));
        Ok(Parsed::Complete { consumed })
    }
}

/// Whether the line opens an HTTP request of any method, or is one that gives away a mangled one.
fn is_http(line: &[u8]) -> bool {
    let starts = |word: &[u8], start: &[u8]| {
        word.get(..start.len()).is_some_and(|it| it.eq_ignore_ascii_case(start))
    };
    let mut words = quoting::bare_words(line);
    let Some(method) = words.next() else { return false };
    let is_target = |word: &[u8]| {
        matches!(word, [b'/', ..] | b"*")
            || memchr::memmem::find(word, b"://").is_some()
            || method.eq_ignore_ascii_case(b"connect")
    };
    method.eq_ignore_ascii_case(b"post")
        || starts(method, b"host:")
        || (words.next().is_some_and(is_target) && words.any(|word| starts(word, b"http/")))
}

/// The number in a well-formed length line of up to four digits, and the line's length.
#[inline(always)]
fn short_length(input: &[u8], kind: u8) -> Option<(usize, usize)> {
    let digit = |byte: u8| usize::from(byte - b'0');
    let (&first, rest) = input.split_first()?;
    if first != kind {
        return None;
    }
    match *rest {
        [a @ b'0'..=b'9', b'\r', b'\n', ..] => Some((digit(a), 4)),
        [a @ b'1'..=b'9', b @ b'0'..=b'9', b'\r', b'\n', ..] => Some((digit(a) * 10 + digit(b), 5)),
        [a @ b'1'..=b'9', b @ b'0'..=b'9', c @ b'0'..=b'9', ref rest @ ..] => {
            let number = digit(a) * 100 + digit(b) * 10 + digit(c);
            match *rest {
                [b'\r', b'\n', ..] => Some((number, 6)),
                [d @ b'0'..=b'9', b'\r', b'\n', ..] => Some((number * 10 + digit(d), 7)),
                _ => None,
            }
        }
        _ => None,
    }
}

/// Appends a request as a client sends it.
pub fn encode_request(out: &mut Vec<u8>, args: &[impl AsRef<[u8]>]) {
    let mut encoder = Reply::default();
    std::mem::swap(out, encoder.buffer_mut());
    encoder.array(args.len());
    args.iter().for_each(|arg| encoder.bulk(arg));
    std::mem::swap(out, encoder.buffer_mut());
}
