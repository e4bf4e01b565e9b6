//! The format's smallest parts, read from a slice or from a stream: lengths, strings and the
//! attributes before a key.

use super::error::{Cause, Result};
use super::format::{Container, opcode, prefix};
use super::{Attributes, lzf};
use crate::value::Value;
use crate::value::element::Element;
use crate::value::string::PACKED_MAX;

/// How a string begins.
pub enum Head {
    Plain(u64),
    Integer(i64),
    Compressed { stored: u64, expanded: u64 },
}

pub trait Input {
    fn bytes(&mut self, len: u64) -> Result<&[u8]>;

    #[inline(always)]
    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        Ok(self.bytes(N as u64)?.try_into().expect("that many were taken"))
    }

    #[inline(always)]
    fn byte(&mut self) -> Result<u8> {
        self.array().map(|[byte]| byte)
    }

    #[inline(always)]
    fn length(&mut self) -> Result<u64> {
        let first = self.byte()?;
        self.length_after(first)
    }

    #[inline(always)]
    fn length_after(&mut self, first: u8) -> Result<u64> {
        Ok(match first {
            ..prefix::BITS_14 => first.into(),
            prefix::BITS_14..prefix::BITS_32 => {
                u16::from_be_bytes([first - prefix::BITS_14, self.byte()?]).into()
            }
            prefix::BITS_32 => u32::from_be_bytes(self.array()?).into(),
            prefix::BITS_64 => u64::from_be_bytes(self.array()?),
            _ => return Err(Cause::Corrupt("a length has an unknown encoding")),
        })
    }

    #[inline(always)]
    fn head(&mut self) -> Result<Head> {
        Ok(match self.byte()? {
            len @ ..prefix::BITS_14 => Head::Plain(len.into()),
            prefix::INT_8 => Head::Integer(i8::from_le_bytes(self.array()?).into()),
            prefix::INT_16 => Head::Integer(i16::from_le_bytes(self.array()?).into()),
            prefix::INT_32 => Head::Integer(i32::from_le_bytes(self.array()?).into()),
            prefix::LZF => Head::Compressed { stored: self.length()?, expanded: self.length()? },
            first => Head::Plain(self.length_after(first)?),
        })
    }

    /// UNIX milliseconds, where -1 means none.
    #[inline]
    fn deadline(&mut self) -> Result<Option<u64>> {
        let ms = i64::from_le_bytes(self.array()?);
        Ok((ms != -1).then_some(ms.max(0) as u64))
    }

    /// How the names of a hash's own template are stored.
    fn names_container(&mut self) -> Result<Container> {
        match self.length()? {
            0 => Ok(Container::Listpack),
            1 => Ok(Container::Plain),
            _ => Err(Cause::Corrupt("a template is malformed")),
        }
    }

    /// Reads up to the next type or other opcode, and gives that too.
    #[inline(always)]
    fn attributes(&mut self) -> Result<(Attributes, u8)> {
        let mut attributes = Attributes::default();
        loop {
            match self.byte()? {
                opcode::DEADLINE_MS => attributes.deadline = self.deadline()?,
                opcode::DEADLINE_SECONDS => {
                    attributes.deadline = Some(u64::from(u32::from_le_bytes(self.array()?)) * 1000);
                }
                opcode::IDLE => attributes.idle_seconds = Some(self.length()?),
                opcode::FREQUENCY => attributes.frequency = Some(self.byte()?),
                code => return Ok((attributes, code)),
            }
        }
    }
}

impl Input for &[u8] {
    #[inline(always)]
    fn bytes(&mut self, len: u64) -> Result<&[u8]> {
        take(self, len)
    }
}

/// As `Input::bytes`, for as long as the slice lives.
#[inline(always)]
pub fn take<'a>(input: &mut &'a [u8], len: u64) -> Result<&'a [u8]> {
    match usize::try_from(len).ok().and_then(|len| input.split_off(..len)) {
        Some(bytes) => Ok(bytes),
        None => Err(Cause::Truncated),
    }
}

/// Reads strings, and holds the last one that had to be expanded or spelled out.
pub struct Strings {
    buffer: Vec<u8>,
    bytes_max: u64,
}

impl Strings {
    pub fn new(bytes_max: usize) -> Self {
        Self { buffer: Vec::new(), bytes_max: bytes_max as u64 }
    }

    #[inline(always)]
    pub fn element<'s, 'i: 's>(&'s mut self, input: &mut &'i [u8]) -> Result<Element<'s>> {
        match input.head()? {
            Head::Integer(value) => Ok(Element::Integer(value)),
            head => self.body(head, input).map(Element::Bytes),
        }
    }

    #[inline(always)]
    pub fn text<'s, 'i: 's>(&'s mut self, input: &mut &'i [u8]) -> Result<&'s [u8]> {
        let head = input.head()?;
        self.body(head, input)
    }

    /// As `text`. A large value is expanded where it will stay.
    #[inline(always)]
    pub fn value<'s, 'i: 's>(&'s mut self, input: &mut &'i [u8]) -> Result<Value<'s>> {
        match input.head()? {
            Head::Compressed { stored, expanded }
                if (PACKED_MAX as u64 + 1..=self.bytes_max).contains(&expanded) =>
            {
                let block = lzf::expand_to_block(take(input, stored)?, expanded as usize)?;
                Ok(Value::shared_string(block.into(), expanded as usize))
            }
            head => self.body(head, input).map(Value::string),
        }
    }

    #[inline(always)]
    fn body<'s, 'i: 's>(&'s mut self, head: Head, input: &mut &'i [u8]) -> Result<&'s [u8]> {
        match head {
            Head::Plain(len) if len <= self.bytes_max => take(input, len),
            Head::Compressed { stored, expanded } if expanded <= self.bytes_max => {
                lzf::expand(take(input, stored)?, expanded as usize, &mut self.buffer)
            }
            Head::Integer(value) => {
                self.buffer.clear();
                self.buffer.extend_from_slice(&Element::Integer(value).text());
                Ok(&self.buffer)
            }
            _ => Err(Cause::TooLarge),
        }
    }
}
