//! The options and commands that let a producer repeat an `XADD` without adding a second entry.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use xxhash_rust::xxh3::Xxh3Default;

use super::access::{edit, find};
use super::arguments::parse_id;
use crate::command::prelude::*;
use crate::value::stream::Retention;

/// `IDMP producer message`, or `IDMPAUTO producer`.
pub struct Sender<'a> {
    pub producer: &'a [u8],
    message: Option<&'a [u8]>,
}

impl<'a> Sender<'a> {
    /// False if `word`, which is in lower case, is neither option.
    pub fn take(sender: &mut Option<Self>, word: &[u8], args: &mut Args<'a>) -> Result<bool> {
        let (option, names) = match word {
            b"idmp" if args.len() >= 2 => ("IDMP", args.take(2)?),
            b"idmpauto" if !args.is_empty() => ("IDMPAUTO", args.take(1)?),
            _ => return Ok(false),
        };
        if sender.is_some() {
            return Err(CommandError::new(
                "ERR syntax error, IDMP/IDMPAUTO specified multiple times",
            ));
        }
        if let Some(at) = names.iter().position(|name| name.is_empty()) {
            let which = ["producer", "idempotent"][at];
            let text = format!("ERR syntax error, {option} requires a non-empty {which} ID");
            return Err(CommandError::text(text));
        }
        *sender = Some(Self { producer: names[0], message: names.get(1).copied() });
        Ok(true)
    }

    pub fn message_name(&self, fields: &[&[u8]]) -> Cow<'a, [u8]> {
        self.message.map_or_else(|| digest(fields).to_le_bytes().to_vec().into(), Cow::Borrowed)
    }
}

/// The same for any order of the fields. Snapshots hold it, so it is the one that Redis computes.
fn digest(fields: &[&[u8]]) -> u128 {
    let (mut sums, mut xors) = ([0_u64; 2], [0_u64; 2]);
    for [name, value] in fields.as_chunks().0 {
        let mut hasher = Xxh3Default::new();
        [name, &(name.len() as u64).to_le_bytes()[..], value]
            .iter()
            .for_each(|it| hasher.update(it));
        let hash = hasher.digest128();
        for (at, half) in [hash as u64, (hash >> 64) as u64].into_iter().enumerate() {
            (sums[at], xors[at]) = (sums[at].wrapping_add(half), xors[at] ^ half);
        }
    }
    u128::from(sums[1] ^ xors[0].rotate_left(1)) << 64
        | u128::from(sums[0] ^ xors[1].rotate_left(1))
}

fn take_limit(
    limit: &mut Option<u32>,
    (name, range, unit): (&str, RangeInclusive<u32>, &str),
    args: &mut Args,
) -> Result {
    if limit.is_some() {
        return Err(CommandError::text(format!("ERR {name} specified multiple times")));
    }
    *limit = u32::try_from(args.integer()?).ok().filter(|value| range.contains(value));
    let (min, max) = range.into_inner();
    let outside =
        || CommandError::text(format!("ERR {name} must be between {min} and {max} {unit}"));
    limit.map(drop).ok_or_else(outside)
}

pub fn xcfgset(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let key = args.bytes()?;
    let old = find(cx, key, Lookup::STAMP)?.ok_or(CommandError::NO_SUCH_KEY)?.producers.retention();
    if args.is_empty() {
        return Err(CommandError::new("ERR At least one parameter must be specified"));
    }
    let (mut seconds, mut messages) = (None, None);
    while let Some(word) = args.keyword() {
        let (limit, rule) = match &*word {
            _ if args.is_empty() => return Err(CommandError::SYNTAX),
            b"idmp-duration" => (&mut seconds, ("IDMP-DURATION", Retention::SECONDS, "seconds")),
            b"idmp-maxsize" => (&mut messages, ("IDMP-MAXSIZE", Retention::MESSAGES, "entries")),
            _ => return Err(CommandError::SYNTAX),
        };
        take_limit(limit, rule, &mut args)?;
    }
    let (seconds, messages) = (seconds.unwrap_or(old.seconds), messages.unwrap_or(old.messages));
    if edit(cx, key, |stream| stream.producers.configure(Retention { seconds, messages })) {
        cx.note_quiet_change(key, None);
    }
    reply.ok();
    Ok(())
}

pub fn xidmprecord(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let (key, producer, message) = (args.bytes()?, args.bytes()?, args.bytes()?);
    let (id, now, replays) = (parse_id(args.bytes()?)?, cx.now(), cx.session.replays);
    if producer.is_empty() {
        return Err(CommandError::new("ERR producer ID must be non-empty"));
    }
    if message.is_empty() {
        return Err(CommandError::new("ERR idempotent ID must be non-empty"));
    }
    let stream = find(cx, key, Lookup::STAMP)?.ok_or(CommandError::NO_SUCH_KEY)?;
    stream.log.get(id).ok_or(CommandError::new("ERR No such message in stream"))?;
    match stream.producers.find(producer, message, now) {
        Some(known) if known == id => {}
        // A primary may have forgotten the message a moment sooner.
        Some(_) if !replays => {
            return Err(CommandError::new(
                "ERR IID already exists for this producer with a different stream ID",
            ));
        }
        _ => {
            edit(cx, key, |stream| stream.producers.record(producer, message, id));
            cx.note_quiet_change(key, None);
        }
    }
    reply.ok();
    Ok(())
}
