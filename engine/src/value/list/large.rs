//! A large list: a deque of chunks, each of which knows its position, so an index is found by
//! binary search.
//!
//! Invariants (see `validate`): no chunk is empty; each begins where the one before it ends; the
//! cached totals are exact.
//! Cost: a push or pop is amortised O(1); an edit in the middle copies one chunk and its neighbours.

use std::ops::Range;

use super::chunk::Chunk;
use super::limit::Limit;
use super::run::{End, Item, Run};
use crate::memory::{Array, Block, movable, prefetch};
use crate::table::KeyHash;
use crate::value::trail::Trail;
use crate::value::{Kind, Large, ValueType};

/// A chunk that grows leaves room for this fraction of the whole list.
const SPARE_DIVISOR: usize = 32;
/// A chunk within this fraction of its limit is not laid out again to fill it.
const NEARLY_FULL_DIVISOR: usize = 128;

#[derive(Clone, Default)]
pub struct List {
    chunks: Array<Chunk>,
    len: usize,
    /// Of the tags and payloads.
    bytes: usize,
    /// Of the chunks' blocks.
    capacity: usize,
    /// Whether it has passed its limit and not yet fallen to half of it.
    outgrown: bool,
}

movable!(List { chunks } plain { len, bytes, capacity, outgrown });

impl List {
    pub(super) fn of(run: Run) -> Self {
        let mut list = Self { chunks: Array::with_capacity(1), ..Self::default() };
        list.replace(0..0, (run.len() > 0).then(|| Chunk::of(&[run])));
        list
    }

    /// No chunk may be empty.
    pub(super) fn of_chunks(chunks: Vec<Chunk>, limit: Limit) -> Self {
        let mut list = Self { chunks: Array::with_capacity(chunks.len()), ..Self::default() };
        list.replace(0..0, chunks);
        list.update_encoding(limit);
        list
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline]
    pub(super) fn chunks(&self) -> &Array<Chunk> {
        &self.chunks
    }

    #[inline]
    pub(super) fn chunk_at(&self, end: End) -> usize {
        if end == End::Front { 0 } else { self.chunks.len().wrapping_sub(1) }
    }

    /// The chunk that holds `index`, and the index within it. The length falls in the last chunk.
    pub(super) fn locate(&self, index: usize) -> (usize, usize) {
        let start = |chunk: &Chunk| chunk.position.wrapping_sub(self.chunks[0].position);
        let at = match self.chunks[0].len() {
            first_len if index < first_len => 0,
            _ => self.chunks.partition_point(|chunk| start(chunk) <= index) - 1,
        };
        (at, index - start(&self.chunks[at]))
    }

    /// `coming` more bytes are about to be pushed after it.
    #[inline]
    pub(super) fn push(&mut self, end: End, item: Item, coming: usize, limit: Limit) {
        let has_room = |chunk: &Chunk| chunk.len() < limit.count && chunk.has_room(end, item);
        if !self.chunks.get(self.chunk_at(end)).is_some_and(has_room) {
            self.make_room(end, item, coming, limit);
        }
        let at = self.chunk_at(end);
        self.chunks[at].push(end, item);
        self.len += 1;
        self.bytes += item.bytes();
    }

    #[cold]
    fn make_room(&mut self, end: End, item: Item, coming: usize, limit: Limit) {
        let at = self.chunk_at(end);
        let grown = |run: Run, both_ends| {
            let need = run.bytes() + item.bytes();
            // A new chunk starts small, in case the next command pops it again.
            let spare = (self.bytes / SPARE_DIVISOR).min(8 * need).max(coming);
            let capacity = (need + spare).min(limit.bytes).max(need);
            Chunk::with_room(run, capacity, item, end, both_ends)
        };
        let margin = limit.bytes / NEARLY_FULL_DIVISOR;
        let can_grow = |run: &Run| limit.holds(run.len() + 1, run.bytes() + item.bytes() + margin);
        if let Some(run) = self.chunks.get(at).map(Chunk::run).filter(can_grow) {
            return self.rehouse(at, grown(run, self.chunks.len() == 1 && coming == 0));
        }
        let fresh = grown(Run::default(), false);
        if self.chunks.get(at).is_some_and(|full| Block::fit(full.bytes()) < full.capacity()) {
            self.shrink(at);
        }
        let at = if end == End::Front { 0 } else { self.chunks.len() };
        self.replace(at..at, [fresh]);
    }

