//! What `XREAD` and `XREADGROUP` have in common: their options and the frame of their reply.

use std::time::Duration;

use ebbcache_protocol::{Deferred, Resp};

use super::arguments::{count_or_all, integer_or};
use crate::command::prelude::*;

pub struct ReadOptions<'a> {
    pub count: usize,
    /// `Some(None)` waits for ever.
    pub block: Option<Option<Duration>>,
    pub group: Option<(&'a [u8], &'a [u8])>,
    pub no_ack: bool,
    /// How long a pending entry must have been idle to be claimed, in milliseconds.
    pub claim: Option<u64>,
    pub keys: &'a [&'a [u8]],
    pub ids: &'a [&'a [u8]],
    pub now: u64,
}

/// Where the keys begin. A group or a consumer may be called `streams` too.
pub fn first_key(request: &[&[u8]]) -> Option<usize> {
    let mut at = 1;
    loop {
        let is = |option: &str| request[at].eq_ignore_ascii_case(option.as_bytes());
        at += match request.get(at)? {
            _ if is("streams") => return Some(at + 1),
            _ if is("group") => 3,
            _ if is("noack") => 1,
            _ => 2,
        };
    }
}

fn parse_block(args: &mut Args, now: u64) -> Result<Option<Duration>> {
    match integer_or(args, "ERR timeout is not an integer or out of range")? {
        ..0 => Err(CommandError::new("ERR timeout is negative")),
        ms if ms.checked_add_unsigned(now).is_none() => {
            Err(CommandError::new("ERR timeout is out of range"))
        }
        ms => Ok((ms > 0).then(|| Duration::from_millis(ms as u64))),
    }
}

impl<'a> ReadOptions<'a> {
    #[inline]
    pub fn parse(mut args: Args<'a>, has_group: bool, now: u64) -> Result<Self> {
        let (mut count, mut block, mut group, mut no_ack, mut claim) = Default::default();
        let needs_group = |option: &str| match has_group {
            true => Ok(()),
            false => Err(CommandError::text(format!(
                "ERR The {option} option is only supported by XREADGROUP. You called XREAD instead."
            ))),
        };
        loop {
            match (&*args.keyword().ok_or(CommandError::SYNTAX)?, args.len()) {
                (b"streams", 1..) => break,
                (b"count", _) => count = args.integer()?,
                (b"block", _) => block = Some(parse_block(&mut args, now)?),
                (b"group", 2..) => {
                    needs_group("GROUP")?;
                    group = Some((args.bytes()?, args.bytes()?));
                }
                (b"noack", _) => no_ack = needs_group("NOACK").map(|()| true)?,
                (b"claim", 1..) => {
                    needs_group("CLAIM")?;
                    let ms = integer_or(
                        &mut args,
                        "ERR min-idle-time is not an integer or out of range",
                    )?;
                    let negative =
                        CommandError::new("ERR min-idle-time must be a positive integer");
                    claim = Some(u64::try_from(ms).or(Err(negative))?);
                }
                _ => return Err(CommandError::SYNTAX),
            }
        }
        let (keys, ids) = args.rest().split_at(args.len() / 2);
        if keys.len() != ids.len() {
            let (name, forms) =
                if has_group { ("xreadgroup", "ID or '>'") } else { ("xread", "ID, '+', or '$'") };
            return Err(CommandError::text(format!(
                "ERR Unbalanced '{name}' list of streams: for each stream key an {forms} must be \
                 specified."
            )));
        }
        Ok(Self { count: count_or_all(count), block, group, no_ack, claim, keys, ids, now })
    }
}

/// The streams that have something to give: a map in RESP3, and pairs in RESP2.
pub struct StreamsReply {
    header: Deferred,
    pub count: usize,
}

impl StreamsReply {
    #[inline]
    pub fn begin(reply: &mut Reply) -> Self {
        Self { header: reply.defer(), count: 0 }
    }

    /// `entries` writes the stream's array. If it gives false or fails, the stream is left out.
    #[inline]
    pub fn add(
        &mut self,
        key: &[u8],
        reply: &mut Reply,
        entries: impl FnOnce(&mut Reply) -> Result<bool>,
    ) -> Result {
        let start = reply.len();
        if reply.version() == Resp::V2 {
            reply.array(2);
        }
        reply.bulk(key);
        let outcome = entries(reply);
        match outcome {
            Ok(true) => self.count += 1,
            _ => reply.truncate(start),
        }
        outcome.map(drop)
    }

    /// False, writing nothing, if there are none.
    #[inline]
    pub fn finish(self, reply: &mut Reply) -> bool {
        match (self.count, reply.version()) {
            (0, _) => {}
            (count, Resp::V2) => reply.close_array(self.header, count),
            (count, Resp::V3) => reply.close_map(self.header, count),
        }
        self.count > 0
    }
}
