//! Hands a snapshot the elements of a huge list, a chunk at a time; see `value::trail`.

use std::ops::Range;

use super::chunk::Chunk;
use super::run::End;
use crate::value::trail::{Batch, Member, Trail};

impl Batch for Chunk {
    fn bytes(&self) -> usize {
        self.capacity()
    }

    fn visit(&self, visit: &mut dyn FnMut(Member)) {
        let mut run = self.run();
        std::iter::from_fn(|| run.pop(End::Front)).for_each(|it| visit(Member::Plain(it)));
    }
}

impl Chunk {
    fn copy(&self, start: usize, indexes: Range<usize>) -> Box<dyn Batch> {
        let rest = self.run().split_at(indexes.start - start).1;
        Box::new(Self::of(&[rest.split_at(indexes.len()).0]))
    }

    /// Keeps what it still owes. Its first element has the index `start`.
    #[inline(never)]
    pub(super) fn keep(&self, start: usize, trail: &mut Trail) {
        trail.keep_range(start..start + self.len(), |indexes| self.copy(start, indexes));
    }

    /// As `keep`, for one that has left its list and need not be copied.
    pub(super) fn bequeath(self, start: usize, trail: &mut Trail) {
        let (len, mut chunk) = (self.len(), Some(self));
        trail.keep_range(start..start + len, |indexes| {
            match chunk.take_if(|_| indexes.len() == len) {
                Some(whole) => Box::new(whole),
                None => chunk.as_ref().expect("it was not given away").copy(start, indexes),
            }
        });
    }
}
