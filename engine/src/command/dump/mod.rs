//! `DUMP` and `RESTORE`: one value in the format that Redis and Valkey share.

#[cfg(test)]
mod tests;

use std::cell::Cell;

use ebbcache_protocol::number::parse_i64;

use super::deadline::TimeForm;
use super::prelude::*;
use crate::config::Packing;
use crate::rdb::{Attributes, Cause, Decoder, Payload, write_payload};
use crate::stats::Count;

const BUSY_KEY: CommandError = CommandError::new("BUSYKEY Target key name already exists.");
const BAD_TTL: CommandError = CommandError::new("ERR Invalid TTL value, must be >= 0");
const BAD_IDLE_TIME: CommandError = CommandError::new("ERR Invalid IDLETIME value, must be >= 0");
const BAD_FREQUENCY: CommandError =
    CommandError::new("ERR Invalid FREQ value, must be >= 0 and <= 255");
const BAD_ENDING: CommandError =
    CommandError::new("ERR DUMP payload version or checksum are wrong");
const BAD_FORMAT: CommandError = CommandError::new("ERR Bad data format");

/// A worker keeps its decoder's buffers, unless they have held a value larger than this.
const KEPT_BYTES_MAX: usize = 128 << 10;
/// A size up to this is taken on trust until the strings are expanded, if nothing is evicted for it.
const TRUSTED_BYTES_MAX: usize = 2 << 20;

thread_local! {
    static DECODER: Cell<Option<(Packing, Box<Decoder>)>> = const { Cell::new(None) };
}

fn dump(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let compression = cx.config().rdb_compression;
    let key = args.bytes()?;
    let Some(bytes) = cx.entry(key, Lookup::READ).map(|entry| entry.bytes()) else {
        reply.null();
        return Ok(());
    };
    cx.afford(bytes)?;
    let (entry, mut payload) = (cx.again(key).expect("it has just been found"), Vec::new());
    write_payload(&mut payload, entry.value(), compression);
    reply.bulk(payload);
    Ok(())
}

struct Options {
    replace: bool,
    form: TimeForm,
    attributes: Attributes,
}

impl Options {
    fn parse(mut args: Args) -> Result<Self> {
        let (mut replace, mut form) = (false, TimeForm::Milliseconds);
        let mut attributes = Attributes::default();
        while let Some(word) = args.keyword() {
            match &*word {
                b"replace" => replace = true,
                b"absttl" => form = TimeForm::UnixMilliseconds,
                b"idletime" if attributes.frequency.is_none() => {
                    attributes.idle_seconds =
                        Some(args.integer()?.try_into().or(Err(BAD_IDLE_TIME))?);
                }
                b"freq" if attributes.idle_seconds.is_none() => {
                    attributes.frequency = Some(args.integer()?.try_into().or(Err(BAD_FREQUENCY))?);
                }
                _ => return Err(CommandError::SYNTAX),
            }
        }
        Ok(Self { replace, form, attributes })
    }
}

fn refusal(cause: Cause) -> CommandError {
    match cause {
        Cause::Unsupported(_) => CommandError::text(format!("ERR Bad data format: {cause}")),
        Cause::TooLarge => CommandError::STRING_TOO_LONG,
        _ => BAD_FORMAT,
    }
}

fn restore(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let (key, ttl, payload) = (args.bytes()?, args.bytes()?, args.bytes()?);
    let Options { replace, form, mut attributes } = Options::parse(args)?;
    if !replace && cx.entry(key, Lookup::STAMP).is_some() {
        return Err(BUSY_KEY);
    }
    let ttl = parse_i64(ttl).ok_or(CommandError::NOT_AN_INTEGER)?;
    if ttl < 0 {
        return Err(BAD_TTL);
    }
    let (payload, now) = (Payload::open(payload).or(Err(BAD_ENDING))?, cx.now());
    attributes.deadline = (ttl > 0).then(|| form.deadline(ttl, now, "restore")).transpose()?;
    // Compressed strings may expand 88-fold, so room is made before they do.
    let (mut expanded, bytes_max) =
        (payload.claimed_bytes().map_err(refusal)?, cx.string_bytes_max());
    if expanded > TRUSTED_BYTES_MAX.min(bytes_max) || !cx.has_room(expanded) {
        expanded = payload.expanded_bytes(bytes_max).map_err(refusal)?;
    }
    cx.reserve(expanded)?;
    let packing = cx.config().packing;
    let mut decoder = match DECODER.take() {
        Some((made_for, decoder)) if made_for == packing => decoder,
        _ => Box::new(Decoder::new(packing)),
    };
    let now = cx.expiry_time();
    let value = payload.decode(&mut decoder, now).map_err(refusal)?;
    match value.filter(|_| attributes.deadline.is_none_or(|deadline| deadline > now)) {
        Some(value) => {
            cx.reserve(key.len() + value.bytes())?;
            cx.restore(key, value, attributes, |db| db.announce(Event::generic("restore"), key));
        }
        None => {
            cx.stats().count(Count::ExpiredKeys, 1);
            cx.remove(key);
        }
    }
    DECODER.set((expanded <= KEPT_BYTES_MAX).then_some((packing, decoder)));
    reply.ok();
    Ok(())
}

pub const FAMILY: Family = Family {
    group: Group::Generic,
    commands: &[
        Command::read("dump", dump)
            .arity(Exactly(2))
            .key(Access::READ)
            .doc("key", "Gives a key's value in the form that RESTORE takes."),
        Command::grow("restore", restore)
            .by_results()
            .arity(AtLeast(4))
            .flags(Flags::DANGEROUS)
            .key(Access::OVERWRITE)
            .doc(
                "key ttl serialized-value [REPLACE] [ABSTTL] [IDLETIME seconds] [FREQ frequency]",
                "Makes a key from what DUMP gave, here or in Redis or Valkey.",
            ),
    ],
};
