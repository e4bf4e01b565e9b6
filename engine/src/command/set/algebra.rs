//! Intersection, union and difference.
//!
//! Each walks one set and sifts its members through others, a batch at a time so that the cache
//! misses overlap. Time is linear in the sizes of the inputs, however many there are.

use std::ops::ControlFlow::{self, Break, Continue};

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use smallvec::SmallVec;

use crate::command::prelude::*;
use crate::keyspace::Db;
use crate::table::KeyHash;
use crate::value::View;
use crate::value::builder::KeptWorkspace;
use crate::value::element::Element;
use crate::value::lookahead::in_batches;
use crate::value::set::{Set, SetBuilder};

/// The most that a member costs beyond its text: lengths, padding and its slot in a table.
const MEMBER_OVERHEAD: usize = 12;
/// How many times larger a packed set can become as a table: a one-byte integer and its overhead.
const UNPACKING_FACTOR: usize = 16;
/// A slot of `Seen`, in a table that is partly empty.
const SEEN_BYTES_PER_MEMBER: usize = 2 * size_of::<Element>();
/// Adding a member to a set costs about as much as this many lookups.
const LOOKUPS_PER_INSERT: usize = 3;

type Sets<'a> = SmallVec<[View<'a, Set>; 4]>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Intersection,
    Union,
    Difference,
}

/// Looks the keys up, and gives the most that a set of all their members could take.
fn look_up(cx: &mut Context, keys: &[&[u8]]) -> Result<usize> {
    keys.iter().try_fold(0_usize, |total, key| {
        Ok(total.saturating_add(match cx.get::<Set>(key)?.unwrap_or_default() {
            View::Packed(bytes) => bytes.len() * UNPACKING_FACTOR,
            large => large.stored_bytes(),
        }))
    })
}

/// The sets of keys that have been looked up.
fn sets_of<'a>(db: &'a Db, keys: &[&[u8]]) -> Sets<'a> {
    let set = |key: &&[u8]| db.again(key).and_then(|entry| entry.value().typed().ok());
    keys.iter().map(|key| set(key).unwrap_or_default()).collect()
}

/// Keeps the members for which `stays(index, member)` holds, at the start of `batch`.
#[inline]
fn retain<'b, 'a>(
    batch: &'b mut [Element<'a>],
    mut stays: impl FnMut(usize, Element<'a>) -> bool,
) -> &'b mut [Element<'a>] {
    let mut kept = 0;
    for index in 0..batch.len() {
        batch[kept] = batch[index];
        kept += usize::from(stays(index, batch[index]));
    }
    &mut batch[..kept]
}

/// Keeps the members that are in all of the `sieves`, or with `keep` false in none.
fn sift<'b, 'a>(
    mut batch: &'b mut [Element<'a>],
    sieves: &[View<Set>],
    keep: bool,
) -> &'b mut [Element<'a>] {
    for sieve in sieves {
        if batch.is_empty() {
            break;
        }
        let found = sieve.contains_each(batch);
        batch = retain(batch, |index, _| (found >> index & 1 == 1) == keep);
    }
    batch
}

/// Members that have been met, borrowed from their sets.
#[derive(Default)]
struct Seen<'a>(HashTable<Element<'a>>);

impl<'a> Seen<'a> {
    fn hash(member: &Element) -> u64 {
        KeyHash::of(&member.text()).spread()
    }

    /// Says whether the member is new.
    fn insert(&mut self, member: Element<'a>) -> bool {
        let text = member.text();
        match self.0.entry(Self::hash(&member), |seen| *seen.text() == *text, Self::hash) {
            Entry::Occupied(_) => false,
            Entry::Vacant(entry) => {
                entry.insert(member);
                true
            }
        }
    }

    fn contains(&self, member: Element) -> bool {
        let text = member.text();
        self.0.find(Self::hash(&member), |seen| *seen.text() == *text).is_some()
    }
}

/// The members of all the sets in ascending order, if all have the form for integers.
fn merge_integers(sets: &[View<Set>]) -> Option<SmallVec<[i64; 32]>> {
    let (mut all, mut distinct) = (SmallVec::new(), 0);
    for set in sets {
        all.extend(set.integers()?);
        // Dropping repeats on the way keeps many equal inputs from taking memory.
        if all.len() > 4 * distinct {
            distinct = sort_distinct(&mut all);
        }
    }
    sort_distinct(&mut all);
    Some(all)
}

fn sort_distinct(values: &mut SmallVec<[i64; 32]>) -> usize {
    // This sort merges the runs that are in order already.
    values.sort();
    values.dedup();
    values.len()
}

