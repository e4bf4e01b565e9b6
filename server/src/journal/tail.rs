//! An increment that is being appended to: one reader of the log of effects, and its file.
//!
//! A failed write loses nothing: its bytes stay here, and the next flush goes on from the very byte.
//! Room is reserved ahead of the file's end, so that a filling disk is usually noticed while the
//! writes that have been admitted still fit.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::sync::Arc;
use std::time::Instant;

use ebbcache_engine::keyspace::{Held, Keyspace, Lost, Position, Reader};
use ebbcache_protocol::encode_request;
use nix::errno::Errno;
use nix::fcntl::{FallocateFlags, fallocate};

use super::sieve::Sieve;

const PIECE_BYTES: usize = 64 << 10;
const WRITE_BYTES: usize = 192 << 10;
/// At least this much is reserved, and twice as much at a time.
const RESERVE_BYTES: u64 = 1 << 20;

pub enum Fault {
    /// The log has changes that the file can never have.
    Gap,
    Disk(io::Error),
}

/// How far a file had been written at some time.
pub struct Progress {
    pub file: Arc<File>,
    len: u64,
    offset: u64,
    at: Instant,
}

pub struct Tail {
    reader: Reader,
    sieve: Sieve,
    output: Output,
    /// The database that the next command assumes, until the file has been told.
    unselected: Option<usize>,
    stamped_second: Option<u64>,
    /// The log's offset up to which the file has everything.
    offset: u64,
    pub synced_len: u64,
    /// The log's offset that `synced_len` stands for.
    pub synced_offset: u64,
    /// When the oldest byte was written that may not be on the disk.
    pub unsynced_since: Option<Instant>,
    held: Held,
}

struct Output {
    file: Arc<File>,
    len: u64,
    unwritten: Vec<u8>,
    reserved_len: u64,
}

impl Output {
    fn write(&mut self) -> io::Result<()> {
        while !self.unwritten.is_empty() {
            match (&*self.file).write(&self.unwritten) {
                Ok(0) => return Err(ErrorKind::WriteZero.into()),
                Ok(len) => {
                    self.unwritten.drain(..len);
                    self.len += len as u64;
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        self.unwritten.shrink_to(2 * WRITE_BYTES);
        Ok(())
    }
}

impl Tail {
    /// `file` is open for appending, and its `len` bytes, which are synced, end at `start`.
    pub fn new(
        keyspace: &Keyspace,
        (file, len): (File, u64),
        mut reader: Reader,
        start: Position,
    ) -> Self {
        reader.skip_to(start.offset);
        Self {
            reader,
            sieve: Sieve::default(),
            output: Output { file: Arc::new(file), len, unwritten: Vec::new(), reserved_len: len },
            // A primary's changes may assume the first without having selected it.
            unselected: start.database.or(keyspace.log().is_relay().then_some(0)),
            stamped_second: None,
            offset: start.offset,
            synced_len: len,
            synced_offset: start.offset,
            unsynced_since: None,
            held: keyspace.new_held(),
        }
    }

    pub fn file_bytes(&self) -> u64 {
        self.output.len
    }

    pub fn unwritten_bytes(&self) -> usize {
        self.output.unwritten.len()
    }

    /// Writes the changes up to `end`, which is between two commits. `second` is the time to note.
    pub fn flush(&mut self, end: u64, mut second: Option<u64>) -> Result<(), Fault> {
        let (output, mut outcome, began) = (&mut self.output, Ok(()), Instant::now());
        while let bytes @ [_, ..] = self.reader.read_to(end).map_err(|Lost| Fault::Gap)? {
            for piece in bytes.chunks(PIECE_BYTES) {
                let start = output.unwritten.len();
                self.sieve.pass(piece, &mut output.unwritten);
                if output.unwritten.len() > start {
                    let mut preface = Vec::new();
                    if let Some(second) =
                        second.take().filter(|&it| Some(it) != self.stamped_second)
                    {
                        self.stamped_second = Some(second);
                        preface.extend(format!("#TS:{second}\r\n").bytes());
                    }
                    if let Some(database) = self.unselected.take() {
                        encode_request(&mut preface, &["SELECT", &database.to_string()]);
                    }
                    output.unwritten.splice(start..start, preface);
                }
                if output.unwritten.len() >= WRITE_BYTES && outcome.is_ok() {
                    outcome = output.write();
                }
            }
        }
        let outcome = outcome.and_then(|()| output.write());
        if self.held.bytes() != output.unwritten.capacity() {
            self.held.set(output.unwritten.capacity());
        }
        if output.len > self.synced_len {
            self.unsynced_since.get_or_insert(began);
        }
        outcome.map_err(Fault::Disk)?;
        self.offset = end;
        if self.unsynced_since.is_none() {
            self.synced_offset = end;
        }
        Ok(())
    }

    /// Fails only if the disk is full. Some file systems reserve nothing.
    pub fn reserve(&mut self) -> io::Result<()> {
        let Output { file, len, reserved_len, .. } = &mut self.output;
        if *len + RESERVE_BYTES > *reserved_len {
            let (flags, bytes) = (FallocateFlags::FALLOC_FL_KEEP_SIZE, 2 * RESERVE_BYTES);
            if let Err(full @ (Errno::ENOSPC | Errno::EDQUOT)) =
                fallocate(&**file, flags, *len as _, bytes as _)
            {
                return Err(full.into());
            }
            *reserved_len = *len + bytes;
        }
        Ok(())
    }

    /// Gives back what is reserved.
    pub fn trim(&self) -> io::Result<()> {
        self.output.file.set_len(self.output.len)
    }

    /// To be taken before a sync, unless there is nothing to sync.
    pub fn unsynced(&self) -> Option<Progress> {
        let (file, len) = (Arc::clone(&self.output.file), self.output.len);
        self.unsynced_since.map(|_| Progress { file, len, offset: self.offset, at: Instant::now() })
    }

    pub fn has_made(&self, progress: &Progress) -> bool {
        Arc::ptr_eq(&self.output.file, &progress.file)
    }

    pub fn note_synced(&mut self, progress: &Progress) {
        self.synced_len = progress.len;
        self.unsynced_since = (self.output.len > progress.len).then_some(progress.at);
        self.synced_offset = self.unsynced_since.map_or(self.offset, |_| progress.offset);
    }

    /// Tells the log that the disk has it up to `offset`, and says whether that is news.
    pub fn report_synced(&mut self, offset: u64) -> bool {
        self.reader.report_synced(offset)
    }
}
