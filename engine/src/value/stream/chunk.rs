//! A run of consecutive entries in one block.
//!
//! ```text
//! chunk  | template: count, then name and value for each field | entry | entry | ... |
//! entry  | head | ms since the last, sequence: if far | length of body | body |
//! head   bit 7 deleted, 6 has its own names, 0-5 the step from the last ID: 0 for the next
//!        sequence number, 1 to 62 for that many milliseconds and sequence 0, or 63 for far
//! body   like the template, if it has its own names; else for each field a value or `AS_TEMPLATE`
//! ```
//! Numbers are varints, and names and values are `Element`s. The template is the first entry's
//! fields. A deleted entry keeps its bytes until its chunk goes.

use super::entry::{AS_TEMPLATE, Column, Entry, Fields, put_varint, take_varint, varint_len};
use super::id::Id;
use super::listpack;
use crate::memory::{Block, movable, same_bytes};
use crate::sorted::{Item, Part};
use crate::value::element::Element;

const DELETED: u8 = 1 << 7;
const OWN_NAMES: u8 = 1 << 6;
const STEP_MASK: u8 = OWN_NAMES - 1;
const NEXT_SEQUENCE: u8 = 0;
const FAR: u8 = STEP_MASK;
/// A larger block is shared with copies of the stream even while it grows.
const COPIED_BYTES_MAX: usize = 32 << 10;

#[derive(Clone)]
pub struct Chunk {
    block: Part<Block>,
    /// The block's length, which spares a huge trim from visiting every block.
    capacity: usize,
    used: usize,
    /// Deleted entries count for these two.
    base: Id,
    last: Id,
    /// At the first entry that is not deleted, or at the end. Those before it need no mark.
    front: Cursor,
    len: u32,
    deleted: u32,
    listpack_bytes: usize,
}

#[derive(Clone, Copy)]
struct Cursor {
    at: usize,
    /// Of the entry before.
    id: Id,
}

movable!(Chunk { block } plain { capacity, used, base, last, front, len, deleted, listpack_bytes });

impl Item for Chunk {
    type Key = Id;

    #[inline]
    fn key(&self) -> &Id {
        &self.last
    }

    #[inline]
    fn heap_bytes(&self) -> usize {
        self.capacity + self.block.overhead()
    }
}

/// The entries of a chunk that are not deleted.
#[derive(Clone, Default)]
pub struct Entries<'a> {
    template: &'a [u8],
    rest: &'a [u8],
    id: Id,
}

impl<'a> Entries<'a> {
    /// Steps over one entry, deleted or not, and gives its head and body.
    #[inline(always)]
    fn step(&mut self) -> Option<(u8, &'a [u8])> {
        let head = *self.rest.split_off_first()?;
        self.id = match head & STEP_MASK {
            NEXT_SEQUENCE => Id { sequence: self.id.sequence + 1, ..self.id },
            FAR => Id {
                ms: self.id.ms + take_varint(&mut self.rest),
                sequence: take_varint(&mut self.rest),
            },
            ms => Id { ms: self.id.ms + u64::from(ms), sequence: 0 },
        };
        let len = take_varint(&mut self.rest) as usize;
        Some((head, self.rest.split_off(..len).expect("an entry has its body")))
    }

    /// Stops before the first entry that is not deleted and not below `id`.
    #[inline]
    pub fn skip_to(mut self, id: Id) -> Self {
        loop {
            let before = (self.rest, self.id);
            if self.step().is_none_or(|(head, _)| self.id >= id && head & DELETED == 0) {
                (self.rest, self.id) = before;
                return self;
            }
        }
    }
}

impl<'a> Iterator for Entries<'a> {
    type Item = Entry<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Entry<'a>> {
        loop {
            let (head, body) = self.step()?;
            if head & DELETED == 0 {
                let template = (head & OWN_NAMES == 0).then_some(self.template);
                return Some(Entry { id: self.id, body, template });
            }
        }
    }
}

