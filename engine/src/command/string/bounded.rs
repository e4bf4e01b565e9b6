//! `INCREX`: an increment within bounds that also sets a deadline, as a rate limiter needs.

use ebbcache_protocol::Resp;
use ebbcache_protocol::number::{LongDouble, parse_i64};

use super::counter::{INCRBY, INCRBYFLOAT};
use super::options::Expiry;
use super::whole::{change_deadline, expire_unwritten};
use crate::command::prelude::*;
use crate::value::string::ByteString;

/// What `BYINT` or `BYFLOAT` counts in.
trait Number: Copy + PartialOrd {
    const ZERO: Self;
    const EVENT: Event;
    /// Ends the error for a text that is not such a number.
    const IS_NOT: &str;
    const STEP_TOO_LARGE: CommandError;

    fn limits() -> (Self, Self);
    fn parse(text: &[u8]) -> Option<Self>;
    fn plus(self, other: Self) -> Option<Self>;
    fn minus(self, other: Self) -> Option<Self>;
    fn with_text<R>(self, use_text: impl FnOnce(&[u8]) -> R) -> R;
    fn write(self, reply: &mut Reply);

    fn parse_as(role: &str, text: &[u8]) -> Result<Self> {
        Self::parse(text).ok_or_else(|| CommandError::text(format!("ERR {role} {}", Self::IS_NOT)))
    }

    /// As `parse_as`; an infinity is refused in the name of `infinite_role`.
    fn parse_finite(role: &str, infinite_role: &str, text: &[u8]) -> Result<Self> {
        let number = Self::parse_as(role, text)?;
        let infinite = || CommandError::text(format!("ERR {infinite_role} cannot be Infinity"));
        let (min, max) = Self::limits();
        (min..=max).contains(&number).then_some(number).ok_or_else(infinite)
    }
}

impl Number for i64 {
    const ZERO: Self = 0;
    const EVENT: Event = INCRBY;
    const IS_NOT: &str = "is not an integer or out of range";
    const STEP_TOO_LARGE: CommandError = CommandError::new("ERR applied increment would overflow");

    fn limits() -> (Self, Self) {
        (Self::MIN, Self::MAX)
    }

    fn parse(text: &[u8]) -> Option<Self> {
        parse_i64(text)
    }

    fn plus(self, other: Self) -> Option<Self> {
        self.checked_add(other)
    }

    fn minus(self, other: Self) -> Option<Self> {
        self.checked_sub(other)
    }

    fn with_text<R>(self, use_text: impl FnOnce(&[u8]) -> R) -> R {
        use_text(itoa::Buffer::new().format(self).as_bytes())
    }

    fn write(self, reply: &mut Reply) {
        reply.integer(self);
    }
}

impl Number for LongDouble {
    const ZERO: Self = Self::ZERO;
    const EVENT: Event = INCRBYFLOAT;
    const IS_NOT: &str = "is not a valid float";
    const STEP_TOO_LARGE: CommandError =
        CommandError::new("ERR applied increment would be Infinity");

    fn limits() -> (Self, Self) {
        (-Self::largest(), Self::largest())
    }

    fn parse(text: &[u8]) -> Option<Self> {
        Self::parse(text)
    }

    fn plus(self, other: Self) -> Option<Self> {
        self.checked_add(other)
    }

    fn minus(self, other: Self) -> Option<Self> {
        self.checked_add(-other)
    }

    fn with_text<R>(self, use_text: impl FnOnce(&[u8]) -> R) -> R {
        use_text(self.to_text().as_ref())
    }

    /// As a double, but with all its digits.
    fn write(self, reply: &mut Reply) {
        self.with_text(|text| match reply.version() {
            Resp::V2 => reply.bulk(text),
            Resp::V3 => [b",", text, b"\r\n"].into_iter().for_each(|part| reply.raw(part)),
        });
    }
}

enum Increment {
    Integer(i64),
    Float(LongDouble),
}

#[derive(Default)]
struct Options<'a> {
    increment: Option<Increment>,
    /// The bounds are read once it is known what kind of number they are.
    lower: Option<&'a [u8]>,
    upper: Option<&'a [u8]>,
    saturate: bool,
    expiry: Expiry<'a>,
    /// `ENX`.
    keep_existing_deadline: bool,
}

