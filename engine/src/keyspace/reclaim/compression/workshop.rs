//! What all threads share for compression: the dictionaries, a few kits, and the count of rounds.
//!
//! Its lock is never held while a shard is taken, and only for moments.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use parking_lot::Mutex;

use super::kit::Kit;
use super::limits::MEMORY_MIN;
use crate::compression::{Dictionary, EXPANDER_BYTES, Encoder, Flat, Library};
use crate::config::{Compression, Config};
use crate::keyspace::reclaim::budget::Budget;
use crate::shard::Footprint;

/// One more thread may compress for each so much memory.
const MEMORY_PER_KIT: usize = 32 << 20;
/// Kits are freed after this long without use.
const KIT_IDLE_MS: u64 = 10_000;

/// What `INFO` says of compression, beside what a census counts.
#[derive(Clone, Copy, Default)]
pub struct CompressionFigures {
    pub dictionaries: usize,
    /// Dictionaries, samples and working memory.
    pub overhead_bytes: usize,
    pub trainings: u64,
    pub training_nanos: u64,
}

#[derive(Default)]
struct Shared {
    library: Library,
    #[expect(clippy::vec_box, reason = "a kit is lent out and handed back without being copied")]
    kits: Vec<Box<Kit>>,
    kits_out: usize,
    kit_bytes: usize,
    /// When a value was last compressed, if any has been since the library began.
    compressed_at: Option<u64>,
    credit: Footprint,
    trainings: u64,
    training_nanos: u64,
}

#[derive(Default)]
pub struct Workshop {
    shared: Mutex<Shared>,
    /// What the workers keep in order to expand values.
    expander_bytes: usize,
    /// Grows when the library starts afresh.
    generation: AtomicU64,
    /// The latest round that was called for, the latest that is a review, and the latest to end.
    pub(super) round: AtomicU64,
    pub(super) review: AtomicU64,
    pub(super) ended_round: AtomicU64,
    pub(super) idle_round_at: AtomicU64,
    /// A load compresses and evicts for itself, and housekeeping must not evict ahead of it.
    pub(super) is_loading: AtomicBool,
    /// While a load makes every value as small as it can, in order to fit.
    pub(super) is_squeezing: AtomicBool,
    /// The `maxmemory` under which housekeeping last had no more to offer, or 0 while it has.
    pub(super) stalled_under: AtomicUsize,
    /// The memory in use when a writer last found nothing to compress.
    pub(super) spent_at_bytes: AtomicUsize,
}

impl Workshop {
    pub fn new(workers: usize) -> Self {
        Self { expander_bytes: workers * EXPANDER_BYTES, ..Self::default() }
    }

    /// `memory` is the limit, or without one, the memory in use.
    pub(super) fn is_on(&self, config: &Config, memory: usize) -> bool {
        match config.compression {
            Compression::Off => false,
            Compression::On => memory >= MEMORY_MIN.max(8 * self.expander_bytes),
            Compression::Stress => true,
        }
    }

    /// Whether housekeeping should leave memory that is over the limit to compression for now.
    pub fn is_gaining(&self, config: &Config) -> bool {
        self.is_on(config, config.maxmemory)
            && (self.is_loading.load(Relaxed)
                || self.stalled_under.load(Relaxed) != config.maxmemory)
    }

    pub fn figures(&self) -> CompressionFigures {
        let shared = self.shared.lock();
        CompressionFigures {
            dictionaries: shared.library.dictionaries().count(),
            overhead_bytes: shared.credit.charged,
            trainings: shared.trainings,
            training_nanos: shared.training_nanos,
        }
    }

    pub(super) fn generation(&self) -> u64 {
        self.generation.load(Relaxed)
    }

    pub(super) fn call_round(&self, is_review: bool) {
        let round = self.round.fetch_add(1, Relaxed) + 1;
        if is_review {
            self.review.fetch_max(round, Relaxed);
        }
    }

    /// `None` while other threads have as many as `memory` allows.
    pub(super) fn lend_kit(&self, memory: usize) -> Option<(Box<Kit>, u64)> {
        let mut shared = self.shared.lock();
        if shared.kits_out > memory / MEMORY_PER_KIT {
            return None;
        }
        shared.library.memory = memory;
        shared.kits_out += 1;
        Some((shared.kits.pop().unwrap_or_default(), self.generation()))
    }

