//! Strings, which bitmaps and HyperLogLogs are too.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use ebbcache_protocol::Reply;
use ebbcache_protocol::number::parse_i64;

use super::trail::{Encoded, Member, Trail};
use super::{Body, Editor, Kind, Large, Value, ValueType, View};
use crate::memory::{Block, copy_to_store, movable};

/// A longer string is owned outside its record, so that renaming or sending it does not copy it.
pub const PACKED_MAX: usize = 6 << 10;
/// A string that grows past this leaves its record, so that appending stops copying it.
const GROWING_PACKED_MAX: usize = 2 << 10;
/// Redis calls strings up to this length `embstr`.
const EMBEDDED_MAX: usize = 44;

/// An edit gives a snapshot the bytes that it changes in aligned pieces of this length.
const KEPT_PIECE_BYTES: usize = if cfg!(test) { 32 } else { 4 << 10 };

/// What an `Arc<Block>` allocates beside the block's bytes.
const SHARING_BYTES: usize = size_of::<(usize, usize, Block)>();

pub struct ByteString {
    /// Shared with replies that have not been sent yet. An edit then works on a copy.
    block: Arc<Block>,
    len: usize,
}

movable!(ByteString { block } plain { len });

impl ByteString {
    fn with_capacity(bytes: &[u8], capacity: usize) -> Self {
        let mut block = Block::new(capacity);
        copy_to_store(&mut block[..bytes.len()], bytes);
        Self { block: Arc::new(block), len: bytes.len() }
    }

    /// Its block, which then stays as it is, and its length.
    pub fn lend(&self) -> (Arc<Block>, usize) {
        (Arc::clone(&self.block), self.len)
    }

    /// Keeps what the snapshot is still owed of the pieces that `range` touches.
    #[inline(never)]
    fn keep(&self, range: Range<usize>, trail: &mut Trail) {
        let start = range.start - range.start % KEPT_PIECE_BYTES;
        trail.keep_range(start..range.end.next_multiple_of(KEPT_PIECE_BYTES), |range| {
            let mut copy = Encoded::default();
            copy.push(Member::Bytes(&self.block[range]));
            Box::new(copy)
        });
    }
}

impl ValueType for ByteString {
    const KIND: Kind = Kind::String;
}

impl Large for ByteString {
    fn heap_bytes(&self) -> usize {
        self.block.len() + SHARING_BYTES
    }

    fn is_emptied(&self) -> bool {
        false
    }

    fn encoding(&self) -> &'static str {
        "raw"
    }

    fn duplicate(&self) -> Box<dyn Large> {
        let mut block = Block::new(self.len);
        block[..self.len].copy_from_slice(&self.block[..self.len]);
        Box::new(Self { block: Arc::new(block), len: self.len })
    }

    fn keep_next(&self, trail: &mut Trail) {
        if let Some(start) = trail.stretches.first_index() {
            self.keep(start..start + trail.step, trail);
        }
    }

    fn validate(&self) {
        assert!(self.len <= self.block.len());
    }
}

pub(super) fn packed_encoding(bytes: &[u8]) -> &'static str {
    match parse_i64(bytes) {
        Some(_) => "int",
        None if bytes.len() <= EMBEDDED_MAX => "embstr",
        None => "raw",
    }
}

impl<'a> Value<'a> {
    #[inline]
    pub fn string(bytes: &'a [u8]) -> Self {
        let body = if bytes.len() <= PACKED_MAX {
            Body::Packed(Cow::Borrowed(bytes))
        } else {
            Body::Large(Box::new(ByteString::with_capacity(bytes, bytes.len())))
        };
        Self { kind: Kind::String, body }
    }

    /// The first `len` bytes of a block that has been filled already.
    pub fn shared_string(block: Arc<Block>, len: usize) -> Self {
        Self { kind: Kind::String, body: Body::Large(Box::new(ByteString { block, len })) }
    }
}

impl<'a> View<'a, ByteString> {
    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        match self {
            View::Packed(bytes) => bytes,
            View::Large(string) => &string.block[..string.len],
        }
    }

    #[inline(always)]
    pub fn reply(self, reply: &mut Reply) {
        self.reply_range(0..self.bytes().len(), reply);
    }

    #[inline(always)]
    pub fn reply_range(self, range: Range<usize>, reply: &mut Reply) {
        match self {
            View::Packed(bytes) => reply.bulk(&bytes[range]),
            View::Large(string) => reply.bulk_lent(&string.block, range),
        }
    }

    /// How much more memory the string takes once it has grown to `len`.
    pub fn growth_to(self, len: usize) -> usize {
        let capacity = match self {
            View::Packed(bytes) => bytes.len(),
            View::Large(string) => string.block.len(),
        };
        if len > capacity { capacity_for(capacity, len) - capacity } else { 0 }
    }
}

/// Growing by a fraction keeps repeated appends linear.
fn capacity_for(old: usize, len: usize) -> usize {
    len.max(old + old / 4)
}

impl Editor<'_, ByteString> {
    #[inline]
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        self.range_mut(0..self.view().bytes().len())
    }

    /// As `bytes_mut`, which during a snapshot may have to copy the whole string.
    #[inline]
    pub fn range_mut(&mut self, range: Range<usize>) -> &mut [u8] {
        self.mark_changed();
        if let View::Packed(_) = self.view() {
            return &mut self.packed_mut()[range];
        }
        let (string, trail) = self.large_and_trail().expect("what is not packed is large");
        trail.into_iter().for_each(|trail| string.keep(range.clone(), trail));
        &mut Arc::make_mut(&mut string.block)[..string.len][range]
    }

    /// Extends the string with zeros to at least `len` bytes.
    #[inline]
    pub fn grow_to(&mut self, len: usize) {
        let old = self.view().bytes();
        let old_len = old.len();
        match self.view() {
            _ if len <= old_len => return,
            View::Packed(_) if len <= GROWING_PACKED_MAX => {
                self.splice(old_len..old_len, len - old_len);
            }
            View::Large(_) => {}
            View::Packed(_) => {
                let grown = ByteString::with_capacity(old, capacity_for(old_len, len));
                self.set_large(grown);
            }
        }
        if let Some(string) = self.large_mut() {
            if len > string.block.len() {
                Arc::make_mut(&mut string.block).regrow(old_len, capacity_for(old_len, len));
            }
            string.len = len;
        }
        self.range_mut(old_len..len).fill(0);
    }

    /// Replaces the whole string.
    #[inline]
    pub fn assign(&mut self, bytes: &[u8]) {
        match self.view() {
            _ if bytes.len() > PACKED_MAX => {
                self.set_large(ByteString::with_capacity(bytes, bytes.len()));
            }
            View::Packed(old) => self.splice(0..old.len(), bytes.len()).copy_from_slice(bytes),
            View::Large(_) => self.set_packed(bytes),
        }
    }
}
