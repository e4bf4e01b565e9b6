//! All that one thread needs in order to compress. Any thread can go on where another stopped.

use std::sync::Arc;

use super::heat::Heat;
use crate::compression::{Dictionary, Encoder, Flat};
use crate::memory::Handle;
use crate::table::KeyHash;

/// A key that a search has picked. It is checked again when its turn comes.
#[derive(Clone, Copy)]
pub struct Pick {
    pub database: usize,
    pub hash: KeyHash,
    pub handle: Handle,
    /// Whether it was compressed already, and wants another dictionary.
    pub is_redo: bool,
}

/// The compression of one value, of which the bytes are in the kit.
pub struct Job {
    pub pick: Pick,
    pub dictionary: Option<Arc<Dictionary>>,
    /// The plain bytes that have been compressed.
    pub done: usize,
    /// A longer outcome is thrown away.
    pub len_max: usize,
    /// The library's, when the job began.
    pub generation: u64,
}

#[derive(Default)]
pub struct Kit {
    pub picks: Vec<Pick>,
    pub job: Option<Job>,
    pub key: Vec<u8>,
    /// What the record had when the job began, and what it has at the end.
    pub before: Flat,
    pub after: Flat,
    /// The expansion of `before`, if that was compressed.
    pub expanded: Flat,
    pub output: Vec<u8>,
    /// Made for the first value that does not look random.
    pub encoder: Option<Encoder>,
    pub heat: Heat,
    pub next_shard: usize,
    pub next_round_shard: usize,
    pub searches: usize,
    /// Keys looked at since one was picked.
    pub looked_in_vain: usize,
    /// The part of `heap_bytes` that the budget has been told of.
    pub charged: usize,
}

impl Kit {
    pub fn heap_bytes(&self) -> usize {
        let buffers = self.before.heap_bytes() + self.after.heap_bytes() + self.output.capacity();
        let encoder = self.encoder.as_ref().map(Encoder::heap_bytes);
        // Without an encoder it holds next to nothing, and should not cost a key.
        encoder.map_or(0, |encoder| encoder + buffers + self.expanded.heap_bytes())
    }
}
