//! Intersection, union and difference.
//!
//! Each walks one set and sifts its members through others, a batch at a time so that the cache
//! misses overlap. Time is linear in the sizes of the inputs, however many there are.

use std::ops::ControlFlow::{self, Break, Continue};

use smallvec::SmallVec;

use super::members::reply_members;
use crate::command::prelude::*;
use crate::config::Packing;
use crate::value::element::Element;
use crate::value::lookahead::BATCH;
use crate::value::set::Set;
use crate::value::{Value, View};

/// The most that a member costs beyond its text: lengths, padding and its slot in a table.
const MEMBER_OVERHEAD: usize = 12;
/// How many times larger a packed set can become as a table: a one-byte integer and its overhead.
const UNPACKING_FACTOR: usize = 16;
/// Adding a member to a set costs about as much as this many lookups.
const LOOKUPS_PER_INSERT: usize = 3;

type Sets<'a> = SmallVec<[View<'a, Set>; 4]>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Intersection,
    Union,
    Difference,
}

fn read_sets<'a>(cx: &'a mut Context, keys: &[&[u8]], lookup: Lookup) -> Result<Sets<'a>> {
    Ok(cx.get_all::<Set>(keys, lookup)?.into_iter().map(Option::unwrap_or_default).collect())
}

/// Emits the members of `source` that are in all of the `sieves`, or with `keep` false in none.
fn sift(
    source: View<Set>,
    sieves: &[View<Set>],
    keep: bool,
    mut emit: impl FnMut(&[Element]) -> ControlFlow<()>,
) -> ControlFlow<()> {
    let mut members = source.iter();
    loop {
        let mut batch: SmallVec<[Element; BATCH]> = members.by_ref().take(BATCH).collect();
        if batch.is_empty() {
            return Continue(());
        }
        for sieve in sieves {
            sieve.prefetch_members(batch.iter().map(|member| member.text()));
            batch.retain(|member| sieve.contains_element(*member) == keep);
            if batch.is_empty() {
                break;
            }
        }
        emit(&batch)?;
    }
}

fn view_of<'a>(set: &'a Value) -> View<'a, Set> {
    set.view().typed().expect("it was built as a set")
}

impl Operation {
    /// Emits the result in batches, until `emit` breaks. A union may repeat members, unless it is
    /// of two sets and one is large.
    fn run(
        self,
        sets: &mut [View<Set>],
        packing: &Packing,
        mut emit: impl FnMut(&[Element]) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        match self {
            Self::Intersection => {
                sets.sort_by_key(|set| set.len());
                sift(sets[0], &sets[1..], true, emit)
            }
            Self::Union => {
                let large = (0..sets.len()).filter(|&at| matches!(sets[at], View::Large(_)));
                let largest = large.max_by_key(|&at| sets[at].len());
                sets.iter().enumerate().try_for_each(|(at, &set)| {
                    let sieve = largest.filter(|&largest| largest != at).map(|at| sets[at]);
                    sift(set, sieve.as_slice(), false, &mut emit)
                })
            }
            Self::Difference => {
                // Sets too small to be worth a pass over the first are merged into one.
                let (first, others) = (sets[0], sets[1..].iter().copied());
                let (mut small, big): (Sets, Sets) =
                    others.partition(|set| set.len() * LOOKUPS_PER_INSERT < first.len());
                let merged = (small.len() > 1).then(|| Self::Union.build(&mut small, packing));
                let small = merged.as_ref().map(view_of).or(small.first().copied());
                let sieves: Sets = big.iter().copied().chain(small).collect();
                sift(first, &sieves, false, emit)
            }
        }
    }

    fn build(self, sets: &mut [View<Set>], packing: &Packing) -> Value<'static> {
        Value::build::<Set>(packing, |result| {
            _ = self.run(sets, packing, |batch| {
                result.view().prefetch_members(batch.iter().map(|member| member.text()));
                batch.iter().for_each(|&member| _ = result.insert(member));
                Continue(())
            });
        })
    }

    pub fn reply(self, cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
        let packing = cx.config().packing;
        let mut sets = read_sets(cx, args.rest(), Lookup::READ)?;
        let may_repeat = !matches!(sets[..], [_] | [View::Large(_), _] | [_, View::Large(_)]);
        if self == Self::Union && may_repeat {
            reply_members(view_of(&self.build(&mut sets, &packing)), reply);
            return Ok(());
        }
        let (members, mut count) = (reply.defer(), 0);
        _ = self.run(&mut sets, &packing, |batch| {
            batch.iter().for_each(|member| member.reply(reply));
            count += batch.len();
            if reply.overflowed() { Break(()) } else { Continue(()) }
        });
        reply.close_set(members, count);
        Ok(())
    }

    pub fn store(self, cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
        let (destination, keys, packing) = (args.bytes()?, args.rest(), cx.config().packing);
        self.reserve_result(cx, keys, &packing)?;
        let result = self.build(&mut read_sets(cx, keys, Lookup::empty())?, &packing);
        reply.count(view_of(&result).len());
        let event = Event::set(match self {
            Self::Intersection => "sinterstore",
            Self::Union => "sunionstore",
            Self::Difference => "sdiffstore",
        });
        cx.set(destination, result, Ttl::Clear, event);
        Ok(())
    }

    /// Near the memory limit the result is measured first, so that a small result of large
    /// inputs neither evicts nor is refused.
    fn reserve_result(self, cx: &mut Context, keys: &[&[u8]], packing: &Packing) -> Result {
        let most_bytes = |set: &View<Set>| match set {
            View::Packed(bytes) => bytes.len() * UNPACKING_FACTOR,
            View::Large(_) => set.stored_bytes(),
        };
        let most = read_sets(cx, keys, Lookup::READ)?.iter().map(most_bytes).sum();
        if cx.has_room(most) {
            return Ok(());
        }
        let mut bytes = 0;
        _ = self.run(&mut read_sets(cx, keys, Lookup::empty())?, packing, |batch| {
            bytes += batch.iter().map(|it| it.text().len() + MEMBER_OVERHEAD).sum::<usize>();
            Continue(())
        });
        cx.reserve(bytes)
    }
}

pub fn sintercard(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let too_few = CommandError::new("ERR numkeys should be greater than 0");
    let too_many = CommandError::new("ERR Number of keys can't be greater than number of args");
    let key_count = args.integer_or(1..=i64::MAX, too_few)?;
    let keys = args.take(key_count as usize).or(Err(too_many))?;
    let mut limit = usize::MAX;
    while args.len() > 1 && args.eat("limit") {
        limit = match args
            .integer_or(0..=i64::MAX, CommandError::new("ERR LIMIT can't be negative"))?
        {
            0 => usize::MAX,
            limit => limit as usize,
        };
    }
    args.finish()?;
    let (packing, mut count) = (cx.config().packing, 0);
    _ = Operation::Intersection.run(&mut read_sets(cx, keys, Lookup::READ)?, &packing, |batch| {
        count += batch.len();
        if count < limit { Continue(()) } else { Break(()) }
    });
    reply.count(count.min(limit));
    Ok(())
}
