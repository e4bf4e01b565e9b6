//! The stored bytes of a compressed value, and their expansion. They never leave the process.
//!
//! ```text
//! | tag | length | field deadline | chunk length | chunk | ... | last chunk |
//!    1    1 to 5     8, if timed          2
//!
//! tag:    bits 0-4 the dictionary's id or 0, 5 a listing, 6 timed, 7 provisional
//! length: of the plain bytes, seven bits at a time
//! chunk:  one zstd block for each 32 KiB, or the plain bytes if that would be no shorter
//! ```
//!
//! Chunks are independent, so a value of megabytes is compressed in short steps with little memory.
//! The headers of zstd's frame and block would add a tenth to a small value, so they are left out
//! and made again.

use std::cell::RefCell;
use std::sync::Arc;

use zstd::zstd_safe::{DCtx, DParameter, FrameFormat};

use super::dictionary::Dictionary;
use super::flat::{Expanded, Flat};
use crate::value::{Kind, NEVER};

pub(super) const CHUNK_BYTES: usize = 32 << 10;
/// What each thread that expands values keeps: zstd's context, and room for a chunk.
pub const EXPANDER_BYTES: usize = (96 << 10) + CHUNK_BYTES / 2;

const LISTING: u8 = 1 << 5;
const TIMED: u8 = 1 << 6;
const PROVISIONAL: u8 = 1 << 7;
/// RFC 8878, 3.1.1.1: a frame with no optional field, and a window of 1 MiB.
const FRAME_HEADER: [u8; 2] = [0, 10 << 3];
pub(super) const FRAMING_LEN: usize = FRAME_HEADER.len() + 3;

/// RFC 8878, 3.1.1.2: the header of a compressed block that is the last of its frame.
pub(super) fn block_header(len: usize) -> [u8; 3] {
    let [header @ .., _] = ((len as u32) << 3 | 2 << 1 | 1).to_le_bytes();
    header
}

/// What is known of a compressed value without expanding it.
#[derive(Clone, Copy)]
pub struct Header {
    /// 0 if it was compressed without one.
    pub dictionary_id: u8,
    /// Whether it was compressed while a better dictionary was on its way.
    pub is_provisional: bool,
    /// For a string, its length.
    pub plain_len: usize,
    pub field_deadline: u64,
    is_listing: bool,
}

impl Header {
    pub fn of(flat: &Flat, dictionary: Option<&Arc<Dictionary>>, is_provisional: bool) -> Self {
        Self {
            dictionary_id: dictionary.map_or(0, |it| it.id),
            is_provisional,
            plain_len: flat.bytes().len(),
            field_deadline: flat.field_deadline,
            is_listing: flat.is_listing,
        }
    }

    pub fn write(self, out: &mut Vec<u8>) {
        let is_timed = self.field_deadline != NEVER;
        out.push(
            self.dictionary_id
                | (u8::from(self.is_listing) * LISTING)
                | (u8::from(is_timed) * TIMED)
                | (u8::from(self.is_provisional) * PROVISIONAL),
        );
        let mut len = self.plain_len;
        while len >= 0x80 {
            out.push(len as u8 | 0x80);
            len >>= 7;
        }
        out.push(len as u8);
        if is_timed {
            out.extend_from_slice(&self.field_deadline.to_le_bytes());
        }
    }

    /// Also gives the chunks.
    pub fn read(stored: &[u8]) -> (Self, &[u8]) {
        let (tag, mut rest) = (stored[0], &stored[1..]);
        let digits = 1 + rest.iter().take_while(|&&digit| digit >= 0x80).count();
        let digits = rest.split_off(..digits).expect("the length has an end");
        let plain_len = digits.iter().rfold(0, |len, digit| len << 7 | usize::from(digit & 0x7F));
        let header = Self {
            dictionary_id: tag & Dictionary::ID_MAX,
            is_provisional: tag & PROVISIONAL != 0,
            plain_len,
            field_deadline: if tag & TIMED == 0 {
                NEVER
            } else {
                u64::from_le_bytes(take(&mut rest))
            },
            is_listing: tag & LISTING != 0,
        };
        (header, rest)
    }
}

fn take<const N: usize>(bytes: &mut &[u8]) -> [u8; N] {
    let (first, rest) = bytes.split_first_chunk().expect("a compressed value is whole");
    *bytes = rest;
    *first
}

/// A compressed value, with all that expanding it takes.
#[derive(Clone, Copy)]
pub struct Compressed<'a> {
    pub kind: Kind,
    pub bytes: &'a [u8],
    pub dictionary: Option<&'a Arc<Dictionary>>,
}

impl Compressed<'_> {
    pub fn header(self) -> Header {
        Header::read(self.bytes).0
    }

    pub fn expand(self) -> Expanded {
        Expanded::new(self.kind, self.to_flat())
    }

    pub fn to_flat(self) -> Flat {
        let ((header, mut rest), mut flat) = (Header::read(self.bytes), Flat::default());
        (flat.is_listing, flat.field_deadline) = (header.is_listing, header.field_deadline);
        flat.copy = vec![0; header.plain_len];
        let mut chunks = flat.copy.chunks_mut(CHUNK_BYTES);
        while let Some(plain) = chunks.next() {
            let is_last = chunks.len() == 0;
            let len = if is_last { rest.len() } else { u16::from_le_bytes(take(&mut rest)).into() };
            match rest.split_off(..len).expect("a compressed value is whole") {
                chunk if len == plain.len() => plain.copy_from_slice(chunk),
                chunk => EXPANDER.with_borrow_mut(|it| it.expand(chunk, self.dictionary, plain)),
            }
        }
        flat
    }
}

struct Expander {
    context: DCtx<'static>,
    frame: Vec<u8>,
}

thread_local! {
    static EXPANDER: RefCell<Expander> = RefCell::new(Expander::new());
}

impl Expander {
    fn new() -> Self {
        let mut context = DCtx::create();
        context.set_parameter(DParameter::Format(FrameFormat::Magicless)).expect("zstd has it");
        Self { context, frame: Vec::new() }
    }

    fn expand(&mut self, block: &[u8], dictionary: Option<&Arc<Dictionary>>, plain: &mut [u8]) {
        self.frame.clear();
        self.frame.extend_from_slice(&FRAME_HEADER);
        self.frame.extend_from_slice(&block_header(block.len()));
        self.frame.extend_from_slice(block);
        let written = match dictionary {
            Some(it) => self.context.decompress_using_ddict(plain, &self.frame, &it.digest),
            None => self.context.decompress(plain, &self.frame),
        };
        assert_eq!(written, Ok(plain.len()), "a compressed value expands to its length");
    }
}
