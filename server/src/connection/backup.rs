//! Sends a snapshot to a client that asked with `SYNC`, from a file and a piece at a time.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use crate::client::{Client, ClientFlags};

const PIECE_BYTES: u64 = 256 << 10;
/// How long a client may take to read one piece.
const PATIENCE: Duration = Duration::from_secs(60);
const KEEPALIVE_PERIOD: Duration = Duration::from_secs(1);

/// Each backup takes the disk space of a snapshot until it is sent, so there is one at a time.
static TURN: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

pub async fn send(stream: &mut (impl AsyncWrite + Unpin), client: &Client) -> io::Result<()> {
    let _turn = keep_alive(stream, client, TURN.lock()).await?;
    let server = client.server;
    let taking = spawn_blocking(|| server.snapshots.take_backup());
    let file = match keep_alive(stream, client, taking).await?? {
        Ok(file) => Arc::new(file),
        Err(error) => {
            tracing::error!("cannot take a backup: {error}");
            return write(stream, client, b"-ERR the backup failed; see the log\r\n").await;
        }
    };
    let len = file.metadata()?.len();
    write(stream, client, format!("${len}\r\n").as_bytes()).await?;
    for start in (0..len).step_by(PIECE_BYTES as usize) {
        let file = Arc::clone(&file);
        let piece = spawn_blocking(move || read(&file, start, PIECE_BYTES.min(len - start)));
        write(stream, client, &piece.await??).await?;
    }
    tracing::info!("sent a backup of {len} bytes to {}", client.address());
    Ok(())
}

fn read(file: &File, start: u64, len: u64) -> io::Result<Vec<u8>> {
    let mut piece = vec![0; len as usize];
    file.read_exact_at(&mut piece, start).map(|()| piece)
}

/// Sends empty lines, as Redis does, until `work` is done.
async fn keep_alive<R>(
    stream: &mut (impl AsyncWrite + Unpin),
    client: &Client,
    work: impl Future<Output = R>,
) -> io::Result<R> {
    let mut work = std::pin::pin!(work);
    loop {
        match timeout(KEEPALIVE_PERIOD, &mut work).await {
            Ok(result) => return Ok(result),
            Err(_) => write(stream, client, b"\n").await?,
        }
    }
}

async fn write(
    stream: &mut (impl AsyncWrite + Unpin),
    client: &Client,
    bytes: &[u8],
) -> io::Result<()> {
    if client.is(ClientFlags::KILLED) {
        return Err(io::ErrorKind::ConnectionAborted.into());
    }
    // It sends nothing meanwhile, but is not idle.
    let now_ms = client.server.engine.keyspace.clock().now_ms();
    client.activity.last_ms.store(now_ms, Relaxed);
    client.server.workers[client.worker].bytes_out.add(bytes.len() as u64);
    let sending = async {
        stream.write_all(bytes).await?;
        stream.flush().await
    };
    timeout(PATIENCE, sending).await?
}