    /// Swaps a chunk for another with the same elements.
    fn rehouse(&mut self, at: usize, mut chunk: Chunk) {
        let old = &mut self.chunks[at];
        self.capacity = self.capacity - old.capacity() + chunk.capacity();
        chunk.position = old.position;
        *old = chunk;
    }

    fn shrink(&mut self, at: usize) {
        self.rehouse(at, Chunk::of(&[self.chunks[at].run()]));
    }

    /// Drops `count` elements at one end. It must have that many.
    #[inline]
    pub(super) fn trim(&mut self, end: End, mut count: usize) {
        while count > 0 {
            let (at, is_short) = (self.chunk_at(end), self.chunks.len() <= 2);
            let chunk = &mut self.chunks[at];
            if count < chunk.len() {
                self.bytes -= chunk.trim(end, count);
                self.len -= count;
                if is_short && chunk.bytes() < chunk.capacity() / 4 && chunk.capacity() > self.bytes
                {
                    self.shrink(at);
                }
                return;
            }
            count -= chunk.len();
            self.replace(at..at + 1, []);
        }
    }

    /// Keeps what the snapshot is still owed of the chunk that holds `index`.
    pub(super) fn keep(&self, index: usize, trail: &mut Trail) {
        let (at, within) = self.locate(index);
        self.chunks[at].keep(index - within, trail);
    }

    /// As `trim`, while a snapshot is reading the list. Whole chunks pass to that uncopied.
    #[inline(never)]
    pub(super) fn trim_into(&mut self, end: End, mut count: usize, trail: &mut Trail) {
        while count > 0 {
            let at = self.chunk_at(end);
            let len = self.chunks[at].len();
            let start = if end == End::Front { 0 } else { self.len - len };
            if count < len {
                self.chunks[at].keep(start, trail);
                self.trim(end, count);
            } else {
                self.take(at).expect("it has the chunk").bequeath(start, trail);
            }
            if end == End::Front {
                trail.stretches.shift_all(-(count.min(len) as isize));
            }
            count = count.saturating_sub(len);
        }
        self.shrink_deque();
    }

    /// Puts `item` at `index`, in place of `replaced` (0 or 1) elements.
    pub(super) fn splice(&mut self, index: usize, replaced: usize, item: Item, limit: Limit) {
        let (at, index) = self.locate(index);
        if replaced == 1 && self.chunks[at].overwrite(index, item) {
            return;
        }
        let mut new = Chunk::with_room(Run::default(), item.bytes(), item, End::Back, false);
        new.push(End::Back, item);
        let (before, rest) = self.chunks[at].run().split_at(index);
        let chunks = join(&[before, new.run(), rest.without(End::Front, replaced)], limit);
        let end = at + chunks.len();
        self.replace(at..at + 1, chunks);
        self.merge_with_previous(end, limit);
        self.merge_with_previous(at, limit);
    }

    /// Removes up to `most` elements that equal `item`, counting from `end`, and says how many.
    pub(super) fn remove(&mut self, item: Item, end: End, most: usize, limit: Limit) -> usize {
        // The chunks that have been searched collect here, so that no other chunk has to move.
        let (mut searched, mut removed) = (Vec::<Chunk>::new(), 0);
        while removed < most
            && let Some(mut chunk) = self.take(self.chunk_at(end))
        {
            let pieces = chunk.run().split_on(item, end, most - removed);
            removed += pieces.len() - 1;
            let rebuilt = (pieces.len() > 1).then(|| Chunk::of(&pieces));
            drop(pieces);
            chunk = rebuilt.unwrap_or(chunk);
            searched.extend((chunk.len() > 0).then_some(chunk));
        }
        while let Some(chunk) = searched.pop() {
            let at = if end == End::Front { 0 } else { self.chunks.len() };
            self.replace(at..at, [chunk]);
            if removed > 0 {
                self.merge_with_previous(at.max(1), limit);
            }
        }
        self.shrink_deque();
        removed
    }

    fn merge_with_previous(&mut self, at: usize, limit: Limit) {
        if (1..self.chunks.len()).contains(&at) {
            let (first, second) = (&self.chunks[at - 1], &self.chunks[at]);
            if limit.holds(first.len() + second.len(), first.bytes() + second.bytes()) {
                self.replace(at - 1..at + 1, [Chunk::of(&[first.run(), second.run()])]);
            }
        }
    }

