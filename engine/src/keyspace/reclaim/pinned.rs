//! The keys that the running script or transaction has touched, which must not be evicted.
//!
//! A key is known by 32 bits of its hash, in whichever database, so a few others are spared too.

use ahash::AHashSet;

use crate::table::KeyHash;

/// Most scripts touch no more keys than this, and pay for no hashing.
const LATEST_MAX: usize = 64;

#[derive(Default)]
pub struct PinnedKeys {
    latest: Vec<u32>,
    earlier: AHashSet<u32>,
}

impl PinnedKeys {
    #[inline(never)]
    pub fn add(&mut self, hash: KeyHash) {
        if self.latest.len() == LATEST_MAX {
            self.earlier.extend(self.latest.drain(..));
        }
        self.latest.push(hash.position());
    }

    #[inline]
    pub fn contains(&self, hash: KeyHash) -> bool {
        !self.latest.is_empty()
            && (self.latest.contains(&hash.position()) || self.earlier.contains(&hash.position()))
    }

    #[inline]
    pub fn clear(&mut self) {
        self.latest.clear();
        if !self.earlier.is_empty() {
            self.earlier = AHashSet::new();
        }
    }
}
