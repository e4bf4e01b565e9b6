//! What the adaptive policies know of a key's past: a class for how it has been read, the tick of
//! its last use, and for a key that is absent, a ghost that keeps its class.

use rand::RngExt;
use rand::rngs::SmallRng;

use super::footprint::Footprint;
use crate::memory::{Array, movable};
use crate::table::KeyHash;

/// How often a key has been read, on a scale that turns logarithmic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Class(u8);

impl Class {
    pub const COUNT: usize = 10;
    pub const BITS: u32 = 4;
    pub const UNREAD: Self = Self(0);
    pub const READ_ONCE: Self = Self(1);
    /// Read again, but only within one burst, which says little of whether it will be back.
    pub const READ_IN_BURST: Self = Self(2);
    pub const CAME_BACK: Self = Self(3);
    /// Each step past this one takes twice the reads of the step before.
    const LAST_EXACT: Self = Self(5);

    /// The highest class stands in for any higher number.
    #[inline]
    pub fn new(index: usize) -> Self {
        Self(index.min(Self::COUNT - 1) as u8)
    }

    /// From the lowest `BITS` of `word`.
    #[inline]
    pub fn unpack(word: u32) -> Self {
        Self::new(word as usize % (1 << Self::BITS))
    }

    #[inline]
    pub fn index(self) -> usize {
        self.0.into()
    }

    #[inline]
    pub fn after_read(self, in_burst: bool, rng: &mut SmallRng) -> Self {
        let halvings = match (self, in_burst) {
            (Self::UNREAD, _) | (Self::READ_ONCE, true) => 0,
            (Self::READ_ONCE, false) => return Self::CAME_BACK,
            (Self::READ_IN_BURST, true) => 3,
            (_, true) => return self,
            (_, false) => (self.0 + 1).saturating_sub(Self::LAST_EXACT.0),
        };
        Self::new(self.index() + usize::from(rng.random::<u32>() % (1 << halvings) == 0))
    }

    /// One overwrite in four costs a class, so a key that is no longer read loses its standing.
    #[inline]
    pub fn after_overwrite(self, rng: &mut SmallRng) -> Self {
        Self(self.0.saturating_sub(u8::from(rng.random::<u32>() % 4 == 0)))
    }
}

/// A key's class and the tick at which it was last used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    pub class: Class,
    pub tick: u16,
}

impl Mark {
    pub const BITS: u32 = Class::BITS + u16::BITS;

    #[inline]
    pub fn pack(self) -> u32 {
        u32::from(self.tick) << Class::BITS | u32::from(self.class.0)
    }

    /// From the lowest `BITS` of `word`.
    #[inline]
    pub fn unpack(word: u32) -> Self {
        Self { class: Class::unpack(word), tick: (word >> Class::BITS) as u16 }
    }
}

/// What is remembered of an absent key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ghost {
    pub class: Class,
    /// It has been asked for since it left, so the write that brings it back is no further use.
    pub missed: bool,
}

const WAYS: usize = 4;
const MISSED: u16 = 1 << Class::BITS;
const FINGERPRINT_MASK: u16 = !0 << (Class::BITS + 1);

/// Newest first, then zeros. An entry is `| fingerprint: 11 | missed: 1 | class: 4 |`.
type Bucket = [u16; WAYS];

/// The ghosts of one shard. A new one pushes out the oldest in its bucket, and one lookup in 500
/// finds another key's.
#[derive(Default)]
pub struct Ghosts {
    buckets: Array<Bucket>,
    /// Keys that may come or go before the size is looked at again.
    pub changes_until_fitting: usize,
    /// What the budget has been told.
    pub credit: Footprint,
}

/// Which of `len` equal parts of hash order the key is in.
#[inline]
pub fn part_of(hash: KeyHash, len: usize) -> usize {
    ((u64::from(hash.position()) * len as u64) >> 32) as usize
}

#[inline]
fn fingerprint(hash: KeyHash) -> u16 {
    (hash.spread() as u16 & FINGERPRINT_MASK).max(MISSED << 1)
}

movable!(Ghosts { buckets } plain { changes_until_fitting, credit });

impl Ghosts {
    pub const BYTES_EACH: usize = size_of::<u16>();

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.buckets)
    }

    /// Each new bucket starts as a copy of the old one that covered its keys.
    pub fn resize(&mut self, bytes: usize) {
        let (old, len) = (&self.buckets, bytes / size_of::<Bucket>());
        let inherit = |index| old.get((2 * index + 1) * old.len() / (2 * len));
        self.buckets = (0..len).map(|index| inherit(index).copied().unwrap_or_default()).collect();
    }

    /// Where the key's ghost would be, to prefetch.
    #[inline]
    pub fn address(&self, hash: KeyHash) -> Option<*const Bucket> {
        self.buckets.get(part_of(hash, self.buckets.len())).map(std::ptr::from_ref)
    }

    #[inline]
    fn bucket_mut(&mut self, hash: KeyHash) -> Option<&mut Bucket> {
        let index = part_of(hash, self.buckets.len());
        self.buckets.get_mut(index)
    }

    /// The key must have no ghost already.
    #[inline]
    pub fn add(&mut self, hash: KeyHash, Ghost { class, missed }: Ghost) {
        if let Some(bucket) = self.bucket_mut(hash) {
            let entry = fingerprint(hash) | (u16::from(missed) * MISSED) | u16::from(class.0);
            *bucket = [entry, bucket[0], bucket[1], bucket[2]];
        }
    }

    #[inline]
    pub fn take(&mut self, hash: KeyHash) -> Option<Ghost> {
        let bucket = self.bucket_mut(hash)?;
        let way = bucket.iter().position(|entry| entry & FINGERPRINT_MASK == fingerprint(hash))?;
        let entry = std::mem::take(&mut bucket[way]);
        bucket[way..].rotate_left(1);
        Some(Ghost { class: Class::unpack(entry.into()), missed: entry & MISSED != 0 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ghosts_are_found_once_and_outlast_a_doubling() {
        let hash = |n: usize| KeyHash::of(&n.to_le_bytes());
        let ghost = |n: usize| Ghost { class: Class::new(n % Class::COUNT), missed: n < 30 };
        let mut ghosts = Ghosts::default();
        ghosts.resize(4096);
        (0..100).for_each(|n| ghosts.add(hash(n), ghost(n)));
        ghosts.resize(8192);
        for n in 0..100 {
            assert_eq!((ghosts.take(hash(n)), ghosts.take(hash(n))), (Some(ghost(n)), None));
        }
    }
}
