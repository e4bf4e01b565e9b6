//! An entry as it is read from its chunk.

use ebbcache_protocol::Reply;

use super::id::Id;
use crate::value::element::Element;

/// Stands for the value that the chunk's template has. No element begins with it.
pub const AS_TEMPLATE: u8 = 0xFF;
/// The most that a reply takes around a string, for an integer, and for an entry but its fields.
const BULK_FRAME_BYTES: usize = 15;
const INTEGER_REPLY_BYTES: usize = 27;
pub const ID_REPLY_BYTES: usize = 112;

/// The names, or the values, of an entry that is about to be stored.
pub trait Column<'a>: ExactSizeIterator<Item = Element<'a>> + Clone {}

impl<'a, I: ExactSizeIterator<Item = Element<'a>> + Clone> Column<'a> for I {}

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub id: Id,
    pub(super) body: &'a [u8],
    /// The chunk's, if the entry has its names.
    pub(super) template: Option<&'a [u8]>,
}

impl<'a> Entry<'a> {
    pub fn has_template_names(self) -> bool {
        self.template.is_some()
    }

    #[inline]
    pub fn fields(self) -> Fields<'a> {
        match self.template {
            Some(template) => Fields { values: Some(self.body), ..Fields::of(template) },
            None => Fields::of(self.body),
        }
    }

    /// The values of an entry that has its template's names, for a caller that has decoded the
    /// template's values once for many entries.
    #[inline(always)]
    pub fn values(
        self,
        usual: impl Iterator<Item = Element<'a>>,
    ) -> impl Iterator<Item = Element<'a>> {
        let mut body = self.body;
        usual.map(
            #[inline(always)]
            move |usual| if takes_mark(&mut body) { usual } else { take_element(&mut body) },
        )
    }

    /// At least what `reply_with` writes, and two integers.
    #[inline]
    pub fn reply_bytes(self) -> usize {
        let of = |element| match element {
            Element::Bytes(text) => text.len() + BULK_FRAME_BYTES,
            Element::Integer(_) => INTEGER_REPLY_BYTES,
        };
        ID_REPLY_BYTES + self.fields().map(|(name, value)| of(name) + of(value)).sum::<usize>()
    }

    /// Writes the ID and the fields, in an array that `extra` more elements will complete.
    #[inline]
    pub fn reply_with(self, extra: usize, reply: &mut Reply) {
        reply.array(2 + extra);
        self.id.reply(reply);
        let fields = self.fields();
        reply.array(2 * fields.len());
        for (name, value) in fields {
            name.reply(reply);
            value.reply(reply);
        }
    }

    #[inline]
    pub fn reply(self, reply: &mut Reply) {
        self.reply_with(0, reply);
    }
}

/// Names and their values.
#[derive(Clone)]
pub struct Fields<'a> {
    left: usize,
    pairs: &'a [u8],
    /// If set, these replace the values in `pairs`.
    values: Option<&'a [u8]>,
}

impl<'a> Fields<'a> {
    /// `bytes` begins with a count, and that many names with their values.
    #[inline]
    pub(super) fn of(mut bytes: &'a [u8]) -> Self {
        Self { left: take_varint(&mut bytes) as usize, pairs: bytes, values: None }
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = (Element<'a>, Element<'a>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        self.left = self.left.checked_sub(1)?;
        let name = take_element(&mut self.pairs);
        let Some(values) = &mut self.values else {
            return Some((name, take_element(&mut self.pairs)));
        };
        if takes_mark(values) {
            return Some((name, take_element(&mut self.pairs)));
        }
        self.pairs = &self.pairs[Element::len_at(self.pairs)..];
        Some((name, take_element(values)))
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl ExactSizeIterator for Fields<'_> {}

/// Steps over `AS_TEMPLATE`, if that comes next.
#[inline(always)]
fn takes_mark(values: &mut &[u8]) -> bool {
    values.strip_prefix(&[AS_TEMPLATE]).map(|rest| *values = rest).is_some()
}

#[inline(always)]
fn take_element<'a>(bytes: &mut &'a [u8]) -> Element<'a> {
    let (element, len) = Element::decode(bytes);
    *bytes = &bytes[len..];
    element
}

/// Seven bits a byte, lowest first.
#[inline(always)]
pub fn take_varint(bytes: &mut &[u8]) -> u64 {
    let (mut value, mut shift) = (0, 0);
    loop {
        let byte = *bytes.split_off_first().expect("a varint ends");
        value |= u64::from(byte & 0x7F) << shift;
        if byte < 0x80 {
            return value;
        }
        shift += 7;
    }
}

#[inline]
pub fn varint_len(value: u64) -> usize {
    (value | 1).ilog2() as usize / 7 + 1
}

/// Writes it at the start of `out`, and returns the rest.
#[inline]
pub fn put_varint(mut value: u64, out: &mut [u8]) -> &mut [u8] {
    if value < 0x80 {
        out[0] = value as u8;
        return &mut out[1..];
    }
    let (bytes, rest) = out.split_at_mut(varint_len(value));
    for byte in bytes {
        *byte = (value & 0x7F) as u8 | u8::from(value > 0x7F) << 7;
        value >>= 7;
    }
    rest
}
