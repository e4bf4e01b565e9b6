//! Walks all that a value has allocated, and moves what the pool is evacuating.
//!
//! A walk can stop between any two parts, however deep inside a value, and go on later from the
//! same path of indexes. If the value has changed meanwhile, a part may be missed or seen twice.
//! A missed one waits for the next walk.

use std::ptr::NonNull;
use std::sync::Arc;

use super::pool::{self, Evacuation};

/// Work is counted in bytes copied. These stand for the cost of the other steps.
const WORK_TO_VISIT: usize = 32;
const WORK_TO_REALLOCATE: usize = 2048;

/// Something that can hand a `Mover` each allocation that it owns. Structs use `movable!`.
pub trait Movable {
    /// Calls `Mover::each`, or `relocate` on one part, at most once.
    fn relocate(&mut self, mover: &mut Mover);
}

/// Implements `Movable` for a struct, given the fields that own memory and the plain ones. It does
/// not compile if a field is left out, or if one of them is a `Vec`, a `Box` or the like.
///
/// `movable!(plain A, B)` is for types that own nothing.
macro_rules! movable {
    (plain $($type:ty),+) => {$(
        impl $crate::memory::Movable for $type {
            fn relocate(&mut self, _: &mut $crate::memory::Mover) {
                $crate::memory::owns_nothing(self);
            }
        }
    )+};
    ($type:ty { $($part:ident),+ } $(plain { $($plain:ident),+ })?) => {
        impl $crate::memory::Movable for $type {
            fn relocate(&mut self, mover: &mut $crate::memory::Mover) {
                let Self { $($part,)+ $($($plain),+)? } = self;
                $($($crate::memory::owns_nothing($plain);)+)?
                mover.each(&mut [$($part as &mut dyn $crate::memory::Movable),+]);
            }
        }
    };
}
pub(crate) use movable;

pub fn owns_nothing<T>(_: &T) {
    const { assert!(!std::mem::needs_drop::<T>(), "a plain field owns memory") };
}

movable!(plain u8, u16, u32, u64, usize);

impl Movable for &mut dyn Movable {
    fn relocate(&mut self, mover: &mut Mover) {
        (**self).relocate(mover);
    }
}

impl<T: Movable> Movable for Option<T> {
    fn relocate(&mut self, mover: &mut Mover) {
        if let Some(value) = self {
            value.relocate(mover);
        }
    }
}

impl<T: Movable, const N: usize> Movable for [T; N] {
    fn relocate(&mut self, mover: &mut Mover) {
        mover.each(self);
    }
}

/// The `Arc` itself lies in the heap, so it suits only what owns kilobytes. What a reply or a
/// snapshot is reading stays where it is.
impl<T: Movable + Clone> Movable for Arc<T> {
    fn relocate(&mut self, mover: &mut Mover) {
        mover.seen = mover.seen.map(|seen| seen + size_of::<(usize, usize, T)>());
        match Arc::get_mut(self) {
            Some(value) => value.relocate(mover),
            None if matches!(mover.errand, Errand::Unsharing) => {
                Arc::make_mut(self).relocate(mover)
            }
            None => mover.pass_over_shared(),
        }
    }
}

/// What a walk is for.
enum Errand {
    Evacuating(Evacuation),
    MovingAll,
    /// Nothing moves, and what is shared is copied.
    Unsharing,
}

pub struct Mover {
    errand: Errand,
    work_left: usize,
    /// The indexes to go on from, innermost first.
    resume: Vec<usize>,
    /// Likewise for the next step. It is empty until this one has stopped.
    stopped_at: Vec<usize>,
    /// The bytes walked over, unless some were out of reach.
    seen: Option<usize>,
}

impl Mover {
    fn on(errand: Errand) -> Self {
        Self { errand, work_left: 0, resume: Vec::new(), stopped_at: Vec::new(), seen: None }
    }

    pub fn new(evacuation: Evacuation) -> Self {
        Self::on(Errand::Evacuating(evacuation))
    }

    /// Gives `value` its own copy of each part that it shares. A shared part cannot move, so two
    /// values that last must have none in common.
    pub fn unshare(value: &mut (impl Movable + ?Sized)) {
        Self::on(Errand::Unsharing).step(value, usize::MAX);
    }

    /// Moves all of `value`, and gives its bytes unless some are shared.
    pub fn move_whole(value: &mut (impl Movable + ?Sized)) -> Option<usize> {
        let mut mover = Self { seen: Some(0), ..Self::on(Errand::MovingAll) };
        mover.step(value, usize::MAX);
        mover.seen
    }

