//! The commands that delete entries by their IDs.

use super::access::{DELETED, find};
use super::arguments::{Ids, parse_ids, references_named};
use super::effects::record_with_ids;
use crate::command::prelude::*;
use crate::value::stream::{Group, Id, References, Stream};

/// What `XDELEX` and `XACKDEL` reply for each ID.
const ABSENT: i64 = -1;
const GONE: i64 = 1;
const STILL_NEEDED: i64 = 2;

pub fn xdel(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let deleted = cx.update::<Stream, _>(args.bytes()?, DELETED, |editor| {
        let (ids, log) = (parse_ids(args.rest())?, &mut editor.stream().log);
        let deleted = ids.iter().filter(|&&id| log.delete(id)).count();
        if deleted > 0 {
            editor.mark_changed();
        }
        Ok(deleted)
    })?;
    reply.count(deleted.unwrap_or(0));
    Ok(())
}

/// `[KEEPREF | DELREF | ACKED] IDS numids id [id ...]`, in any order.
fn parse_options<'a>(mut args: Args<'a>) -> Result<(References, &'a [&'a [u8]])> {
    let (mut references, mut ids) = (None, None);
    while let Some(word) = args.keyword() {
        if *word == *b"ids" && !args.is_empty() {
            let not_positive = CommandError::new("ERR Number of IDs must be a positive integer");
            let count = args.integer_or(1..=i64::MAX, not_positive)?;
            ids = Some(args.take(count as usize).or(Err(CommandError::new(
                "ERR The `numids` parameter must match the number of arguments",
            )))?);
        } else {
            let named = references_named(&word).filter(|_| references.is_none());
            references = Some(named.ok_or(CommandError::SYNTAX)?);
        }
    }
    Ok((
        references.unwrap_or_default(),
        ids.ok_or(CommandError::new("ERR IDS option is required"))?,
    ))
}

/// Replies with the outcome of `delete` for each ID, if there is anything to delete from.
fn delete_and_report(
    cx: &mut Context,
    (key, is_present): (&[u8], bool),
    args: Args,
    reply: &mut Reply,
    delete: impl Fn(&mut Stream, Id, References) -> i64,
) -> Result {
    let (references, ids) = parse_options(args)?;
    reply.array(ids.len());
    if !is_present {
        ids.iter().for_each(|_| reply.integer(ABSENT));
        return Ok(());
    }
    let ids = parse_ids(ids)?;
    let (mut deleted, mut acknowledged) = (Ids::new(), Vec::<(Vec<u8>, Id)>::new());
    cx.update::<Stream, _>(key, DELETED, |editor| {
        let stream = editor.stream();
        for id in ids {
            let has = |group: &Group| group.pending().get(&id).is_some();
            let holders = stream.groups().iter().filter(|group| has(group));
            let (mut holders, len) =
                (holders.map(|it| (it.name().to_vec(), id)).collect::<Vec<_>>(), stream.log.len());
            reply.integer(delete(stream, id, references));
            holders.retain(|(name, _)| !stream.groups().get(name).is_some_and(has));
            acknowledged.append(&mut holders);
            deleted.extend((stream.log.len() < len).then_some(id));
        }
        if !deleted.is_empty() {
            editor.mark_changed();
        }
        Ok(())
    })?;
    if deleted.is_empty() && !acknowledged.is_empty() {
        cx.note_quiet_change(key, None);
    }
    if cx.is_recording() {
        acknowledged
            .iter()
            .for_each(|(group, id)| record_with_ids(cx, &[b"XACK", key, group], &[*id], &[]));
        record_with_ids(cx, &[b"XDEL", key], &deleted, &[]);
    }
    Ok(())
}

pub fn xdelex(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let key = args.bytes()?;
    let is_present = find(cx, key, Lookup::STAMP)?.is_some();
    delete_and_report(cx, (key, is_present), args, reply, |stream, id, references| {
        stream.delete(id, references).map_or(STILL_NEEDED, |was| if was { GONE } else { ABSENT })
    })
}

pub fn xackdel(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let (key, group) = (args.bytes()?, args.bytes()?);
    let is_present =
        find(cx, key, Lookup::READ)?.is_some_and(|it| it.groups().get(group).is_some());
    delete_and_report(cx, (key, is_present), args, reply, |stream, id, references| {
        match stream.update_group(group, |group, _| group.acknowledge(id)) {
            Some(true) => stream.delete(id, references).map_or(STILL_NEEDED, |_| GONE),
            _ => ABSENT,
        }
    })
}
