//! Lets a snapshot read a huge value as it was at the cut, while commands go on changing it.
//!
//! The snapshot is owed each member that the value had then, exactly once. It walks the live value
//! in steps, each of which copies some members into a batch. An edit first does the same for any
//! member that it would change and that is still owed. So only those are ever held twice, and only
//! until the snapshot has taken their batch.
//!
//! Sets, hashes and sorted sets load in any order, so the batches of edits go first. Their walks
//! follow an order that no edit disturbs, by hash or by score, and pass over the entries that are
//! marked as newer than the cut. A list or a string must keep its order, so `Stretches` follows the
//! parts that are still owed as they shift, and each batch waits for its turn.

mod batch;
mod marks;
mod stretches;

use std::collections::BTreeMap;
use std::ops::Range;

use super::Kind;
use crate::memory::Handle;
use crate::table::{ByteMap, KeyHash};
pub use batch::{Batch, Encoded, Member};
use marks::Marks;
use stretches::Stretches;

/// A step of a walk takes about this much of the value, and at most so many members of a map.
const STEP_BYTES: usize = if cfg!(test) { 128 } else { 64 << 10 };
const STEP_MEMBERS_MAX: usize = 2048;
/// About what an entry of a `BTreeMap` takes here.
const LISTING_BYTES: usize = 64;

/// What a file says of a value before its members.
#[derive(Clone, Copy)]
pub struct Outline {
    pub kind: Kind,
    /// Its members, or a string's bytes.
    pub len: usize,
    pub field_deadline: u64,
}

/// A batch that the snapshot has yet to write.
pub enum Kept {
    Held(Box<dyn Batch>),
    /// Where the snapshot has put it aside, as an `Encoded`.
    Stored(Range<u64>),
}

#[derive(Default)]
pub struct Trail {
    /// Batches, by the order in which they must be written.
    held: BTreeMap<usize, Box<dyn Batch>>,
    stored: BTreeMap<usize, Range<u64>>,
    held_bytes: usize,
    /// The members or bytes that a step takes.
    pub(super) step: usize,
    /// What a list or a string still owes.
    pub(super) stretches: Stretches,
    /// The number of members that a value of another type still owes.
    owed: usize,
    newer: Marks,
    /// The members that are in no batch yet, and the number of batches before theirs.
    open: Encoded,
    sealed: usize,
    /// Where the walk of a set or a hash goes on, in hash order.
    position: u32,
    /// The score and the member that the walk of a sorted set came to last.
    pub(super) lowest_passed: Option<(f64, Vec<u8>)>,
}

/// The snapshot's side.
impl Trail {
    /// For a value that takes up `bytes`.
    pub fn new(Outline { kind, len, .. }: Outline, bytes: usize) -> Self {
        let step = (STEP_BYTES * len / bytes).max(1);
        match kind {
            Kind::String | Kind::List => {
                Self { step, stretches: Stretches::new(len), ..Self::default() }
            }
            Kind::Set | Kind::SortedSet | Kind::Hash => {
                Self { step: step.min(STEP_MEMBERS_MAX), owed: len, ..Self::default() }
            }
            Kind::Stream => unreachable!("a stream shares its parts instead"),
        }
    }

    fn first_kept(&self) -> Option<usize> {
        self.held.keys().take(1).chain(self.stored.keys().take(1)).min().copied()
    }

    /// Whether what comes next in the file is still in the value, for `Large::keep_next` to copy.
    pub fn needs_walk(&self) -> bool {
        match self.stretches.first_origin() {
            Some(origin) => self.first_kept().is_none_or(|kept| origin < kept),
            None => self.owed > 0 && self.first_kept().is_none(),
        }
    }

    /// What comes next in the file, unless that `needs_walk` or there is no more.
    pub fn take_next(&mut self) -> Option<Kept> {
        self.seal();
        let first = self.first_kept().filter(|_| !self.needs_walk())?;
        let held = self.held.remove(&first).inspect(|batch| self.held_bytes -= batch.bytes());
        held.map(Kept::Held).or_else(|| self.stored.remove(&first).map(Kept::Stored))
    }

    /// The batch in memory that is needed last. `note_stored` must come before `take_next`.
    pub fn take_to_store(&mut self) -> Option<(usize, Box<dyn Batch>)> {
        self.seal();
        self.held.pop_last().inspect(|(_, batch)| self.held_bytes -= batch.bytes())
    }

    pub fn note_stored(&mut self, order: usize, place: Range<u64>) {
        self.stored.insert(order, place);
    }

    /// The bytes of the members that it has in memory.
    pub fn held_bytes(&self) -> usize {
        self.held_bytes + self.open.bytes()
    }

    /// The memory that it takes besides.
    pub fn overhead_bytes(&self) -> usize {
        let listed = self.held.len() + self.stored.len() + self.stretches.len();
        listed * LISTING_BYTES + self.newer.heap_bytes()
    }

    fn hold(&mut self, order: usize, batch: Box<dyn Batch>) {
        self.held_bytes += batch.bytes();
        self.held.insert(order, batch);
    }

    fn seal(&mut self) {
        if !self.open.0.is_empty() {
            let mut batch = std::mem::take(&mut self.open);
            batch.0.shrink_to_fit();
            self.hold(self.sealed, Box::new(batch));
            self.sealed += 1;
        }
    }
}

/// For lists and strings.
impl Trail {
    /// Keeps what is still owed at these indexes. `copy` is given each run of it.
    pub(super) fn keep_range(
        &mut self,
        indexes: Range<usize>,
        mut copy: impl FnMut(Range<usize>) -> Box<dyn Batch>,
    ) {
        while let Some((origin, run)) = self.stretches.withdraw(&indexes) {
            self.hold(origin, copy(run));
        }
    }
}

/// For the types whose members are the entries of a map.
impl Trail {
    /// Keeps a member that the walk has not passed, unless it is newer than the cut.
    #[inline]
    pub(super) fn keep(&mut self, entry: Handle, member: Member) {
        if !self.newer.has(entry) {
            self.owed -= 1;
            self.open.push(member);
            if self.open.bytes() >= STEP_BYTES {
                self.seal();
            }
        }
    }

    /// Follows the writing of an entry, which may have been there before.
    #[inline(never)]
    pub(super) fn note_written(&mut self, entry: Handle) {
        self.newer.set(entry, true);
    }

    #[inline(never)]
    pub(super) fn note_moved(&mut self, old: Handle, new: Handle) {
        self.newer.set(new, self.newer.has(old));
    }

    /// Comes before a member of a set or a hash is changed or removed.
    #[inline(never)]
    pub(super) fn keep_hashed(&mut self, hash: KeyHash, entry: Handle, member: Member) {
        if self.owed > 0 && hash.position() >= self.position {
            self.keep(entry, member);
        }
    }

    /// A step of the walk of a set or a hash.
    #[inline]
    pub(super) fn keep_next_hashed<'a>(
        &mut self,
        map: &ByteMap,
        member: impl Fn(Handle) -> Member<'a>,
    ) {
        let next = map.scan_entries(self.position, self.step, |it| self.keep(it, member(it)));
        assert!(next.is_some() || self.owed == 0, "every member was kept or has been walked");
        self.position = next.unwrap_or(u32::MAX);
    }
}
