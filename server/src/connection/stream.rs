//! What a connection needs of its socket: to read, to write, and to take it to another worker.

use std::io;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream};

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send + Sized + 'static {
    /// Has this thread's event loop watch the socket, in place of the one that did.
    fn watch_here(self) -> io::Result<Self>;
}

impl Stream for TcpStream {
    fn watch_here(self) -> io::Result<Self> {
        Self::from_std(self.into_std()?)
    }
}

impl Stream for UnixStream {
    fn watch_here(self) -> io::Result<Self> {
        Self::from_std(self.into_std()?)
    }
}
