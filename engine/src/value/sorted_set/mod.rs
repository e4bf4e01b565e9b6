//! Sorted sets: members ordered by score, then by their bytes.
//!
//! Everything positional is said in ranks, which count from the lowest member. A range of scores
//! or of names becomes a range of ranks by counting the members below each of its ends.

mod builder;
mod large;
mod node;
mod packed;
mod score;
#[cfg(test)]
mod tests;
mod tree;

use std::cmp::Ordering;
use std::ops::{ControlFlow, Range};

use smallvec::SmallVec;

use super::element::{Element, Text};
use super::lookahead::Mapped;
use super::{Editor, View};
use crate::memory::Handle;
use crate::table::{ByteMap, KeyHash};
pub use builder::SortedSetBuilder;
pub use large::SortedSet;
use packed::{ENTRY_OVERHEAD_MAX, Packed};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Ascending,
    Descending,
}

impl Direction {
    #[inline]
    fn next(self, range: &mut Range<usize>) -> Option<usize> {
        if self == Self::Ascending { range.next() } else { range.next_back() }
    }

    /// At most `count` of `ranks`, after skipping the `skip` that come first in this direction.
    #[inline]
    pub fn window(self, ranks: Range<usize>, skip: usize, count: usize) -> Range<usize> {
        let skip = skip.min(ranks.len());
        let count = count.min(ranks.len() - skip);
        match self {
            Self::Ascending => ranks.start + skip..ranks.start + skip + count,
            Self::Descending => ranks.end - skip - count..ranks.end - skip,
        }
    }
}

pub(super) fn packed_encoding(bytes: &[u8]) -> &'static str {
    if Packed(bytes).is_oversized() { "skiplist" } else { "listpack" }
}

/// A member that is in no set yet.
pub struct Scored<'a> {
    pub member: Text<'a>,
    pub score: f64,
}

impl<'a> From<(Element<'a>, f64)> for Scored<'a> {
    #[inline]
    fn from((member, score): (Element<'a>, f64)) -> Self {
        Self { member: member.text(), score }
    }
}

impl AsRef<[u8]> for Scored<'_> {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        &self.member
    }
}

impl Scored<'_> {
    #[inline]
    pub fn order(&self, other: &Self) -> Ordering {
        let by_score = self.score.partial_cmp(&other.score).expect("no score is NaN");
        by_score.then_with(|| self.member.cmp(&other.member))
    }

    /// About what it takes up in a large set.
    pub fn stored_bytes(&self) -> usize {
        self.member.len() + 32
    }
}

/// A member that has been found by its score. Reading it may miss the cache.
#[derive(Clone, Copy)]
pub struct Unread<'a>(Found<'a>);

#[derive(Clone, Copy)]
enum Found<'a> {
    Packed(packed::Entry<'a>),
    Large(&'a ByteMap, Handle),
}

impl<'a> Unread<'a> {
    #[inline]
    pub fn prefetch(self) {
        if let Found::Large(map, handle) = self.0 {
            map.prefetch(handle);
        }
    }

    #[inline]
    pub fn read(self) -> Element<'a> {
        match self.0 {
            Found::Packed(entry) => entry.member(),
            Found::Large(map, handle) => Element::Bytes(map.entry(handle).0),
        }
    }
}

/// Members and their scores, in the order asked for.
pub struct Members<'a>(Walk<'a>);

