//! Encodes replies. A handler says what its reply means; only this module knows the RESP version.
//!
//! Cost: one capacity check per element, and no allocation once the buffer has grown.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use crate::number::DoubleText;
use crate::output::Output;

const CRLF: &[u8] = b"\r\n";
/// Copying less costs less than a scattered write.
const LOAN_BYTES_MIN: usize = 8 << 10;
/// A shorter buffer may have far more room than bytes, which keeping it would hold on to.
const KEPT_BYTES_MIN: usize = 256 << 10;

/// The protocol version that a connection speaks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Resp {
    #[default]
    V2,
    V3,
}

/// An output buffer of encoded replies.
#[derive(Debug, Default)]
pub struct Reply {
    output: Output,
    version: Resp,
    takes_loans: bool,
}

/// The place of a header whose length is not known yet. Close the innermost one first.
#[derive(Debug)]
#[must_use = "the elements have no header until this is closed"]
pub struct Deferred {
    position: usize,
}

/// The buffer.
impl Reply {
    pub fn new(version: Resp) -> Self {
        Self { version, ..Self::default() }
    }

    /// One that refers to large values instead of copying them, and is read with [`Self::pieces`].
    pub fn taking_loans(version: Resp) -> Self {
        Self { takes_loans: true, ..Self::new(version) }
    }

    #[inline]
    pub fn version(&self) -> Resp {
        self.version
    }

    #[inline]
    pub fn set_version(&mut self, version: Resp) {
        self.version = version;
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.output.bytes.len() + self.output.loans.bytes
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The whole reply, unless it [has loans](Self::has_loans).
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.output.bytes
    }

    #[inline]
    pub fn has_loans(&self) -> bool {
        self.output.loans.bytes > 0
    }

    /// All but the first `skipped` bytes.
    pub fn pieces(&self, skipped: usize) -> impl Iterator<Item = &[u8]> {
        self.output.loans.pieces(&self.output.bytes, skipped)
    }

    /// Drops the first `len` bytes.
    #[inline]
    pub fn consume(&mut self, len: usize) {
        let offset = if self.has_loans() { self.output.loans.drop_front(len) } else { len };
        self.output.bytes.drain(..offset);
    }

    /// Moves the last `len` bytes, none of them lent, back to `position`.
    #[inline]
    pub fn move_end_to(&mut self, position: usize, len: usize) {
        let offset = self.output.loans.open_gap(position, len);
        self.output.bytes[offset..].rotate_right(len);
    }

    #[inline]
    pub fn clear(&mut self) {
        self.truncate(0);
    }

    /// Takes back everything after the first `len` bytes, and forgets an overflow.
    #[inline]
    pub fn truncate(&mut self, len: usize) {
        let offset = if self.has_loans() { self.output.loans.truncate(len) } else { len };
        self.output.bytes.truncate(offset);
        (self.output.overflowed, self.output.dropped) = (false, 0);
    }

    /// The bytes themselves. What is written here bypasses the limit.
    #[inline]
    pub fn buffer_mut(&mut self) -> &mut Vec<u8> {
        &mut self.output.bytes
    }

    /// Drops any write that would have to grow the buffer past `max_total_len` bytes.
    #[inline]
    pub fn set_limit(&mut self, max_total_len: usize) {
        self.output.limit = max_total_len;
    }

    /// Whether a write was dropped. If so, the reply under way has holes and must be truncated.
    #[inline]
    pub fn overflowed(&self) -> bool {
        self.output.overflowed
    }

    /// Stands in for a write of `len` bytes to a reply that has overflowed.
    pub fn count_dropped(&mut self, len: usize) {
        self.output.dropped = self.output.dropped.saturating_add(len);
    }

    /// Its length if no write had been dropped.
    #[inline]
    pub fn wanted_len(&self) -> usize {
        self.len().saturating_add(self.output.dropped)
    }

    /// The memory that it keeps alive: its whole buffer, and what it has borrowed.
    #[inline]
    pub fn held_bytes(&self) -> usize {
        self.output.bytes.capacity() + self.output.loans.bytes
    }

    /// Appends bytes that are already encoded.
    #[inline]
    pub fn raw(&mut self, encoded: &[u8]) {
        self.output.append([encoded]);
    }

