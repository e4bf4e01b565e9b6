//! What a worker remembers from one eviction to the next.

use super::adaptive::Tally;
use super::sampling::Cursor;
use crate::memory::Handle;
use crate::table::KeyHash;

#[derive(Clone, Copy)]
pub struct Candidate {
    /// The highest goes first. Only an adaptive one changes with time alone.
    pub score: u64,
    pub hash: KeyHash,
    pub handle: Handle,
    pub database: u32,
}

#[derive(Default)]
pub struct EvictionState {
    /// By ascending score.
    pub pool: Vec<Candidate>,
    /// Keys sampled and not yet spent on an eviction.
    pub samples_in_hand: usize,
    /// What the next eviction costs beyond `maxmemory-samples`.
    pub extra_samples: usize,
    /// The size of the largest recent victim, which fades with each eviction.
    pub victim_bytes: usize,
    /// Counted under the adaptive policies, and spent on extra samples.
    pub reads: usize,
    pub tally: Tally,
    next_shard: usize,
    /// One for each shard, made when first needed.
    pub cursors: Vec<Cursor>,
    /// What scripts and transactions have taken from the reserve, for the next one to free.
    pub debt: usize,
    /// The memory in use when the worker last made room.
    pub charged_after_room: Option<usize>,
    /// The millisecond in which no shard had anything expired, under `noeviction`.
    pub nothing_expired_at: Option<u64>,
}

impl EvictionState {
    /// The shards take turns.
    #[inline]
    pub fn next_shard(&mut self, count: usize) -> usize {
        self.next_shard = (self.next_shard + 1) % count;
        self.next_shard
    }
}
