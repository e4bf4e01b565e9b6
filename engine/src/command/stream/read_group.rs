//! `XREADGROUP`: gives a consumer new entries, idle ones, or those that it has pending.

use smallvec::SmallVec;

use super::access::{Growth, edit_group, find, find_group, refuse_if_hopeless};
use super::arguments::{no_key_or_group, parse_id};
use super::effects::Visit;
use super::read_options::{ReadOptions, StreamsReply};
use crate::command::prelude::*;
use crate::shard::Condition;
use crate::value::AnyView;
use crate::value::stream::{Entry, Group, ID_REPLY_BYTES, Id, Log, Stream};

/// Holds once a stream has something for the group, or has lost the group, which is an error.
struct Work {
    group: Box<[u8]>,
    claim: Option<u64>,
}

impl Condition for Work {
    fn holds(&self, _: &[Vec<u8>], _: &[u8], value: Option<AnyView>, now: u64) -> bool {
        let Some(Ok(view)) = value.map(AnyView::typed::<Stream>) else { return true };
        let (log, group) = (&view.stream().log, view.stream().groups().get(&self.group));
        group.is_none_or(|group| {
            log.has_after(group.last_delivered)
                || self.claim.is_some_and(|idle_ms| group.has_claimable(log, idle_ms, now))
        })
    }

    fn depends_on_time(&self) -> bool {
        self.claim.is_some()
    }
}

#[derive(Clone, Copy)]
enum Source {
    /// Those that the group has not read, after any that have been idle for `claim` milliseconds.
    New { claim: Option<u64> },
    /// The consumer's own pending entries, from this one on.
    History(Id),
}

impl Source {
    fn parse(text: &[u8], claim: Option<u64>) -> Result<Self> {
        match text {
            b">" => Ok(Self::New { claim }),
            &[sign @ (b'$' | b'+')] => Err(CommandError::text(format!(
                "ERR The {0} ID is meaningless in the context of XREADGROUP: you want to read the \
                 history of this consumer by specifying a proper ID, or use the > ID to get new \
                 messages. The {0} ID would just return an empty result set.",
                char::from(sign)
            ))),
            _ => Ok(parse_id(text)?.next().map_or(Self::New { claim }, Self::History)),
        }
    }

    fn claim(self) -> Option<u64> {
        if let Self::New { claim } = self { claim } else { None }
    }

    /// How many entries would become pending, and at most how long their reply would be.
    #[inline]
    fn measure(self, stream: &Stream, options: &ReadOptions) -> (usize, usize) {
        let ((name, consumer), log) = (options.group.expect("it was checked"), &stream.log);
        let group = stream.groups().get(name).expect("it was checked");
        let bytes_of = |id| log.get(id).map_or(ID_REPLY_BYTES, Entry::reply_bytes);
        let add = |(count, total), bytes: usize| (count + 1, bytes.saturating_add(total));
        if let Self::History(start) = self {
            let owned =
                group.owner_named(consumer).into_iter().flat_map(|it| group.pending_of(it, start));
            return (0, owned.take(options.count).map(|it| bytes_of(it.id)).fold((0, 0), add).1);
        }
        let (claimed, bytes) = self.claim().map_or((0, 0), |idle_ms| {
            let idle = group.claimable(log, idle_ms, options.now);
            idle.take(options.count).map(bytes_of).fold((0, 0), add)
        });
        let new = log.after(group.last_delivered).take(options.count - claimed);
        let (new, bytes) = new.map(Entry::reply_bytes).fold((0, bytes), add);
        (if options.no_ack { 0 } else { new }, bytes)
    }
}

/// One consumer's read of one stream.
struct Turn<'a> {
    group: &'a mut Group,
    log: &'a Log,
    visit: Visit,
    now: u64,
    reply: &'a mut Reply,
}

/// Each gives up to `most` entries, and says how many.
impl Turn<'_> {
    fn give_history(&mut self, start: Id, most: usize) -> usize {
        let owned: Vec<_> =
            self.group.pending_of(self.visit.owner, start).take(most).copied().collect();
        for pending in &owned {
            if let Some(entry) = self.log.get(pending.id) {
                entry.reply(self.reply);
                self.visit.assign(self.group, pending.id, pending.next_deliveries());
            } else {
                self.reply.array(2);
                pending.id.reply(self.reply);
                self.reply.null_array();
            }
        }
        owned.len()
    }

    fn give_idle(&mut self, idle_ms: u64, most: usize) -> usize {
        let idle: Vec<_> = self.group.claimable(self.log, idle_ms, self.now).take(most).collect();
        for &id in &idle {
            let pending = *self.group.pending().get(&id).expect("it is claimable");
            self.log.get(id).expect("it is claimable").reply_with(2, self.reply);
            self.reply.integer(pending.idle_ms(self.now) as i64);
            self.reply.integer(pending.deliveries as i64);
            self.visit.assign(self.group, id, pending.next_deliveries());
            self.group.set_active(self.visit.owner, self.now);
        }
        idle.len()
    }

    #[inline]
    fn give_new(&mut self, source: Source, no_ack: bool, most: usize) -> usize {
        // Beside claimed entries, a new one says that it was never idle or delivered.
        let extra = if source.claim().is_some() { 2 } else { 0 };
        let (first, mut count) = (self.log.first_id(), 0);
        for entry in self.log.after(self.group.last_delivered).take(most) {
            entry.reply_with(extra, self.reply);
            (0..extra).for_each(|_| self.reply.count(0));
            self.group.advance(entry.id, self.log, first);
            if !no_ack {
                self.visit.assign(self.group, entry.id, 1);
            }
            count += 1;
        }
        if count > 0 {
            self.visit.note_progress(self.group);
        }
        if count > 0 && !no_ack {
            self.group.set_active(self.visit.owner, self.now);
        }
        count
    }
}

