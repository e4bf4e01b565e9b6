//! A connection's small reads and writes in its worker's batch; see `worker::batch`.

use std::io::{self, ErrorKind, Read};
use std::pin::Pin;
use std::task::{Context, Poll};

use socket2::SockRef;
use tokio::io::{AsyncRead, ReadBuf};

use super::state::State;
use super::stream::Stream;
use crate::client::ClientFlags;
use crate::worker::batch::{self, ROOM_BYTES, Slip};
use crate::worker::round;

/// What the latest read says of the next.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Inflow {
    #[default]
    Small,
    Large,
    /// The socket may hold more, and the event loop will not say so.
    Unannounced,
}

/// Posts a read, if the round is crowded and the start of a request has come.
#[inline]
pub fn post_read(stream: &impl Stream, state: &State) -> Option<Slip> {
    let socket = stream.plain_socket()?;
    let is_due = round::is_crowded()
        && batch::is_open()
        && state.input.len() == 0
        && !state.client.is(ClientFlags::CLOSING | ClientFlags::DRAINING)
        && !state.client.server.client_memory.is_scarce()
        // Before the read, so that whatever comes after it is announced.
        && stream.take_readiness();
    is_due.then(|| batch::post_read(socket))
}

/// Gives the number of bytes, if any were read. An end or an error is left for the next read to meet.
#[inline]
pub fn finish_read(slip: Slip, state: &mut State) -> (Option<usize>, Inflow) {
    match slip.redeem(<[u8]>::to_vec) {
        Ok(bytes) if !bytes.is_empty() => {
            let len = bytes.len();
            state.input.begin_with(bytes);
            (Some(len), if len < ROOM_BYTES { Inflow::Small } else { Inflow::Unannounced })
        }
        Err(error) if error.kind() == ErrorKind::WouldBlock => (None, Inflow::Small),
        _ => (None, Inflow::Unannounced),
    }
}

/// Posts the replies, which must be free to go.
#[inline]
pub fn post_write(stream: &impl Stream, state: &State) -> Option<Slip> {
    let (socket, bytes) = (stream.plain_socket()?, state.output.unwritten_in_one_piece()?);
    let is_due = batch::is_open()
        && (1..=ROOM_BYTES).contains(&bytes.len())
        && !state.client.is(ClientFlags::KILLED);
    is_due.then(|| batch::post_write(socket, bytes))
}

/// Gives the number of bytes. What is left, and any error, is for the next write.
#[inline]
pub fn finish_write(slip: Slip, state: &mut State) -> usize {
    let len = slip.redeem(<[u8]>::len).unwrap_or(0);
    state.output.skip_written(len);
    len
}

/// What every read outside the batch goes through, so that it finds what a batched one has left.
pub struct Source<'a, S> {
    pub stream: &'a mut S,
    pub inflow: &'a mut Inflow,
}

impl<S: Stream> AsyncRead for Source<'_, S> {
    #[inline]
    fn poll_read(
        self: Pin<&mut Self>,
        task: &mut Context,
        room: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let (Self { stream, inflow }, before) = (self.get_mut(), room.filled().len());
        if let (Inflow::Unannounced, Some(socket)) = (**inflow, stream.plain_socket()) {
            match (&*SockRef::from(&socket)).read(room.initialize_unfilled()) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                read => return Poll::Ready(read.map(|len| room.advance(len))),
            }
        }
        let read = Pin::new(&mut **stream).poll_read(task, room);
        let is_small = match read {
            Poll::Ready(_) => room.filled().len() - before < ROOM_BYTES,
            Poll::Pending => **inflow == Inflow::Small,
        };
        **inflow = if is_small { Inflow::Small } else { Inflow::Large };
        read
    }
}
