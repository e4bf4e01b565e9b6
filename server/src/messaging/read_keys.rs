//! The tracking table: for each key, the clients that may have cached it.
//!
//! It is bounded in keys and in bytes. Past a bound it gives up random keys, whose readers are
//! then told as if those had changed. That needs a table with positions, which `DashMap` lacks.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam::utils::CachePadded;
use indexmap::IndexMap;
use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::settings::Settings;

const PARTS: usize = 64;
/// A key's entry and index slot in a table that has just doubled, and the rounding of its name.
const KEY_OVERHEAD_BYTES: usize = 128;
/// An id in a list that has just doubled.
const READER_BYTES: usize = 16;

/// Client ids, in order. Those of clients that have left go when the key does.
pub type Readers = SmallVec<[u64; 2]>;
type Part = IndexMap<Box<[u8]>, Readers, ahash::RandomState>;

pub struct ReadKeys {
    parts: Box<[CachePadded<Mutex<Part>>]>,
    hasher: ahash::RandomState,
    /// Held to give up a key, so that two threads do not each give up the last one too many.
    shedding: Mutex<()>,
    keys_max: AtomicUsize,
    bytes_max: AtomicUsize,
    pub keys: AtomicUsize,
    /// Pairs of a key and a reader.
    pub items: AtomicUsize,
    pub bytes: AtomicUsize,
}

impl Default for ReadKeys {
    fn default() -> Self {
        Self {
            parts: (0..PARTS).map(|_| CachePadded::default()).collect(),
            hasher: ahash::RandomState::new(),
            shedding: Mutex::new(()),
            keys_max: usize::MAX.into(),
            bytes_max: usize::MAX.into(),
            keys: 0.into(),
            items: 0.into(),
            bytes: 0.into(),
        }
    }
}

fn cost(key: &[u8], readers: usize) -> usize {
    KEY_OVERHEAD_BYTES + key.len() + readers * READER_BYTES
}

impl ReadKeys {
    pub(super) fn configure(&self, settings: &Settings) {
        let bound = |limit| if limit == 0 { usize::MAX } else { limit };
        self.keys_max.store(bound(settings.tracking_table_max_keys), Relaxed);
        self.bytes_max.store(bound(settings.tracking_table_max_bytes), Relaxed);
    }

    fn part(&self, key: &[u8]) -> &Mutex<Part> {
        &self.parts[self.hasher.hash_one(key) as usize % PARTS]
    }

    /// Gives the bytes added, or `None` if this key alone would overfill the table.
    pub(super) fn remember(&self, key: &[u8], reader: u64) -> Option<usize> {
        let mut part = self.part(key).lock();
        let added = if let Some(readers) = part.get_mut(key) {
            let Err(at) = readers.binary_search(&reader) else { return Some(0) };
            readers.insert(at, reader);
            READER_BYTES
        } else {
            let added = Some(cost(key, 1)).filter(|&it| it <= self.bytes_max.load(Relaxed))?;
            part.insert(key.into(), Readers::from_slice(&[reader]));
            self.keys.fetch_add(1, Relaxed);
            added
        };
        self.items.fetch_add(1, Relaxed);
        self.bytes.fetch_add(added, Relaxed);
        Some(added)
    }

    pub(super) fn forget(&self, key: &[u8]) -> Option<Readers> {
        if self.keys.load(Relaxed) == 0 {
            return None;
        }
        let mut part = self.part(key).lock();
        let at = part.get_index_of(key)?;
        Some(self.remove(&mut part, at).1)
    }

    fn remove(&self, part: &mut Part, at: usize) -> (Box<[u8]>, Readers) {
        let (key, readers) = part.swap_remove_index(at).expect("the position is in use");
        self.keys.fetch_sub(1, Relaxed);
        self.items.fetch_sub(readers.len(), Relaxed);
        self.bytes.fetch_sub(cost(&key, readers.len()), Relaxed);
        if part.len() * 4 + 16 < part.capacity() {
            part.shrink_to(part.len() * 2);
        }
        (key, readers)
    }

    fn is_overfull(&self) -> bool {
        self.keys.load(Relaxed) > self.keys_max.load(Relaxed)
            || self.bytes.load(Relaxed) > self.bytes_max.load(Relaxed)
    }

    /// Gives up keys to `tell` until it is within its bounds, or until `bytes` have been freed.
    /// Says whether it is still over them.
    pub(super) fn shed(&self, mut bytes: usize, mut tell: impl FnMut(&[u8], &Readers)) -> bool {
        while bytes > 0 && self.is_overfull() {
            let _shedding = self.shedding.lock();
            let mut part = self.parts[rand::random_range(0..PARTS)].lock();
            if !part.is_empty() && self.is_overfull() {
                let at = rand::random_range(0..part.len());
                let (key, readers) = self.remove(&mut part, at);
                // Under the lock, so that a write which misses the key finds its readers told.
                tell(&key, &readers);
                bytes = bytes.saturating_sub(cost(&key, readers.len()));
            }
        }
        self.is_overfull()
    }

    pub(super) fn clear(&self) {
        if self.keys.load(Relaxed) == 0 {
            return;
        }
        for part in &self.parts {
            let mut part = part.lock();
            self.keys.fetch_sub(part.len(), Relaxed);
            self.items.fetch_sub(part.values().map(Readers::len).sum(), Relaxed);
            self.bytes.fetch_sub(part.iter().map(|(key, it)| cost(key, it.len())).sum(), Relaxed);
            *part = Part::default();
        }
    }
}