#[expect(clippy::large_enum_variant, reason = "it stays on the stack, where a box would allocate")]
enum Walk<'a> {
    Forward(std::iter::Take<packed::Entries<'a>>),
    /// Packed entries can only be found from the front, so their offsets are noted first.
    Backward(Packed<'a>, SmallVec<[u16; 128]>),
    Large(large::Members<'a>),
}

impl<'a> Iterator for Members<'a> {
    type Item = (Element<'a>, f64);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let entry = match &mut self.0 {
            Walk::Forward(entries) => entries.next()?,
            Walk::Backward(set, offsets) => set.entry_at(offsets.pop()?.into()),
            Walk::Large(members) => {
                return members.next().map(|(member, score)| (Element::Bytes(member), score));
            }
        };
        Some((entry.member(), entry.score()))
    }
}

impl<'a> View<'a, SortedSet> {
    /// Whether Redis would hold it in its small form.
    pub fn is_listpack(self) -> bool {
        matches!(self, Self::Packed(bytes) if !Packed(bytes).is_oversized())
    }

    #[inline]
    pub fn len(self) -> usize {
        match self {
            Self::Packed(bytes) => Packed(bytes).len(),
            Self::Large(set) => set.map.len(),
        }
    }

    #[inline]
    pub fn score(self, member: &[u8]) -> Option<f64> {
        match self {
            Self::Packed(bytes) => Packed(bytes).find(member).map(|(_, entry)| entry.score()),
            Self::Large(set) => set.find(KeyHash::of(member), member).map(|key| key.score),
        }
    }

    /// Calls `found` with the index and the score of each of at most `BATCH` members that it has.
    #[inline]
    pub fn score_each(self, members: &[impl AsRef<[u8]>], mut found: impl FnMut(usize, f64)) {
        if let Self::Large(set) = self {
            return set
                .map
                .find_each(members, |at, score| found(at, large::decode((&[], score)).1));
        }
        for (index, member) in members.iter().enumerate() {
            self.score(member.as_ref()).into_iter().for_each(|score| found(index, score));
        }
    }

    /// The member's rank and score.
    #[inline]
    pub fn rank(self, member: &[u8]) -> Option<(usize, f64)> {
        match self {
            Self::Packed(bytes) => Packed(bytes).find(member).map(|(rank, it)| (rank, it.score())),
            Self::Large(set) => {
                set.find(KeyHash::of(member), member).map(|key| (set.rank_of(key), key.score))
            }
        }
    }

    /// The number of scores that pass a test, which the lowest do and the rest do not.
    #[inline]
    pub fn count_scores(self, passes: impl Fn(f64) -> bool) -> usize {
        match self {
            Self::Packed(bytes) => {
                Packed(bytes).entries().take_while(|entry| passes(entry.score())).count()
            }
            Self::Large(set) => set.count_scores(passes),
        }
    }

    /// As `count_scores`, for names. It means something only while all scores are equal.
    pub fn count_members(self, passes: impl Fn(&[u8]) -> bool) -> usize {
        match self {
            Self::Packed(bytes) => {
                Packed(bytes).entries().take_while(|entry| passes(&entry.member().text())).count()
            }
            Self::Large(set) => set.count_members(passes),
        }
    }

    /// `ranks` must lie within the set.
    #[inline]
    pub fn range(self, ranks: Range<usize>, direction: Direction) -> Members<'a> {
        let set = match self {
            Self::Packed(bytes) => Packed(bytes),
            Self::Large(set) => return Members(Walk::Large(set.range(ranks, direction))),
        };
        let entries = set.entries_from(ranks.start).take(ranks.len());
        Members(match direction {
            Direction::Ascending => Walk::Forward(entries),
            Direction::Descending => {
                Walk::Backward(set, entries.map(|it| set.offset_of(Some(it)) as u16).collect())
            }
        })
    }

    /// Visits a range of scores from the lowest, for a caller that will read few of the members.
    #[inline]
    pub fn visit_scores(
        self,
        scores: Range<f64>,
        mut visit: impl FnMut(f64, Unread<'a>) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        match self {
            Self::Packed(bytes) => (Packed(bytes).entries())
                .map(|entry| (entry.score(), entry))
                .skip_while(|&(score, _)| score < scores.start)
                .take_while(|&(score, _)| score < scores.end)
                .try_for_each(|(score, entry)| visit(score, Unread(Found::Packed(entry)))),
            Self::Large(set) => set
                .keys_from(scores.start)
                .take_while(|key| key.score < scores.end)
                .try_for_each(|key| visit(key.score, Unread(Found::Large(&set.map, key.handle)))),
        }
    }

    /// Every member, lowest first.
    pub fn iter(self) -> Members<'a> {
        self.range(0..self.len(), Direction::Ascending)
    }

    /// Visits about `count` members from `cursor` on, or all of a packed set. Returns the next
    /// cursor, 0 at the end.
    pub fn scan(self, cursor: u64, count: usize, mut visit: impl FnMut(&[u8], f64)) -> u64 {
        let Self::Large(set) = self else {
            self.iter().for_each(|(member, score)| visit(&member.text(), score));
            return 0;
        };
        set.map.scan(cursor, count, |member, score| visit(member, large::decode((member, score)).1))
    }
}

