//! The x87 80-bit float in which Redis does `INCRBYFLOAT`, the same on every platform.
//!
//! Its 64-bit mantissa is why 0.1 plus 0.2 prints as `0.3` at 17 decimals. Arithmetic and unusual
//! texts are left to `rustc_apfloat`; everyday numbers are read and printed in 128-bit integers,
//! without allocating.

use rustc_apfloat::ieee::{Double, X87DoubleExtended};
use rustc_apfloat::{Float, FloatConvert};
use smallvec::SmallVec;

use super::parse::{EXACT_TEXT_BYTES_MAX, Finite, Literal};

/// Subtracted from the exponent field, gives the power of two of the mantissa's lowest bit.
const BIAS: i32 = 16383 + 63;
const DECIMALS: u32 = 17;

type Text = SmallVec<[u8; 40]>;

/// A number or an infinity, never NaN.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct LongDouble(X87DoubleExtended);

impl std::ops::Neg for LongDouble {
    type Output = Self;

    fn neg(self) -> Self {
        Self(-self.0)
    }
}

impl LongDouble {
    pub const ZERO: Self = Self(X87DoubleExtended::ZERO);

    /// Reads the syntax of [`parse_f64`](super::parse_f64), in at most 5119 bytes.
    pub fn parse(text: &[u8]) -> Option<Self> {
        if text.len() > EXACT_TEXT_BYTES_MAX {
            return None;
        }
        let literal = Literal::split(text)?;
        if let Literal::Finite(finite) = &literal
            && let Some((numerator, denominator)) = as_ratio(finite)
        {
            return Some(Self::from_ratio(finite.negative, numerator, denominator));
        }
        literal.round().map(Self)
    }

    /// The greatest finite number.
    pub fn largest() -> Self {
        Self(X87DoubleExtended::largest())
    }

    /// The sum, if it is finite.
    pub fn checked_add(self, other: Self) -> Option<Self> {
        let sum = (self.0 + other.0).value;
        sum.is_finite().then_some(Self(sum))
    }

    pub fn is_infinite(self) -> bool {
        self.0.is_infinite()
    }

    pub fn to_f64(self) -> f64 {
        let nearest: Double = self.0.convert(&mut false).value;
        f64::from_bits(nearest.to_bits() as u64)
    }

    /// Rounded to 17 decimals, with no exponent, trailing zero or `-0`.
    pub fn to_text(self) -> impl AsRef<[u8]> {
        let bits = self.0.to_bits();
        let (mantissa, exponent) = (bits as u64, ((bits >> 64) as i32 & 0x7fff) - BIAS);
        let mut text = Text::new();
        if self.0.is_negative() {
            text.push(b'-');
        }
        if self.is_infinite() {
            text.extend_from_slice(b"inf");
        } else if exponent > 0 {
            push_huge(&mut text, mantissa, exponent.unsigned_abs());
        } else {
            push_fixed_point(&mut text, mantissa, exponent.unsigned_abs());
        }
        if *text == *b"-0" {
            text.remove(0);
        }
        text
    }

    fn from_ratio(negative: bool, numerator: u64, denominator: u64) -> Self {
        let sign = u128::from(negative) << 79;
        if numerator == 0 {
            return Self(X87DoubleExtended::from_bits(sign));
        }
        let (up, down) = (numerator.leading_zeros(), denominator.leading_zeros());
        let (top, bottom) = (u128::from(numerator << up), u128::from(denominator << down));
        // The quotient gets exactly 64 bits. A ratio of 64-bit numbers is never halfway between
        // two such quotients, nor close enough to a power of two to round up to it.
        let shift = if top >= bottom { 63 } else { 64 };
        let mantissa = ((top << shift) + bottom / 2) / bottom;
        let exponent = (BIAS as u32 + down - up - shift) as u128;
        Self(X87DoubleExtended::from_bits(sign | exponent << 64 | mantissa))
    }
}

/// A decimal as a ratio of integers, if both are small enough.
fn as_ratio(finite: &Finite<'_>) -> Option<(u64, u64)> {
    if finite.hexadecimal {
        return None;
    }
    let digits = finite
        .digits()
        .try_fold(0u64, |sum, digit| sum.checked_mul(10)?.checked_add((digit - b'0').into()))?;
    let power = finite.exponent - finite.fraction.len() as i64;
    let scale = 10u64.checked_pow(power.unsigned_abs().try_into().ok()?)?;
    Some(if power < 0 { (digits, scale) } else { (digits.checked_mul(scale)?, 1) })
}

/// Prints mantissa ÷ 2^fraction_bits.
fn push_fixed_point(text: &mut Text, mantissa: u64, fraction_bits: u32) {
    const ONE: u128 = 10u128.pow(DECIMALS);
    // The product is below 2^121, so any longer shift gives zero too.
    let (scaled, shift) = (u128::from(mantissa) * ONE, fraction_bits.min(126));
    let (floor, twice_lost) = (scaled >> shift, (scaled & ((1 << shift) - 1)) * 2);
    let ties_to_even = twice_lost + (floor & 1) > 1 << shift;
    let rounded = floor + u128::from(ties_to_even);
    push_padded(text, (rounded / ONE) as u64, 0);
    let decimals = (rounded % ONE) as u64;
    if decimals != 0 {
        text.push(b'.');
        push_padded(text, decimals, DECIMALS as usize);
        text.truncate(text.len() - text.iter().rev().take_while(|&&digit| digit == b'0').count());
    }
}

/// Prints mantissa × 2^exponent, which may have thousands of digits.
fn push_huge(text: &mut Text, mantissa: u64, mut exponent: u32) {
    const GROUP_DIGITS: usize = 19;
    const GROUP: u64 = 10u64.pow(GROUP_DIGITS as u32);
    // Least significant first.
    let mut groups = vec![mantissa % GROUP, mantissa / GROUP];
    while exponent > 0 {
        let (shift, mut carry) = (exponent.min(63), 0);
        for group in &mut groups {
            let product = (u128::from(*group) << shift) + carry;
            carry = product / u128::from(GROUP);
            *group = (product - carry * u128::from(GROUP)) as u64;
        }
        groups.extend((carry != 0).then_some(carry as u64));
        exponent -= shift;
    }
    for (index, group) in groups.iter().rev().skip_while(|&&group| group == 0).enumerate() {
        push_padded(text, *group, if index == 0 { 0 } else { GROUP_DIGITS });
    }
}

fn push_padded(text: &mut Text, value: u64, width: usize) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(value).as_bytes();
    text.resize(text.len() + width.saturating_sub(digits.len()), b'0');
    text.extend_from_slice(digits);
}
