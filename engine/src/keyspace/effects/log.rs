//! The one stream that all workers commit to, and its readers.
//!
//! A commit takes one short lock, which gives it its byte offset at once. Readers are woken once
//! for a batch of commands, with no shard held. The log is written only while someone wants it.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Poll, Waker};

use crossbeam::utils::CachePadded;
use ebbcache_protocol::encode_request;
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::pending::Pending;
use super::stream::{Cursor, Lost, Position, Stream};
use crate::keyspace::Held;

pub struct Log {
    /// Read by every write, so it lies apart from what commits change.
    is_recording: CachePadded<AtomicBool>,
    has_sleepers: AtomicBool,
    stream: Mutex<Stream>,
}

impl Log {
    pub(in crate::keyspace) fn new(held: Held) -> Arc<Self> {
        let (is_recording, has_sleepers) = Default::default();
        Arc::new(Self { is_recording, has_sleepers, stream: Mutex::new(Stream::new(held)) })
    }

    /// Whether this server's own changes are recorded. Commands that were running when that
    /// began may be recorded in part, so a first reader starts from a cut.
    #[inline(always)]
    pub fn is_recording(&self) -> bool {
        self.is_recording.load(Relaxed)
    }

    fn reconfigure<R>(&self, change: impl FnOnce(&mut Stream) -> R) -> R {
        let mut stream = self.stream.lock();
        let outcome = change(&mut stream);
        self.is_recording.store(stream.is_wanted() && !stream.is_relay, Relaxed);
        stream.trim();
        outcome
    }

    /// Keeps about so many of the latest bytes for readers that come back. With `None` and no
    /// reader, changes go unrecorded.
    pub fn keep_backlog(&self, bytes: Option<usize>) {
        self.reconfigure(|stream| stream.backlog = bytes);
    }

    /// Makes it a copy of a primary's log, which only `relay` adds to, or this server's own again.
    pub fn set_relay(&self, is_relay: bool) {
        self.reconfigure(|stream| {
            // A server that joins at this offset may not know which database was selected.
            if std::mem::replace(&mut stream.is_relay, is_relay) && !is_relay {
                stream.end.database = None;
            }
        });
    }

    /// Forgets every byte and goes on from `position`. The readers are lost.
    pub fn restart_at(&self, position: Position) {
        self.reconfigure(|stream| stream.restart_at(position));
        self.wake_readers();
    }

    pub fn end(&self) -> Position {
        self.stream.lock().end
    }

    /// The offset of the oldest byte that is kept.
    pub fn start(&self) -> u64 {
        self.stream.lock().start()
    }

    pub fn held_bytes(&self) -> usize {
        self.stream.lock().held.bytes()
    }

    pub fn is_relay(&self) -> bool {
        self.stream.lock().is_relay
    }

    /// Up to where a reader that is not lost has put it on a disk.
    pub fn synced(&self) -> Option<u64> {
        let stream = self.stream.lock();
        stream.cursors.iter().filter_map(|(_, cursor)| cursor.offset.ok().and(cursor.synced)).max()
    }

    pub fn is_synced_to(&self, offset: u64) -> bool {
        self.synced().is_some_and(|synced| synced >= offset)
    }

    /// For a cut, or a file that goes on from here. What this server records after it stands on its own.
    pub fn mark(&self) -> Position {
        let mut stream = self.stream.lock();
        if !stream.is_relay {
            stream.end.database = None;
        }
        stream.end
    }

    /// Gives the offset after the effects. If `is_atomic`, several become a transaction.
    #[inline]
    pub(in crate::keyspace) fn commit(&self, pending: &mut Pending, is_atomic: bool) -> u64 {
        let mut stream = self.stream.lock();
        if self.is_recording() {
            stream.commit(pending, is_atomic);
        }
        stream.end.offset
    }

    /// Adds a command that concerns no key, such as `PING`, and gives the offset after it.
    pub fn announce(&self, words: &[impl AsRef<[u8]>]) -> u64 {
        let mut bytes = Vec::new();
        encode_request(&mut bytes, words);
        let mut stream = self.stream.lock();
        if self.is_recording() {
            stream.append(&bytes);
        }
        let offset = stream.end.offset;
        drop(stream);
        self.wake_readers();
        offset
    }

