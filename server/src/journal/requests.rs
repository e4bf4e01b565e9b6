//! Reads the commands in one part of the file, a batch at a time, and tells a torn end from damage.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use ebbcache_engine::keyspace::{Held, Keyspace};
use ebbcache_protocol::{Parsed, RequestParser};

use crate::replication::replica::{LOG_LIMITS, is_applied};

const READ_BYTES: usize = 256 << 10;
/// Redis reads no longer line.
const ANNOTATION_BYTES_MAX: usize = 1024;
/// How many of the file's last lines are tried as the start of a whole command.
const LAST_LINES_TRIED: usize = 64;

pub struct Flaw {
    pub offset: u64,
    /// Where the last whole command or transaction before it ends.
    pub sound_bytes: u64,
    pub cause: Cause,
}

impl Flaw {
    /// One that is no fault of the file's form.
    pub(super) fn at(offset: u64, cause: String) -> Self {
        Self { offset, sound_bytes: offset, cause: Cause::Other(cause) }
    }
}

pub enum Cause {
    /// The file ends too soon, as a crash leaves it.
    Torn,
    Damaged(String),
    /// The file may be sound.
    Other(String),
}

/// Without `MULTI` and `EXEC`, since nobody sees the keys until the load has ended.
#[derive(Default)]
pub struct Batch<'a> {
    pub words: Vec<&'a [u8]>,
    /// Where each command ends among the words, and where it starts in the file.
    pub ends: Vec<usize>,
    pub offsets: Vec<u64>,
    /// Where the `MULTI` is whose `EXEC` is yet to come.
    pub transaction: Option<u64>,
    /// Where the next batch starts.
    pub end: u64,
}

impl<'a> Batch<'a> {
    #[inline]
    pub fn request(&self, at: usize) -> &[&'a [u8]] {
        &self.words[at.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[at]]
    }
}

pub struct Requests<'f> {
    keyspace: &'f Keyspace,
    file: &'f File,
    len: u64,
    /// Of `input`, whose first `parsed` bytes have been handed out.
    offset: u64,
    input: Vec<u8>,
    parsed: usize,
    transaction: Option<u64>,
    held: Held,
}

impl<'f> Requests<'f> {
    /// From `offset` on, which is inside `transaction` if there is one.
    pub fn new(
        keyspace: &'f Keyspace,
        (file, len): (&'f File, u64),
        offset: u64,
        transaction: Option<u64>,
    ) -> Self {
        let held = keyspace.new_held();
        Self { keyspace, file, len, offset, input: Vec::new(), parsed: 0, transaction, held }
    }

    /// `None` at the end of a file that is whole.
    pub fn next_batch(&mut self) -> Result<Option<Batch<'_>>, Flaw> {
        self.input.drain(..self.parsed);
        self.offset += std::mem::take(&mut self.parsed) as u64;
        if self.offset == self.len && self.transaction.is_none() {
            return Ok(None);
        }
        let (offset, sound_bytes) = (self.offset, self.transaction.unwrap_or(self.offset));
        let flaw = |cause| Flaw { offset, sound_bytes, cause };
        self.read_a_request().map_err(flaw)?;
        let (mut batch, input) = (Batch::default(), &self.input[..]);
        // What is unfinished or wrong is met again by the next call, at the start of its input.
        while let Ok(Ok(len)) =
            parse(&mut RequestParser::default(), &input[self.parsed..], &mut batch.words)
        {
            let (start, at) =
                (batch.ends.last().copied().unwrap_or(0), offset + self.parsed as u64);
            let request = &batch.words[start..];
            let is = |name: &[u8]| matches!(request, [only] if only.eq_ignore_ascii_case(name));
            if is(b"multi") || is(b"exec") {
                if is(b"multi") == self.transaction.is_some() {
                    if self.parsed > 0 {
                        break;
                    }
                    return Err(flaw(Cause::Damaged("MULTI and EXEC do not pair up".into())));
                }
                self.transaction = is(b"multi").then_some(at);
            } else if is_applied(request) {
                batch.ends.push(batch.words.len());
                batch.offsets.push(at);
            }
            batch.words.truncate(batch.ends.last().copied().unwrap_or(0));
            self.parsed += len;
        }
        (batch.transaction, batch.end) = (self.transaction, offset + self.parsed as u64);
        Ok(Some(batch))
    }