    /// Goes on with its walk of `value` for about `work`, and says whether it reached the end.
    pub fn step(&mut self, value: &mut (impl Movable + ?Sized), work: usize) -> bool {
        std::mem::swap(&mut self.resume, &mut self.stopped_at);
        self.work_left = work;
        value.relocate(self);
        self.resume.clear();
        self.stopped_at.is_empty()
    }

    /// Gives up a walk, so that the next starts from the beginning.
    pub fn rewind(&mut self) {
        self.stopped_at.clear();
    }

    /// Stands in for `relocate` on a part that others are reading.
    pub fn pass_over_shared(&mut self) {
        self.seen = None;
    }

    pub fn each(&mut self, parts: &mut [impl Movable]) {
        let first = self.resume.pop().unwrap_or(0);
        for (index, part) in parts.iter_mut().enumerate().skip(first) {
            if self.work_left == 0 && index > first {
                return self.stopped_at.push(index);
            }
            self.work_left = self.work_left.saturating_sub(WORK_TO_VISIT);
            part.relocate(self);
            self.resume.clear();
            if !self.stopped_at.is_empty() {
                return self.stopped_at.push(index);
            }
        }
    }

    /// Moves an allocation if it should move. `moved_to` is told where, while it is in both places.
    ///
    /// # Safety
    /// Unless `len` is zero, the bytes are an allocation of this zone that nothing is borrowing.
    /// The caller no longer uses the old address once it is told of a new one.
    pub(super) unsafe fn allocation(
        &mut self,
        zone: usize,
        start: NonNull<u8>,
        len: usize,
        moved_to: impl FnOnce(NonNull<u8>),
    ) {
        self.seen = self.seen.map(|seen| seen + len);
        let moves = match &self.errand {
            _ if len == 0 => false,
            // SAFETY: the caller owns the allocation.
            Errand::Evacuating(evacuation) => unsafe { evacuation.includes(start, len) },
            Errand::MovingAll => true,
            Errand::Unsharing => false,
        };
        if !moves {
            return;
        }
        self.work_left = self.work_left.saturating_sub(len + WORK_TO_REALLOCATE);
        let moved = pool::take(zone, len);
        // SAFETY: both allocations are `len` long, and the caller gives up the old one.
        unsafe {
            moved.copy_from_nonoverlapping(start, len);
            moved_to(moved);
            pool::give_back(zone, start, len);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::{Array, Block, Boxed};

    struct Branch {
        own: Block,
        leaves: Array<Boxed<Block>>,
        number: u8,
    }

    movable!(Branch { own, leaves } plain { number });

    fn blocks(tree: &[Branch]) -> impl Iterator<Item = (u8, &Block)> {
        tree.iter().flat_map(|branch| {
            let blocks = branch.leaves.iter().map(|leaf| &**leaf).chain([&branch.own]);
            blocks.map(|block| (branch.number, block))
        })
    }

    #[test]
    fn a_walk_in_the_smallest_steps_moves_each_block_once() {
        let branch = |number: u8| {
            let block = |len: usize| {
                let mut block = Block::new(len);
                block.fill(number);
                block
            };
            let leaves = (0..number).map(|leaf| Boxed::new(block(1 + 100 * usize::from(leaf))));
            Branch { own: block(700), leaves: leaves.collect(), number }
        };
        let mut tree: Array<_> = (0..10).map(branch).collect();
        let addresses = |tree: &[Branch]| blocks(tree).map(|it| it.1.as_ptr()).collect::<Vec<_>>();
        let (mut mover, mut moves, mut is_done) =
            (Mover::on(Errand::MovingAll), vec![0; 55], false);
        while !is_done {
            let before = addresses(&tree);
            is_done = mover.step(&mut tree, 1);
            let after = addresses(&tree);
            let moved: Vec<_> = (0..55).filter(|&at| before[at] != after[at]).collect();
            assert!(moved.len() <= 1);
            moved.into_iter().for_each(|at| moves[at] += 1);
        }
        assert_eq!(moves, [1; 55]);
        assert!(blocks(&tree).all(|(number, block)| block.iter().all(|&byte| byte == number)));
    }

    #[test]
    fn a_shared_block_stays_where_it_is() {
        let mut block = Arc::new(Block::new(1024));
        let lent = Arc::clone(&block);
        let address = lent.as_ptr();
        assert_eq!((Mover::move_whole(&mut block), block.as_ptr()), (None, address));
        drop(lent);
        assert!(Mover::move_whole(&mut block) > Some(1024) && block.as_ptr() != address);
    }
}
