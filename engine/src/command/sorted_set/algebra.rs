//! `ZUNION`, `ZINTER`, `ZDIFF` and their relatives: the arguments, and where the result goes.

use ebbcache_protocol::number::parse_f64;

use super::combine::{Aggregate, Input, Source, difference, intersect, union};
use super::output::{reply_members, store};
use super::spelling::is_beyond_valkey;
use crate::command::prelude::*;
use crate::keyspace::Db;
use crate::value::element::Element;
use crate::value::sorted_set::Scored;

/// What the list of a result, its index and its sorting spend on a member.
const WORK_BYTES_PER_MEMBER: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Operation {
    Union,
    Intersection,
    Difference,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Wanted {
    Members,
    Stored,
    Count,
}

struct Formula<'a> {
    operation: Operation,
    keys: &'a [&'a [u8]],
    /// Empty if none were given.
    weights: Vec<f64>,
    aggregate: Aggregate,
    with_scores: bool,
    limit: usize,
}

impl<'a> Formula<'a> {
    /// Also looks the keys up, since a wrong type is reported before a bad option.
    fn parse(
        cx: &mut Context,
        mut args: Args<'a>,
        operation: Operation,
        wanted: Wanted,
    ) -> Result<Self> {
        let keys = take_keys(&mut args)?;
        let mut most_members = None;
        for key in keys {
            let len = Source::new(cx.entry(key, Lookup::READ).map(|entry| entry.value()))?.len();
            most_members = Some(match (most_members, operation) {
                (None, _) => len,
                (Some(most), Operation::Union) => most + len,
                (Some(most), Operation::Intersection) => len.min(most),
                (Some(most), Operation::Difference) => most,
            });
        }
        let (mut weights, mut aggregate) = (Vec::new(), Aggregate::Sum);
        let (mut with_scores, mut limit) = (false, usize::MAX);
        let aggregates = operation != Operation::Difference && wanted != Wanted::Count;
        while let Some(word) = args.keyword() {
            match &*word {
                b"weights" if aggregates => weights = parse_weights(args.take(keys.len())?)?,
                b"aggregate" if aggregates => aggregate = parse_aggregate(&mut args)?,
                b"withscores" if wanted == Wanted::Members => with_scores = true,
                b"limit" if wanted == Wanted::Count => {
                    let negative = CommandError::new("ERR LIMIT can't be negative");
                    limit = match args.integer_or(0..=i64::MAX, negative)? {
                        0 => usize::MAX,
                        limit => limit as usize,
                    };
                }
                _ => return Err(CommandError::SYNTAX),
            }
        }
        if wanted != Wanted::Count {
            cx.afford(most_members.unwrap_or(0) * WORK_BYTES_PER_MEMBER)?;
        }
        Ok(Self { operation, keys, weights, aggregate, with_scores, limit })
    }

    fn inputs<'d>(&self, db: &'d Db) -> Result<Vec<Input<'d>>> {
        let weights = self.weights.iter().copied().chain(std::iter::repeat(1.0));
        let input = |(key, weight): (&&[u8], f64)| {
            Ok(Input { source: Source::new(db.again(key).map(|entry| entry.value()))?, weight })
        };
        self.keys.iter().zip(weights).map(input).collect()
    }

    /// The resulting members, in no order.
    fn evaluate<'d>(&self, db: &'d Db) -> Result<Vec<Scored<'d>>> {
        let mut inputs = self.inputs(db)?;
        Ok(match self.operation {
            Operation::Union => union(&mut inputs, self.aggregate),
            Operation::Difference => difference(&inputs),
            Operation::Intersection => {
                let mut common = Vec::new();
                intersect(&mut inputs, self.aggregate, self.limit, |scored| common.push(scored));
                common
            }
        })
    }
}

fn take_keys<'a>(args: &mut Args<'a>) -> Result<&'a [&'a [u8]]> {
    match args.integer()? {
        count @ 1.. => args.take(count as usize),
        _ => {
            let name = args.request()[0].to_ascii_lowercase();
            Err(CommandError::quoting(
                "ERR at least 1 input key is needed for '",
                &name,
                "' command",
            ))
        }
    }
}

fn parse_weights(texts: &[&[u8]]) -> Result<Vec<f64>> {
    let weights = texts.iter().map(|text| parse_f64(text)).collect::<Option<_>>();
    weights.ok_or(CommandError::new("ERR weight value is not a float"))
}

fn parse_aggregate(args: &mut Args) -> Result<Aggregate> {
    match args.keyword().as_deref() {
        Some(b"sum") => Ok(Aggregate::Sum),
        Some(b"min") => Ok(Aggregate::Min),
        Some(b"max") => Ok(Aggregate::Max),
        Some(b"count") => Ok(Aggregate::Count),
        _ => Err(CommandError::SYNTAX),
    }
}

fn reply_result(cx: &mut Context, args: Args, reply: &mut Reply, operation: Operation) -> Result {
    let formula = Formula::parse(cx, args, operation, Wanted::Members)?;
    let mut members = formula.evaluate(cx)?;
    members.sort_by(Scored::order);
    let pairs = members.iter().map(|scored| (Element::Bytes(&scored.member), scored.score));
    reply_members(members.len(), pairs, formula.with_scores, reply);
    Ok(())
}

fn store_result(
    cx: &mut Context,
    mut args: Args,
    reply: &mut Reply,
    operation: Operation,
    event: &'static str,
) -> Result {
    let destination = args.bytes()?;
    // Valkey refuses that aggregate, even if a later one overrides it.
    let may_be_refused =
        |word: &&[u8]| word.eq_ignore_ascii_case(b"count") || is_beyond_valkey(word);
    let formula = Formula::parse(cx, args, operation, Wanted::Stored)?;
    if cx.is_recording() && args.rest().iter().any(may_be_refused) {
        cx.record_results();
    }
    store(cx, destination, event, reply, |db| formula.evaluate(db))
}

pub fn zunion(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    reply_result(cx, args, reply, Operation::Union)
}

pub fn zinter(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    reply_result(cx, args, reply, Operation::Intersection)
}

pub fn zdiff(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    reply_result(cx, args, reply, Operation::Difference)
}

pub fn zunionstore(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    store_result(cx, args, reply, Operation::Union, "zunionstore")
}

pub fn zinterstore(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    store_result(cx, args, reply, Operation::Intersection, "zinterstore")
}

pub fn zdiffstore(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    store_result(cx, args, reply, Operation::Difference, "zdiffstore")
}

pub fn zintercard(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    let formula = Formula::parse(cx, args, Operation::Intersection, Wanted::Count)?;
    let mut count = 0;
    intersect(&mut formula.inputs(cx)?, formula.aggregate, formula.limit, |_| count += 1);
    reply.count(count);
    Ok(())
}
