//! What small values have in common, learnt from samples of them.
//!
//! A dictionary is made of users' data, so nothing reads it but the codec. Each database holds the
//! ones that its values need, so a dictionary is freed with its last value.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use zstd::zstd_safe::DDict;

pub struct Dictionary {
    /// From 1 to `ID_MAX`, and unique among those that exist.
    pub id: u8,
    pub(super) content: Box<[u8]>,
    pub(super) digest: DDict<'static>,
    is_retiring: AtomicBool,
}

impl Dictionary {
    pub const ID_MAX: u8 = 31;

    pub(super) fn new(id: u8, content: &[u8]) -> Self {
        let digest = DDict::create(content);
        Self { id, content: content.into(), digest, is_retiring: false.into() }
    }

    pub fn heap_bytes(&self) -> usize {
        self.content.len() + self.digest.sizeof()
    }

    /// Whether its values should move to the current dictionary, so that it can be freed.
    pub fn is_retiring(&self) -> bool {
        self.is_retiring.load(Relaxed)
    }

    pub(super) fn retire(&self) {
        self.is_retiring.store(true, Relaxed);
    }
}