    /// One from an earlier `generation` may hold what a flush removed, and is dropped.
    pub(super) fn return_kit(&self, mut kit: Box<Kit>, generation: u64, budget: &Budget) {
        let mut shared = self.shared.lock();
        shared.kits_out -= 1;
        shared.kit_bytes -= kit.charged;
        if generation == self.generation() {
            kit.charged = kit.heap_bytes();
            shared.kit_bytes += kit.charged;
            shared.kits.push(kit);
        }
        self.settle(&mut shared, budget);
    }

    /// For a thread that holds a shard, and so cannot wait for a kit.
    pub fn compress_at_once(&self, flat: &Flat, dictionary: Option<&Arc<Dictionary>>) -> Vec<u8> {
        let spare = self.shared.lock().kits.last_mut().and_then(|kit| kit.encoder.take());
        let mut encoder: Encoder = spare.unwrap_or_default();
        let bytes = encoder.compress(flat, dictionary);
        if let Some(kit) = self.shared.lock().kits.last_mut() {
            kit.encoder.get_or_insert(encoder);
        }
        bytes
    }

    /// The current dictionary, and whether a better one is likely to follow soon.
    pub(super) fn dictionary(&self) -> (Option<Arc<Dictionary>>, bool) {
        let shared = self.shared.lock();
        (shared.library.current(), shared.library.expects_change())
    }

    /// Shows the library a chunk that was compressed in `generation`.
    pub(super) fn observe(&self, generation: u64, now: u64, show: impl FnOnce(&mut Library)) {
        let mut shared = self.shared.lock();
        if generation == self.generation() {
            shared.compressed_at = Some(now);
            show(&mut shared.library);
        }
    }

    /// Takes up a training that has ended, or that it `waits` for. If it `hurries`, one begins on
    /// the samples that there are. Says whether one is under way.
    pub(super) fn tend_training(&self, hurries: bool, waits: bool) -> bool {
        let mut shared = self.shared.lock();
        if hurries {
            shared.library.hurry();
        }
        if let Some(renewal) = shared.library.conclude(waits) {
            shared.trainings += 1;
            shared.training_nanos += renewal.took.as_nanos() as u64;
            if renewal.has_changed {
                self.call_round(true);
                self.spent_at_bytes.store(0, Relaxed);
            }
        }
        shared.library.is_training()
    }

    /// Frees what has not been used for a while. Says whether the library is idle but not empty.
    pub(super) fn tidy(&self, now: u64, budget: &Budget) -> bool {
        let mut shared = self.shared.lock();
        let is_idle = shared.compressed_at.is_some_and(|at| now.abs_diff(at) >= KIT_IDLE_MS);
        if is_idle {
            shared.drop_kits();
        }
        self.settle(&mut shared, budget);
        is_idle
    }

    pub(super) fn end_load(&self, budget: &Budget) {
        self.is_loading.store(false, Relaxed);
        let mut shared = self.shared.lock();
        if self.is_squeezing.swap(false, Relaxed) {
            shared.drop_kits();
            self.settle(&mut shared, budget);
        }
    }

    /// Drops all that was made of users' data, but for dictionaries that a database still holds.
    pub fn forget(&self, budget: &Budget) {
        let mut shared = self.shared.lock();
        self.generation.fetch_add(1, Relaxed);
        shared.library.forget();
        shared.drop_kits();
        shared.compressed_at = None;
        self.settle(&mut shared, budget);
    }

    fn settle(&self, shared: &mut Shared, budget: &Budget) {
        let expanders = shared.compressed_at.map_or(0, |_| self.expander_bytes);
        // Kits go when the squeezing ends, and would until then take the room that it makes.
        let kits = if self.is_squeezing.load(Relaxed) { 0 } else { shared.kit_bytes };
        let bytes = shared.library.heap_bytes() + kits + expanders;
        if bytes != shared.credit.charged {
            budget.exchange(&mut shared.credit, Footprint { charged: bytes, committed: bytes });
        }
    }
}

impl Shared {
    fn drop_kits(&mut self) {
        self.kit_bytes -= self.kits.drain(..).map(|kit| kit.charged).sum::<usize>();
    }
}