impl Mapped for SortedSet {
    fn map_mut(&mut self) -> &mut ByteMap {
        &mut self.map
    }

    fn unpack_for(editor: &mut Editor<Self>, count: usize) {
        if matches!(editor.view(), View::Packed(_)) && count > editor.packing.zset_entries {
            editor.unpack();
        }
    }
}

impl Editor<'_, SortedSet> {
    /// Gives the member the score that `decide` makes of its present one, unless that is `None`.
    /// The score must not be NaN.
    #[inline]
    pub fn put(&mut self, member: &[u8], decide: impl FnOnce(Option<f64>) -> Option<f64>) {
        let Some((set, trail)) = self.large_and_trail() else {
            return self.put_packed(member, decide);
        };
        let hash = KeyHash::of(member);
        let old = set.find(hash, member);
        match (old, decide(old.map(|old| old.score))) {
            (Some(old), Some(score)) if score != old.score => {
                set.rescore(old, member, score, trail)
            }
            (None, Some(score)) => set.insert(hash, member, score, trail),
            _ => return,
        }
        self.mark_changed();
    }

    #[inline]
    fn put_packed(&mut self, member: &[u8], decide: impl FnOnce(Option<f64>) -> Option<f64>) {
        let set = self.packed();
        let old = set.find(member).map(|(_, entry)| entry);
        let old_score = old.map(packed::Entry::score);
        let Some(score) = decide(old_score).filter(|&score| Some(score) != old_score) else {
            return;
        };
        let count = set.len() + usize::from(old.is_none());
        if !self.has_room(count, member.len() + ENTRY_OVERHEAD_MAX, member.len()) {
            self.unpack();
            self.put_again(member, score);
        } else if old.is_some() {
            self.rescore_packed(set.offset_of(old), member, score);
        } else {
            self.insert_packed(member, score);
        }
    }

    /// Not generic, which ends the chain of `put` and `put_packed` that the compiler would make.
    #[cold]
    fn put_again(&mut self, member: &[u8], score: f64) {
        self.put(member, |_| Some(score));
    }

    #[cold]
    fn unpack(&mut self) {
        let mut set = SortedSet::default();
        self.view().iter().for_each(|(member, score)| set.push(&member.text(), score));
        self.set_large(set);
    }

    /// Says whether the member was there.
    #[inline]
    pub fn remove(&mut self, member: &[u8]) -> bool {
        if let Some((set, trail)) = self.large_and_trail() {
            let hash = KeyHash::of(member);
            let Some(key) = set.find(hash, member) else { return false };
            set.remove(hash, key, trail);
            self.mark_changed();
        } else {
            let set = self.packed();
            let Some((_, entry)) = set.find(member) else { return false };
            self.remove_packed(set.offset_of(Some(entry)), 1);
        }
        true
    }

    /// `ranks` must lie within the set.
    pub fn remove_ranks(&mut self, ranks: Range<usize>) {
        if ranks.is_empty() {
            return;
        }
        if ranks.len() == self.view().len() {
            // The keyspace then frees a large set whole, in the background.
            self.set_packed(&[]);
        } else if let Some((set, trail)) = self.large_and_trail() {
            set.remove_ranks(ranks, trail);
            self.mark_changed();
        } else {
            let set = self.packed();
            self.remove_packed(set.offset_of(set.entries().nth(ranks.start)), ranks.len());
        }
    }
}
