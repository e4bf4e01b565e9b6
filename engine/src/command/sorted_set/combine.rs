//! Union, intersection and difference. An input is a sorted set, or a set whose scores are all 1.
//!
//! Scores are aggregated from the smallest input to the largest, as in Redis: floating-point sums
//! depend on the order.

use std::ops::ControlFlow::{self, Break, Continue};

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use smallvec::SmallVec;

use crate::command::prelude::*;
use crate::table::KeyHash;
use crate::value::element::Element;
use crate::value::lookahead::BATCH;
use crate::value::set::Set;
use crate::value::sorted_set::{Scored, SortedSet};
use crate::value::{AnyView, Kind, View};

type Batch<'a> = SmallVec<[Scored<'a>; BATCH]>;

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

    pub fn len(self) -> usize {
        match self {
            Self::Sorted(set) => set.len(),
            Self::Plain(set) => set.len(),
        }
    }

    /// Calls `found` with the index and the score of each member of `batch` that it has.
    #[inline]
    fn score_each(self, batch: &[Scored], mut found: impl FnMut(usize, f64)) {
        match self {
            Self::Sorted(set) => set.score_each(batch, found),
            Self::Plain(set) => {
                let members = batch.iter().map(|scored| Element::Bytes(&scored.member));
                let marks = set.contains_each(&members.collect::<SmallVec<[_; BATCH]>>());
                (0..batch.len()).filter(|at| marks >> at & 1 == 1).for_each(|at| found(at, 1.0));
            }
        }
    }

    /// Lends `visit` its members a batch at a time, until that breaks.
    #[inline]
    fn visit_batches(self, mut visit: impl FnMut(&mut Batch<'a>) -> ControlFlow<()>) {
        let mut batch = Batch::new();
        let add = |scored| {
            batch.push(scored);
            if batch.len() == BATCH {
                visit(&mut batch)?;
                batch.clear();
            }
            Continue(())
        };
        if self.visit_until(add).is_continue() {
            _ = visit(&mut batch);
        }
    }

    #[inline]
    fn visit_until(self, visit: impl FnMut(Scored<'a>) -> ControlFlow<()>) -> ControlFlow<()> {
        match self {
            Self::Sorted(set) => set.iter().map(Scored::from).try_for_each(visit),
            Self::Plain(set) => set.iter().map(|it| Scored::from((it, 1.0))).try_for_each(visit),
        }
    }

    #[inline]
    fn visit(self, mut visit: impl FnMut(Scored<'a>)) {
        _ = self.visit_until(|scored| {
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
    smallest.source.visit_batches(|batch| {
        for Scored { score, .. } in batch.iter_mut() {
            *score = zero_if_nan(aggregate.weigh(*score, smallest.weight));
        }
        for Input { source, weight } in others.iter() {
            let mut scores = [None; BATCH];
            source
                .score_each(batch, |at, score| scores[at] = Some(aggregate.weigh(score, *weight)));
            let mut scores = scores.into_iter();
            batch.retain(|total| {
                let score = scores.next().flatten();
                score.map(|score| total.score = aggregate.fold(total.score, score)).is_some()
            });
            if batch.is_empty() {
                break;
            }
        }
        batch.truncate(limit);
        limit -= batch.len();
        batch.drain(..).for_each(&mut visit);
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
    first.source.visit_batches(|batch| {
        if !excluded.members.is_empty() {
            batch.retain(|scored| !excluded.contains(&scored.member));
        }
        for source in &large {
            let mut is_there = [false; BATCH];
            source.score_each(batch, |at, _| is_there[at] = true);
            let mut is_there = is_there.into_iter();
            batch.retain(|_| is_there.next() == Some(false));
            if batch.is_empty() {
                break;
            }
        }
        kept.extend(batch.drain(..));
        Continue(())
    });
    kept
}
