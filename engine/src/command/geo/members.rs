//! Commands that name their members.

use smallvec::SmallVec;

use super::area::Origin;
use super::grid::Place;
use super::words::{parse_place, parse_unit, reply_distance, reply_place};
use crate::command::prelude::*;
use crate::command::sorted_set::Adding;
use crate::value::sorted_set::SortedSet;

pub fn geoadd(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let (key, mut options) = (args.bytes()?, Adding::default());
    loop {
        *if args.eat("nx") {
            &mut options.only_new
        } else if args.eat("xx") {
            &mut options.only_existing
        } else if args.eat("ch") {
            &mut options.counts_changed
        } else {
            break;
        } = true;
    }
    let (rows @ [_, ..], []) = args.rest().as_chunks::<3>() else {
        return Err(CommandError::SYNTAX);
    };
    if options.only_new && options.only_existing {
        return Err(CommandError::SYNTAX);
    }
    let mut scores = SmallVec::<[f64; 16]>::new();
    while !args.is_empty() {
        scores.push(parse_place(&mut args)?.score());
        args.bytes()?;
    }
    options.add(cx, key, rows, &scores, reply)
}

/// Replies with what `describe` writes about each member's place.
fn describe_each(
    cx: &mut Context,
    mut args: Args,
    reply: &mut Reply,
    describe: impl Fn(Option<Place>, &mut Reply),
) -> Result {
    let set = cx.get::<SortedSet>(args.bytes()?)?;
    reply.array(args.len());
    for member in args.rest() {
        describe(set.and_then(|set| set.score(member)).map(Place::of_score), reply);
    }
    Ok(())
}

pub fn geopos(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    describe_each(cx, args, reply, |place, reply| match place {
        Some(place) => reply_place(place, reply),
        None => reply.null_array(),
    })
}

pub fn geohash(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    describe_each(cx, args, reply, |place, reply| match place {
        Some(place) => reply.bulk(place.geohash()),
        None => reply.null(),
    })
}

pub fn geodist(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let (key, members) = (args.bytes()?, [args.bytes()?, args.bytes()?]);
    let metres_per_unit = match args.len() {
        0 => 1.0,
        1 => parse_unit(&mut args)?,
        _ => return Err(CommandError::SYNTAX),
    };
    let set = cx.get::<SortedSet>(key)?;
    match members.map(|member| set?.score(member).map(Place::of_score)) {
        [Some(from), Some(to)] => {
            reply_distance(Origin::new(from).metres_to(to) / metres_per_unit, reply);
        }
        _ => reply.null(),
    }
    Ok(())
}
