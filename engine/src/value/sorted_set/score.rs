//! A score in a packed sorted set. Whole numbers and short decimals take fewer than eight bytes.
//!
//! ```text
//! first byte 0x00..=0xBF     the whole number 0 to 191
//!            0b11_ddd_www    www + 1 bytes follow: an integer to divide by `DIVISORS[ddd]`
//!            0xFF            the 8 bytes of a float follow
//! ```
//! Negative zero is stored as zero, as it is in Redis's small sorted sets.

use std::ops::Deref;

const TINY_MAX: u8 = 0xBF;
const FRACTION: u8 = 0xC0;
const FLOAT: u8 = 0xFF;
/// The last one turns 1 and -1 into the infinities.
const DIVISORS: [f64; 8] = [1.0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 0.0];
/// Integers up to this size are exact as floats, and fit in seven bytes.
const DIVIDEND_MAX: f64 = (1_u64 << 53) as f64;

pub struct PackedScore([u8; 9]);

impl PackedScore {
    #[inline]
    pub fn new(score: f64) -> Self {
        let (tag, body) = match as_fraction(score) {
            Some((tiny, 0)) if (0..=TINY_MAX.into()).contains(&tiny) => (tiny as u8, 0),
            Some((dividend, divisor)) => {
                let width = (65 - (dividend ^ (dividend >> 63)).leading_zeros() as u8).div_ceil(8);
                (FRACTION | divisor << 3 | (width - 1), dividend as u64)
            }
            None => (FLOAT, score.to_bits()),
        };
        let mut bytes = [tag; 9];
        bytes[1..].copy_from_slice(&body.to_le_bytes());
        Self(bytes)
    }

    /// The encoded length of the score that `bytes` begins with.
    #[inline]
    pub fn len_at(bytes: &[u8]) -> usize {
        if bytes[0] <= TINY_MAX { 1 } else { 2 + usize::from(bytes[0] & 7) }
    }

    /// The score that `bytes` begins with.
    #[inline]
    pub fn decode(bytes: &[u8]) -> f64 {
        let (tag, body) = (bytes[0], &bytes[1..]);
        if tag <= TINY_MAX {
            return tag.into();
        }
        let width = usize::from(tag & 7) + 1;
        let word = match body.first_chunk() {
            Some(word) => u64::from_le_bytes(*word),
            None => body.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
        };
        if tag == FLOAT {
            return f64::from_bits(word);
        }
        let unused_bits = 64 - 8 * width;
        ((word << unused_bits) as i64 >> unused_bits) as f64 / DIVISORS[usize::from(tag >> 3 & 7)]
    }
}

impl Deref for PackedScore {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.0[..Self::len_at(&self.0)]
    }
}

/// The smallest dividend, and the index of its divisor, whose quotient is exactly `score`.
#[inline]
fn as_fraction(score: f64) -> Option<(i64, u8)> {
    if score.is_infinite() {
        return Some((score.signum() as i64, 7));
    }
    DIVISORS[..7].iter().zip(0..).find_map(|(divisor, index)| {
        let scaled = score * divisor;
        let dividend = (scaled + 0.5_f64.copysign(scaled)) as i64;
        (scaled.abs() <= DIVIDEND_MAX && dividend as f64 / divisor == score)
            .then_some((dividend, index))
    })
}
