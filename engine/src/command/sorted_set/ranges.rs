//! Commands that read, count, copy or remove a range.

use std::ops::Range;

use super::interval::{By, Interval};
use super::output::{reply_members, store};
use super::spelling::is_beyond_valkey;
use crate::command::prelude::*;
use crate::value::View;
use crate::value::sorted_set::Direction::{self, Ascending, Descending};
use crate::value::sorted_set::{Scored, SortedSet};

/// The arguments of `ZRANGE` and its relatives, after the key.
struct Query<'a> {
    by: By,
    interval: Interval<'a>,
    direction: Direction,
    skip: usize,
    count: usize,
    with_scores: bool,
}

/// What a command's name has already settled about its query.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Open,
    Storing,
    Fixed(By, Direction),
}

impl<'a> Query<'a> {
    #[inline]
    fn parse(mut args: Args<'a>, form: Form) -> Result<Self> {
        let (from, to) = (args.bytes()?, args.bytes()?);
        let (mut by, mut direction) = match form {
            Form::Fixed(by, direction) => (Some(by), Some(direction)),
            Form::Open | Form::Storing => (None, None),
        };
        let (mut offset, mut limit, mut with_scores) = (0, -1, false);
        while let Some(word) = args.keyword() {
            match &*word {
                b"withscores" if form != Form::Storing => with_scores = true,
                b"limit" if args.len() >= 2 => (offset, limit) = (args.integer()?, args.integer()?),
                b"rev" if direction.is_none() => direction = Some(Descending),
                b"byscore" if by.is_none() => by = Some(By::Score),
                b"bylex" if by.is_none() => by = Some(By::Name),
                _ => return Err(CommandError::SYNTAX),
            }
        }
        let (by, direction) = (by.unwrap_or(By::Rank), direction.unwrap_or(Ascending));
        if by == By::Rank && limit != -1 {
            return Err(CommandError::new(
                "ERR syntax error, LIMIT is only supported in combination with either BYSCORE or \
                 BYLEX",
            ));
        }
        if by == By::Name && with_scores {
            return Err(CommandError::new(
                "ERR syntax error, WITHSCORES not supported in combination with BYLEX",
            ));
        }
        // A negative offset skips everything, and a negative limit is none.
        let unsigned = |number: i64| number.try_into().unwrap_or(usize::MAX);
        let skip = if by == By::Rank { 0 } else { unsigned(offset) };
        let interval = Interval::parse(by, from, to, direction)?;
        Ok(Self { by, interval, direction, skip, count: unsigned(limit), with_scores })
    }

    #[inline]
    fn ranks(&self, set: View<SortedSet>) -> Range<usize> {
        self.direction.window(self.interval.ranks(set), self.skip, self.count)
    }
}

fn range(cx: &mut Context, mut args: Args, reply: &mut Reply, form: Form) -> Result {
    let key = args.bytes()?;
    let query = Query::parse(args, form)?;
    let set = cx.get::<SortedSet>(key)?.unwrap_or(View::Packed(&[]));
    let ranks = query.ranks(set);
    reply_members(ranks.len(), set.range(ranks, query.direction), query.with_scores, reply);
    Ok(())
}

pub fn zrange(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    range(cx, args, reply, Form::Open)
}

pub fn zrevrange(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    range(cx, args, reply, Form::Fixed(By::Rank, Descending))
}

pub fn zrangebyscore(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    range(cx, args, reply, Form::Fixed(By::Score, Ascending))
}

pub fn zrevrangebyscore(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    range(cx, args, reply, Form::Fixed(By::Score, Descending))
}

pub fn zrangebylex(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    range(cx, args, reply, Form::Fixed(By::Name, Ascending))
}

pub fn zrevrangebylex(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    range(cx, args, reply, Form::Fixed(By::Name, Descending))
}

/// Among unequal scores, each server has its own idea of a range of names.
fn may_differ_elsewhere(by: By, bounds: &[&[u8]]) -> bool {
    by == By::Name || bounds.iter().any(|bound| is_beyond_valkey(bound))
}

pub fn zrangestore(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let (destination, source) = (args.bytes()?, args.bytes()?);
    let (bounds, query) = (&args.rest()[..2], Query::parse(args, Form::Storing)?);
    if may_differ_elsewhere(query.by, bounds) {
        cx.record_results();
    }
    cx.get::<SortedSet>(source)?;
    store(cx, destination, "zrangestore", reply, |db| {
        let Some(entry) = db.again(source) else { return Ok(Vec::new()) };
        let set = entry.value().typed::<SortedSet>()?;
        Ok(set.range(query.ranks(set), Ascending).map(Scored::from).collect())
    })
}

#[inline]
fn parse_key_and_interval(mut args: Args<'_>, by: By) -> Result<(&[u8], Interval<'_>)> {
    Ok((args.bytes()?, Interval::parse(by, args.bytes()?, args.bytes()?, Ascending)?))
}

fn count(cx: &mut Context, args: Args, reply: &mut Reply, by: By) -> Result {
    let (key, interval) = parse_key_and_interval(args, by)?;
    reply.count(cx.get::<SortedSet>(key)?.map_or(0, |set| interval.ranks(set).len()));
    Ok(())
}

pub fn zcount(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    count(cx, args, reply, By::Score)
}

pub fn zlexcount(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    count(cx, args, reply, By::Name)
}

fn remove(cx: &mut Context, args: Args, reply: &mut Reply, by: By, event: &'static str) -> Result {
    let (key, interval) = parse_key_and_interval(args, by)?;
    let removed = cx.update::<SortedSet, _>(key, Event::sorted_set(event), |set| {
        let ranks = interval.ranks(set.view());
        set.remove_ranks(ranks.clone());
        Ok(ranks)
    })?;
    let removed = removed.unwrap_or(0..0);
    if !removed.is_empty() && cx.is_recording() && may_differ_elsewhere(by, &args.rest()[1..]) {
        let [first, last] = [removed.start, removed.end - 1].map(|rank| rank.to_string());
        cx.record(&[b"ZREMRANGEBYRANK", key, first.as_bytes(), last.as_bytes()]);
    }
    reply.count(removed.len());
    Ok(())
}

pub fn zremrangebyrank(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    remove(cx, args, reply, By::Rank, "zremrangebyrank")
}

pub fn zremrangebyscore(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    remove(cx, args, reply, By::Score, "zremrangebyscore")
}

pub fn zremrangebylex(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    remove(cx, args, reply, By::Name, "zremrangebylex")
}
