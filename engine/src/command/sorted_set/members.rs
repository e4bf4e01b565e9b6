//! Commands that name members, pick them at random or scan them.

use ebbcache_protocol::number::{DoubleText, parse_f64};
use rand::RngExt;
use rand::rngs::SmallRng;
use smallvec::SmallVec;

use super::spelling::is_beyond_valkey;
use crate::command::common::{ScanOptions, parse_cursor, reply_scan};
use crate::command::prelude::*;
use crate::command::random::{Picks, Population};
use crate::dispatch::Keyword;
use crate::value::View;
use crate::value::element::Element;
use crate::value::sorted_set::{Direction, SortedSet};

/// The options of `ZADD` and `GEOADD`.
#[derive(Clone, Copy, Default)]
pub struct Adding {
    pub only_new: bool,
    pub only_existing: bool,
    only_greater: bool,
    only_less: bool,
    pub counts_changed: bool,
    increments: bool,
}

impl Adding {
    /// Takes options until only pairs of score and member are left.
    #[inline]
    fn parse(mut self, args: &mut Args) -> Result<Self> {
        // A score seldom starts with a letter, which spares most requests the comparisons.
        while let Some(word @ [b'A'..=b'z', ..]) = args.rest().first().copied() {
            *match &*Keyword::new(word) {
                b"nx" => &mut self.only_new,
                b"xx" => &mut self.only_existing,
                b"gt" => &mut self.only_greater,
                b"lt" => &mut self.only_less,
                b"ch" => &mut self.counts_changed,
                b"incr" => &mut self.increments,
                _ => break,
            } = true;
            args.optional();
        }
        let rivals = [self.only_new, self.only_greater, self.only_less];
        Err(if args.is_empty() || args.len() % 2 == 1 {
            CommandError::SYNTAX
        } else if self.only_new && self.only_existing {
            CommandError::new("ERR XX and NX options at the same time are not compatible")
        } else if rivals.into_iter().filter(|&given| given).count() > 1 {
            CommandError::new("ERR GT, LT, and/or NX options at the same time are not compatible")
        } else if self.increments && args.len() > 2 {
            CommandError::new("ERR INCR option supports a single increment-element pair")
        } else {
            return Ok(self);
        })
    }

    /// The score that a member should have, unless the options leave it alone.
    #[inline]
    fn decide(self, old: Option<f64>, given: f64) -> Option<f64> {
        let Some(old) = old else { return (!self.only_existing).then_some(given) };
        let new = if self.increments { old + given } else { given };
        let refused =
            self.only_new || (self.only_greater && new <= old) || (self.only_less && new >= old);
        (!refused).then_some(new)
    }

    /// Gives each score to the member that ends its row, and replies.
    #[inline]
    pub fn add<const N: usize>(
        self,
        cx: &mut Context,
        key: &[u8],
        rows: &[[&[u8]; N]],
        scores: &[f64],
        reply: &mut Reply,
    ) -> Result {
        let event = Event::sorted_set(if self.increments { "zincr" } else { "zadd" });
        let (mut count, mut last) = (0, None);
        cx.upsert::<SortedSet, _>(key, event, |set, _| {
            let mut scores = scores.iter();
            set.add_each(
                rows,
                |row| row[N - 1],
                |set, row| {
                    let &given = scores.next().expect("each row has a score");
                    set.put(row[N - 1], |old| {
                        last = self.decide(old, given);
                        let counts = old.is_none() || (self.counts_changed && old != last);
                        count += usize::from(last.is_some() && counts);
                        last.filter(|score| !score.is_nan())
                    });
                },
            );
            Ok(())
        })?;
        let mut numbers = rows.iter().flat_map(|row| &row[..N - 1]);
        if cx.is_recording() && numbers.any(|number| is_beyond_valkey(number)) {
            self.record_in_decimal(cx, key, rows.iter().map(|row| row[N - 1]), scores);
        }
        match last {
            _ if !self.increments => reply.count(count),
            Some(score) if score.is_nan() => {
                return Err(CommandError::new("ERR resulting score is not a number (NaN)"));
            }
            score => reply_score(score, reply),
        }
        Ok(())
    }

    #[cold]
    fn record_in_decimal<'a>(
        self,
        cx: &mut Context,
        key: &[u8],
        members: impl Iterator<Item = &'a [u8]>,
        scores: &[f64],
    ) {
        let options = [
            (self.only_new, "NX"),
            (self.only_existing, "XX"),
            (self.only_greater, "GT"),
            (self.only_less, "LT"),
            (self.increments, "INCR"),
        ];
        let texts: Vec<_> = scores.iter().map(|&score| DoubleText::new(score)).collect();
        let mut words: Vec<&[u8]> = vec![b"ZADD", key];
        words.extend(options.iter().filter(|it| it.0).map(|it| it.1.as_bytes()));
        words.extend(texts.iter().zip(members).flat_map(|(text, name)| [text.as_bytes(), name]));
        cx.record(&words);
    }
}