    /// Takes a chunk out of the deque and the totals.
    fn take(&mut self, at: usize) -> Option<Chunk> {
        let chunk = (at < self.chunks.len()).then(|| self.chunks.remove(at))?;
        self.len -= chunk.len();
        self.bytes -= chunk.bytes();
        self.capacity -= chunk.capacity();
        Some(chunk)
    }

    fn replace(&mut self, old: Range<usize>, new: impl IntoIterator<Item = Chunk>) {
        let mut end = old.start;
        old.clone().for_each(|_| _ = self.take(old.start));
        for chunk in new {
            self.len += chunk.len();
            self.bytes += chunk.bytes();
            self.capacity += chunk.capacity();
            self.chunks.insert(end, chunk);
            end += 1;
        }
        self.renumber(old.start..end);
        if end < old.end {
            self.shrink_deque();
        }
    }

    fn shrink_deque(&mut self) {
        if self.chunks.len() < self.chunks.capacity() / 4 {
            self.chunks.shrink_to(2 * self.chunks.len());
        }
    }

    /// Gives positions to the `new` chunks, and to as many on their shorter side as need it.
    fn renumber(&mut self, new: Range<usize>) {
        let chunks = &mut self.chunks;
        let forwards = chunks.len() - new.end <= new.start;
        if forwards {
            for at in new.start.max(1)..chunks.len() {
                let position = chunks[at - 1].position.wrapping_add(chunks[at - 1].len());
                if std::mem::replace(&mut chunks[at].position, position) == position
                    && at >= new.end
                {
                    return;
                }
            }
        } else {
            for at in (0..new.end).rev() {
                let position = chunks[at + 1].position.wrapping_sub(chunks[at].len());
                if std::mem::replace(&mut chunks[at].position, position) == position
                    && at < new.start
                {
                    return;
                }
            }
        }
    }

    /// Follows Redis in when the list is called a quicklist, and says whether it is one.
    #[inline]
    pub(super) fn update_encoding(&mut self, limit: Limit) -> bool {
        let limit = if self.outgrown { limit.halved() } else { limit };
        // A listpack has a second byte for each element, and seven of its own.
        self.outgrown = !limit.holds(self.len, self.bytes + self.len + 7);
        self.outgrown
    }
}

/// The pieces in as few chunks as the limit allows without dividing a piece.
fn join(mut pieces: &[Run], limit: Limit) -> smallvec::SmallVec<[Chunk; 3]> {
    let mut chunks = smallvec::SmallVec::new();
    while !pieces.is_empty() {
        let (mut count, mut bytes) = (0, 0);
        let fitting = pieces.iter().take_while(|piece| {
            (count, bytes) = (count + piece.len(), bytes + piece.bytes());
            limit.holds(count, bytes)
        });
        let group;
        (group, pieces) = pieces.split_at(fitting.count().max(1));
        chunks.extend(Some(Chunk::of(group)).filter(|chunk| chunk.len() > 0));
    }
    chunks
}

impl ValueType for List {
    const KIND: Kind = Kind::List;
}

impl Large for List {
    fn heap_bytes(&self) -> usize {
        self.capacity + self.chunks.heap_bytes()
    }

    fn is_emptied(&self) -> bool {
        self.len == 0
    }

    fn encoding(&self) -> &'static str {
        if self.outgrown { "quicklist" } else { "listpack" }
    }

    fn duplicate(&self) -> Box<dyn Large> {
        Box::new(self.clone())
    }

    fn prefetch(&self, _member: KeyHash, entry: bool) {
        for end in [End::Front, End::Back] {
            match self.chunks.get(self.chunk_at(end)) {
                Some(chunk) if entry => chunk.prefetch(end),
                Some(chunk) => prefetch(chunk),
                None => {}
            }
        }
    }

    fn keep_next(&self, trail: &mut Trail) {
        trail.stretches.first_index().into_iter().for_each(|index| self.keep(index, trail));
    }

    fn validate(&self) {
        let (mut len, mut bytes, mut capacity) = (0, 0, 0);
        for chunk in &self.chunks {
            assert!(chunk.len() > 0);
            assert_eq!(chunk.position.wrapping_sub(self.chunks[0].position), len);
            for end in [End::Front, End::Back] {
                assert_eq!(chunk.run().without(end, chunk.len()).bytes(), 0);
            }
            len += chunk.len();
            bytes += chunk.bytes();
            capacity += chunk.capacity();
        }
        assert_eq!((self.len, self.bytes, self.capacity), (len, bytes, capacity));
    }
}
