//! Lists. A small one is a single run inside its record, and a large one a deque of chunks.
//!
//! ```text
//! packed: [ payloads | tags | count ]
//! ```

mod builder;
mod chunk;
mod large;
mod limit;
mod owed;
mod run;

use std::ops::Range;

use super::element::Element;
use super::trail::Trail;
use super::{Editor, View};
pub use builder::ListBuilder;
use chunk::Chunk;
pub use large::List;
use limit::Limit;
pub use run::End;
use run::{Item, Run};

/// A chunk's offsets have 32 bits.
pub const ELEMENT_BYTES_MAX: usize = u32::MAX as usize - (1 << 20);
/// Every push and pop copies a packed list, so it leaves its record at this size.
const PACKED: Limit = Limit { count: u8::MAX as usize, bytes: 2 << 10 };

#[inline]
fn unpack(bytes: &[u8]) -> Run<'_> {
    let Some((&count, lanes)) = bytes.split_last() else { return Run::default() };
    let (payloads, tags) = lanes.split_at(lanes.len() - usize::from(count));
    Run { tags, payloads }
}

fn pack(pieces: &[Run]) -> Vec<u8> {
    let count: usize = pieces.iter().map(|piece| piece.len()).sum();
    let mut bytes = Vec::with_capacity(pieces.iter().map(|piece| piece.bytes()).sum::<usize>() + 1);
    pieces.iter().for_each(|piece| bytes.extend_from_slice(piece.payloads));
    pieces.iter().for_each(|piece| bytes.extend_from_slice(piece.tags));
    bytes.extend((count > 0).then_some(count as u8));
    bytes
}

impl<'a> View<'a, List> {
    #[inline]
    pub fn len(self) -> usize {
        match self {
            View::Packed(bytes) => unpack(bytes).len(),
            View::Large(list) => list.len(),
        }
    }

    /// The run that is `nth` from `end`.
    #[inline]
    fn run(self, end: End, nth: usize) -> Option<Run<'a>> {
        match self {
            View::Packed(bytes) => (nth == 0).then(|| unpack(bytes)),
            View::Large(list) => {
                let at = if end == End::Front { nth } else { list.chunk_at(end).wrapping_sub(nth) };
                list.chunks().get(at).map(Chunk::run)
            }
        }
    }

    /// Every element, starting at `end`.
    #[inline]
    pub fn walk(self, end: End) -> Elements<'a> {
        Elements { list: self, end, nth: 0, run: self.run(end, 0).unwrap_or_default() }
    }

    /// The elements in `range`, which lies within the list.
    #[inline]
    pub fn range(self, range: Range<usize>) -> impl Iterator<Item = Element<'a>> {
        let (nth, index) = match self {
            View::Packed(_) => (0, range.start),
            View::Large(list) => list.locate(range.start),
        };
        let run = self.run(End::Front, nth).unwrap_or_default().split_at(index).1;
        Elements { list: self, end: End::Front, nth, run }.take(range.len())
    }

    /// The indexes of the elements that equal `text`, among the `most` that are nearest `end`.
    pub fn positions(self, text: &[u8], end: End, most: usize) -> impl Iterator<Item = usize> {
        let (item, len, mut elements) = (Item::new(text), self.len(), self.walk(end));
        let mut passed = 0;
        std::iter::from_fn(move || {
            while passed < most {
                let run_len = elements.run.len();
                let found = elements.run.pop_through(end, item);
                passed += run_len - elements.run.len();
                if found {
                    let index = if end == End::Front { passed - 1 } else { len - passed };
                    return (passed <= most).then_some(index);
                }
                elements.next_run()?;
            }
            None
        })
    }
}

pub struct Elements<'a> {
    list: View<'a, List>,
    end: End,
    /// Which run, counting from `end`, and what is left of it.
    nth: usize,
    run: Run<'a>,
}

impl Elements<'_> {
    fn next_run(&mut self) -> Option<()> {
        self.run = self.list.run(self.end, self.nth + 1)?;
        self.nth += 1;
        Some(())
    }
}

impl<'a> Iterator for Elements<'a> {
    type Item = Element<'a>;

    #[inline]
    fn next(&mut self) -> Option<Element<'a>> {
        if self.run.len() == 0 {
            self.next_run()?;
        }
        self.run.pop(self.end)
    }
}

trait Items<'t>: DoubleEndedIterator<Item = Item<'t>> + ExactSizeIterator + Clone {}

impl<'t, I: DoubleEndedIterator<Item = Item<'t>> + ExactSizeIterator + Clone> Items<'t> for I {}

/// Comes before the removal of up to `most` elements that equal `text`, counting from `end`.
#[cold]
fn keep_equal(list: &List, (text, end, most): (&[u8], End, usize), trail: &mut Trail) {
    let mut doomed: Vec<_> =
        View::Large(list).positions(text, end, usize::MAX).take(most).collect();
    doomed.sort_unstable();
    doomed.iter().for_each(|&index| list.keep(index, trail));
    trail.stretches.shift(|start| -(doomed.partition_point(|&index| index < start) as isize));
}

