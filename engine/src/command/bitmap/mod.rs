//! The commands that treat a string as an array of bits.

mod bits;
mod field;
#[cfg(test)]
mod tests;

use std::ops::Range;

use smallvec::SmallVec;

use super::prelude::*;
use crate::keyspace::Entry;
use crate::value::Value;
use crate::value::string::ByteString;
use bits::{Folded, Operator};

/// Up to here it is cheaper to copy a result into its record than to give it a block.
const SHORT_RESULT_MAX: usize = 8 << 10;
const SETBIT: Event = Event::string("setbit");
const BAD_OFFSET: CommandError =
    CommandError::new("ERR bit offset is not an integer or out of range");

fn checked_offset(cx: &Context, offset: i64) -> Result<usize> {
    let is_allowed = |offset: &usize| offset / 8 < cx.string_bytes_max();
    usize::try_from(offset).ok().filter(is_allowed).ok_or(BAD_OFFSET)
}

fn parse_offset(cx: &Context, args: &mut Args) -> Result<usize> {
    checked_offset(cx, args.integer_or(0..=i64::MAX, BAD_OFFSET)?)
}

/// Makes room for the key's string to grow to `len`.
#[inline]
fn reserve_growth(cx: &mut Context, key: &[u8], len: usize) -> Result {
    // No string takes twice its length, so with that much free the key need not be looked up.
    if cx.has_room(2 * len) {
        return Ok(());
    }
    let string = cx.get_with::<ByteString>(key, Lookup::empty())?;
    let growth = string.map_or(len, |string| string.growth_to(len));
    cx.reserve(growth)
}

fn getbit(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let (key, offset) = (args.bytes()?, parse_offset(cx, &mut args)?);
    reply.integer(bits::get(cx.get_string(key)?.unwrap_or_default(), offset).into());
    Ok(())
}

fn setbit(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    const BAD_BIT: CommandError = CommandError::new("ERR bit is not an integer or out of range");
    let (key, offset) = (args.bytes()?, parse_offset(cx, &mut args)?);
    let new = args.integer_or(0..=1, BAD_BIT)? == 1;
    reserve_growth(cx, key, offset / 8 + 1)?;
    let old = cx.upsert::<ByteString, _>(key, SETBIT, |string, _| {
        string.grow_to(offset / 8 + 1);
        let old = bits::get(string.view().bytes(), offset);
        if old != new {
            string.range_mut(offset / 8..offset / 8 + 1)[0] ^= bits::mask(offset);
        }
        Ok(old)
    })?;
    reply.integer(old.into());
    Ok(())
}

/// Inclusive indexes, negative from the end, in units of bits or bytes.
struct Span {
    start: i64,
    end: i64,
    unit_bits: usize,
}

impl Span {
    const WHOLE: Self = Self { start: 0, end: -1, unit_bits: 8 };

    fn parse_unit(word: Option<&[u8]>) -> Result<usize> {
        match word {
            Some(word) if word.eq_ignore_ascii_case(b"bit") => Ok(1),
            Some(word) if !word.eq_ignore_ascii_case(b"byte") => Err(CommandError::SYNTAX),
            _ => Ok(8),
        }
    }

    /// Its bits in `bytes`, if it has any. An end before the string is moved to the first unit.
    fn bits(&self, bytes: &[u8]) -> Option<Range<usize>> {
        let len = (bytes.len() * 8 / self.unit_bits) as i64;
        let from_start = |index: i64| if index < 0 { (index + len).max(0) } else { index };
        let (start, end) = (from_start(self.start), from_start(self.end).min(len - 1));
        (start <= end).then(|| start as usize * self.unit_bits..(end as usize + 1) * self.unit_bits)
    }
}

fn bitcount(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let key = args.bytes()?;
    let span = match args.len() {
        0 => Span::WHOLE,
        2 | 3 => Span {
            start: args.integer()?,
            end: args.integer()?,
            unit_bits: Span::parse_unit(args.optional())?,
        },
        _ => return Err(CommandError::SYNTAX),
    };
    let bytes = cx.get_string(key)?.unwrap_or_default();
    let is_reversed = span.start < 0 && span.start > span.end;
    let range = span.bits(bytes).filter(|_| !is_reversed);
    reply.count(range.map_or(0, |range| bits::count(bytes, range)));
    Ok(())
}

fn bitpos(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let key = args.bytes()?;
    let wanted = match args.integer()? {
        bit @ (0 | 1) => bit == 1,
        _ => return Err(CommandError::new("ERR The bit argument must be 1 or 0.")),
    };
    let (mut span, has_end) = (Span::WHOLE, args.len() >= 2);
    match args.len() {
        0 => {}
        1..=3 => span.start = args.integer()?,
        _ => return Err(CommandError::SYNTAX),
    }
    if has_end {
        span.unit_bits = Span::parse_unit(args.rest().get(1).copied())?;
        span.end = args.integer()?;
    }
    let found = match cx.get_string(key)? {
        None => (!wanted).then_some(0),
        Some(bytes) => span.bits(bytes).and_then(|range| {
            // Without an end, the string is taken to go on with zeros.
            let padding = (!wanted && !has_end).then_some(range.end);
            bits::find(bytes, range, wanted).or(padding)
        }),
    };
    reply.integer(found.map_or(-1, |bit| bit as i64));
    Ok(())
}

