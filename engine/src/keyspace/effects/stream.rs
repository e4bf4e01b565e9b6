//! The bytes of the log: those that a reader has yet to take, and the backlog.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::task::Waker;

use slab::Slab;

use super::pending::{Pending, encode_select};
use crate::keyspace::Held;

/// Effects at least this long become a chunk of their own, and are not copied under the lock.
const CHUNK_BYTES: usize = 64 << 10;
const MULTI: &[u8] = b"*1\r\n$5\r\nMULTI\r\n";
const EXEC: &[u8] = b"*1\r\n$4\r\nEXEC\r\n";

/// A point between two commits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position {
    /// The number of bytes before it.
    pub offset: u64,
    /// The database that the commands after it assume. `None` if they begin by selecting one.
    pub database: Option<usize>,
}

/// The reader fell further behind than it may, or the log has a gap or has started afresh.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lost;

pub struct Cursor {
    pub offset: Result<u64, Lost>,
    lag_max: u64,
    /// The longest chunk that it has yet to read. That is no lag, so one huge value cuts nobody off.
    excused: Range<u64>,
    pub waker: Option<Waker>,
    /// Up to where its reader has put the log on a disk.
    pub synced: Option<u64>,
}

impl Cursor {
    pub fn new(offset: u64, lag_max: u64) -> Self {
        Self { offset: Ok(offset), lag_max, excused: 0..0, waker: None, synced: None }
    }

    /// Loses it if it is too far behind the chunk that has just been sealed.
    fn judge_lag(&mut self, newest: Range<u64>) {
        let Ok(offset) = self.offset else { return };
        let unread = |chunk: &Range<u64>| chunk.end.saturating_sub(chunk.start.max(offset));
        if unread(&newest) > unread(&self.excused) {
            self.excused = newest.clone();
        }
        if newest.end.saturating_sub(offset) - unread(&self.excused) > self.lag_max {
            self.offset = Err(Lost);
        }
    }
}

pub struct Chunk {
    pub start: u64,
    pub bytes: Arc<Vec<u8>>,
}

impl Chunk {
    pub fn end(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }
}

pub struct Stream {
    pub end: Position,
    /// The newest bytes, which follow the last chunk.
    pub tail: Vec<u8>,
    chunks: VecDeque<Chunk>,
    pub cursors: Slab<Cursor>,
    /// How much is kept for readers that may come back. `None` if none is expected.
    pub backlog: Option<usize>,
    pub is_relay: bool,
    pub held: Held,
}

impl Stream {
    pub fn new(held: Held) -> Self {
        Self {
            end: Position::default(),
            tail: Vec::new(),
            chunks: VecDeque::new(),
            cursors: Slab::new(),
            backlog: None,
            is_relay: false,
            held,
        }
    }

    pub fn is_wanted(&self) -> bool {
        self.backlog.is_some() || !self.cursors.is_empty()
    }

    pub fn start(&self) -> u64 {
        self.chunks.front().map_or(self.tail_start(), |chunk| chunk.start)
    }

    pub fn tail_start(&self) -> u64 {
        self.end.offset - self.tail.len() as u64
    }

    /// The chunk that holds the byte at `offset`, unless the tail does.
    pub fn chunk_at(&self, offset: u64) -> Option<&Chunk> {
        self.chunks.get(self.chunks.partition_point(|chunk| chunk.end() <= offset))
    }

    #[inline]
    pub fn commit(&mut self, pending: &mut Pending, is_atomic: bool) {
        if pending.is_given_up {
            // No reader has reached the new offset, so none can come back without a snapshot.
            return self.restart_at(Position { offset: self.end.offset + 1, database: None });
        }
        if self.end.database.replace(pending.last_database) != Some(pending.first_database) {
            let mut select = Vec::new();
            encode_select(&mut select, pending.first_database);
            self.append(&select);
        }
        let is_transaction = is_atomic && pending.count > 1;
        if is_transaction {
            self.append(MULTI);
        }
        if pending.bytes.len() < CHUNK_BYTES {
            self.append(&pending.bytes);
        } else {
            self.append_chunk(std::mem::take(&mut pending.bytes));
        }
        if is_transaction {
            self.append(EXEC);
        }
    }

    #[inline]
    pub fn append(&mut self, mut bytes: &[u8]) {
        if bytes.len() > CHUNK_BYTES {
            return self.append_chunk(bytes.to_vec());
        }
        loop {
            let (fitting, rest) =
                bytes.split_at(bytes.len().min(self.tail.capacity() - self.tail.len()));
            self.tail.extend_from_slice(fitting);
            self.end.offset += fitting.len() as u64;
            if rest.is_empty() {
                return;
            }
            self.renew_tail();
            bytes = rest;
        }
    }

    #[cold]
    fn renew_tail(&mut self) {
        let (start, full) = (self.tail_start(), std::mem::take(&mut self.tail));
        self.held.add(CHUNK_BYTES.cast_signed() - full.capacity().cast_signed());
        self.tail.reserve_exact(CHUNK_BYTES);
        self.seal(start, full);
    }

    fn append_chunk(&mut self, bytes: Vec<u8>) {
        let (start, before) = (self.tail_start(), self.tail.clone());
        self.tail.clear();
        self.seal(start, before);
        let start = self.end.offset;
        self.end.offset += bytes.len() as u64;
        self.seal(start, bytes);
    }

    fn seal(&mut self, start: u64, bytes: Vec<u8>) {
        if bytes.is_empty() {
            return;
        }
        let newest = start..start + bytes.len() as u64;
        self.held.add(bytes.capacity().cast_signed());
        self.chunks.push_back(Chunk { start, bytes: Arc::new(bytes) });
        self.cursors.iter_mut().for_each(|(_, cursor)| cursor.judge_lag(newest.clone()));
        self.trim();
    }

    /// Drops the chunks that every reader has passed and that the backlog has no room for.
    pub fn trim(&mut self) {
        if !self.is_wanted() {
            return self.discard();
        }
        let read = self.cursors.iter().filter_map(|(_, cursor)| cursor.offset.ok()).min();
        let kept = self.backlog.map_or(0, |bytes| bytes.saturating_add(CHUNK_BYTES)) as u64;
        let is_spent = |chunk: &mut Chunk| {
            read.is_none_or(|read| chunk.end() <= read) && self.end.offset - chunk.start > kept
        };
        while let Some(chunk) = self.chunks.pop_front_if(is_spent) {
            self.held.add(-chunk.bytes.capacity().cast_signed());
        }
    }

    #[cold]
    pub fn restart_at(&mut self, position: Position) {
        self.discard();
        self.end = position;
        self.cursors.iter_mut().for_each(|(_, cursor)| cursor.offset = Err(Lost));
    }

    fn discard(&mut self) {
        (self.chunks, self.tail) = Default::default();
        self.held.set(0);
    }
}
