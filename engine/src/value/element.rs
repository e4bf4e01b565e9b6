//! One element of a packed collection. Integers are stored as numbers, which is shorter.
//!
//! ```text
//! first byte 0x00..=0xBF  that many bytes follow
//!            0xC0..=0xF5  the integer 0 to 53
//!            0xF6..=0xFD  an integer in the 1 to 8 bytes that follow
//!            0xFE         a 4-byte length and that many bytes follow
//! ```
//! Each text has one encoding, so elements are equal exactly when their texts are.

use std::ops::Deref;

use ebbcache_protocol::Reply;
use ebbcache_protocol::number::parse_i64;

const SHORT_MAX: u8 = 0xBF;
const TINY_FIRST: u8 = 0xC0;
const TINY_LAST: u8 = 0xF5;
const TINY_MAX: i64 = (TINY_LAST - TINY_FIRST) as i64;
const LONG: u8 = 0xFE;
const DIGITS_MAX: usize = 20;

/// Equality is that of the texts only in the form that `new` gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element<'a> {
    Integer(i64),
    Bytes(&'a [u8]),
}

/// An element's bytes, spelled out.
pub enum Text<'a> {
    Borrowed(&'a [u8]),
    Digits([u8; DIGITS_MAX], u8),
}

impl Deref for Text<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Borrowed(bytes) => bytes,
            Self::Digits(digits, len) => &digits[..usize::from(*len)],
        }
    }
}

impl AsRef<[u8]> for Text<'_> {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}

/// The bytes that a signed integer needs.
#[inline]
pub(super) fn integer_width(value: i64) -> usize {
    (65 - (value ^ (value >> 63)).leading_zeros() as usize).div_ceil(8)
}

impl<'a> Element<'a> {
    /// The form to store, or to compare with stored elements. `Element::Bytes` serves for text
    /// that is only on its way to a reply.
    #[inline]
    pub fn new(text: &'a [u8]) -> Self {
        parse_i64(text).map_or(Self::Bytes(text), Self::Integer)
    }

    /// As `new`, for an element that may be text on its way from a large collection.
    #[inline(always)]
    pub fn to_store(self) -> Self {
        match self {
            Self::Bytes(text) => Self::new(text),
            integer => integer,
        }
    }

    /// The element that `bytes` begins with, and its encoded length.
    #[inline(always)]
    pub fn decode(bytes: &'a [u8]) -> (Self, usize) {
        let len = Self::len_at(bytes);
        let element = match bytes[0] {
            ..=SHORT_MAX => Self::Bytes(&bytes[1..len]),
            tiny @ TINY_FIRST..=TINY_LAST => Self::Integer((tiny - TINY_FIRST).into()),
            LONG => Self::Bytes(&bytes[5..len]),
            _ => {
                let sign_extended = i64::from(bytes[len - 1] as i8);
                let low = bytes[1..len - 1].iter().rev();
                Self::Integer(low.fold(sign_extended, |value, &byte| value << 8 | i64::from(byte)))
            }
        };
        (element, len)
    }

    /// The encoded length of the element that `bytes` begins with.
    #[inline(always)]
    pub fn len_at(bytes: &[u8]) -> usize {
        match bytes[0] {
            len @ ..=SHORT_MAX => 1 + usize::from(len),
            TINY_FIRST..=TINY_LAST => 1,
            LONG => 5 + u32::from_le_bytes([bytes[1], bytes[2], bytes[3], bytes[4]]) as usize,
            tag => 1 + usize::from(tag - TINY_LAST),
        }
    }

    #[inline]
    pub fn encoded_len(self) -> usize {
        match self {
            Self::Integer(0..=TINY_MAX) => 1,
            Self::Integer(value) => 1 + integer_width(value),
            Self::Bytes(bytes) if bytes.len() <= SHORT_MAX.into() => 1 + bytes.len(),
            Self::Bytes(bytes) => 5 + bytes.len(),
        }
    }

