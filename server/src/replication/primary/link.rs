//! A connection after `SYNC` or `PSYNC`. It runs no more commands: it is sent a copy if it needs one
//! and then the stream, and all that it may say is how far it has come.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::{Duration, Instant};

use ebbcache_engine::snapshot::FieldTtls;
use ebbcache_protocol::number::parse_i64;
use ebbcache_protocol::{Limits, Parsed, RequestParser};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::task::spawn_blocking;

use super::Primary;
use super::feed::{PIECE_BYTES, Piece};
use super::follower::{Follower, Stage};
use super::transfer::{Sender, read_piece};
use crate::client::{Client, ClientFlags};

/// An acknowledgement takes under a hundred.
const REQUEST_BYTES_MAX: usize = 4 << 10;
const SPILL_PATIENCE: Duration = Duration::from_millis(1);

pub async fn serve(stream: impl AsyncRead + AsyncWrite + Unpin, client: &Client) -> io::Result<()> {
    let primary = &*client.server.replication.primary;
    client.set(ClientFlags::CLOSING, false);
    let (input, output) = tokio::io::split(stream);
    let mut out = Sender { stream: output, client };
    let serving = async {
        let Some(follower) = primary.find(client) else {
            return primary.copies.send_backup(&mut out).await;
        };
        let link = Link { primary, follower: &follower };
        let ending = tokio::select! {
            ending = link.send(&mut out) => ending,
            ending = link.listen(input) => ending,
        };
        ending.inspect_err(|error| follower.close(error))
    };
    tokio::select! {
        biased;
        () = killed(client) => Err(ErrorKind::ConnectionAborted.into()),
        ending = serving => ending,
    }
}

/// The client's mailbox wakes its task.
fn killed(client: &Client) -> impl Future<Output = ()> {
    poll_fn(|_| {
        client.mailbox.answer();
        if client.is(ClientFlags::KILLED) { Poll::Ready(()) } else { Poll::Pending }
    })
}

struct Link<'a> {
    primary: &'a Primary,
    follower: &'a Follower,
}

impl Link<'_> {
    async fn send(&self, out: &mut Sender<'_, impl AsyncWrite + Unpin>) -> io::Result<()> {
        let stage = self.follower.progress().stage;
        if stage == Stage::AwaitingCopy {
            self.send_copy(out).await?;
        }
        let mut buffer = Vec::new();
        loop {
            self.next_piece(&mut buffer).await?;
            out.send(&buffer).await?;
            self.follower.progress().sent += buffer.len() as u64;
            buffer.clear();
            buffer.shrink_to(2 * PIECE_BYTES as usize);
            // The worker's other clients get their turn, and what they write goes out together.
            tokio::task::yield_now().await;
        }
    }

    async fn send_copy(&self, out: &mut Sender<'_, impl AsyncWrite + Unpin>) -> io::Result<()> {
        let Self { primary, follower } = self;
        let is_valkey = follower.client.handshake.lock().as_ref().is_some_and(|it| it.is_valkey());
        let form = if is_valkey { FieldTtls::Valkey } else { FieldTtls::Redis };
        let start = follower.progress().sent;
        let copy = out.keep_alive(primary.copies.since(start, form, &follower.client)).await??;
        let id = copy.id.as_ref().ok_or_else(|| io::Error::other("the history has changed"))?;
        let offset = copy.position.offset;
        loop {
            match follower.feed.try_lock().map(|mut feed| feed.skip_to(offset)) {
                Some(()) => break,
                None => tokio::time::sleep(SPILL_PATIENCE).await,
            }
        }
        follower.progress().sent = offset;
        follower.progress().stage = Stage::ReceivingCopy;
        if follower.acknowledges {
            out.send(format!("+FULLRESYNC {id} {offset}\r\n").as_bytes()).await?;
        }
        out.send_file(copy).await?;
        let mut progress = follower.progress();
        (progress.stage, progress.heard) = (Stage::Online, Instant::now());
        Ok(())
    }

    /// Waits until there is something to put in `buffer`. The feed is locked while it is written
    /// to the disk, for which a worker must not wait.
    async fn next_piece(&self, buffer: &mut Vec<u8>) -> io::Result<()> {
        let Self { primary, follower } = self;
        while buffer.is_empty() {
            let end = primary.log().end().offset;
            let piece = follower.feed.try_lock().filter(|_| !follower.is_closed());
            match piece.map(|mut feed| feed.take(end, buffer)).transpose()? {
                Some(Piece::InFile(file, range)) => {
                    *buffer = spawn_blocking(move || read_piece(&file, range)).await??;
                }
                Some(Piece::InBuffer) if buffer.is_empty() => {
                    poll_fn(|task| match follower.feed.try_lock() {
                        Some(feed) => feed.poll_ready(task.waker()),
                        None => Poll::Ready(()),
                    })
                    .await;
                }
                Some(Piece::InBuffer) => {}
                Some(Piece::BeingSpilled) | None => {
                    primary.wake_tender();
                    tokio::time::sleep(SPILL_PATIENCE).await;
                }
            }
        }
        Ok(())
    }

    async fn listen(&self, mut stream: impl AsyncRead + Unpin) -> io::Result<()> {
        let (client, mut input) = (&self.follower.client, Vec::with_capacity(REQUEST_BYTES_MAX));
        loop {
            let len = stream.read_buf(&mut input).await? as u64;
            if len == 0 {
                return Err(io::Error::other("it has closed the connection"));
            }
            // While it loads its copy, it sends empty lines.
            self.follower.progress().heard = Instant::now();
            client.activity.bytes_in.add(len);
            client.activity.last_ms.store(client.server.engine.keyspace.clock().now_ms(), Relaxed);
            client.server.workers[client.worker()].bytes_in.add(len);
            let used = self.take_requests(&input)?;
            input.drain(..used);
            if input.len() >= REQUEST_BYTES_MAX {
                return Err(io::Error::other("it has sent too long a request"));
            }
        }
    }

    /// Gives the number of bytes in whole requests. All but acknowledgements are passed over.
    fn take_requests(&self, input: &[u8]) -> io::Result<usize> {
        let mut used = 0;
        loop {
            let mut words = Vec::new();
            match RequestParser::default().parse(&input[used..], &Limits::default(), &mut words) {
                Ok(Parsed::Complete { consumed } | Parsed::Inline { consumed, .. }) => {
                    used += consumed
                }
                Ok(Parsed::Incomplete { .. }) => return Ok(used),
                Err(error) => return Err(io::Error::other(error.to_string())),
            }
            if let [command, option, offset, ref more @ ..] = words[..]
                && command.eq_ignore_ascii_case(b"replconf")
                && option.eq_ignore_ascii_case(b"ack")
                && let Some(offset) = self.parse_offset(offset)
                && self.follower.progress().stage == Stage::Online
            {
                let synced = match more {
                    [name, synced, ..] if name.eq_ignore_ascii_case(b"fack") => {
                        self.parse_offset(synced)
                    }
                    _ => None,
                };
                self.primary.note_ack(self.follower, offset, synced);
            }
        }
    }

    fn parse_offset(&self, word: &[u8]) -> Option<u64> {
        Some(u64::try_from(parse_i64(word)?).ok()?.min(self.primary.log().end().offset))
    }
}
