//! The three ways to name a range of a sorted set, each of which comes down to a range of ranks.

use std::ops::Range;

use ebbcache_protocol::number::{parse_f64, parse_i64};

use crate::command::common::index_range;
use crate::command::prelude::*;
use crate::value::View;
use crate::value::sorted_set::{Direction, SortedSet};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum By {
    Rank,
    Score,
    Name,
}

/// A place between members.
#[derive(Clone, Copy)]
pub enum Cut<'a> {
    Start,
    BeforeScore(f64),
    AfterScore(f64),
    BeforeName(&'a [u8]),
    AfterName(&'a [u8]),
    End,
}

pub enum Interval<'a> {
    /// Inclusive, counted in the direction; negative ones count from the far end.
    Indexes(i64, i64, Direction),
    Between(Cut<'a>, Cut<'a>),
}

impl<'a> Interval<'a> {
    /// `from` is the end that comes first in `direction`.
    #[inline]
    pub fn parse(by: By, from: &'a [u8], to: &'a [u8], direction: Direction) -> Result<Self> {
        let (min, max) = if direction == Direction::Ascending { (from, to) } else { (to, from) };
        match by {
            By::Rank => {
                let index = |text| parse_i64(text).ok_or(CommandError::NOT_AN_INTEGER);
                Ok(Self::Indexes(index(from)?, index(to)?, direction))
            }
            By::Score => Ok(Self::Between(
                score_cut(min, Cut::BeforeScore, Cut::AfterScore)?,
                score_cut(max, Cut::AfterScore, Cut::BeforeScore)?,
            )),
            By::Name => Ok(Self::Between(
                name_cut(min, Cut::BeforeName, Cut::AfterName)?,
                name_cut(max, Cut::AfterName, Cut::BeforeName)?,
            )),
        }
    }

    #[inline]
    pub fn ranks(&self, set: View<SortedSet>) -> Range<usize> {
        match *self {
            Self::Indexes(start, stop, direction) => {
                let indexes = index_range(start, stop, set.len());
                direction.window(0..set.len(), indexes.start, indexes.len())
            }
            Self::Between(min, max) => {
                let start = min.rank(set);
                start..max.rank(set).max(start)
            }
        }
    }
}

impl Cut<'_> {
    /// The number of members before it.
    #[inline]
    fn rank(self, set: View<SortedSet>) -> usize {
        match self {
            Self::Start | Self::BeforeScore(f64::NEG_INFINITY) => 0,
            Self::End | Self::AfterScore(f64::INFINITY) => set.len(),
            Self::BeforeScore(bound) => set.count_scores(|score| score < bound),
            Self::AfterScore(bound) => set.count_scores(|score| score <= bound),
            Self::BeforeName(bound) => set.count_members(|member| member < bound),
            Self::AfterName(bound) => set.count_members(|member| member <= bound),
        }
    }
}

type MakeCut<'a, T> = fn(T) -> Cut<'a>;

#[inline]
fn score_cut<'a>(
    text: &[u8],
    inclusive: MakeCut<'a, f64>,
    exclusive: MakeCut<'a, f64>,
) -> Result<Cut<'a>> {
    let (cut, text) = text.strip_prefix(b"(").map_or((inclusive, text), |rest| (exclusive, rest));
    let bound = parse_f64(text).or_else(|| parse_loose_bound(text));
    bound.map(cut).ok_or(CommandError::new("ERR min or max is not a float"))
}

/// What Redis takes as a bound though not as a score: nothing at all, leading space, a number
/// that rounds to zero or infinity, and anything after a zero byte.
#[cold]
fn parse_loose_bound(text: &[u8]) -> Option<f64> {
    let text = str::from_utf8(text.split(|&byte| byte == 0).next()?).ok()?;
    if text.is_empty() {
        return Some(0.0);
    }
    let text = text.trim_start_matches([' ', '\t', '\n', '\x0B', '\x0C', '\r']);
    parse_f64(text.as_bytes()).or_else(|| text.parse().ok().filter(|bound: &f64| !bound.is_nan()))
}

fn name_cut<'a>(
    text: &'a [u8],
    inclusive: MakeCut<'a, &'a [u8]>,
    exclusive: MakeCut<'a, &'a [u8]>,
) -> Result<Cut<'a>> {
    match text {
        [b'-'] | [b'-', 0, ..] => Ok(Cut::Start),
        [b'+'] | [b'+', 0, ..] => Ok(Cut::End),
        [b'[', name @ ..] => Ok(inclusive(name)),
        [b'(', name @ ..] => Ok(exclusive(name)),
        _ => Err(CommandError::new("ERR min or max not valid string range item")),
    }
}
