//! Commands that find the members in an area.

use std::ops::ControlFlow::{Break, Continue};

use super::grid::Place;
use super::query::{Form, Query};
use super::words::{reply_distance, reply_place};
use crate::command::prelude::*;
use crate::command::sorted_set::store;
use crate::value::View;
use crate::value::sorted_set::{Direction, Scored, SortedSet, Unread};

const HITS_EXPECTED: usize = 64;

struct Hit<'a> {
    member: Unread<'a>,
    score: f64,
    metres: f64,
    /// Among equal distances, the one found first comes first.
    index: usize,
}

fn find<'a>(set: Option<View<'a, SortedSet>>, query: &Query) -> Vec<Hit<'a>> {
    let (Some(set), Some(area)) = (set, query.area()) else { return Vec::new() };
    let count = query.count.unwrap_or(usize::MAX);
    let enough = if query.takes_any { count } else { usize::MAX };
    let mut hits = Vec::with_capacity(set.len().min(HITS_EXPECTED));
    _ = area.cells().into_iter().try_for_each(|cell| {
        set.visit_scores(cell.scores(), |score, member| {
            let Some(metres) = area.metres_to(Place::of_score(score)) else { return Continue(()) };
            hits.push(Hit { member, score, metres, index: hits.len() });
            if hits.len() < enough { Continue(()) } else { Break(()) }
        })
    });
    if let Some(order) = query.order {
        // No distance is negative, so their bits are in order too.
        let flip = if order == Direction::Ascending { 0 } else { u64::MAX };
        let rank = |hit: &Hit| u128::from(hit.metres.to_bits() ^ flip) << 64 | hit.index as u128;
        if count < hits.len() {
            hits.select_nth_unstable_by_key(count, rank);
            hits.truncate(count);
        }
        hits.sort_unstable_by_key(rank);
    }
    hits.iter().for_each(|hit| hit.member.prefetch());
    hits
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
    let Some(destination) = query.destination else {
        reply_hits(&find(set, &query), &query, reply);
        return Ok(());
    };
    let event = if let Form::Search { .. } = form { "geosearchstore" } else { "georadiusstore" };
    store(cx, destination, event, reply, |db| {
        let set = db.again(source).map(|entry| entry.value().typed()).transpose()?;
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