    /// Writes it at the start of `out`, and returns the rest.
    #[inline]
    pub fn encode(self, out: &mut [u8]) -> &mut [u8] {
        let (out, rest) = out.split_at_mut(self.encoded_len());
        match self {
            Self::Integer(tiny @ 0..=TINY_MAX) => out[0] = TINY_FIRST + tiny as u8,
            Self::Integer(value) => {
                out[0] = TINY_LAST + integer_width(value) as u8;
                out[1..].iter_mut().zip(value.to_le_bytes()).for_each(|(to, from)| *to = from);
            }
            Self::Bytes(bytes) if bytes.len() <= SHORT_MAX.into() => {
                out[0] = bytes.len() as u8;
                out[1..].copy_from_slice(bytes);
            }
            Self::Bytes(bytes) => {
                out[0] = LONG;
                out[1..5].copy_from_slice(&(bytes.len() as u32).to_le_bytes());
                out[5..].copy_from_slice(bytes);
            }
        }
        rest
    }

    #[inline]
    pub fn append_to(self, out: &mut Vec<u8>) {
        let start = out.len();
        out.resize(start + self.encoded_len(), 0);
        self.encode(&mut out[start..]);
    }

    /// Whether `bytes` begins with this element, which `new` made.
    #[inline]
    pub fn is_at(self, bytes: &[u8]) -> bool {
        match (self, bytes[0]) {
            // The last byte tells most names apart without a call to compare them whole.
            (Self::Bytes(text), len @ 1..=SHORT_MAX) => {
                let stored = &bytes[1..=usize::from(len)];
                stored.len() == text.len() && stored.last() == text.last() && stored == text
            }
            _ => match (self, Element::decode(bytes).0) {
                (Self::Integer(wanted), Element::Integer(stored)) => wanted == stored,
                (Self::Bytes(wanted), Element::Bytes(stored)) => wanted == stored,
                _ => false,
            },
        }
    }

    #[inline]
    pub fn text(self) -> Text<'a> {
        match self {
            Self::Bytes(bytes) => Text::Borrowed(bytes),
            Self::Integer(value) => {
                let (mut buffer, mut digits) = (itoa::Buffer::new(), [0; DIGITS_MAX]);
                let text = buffer.format(value).as_bytes();
                digits[..text.len()].copy_from_slice(text);
                Text::Digits(digits, text.len() as u8)
            }
        }
    }

    /// Whether its text has at most `limit` bytes.
    #[inline]
    pub fn is_no_longer_than(self, limit: usize) -> bool {
        match self {
            Self::Bytes(bytes) => bytes.len() <= limit,
            Self::Integer(_) => limit >= DIGITS_MAX || self.text().len() <= limit,
        }
    }

    /// Writes it as a bulk string.
    #[inline]
    pub fn reply(self, reply: &mut Reply) {
        match self {
            Self::Bytes(bytes) => reply.bulk(bytes),
            Self::Integer(value) => reply.bulk_integer(value),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_text_comes_back_unchanged_and_equals_only_itself() {
        let edges = (0..64).flat_map(|bit| [-1, 0, 1].map(|by| (1_i64 << bit).wrapping_add(by)));
        let mut texts: Vec<_> = edges.flat_map(|n| [n, !n]).map(|n| n.to_string()).collect();
        texts.extend(["53", "54", "", "007", "-0", "+1"].map(String::from));
        texts.extend([191, 192, 70_000].map(|len| "x".repeat(len)));
        for text in &texts {
            let element = Element::new(text.as_bytes());
            let mut encoded = vec![0; element.encoded_len()];
            assert!(element.encode(&mut encoded).is_empty());
            let (decoded, len) = Element::decode(&encoded);
            assert_eq!((&*decoded.text(), len), (text.as_bytes(), encoded.len()));
            for other in &texts {
                assert_eq!(Element::new(other.as_bytes()).is_at(&encoded), other == text);
            }
        }
    }
}
