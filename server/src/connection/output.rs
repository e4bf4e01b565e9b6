//! The replies that a client is owed.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};

use ebbcache_protocol::{Reply, Resp};
use tokio::io::AsyncWrite;

use crate::worker::buffers;

/// The most pieces that one write gathers.
const PIECES_MAX: usize = 64;
/// Once this much has been written, the worker's other clients have a turn.
pub const WRITE_BYTES_MAX: usize = 2 << 20;

pub struct Output {
    reply: Reply,
    written: usize,
    /// Whether the stream has passed on all that it took. A TLS stream has a buffer of its own.
    flushed: bool,
    /// The most that the stream and the socket hold while replies wait.
    held_back_bytes: usize,
}

impl Output {
    pub fn new(held_back_bytes: usize) -> Self {
        Self { reply: Reply::taking_loans(Resp::V2), written: 0, flushed: true, held_back_bytes }
    }

    /// The bytes not yet written.
    #[inline]
    pub fn len(&self) -> usize {
        self.reply.len() - self.written
    }

    pub fn is_sent(&self) -> bool {
        self.len() == 0 && self.flushed
    }

    #[inline]
    pub fn reply(&mut self) -> &mut Reply {
        if self.reply.buffer_mut().capacity() == 0 {
            *self.reply.buffer_mut() = buffers::take();
        } else if self.written >= self.len() {
            self.reply.consume(std::mem::take(&mut self.written));
        }
        &mut self.reply
    }

    /// Its whole buffer, and the values that it keeps alive.
    #[inline]
    pub fn buffer_bytes(&self) -> usize {
        self.reply.held_bytes()
    }

    #[inline]
    pub fn held_bytes(&self) -> usize {
        self.buffer_bytes() + if self.is_sent() { 0 } else { self.held_back_bytes }
    }

    #[inline]
    pub fn is_slack(&mut self) -> bool {
        buffers::is_slack(self.reply.buffer_mut().capacity(), self.len())
    }

    pub fn shrink(&mut self) {
        if self.is_slack() {
            self.reply.consume(std::mem::take(&mut self.written));
            buffers::shrink(self.reply.buffer_mut(), 0);
        }
    }

    /// A buffer that has doubled may be far larger than the reply that was granted, which also
    /// covers the values that it borrows.
    pub fn keep_within(&mut self, bytes: usize) {
        let borrowed = self.buffer_bytes() - self.reply.buffer_mut().capacity();
        let own = bytes.saturating_sub(borrowed);
        self.reply.buffer_mut().shrink_to(own.max(buffers::BUFFER_BYTES));
    }

    #[inline]
    pub fn unwritten_in_one_piece(&self) -> Option<&[u8]> {
        (!self.reply.has_loans()).then(|| &self.reply.as_bytes()[self.written..])
    }

    /// For bytes that have been written in another way.
    #[inline]
    pub fn skip_written(&mut self, len: usize) {
        self.written += len;
    }

    /// Writes what the stream takes now, and gives the number of bytes.
    #[inline]
    pub fn write(
        &mut self,
        stream: &mut (impl AsyncWrite + Unpin),
        task: &mut Context,
    ) -> io::Result<usize> {
        let before = self.len();
        while self.len() > 0 {
            if before - self.len() >= WRITE_BYTES_MAX {
                return Ok(before - self.len());
            }
            match self.poll_write(Pin::new(&mut *stream), task)? {
                Poll::Ready(0) => return Err(io::ErrorKind::WriteZero.into()),
                Poll::Ready(len) => self.written += len,
                Poll::Pending => return Ok(before - self.len()),
            }
        }
        if self.reply.buffer_mut().capacity() > 0 {
            self.reply.clear();
            buffers::give_back(std::mem::take(self.reply.buffer_mut()));
            self.written = 0;
        }
        self.flushed = Pin::new(stream).poll_flush(task)?.is_ready();
        Ok(before)
    }

    #[inline]
    fn poll_write(
        &self,
        stream: Pin<&mut impl AsyncWrite>,
        task: &mut Context,
    ) -> Poll<io::Result<usize>> {
        if !self.reply.has_loans() {
            return stream.poll_write(task, &self.reply.as_bytes()[self.written..]);
        }
        let pieces = self.reply.pieces(self.written).take(PIECES_MAX);
        stream.poll_write_vectored(task, &pieces.map(IoSlice::new).collect::<Vec<_>>())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::task::Waker;

    use tokio::io::{AsyncRead, BufWriter, ReadBuf, duplex};

    use super::*;

    #[test]
    fn a_stretched_buffer_leaves_room_in_its_grant_for_borrowed_values() {
        let (value, mut output) = (Arc::new(vec![0; 800_000]), Output::new(0));
        output.reply().bulk_lent(&value, 0..value.len());
        output.reply().buffer_mut().reserve(800_000);
        output.keep_within(1_000_000);
        assert_eq!(output.held_bytes(), 1_000_000);
    }

    #[test]
    fn a_reply_is_not_sent_while_the_stream_holds_part_of_it_back() {
        let (near, mut far) = duplex(4);
        let (mut stream, mut output) = (BufWriter::new(near), Output::new(8));
        let task = &mut Context::from_waker(Waker::noop());
        output.reply().ok();
        for (taken, is_sent, passed_on) in [(5, false, "+OK\r"), (0, true, "\n")] {
            assert_eq!(output.write(&mut stream, task).unwrap(), taken);
            assert_eq!(output.is_sent(), is_sent);
            assert_eq!(output.held_bytes(), if is_sent { 0 } else { 8 });
            let mut room = [0; 8];
            let mut received = ReadBuf::new(&mut room);
            assert!(Pin::new(&mut far).poll_read(task, &mut received).is_ready());
            assert_eq!(received.filled(), passed_on.as_bytes());
        }
    }
}