    /// As `raw`, but a long buffer that is handed over is kept instead of copied.
    #[inline]
    pub fn raw_owned(&mut self, encoded: Cow<[u8]>) {
        match encoded {
            Cow::Owned(bytes) if self.takes_loans && bytes.len() >= KEPT_BYTES_MIN => {
                let range = 0..bytes.len();
                self.output.loans.push(self.output.bytes.len(), Arc::new(bytes), range);
            }
            encoded => self.raw(&encoded),
        }
    }
}

/// Scalars.
impl Reply {
    #[inline]
    pub fn ok(&mut self) {
        self.raw(b"+OK\r\n");
    }

    /// A status line. Line breaks become spaces.
    #[inline]
    pub fn simple(&mut self, text: impl AsRef<[u8]>) {
        self.line(b'+', text.as_ref());
    }

    /// An error, with its code first, as in `ERR syntax error`. Line breaks become spaces.
    #[inline]
    pub fn error(&mut self, text: impl AsRef<[u8]>) {
        self.line(b'-', text.as_ref());
    }

    #[inline]
    pub fn integer(&mut self, value: i64) {
        match usize::try_from(value) {
            Ok(count) => self.count(count),
            Err(_) => {
                self.output.append([b":", itoa::Buffer::new().format(value).as_bytes(), CRLF]);
            }
        }
    }

    #[inline]
    pub fn count(&mut self, count: usize) {
        self.header(b':', count);
    }

    #[inline]
    pub fn bulk(&mut self, bytes: impl AsRef<[u8]>) {
        let bytes = bytes.as_ref();
        self.numbered(b'$', bytes.len(), bytes, CRLF);
    }

    /// A bulk string of part of `lender`, which is kept instead of copied if that is worth it.
    pub fn bulk_lent<T>(&mut self, lender: &Arc<T>, range: Range<usize>)
    where
        T: AsRef<[u8]> + Send + Sync + 'static,
    {
        let bytes = (**lender).as_ref();
        // A small part of a large value would keep far more alive than the reply is charged for.
        if !self.takes_loans || range.len() < LOAN_BYTES_MIN.max(bytes.len() / 2) {
            return self.bulk(&bytes[range]);
        }
        self.header(b'$', range.len());
        self.output.loans.push(self.output.bytes.len(), Arc::<T>::clone(lender), range);
        self.raw(CRLF);
        self.output.overflowed |= self.len() > self.output.limit;
    }

    /// An integer's digits as a bulk string.
    #[inline]
    pub fn bulk_integer(&mut self, value: i64) {
        self.bulk(itoa::Buffer::new().format(value));
    }

    #[inline]
    pub fn optional_bulk(&mut self, bytes: Option<&[u8]>) {
        match bytes {
            Some(bytes) => self.bulk(bytes),
            None => self.null(),
        }
    }

    #[inline]
    pub fn null(&mut self) {
        match self.version {
            Resp::V2 => self.raw(b"$-1\r\n"),
            Resp::V3 => self.raw(b"_\r\n"),
        }
    }

    #[inline]
    pub fn null_array(&mut self) {
        match self.version {
            Resp::V2 => self.raw(b"*-1\r\n"),
            Resp::V3 => self.null(),
        }
    }

    /// A score; a bulk string in RESP2.
    pub fn double(&mut self, value: f64) {
        let text = DoubleText::new(value);
        match self.version {
            Resp::V2 => self.bulk(text.as_bytes()),
            Resp::V3 => self.output.append([b",", text.as_bytes(), CRLF]),
        }
    }

    /// 1 or 0 in RESP2.
    #[inline]
    pub fn boolean(&mut self, value: bool) {
        match self.version {
            Resp::V2 => self.count(value.into()),
            Resp::V3 => self.raw(if value { b"#t\r\n" } else { b"#f\r\n" }),
        }
    }

    /// A bulk string in RESP2. Line breaks become spaces.
    pub fn big_number(&mut self, digits: &[u8]) {
        match self.version {
            Resp::V2 => self.bulk(on_one_line(digits)),
            Resp::V3 => self.line(b'(', digits),
        }
    }