/// The values of a template, as they are encoded.
struct Usual<'a>(&'a [u8]);

impl<'a> Usual<'a> {
    #[inline(always)]
    fn of(mut template: &'a [u8]) -> Self {
        take_varint(&mut template);
        Self(template)
    }

    #[inline(always)]
    fn next_is(&mut self, value: Element) -> bool {
        let usual = &self.0[Element::len_at(self.0)..];
        let (usual, rest) = usual.split_at(Element::len_at(usual));
        self.0 = rest;
        match (value, Element::decode(usual).0) {
            (Element::Bytes(text), Element::Bytes(usual)) => same_bytes(text, usual),
            (Element::Integer(value), Element::Integer(usual)) => value == usual,
            _ => false,
        }
    }
}

fn pairs_len<'a>(names: impl Column<'a>, values: impl Column<'a>) -> usize {
    varint_len(names.len() as u64) + names.chain(values).map(|it| it.encoded_len()).sum::<usize>()
}

fn put_pairs<'a>(names: impl Column<'a>, values: impl Column<'a>, out: &mut [u8]) {
    let out = put_varint(names.len() as u64, out);
    names.zip(values).fold(out, |out, (name, value)| value.encode(name.encode(out)));
}

/// Reads.
impl Chunk {
    #[inline]
    pub fn len(&self) -> usize {
        self.len as usize
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// No entry's ID is below it.
    #[inline]
    pub fn base(&self) -> Id {
        self.base
    }

    /// No entry's ID is above it.
    #[inline]
    pub fn last(&self) -> Id {
        self.last
    }

    #[inline]
    pub fn used_bytes(&self) -> usize {
        self.used
    }

    #[inline]
    pub fn template(&self) -> Fields<'_> {
        Fields::of(&self.block)
    }

    #[inline]
    pub fn entries(&self) -> Entries<'_> {
        let template = &self.block[..self.used];
        Entries { template, rest: &template[self.front.at..], id: self.front.id }
    }

    #[inline]
    pub fn has_names<'a>(&self, names: impl Column<'a>) -> bool {
        let template = self.template();
        template.len() == names.len() && template.zip(names).all(|((own, _), name)| own == name)
    }

    /// What Redis holds against `stream-node-max-entries` and `stream-node-max-bytes`.
    #[inline]
    pub fn size_in_redis(&self) -> (usize, usize) {
        let counts = [self.len, self.deleted].map(|count| listpack::integer_bytes(count.into()));
        ((self.len + self.deleted) as usize, self.listpack_bytes + counts[0] + counts[1])
    }

    pub fn validate(&self) {
        let ids = || self.entries().map(|entry| entry.id);
        assert!(ids().is_sorted_by(|a, b| a < b) && ids().count() == self.len());
        assert!(ids().all(|id| (self.base..=self.last).contains(&id)));
        assert_eq!(self.entries().skip_to(Id::ZERO).rest.len(), self.entries().rest.len());
        assert_eq!(self.capacity, self.block.len());
    }
}

