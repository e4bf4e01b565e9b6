//! A connection on the TLS port: the handshake, and then a stream like any other.

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::os::fd::AsFd;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use super::linger::LINGER;
use super::stream::Stream;
use crate::client::{Client, ClientFlags};
use crate::server::Server;

/// Encrypted replies that may wait for the socket.
const HELD_BACK_BYTES: usize = 64 << 10;

pub async fn serve(socket: TcpStream, client: Arc<Client>) {
    let dismissed = poll_fn(|task| {
        client.mailbox.attach(task.waker());
        // A ring that is left unanswered would keep the next from waking this task.
        client.mailbox.answer();
        let is_dismissed = client.is(ClientFlags::KILLED | ClientFlags::DRAINING);
        if is_dismissed { Poll::Ready(()) } else { Poll::Pending }
    });
    let outcome = tokio::select! {
        outcome = Box::pin(handshake(client.server, socket)) => outcome,
        () = dismissed => Err(io::ErrorKind::ConnectionAborted.into()),
    };
    match outcome {
        Ok(stream) => {
            // For mail that came during the handshake.
            client.mailbox.ring();
            super::converse(stream, super::new_state(client, HELD_BACK_BYTES)).await;
        }
        Err(error) => {
            tracing::debug!(client = client.id, "TLS handshake failed: {error}");
            super::abandon(&client);
        }
    }
}

/// Tells a client why it is turned away, which takes a handshake.
pub async fn refuse(server: &Server, socket: TcpStream, refusal: &str) {
    let Ok(mut stream) = handshake(server, socket).await else { return };
    let part = async {
        stream.write_all(refusal.as_bytes()).await?;
        stream.shutdown().await?;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    };
    _ = timeout(LINGER, part).await;
}

async fn handshake(server: &Server, socket: TcpStream) -> io::Result<Encrypted> {
    let (config, patience) = {
        let tls = &server.settings().tls;
        let loaded = tls.loaded.clone().expect("there is a TLS port");
        (loaded.config, Duration::from_secs(tls.handshake_timeout_seconds.into()))
    };
    let mut stream = timeout(patience, TlsAcceptor::from(config).accept(socket)).await??;
    stream.get_mut().1.set_buffer_limit(Some(HELD_BACK_BYTES));
    Ok(Encrypted(Box::new(stream)))
}

/// Ends as a plain socket does: by either side simply closing it.
struct Encrypted(Box<TlsStream<TcpStream>>);

impl Stream for Encrypted {
    fn watch_here(mut self) -> io::Result<Self> {
        // The socket cannot be taken out of its stream without another in its place. If no
        // descriptor is left for that, the old event loop goes on waking the connection.
        let socket = self.0.get_mut().0;
        if let Ok(copy) = socket.as_fd().try_clone_to_owned() {
            *socket = std::mem::replace(socket, TcpStream::from_std(copy.into())?).watch_here()?;
        }
        Ok(self)
    }
}

impl AsyncRead for Encrypted {
    fn poll_read(
        mut self: Pin<&mut Self>,
        task: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        match Pin::new(&mut self.0).poll_read(task, buffer) {
            // Many clients send no `close_notify`. A request that was cut short never runs anyway.
            Poll::Ready(Err(error)) if error.kind() == io::ErrorKind::UnexpectedEof => {
                Poll::Ready(Ok(()))
            }
            outcome => outcome,
        }
    }
}

impl AsyncWrite for Encrypted {
    fn poll_write(
        mut self: Pin<&mut Self>,
        task: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(task, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        task: &mut Context,
        pieces: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write_vectored(task, pieces)
    }

    fn poll_flush(mut self: Pin<&mut Self>, task: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(task)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, task: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(task)
    }
}

impl Drop for Encrypted {
    /// Sends `close_notify` if the socket has room for it.
    fn drop(&mut self) {
        _ = Pin::new(self).poll_shutdown(&mut Context::from_waker(Waker::noop()));
    }
}
