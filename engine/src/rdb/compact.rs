//! Reads the containers in which Redis keeps a small collection as one string.
//!
//! ```text
//! listpack  | bytes: u32 | count: u16 | encoding, data, own length backwards | ... | 0xFF |
//! ziplist   | bytes: u32 | tail: u32 | count: u16 | previous length, encoding, data | ... | 0xFF |
//! intset    | width: u32 | count: u32 | ascending integers |
//! zipmap    | pairs: u8 | length, name, length, spare: u8, value, spare bytes | ... | 0xFF |
//! ```
//! They are only walked forwards, so what serves to walk backwards is passed over.

use super::error::{Cause, Result};
use super::format::Container;
use super::input::{Input, take};
use crate::value::element::Element;

const END: u8 = 0xFF;
/// A count that stands for "this many or more".
const UNCOUNTED: u16 = u16::MAX;
/// In a zipmap it stands for an unknown count, or comes before a length of four bytes.
const ZIPMAP_LARGE: u8 = 254;

#[derive(Clone)]
pub struct Elements<'a> {
    container: Container,
    rest: &'a [u8],
    /// How many more the header promises, if it says.
    left: Option<u32>,
    /// Of an intset's integers, and the last one read.
    width: u64,
    previous: Option<i64>,
    /// In a zipmap, whether a name was the last to be read.
    is_at_value: bool,
}

impl<'a> Elements<'a> {
    #[inline(always)]
    pub fn new(container: Container, bytes: &'a [u8]) -> Result<Self> {
        let mut elements = Self {
            container,
            rest: bytes,
            left: None,
            width: 0,
            previous: None,
            is_at_value: false,
        };
        match elements.read_header(bytes.len()) {
            Ok(true) => Ok(elements),
            _ => Err(elements.malformed()),
        }
    }

    /// Says whether the header agrees with the container's length.
    #[inline(always)]
    fn read_header(&mut self, len: usize) -> Result<bool> {
        if self.container == Container::Zipmap {
            let pairs = self.rest.byte()?;
            self.left = (pairs < ZIPMAP_LARGE).then_some(2 * u32::from(pairs));
            return Ok(self.rest.split_off_last() == Some(&END));
        }
        let first = u32::from_le_bytes(self.rest.array()?);
        if self.container == Container::Intset {
            (self.width, self.left) = (first.into(), Some(u32::from_le_bytes(self.rest.array()?)));
            return Ok(matches!(first, 2 | 4 | 8));
        }
        if self.container == Container::Ziplist {
            self.rest.array::<4>()?;
        }
        let count = u16::from_le_bytes(self.rest.array()?);
        self.left = (count != UNCOUNTED).then_some(count.into());
        Ok(first as usize == len && self.rest.split_off_last() == Some(&END))
    }

    #[inline(always)]
    fn malformed(&self) -> Cause {
        Cause::Corrupt(match self.container {
            Container::Intset => "an intset is malformed",
            Container::Ziplist => "a ziplist is malformed",
            Container::Zipmap => "a zipmap is malformed",
            _ => "a listpack is malformed",
        })
    }

    #[inline(always)]
    pub fn next(&mut self) -> Result<Option<Element<'a>>> {
        match (self.rest.is_empty(), self.left) {
            (true, None | Some(0)) => Ok(None),
            _ => self.required().map(Some),
        }
    }

    /// The next element, which the row that has begun needs.
    #[inline(always)]
    pub fn required(&mut self) -> Result<Element<'a>> {
        if let Some(left) = self.left {
            self.left = Some(left.checked_sub(1).ok_or_else(|| self.malformed())?);
        }
        let element = match self.container {
            Container::Intset => self.intset_entry(),
            Container::Ziplist => ziplist_entry(&mut self.rest),
            Container::Zipmap => self.zipmap_entry(),
            _ => listpack_entry(&mut self.rest),
        };
        element.ok_or_else(|| self.malformed())
    }

    fn zipmap_entry(&mut self) -> Option<Element<'a>> {
        let len = match self.rest.byte().ok()? {
            END => return None,
            ZIPMAP_LARGE => u32::from_le_bytes(self.rest.array().ok()?),
            len => len.into(),
        };
        let spare = if self.is_at_value { self.rest.byte().ok()? } else { 0 };
        self.is_at_value = !self.is_at_value;
        let element = text(&mut self.rest, len)?;
        take(&mut self.rest, spare.into()).ok().map(|_| element)
    }

    fn intset_entry(&mut self) -> Option<Element<'a>> {
        let value = signed(&mut self.rest, self.width)?;
        (self.previous.replace(value) < Some(value)).then_some(Element::Integer(value))
    }
}

/// A little-endian integer of 1 to 8 bytes.
#[inline(always)]
fn signed(input: &mut &[u8], width: u64) -> Option<i64> {
    let word = input.first_chunk().map(|&word| i64::from_le_bytes(word));
    let bytes = take(input, width).ok()?;
    let bits = word.unwrap_or_else(|| bytes.iter().rfold(0, |bits, &it| bits << 8 | i64::from(it)));
    Some(bits << (64 - 8 * width) >> (64 - 8 * width))
}

#[inline]
fn text<'a>(input: &mut &'a [u8], len: impl Into<u64>) -> Option<Element<'a>> {
    take(input, len.into()).ok().map(Element::Bytes)
}

#[inline(always)]
fn listpack_entry<'a>(input: &mut &'a [u8]) -> Option<Element<'a>> {
    let before = input.len();
    let element = match input.byte().ok()? {
        small @ ..0x80 => Element::Integer(small.into()),
        first @ 0x80..0xC0 => text(input, first & 0x3F)?,
        first @ 0xC0..0xE0 => {
            Element::Integer((i16::from_be_bytes([first, input.byte().ok()?]) << 3 >> 3).into())
        }
        first @ 0xE0..0xF0 => {
            let len = u16::from_be_bytes([first & 0x0F, input.byte().ok()?]);
            text(input, len)?
        }
        0xF0 => {
            let len = u32::from_le_bytes(input.array().ok()?);
            text(input, len)?
        }
        first @ 0xF1..=0xF3 => Element::Integer(signed(input, u64::from(first - 0xF1) + 2)?),
        0xF4 => Element::Integer(signed(input, 8)?),
        _ => return None,
    };
    // Seven bits a byte. Redis begins with a needless zero for a length that just fills its bytes.
    // The usual case is a branch, so that reading the next element need not wait for the sum.
    *input = match (before - input.len(), *input) {
        (..0x80, [1..=255, rest @ ..]) => rest,
        (len, rest) => {
            std::hint::cold_path();
            rest.get(len.ilog2() as usize / 7 + 1 + usize::from(*rest.first()? == 0)..)?
        }
    };
    Some(element)
}

fn ziplist_entry<'a>(input: &mut &'a [u8]) -> Option<Element<'a>> {
    match input.byte().ok()? {
        END => return None,
        0xFE => _ = input.array::<4>().ok()?,
        _ => {}
    }
    let width = match input.byte().ok()? {
        len @ ..0x40 => return text(input, len),
        first @ 0x40..0x80 => {
            let len = u16::from_be_bytes([first & 0x3F, input.byte().ok()?]);
            return text(input, len);
        }
        0x80..0xC0 => {
            let len = u32::from_be_bytes(input.array().ok()?);
            return text(input, len);
        }
        small @ 0xF1..=0xFD => return Some(Element::Integer((small - 0xF1).into())),
        0xFE => 1,
        0xC0 => 2,
        0xF0 => 3,
        0xD0 => 4,
        0xE0 => 8,
        _ => return None,
    };
    signed(input, width).map(Element::Integer)
}
