//! Commands that find the members in an area.

use std::ops::ControlFlow::{Break, Continue};

use super::grid::{Cell, Place};
use super::query::{Form, Query};
use super::words::{reply_distance, reply_place};
use crate::command::prelude::*;
use crate::command::sorted_set::store;
use crate::keyspace::Db;
use crate::value::View;
use crate::value::sorted_set::{Direction, Scored, SortedSet, Unread};

const HITS_EXPECTED: usize = 64;
/// Up to this many, the members that a search will read are not worth counting beforehand.
const UNCOUNTED_MAX: usize = 1024;

struct Hit<'a> {
    member: Unread<'a>,
    score: f64,
    metres: f64,
    /// Among equal distances, the one found first comes first.
    index: usize,
}

impl Hit<'_> {
    #[inline]
    fn rank(&self, order: Direction) -> u128 {
        // No distance is negative, so their bits are in order too.
        let bits = self.metres.to_bits();
        let bits = if order == Direction::Ascending { bits } else { !bits };
        u128::from(bits) << 64 | self.index as u128
    }
}

/// Keeps the `count` that would sort first, and gives the distance of the last of them.
fn keep_first(hits: &mut Vec<Hit>, count: usize, order: Direction) -> f64 {
    let last = hits.select_nth_unstable_by_key(count - 1, |hit| hit.rank(order)).1.metres;
    hits.truncate(count);
    last
}

fn find<'a>(set: Option<View<'a, SortedSet>>, query: &Query) -> Vec<Hit<'a>> {
    let (Some(set), Some(mut area)) = (set, query.area()) else { return Vec::new() };
    let count = query.count.unwrap_or(usize::MAX);
    let (mut hits, mut index) = (Vec::with_capacity(set.len().min(HITS_EXPECTED)), 0);
    _ = area.cells().into_iter().try_for_each(|cell| {
        set.visit_scores(cell.scores(), |score, member| {
            let Some(metres) = area.metres_to(Place::of_score(score)) else { return Continue(()) };
            hits.push(Hit { member, score, metres, index });
            index += 1;
            match query.order {
                _ if query.takes_any && hits.len() == count => return Break(()),
                // Thinning them out on the way bounds their memory, and shrinks the search.
                Some(order) if hits.len() / 2 > count => {
                    let last = keep_first(&mut hits, count, order);
                    if order == Direction::Ascending {
                        area.narrow_to(last);
                    }
                }
                _ => {}
            }
            Continue(())
        })
    });
    if let Some(order) = query.order {
        hits.sort_unstable_by_key(|hit| hit.rank(order));
        hits.truncate(count);
    }
    hits.iter().for_each(|hit| hit.member.prefetch());
    hits
}

/// The most memory that the hits can take, in a vector that doubles and in what is made of it.
fn work_bytes(set: View<SortedSet>, query: &Query) -> usize {
    let mut hits = set.len().min(query.count.unwrap_or(usize::MAX).saturating_mul(2));
    if hits > UNCOUNTED_MAX
        && let Some(area) = query.area()
    {
        let below = |limit| set.count_scores(|score| score < limit);
        let cells = area.cells().into_iter().map(Cell::scores);
        hits = hits.min(cells.map(|scores| below(scores.end) - below(scores.start)).sum());
    }
    hits * 3 * size_of::<Hit>()
}

/// The key has been looked up already.
fn source_in<'a>(db: &'a Db, key: &[u8]) -> Result<Option<View<'a, SortedSet>>> {
    db.again(key).map(|entry| entry.value().typed()).transpose()
}

fn reply_hits(hits: &[Hit], query: &Query, reply: &mut Reply) {
    let details = query.details();
    reply.array(hits.len());
    for hit in hits {
        if details > 0 {
            reply.array(1 + details);
        }
        hit.member.read().reply(reply);
        if query.with_distance {
            reply_distance(hit.metres / query.metres_per_unit, reply);
        }
        if query.with_score {
            reply.integer(hit.score as i64);
        }
        if query.with_place {
            reply_place(Place::of_score(hit.score), reply);
        }
    }
}

fn search<'a>(cx: &mut Context, mut args: Args<'a>, reply: &mut Reply, form: Form<'a>) -> Result {
    let source = args.bytes()?;
    let set = cx.get::<SortedSet>(source)?;
    let query = Query::parse(args, form, set)?;
    let bytes = set.map_or(0, |set| work_bytes(set, &query));
    cx.afford(bytes)?;
    let Some(destination) = query.destination else {
        reply_hits(&find(source_in(cx, source)?, &query), &query, reply);
        return Ok(());
    };
    let event = if let Form::Search { .. } = form { "geosearchstore" } else { "georadiusstore" };
    // Another machine may round a sine, or order equal distances, differently.
    cx.record_results();
    store(cx, destination, event, reply, |db| {
        let set = source_in(db, source)?;
        let scored = find(set, &query).into_iter().map(|Hit { member, score, metres, .. }| {
            let score = if query.stores_distance { metres / query.metres_per_unit } else { score };
            Scored::from((member.read(), score))
        });
        Ok(scored.collect())
    })
}

pub fn geosearch(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    search(cx, args, reply, Form::Search { destination: None })
}

pub fn geosearchstore(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let destination = Some(args.bytes()?);
    search(cx, args, reply, Form::Search { destination })
}

pub fn georadius(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    search(cx, args, reply, Form::Radius { by_member: false, may_store: true })
}

pub fn georadius_ro(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    search(cx, args, reply, Form::Radius { by_member: false, may_store: false })
}

pub fn georadiusbymember(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    search(cx, args, reply, Form::Radius { by_member: true, may_store: true })
}

pub fn georadiusbymember_ro(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    search(cx, args, reply, Form::Radius { by_member: true, may_store: false })
}