fn union<'a, B>(
    sets: &[View<'a, Set>],
    mut emit: impl FnMut(&[Element<'a>]) -> ControlFlow<B>,
) -> ControlFlow<B> {
    if let Some(integers) = merge_integers(sets) {
        return in_batches(integers.iter().copied().map(Element::Integer), &mut |batch| {
            emit(batch)
        });
    }
    // One set is emitted whole. Among packed ones it is the first, which gives Redis's order.
    let large = (0..sets.len()).filter(|&at| matches!(sets[at], View::Large(_)));
    let whole = large.max_by_key(|&at| sets[at].len()).unwrap_or(0);
    sets[whole].batches(&mut |batch| emit(batch))?;
    let mut seen = Seen::default();
    (0..sets.len()).filter(|&at| at != whole).try_for_each(|at| {
        sets[at].batches(&mut |batch| {
            let new = sift(batch, &[sets[whole]], false);
            emit(if sets.len() > 2 { retain(new, |_, member| seen.insert(member)) } else { new })
        })
    })
}

fn difference<'a, B>(
    first: View<'a, Set>,
    others: &[View<'a, Set>],
    mut emit: impl FnMut(&[Element<'a>]) -> ControlFlow<B>,
) -> ControlFlow<B> {
    let (small, big): (Sets, Sets) =
        others.iter().copied().partition(|set| set.len() * LOOKUPS_PER_INSERT < first.len());
    if small.len() <= 1 {
        return first.batches(&mut |batch| emit(sift(batch, others, false)));
    }
    // Sets too small to be worth a pass over the first are merged into one.
    let mut merged = Seen::default();
    small.iter().flat_map(|set| set.iter()).for_each(|member| _ = merged.insert(member));
    first.batches(&mut |batch| emit(sift(retain(batch, |_, it| !merged.contains(it)), &big, false)))
}

impl Operation {
    /// Emits the distinct members of the result in batches, until `emit` breaks.
    fn run<'a, B>(
        self,
        sets: &mut [View<'a, Set>],
        mut emit: impl FnMut(&[Element<'a>]) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        match self {
            Self::Intersection => {
                sets.sort_by_key(|set| set.len());
                sets[0].batches(&mut |batch| emit(sift(batch, &sets[1..], true)))
            }
            Self::Union => union(sets, emit),
            Self::Difference => difference(sets[0], &sets[1..], emit),
        }
    }

    /// About the most that `run` spends on the members that it has met.
    fn work_bytes(self, sets: &[View<Set>]) -> usize {
        if self == Self::Intersection || sets.len() <= 2 {
            return 0;
        }
        let lens = || sets.iter().map(|set| set.len());
        (lens().sum::<usize>() - lens().max().unwrap_or(0)) * SEEN_BYTES_PER_MEMBER
    }

    pub fn reply(self, cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
        look_up(cx, args.rest())?;
        let mut sets = sets_of(cx, args.rest());
        cx.afford(self.work_bytes(&sets))?;
        let (members, mut count) = (reply.defer(), 0);
        _ = self.run(&mut sets, |batch| {
            batch.iter().for_each(|member| member.reply(reply));
            count += batch.len();
            if reply.overflowed() { Break(()) } else { Continue(()) }
        });
        reply.close_set(members, count);
        Ok(())
    }

    pub fn store(self, cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
        let (destination, keys, packing) = (args.bytes()?, args.rest(), cx.config().packing);
        let event = Event::set(match self {
            Self::Intersection => "sinterstore",
            Self::Union => "sunionstore",
            Self::Difference => "sdiffstore",
        });
        self.reserve_result(cx, keys)?;
        let mut workspace = KeptWorkspace::take();
        let (mut result, mut count) = (SetBuilder::new(&packing, &mut workspace), 0);
        let outcome = self.run(&mut sets_of(cx, keys), |batch| {
            count += batch.len();
            batch.iter().try_for_each(|&member| result.push(member)).map_or_else(Break, Continue)
        });
        if let Break(flaw) = outcome {
            return Err(flaw.into());
        }
        cx.set(destination, result.finish()?, Ttl::Clear, event);
        reply.count(count);
        Ok(())
    }

    /// Near the memory limit the result is measured first, so that a small result of large
    /// inputs neither evicts nor is refused.
    fn reserve_result(self, cx: &mut Context, keys: &[&[u8]]) -> Result {
        let most = look_up(cx, keys)?;
        cx.afford(self.work_bytes(&sets_of(cx, keys)))?;
        if cx.has_room(most) && cx.keyspace().can_survive(most) {
            return Ok(());
        }
        let mut bytes = 0;
        _ = self.run::<()>(&mut sets_of(cx, keys), |batch| {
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
    look_up(cx, keys)?;
    let mut count = 0;
    _ = Operation::Intersection.run(&mut sets_of(cx, keys), |batch| {
        count += batch.len();
        if count < limit { Continue(()) } else { Break(()) }
    });
    reply.count(count.min(limit));
    Ok(())
}
