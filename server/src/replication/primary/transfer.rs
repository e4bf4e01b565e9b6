//! Sends a snapshot to a replica or to `redis-cli --rdb`, from a file and a piece at a time, so that
//! a slow reader holds up no writer.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use ebbcache_engine::snapshot::FieldTtls;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::feed::PIECE_BYTES;
use crate::client::Client;
use crate::snapshots::{Purpose, Taken};

const KEEPALIVE_PERIOD: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Copies {
    /// The latest one for replicas, while it is being sent. Held while the next is taken.
    latest: Mutex<Option<(FieldTtls, Weak<Taken>)>>,
    /// Each backup takes the disk space of a snapshot until it is sent, so there is one at a time.
    backup_turn: Mutex<()>,
}

async fn take(client: &Client, purpose: Purpose) -> io::Result<Arc<Taken>> {
    let server = client.server;
    spawn_blocking(|| server.snapshots.take_apart(purpose)).await?.map(Arc::new)
}

impl Copies {
    /// A snapshot from `offset` or later. Replicas that come at the same time share one.
    pub async fn since(
        &self,
        offset: u64,
        form: FieldTtls,
        client: &Client,
    ) -> io::Result<Arc<Taken>> {
        let mut latest = self.latest.lock().await;
        let history = client.server.replication.lineage.history();
        let shared = latest.as_ref().filter(|it| it.0 == form).and_then(|it| it.1.upgrade());
        let is_usable =
            |it: &Arc<Taken>| it.position.offset >= offset && it.id.as_ref() == Some(&history.id);
        if let Some(copy) = shared.filter(is_usable) {
            return Ok(copy);
        }
        let copy = take(client, Purpose::Replica(form)).await?;
        *latest = Some((form, Arc::downgrade(&copy)));
        Ok(copy)
    }

    pub async fn send_backup(
        &self,
        out: &mut Sender<'_, impl AsyncWrite + Unpin>,
    ) -> io::Result<()> {
        let _turn = out.keep_alive(self.backup_turn.lock()).await?;
        match out.keep_alive(take(out.client, Purpose::Backup)).await? {
            Ok(backup) => out.send_file(backup).await,
            Err(error) => {
                tracing::error!("cannot take a backup: {error}");
                out.send(b"-ERR the backup failed; see the log\r\n").await
            }
        }
    }
}

pub fn read_piece(file: &File, range: Range<u64>) -> io::Result<Vec<u8>> {
    let mut piece = vec![0; (range.end - range.start) as usize];
    file.read_exact_at(&mut piece, range.start).map(|()| piece)
}

/// The writing half of a connection that `SYNC` or `PSYNC` has taken over.
pub struct Sender<'a, S> {
    pub stream: S,
    pub client: &'a Client,
}

impl<S: AsyncWrite + Unpin> Sender<'_, S> {
    pub async fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        let (client, server, len) = (self.client, self.client.server, bytes.len() as u64);
        server.workers[client.worker()].bytes_out.add(len);
        client.activity.bytes_out.add(len);
        server.replication.primary.counts.bytes_out.fetch_add(len, Relaxed);
        self.stream.write_all(bytes).await?;
        self.stream.flush().await
    }

    /// For while the other side has no reason to speak, and so to show that it is alive.
    async fn send_in_time(&mut self, bytes: &[u8]) -> io::Result<()> {
        let seconds = self.client.server.settings().replication.timeout_seconds;
        timeout(Duration::from_secs(seconds.into()), self.send(bytes)).await?
    }

    /// Sends empty lines, as Redis does, until `work` is done.
    pub async fn keep_alive<R>(&mut self, work: impl Future<Output = R>) -> io::Result<R> {
        let mut work = std::pin::pin!(work);
        loop {
            match timeout(KEEPALIVE_PERIOD, &mut work).await {
                Ok(result) => return Ok(result),
                Err(_) => self.send_in_time(b"\n").await?,
            }
        }
    }

    pub async fn send_file(&mut self, copy: Arc<Taken>) -> io::Result<()> {
        let len = copy.file.metadata()?.len();
        self.send_in_time(format!("${len}\r\n").as_bytes()).await?;
        for start in (0..len).step_by(PIECE_BYTES as usize) {
            let (copy, range) = (Arc::clone(&copy), start..len.min(start + PIECE_BYTES));
            self.send_in_time(&spawn_blocking(move || read_piece(&copy.file, range)).await??)
                .await?;
        }
        // Closing a large file takes longer than a worker may pause.
        spawn_blocking(|| drop(copy));
        tracing::info!("sent a snapshot of {len} bytes to {}", self.client.address());
        Ok(())
    }
}
