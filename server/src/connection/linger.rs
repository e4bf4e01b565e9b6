//! Closing a socket with unread input resets it, which can destroy replies still on their way.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, ReadBuf};
use tokio::time::timeout;

use super::batched::Source;
use super::stream::Stream;

/// How long a closing connection discards input, so that its last replies are not reset away.
pub const LINGER: Duration = Duration::from_secs(1);

/// A client that was `dismissed` may be in the middle of a request, and reads only after it.
pub async fn linger(mut source: Source<'_, impl Stream>, dismissed: bool) {
    let has_unread = matches!(timeout(Duration::ZERO, source.read_u8()).await, Ok(Ok(_)));
    if (has_unread || dismissed)
        && matches!(timeout(LINGER, source.stream.shutdown()).await, Ok(Ok(())))
    {
        _ = timeout(LINGER, poll_fn(|task| discard_input(&mut source, task))).await;
    }
}

/// Until its end. It keeps no buffer, since thousands of connections may be closing at once.
fn discard_input(source: &mut Source<impl Stream>, task: &mut Context) -> Poll<io::Result<()>> {
    let mut room = [0; 8 << 10];
    loop {
        let mut room = ReadBuf::new(&mut room);
        ready!(Pin::new(&mut *source).poll_read(task, &mut room))?;
        if room.filled().is_empty() {
            return Poll::Ready(Ok(()));
        }
    }
}