    /// Reads on until the input starts with a whole request or annotation.
    fn read_a_request(&mut self) -> Result<(), Cause> {
        let (left, mut parser) = (self.len - self.offset, RequestParser::default());
        let mut wanted = READ_BYTES;
        loop {
            let (had, len) = (self.input.len(), (wanted as u64).min(left) as usize);
            if len > had {
                if len > self.input.capacity() && !self.keyspace.can_survive(len - had) {
                    return Err(Cause::Other(
                        "the command needs more memory than the process has".into(),
                    ));
                }
                self.input.reserve_exact(len - had);
                self.input.resize(len, 0);
                self.file.read_exact_at(&mut self.input[had..], self.offset + had as u64)?;
            }
            self.input.shrink_to(2 * READ_BYTES);
            self.held.set(self.input.capacity());
            match parse(&mut parser, &self.input, &mut Vec::new()) {
                Ok(Ok(_)) => return Ok(()),
                Ok(Err(needed)) if needed as u64 <= left => {
                    wanted = needed.max(self.input.len() + self.input.len() / 4) + READ_BYTES;
                }
                Ok(Err(_)) if self.ends_in_a_whole_command()? => {
                    return Err(Cause::Damaged(
                        "a length reaches past the commands after it".into(),
                    ));
                }
                Ok(Err(_)) => return Err(Cause::Torn),
                Err(_) if self.is_torn_and_padded()? => return Err(Cause::Torn),
                Err(cause) => return Err(Cause::Damaged(cause)),
            }
        }
    }

    /// If so, the request that seems torn is not the file's last.
    fn ends_in_a_whole_command(&self) -> io::Result<bool> {
        let start = self.offset.max(self.len.saturating_sub(4 * READ_BYTES as u64));
        let mut end = vec![0; (self.len - start) as usize];
        self.file.read_exact_at(&mut end, start)?;
        let is_whole = |at: usize| {
            let (rest, mut words) = (&end[at + b"\r\n".len()..], Vec::new());
            parse(&mut RequestParser::default(), rest, &mut words) == Ok(Ok(rest.len()))
                && !words.is_empty()
        };
        Ok(memchr::memmem::rfind_iter(&end, b"\r\n*").take(LAST_LINES_TRIED).any(is_whole))
    }

    /// After a power loss a file may have its length and not its last blocks, which read as zeros.
    fn is_torn_and_padded(&self) -> io::Result<bool> {
        let (mut at, mut block) = (self.offset + self.input.len() as u64, vec![0; READ_BYTES]);
        while at < self.len {
            let block = &mut block[..(self.len - at).min(READ_BYTES as u64) as usize];
            self.file.read_exact_at(block, at)?;
            if block.iter().any(|&byte| byte != 0) {
                return Ok(false);
            }
            at += block.len() as u64;
        }
        let written = self.input.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        let parsed = parse(&mut RequestParser::default(), &self.input[..written], &mut Vec::new());
        Ok(matches!(parsed, Ok(Err(_))))
    }
}

impl From<io::Error> for Cause {
    fn from(error: io::Error) -> Self {
        Self::Other(error.to_string())
    }
}

/// Gives the length of the request or annotation at the start of `input`, or else how long the
/// input must be to get further.
#[inline]
fn parse<'a>(
    parser: &mut RequestParser,
    input: &'a [u8],
    words: &mut Vec<&'a [u8]>,
) -> Result<Result<usize, usize>, String> {
    match input {
        [] => Ok(Err(1)),
        [b'#', ..] => {
            match input.iter().take(ANNOTATION_BYTES_MAX).position(|it| !(b' '..=b'~').contains(it))
            {
                Some(end) if input[end..].starts_with(b"\r\n") => Ok(Ok(end + 2)),
                Some(end) if input[end] == b'\n' => Ok(Ok(end + 1)),
                Some(end) if &input[end..] == b"\r" => Ok(Err(input.len() + 1)),
                None if input.len() < ANNOTATION_BYTES_MAX => Ok(Err(input.len() + 1)),
                _ => Err("an annotation does not end".into()),
            }
        }
        [b'*', ..] => match parser.parse(input, &LOG_LIMITS, words) {
            Ok(Parsed::Complete { consumed } | Parsed::Inline { consumed, .. }) => Ok(Ok(consumed)),
            Ok(Parsed::Incomplete { wanted }) => Ok(Err(wanted)),
            Err(error) => Err(error.to_string().escape_debug().to_string()),
        },
        _ => Err("no command starts here".into()),
    }
}
