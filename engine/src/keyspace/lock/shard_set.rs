//! A set of shards. It is nearly always of one, so the lowest is kept apart from the bitmap.

/// All that a key's hash can tell apart.
pub const SHARDS_MAX: usize = 256;
const WORD_BITS: usize = u64::BITS as usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ShardSet {
    /// `SHARDS_MAX` if it is empty.
    lowest: usize,
    others: Bitmap,
}

impl Default for ShardSet {
    #[inline(always)]
    fn default() -> Self {
        Self::of(SHARDS_MAX)
    }
}

impl ShardSet {
    #[inline(always)]
    pub fn of(shard: usize) -> Self {
        Self { lowest: shard, others: Bitmap::default() }
    }

    /// `count` is at least 1.
    pub fn all(count: usize) -> Self {
        let ones = |count: usize| u64::MAX.unbounded_shr(WORD_BITS.saturating_sub(count) as u32);
        let mut words = std::array::from_fn(|word| ones(count.saturating_sub(word * WORD_BITS)));
        words[0] &= !1;
        Self { lowest: 0, others: Bitmap(words) }
    }

    #[inline(always)]
    pub fn insert(&mut self, shard: usize) {
        if !self.is_empty() && shard != self.lowest {
            self.others.insert(shard.max(self.lowest));
        }
        self.lowest = self.lowest.min(shard);
    }

    #[inline(always)]
    pub fn remove(&mut self, shard: usize) {
        if shard == self.lowest {
            self.lowest = self.others.next().unwrap_or(SHARDS_MAX);
        } else {
            self.others.remove(shard);
        }
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.lowest == SHARDS_MAX
    }

    #[inline(always)]
    pub fn contains(&self, shard: usize) -> bool {
        shard == self.lowest || self.others.contains(shard)
    }

    #[inline]
    pub fn union(mut self, other: Self) -> Self {
        (self.others.0.iter_mut().zip(other.others.0)).for_each(|(word, other)| *word |= other);
        if !other.is_empty() {
            self.insert(other.lowest);
        }
        self
    }

    /// Ascending.
    pub fn iter(&self) -> impl Iterator<Item = usize> + use<> {
        (!self.is_empty()).then_some(self.lowest).into_iter().chain(self.others)
    }

    /// As `iter().all`, with no loop for a set of one.
    #[inline(always)]
    pub fn all_pass(&self, mut test: impl FnMut(usize) -> bool) -> bool {
        self.is_empty()
            || (test(self.lowest) && (self.others.is_empty() || { self.others }.all(test)))
    }

    #[inline(always)]
    pub fn for_each(&self, mut visit: impl FnMut(usize)) {
        self.all_pass(
            #[inline(always)]
            |shard| {
                visit(shard);
                true
            },
        );
    }
}

/// A bit for each shard.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Bitmap([u64; SHARDS_MAX / WORD_BITS]);

impl Bitmap {
    #[inline(always)]
    fn place(&self, shard: usize) -> (usize, u64) {
        (shard / WORD_BITS % self.0.len(), 1 << (shard % WORD_BITS))
    }

    #[inline(always)]
    pub fn insert(&mut self, shard: usize) {
        let (word, bit) = self.place(shard);
        self.0[word] |= bit;
    }

    #[inline(always)]
    pub fn remove(&mut self, shard: usize) {
        let (word, bit) = self.place(shard);
        self.0[word] &= !bit;
    }

    #[inline(always)]
    pub fn contains(&self, shard: usize) -> bool {
        let (word, bit) = self.place(shard);
        self.0[word] & bit != 0
    }

    #[inline(always)]
    fn is_empty(&self) -> bool {
        self.0.iter().fold(0, |all, word| all | word) == 0
    }
}

/// Takes the lowest out.
impl Iterator for Bitmap {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        let mut words = self.0.iter_mut().enumerate();
        words.find_map(|(word, bits)| Some(word * WORD_BITS + take_lowest(bits)?))
    }
}

#[inline(always)]
pub(super) fn take_lowest(bits: &mut u64) -> Option<usize> {
    let lowest = std::num::NonZero::new(*bits)?.trailing_zeros() as usize;
    *bits &= *bits - 1;
    Some(lowest)
}