    /// Adds whole commands of the primary, which leave `database` selected. Call it while the
    /// shards that they changed are held, and `wake_readers` afterwards.
    #[inline]
    pub fn relay(&self, bytes: &[u8], database: usize) {
        let mut stream = self.stream.lock();
        stream.end.database = Some(database);
        if stream.is_wanted() {
            stream.append(bytes);
        } else {
            stream.end.offset += bytes.len() as u64;
        }
    }

    #[inline]
    pub fn wake_readers(&self) {
        if self.has_sleepers.load(Relaxed) {
            let mut stream = self.stream.lock();
            self.has_sleepers.store(false, Relaxed);
            let wakers: SmallVec<[Waker; 4]> =
                stream.cursors.iter_mut().filter_map(|(_, cursor)| cursor.waker.take()).collect();
            drop(stream);
            wakers.into_iter().for_each(Waker::wake);
        }
    }

    /// A reader from the end on, which is lost once it is over `lag_max` bytes behind.
    pub fn reader(self: &Arc<Self>, lag_max: u64) -> Reader {
        self.reconfigure(|stream| self.add_reader(stream, stream.end.offset, lag_max))
    }

    /// As `reader`, from `offset` on, if the bytes from there are still kept.
    pub fn reader_at(self: &Arc<Self>, offset: u64, lag_max: u64) -> Option<Reader> {
        self.reconfigure(|stream| {
            let is_kept =
                stream.is_wanted() && (stream.start()..=stream.end.offset).contains(&offset);
            is_kept.then(|| self.add_reader(stream, offset, lag_max))
        })
    }

    fn add_reader(self: &Arc<Self>, stream: &mut Stream, offset: u64, lag_max: u64) -> Reader {
        let cursor = stream.cursors.insert(Cursor::new(offset, lag_max));
        Reader { log: Arc::clone(self), cursor, offset, lent: None, copied: Vec::new() }
    }
}

/// Keeps the log recording, and keeps the bytes that it has not read.
pub struct Reader {
    log: Arc<Log>,
    cursor: usize,
    offset: u64,
    lent: Option<Arc<Vec<u8>>>,
    copied: Vec<u8>,
}

impl Reader {
    /// The offset after what has been read.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Passes over all before `offset`, which must have been committed: that of a cut, say.
    pub fn skip_to(&mut self, offset: u64) {
        self.offset = self.offset.max(offset);
    }

    /// The next bytes; none if it has caught up. They may end in the middle of a command.
    pub fn read(&mut self) -> Result<&[u8], Lost> {
        self.read_to(u64::MAX)
    }

    /// As `read`, but it has caught up at `end`.
    pub fn read_to(&mut self, end: u64) -> Result<&[u8], Lost> {
        self.lent = None;
        let mut stream = self.log.stream.lock();
        stream.cursors[self.cursor].offset?;
        let bytes = match stream.chunk_at(self.offset) {
            Some(chunk) => {
                let skipped = (self.offset - chunk.start) as usize;
                &self.lent.insert(Arc::clone(&chunk.bytes))[skipped..]
            }
            None => {
                self.copied.clear();
                self.copied.extend(&stream.tail[(self.offset - stream.tail_start()) as usize..]);
                &self.copied[..]
            }
        };
        let bytes = &bytes[..end.saturating_sub(self.offset).min(bytes.len() as u64) as usize];
        self.offset += bytes.len() as u64;
        stream.cursors[self.cursor].offset = Ok(self.offset);
        stream.trim();
        Ok(bytes)
    }

    /// Says that a disk has all before `offset`. False if that has been said before.
    pub fn report_synced(&mut self, offset: u64) -> bool {
        self.log.stream.lock().cursors[self.cursor].synced.replace(offset) != Some(offset)
    }

    /// Ready when `read` would give bytes or fail.
    pub fn poll_ready(&self, waker: &Waker) -> Poll<()> {
        let mut stream = self.log.stream.lock();
        if stream.end.offset > self.offset || stream.cursors[self.cursor].offset.is_err() {
            return Poll::Ready(());
        }
        stream.cursors[self.cursor].waker = Some(waker.clone());
        self.log.has_sleepers.store(true, Relaxed);
        Poll::Pending
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.log.reconfigure(|stream| stream.cursors.remove(self.cursor));
    }
}
