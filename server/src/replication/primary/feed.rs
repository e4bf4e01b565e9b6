//! The part of the stream that one replica has yet to be sent.
//!
//! ```text
//! sent | spilled to files without a name | still in the log's memory
//! ```
//!
//! A replica that is being copied to, or that has stalled, may be gigabytes behind. So whenever much
//! of that is in memory, the primary's own thread moves it to the disk, and no worker waits for that.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::task::{Poll, Waker};

use ebbcache_engine::keyspace::{Lost, Reader};

/// The most that is written to a socket, or read from a file, at a time.
pub const PIECE_BYTES: u64 = 256 << 10;
/// A file is closed once it has been sent, so a replica that stays behind does not fill the disk.
const SEGMENT_BYTES_MIN: u64 = 16 << 20;

struct Segment {
    file: Arc<File>,
    /// Of the stream.
    offsets: Range<u64>,
}

pub struct Feed {
    /// The offset of the next byte to send.
    next: u64,
    /// They end where the reader stands.
    segments: VecDeque<Segment>,
    reader: Reader,
    /// More than this waits for `spill`, so that a huge value is never copied in memory.
    in_memory_max: u64,
}

pub enum Piece {
    /// It has been added to the buffer, which stays empty if the replica has been sent everything.
    InBuffer,
    InFile(Arc<File>, Range<u64>),
    BeingSpilled,
}

fn lost(_: Lost) -> io::Error {
    io::Error::other("the changes that it needs next are no longer kept")
}

impl Feed {
    pub fn new(reader: Reader, in_memory_max: u64) -> Self {
        Self { next: reader.offset(), segments: VecDeque::new(), reader, in_memory_max }
    }

    pub fn next(&self) -> u64 {
        self.next
    }

    /// Passes over what a snapshot holds.
    pub fn skip_to(&mut self, offset: u64) {
        self.next = offset;
        self.segments.retain(|segment| segment.offsets.end > offset);
        self.reader.skip_to(offset);
    }

    /// `end` is the log's.
    pub fn take(&mut self, end: u64, buffer: &mut Vec<u8>) -> io::Result<Piece> {
        if let Some(Segment { file, offsets }) = self.segments.front() {
            let (from, to) = (self.next, offsets.end.min(self.next + PIECE_BYTES));
            let piece = Piece::InFile(Arc::clone(file), from - offsets.start..to - offsets.start);
            self.segments.pop_front_if(|segment| segment.offsets.end == to);
            self.next = to;
            return Ok(piece);
        }
        if self.is_due_to_spill(end) {
            return Ok(Piece::BeingSpilled);
        }
        // It reads at least once, to find out if it is lost.
        loop {
            buffer.extend_from_slice(self.reader.read().map_err(lost)?);
            self.next = self.reader.offset();
            if self.next >= end || buffer.len() as u64 >= PIECE_BYTES {
                return Ok(Piece::InBuffer);
            }
        }
    }

    pub fn poll_ready(&self, waker: &Waker) -> Poll<()> {
        if self.segments.is_empty() { self.reader.poll_ready(waker) } else { Poll::Ready(()) }
    }

    pub fn is_due_to_spill(&self, end: u64) -> bool {
        end.saturating_sub(self.reader.offset()) > self.in_memory_max
    }

    /// Moves the oldest chunk that is in memory to the disk. After an error the feed is of no use.
    pub fn spill(&mut self, new_file: impl FnOnce() -> io::Result<File>) -> io::Result<()> {
        let start = self.reader.offset();
        // Files grow with the lag, so that there are few.
        let full = SEGMENT_BYTES_MIN.max((start - self.next) / 4);
        if self.segments.back().is_none_or(|last| start - last.offsets.start >= full) {
            self.segments.push_back(Segment { file: Arc::new(new_file()?), offsets: start..start });
        }
        let Segment { file, offsets } = self.segments.back_mut().expect("there is one now");
        let bytes = self.reader.read().map_err(lost)?;
        offsets.end += bytes.len() as u64;
        file.write_all_at(bytes, start - offsets.start)
    }
}
