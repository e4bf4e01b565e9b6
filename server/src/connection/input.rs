//! The bytes that a client has sent and that have not yet run.
//!
//! A large argument is read into an `Upload` of its own, and an empty argument stands in for it in
//! the buffer. So the buffer never grows for it, and a string can keep it without a copy.

use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use ebbcache_engine::dispatch::{Engine, Upload};
use ebbcache_protocol::AwaitedArgument;
use tokio::io::{AsyncRead, AsyncReadExt, ReadBuf};

use crate::worker::buffers::{self, BUFFER_BYTES};

/// A remainder up to this long is copied out, so that a waiting connection holds no full buffer.
const COPIED_OUT_MAX: usize = 2 << 10;
const LARGE_REQUEST_MIN: usize = 512;
/// A read is offered at least this much room.
const READ_ROOM_MIN: usize = BUFFER_BYTES / 4;
/// Reading this much into fresh pages takes a few tenths of a millisecond.
const READ_BYTES_MAX: usize = 512 << 10;
/// Uploads of up to this size are read in one turn, if they have arrived. Were many left half read,
/// each would need fresh pages, instead of those of the value that the one before has replaced.
const PROMPT_UPLOAD_MAX: usize = 2 << 20;
/// A request of up to this size never waits for memory.
const SMALL_REQUEST_MAX: usize = 16 << 10;
/// While memory is scarce, small requests are read this much at a time.
const SPARING_READ_BYTES: usize = 2 << 10;
const STAND_IN: &[u8] = b"$0\r\n";

#[derive(Default)]
pub struct Input {
    buffer: Vec<u8>,
    start: usize,
    /// The capacity of the buffer that it was last lent.
    lent_bytes: usize,
    /// No request is complete until this many bytes are in the buffer.
    pub wanted: usize,
    /// Those of the first request, each with the offset of the argument that stands in for it.
    uploads: Vec<(usize, Upload)>,
    upload_bytes: usize,
    /// How much of the last upload has yet to arrive.
    unfilled: usize,
}

