//! Union, intersection and difference. An input is a sorted set, or a set whose scores are all 1.
//!
//! Scores are aggregated from the smallest input to the largest, as in Redis: floating-point sums
//! depend on the order.

use std::ops::ControlFlow::{self, Break, Continue};

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use crate::command::prelude::*;
use crate::table::KeyHash;
use crate::value::set::Set;
use crate::value::sorted_set::{Scored, SortedSet};
use crate::value::{AnyView, Kind, View};

#[derive(Clone, Copy)]
pub enum Source<'a> {
    Sorted(View<'a, SortedSet>),
    Plain(View<'a, Set>),
}

pub struct Input<'a> {
    pub source: Source<'a>,
    pub weight: f64,
}

#[derive(Clone, Copy)]
pub enum Aggregate {
    Sum,
    Min,
    Max,
    /// Sums the weights of the inputs that have the member.
    Count,
}

impl<'a> Source<'a> {
    /// A missing key is an empty input.
    pub fn new(value: Option<AnyView<'a>>) -> Result<Self> {
        match value {
            None => Ok(Self::Sorted(View::Packed(&[]))),
            Some(value) if value.kind == Kind::Set => value.typed().map(Self::Plain),
            Some(value) => value.typed().map(Self::Sorted),
        }
    }

    fn len(self) -> usize {
        match self {
            Self::Sorted(set) => set.len(),
            Self::Plain(set) => set.len(),
        }
    }

    #[inline]
    fn score(self, member: &[u8]) -> Option<f64> {
        match self {
            Self::Sorted(set) => set.score(member),
            Self::Plain(set) => set.contains(member).then_some(1.0),
        }
    }

    #[inline]
    fn visit_until(self, visit: impl FnMut(Scored<'a>) -> ControlFlow<()>) {
        _ = match self {
            Self::Sorted(set) => set.iter().map(Scored::from).try_for_each(visit),
            Self::Plain(set) => set.iter().map(|it| Scored::from((it, 1.0))).try_for_each(visit),
        };
    }

    #[inline]
    fn visit(self, mut visit: impl FnMut(Scored<'a>)) {
        self.visit_until(|scored| {
            visit(scored);
            Continue(())
        });
    }
}

fn zero_if_nan(score: f64) -> f64 {
    if score.is_nan() { 0.0 } else { score }
}

impl Aggregate {
    fn weigh(self, score: f64, weight: f64) -> f64 {
        if let Self::Count = self { weight } else { score * weight }
    }

    fn fold(self, total: f64, score: f64) -> f64 {
        match self {
            Self::Sum | Self::Count => zero_if_nan(total + score),
            Self::Min if score < total => score,
            Self::Max if score > total => score,
            Self::Min | Self::Max => total,
        }
    }
}

/// Distinct members, in the order they came.
#[derive(Default)]
struct Collected<'a> {
    members: Vec<Scored<'a>>,
    index: HashTable<usize>,
}

fn hash(member: &[u8]) -> u64 {
    KeyHash::of(member).spread()
}

impl<'a> Collected<'a> {
    fn with_capacity(len: usize) -> Self {
        Self { members: Vec::with_capacity(len), index: HashTable::with_capacity(len) }
    }

    /// Adds the member, or folds its score into the one that it has.
    #[inline]
    fn add(&mut self, new: Scored<'a>, aggregate: Aggregate) {
        let members = &mut self.members;
        let is_same = |&at: &usize| *members[at].member == *new.member;
        match self.index.entry(hash(&new.member), is_same, |&at| hash(&members[at].member)) {
            Entry::Occupied(entry) => {
                let total = &mut members[*entry.get()].score;
                *total = aggregate.fold(*total, new.score);
            }
            Entry::Vacant(entry) => {
                entry.insert(members.len());
                members.push(new);
            }
        }
    }

    fn contains(&self, member: &[u8]) -> bool {
        self.index.find(hash(member), |&at| *self.members[at].member == *member).is_some()
    }
}

pub fn union<'a>(inputs: &mut [Input<'a>], aggregate: Aggregate) -> Vec<Scored<'a>> {
    inputs.sort_by_key(|input| input.source.len());
    let mut all = Collected::with_capacity(inputs.last().map_or(0, |input| input.source.len()));
    for input in inputs {
        input.source.visit(|Scored { member, score }| {
            let score = zero_if_nan(aggregate.weigh(score, input.weight));
            all.add(Scored { member, score }, aggregate);
        });
    }
    all.members
}

/// Visits at most `limit` of the members that every input has.
pub fn intersect<'a>(
    inputs: &mut [Input<'a>],
    aggregate: Aggregate,
    mut limit: usize,
    mut visit: impl FnMut(Scored<'a>),
) {
    inputs.sort_by_key(|input| input.source.len());
    let [smallest, others @ ..] = inputs else { return };
    smallest.source.visit_until(|Scored { member, score }| {
        let first = zero_if_nan(aggregate.weigh(score, smallest.weight));
        let total = others.iter().try_fold(first, |total, Input { source, weight }| {
            Some(aggregate.fold(total, aggregate.weigh(source.score(&member)?, *weight)))
        });
        if let Some(score) = total {
            visit(Scored { member, score });
            limit -= 1;
        }
        if limit == 0 { Break(()) } else { Continue(()) }
    });
}

pub fn difference<'a>(inputs: &[Input<'a>]) -> Vec<Scored<'a>> {
    let [first, others @ ..] = inputs else { return Vec::new() };
    // Reading a small input once is cheaper than asking it about every member of the first.
    let (mut excluded, mut large) = (Collected::default(), Vec::new());
    for Input { source, .. } in others {
        if source.len() <= first.source.len() / 2 {
            source.visit(|scored| excluded.add(scored, Aggregate::Min));
        } else {
            large.push(source);
        }
    }
    let mut kept = Vec::new();
    first.source.visit(|scored| {
        let member = &*scored.member;
        if !excluded.contains(member) && large.iter().all(|set| set.score(member).is_none()) {
            kept.push(scored);
        }
    });
    kept
}
