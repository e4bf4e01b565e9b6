//! A connection that this program makes to a server, with or without TLS.
//!
//! Nothing here has a time limit: each user wraps the calls in its own.

use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::sync::Arc;

use ebbcache_protocol::Frame;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::client::Endpoints;

/// The least room that a read of a reply is given.
const READ_BYTES: usize = 4 << 10;
/// A longer word is sent from where it is, since one message may go to many nodes at once.
const COPIED_BYTES_MAX: usize = 64 << 10;

trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send> Stream for S {}

pub struct Outgoing {
    stream: Box<dyn Stream>,
    pub endpoints: Endpoints,
    pub fd: i32,
    /// What has been read beyond the last reply.
    unread: Vec<u8>,
}

impl Outgoing {
    pub async fn connect(
        host: &str,
        port: u16,
        tls: Option<Arc<ClientConfig>>,
    ) -> io::Result<Self> {
        let socket = TcpStream::connect((host, port)).await?;
        socket.set_nodelay(true)?;
        let (peer, local, fd) = (socket.peer_addr()?, socket.local_addr()?, socket.as_raw_fd());
        let stream: Box<dyn Stream> = match tls {
            Some(config) => {
                let name = ServerName::try_from(host.to_owned()).unwrap_or(peer.ip().into());
                Box::new(TlsConnector::from(config).connect(name, socket).await?)
            }
            None => Box::new(socket),
        };
        Ok(Self { stream, endpoints: Endpoints::Tcp { peer, local }, fd, unread: Vec::new() })
    }

    pub async fn send(&mut self, words: &[impl AsRef<[u8]>]) -> io::Result<()> {
        let mut bytes = format!("*{}\r\n", words.len()).into_bytes();
        for word in words.iter().map(AsRef::as_ref) {
            write!(bytes, "${}\r\n", word.len())?;
            if word.len() > COPIED_BYTES_MAX {
                self.stream.write_all(&std::mem::take(&mut bytes)).await?;
                self.stream.write_all(word).await?;
            } else {
                bytes.extend_from_slice(word);
            }
            bytes.extend_from_slice(b"\r\n");
        }
        self.send_raw(&bytes).await
    }

    pub async fn send_raw(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.stream.write_all(bytes).await?;
        self.stream.flush().await
    }

    /// For those who parse the bytes themselves. Adds to `buffer`, and gives 0 at the end.
    pub async fn read_into(&mut self, buffer: &mut Vec<u8>) -> io::Result<usize> {
        self.stream.read_buf(buffer).await
    }

    /// What has come of the next reply.
    pub fn unread_bytes(&self) -> usize {
        self.unread.len()
    }

    /// The next reply, unless it is longer than `bytes_max`. Cancelling it loses nothing.
    pub async fn read_reply(&mut self, bytes_max: usize) -> io::Result<Frame> {
        let invalid = |cause| io::Error::new(io::ErrorKind::InvalidData, cause);
        loop {
            let parsed = Frame::parse(&self.unread).map_err(|it| invalid(it.to_string()))?;
            if let Some((reply, len)) = parsed {
                self.unread.drain(..len);
                self.unread.shrink_to(READ_BYTES.max(self.unread.len()));
                return Ok(reply);
            }
            if self.unread.len() > bytes_max {
                return Err(invalid(format!("a reply is longer than {bytes_max} bytes")));
            }
            self.unread.reserve(READ_BYTES);
            if self.stream.read_buf(&mut self.unread).await? == 0 {
                let cause = "the other side closed the connection";
                return Err(io::Error::new(io::ErrorKind::UnexpectedEof, cause));
            }
        }
    }

    pub async fn call(
        &mut self,
        words: &[impl AsRef<[u8]>],
        bytes_max: usize,
    ) -> io::Result<Frame> {
        self.send(words).await?;
        self.read_reply(bytes_max).await
    }
}
