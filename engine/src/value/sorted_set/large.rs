//! A large sorted set: a map from member to score, and a tree that orders the map's entries.
//!
//! A member's text is stored once, in the map. The tree repeats its score, so a search reads a
//! member only to break a tie.

use std::ops::Range;

use smallvec::SmallVec;

use super::Direction;
use super::node::{Key, Keys, WIDTH_MAX};
use super::tree::Tree;
use crate::memory::{Handle, movable};
use crate::table::{ByteMap, KeyHash};
use crate::value::element::Element;
use crate::value::trail::{Member, Trail};
use crate::value::{Kind, Large, ValueType};

#[derive(Clone, Default)]
pub struct SortedSet {
    pub(super) map: ByteMap,
    order: Tree,
}

movable!(SortedSet { map, order });

/// A map entry's member and score.
#[inline]
pub fn decode<'a>((member, score): (&'a [u8], &[u8])) -> (&'a [u8], f64) {
    (member, f64::from_le_bytes(score.try_into().expect("a score is eight bytes")))
}

/// How many keys have a lower score, or the same score and a member that `passes`.
#[inline]
fn count_before(keys: &Keys, score: f64, passes: impl Fn(Handle) -> bool) -> usize {
    let lower = keys.count_scores(|other| other < score);
    let ties = keys.scores()[lower..].iter().take_while(|&&other| other == score).count();
    lower + keys.handles()[lower..lower + ties].partition_point(|&handle| passes(handle))
}

/// The rank of a key that is in the tree.
#[inline]
fn rank_in<'a>(order: &Tree, key: Key, member_of: impl Fn(Handle) -> &'a [u8]) -> usize {
    let member = member_of(key.handle);
    let (leaf, before) =
        order.seek(|keys| count_before(keys, key.score, |other| member_of(other) <= member));
    let index = leaf.handles().iter().position(|&handle| handle == key.handle);
    before + index.expect("the tree has every member")
}

impl SortedSet {
    /// `keys` are those of the map's entries, in order.
    pub(super) fn of(map: ByteMap, keys: &[Key]) -> Self {
        Self { map, order: Tree::of(keys) }
    }

    #[inline]
    fn member(&self, handle: Handle) -> &[u8] {
        self.map.entry(handle).0
    }

    #[inline]
    pub(super) fn find(&self, hash: KeyHash, member: &[u8]) -> Option<Key> {
        let handle = self.map.find(hash, member)?;
        Some(Key { score: decode(self.map.entry(handle)).1, handle })
    }

    #[inline]
    pub(super) fn rank_of(&self, key: Key) -> usize {
        rank_in(&self.order, key, |handle| self.member(handle))
    }

    #[inline]
    fn place_for(&self, member: &[u8], score: f64) -> usize {
        let precedes = |other| self.member(other) < member;
        self.order.count_passing(|keys| count_before(keys, score, precedes))
    }

    #[inline]
    pub(super) fn count_scores(&self, passes: impl Fn(f64) -> bool) -> usize {
        self.order.count_passing(|keys| keys.count_scores(&passes))
    }

    pub(super) fn count_members(&self, passes: impl Fn(&[u8]) -> bool) -> usize {
        let passes = |&handle: &Handle| passes(self.member(handle));
        self.order.count_passing(|keys| keys.handles().partition_point(passes))
    }

    /// In order, from the first whose score is at least `lowest`.
    #[inline]
    pub(super) fn keys_from(&self, lowest: f64) -> impl Iterator<Item = Key> {
        let mut ranks = self.count_scores(|score| score < lowest)..self.map.len();
        let runs = std::iter::from_fn(move || {
            let (leaf, run) = self.order.run_at(ranks.clone().next()?, &ranks);
            ranks.start += run.len();
            Some(run.map(|index| leaf.get(index)))
        });
        runs.flatten()
    }

    /// Comes before a member is changed or removed.
    #[inline(never)]
    fn keep(&self, Key { score, handle }: Key, trail: &mut Trail) {
        let member = self.member(handle);
        if trail.lowest_passed.as_ref().is_none_or(|it| (score, member) < (it.0, &it.1[..])) {
            trail.keep(handle, Member::Scored(Element::Bytes(member), score));
        }
    }

    /// Adds a member that is absent.
    pub(super) fn insert(
        &mut self,
        hash: KeyHash,
        member: &[u8],
        score: f64,
        trail: Option<&mut Trail>,
    ) {
        let handle = self.insert_at(self.place_for(member, score), hash, member, score);
        trail.into_iter().for_each(|trail| trail.note_written(handle));
    }

    /// Adds a member that sorts after all the others.
    pub(super) fn push(&mut self, member: &[u8], score: f64) {
        self.insert_at(self.map.len(), KeyHash::of(member), member, score);
    }

    fn insert_at(&mut self, rank: usize, hash: KeyHash, member: &[u8], score: f64) -> Handle {
        let (handle, value) = self.map.insert(hash, member, size_of::<f64>());
        value.copy_from_slice(&score.to_le_bytes());
        self.order.insert(rank, Key { score, handle });
        handle
    }

    pub(super) fn rescore(
        &mut self,
        old: Key,
        member: &[u8],
        score: f64,
        trail: Option<&mut Trail>,
    ) {
        if let Some(trail) = trail {
            self.keep(old, trail);
            trail.note_written(old.handle);
        }
        let (from, place) = (self.rank_of(old), self.place_for(member, score));
        let (to, key) = (place - usize::from(place > from), Key { score, ..old });
        if to == from {
            self.order.replace(from, key);
        } else {
            self.order.remove(from);
            self.order.insert(to, key);
        }
        self.map.value_mut(old.handle).copy_from_slice(&score.to_le_bytes());
    }

