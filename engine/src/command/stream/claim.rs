//! `XCLAIM` and `XAUTOCLAIM`: a consumer takes over the entries that others have left pending.

use super::access::{Growth, edit_group, find, refuse_if_hopeless, require_group};
use super::arguments::{Ids, integer_or, no_key_or_group, parse_id, parse_start};
use super::effects::Visit;
use crate::command::prelude::*;
use crate::value::stream::{Entry, Group, ID_REPLY_BYTES, Id, Log, Stream};

const DEFAULT_COUNT: usize = 100;
/// `XAUTOCLAIM` looks at this many entries for each that it is asked for.
const LOOKS_PER_ENTRY: usize = 10;

/// What a claim does to each entry.
struct Terms {
    idle_ms: u64,
    now: u64,
    delivered_at: u64,
    deliveries: Option<u64>,
    is_forced: bool,
    is_id_only: bool,
    /// The group moves on to it, if it is behind.
    last_delivered: Id,
}

impl Terms {
    fn new(idle_ms: i64, now: u64) -> Self {
        let (idle_ms, deliveries) = (idle_ms.max(0) as u64, None);
        Self {
            idle_ms,
            now,
            delivered_at: now,
            deliveries,
            is_forced: false,
            is_id_only: false,
            last_delivered: Id::ZERO,
        }
    }

    /// Writes the array of the entries that it claims. Gives the IDs that were pending, but no
    /// longer in the log; those stop being pending.
    fn claim(
        &self,
        cx: &mut Context,
        [key, name, consumer]: [&[u8]; 3],
        ids: &[Id],
        reply: &mut Reply,
    ) -> Result<Vec<Id>> {
        let stream = cx.again(key).expect("it was found").value().typed::<Stream>()?.stream();
        let (mut bytes, unasked) = (ID_REPLY_BYTES, cx.reply_limit());
        for &id in ids {
            let entry = if self.is_id_only { None } else { stream.log.get(id) };
            bytes += entry.map_or(ID_REPLY_BYTES, Entry::reply_bytes);
            if bytes > unasked {
                refuse_if_hopeless(cx, bytes)?;
            }
        }
        let group = stream.groups().get(name).expect("it was found");
        let growth = Growth::of(group, Some(consumer), if self.is_forced { ids.len() } else { 0 });
        cx.check_reply_size(1, bytes)?;
        growth.reserve_all(cx)?;
        let (array, records, mut claimed) = (reply.defer(), cx.is_recording(), 0);
        let visit = edit_group(cx, key, name, |group, log| {
            let mut visit = Visit::begin(group, consumer, self.now, self.delivered_at, records);
            if self.last_delivered > group.last_delivered {
                group.last_delivered = self.last_delivered;
                visit.note_progress(group);
            }
            for &id in ids {
                let Some(entry) = log.get(id) else {
                    visit.dropped.extend(group.acknowledge(id).then_some(id));
                    continue;
                };
                if let Some(deliveries) = self.deliveries_once_claimed(group, id) {
                    if self.is_id_only {
                        id.reply(reply)
                    } else {
                        entry.reply(reply)
                    }
                    visit.assign(group, id, deliveries);
                    group.set_active(visit.owner, self.now);
                    claimed += 1;
                }
            }
            visit
        });
        visit.report(cx, [key, name, consumer]);
        reply.close_array(array, claimed);
        Ok(visit.dropped)
    }

    /// `None` if the entry is not to be claimed.
    fn deliveries_once_claimed(&self, group: &Group, id: Id) -> Option<u64> {
        let (had, next) = match group.pending().get(&id) {
            Some(it) if it.is_idle_for(self.idle_ms, self.now) => {
                (it.deliveries, it.next_deliveries())
            }
            // It starts as if it had been delivered once.
            None if self.is_forced => (1, 2),
            _ => return None,
        };
        Some(self.deliveries.unwrap_or(if self.is_id_only { had } else { next }))
    }

