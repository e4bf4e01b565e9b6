//! Sets of locks.

use super::shard_set::{SHARDS_MAX, ShardSet, take_lowest};

/// The token and the workers' own locks fit one register. Further workers share these.
pub const WORKER_LOCKS: usize = 63;
const TOKEN: u64 = 1;

/// The locks that a command needs before it starts.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wanted {
    pub shards: ShardSet,
    /// The token, and then the workers' own locks.
    pub(super) others: u64,
}

impl From<ShardSet> for Wanted {
    #[inline(always)]
    fn from(shards: ShardSet) -> Self {
        Self { shards, others: 0 }
    }
}

impl Wanted {
    /// Whoever holds all this knows that no command which could write is running.
    pub fn everything(shard_count: usize) -> Self {
        Self { shards: ShardSet::all(shard_count), others: u64::MAX }
    }

    pub fn own_lock_of(worker: usize) -> Self {
        Self { shards: ShardSet::default(), others: TOKEN << 1 << (worker % WORKER_LOCKS) }
    }

    #[inline(always)]
    pub fn with_token_if(self, is_needed: bool) -> Self {
        Self { others: self.others | u64::from(is_needed), ..self }
    }

    #[inline(always)]
    pub fn has_token(&self) -> bool {
        self.others & TOKEN != 0
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.shards.is_empty() && self.others == 0
    }

    #[inline]
    pub fn union(self, other: Self) -> Self {
        Self { shards: self.shards.union(other.shards), others: self.others | other.others }
    }

    /// Those of the locks, by number, for which `keeps` is true.
    pub(super) fn filter(&self, mut keeps: impl FnMut(usize) -> bool) -> Self {
        let mut kept = Self::default();
        self.numbers().filter(|&number| keeps(number)).for_each(|number| kept.insert(number));
        kept
    }

    /// A shard's lock has the shard's number. The others follow from `SHARDS_MAX`.
    #[inline]
    pub(super) fn numbers(&self) -> impl Iterator<Item = usize> {
        self.shards.iter().chain(other_numbers(self.others))
    }

    pub(super) fn contains(&self, number: usize) -> bool {
        match number.checked_sub(SHARDS_MAX) {
            Some(bit) => self.others & 1 << bit != 0,
            None => self.shards.contains(number),
        }
    }

    pub(super) fn insert(&mut self, number: usize) {
        match number.checked_sub(SHARDS_MAX) {
            Some(bit) => self.others |= 1 << bit,
            None => self.shards.insert(number),
        }
    }
}

pub(super) fn other_numbers(mut others: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || Some(SHARDS_MAX + take_lowest(&mut others)?))
}
