//! Compresses a value chunk by chunk, and tells beforehand where that would be in vain.

use std::sync::{Arc, Weak};

use zstd::zstd_safe::{CCtx, CParameter, DictAttachPref, FrameFormat, compress_bound};

use super::dictionary::Dictionary;
use super::flat::Flat;
use super::format::{CHUNK_BYTES, FRAMING_LEN, Header, block_header};

/// Level 6 saves another 3% in four times the time, and level 1 loses 5% in nearly the same.
pub(super) const LEVEL: i32 = 3;
/// Saves about 5% more, in five times the time and with four times the tables.
const THOROUGH_LEVEL: i32 = 9;
/// Search tables have a slot for every four bytes of the dictionary, within these powers of two.
/// zstd's own choice takes three times the memory to save 1%.
const TABLE_LOG_BOUNDS: (u32, u32) = (12, 15);
const PROBES: usize = 4;
const PROBE_BYTES: usize = 32;

/// Whether a few samples have as many distinct bytes as encrypted or compressed data has.
pub fn looks_random(bytes: &[u8]) -> bool {
    let (mut seen, mut looked) = ([0_u64; 4], 0);
    for part in bytes.chunks(bytes.len().div_ceil(PROBES).max(1)) {
        for &byte in part[part.len().saturating_sub(PROBE_BYTES)..].iter() {
            seen[usize::from(byte / 64)] |= 1 << (byte % 64);
            looked += 1;
        }
    }
    // Of 128 random bytes about 101 are distinct, and of as much Base64 at most 65.
    seen.iter().map(|bits| bits.count_ones()).sum::<u32>() * 16 >= looked * 11
}

pub struct Encoder {
    context: CCtx<'static>,
    /// The one that the context has a copy of.
    loaded: Weak<Dictionary>,
    is_thorough: bool,
    frame: Vec<u8>,
}

impl Default for Encoder {
    fn default() -> Self {
        Self::new(false)
    }
}

impl Encoder {
    pub fn new(is_thorough: bool) -> Self {
        let (context, loaded) = (CCtx::create(), Weak::new());
        let mut encoder = Self { context, loaded, is_thorough, frame: Vec::new() };
        encoder.load(&[]);
        encoder
    }

    pub fn is_thorough(&self) -> bool {
        self.is_thorough
    }

    pub fn heap_bytes(&self) -> usize {
        self.context.sizeof() + self.frame.capacity()
    }

    fn load(&mut self, content: &[u8]) {
        let table_log = (content.len() / 4).next_power_of_two().ilog2();
        let table_log = table_log.clamp(TABLE_LOG_BOUNDS.0, TABLE_LOG_BOUNDS.1);
        let (level, table_log) =
            if self.is_thorough { (THOROUGH_LEVEL, table_log + 2) } else { (LEVEL, table_log) };
        for parameter in [
            CParameter::CompressionLevel(level),
            CParameter::HashLog(table_log),
            CParameter::ChainLog(table_log),
            CParameter::ForceAttachDict(DictAttachPref::ForceAttach),
            CParameter::Format(FrameFormat::Magicless),
            CParameter::ContentSizeFlag(false),
            CParameter::DictIdFlag(false),
        ] {
            self.context.set_parameter(parameter).expect("zstd takes these");
        }
        self.context.load_dictionary(content).expect("a dictionary loads");
    }

    /// Compresses the chunk that `rest` begins with, moves past it, and gives it.
    pub fn add_chunk<'a>(
        &mut self,
        rest: &mut &'a [u8],
        dictionary: Option<&Arc<Dictionary>>,
        out: &mut Vec<u8>,
    ) -> &'a [u8] {
        if self.loaded.as_ptr() != dictionary.map_or(Weak::new().as_ptr(), Arc::as_ptr) {
            self.load(dictionary.map_or(&[], |it| &it.content));
            self.loaded = dictionary.map_or_else(Weak::new, Arc::downgrade);
        }
        let plain;
        (plain, *rest) = rest.split_at(rest.len().min(CHUNK_BYTES));
        self.frame.clear();
        self.frame.reserve_exact(compress_bound(plain.len()));
        self.context.compress2(&mut self.frame, plain).expect("there is room for any outcome");
        let (framing, block) = self.frame.split_at(FRAMING_LEN);
        let has_shrunk = framing.ends_with(&block_header(block.len())) && block.len() < plain.len();
        let chunk = if has_shrunk { block } else { plain };
        if !rest.is_empty() {
            out.extend_from_slice(&(chunk.len() as u16).to_le_bytes());
        }
        out.extend_from_slice(chunk);
        plain
    }

    /// A whole value at once.
    pub fn compress(&mut self, flat: &Flat, dictionary: Option<&Arc<Dictionary>>) -> Vec<u8> {
        let (mut rest, mut out) = (flat.bytes(), Vec::new());
        Header::of(flat, dictionary, false).write(&mut out);
        while !rest.is_empty() {
            self.add_chunk(&mut rest, dictionary, &mut out);
        }
        out
    }
}