    /// Text to be shown as it is; a bulk string in RESP2. `format`, such as `txt`, is cut or
    /// padded to three bytes.
    pub fn verbatim(&mut self, format: &str, text: &[u8]) {
        if self.version == Resp::V2 {
            return self.bulk(text);
        }
        let mut prefix = *b"   :";
        prefix[..3].iter_mut().zip(format.bytes()).for_each(|(slot, byte)| *slot = byte);
        let mut digits = itoa::Buffer::new();
        let len = digits.format(prefix.len() + text.len()).as_bytes();
        self.output.append([b"=", len, CRLF, &prefix, text, CRLF]);
    }
}

/// Headers of aggregates. The caller writes the elements next.
impl Reply {
    #[inline]
    pub fn array(&mut self, len: usize) {
        self.header(b'*', len);
    }

    /// `len` keys, each followed by its value.
    #[inline]
    pub fn map(&mut self, len: usize) {
        match self.version {
            Resp::V2 => self.array(len.saturating_mul(2)),
            Resp::V3 => self.header(b'%', len),
        }
    }

    #[inline]
    pub fn set(&mut self, len: usize) {
        self.header(if self.version == Resp::V3 { b'~' } else { b'*' }, len);
    }

    /// A message that answers no request.
    #[inline]
    pub fn push(&mut self, len: usize) {
        self.header(if self.version == Resp::V3 { b'>' } else { b'*' }, len);
    }

    /// A list of `len` pairs, flat in RESP2 and nested in RESP3. Start each with [`Self::pair`].
    #[inline]
    pub fn pairs(&mut self, len: usize) {
        self.array(if self.version == Resp::V3 { len } else { len.saturating_mul(2) });
    }

    #[inline]
    pub fn pair(&mut self) {
        if self.version == Resp::V3 {
            self.array(2);
        }
    }

    /// Starts an aggregate whose length is given after its elements. Closing it moves them once.
    #[inline]
    pub fn defer(&mut self) -> Deferred {
        Deferred { position: self.len() }
    }

    pub fn close_array(&mut self, deferred: Deferred, len: usize) {
        self.close(deferred, len, Self::array);
    }

    pub fn close_map(&mut self, deferred: Deferred, len: usize) {
        self.close(deferred, len, Self::map);
    }

    pub fn close_set(&mut self, deferred: Deferred, len: usize) {
        self.close(deferred, len, Self::set);
    }

    fn close(&mut self, deferred: Deferred, len: usize, write_header: fn(&mut Self, usize)) {
        let elements_end = self.len();
        write_header(self, len);
        self.move_end_to(deferred.position.min(elements_end), self.len() - elements_end);
    }
}

/// Encoding.
impl Reply {
    #[inline]
    fn header(&mut self, kind: u8, number: usize) {
        self.numbered(kind, number, b"", b"");
    }

    /// Writes a line of `kind` and `number`, then `body` and `end`.
    #[inline(always)]
    fn numbered(&mut self, kind: u8, number: usize, body: &[u8], end: &[u8]) {
        let small = number as u8;
        match number {
            0..10 => self.output.append([&[kind, b'0' + small, b'\r', b'\n'], body, end]),
            10..100 => {
                let line = [kind, b'0' + small / 10, b'0' + small % 10, b'\r', b'\n'];
                self.output.append([&line, body, end]);
            }
            _ => self.numbered_large(kind, number, body, end),
        }
    }

    fn numbered_large(&mut self, kind: u8, number: usize, body: &[u8], end: &[u8]) {
        let mut digits = itoa::Buffer::new();
        self.output.append([&[kind], digits.format(number).as_bytes(), CRLF, body, end]);
    }

    fn line(&mut self, kind: u8, text: &[u8]) {
        self.output.append([&[kind], &on_one_line(text), CRLF]);
    }
}

/// A line break inside a line would let a user's text pass for a second reply.
fn on_one_line(text: &[u8]) -> Cow<'_, [u8]> {
    let is_break = |byte: &u8| matches!(byte, b'\r' | b'\n');
    // With no early exit, the search is vectorised.
    if text.iter().fold(false, |found, byte| found | is_break(byte)) {
        text.iter().map(|byte| if is_break(byte) { b' ' } else { *byte }).collect()
    } else {
        Cow::Borrowed(text)
    }
}