fn parse_operator(word: &[u8], source_count: usize) -> Result<Operator> {
    let operator = match word {
        b"and" => Operator::And,
        b"or" => Operator::Or,
        b"xor" => Operator::Xor,
        b"not" => Operator::Not,
        b"diff" => Operator::Diff,
        b"diff1" => Operator::Diff1,
        b"andor" => Operator::AndOr,
        b"one" => Operator::One,
        _ => return Err(CommandError::SYNTAX),
    };
    let needs = match (operator, source_count) {
        (Operator::Not, 2..) => " must be called with a single source key.",
        (Operator::Diff | Operator::Diff1 | Operator::AndOr, 1) => {
            " must be called with at least two source keys."
        }
        _ => return Ok(operator),
    };
    Err(CommandError::quoting("ERR BITOP ", &word.to_ascii_uppercase(), needs))
}

fn bitop(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let (word, destination) = (args.keyword().ok_or(CommandError::SYNTAX)?, args.bytes()?);
    let (operator, packing, mut len) = (parse_operator(&word, args.len())?, cx.config().packing, 0);
    if !matches!(operator, Operator::And | Operator::Or | Operator::Xor | Operator::Not) {
        // Valkey lacks the others.
        cx.record_results();
    }
    for key in args.rest() {
        len = len.max(cx.string_len(key, Lookup::READ)?);
    }
    if len == 0 {
        cx.remove(destination);
    } else {
        cx.reserve(len)?;
        let mut folded = Folded::new(operator);
        let mut sources = SmallVec::<[&[u8]; 4]>::new();
        for (index, key) in args.rest().iter().enumerate() {
            let entry = cx.again(key);
            match entry.filter(|_| index > 0).and_then(Entry::expanded) {
                Some(source) => folded.add(source.view().typed::<ByteString>()?.bytes(), len),
                None => {
                    let source = entry.map(|entry| entry.value().typed::<ByteString>());
                    sources.push(source.transpose()?.unwrap_or_default().bytes());
                }
            }
        }
        sources.extend(folded.sources());
        sources.iter().for_each(|source| bits::expect_pass(source));
        let combine = |out: &mut [u8]| bits::combine(operator, sources[0], &sources[1..], out);
        let mut short;
        let result = if len <= SHORT_RESULT_MAX {
            short = vec![0; len];
            combine(&mut short);
            Value::string(&short)
        } else {
            Value::build::<ByteString>(&packing, |string| {
                string.grow_to(len);
                combine(string.bytes_mut());
            })
        };
        drop(sources);
        cx.set(destination, result, Ttl::Clear, Event::string("set"));
    }
    reply.count(len);
    Ok(())
}

fn bitfield_access(request: &[&[u8]]) -> Access {
    let has = |name: &[u8]| request[2..].iter().any(|word| word.eq_ignore_ascii_case(name));
    if has(b"set") || has(b"incrby") { Access::READ_AND_CHANGE } else { Access::READ }
}

pub const FAMILY: Family = Family {
    group: Group::Bitmap,
    commands: &[
        Command::read("getbit", getbit)
            .arity(Exactly(3))
            .fast()
            .key(Access::READ)
            .doc("key offset", "Reads one bit of a string."),
        Command::grow("setbit", setbit)
            .arity(Exactly(4))
            .key(Access::READ_AND_CHANGE)
            .doc("key offset value", "Changes one bit of a string, and gives its old value."),
        Command::read("bitcount", bitcount)
            .arity(AtLeast(2))
            .key(Access::READ)
            .doc("key [start end [BYTE | BIT]]", "Counts the bits that are set."),
        Command::read("bitpos", bitpos).arity(AtLeast(3)).key(Access::READ).doc(
            "key bit [start [end [BYTE | BIT]]]",
            "Finds the first bit that is set, or clear.",
        ),
        Command::grow("bitop", bitop)
            .arity(AtLeast(4))
            .keys(Keys::SECOND, Access::OVERWRITE)
            .keys(Keys::from(3), Access::READ)
            .doc(
                "<AND | OR | XOR | NOT | DIFF | DIFF1 | ANDOR | ONE> destkey key [key ...]",
                "Combines strings bit by bit, and stores the result.",
            ),
        Command::grow("bitfield", |cx, args, reply| field::bitfield(cx, args, reply, true))
            .arity(AtLeast(2))
            .key_by_options(Access::READ_AND_CHANGE, bitfield_access)
            .doc(
                "key [GET encoding offset | [OVERFLOW <WRAP | SAT | FAIL>] \
                 <SET encoding offset value | INCRBY encoding offset increment> \
                 [GET encoding offset | [OVERFLOW <WRAP | SAT | FAIL>] \
                 <SET encoding offset value | INCRBY encoding offset increment> ...]]",
                "Reads and changes integers of any width inside a string.",
            ),
        Command::read("bitfield_ro", |cx, args, reply| field::bitfield(cx, args, reply, false))
            .arity(AtLeast(2))
            .fast()
            .key(Access::READ)
            .doc(
                "key [GET encoding offset [GET encoding offset ...]]",
                "Reads integers of any width inside a string.",
            ),
    ],
};