#[inline]
fn add(cx: &mut Context, mut args: Args, reply: &mut Reply, options: Adding) -> Result {
    let key = args.bytes()?;
    let options = options.parse(&mut args)?;
    let pairs = args.rest().as_chunks::<2>().0;
    let mut scores = SmallVec::<[f64; 16]>::new();
    for [score, _] in pairs {
        scores.push(parse_f64(score).ok_or(CommandError::NOT_A_FLOAT)?);
    }
    options.add(cx, key, pairs, &scores, reply)
}

#[inline]
fn reply_score(score: Option<f64>, reply: &mut Reply) {
    match score {
        Some(score) => reply.double(score),
        None => reply.null(),
    }
}

pub fn zadd(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    add(cx, args, reply, Adding::default())
}

pub fn zincrby(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    add(cx, args, reply, Adding { increments: true, ..Adding::default() })
}

pub fn zrem(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let removed = cx.update::<SortedSet, _>(args.bytes()?, Event::sorted_set("zrem"), |set| {
        Ok(args.rest().iter().filter(|member| set.remove(member)).count())
    })?;
    reply.count(removed.unwrap_or(0));
    Ok(())
}

pub fn zcard(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    reply.count(cx.get::<SortedSet>(args.bytes()?)?.map_or(0, |set| set.len()));
    Ok(())
}

pub fn zscore(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let (key, member) = (args.bytes()?, args.bytes()?);
    reply_score(cx.get::<SortedSet>(key)?.and_then(|set| set.score(member)), reply);
    Ok(())
}

pub fn zmscore(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let set = cx.get::<SortedSet>(args.bytes()?)?;
    reply.array(args.len());
    args.rest().iter().for_each(|member| reply_score(set.and_then(|it| it.score(member)), reply));
    Ok(())
}

#[inline]
fn rank(cx: &mut Context, mut args: Args, reply: &mut Reply, direction: Direction) -> Result {
    let (key, member) = (args.bytes()?, args.bytes()?);
    if args.len() > 1 {
        let name = if direction == Direction::Ascending { "zrank" } else { "zrevrank" };
        return Err(CommandError::wrong_arity(name));
    }
    let with_score = args.eat("withscore");
    args.finish()?;
    let found = cx.get::<SortedSet>(key)?.and_then(|set| {
        let (rank, score) = set.rank(member)?;
        Some((if direction == Direction::Ascending { rank } else { set.len() - 1 - rank }, score))
    });
    match (found, with_score) {
        (Some((rank, _)), false) => reply.count(rank),
        (Some((rank, score)), true) => {
            reply.array(2);
            reply.count(rank);
            reply.double(score);
        }
        (None, false) => reply.null(),
        (None, true) => reply.null_array(),
    }
    Ok(())
}

pub fn zrank(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    rank(cx, args, reply, Direction::Ascending)
}

pub fn zrevrank(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    rank(cx, args, reply, Direction::Descending)
}

impl<'a> Population for View<'a, SortedSet> {
    type Item = (Element<'a>, f64);

    fn size(self) -> usize {
        self.len()
    }

    fn items(self) -> impl Iterator<Item = Self::Item> {
        self.range(0..self.len(), Direction::Descending)
    }

    fn random_place(self, rng: &mut SmallRng) -> u32 {
        rng.random_range(0..self.len() as u32)
    }

    fn item_at(self, place: u32) -> Self::Item {
        let rank = place as usize;
        self.range(rank..rank + 1, Direction::Ascending).next().expect("the rank is in the set")
    }
}

pub fn zrandmember(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let key = args.bytes()?;
    let picks = Picks::parse(cx, args, Some("withscores"))?;
    picks.reply(cx.get::<SortedSet>(key)?, reply, |(member, score), with_score, reply| {
        member.reply(reply);
        if with_score {
            reply.double(score);
        }
    })
}

pub fn zscan(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let (key, cursor) = (args.bytes()?, parse_cursor(args.bytes()?)?);
    let Some(set) = cx.get::<SortedSet>(key)? else {
        reply_scan(reply, |_| (0, 0));
        return Ok(());
    };
    let options = ScanOptions::parse(args, ScanOptions::unknown)?;
    reply_scan(reply, |reply| {
        let mut count = 0;
        let next = set.scan(cursor, options.count, |member, score| {
            if options.matches(member) {
                count += 2;
                reply.bulk(member);
                if set.is_listpack() {
                    reply.bulk(DoubleText::new(score));
                } else {
                    reply_17_digits(score, reply);
                }
            }
        });
        (count, next)
    });
    Ok(())
}

/// Writes a score as C's `%.17g` does, which is how Redis scans a large set.
fn reply_17_digits(score: f64, reply: &mut Reply) {
    if score.is_infinite() || (score.abs() < 1e17 && score == score as i64 as f64) {
        return reply.bulk(DoubleText::new(score));
    }
    let scientific = format!("{score:.16e}");
    let (digits, exponent) = scientific.split_once('e').expect("the format has an exponent");
    let trimmed = |digits: &str| digits.trim_end_matches('0').trim_end_matches('.').to_owned();
    reply.bulk(match exponent.parse::<i32>().expect("an exponent is an integer") {
        exponent @ -4..17 => trimmed(&format!("{score:.*}", (16 - exponent) as usize)),
        exponent => format!("{}e{exponent:+03}", trimmed(digits)),
    });
}