/// Writes. Elements must be in the form that `Element::new` gives.
impl Chunk {
    /// A chunk with this template, for entries from `base` on, and room for about `bytes` of them.
    pub fn new<'a>(
        base: Id,
        names: impl Column<'a>,
        values: impl Column<'a>,
        bytes: usize,
    ) -> Self {
        let used = pairs_len(names.clone(), values.clone());
        let mut block = Block::new(bytes.max(used + values.len() + 16));
        put_pairs(names.clone(), values, &mut block);
        let mut chunk = Self {
            block: Part::Sole(Block::default()),
            capacity: 0,
            used,
            base,
            last: base,
            front: Cursor { at: used, id: base },
            len: 0,
            deleted: 0,
            listpack_bytes: listpack::node_bytes(names),
        };
        chunk.adopt(block);
        chunk
    }

    fn adopt(&mut self, block: Block) {
        (self.capacity, self.block) = (block.len(), Part::Sole(block));
        if self.capacity > COPIED_BYTES_MAX {
            self.block.seal();
        }
    }

    fn resize(&mut self, len: usize) {
        let mut block = Block::new(len);
        block[..self.used].copy_from_slice(&self.block[..self.used]);
        self.adopt(block);
    }

    /// Gives back its spare room, since no entry will follow.
    pub fn seal(&mut self) {
        if Block::fit(self.used) < self.capacity {
            self.resize(self.used);
        }
        self.block.seal();
    }

    /// Adds an entry above all the others. `names` is `None` if they are the template's.
    #[inline]
    pub fn push<'a, C: Column<'a>>(&mut self, id: Id, names: Option<C>, values: C) {
        self.listpack_bytes += listpack::entry_bytes(self.base, id, names.clone(), values.clone());
        // A bit for each of the first values that is the template's, so that it is compared once.
        let (mut usual, mut body_len) = (0_u64, 0);
        match names.clone() {
            Some(names) => body_len = pairs_len(names, values.clone()),
            None => {
                let mut template = Usual::of(&self.block);
                for (at, value) in values.clone().enumerate() {
                    let is_usual = template.next_is(value);
                    usual |= u64::from(is_usual).unbounded_shl(at as u32);
                    body_len += if is_usual { 1 } else { value.encoded_len() };
                }
            }
        }
        let ms = id.ms - self.last.ms;
        let step = match id.sequence {
            sequence if ms == 0 && sequence > 0 && sequence - 1 == self.last.sequence => {
                NEXT_SEQUENCE
            }
            0 if (1..FAR.into()).contains(&ms) => ms as u8,
            _ => FAR,
        };
        let far_len = if step == FAR { varint_len(ms) + varint_len(id.sequence) } else { 0 };
        let end = self.used + 1 + far_len + varint_len(body_len as u64) + body_len;
        if end > self.capacity {
            self.resize(end + self.used / 2);
        }
        let (template, out) = self.block.to_mut()[..end].split_at_mut(self.used);
        out[0] = step | if names.is_some() { OWN_NAMES } else { 0 };
        let mut out = &mut out[1..];
        if step == FAR {
            out = put_varint(id.sequence, put_varint(ms, out));
        }
        out = put_varint(body_len as u64, out);
        match names {
            Some(names) => put_pairs(names, values, out),
            None => {
                let mut template = (values.len() > u64::BITS as usize).then(|| Usual::of(template));
                for value in values {
                    let is_usual = template.as_mut().map_or(usual & 1 == 1, |it| it.next_is(value));
                    usual >>= 1;
                    out = if is_usual {
                        out[0] = AS_TEMPLATE;
                        &mut out[1..]
                    } else {
                        value.encode(out)
                    };
                }
            }
        }
        (self.used, self.last, self.len) = (end, id, self.len + 1);
    }

    /// Deletes an entry, and says whether it was there.
    pub fn delete(&mut self, id: Id) -> bool {
        let mut entries = self.entries().skip_to(id);
        let at = self.used - entries.rest.len();
        if entries.next().is_none_or(|entry| entry.id != id) {
            return false;
        }
        if at == self.front.at {
            let rest = entries.skip_to(Id::ZERO);
            self.front = Cursor { at: self.used - rest.rest.len(), id: rest.id };
        } else {
            self.block.to_mut()[at] |= DELETED;
        }
        (self.len, self.deleted) = (self.len - 1, self.deleted + 1);
        true
    }

    /// Forgets the deleted entries that follow the last one left.
    pub fn cut_deleted_end(&mut self) {
        let (mut entries, mut end) = (self.entries(), self.front);
        while let Some(entry) = entries.next() {
            end = Cursor { at: self.used - entries.rest.len(), id: entry.id };
        }
        (self.used, self.last) = (end.at, end.id);
    }
}