    /// Up to `count` entries from `start` on to claim or to drop, and where the next scan begins.
    fn scan(&self, group: &Group, log: &Log, start: Id, count: usize) -> (Ids, Id) {
        let mut pending = group.pending().starting_at(&start);
        let looked_at = pending.by_ref().take(count * LOOKS_PER_ENTRY);
        let due = looked_at
            .filter(|it| it.is_idle_for(self.idle_ms, self.now) || log.get(it.id).is_none());
        (due.take(count).map(|it| it.id).collect(), pending.next().map_or(Id::ZERO, |it| it.id))
    }

    /// Reads the options of `XCLAIM`.
    fn take_options(&mut self, mut args: Args) -> Result {
        let now = self.now;
        let past = |time: i64| u64::try_from(time).map_or(now, |time| time.min(now));
        while let Some(word) = args.keyword() {
            match (&*word, args.len()) {
                (b"force", _) => self.is_forced = true,
                (b"justid", _) => self.is_id_only = true,
                (b"idle", 1..) => {
                    let idle =
                        integer_or(&mut args, "ERR Invalid IDLE option argument for XCLAIM")?;
                    self.delivered_at = past((now as i64).saturating_sub(idle));
                }
                (b"time", 1..) => {
                    let time =
                        integer_or(&mut args, "ERR Invalid TIME option argument for XCLAIM")?;
                    self.delivered_at = past(time);
                }
                (b"retrycount", 1..) => {
                    let invalid = "ERR Invalid RETRYCOUNT option argument for XCLAIM";
                    self.deliveries = integer_or(&mut args, invalid)?.try_into().ok();
                }
                (b"lastid", 1..) => self.last_delivered = parse_id(args.bytes()?)?,
                _ => {
                    let unknown = "ERR Unrecognized XCLAIM option '";
                    return Err(CommandError::quoting(unknown, word.original, "'"));
                }
            }
        }
        Ok(())
    }
}

pub fn xclaim(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let (names, now) = ([args.bytes()?, args.bytes()?, args.bytes()?], cx.now());
    require_group(cx, names[0], names[1], Lookup::READ)?;
    let idle_ms = integer_or(&mut args, "ERR Invalid min-idle-time argument for XCLAIM")?;
    let ids: Ids = args.rest().iter().map_while(|text| parse_id(text).ok()).collect();
    args.take(ids.len())?;
    let mut terms = Terms::new(idle_ms, now);
    terms.take_options(args)?;
    terms.claim(cx, names, &ids, reply).map(drop)
}

pub fn xautoclaim(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let (names, now) = ([args.bytes()?, args.bytes()?, args.bytes()?], cx.now());
    let stream = find(cx, names[0], Lookup::READ);
    let idle_ms = integer_or(&mut args, "ERR Invalid min-idle-time argument for XAUTOCLAIM")?;
    let (start, mut terms) = (parse_start(args.bytes()?)?, Terms::new(idle_ms, now));
    let mut count = DEFAULT_COUNT;
    while let Some(word) = args.keyword() {
        match &*word {
            b"count" => {
                let not_positive = CommandError::new("ERR COUNT must be > 0");
                count =
                    args.integer_or(1..=i64::MAX / size_of::<Id>() as i64, not_positive)? as usize;
            }
            b"justid" => terms.is_id_only = true,
            _ => return Err(CommandError::SYNTAX),
        }
    }
    let found = stream?.and_then(|stream| Some((stream.groups().get(names[1])?, &stream.log)));
    let (group, log) = found.ok_or_else(|| no_key_or_group(names[0], names[1], ""))?;
    let (ids, cursor) = terms.scan(group, log, start, count);
    reply.array(3);
    cursor.reply(reply);
    let dropped = terms.claim(cx, names, &ids, reply)?;
    reply.array(dropped.len());
    dropped.iter().for_each(|id| id.reply(reply));
    Ok(())
}
