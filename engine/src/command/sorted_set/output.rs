//! Where a selection of members goes: into the reply, or into another key.

use crate::command::prelude::*;
use crate::keyspace::Db;
use crate::value::Value;
use crate::value::element::Element;
use crate::value::sorted_set::{Scored, SortedSet};

#[inline]
pub fn reply_members<'a>(
    len: usize,
    members: impl Iterator<Item = (Element<'a>, f64)>,
    with_scores: bool,
    reply: &mut Reply,
) {
    if !with_scores {
        reply.array(len);
        return members.for_each(|(member, _)| member.reply(reply));
    }
    reply.pairs(len);
    for (member, score) in members {
        reply.pair();
        member.reply(reply);
        reply.double(score);
    }
}

/// Replaces `destination` with the members that `select` gives in order, and replies their number.
/// `select` borrows them from keys that the command has already looked up.
pub fn store(
    cx: &mut Context,
    destination: &[u8],
    event: &'static str,
    reply: &mut Reply,
    select: impl for<'a> Fn(&'a Db) -> Result<Vec<Scored<'a>>>,
) -> Result {
    let mut members = select(cx)?;
    let bytes = members.iter().map(Scored::stored_bytes).sum();
    if !cx.has_room(bytes) {
        // Making room may evict a source, so the selection cannot be kept across it.
        drop(members);
        cx.reserve(bytes)?;
        members = select(cx)?;
    }
    reply.count(members.len());
    let value = Value::build::<SortedSet>(&cx.config().packing, |set| set.fill(&members));
    cx.set(destination, value, Ttl::Clear, Event::sorted_set(event));
    Ok(())
}