impl Editor<'_, List> {
    #[inline]
    pub fn push(&mut self, end: End, text: &[u8]) {
        self.push_items(end, std::iter::once(Item::new(text)));
    }

    /// Pushes one text after another.
    #[inline]
    pub fn push_all(&mut self, end: End, texts: &[&[u8]]) {
        match texts {
            [text] => self.push(end, text),
            _ => self.push_items(end, texts.iter().map(|text| Item::new(text))),
        }
    }

    #[inline]
    fn push_items<'t>(&mut self, end: End, items: impl Items<'t>) {
        let len = self.view().len();
        let stays_packed = match end {
            End::Front => self.splice_packed(0..0, items.clone().rev()),
            End::Back => self.splice_packed(len..len, items.clone()),
        };
        if !stays_packed {
            let mut coming: usize = items.clone().map(Item::bytes).sum();
            self.edit_large(|list, limit, trail| {
                if let (End::Front, Some(trail)) = (end, trail) {
                    trail.stretches.shift_all(items.len() as isize);
                }
                for item in items {
                    coming -= item.bytes();
                    list.push(end, item, coming, limit);
                }
            });
        }
    }

    /// Drops `count` elements at one end. It must have that many.
    #[inline]
    pub fn trim(&mut self, end: End, count: usize) {
        let start = if end == End::Front { 0 } else { self.view().len() - count };
        if !self.splice_packed(start..start + count, std::iter::empty()) {
            self.edit_large(|list, _, trail| match trail {
                None => list.trim(end, count),
                Some(trail) => list.trim_into(end, count, trail),
            });
        }
    }

    /// `index` may be the length.
    pub fn insert(&mut self, index: usize, text: &[u8]) {
        self.put(index, 0, Item::new(text));
    }

    pub fn set(&mut self, index: usize, text: &[u8]) {
        self.put(index, 1, Item::new(text));
    }

    fn put(&mut self, index: usize, replaced: usize, item: Item) {
        if !self.splice_packed(index..index + replaced, std::iter::once(item)) {
            self.edit_large(|list, limit, trail| {
                if let Some(trail) = trail {
                    list.keep(index, trail);
                    if replaced == 0 {
                        trail.stretches.shift(|start| (start > index).into());
                    }
                }
                list.splice(index, replaced, item, limit);
            });
        }
    }

    /// Removes up to `most` elements that equal `text`, counting from `end`, and says how many.
    pub fn remove(&mut self, text: &[u8], end: End, most: usize) -> usize {
        let (item, len) = (Item::new(text), self.view().len());
        match self.view() {
            View::Packed(bytes) => {
                let pieces = unpack(bytes).split_on(item, end, most);
                let packed = (pieces.len() > 1).then(|| pack(&pieces));
                drop(pieces);
                packed.inspect(|packed| self.set_packed(packed));
            }
            View::Large(_) => {
                let limit = Limit::of(self.packing);
                let (list, trail) = self.large_and_trail().expect("the list is large");
                trail.into_iter().for_each(|trail| keep_equal(list, (text, end, most), trail));
                if list.remove(item, end, most, limit) > 0 {
                    self.settle_large(limit);
                }
            }
        }
        len - self.view().len()
    }

    /// Replaces `range` with `items`, if the list is packed and can stay so.
    #[inline]
    fn splice_packed<'t>(&mut self, range: Range<usize>, items: impl Items<'t>) -> bool {
        let View::Packed(bytes) = self.view() else { return false };
        let (run, added) = (unpack(bytes), items.len());
        let (before, rest) = run.split_at(range.start);
        let old_len = rest.split_at(range.len()).0.payloads.len();
        let new_len: usize = items.clone().map(|item| item.payload_len).sum();
        let count = run.len() - range.len() + added;
        let tags_at = run.payloads.len() - old_len + new_len;
        let holds = |limit: Limit| limit.holds(count, tags_at + count);
        if added > 0 && !(holds(PACKED) && holds(Limit::of(self.packing))) {
            return false;
        }
        if count == 0 {
            self.set_packed(&[]);
            return true;
        }
        let (payload_at, is_new) = (before.payloads.len(), bytes.is_empty());
        let mut payloads = self.splice(payload_at..payload_at + old_len, new_len);
        for item in items.clone() {
            item.write_payload(payloads.split_off_mut(..item.payload_len).expect("it was counted"));
        }
        let tags = tags_at + range.start..tags_at + range.end;
        let tags = self.splice(tags, added + usize::from(is_new));
        tags.iter_mut().zip(items).for_each(|(tag, item)| *tag = item.tag);
        self.packed_mut()[tags_at + count] = count as u8;
        true
    }

    /// Edits the large form, which a packed list first takes.
    #[inline]
    fn edit_large(&mut self, edit: impl FnOnce(&mut List, Limit, Option<&mut Trail>)) {
        if let View::Packed(bytes) = self.view() {
            self.set_large(List::of(unpack(bytes)));
        }
        let limit = Limit::of(self.packing);
        let (list, trail) = self.large_and_trail().expect("it was made large");
        edit(list, limit, trail);
        self.settle_large(limit);
    }

    /// Follows a change to the large form, which goes back into its record once well under the size
    /// at which it would leave again.
    #[inline]
    fn settle_large(&mut self, limit: Limit) {
        self.mark_changed();
        let list = self.large_mut().expect("the large form was changed");
        if !list.update_encoding(limit) && PACKED.halved().holds(list.len(), list.bytes()) {
            let packed = pack(&list.chunks().iter().map(Chunk::run).collect::<Vec<_>>());
            self.set_packed(&packed);
        }
    }
}
