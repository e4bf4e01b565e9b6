//! Argument forms that several families share.

use std::ops::Range;
use std::time::Duration;

use ebbcache_protocol::glob;
use ebbcache_protocol::number::{LongDouble, parse_f64, parse_i64};

use super::prelude::*;
use crate::dispatch::Keyword;

/// The elements from `start` to `stop` inclusive, of `len`; negative indexes count from the end.
pub fn index_range(start: i64, stop: i64, len: usize) -> Range<usize> {
    let from_end = |index: i64| if index < 0 { index + len as i64 } else { index };
    let (start, end) = (from_end(start).max(0), from_end(stop).saturating_add(1).min(len as i64));
    if start < end { start as usize..end as usize } else { 0..0 }
}

/// A blocking command's timeout in seconds; 0 gives `None`, for ever.
pub fn parse_timeout(text: &[u8], now: u64) -> Result<Option<Duration>> {
    let not_a_float = CommandError::new("ERR timeout is not a float or out of range");
    // Redis reads a long double, whose range is wider.
    let seconds = parse_f64(text).or_else(|| {
        let wide = LongDouble::parse(text)?.to_f64();
        Some(if wide == 0.0 { f64::MIN_POSITIVE.copysign(wide) } else { wide })
    });
    let ms = (seconds.ok_or(not_a_float)? * 1000.0).ceil();
    if ms < 0.0 {
        Err(CommandError::new("ERR timeout is negative"))
    } else if ms >= (i64::MAX as u64 - now) as f64 {
        Err(CommandError::new("ERR timeout is out of range"))
    } else {
        Ok((ms > 0.0).then(|| Duration::from_millis(ms as u64)))
    }
}

/// The arguments of `LMPOP` and `ZMPOP`: `numkeys key [key ...] side [COUNT count]`.
pub struct MultiPop<'a, Side> {
    pub keys: &'a [&'a [u8]],
    pub side: Side,
    pub count: usize,
}

impl<'a, Side> MultiPop<'a, Side> {
    pub fn parse(mut args: Args<'a>, side: fn(&mut Args) -> Result<Side>) -> Result<Self> {
        let too_few = CommandError::new("ERR numkeys should be greater than 0");
        let key_count = args.integer_or(1..=i64::MAX, too_few)?;
        let (keys, side, mut count) = (args.take(key_count as usize)?, side(&mut args)?, 1);
        if args.eat("count") {
            let too_few = CommandError::new("ERR count should be greater than 0");
            count = args.integer_or(1..=i64::MAX, too_few)? as usize;
        }
        args.finish()?;
        Ok(Self { keys, side, count })
    }
}

pub fn parse_cursor(text: &[u8]) -> Result<u64> {
    // Redis falls back on C's `strtoull`, which wraps a negative number around.
    let unsigned = || {
        let number: i128 = str::from_utf8(text).ok()?.trim_start().parse().ok()?;
        u64::try_from(number.unsigned_abs()).is_ok().then_some(number as u64)
    };
    let cursor = parse_i64(text).map_or_else(unsigned, |cursor| cursor.try_into().ok());
    cursor.ok_or(CommandError::new("ERR invalid cursor"))
}

/// The options of the `SCAN` family.
pub struct ScanOptions<'a> {
    pattern: Option<&'a [u8]>,
    pub count: usize,
}

impl<'a> ScanOptions<'a> {
    /// `other` takes the options that only this command has, and refuses the rest with `unknown`.
    pub fn parse(
        mut args: Args<'a>,
        mut other: impl FnMut(&Keyword, &mut Args<'a>) -> Result,
    ) -> Result<Self> {
        let mut options = Self { pattern: None, count: 10 };
        while let Some(word) = args.keyword() {
            match &*word {
                b"match" => options.pattern = Some(args.pattern()?).filter(|&it| it != b"*"),
                b"count" => match args.integer()? {
                    count @ 1.. => options.count = count as usize,
                    _ => return Err(CommandError::SYNTAX),
                },
                _ => other(&word, &mut args)?,
            }
        }
        Ok(options)
    }

    pub fn unknown(word: &Keyword, _: &mut Args) -> Result {
        Err(match &**word {
            b"novalues" => CommandError::new("ERR NOVALUES option can only be used in HSCAN"),
            _ => CommandError::SYNTAX,
        })
    }

    pub fn matches(&self, text: &[u8]) -> bool {
        self.pattern.is_none_or(|pattern| glob::matches(pattern, text))
    }
}

/// Writes a scan's reply. `scan` writes the elements, and gives their number and the next cursor.
pub fn reply_scan(reply: &mut Reply, scan: impl FnOnce(&mut Reply) -> (usize, u64)) {
    reply.array(2);
    let (start, elements) = (reply.len(), reply.defer());
    let (count, cursor) = scan(reply);
    reply.close_array(elements, count);
    // The cursor is known last but sent first.
    let end = reply.len();
    reply.bulk_integer(cursor as i64);
    reply.move_end_to(start, reply.len() - end);
}