    pub(super) fn remove(&mut self, hash: KeyHash, key: Key, mut trail: Option<&mut Trail>) {
        trail.iter_mut().for_each(|trail| self.keep(key, trail));
        self.order.remove(self.rank_of(key));
        self.map.remove(hash, key.handle);
        self.compact(trail);
    }

    /// Works a leaf at a time, so that the cache misses of its members overlap.
    pub(super) fn remove_ranks(&mut self, mut ranks: Range<usize>, mut trail: Option<&mut Trail>) {
        let mut doomed = SmallVec::<[(KeyHash, Handle); WIDTH_MAX]>::new();
        while !ranks.is_empty() {
            let (leaf, run) = self.load_run(ranks.end - 1, &ranks);
            if let Some(trail) = &mut trail {
                run.clone().rev().for_each(|index| self.keep(leaf.get(index), trail));
            }
            for &handle in &leaf.handles()[run] {
                let hash = KeyHash::of(self.member(handle));
                self.map.prefetch_bucket(hash);
                doomed.push((hash, handle));
            }
            while let Some((hash, handle)) = doomed.pop() {
                ranks.end -= 1;
                self.order.remove(ranks.end);
                self.map.remove(hash, handle);
            }
            self.compact(trail.as_deref_mut());
        }
    }

    fn compact(&mut self, mut trail: Option<&mut Trail>) {
        self.map.compact(|arena, old, new| {
            trail.iter_mut().for_each(|trail| trail.note_moved(old, new));
            let score = decode(ByteMap::entry_in(arena, new)).1;
            let member_of = |handle| ByteMap::entry_in(arena, handle).0;
            let rank = rank_in(&self.order, Key { score, handle: old }, member_of);
            self.order.replace(rank, Key { score, handle: new });
        });
    }

    /// As `Tree::run_at`, and starts loading the members of the run.
    #[inline]
    fn load_run(&self, rank: usize, within: &Range<usize>) -> (&Keys, Range<usize>) {
        let (leaf, run) = self.order.run_at(rank, within);
        leaf.handles()[run.clone()].iter().for_each(|&handle| self.map.prefetch(handle));
        (leaf, run)
    }

    #[inline]
    pub(super) fn range(&self, ranks: Range<usize>, direction: Direction) -> Members<'_> {
        Members { set: self, ranks, direction, leaf: None, run: 0..0 }
    }
}

pub struct Members<'a> {
    set: &'a SortedSet,
    /// Those that no run has covered yet.
    ranks: Range<usize>,
    direction: Direction,
    leaf: Option<&'a Keys>,
    run: Range<usize>,
}

impl Members<'_> {
    #[inline]
    fn next_key(&mut self) -> Option<Key> {
        if self.run.is_empty() {
            let rank = self.direction.next(&mut self.ranks.clone())?;
            let (leaf, run) = self.set.load_run(rank, &self.ranks);
            self.ranks = self.direction.window(self.ranks.clone(), run.len(), usize::MAX);
            (self.leaf, self.run) = (Some(leaf), run);
        }
        Some(self.leaf?.get(self.direction.next(&mut self.run)?))
    }
}

impl<'a> Iterator for Members<'a> {
    type Item = (&'a [u8], f64);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.next_key().map(|key| (self.set.member(key.handle), key.score))
    }
}

impl ValueType for SortedSet {
    const KIND: Kind = Kind::SortedSet;
}

impl Large for SortedSet {
    fn heap_bytes(&self) -> usize {
        self.map.heap_bytes() + self.order.heap_bytes()
    }

    fn is_emptied(&self) -> bool {
        self.map.len() == 0
    }

    fn is_full(&self) -> bool {
        self.map.is_full()
    }

    fn encoding(&self) -> &'static str {
        "skiplist"
    }

    fn duplicate(&self) -> Box<dyn Large> {
        Box::new(self.clone())
    }

    fn prefetch(&self, member: KeyHash, entry: bool) {
        self.map.prefetch_search(member, entry);
    }

    /// Highest first, which is the order that Redis loads fastest.
    fn keep_next(&self, trail: &mut Trail) {
        let passed = trail.lowest_passed.as_ref();
        let end = passed.map_or(self.map.len(), |(score, member)| self.place_for(member, *score));
        assert!(end > 0, "every member was kept or has been walked");
        let mut members = self.range(end.saturating_sub(trail.step)..end, Direction::Descending);
        let kept = std::iter::from_fn(|| members.next_key()).inspect(|key| {
            trail.keep(
                key.handle,
                Member::Scored(Element::Bytes(self.member(key.handle)), key.score),
            );
        });
        trail.lowest_passed = kept.last().map(|key| (key.score, self.member(key.handle).to_vec()));
    }

    fn validate(&self) {
        self.map.validate();
        assert_eq!(self.order.validate(), self.map.len());
        let members = || self.range(0..self.map.len(), Direction::Ascending);
        assert!(members().is_sorted_by(|a, b| (a.1, a.0) < (b.1, b.0)));
        for (member, score) in members() {
            assert_eq!(self.find(KeyHash::of(member), member).map(|key| key.score), Some(score));
        }
    }
}
