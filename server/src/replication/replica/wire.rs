//! The connection to the primary, and why it may end.

use std::future::poll_fn;
use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::{Duration, Instant};

use tokio::time::timeout;

use crate::client::{Client, ClientFlags, Endpoints};
use crate::outgoing::Outgoing;
use crate::replication::settings::Address;
use crate::server::Server;

/// The room that a read is given.
pub const READ_BYTES: usize = 256 << 10;
const LINE_BYTES_MAX: usize = 4 << 10;
const CAUSE_BYTES_MAX: usize = 300;

#[derive(Debug)]
pub enum Fault {
    /// The link is made again.
    Broken(String),
    /// Likewise. The primary answered with this error.
    Refused(String),
    /// Making it again would not help, and the keys may no longer be the primary's.
    Fatal(String),
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Broken(error.to_string())
    }
}

/// The primary's bytes, made fit for a log, a reply and `INFO`.
pub fn printable(bytes: &[u8]) -> String {
    // The error for an unknown command goes on to quote its arguments, such as a password.
    let end = memchr::memmem::find(bytes, b", with args").unwrap_or(bytes.len());
    let shown = bytes[..end].iter().take(CAUSE_BYTES_MAX);
    shown.map(|&byte| if matches!(byte, b' '..=b'~') { byte.into() } else { '?' }).collect()
}

/// Gives up `work` once the link is closed by `CLIENT KILL`, or for a stop.
pub async fn until_dismissed<T>(
    client: &Client,
    work: impl Future<Output = Result<T, Fault>>,
) -> Result<T, Fault> {
    let dismissed = poll_fn(|task| {
        client.mailbox.attach(task.waker());
        client.mailbox.answer();
        let is_dismissed = client.is(ClientFlags::KILLED | ClientFlags::DRAINING);
        if is_dismissed { Poll::Ready(()) } else { Poll::Pending }
    });
    tokio::select! {
        outcome = work => outcome,
        () = dismissed => Err(Fault::Broken("the connection was closed here".into())),
    }
}

pub struct Wire {
    server: &'static Server,
    connection: Outgoing,
    pub endpoints: Endpoints,
    pub fd: i32,
    /// What has been read and not yet taken.
    pub unread: Vec<u8>,
    last_heard: Instant,
}

fn patience(server: &Server) -> Duration {
    Duration::from_secs(server.settings().replication.timeout_seconds.into())
}

async fn within<T>(patience: Duration, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let silent = |_| io::Error::new(io::ErrorKind::TimedOut, "no answer within repl-timeout");
    timeout(patience, work).await.map_err(silent)?
}

impl Wire {
    pub async fn connect(server: &'static Server, primary: &Address) -> io::Result<Self> {
        let settings = server.settings();
        let tls = settings.replication.uses_tls.then(|| settings.tls_for_primary());
        let tls = tls.transpose().map_err(io::Error::other)?;
        let connecting = Outgoing::connect(&primary.host, primary.port, tls);
        let connection = within(patience(server), connecting).await?;
        let (endpoints, fd, last_heard) = (connection.endpoints, connection.fd, Instant::now());
        Ok(Self { server, connection, endpoints, fd, unread: Vec::new(), last_heard })
    }

    pub async fn send(&mut self, words: &[impl AsRef<[u8]>]) -> io::Result<()> {
        within(patience(self.server), self.connection.send(words)).await
    }

    pub async fn send_raw(&mut self, bytes: &[u8]) -> io::Result<()> {
        within(patience(self.server), self.connection.send_raw(bytes)).await
    }

    /// Adds to `buffer`, which has room. Cancelling it loses nothing.
    pub async fn read_into(&mut self, buffer: &mut Vec<u8>) -> io::Result<()> {
        let left = patience(self.server).saturating_sub(self.last_heard.elapsed());
        let len = within(left, self.connection.read_into(buffer)).await?;
        if len == 0 {
            return Err(io::Error::other("the primary closed the connection"));
        }
        self.last_heard = Instant::now();
        let following = &self.server.replication.following;
        following.bytes_in.fetch_add(len as u64, Relaxed);
        following.note(|status| status.last_heard = Some(self.last_heard));
        Ok(())
    }

    /// The primary's silence counts from now, since this side has been too busy to listen.
    pub fn listen_again(&mut self) {
        self.last_heard = Instant::now();
    }

    /// Adds to `unread`.
    pub async fn read(&mut self) -> io::Result<()> {
        let mut unread = std::mem::take(&mut self.unread);
        unread.reserve(READ_BYTES);
        let outcome = self.read_into(&mut unread).await;
        self.unread = unread;
        outcome
    }

    /// The next line that is not empty, since a busy primary sends empty ones to say that it lives.
    pub async fn read_line(&mut self) -> io::Result<Vec<u8>> {
        loop {
            let start = self.unread.len() - self.unread.trim_ascii_start().len();
            self.unread.drain(..start);
            if let Some(end) = memchr::memchr(b'\n', &self.unread) {
                let line: Vec<_> = self.unread.drain(..=end).collect();
                return Ok(line.trim_ascii_end().into());
            }
            if self.unread.len() > LINE_BYTES_MAX {
                return Err(io::Error::other("the primary sent a line that does not end"));
            }
            self.read().await?;
        }
    }
}