impl<'a> Options<'a> {
    fn parse(mut args: Args<'a>) -> Result<Self> {
        let mut it = Self::default();
        while let Some(word) = args.keyword() {
            match &*word {
                b"byint" if it.increment.is_none() => {
                    let increment = i64::parse_as("Increment", args.bytes()?)?;
                    it.increment = Some(Increment::Integer(increment));
                }
                b"byfloat" if it.increment.is_none() => {
                    let increment =
                        LongDouble::parse_finite("Increment", "BYFLOAT increment", args.bytes()?)?;
                    it.increment = Some(Increment::Float(increment));
                }
                b"lbound" if it.lower.is_none() => it.lower = Some(args.bytes()?),
                b"ubound" if it.upper.is_none() => it.upper = Some(args.bytes()?),
                b"saturate" if !it.saturate => it.saturate = true,
                b"enx" if !it.keep_existing_deadline => it.keep_existing_deadline = true,
                option if matches!(it.expiry, Expiry::Unspecified) => {
                    it.expiry.take(option, b"persist", &mut args)?;
                }
                _ => return Err(CommandError::SYNTAX),
            }
            if it.keep_existing_deadline && matches!(it.expiry, Expiry::Opposite) {
                return Err(CommandError::SYNTAX);
            }
        }
        Ok(it)
    }

    fn bounds<N: Number>(&self) -> Result<(N, N)> {
        let (min, max) = N::limits();
        let lower = self.lower.map_or(Ok(min), |text| N::parse_as("LBOUND", text))?;
        let upper = self.upper.map_or(Ok(max), |text| N::parse_as("UBOUND", text))?;
        if lower > upper {
            return Err(CommandError::new("ERR LBOUND can't be greater than UBOUND"));
        }
        Ok((lower, upper))
    }

    fn ttl(&self, now: u64) -> Result<Ttl> {
        match self.expiry.resolve(Ttl::Keep, now, "increx")? {
            Ttl::Keep if self.keep_existing_deadline => {
                Err(CommandError::new("ERR ENX flag requires an expiration"))
            }
            ttl => Ok(ttl),
        }
    }
}

/// The sum, or as an error the bound that it would cross.
fn sum_within<N: Number>(old: N, increment: N, (lower, upper): (N, N)) -> Result<N, N> {
    match old.plus(increment) {
        Some(sum) if sum < lower => Err(lower),
        Some(sum) if sum > upper => Err(upper),
        Some(sum) => Ok(sum),
        None => Err(if increment > N::ZERO { upper } else { lower }),
    }
}

/// Gives the value afterwards, and how far it moved.
fn add<N: Number>(cx: &mut Context, key: &[u8], increment: N, options: &Options) -> Result<[N; 2]> {
    let (bounds, mut ttl) = (options.bounds()?, options.ttl(cx.now())?);
    let (mut old, mut deadline) = (N::ZERO, None);
    if let Some(entry) = cx.entry(key, Lookup::STAMP) {
        old = N::parse_finite("value", "value", entry.value().typed::<ByteString>()?.bytes())?;
        deadline = entry.deadline();
    }
    let new = match sum_within(old, increment, bounds) {
        Ok(sum) => sum,
        Err(bound) if options.saturate => bound,
        Err(_) => return Ok([old, N::ZERO]),
    };
    let step = new.minus(old).ok_or(N::STEP_TOO_LARGE)?;
    if options.keep_existing_deadline && deadline.is_some() {
        ttl = Ttl::Keep;
    }
    if matches!(ttl, Ttl::Until(deadline) if deadline <= cx.expiry_time()) {
        expire_unwritten(cx, key);
    } else {
        cx.upsert::<ByteString, _>(key, N::EVENT, |string, _| {
            new.with_text(|text| string.assign(text));
            Ok(())
        })?;
        change_deadline(cx, key, deadline, ttl);
    }
    Ok([new, step])
}

pub fn increx(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let (key, options) = (args.bytes()?, Options::parse(args)?);
    reply.array(2);
    match *options.increment.as_ref().unwrap_or(&Increment::Integer(1)) {
        Increment::Integer(by) => add(cx, key, by, &options)?.iter().for_each(|n| n.write(reply)),
        Increment::Float(by) => add(cx, key, by, &options)?.iter().for_each(|n| n.write(reply)),
    }
    Ok(())
}