/// Writes the array of one stream's entries, and says whether the reply is to have it. The command
/// has `replied` so many bytes before.
#[inline]
fn read_stream(
    cx: &mut Context,
    (key, source): (&[u8], Source),
    options: &ReadOptions,
    replied: usize,
    reply: &mut Reply,
) -> Result<bool> {
    let ((name, consumer), now) = (options.group.expect("it was checked"), options.now);
    let stream = find(cx, key, Lookup::READ)?.expect("it was checked");
    let (new, bytes) = source.measure(stream, options);
    let growth =
        Growth::of(stream.groups().get(name).expect("it was checked"), Some(consumer), new);
    cx.check_reply_size(1, bytes.saturating_add(replied))?;
    let (array, most) = (reply.defer(), growth.reserve(cx)?.min(options.count));
    let records = cx.is_recording();
    let (given, visit) = edit_group(cx, key, name, |group, log| {
        let visit = Visit::begin(group, consumer, now, now, records);
        let mut turn = Turn { group, log, visit, now, reply };
        if let Source::History(start) = source {
            return (turn.give_history(start, most), turn.visit);
        }
        let claimed = source.claim().map_or(0, |idle_ms| turn.give_idle(idle_ms, most));
        (claimed + turn.give_new(source, options.no_ack, most - claimed), turn.visit)
    });
    visit.report(cx, [key, name, consumer]);
    reply.close_array(array, given);
    Ok(given > 0 || matches!(source, Source::History(_)))
}

pub fn xreadgroup(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    let options = ReadOptions::parse(args, true, cx.now())?;
    let no_group = CommandError::new("ERR Missing GROUP option for XREADGROUP");
    let (group, _) = options.group.ok_or(no_group)?;
    let (mut reads, mut claim) = (SmallVec::<[_; 4]>::new(), options.claim);
    for (&key, id) in options.keys.iter().zip(options.ids) {
        if cx.may_serve_from(key) {
            let missing = || no_key_or_group(key, group, " in XREADGROUP with GROUP option");
            let found = find_group(cx, key, group, Lookup::READ)?.ok_or_else(missing)?;
            let source = Source::parse(id, claim)?;
            reads.push((key, source));
            // As in Redis, a read of history turns `CLAIM` off for the streams after it.
            claim = source.claim();
            if claim.is_some() {
                Growth::of(found, None, 0).and_bytes(found.bytes_to_order_by_age()).reserve(cx)?;
                edit_group(cx, key, group, |group, _| group.order_by_age());
            }
        }
    }
    if reads.len() > 1 {
        // Only now can the command still be run again with room for a longer reply.
        let mut bytes = 0_usize;
        for &(key, source) in &reads {
            let stream = find(cx, key, Lookup::empty())?.expect("it was checked");
            bytes = bytes
                .saturating_add(source.measure(stream, &options).1 + key.len() + ID_REPLY_BYTES);
            refuse_if_hopeless(cx, bytes)?;
        }
        cx.check_reply_size(1, bytes)?;
    }
    let (start, mut streams) = (reply.len(), StreamsReply::begin(reply));
    for read in reads {
        let entries =
            |reply: &mut Reply| read_stream(cx, read, &options, reply.len() - start, reply);
        match streams.add(read.0, reply, entries) {
            Ok(()) => {}
            // What the earlier streams have delivered must reach the consumer.
            Err(_) if streams.count > 0 => break,
            Err(error) => return Err(error),
        }
    }
    if streams.finish(reply) {
        return Ok(());
    }
    let is_blocked = options.block.is_some_and(|timeout| {
        let request = args.request().iter().map(|word| word.to_vec()).collect();
        let work = Work { group: group.into(), claim: options.claim };
        cx.block_until(work, request, options.keys, timeout, reply)
    });
    if !is_blocked {
        reply.null_array();
    }
    Ok(())
}