impl Input {
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[self.start..]
    }

    /// The length of all that has arrived.
    #[inline]
    pub fn len(&self) -> usize {
        self.bytes().len() + self.upload_bytes - self.unfilled
    }

    /// That length, once the rest of what the first request has declared is there too.
    #[inline]
    pub fn declared_len(&self) -> usize {
        self.bytes().len().max(self.wanted).saturating_add(self.upload_bytes)
    }

    #[inline]
    pub fn upload_bytes(&self) -> usize {
        self.upload_bytes
    }

    #[inline]
    pub fn may_hold_request(&self) -> bool {
        self.bytes().len() >= self.wanted.max(1)
    }

    #[inline]
    pub fn awaits_large_request(&self) -> bool {
        self.wanted > self.bytes().len() && self.declared_len() > LARGE_REQUEST_MIN
    }

    /// Once this much has been read, the worker's other clients have a turn.
    #[inline]
    pub fn turn_bytes_max(&self) -> usize {
        if (1..=PROMPT_UPLOAD_MAX).contains(&self.upload_bytes) {
            PROMPT_UPLOAD_MAX
        } else {
            READ_BYTES_MAX
        }
    }

    #[inline]
    fn is_small(&self) -> bool {
        self.bytes().len().max(self.wanted) <= SMALL_REQUEST_MAX
    }

    #[inline]
    pub fn consume(&mut self, len: usize) {
        self.start += len;
        if len > 0 && self.upload_bytes > 0 {
            (self.uploads, self.upload_bytes) = (Vec::new(), 0);
        }
    }

    /// Puts the uploads in their places among the first request's `words`, and gives them.
    pub fn fill_in<'a>(&'a self, words: &mut [&'a [u8]]) -> Vec<Upload> {
        let mut words = words.iter_mut();
        let fill_in = |(offset, upload): &'a (usize, Upload)| {
            let place = self.bytes()[*offset..].as_ptr();
            *words.find(|word| word.as_ptr() == place).expect("it was parsed") = upload.bytes();
            upload.clone()
        };
        self.uploads.iter().map(fill_in).collect()
    }

    /// Gives the number of bytes read, 0 at the end of the stream. There must be room.
    #[inline]
    pub fn poll_read(
        &mut self,
        stream: &mut (impl AsyncRead + Unpin),
        is_sparing: bool,
        task: &mut Context,
    ) -> Poll<io::Result<usize>> {
        let most = if is_sparing && self.is_small() { SPARING_READ_BYTES } else { READ_BYTES_MAX };
        let Some((_, upload)) = self.uploads.last_mut().filter(|_| self.unfilled > 0) else {
            return pin!(stream.take(most as u64).read_buf(&mut self.buffer)).poll(task);
        };
        let start = upload.bytes().len() - self.unfilled;
        let room = &mut upload.bytes_mut()[start..][..self.unfilled.min(READ_BYTES_MAX)];
        let mut room = ReadBuf::new(room);
        ready!(Pin::new(stream).poll_read(task, &mut room))?;
        self.unfilled -= room.filled().len();
        Poll::Ready(Ok(room.filled().len()))
    }

    /// For an input that is empty.
    #[inline]
    pub fn begin_with(&mut self, bytes: Vec<u8>) {
        buffers::give_back(std::mem::replace(&mut self.buffer, bytes));
        self.start = 0;
    }

    /// Makes what room it can without growing. Gives the bytes by which it must `grow` besides.
    #[inline]
    pub fn make_room(&mut self) -> usize {
        if self.unfilled > 0 {
            return 0;
        }
        if self.buffer.capacity() < BUFFER_BYTES {
            let mut buffer = buffers::take();
            self.lent_bytes = buffer.capacity();
            buffer.extend_from_slice(self.bytes());
            (self.buffer, self.start) = (buffer, 0);
        }
        // Moving down no more than what was consumed keeps a long backlog linear.
        if self.start >= self.bytes().len() {
            self.buffer.drain(..std::mem::take(&mut self.start));
        }
        let (len, room) = (self.bytes().len(), self.buffer.capacity() - self.buffer.len());
        let missing = self.wanted.saturating_sub(len);
        // A request that is sure to fit needs no more, and so cannot be made to wait.
        if room >= READ_ROOM_MIN || (1..=room).contains(&missing) {
            return 0;
        }
        missing.max(len / 4) + BUFFER_BYTES - room
    }

    pub fn grow(&mut self, bytes: usize) {
        self.buffer.reserve_exact(self.buffer.capacity() - self.buffer.len() + bytes);
    }

    /// Has the rest of `argument`, with which the buffer ends, read into an upload.
    pub fn start_upload(&mut self, engine: &Arc<Engine>, argument: &AwaitedArgument) {
        let mut upload = Upload::new(engine, argument.bytes.len());
        let arrived = &self.bytes()[argument.bytes.start..];
        upload.bytes_mut()[..arrived.len()].copy_from_slice(arrived);
        self.unfilled = argument.bytes.len() - arrived.len();
        self.upload_bytes += argument.bytes.len();
        self.buffer.truncate(self.start + argument.start);
        self.buffer.extend_from_slice(STAND_IN);
        self.uploads.push((self.bytes().len(), upload));
        self.wanted = self.bytes().len() + b"\r\n".len();
    }

    /// Gives the buffer back to the worker if little is in it.
    #[inline]
    pub fn rest(&mut self) {
        let is_little =
            self.bytes().len() <= COPIED_OUT_MAX || (self.lent_excess() > 0 && self.is_small());
        if is_little && self.buffer.capacity() >= BUFFER_BYTES {
            buffers::shrink(&mut self.buffer, std::mem::take(&mut self.start));
        }
    }

    /// How much larger than usual its buffer is, only because another client had stretched it.
    #[inline]
    pub fn lent_excess(&self) -> usize {
        let is_as_lent = self.buffer.capacity() == self.lent_bytes;
        if is_as_lent { self.lent_bytes.saturating_sub(BUFFER_BYTES) } else { 0 }
    }

    #[inline]
    pub fn held_bytes(&self) -> usize {
        self.buffer.capacity() + self.upload_bytes
    }

    #[inline]
    pub fn is_slack(&self) -> bool {
        buffers::is_slack(self.buffer.capacity(), self.bytes().len().max(self.wanted))
    }

    pub fn shrink(&mut self) {
        if self.is_slack() {
            buffers::shrink(&mut self.buffer, std::mem::take(&mut self.start));
        }
    }
}
