//! Writes the format's smallest parts: lengths and strings.

use super::format::prefix;
use super::lzf;
use crate::value::element::Element;

/// A shorter string gains too little to pay for the attempt. A longer one would hold up its
/// shard, since it cannot be compressed in pieces.
pub const COMPRESSED_BYTES: std::ops::RangeInclusive<usize> = 48..=1 << 20;
/// Compression must save this fraction of a string, to be worth the time that it adds to a load.
const GAIN_DIVISOR: usize = 8;

#[inline]
pub fn write_length(out: &mut Vec<u8>, len: u64) {
    match len {
        ..0x40 => out.push(len as u8),
        0x40..0x4000 => out.extend_from_slice(&[prefix::BITS_14 | (len >> 8) as u8, len as u8]),
        0x4000..=0xFFFF_FFFF => write_prefixed(out, prefix::BITS_32, (len as u32).to_be_bytes()),
        _ => write_prefixed(out, prefix::BITS_64, len.to_be_bytes()),
    }
}

#[inline]
pub fn write_prefixed<const N: usize>(out: &mut Vec<u8>, first: u8, rest: [u8; N]) {
    out.push(first);
    out.extend_from_slice(&rest);
}

pub struct Sink<'a> {
    pub out: &'a mut Vec<u8>,
    pub compression: bool,
}

impl Sink<'_> {
    #[inline]
    pub fn length(&mut self, len: u64) {
        write_length(self.out, len);
    }

    #[inline(always)]
    pub fn element(&mut self, element: Element) {
        match element {
            Element::Bytes(text) => self.text(text),
            Element::Integer(value) => self.integer(value),
        }
    }

    fn integer(&mut self, value: i64) {
        if let Ok(value) = i8::try_from(value) {
            write_prefixed(self.out, prefix::INT_8, value.to_le_bytes());
        } else if let Ok(value) = i16::try_from(value) {
            write_prefixed(self.out, prefix::INT_16, value.to_le_bytes());
        } else if let Ok(value) = i32::try_from(value) {
            write_prefixed(self.out, prefix::INT_32, value.to_le_bytes());
        } else {
            self.text(&Element::Integer(value).text());
        }
    }

    #[inline(always)]
    pub fn text(&mut self, text: &[u8]) {
        if !(self.compression && COMPRESSED_BYTES.contains(&text.len()) && self.compressed(text)) {
            write_length(self.out, text.len() as u64);
            self.out.extend_from_slice(text);
        }
    }

    /// Says whether compression gained enough for the text to be written so.
    fn compressed(&mut self, text: &[u8]) -> bool {
        let start = self.out.len();
        if !lzf::compress(text, text.len() - text.len() / GAIN_DIVISOR, self.out) {
            return false;
        }
        // The lengths go before the data, but one of them is known only after it.
        let end = self.out.len();
        self.out.push(prefix::LZF);
        write_length(self.out, (end - start) as u64);
        write_length(self.out, text.len() as u64);
        let head_len = self.out.len() - end;
        self.out[start..].rotate_right(head_len);
        true
    }
}
