//! What a connection needs of its socket: to read, to write, and to take it to another worker.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};

use tokio::io::{AsyncRead, AsyncWrite, Interest};
use tokio::net::{TcpStream, UnixStream};

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send + Sized + 'static {
    /// Has this thread's event loop watch the socket, in place of the one that did.
    fn watch_here(self) -> io::Result<Self>;

    /// Its socket, if the bytes go to and from that as they are.
    fn plain_socket(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    /// Says whether the event loop has found that socket readable, and has it forget so.
    fn take_readiness(&self) -> bool {
        false
    }
}

macro_rules! plain_stream {
    ($socket:ty) => {
        impl Stream for $socket {
            fn watch_here(self) -> io::Result<Self> {
                Self::from_std(self.into_std()?)
            }

            #[inline]
            fn plain_socket(&self) -> Option<BorrowedFd<'_>> {
                Some(self.as_fd())
            }

            #[inline]
            fn take_readiness(&self) -> bool {
                let mut was_ready = false;
                _ = self.try_io::<()>(Interest::READABLE, || {
                    was_ready = true;
                    Err(ErrorKind::WouldBlock.into())
                });
                was_ready
            }
        }
    };
}

plain_stream!(TcpStream);
plain_stream!(UnixStream);
