//! The commands that work on the members of one set, or move one to another.

use smallvec::SmallVec;

use crate::command::common::{ScanOptions, parse_cursor, reply_scan};
use crate::command::prelude::*;
use crate::command::random::{Picks, Population};
use crate::dispatch::reply_within;
use crate::stats::Count;
use crate::value::element::Element;
use crate::value::set::Set;
use crate::value::{Editor, Large, View};

const SADD: Event = Event::set("sadd");
const SREM: Event = Event::set("srem");

/// The set that the first argument names; a missing one reads as empty.
#[inline]
fn read<'a>(cx: &'a mut Context, args: &mut Args) -> Result<View<'a, Set>> {
    Ok(cx.get::<Set>(args.bytes()?)?.unwrap_or_default())
}

/// Gives the number of new members.
#[inline]
fn add(cx: &mut Context, key: &[u8], members: &[&[u8]]) -> Result<usize> {
    cx.upsert::<Set, _>(key, SADD, |set, _| {
        let mut added = 0;
        set.add_each(
            members,
            |it| it,
            |set, it| {
                added += usize::from(set.insert(Element::Bytes(it)));
            },
        );
        Ok(added)
    })
}

/// Gives the number of members that were there.
#[inline]
fn remove(cx: &mut Context, key: &[u8], members: &[&[u8]]) -> Result<usize> {
    let mut removed = 0;
    cx.update::<Set, _>(key, SREM, |set| {
        set.for_each_member(members, |set, it| removed += usize::from(set.remove(it)));
        Ok(())
    })?;
    Ok(removed)
}

pub fn sadd(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    add(cx, args.bytes()?, args.rest()).map(|added| reply.count(added))
}

pub fn srem(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    remove(cx, args.bytes()?, args.rest()).map(|removed| reply.count(removed))
}

pub fn smove(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let (source, destination, member) = (args.bytes()?, args.bytes()?, args.bytes()?);
    let found = cx.peek::<Set>(source).map(|set| set.map(|set| set.contains(member)));
    let is_full = |set| matches!(set, Some(View::<Set>::Large(set)) if set.is_full());
    let is_full = cx.peek::<Set>(destination).map(is_full);
    // Without a source, the destination's type does not matter.
    let Some(found) = found? else {
        reply.integer(0);
        return Ok(());
    };
    if is_full? {
        return Err(CommandError::VALUE_FULL);
    }
    if found && source != destination {
        remove(cx, source, &[member])?;
        add(cx, destination, &[member])?;
    }
    reply.integer(found.into());
    Ok(())
}

pub fn reply_members(set: View<Set>, reply: &mut Reply) {
    reply.set(set.len());
    set.iter().for_each(|member| member.reply(reply));
}

/// A replica may limit the words of one request.
const REMOVALS_PER_EFFECT: usize = 1024;

/// Members leave as they are drawn, so their size is judged beforehand, by the set's average.
fn check_share_fits(set: &Editor<Set>, count: usize, limit: usize) -> Result {
    let bytes = set.view().stored_bytes() / set.view().len() * count;
    if bytes <= limit { Ok(()) } else { Err(CommandError::LongReply(bytes)) }
}

pub fn spop(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let key = args.bytes()?;
    let count = match args.len() {
        0 => None,
        1 => Some(args.count()?),
        _ => return Err(CommandError::SYNTAX),
    };
    let (mut rng, reply_limit) = (cx.rng(), cx.reply_limit());
    let mut popped = cx.is_recording().then(Vec::new);
    let mut pop = |set: &mut Editor<Set>, reply: &mut Reply| {
        let place = set.view().random_place(&mut rng);
        set.view().at(place).reply(reply);
        if let Some(popped) = &mut popped {
            popped.push(set.view().at(place).text().to_vec());
        }
        set.remove_at(place);
    };
    let took_all = cx.update::<Set, _>(key, Event::set("spop"), |set| {
        match count {
            None => pop(set, reply),
            Some(count) if count < set.view().len() => {
                check_share_fits(set, count, reply_limit)?;
                reply.set(count);
                (0..count).for_each(|_| pop(set, reply));
            }
            Some(_) => {
                reply_within(reply_limit, reply, |reply| reply_members(set.view(), reply))?;
                set.clear();
            }
        }
        Ok(count.is_some() && set.view().len() == 0)
    })?;
    match (took_all, popped) {
        (Some(true), _) => cx.record(&[b"DEL", key]),
        (Some(false), Some(popped)) => {
            for members in popped.chunks(REMOVALS_PER_EFFECT) {
                let words = [b"SREM", key].into_iter().chain(members.iter().map(Vec::as_slice));
                cx.record(&words.collect::<SmallVec<[_; 4]>>());
            }
        }
        _ => {}
    }
    match (took_all, count) {
        (None, None) => reply.null(),
        (None, Some(_)) => reply.set(0),
        // Redis answers such a pop by reading the set, which counts as a hit.
        (Some(took_all), _) => cx.stats().count(Count::Hits, took_all.into()),
    }
    Ok(())
}

pub fn scard(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    reply.count(read(cx, &mut args)?.len());
    Ok(())
}

pub fn sismember(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    reply.integer(read(cx, &mut args)?.contains(args.bytes()?).into());
    Ok(())
}

pub fn smismember(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let set = read(cx, &mut args)?;
    reply.array(args.len());
    set.prefetching(args.rest()).for_each(|member| reply.integer(set.contains(member).into()));
    Ok(())
}

pub fn smembers(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    reply_members(read(cx, &mut args)?, reply);
    Ok(())
}

impl<'a> Population for View<'a, Set> {
    type Item = Element<'a>;

    fn size(self) -> usize {
        self.len()
    }

    fn items(self) -> impl Iterator<Item = Element<'a>> {
        self.iter()
    }

    fn random_place(self, rng: &mut rand::rngs::SmallRng) -> u32 {
        self.random_place(rng)
    }

    fn item_at(self, place: u32) -> Element<'a> {
        self.at(place)
    }
}

pub fn srandmember(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let (key, picks) = (args.bytes()?, Picks::parse(cx, args, None)?);
    picks.reply(cx.get::<Set>(key)?, reply, |member, _, reply| member.reply(reply))
}

pub fn sscan(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let (key, cursor) = (args.bytes()?, parse_cursor(args.bytes()?)?);
    let Some(set) = cx.get::<Set>(key)? else {
        reply_scan(reply, |_| (0, 0));
        return Ok(());
    };
    let options = ScanOptions::parse(args, ScanOptions::unknown)?;
    reply_scan(reply, |reply| {
        let mut count = 0;
        let next = set.scan(cursor, options.count, |member| {
            if options.matches(&member.text()) {
                member.reply(reply);
                count += 1;
            }
        });
        (count, next)
    });
    Ok(())
}
