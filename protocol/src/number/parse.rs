//! The syntax of integers and floats.
//!
//! A float is what C's `strtod` reads to the last byte, hexadecimal and `inf` included, less what
//! Redis refuses: leading space, NaN, and a number that overflows or underflows to zero.

use rustc_apfloat::ieee::Double;
use rustc_apfloat::{Float, Round};

/// A larger exponent is out of range, whatever the digits of an exact conversion are.
const EXPONENT_MAX: i64 = 100_000;
/// Bounds the time that an exact conversion takes.
pub(super) const EXACT_TEXT_BYTES_MAX: usize = 5 * 1024 - 1;

/// Reads only the canonical form: no `+`, space, leading zero or `-0`.
#[inline]
pub fn parse_i64(text: &[u8]) -> Option<i64> {
    match text {
        [b'0'] => Some(0),
        [b'1'..=b'9', ..] => parse_digits(text)?.try_into().ok(),
        [b'-', b'1'..=b'9', ..] => 0i64.checked_sub_unsigned(parse_digits(&text[1..])?),
        _ => None,
    }
}

#[inline]
fn parse_digits(digits: &[u8]) -> Option<u64> {
    // Nineteen digits cannot overflow.
    if digits.len() > 19 {
        return None;
    }
    digits.iter().try_fold(0, |value, byte| {
        byte.is_ascii_digit().then(|| value * 10 + u64::from(byte - b'0'))
    })
}

/// Reads a score.
pub fn parse_f64(text: &[u8]) -> Option<f64> {
    if let Some(integer) = parse_i64(text) {
        return Some(integer as f64);
    }
    match str::from_utf8(text).ok()?.parse::<f64>() {
        Ok(value) if value.is_normal() => Some(value),
        Ok(value) => {
            Literal::split(text)?.admits(value == 0.0, value.is_infinite()).then_some(value)
        }
        Err(_) => Some(f64::from_bits(Literal::split(text)?.round::<Double>()?.to_bits() as u64)),
    }
}

/// A well-formed float, not yet rounded to any precision.
pub(super) enum Literal<'a> {
    Infinity { negative: bool },
    Finite(Finite<'a>),
}

pub(super) struct Finite<'a> {
    pub negative: bool,
    pub hexadecimal: bool,
    pub whole: &'a str,
    pub fraction: &'a str,
    /// Of two if hexadecimal, else of ten.
    pub exponent: i64,
}

impl<'a> Literal<'a> {
    pub fn split(text: &'a [u8]) -> Option<Self> {
        let (negative, text) = split_sign(str::from_utf8(text).ok()?);
        if text.eq_ignore_ascii_case("inf") || text.eq_ignore_ascii_case("infinity") {
            return Some(Self::Infinity { negative });
        }
        let (radix, marks, text) = match text.split_at_checked(2) {
            Some(("0x" | "0X", rest)) => (16, ['p', 'P'], rest),
            _ => (10, ['e', 'E'], text),
        };
        let (whole, rest) = split_digits(text, radix);
        let (fraction, rest) =
            rest.strip_prefix('.').map_or(("", rest), |s| split_digits(s, radix));
        if whole.is_empty() && fraction.is_empty() {
            return None;
        }
        let exponent = if rest.is_empty() { 0 } else { parse_exponent(rest.strip_prefix(marks)?)? };
        Some(Self::Finite(Finite { negative, hexadecimal: radix == 16, whole, fraction, exponent }))
    }

    /// The nearest `F`, unless the number is out of its range.
    pub fn round<F: Float>(&self) -> Option<F> {
        let (negative, magnitude) = match self {
            Self::Infinity { negative } => (*negative, F::INFINITY),
            Self::Finite(finite) => (finite.negative, finite.magnitude()?),
        };
        let value = if negative { -magnitude } else { magnitude };
        self.admits(value.is_zero(), value.is_infinite()).then_some(value)
    }

    /// Rounding may give zero or infinity only for a text that says so.
    fn admits(&self, is_zero: bool, is_infinite: bool) -> bool {
        match self {
            Self::Infinity { .. } => true,
            Self::Finite(finite) => !is_infinite && is_zero == finite.digits().all(|d| d == b'0'),
        }
    }
}

impl Finite<'_> {
    pub fn digits(&self) -> impl Iterator<Item = u8> {
        self.whole.bytes().chain(self.fraction.bytes())
    }

    fn magnitude<F: Float>(&self) -> Option<F> {
        let Self { whole, fraction, exponent, .. } = self;
        if whole.len() + fraction.len() > EXACT_TEXT_BYTES_MAX {
            return None;
        }
        let (prefix, mark) = if self.hexadecimal { ("0x", 'p') } else { ("", 'e') };
        let text = format!("{prefix}0{whole}.{fraction}{mark}{exponent}");
        Some(F::from_str_r(&text, Round::NearestTiesToEven).ok()?.value)
    }
}

fn split_sign(text: &str) -> (bool, &str) {
    (text.starts_with('-'), text.strip_prefix(['-', '+']).unwrap_or(text))
}

fn split_digits(text: &str, radix: u32) -> (&str, &str) {
    text.split_at(text.bytes().take_while(|&byte| char::from(byte).is_digit(radix)).count())
}

fn parse_exponent(text: &str) -> Option<i64> {
    let (negative, text) = split_sign(text);
    let (digits, "") = split_digits(text, 10) else { return None };
    let values = digits.bytes().map(|digit| i64::from(digit - b'0'));
    let magnitude = values.reduce(|sum, digit| (sum * 10 + digit).min(EXPONENT_MAX))?;
    Some(if negative { -magnitude } else { magnitude })
}
