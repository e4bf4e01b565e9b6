//! The nodes of the counted B+tree, and how neighbours share their entries.
//!
//! Scores and handles lie in separate arrays, so a search reads few cache lines.

use bytemuck::Zeroable;
use smallvec::SmallVec;

use crate::memory::{Boxed, CACHE_LINE, Handle, Movable, Mover, movable, prefetch};

/// The most entries in a node. It makes a leaf 512 bytes.
pub const WIDTH_MAX: usize = 42;
/// The fewest in a node other than the root.
pub const WIDTH_MIN: usize = WIDTH_MAX / 3;
/// A full node spills into a neighbour that has this many free places, rather than split. That
/// leaves nodes over 80% full after random inserts, and over 90% after sequential ones.
const SPILL_ROOM: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Key {
    pub score: f64,
    pub handle: Handle,
}

/// Keys in order: a whole leaf, or the first key of each child of a branch.
#[derive(Clone)]
#[repr(C)]
pub struct Keys {
    len: usize,
    scores: [f64; WIDTH_MAX],
    handles: [Handle; WIDTH_MAX],
}

#[derive(Clone)]
#[repr(C)]
pub struct Branch {
    pub firsts: Keys,
    /// For each child, the number of keys under it and the children before it.
    ends: [u32; WIDTH_MAX],
    pub children: SmallVec<[Node; WIDTH_MAX]>,
}

#[derive(Clone)]
pub enum Node {
    Leaf(Boxed<Keys>),
    Branch(Boxed<Branch>),
}

movable!(plain Keys);

impl Movable for Branch {
    fn relocate(&mut self, mover: &mut Mover) {
        mover.each(&mut self.children);
    }
}

impl Movable for Node {
    fn relocate(&mut self, mover: &mut Mover) {
        match self {
            Self::Leaf(keys) => keys.relocate(mover),
            Self::Branch(branch) => branch.relocate(mover),
        }
    }
}

impl Default for Keys {
    fn default() -> Self {
        Self { len: 0, scores: [0.0; WIDTH_MAX], handles: [Handle::zeroed(); WIDTH_MAX] }
    }
}

/// How many of the first `len` items pass a test; those come first. Two rounds of comparisons
/// that do not wait for each other are quicker than a binary search.
#[inline(always)]
fn count_passing<T: Copy>(items: &[T; WIDTH_MAX], len: usize, passes: impl Fn(T) -> bool) -> usize {
    const GROUP: usize = 6;
    const _: () = assert!(WIDTH_MAX.is_multiple_of(GROUP));
    let counts = |index: usize| usize::from((index < len) & passes(items[index]));
    let groups: usize = (1..WIDTH_MAX / GROUP).map(|group| counts(group * GROUP - 1)).sum();
    groups * GROUP + (0..GROUP).map(|index| counts(groups * GROUP + index)).sum::<usize>()
}

/// Moves items between two arrays, in order, so that the left one has `wanted` of them.
fn shift<T: Copy>(left: &mut [T], right: &mut [T], lens: (usize, usize), wanted: usize) {
    let (left_len, right_len) = lens;
    let moved = wanted.abs_diff(left_len);
    if wanted > left_len {
        left[left_len..wanted].copy_from_slice(&right[..moved]);
        right.copy_within(moved..right_len, 0);
    } else {
        right.copy_within(..right_len, moved);
        right[..moved].copy_from_slice(&left[wanted..left_len]);
    }
}

impl Keys {
    pub fn of(keys: &[Key]) -> Boxed<Self> {
        let mut all = Boxed::new(Self { len: keys.len(), ..Self::default() });
        keys.iter().enumerate().for_each(|(index, &key)| all.set(index, key));
        all
    }

    #[inline]
    pub fn scores(&self) -> &[f64] {
        &self.scores[..self.len]
    }

    /// The number of scores that pass a test, which the lowest do and the rest do not.
    #[inline(always)]
    pub fn count_scores(&self, passes: impl Fn(f64) -> bool) -> usize {
        count_passing(&self.scores, self.len, passes)
    }

    #[inline]
    pub fn handles(&self) -> &[Handle] {
        &self.handles[..self.len]
    }

    #[inline]
    pub fn get(&self, index: usize) -> Key {
        Key { score: self.scores[index], handle: self.handles[index] }
    }

    #[inline]
    pub fn set(&mut self, index: usize, key: Key) {
        (self.scores[index], self.handles[index]) = (key.score, key.handle);
    }

    #[inline]
    pub fn insert(&mut self, index: usize, key: Key) {
        self.scores.copy_within(index..self.len, index + 1);
        self.handles.copy_within(index..self.len, index + 1);
        self.set(index, key);
        self.len += 1;
    }

    #[inline]
    pub fn remove(&mut self, index: usize) {
        self.scores.copy_within(index + 1..self.len, index);
        self.handles.copy_within(index + 1..self.len, index);
        self.len -= 1;
    }

    fn share(&mut self, right: &mut Self, wanted: usize) {
        let lens = (self.len, right.len);
        shift(&mut self.scores, &mut right.scores, lens, wanted);
        shift(&mut self.handles, &mut right.handles, lens, wanted);
        (self.len, right.len) = (wanted, lens.0 + lens.1 - wanted);
    }
}

impl Node {
    #[inline]
    pub fn keys(&self) -> &Keys {
        match self {
            Self::Leaf(keys) => keys,
            Self::Branch(branch) => &branch.firsts,
        }
    }

    /// The number of its keys or children.
    #[inline]
    pub fn width(&self) -> usize {
        self.keys().len
    }

    /// The number of keys in the leaves under it.
    #[inline]
    pub fn count(&self) -> usize {
        match self {
            Self::Leaf(keys) => keys.len,
            Self::Branch(branch) => branch.start_of(branch.firsts.len),
        }
    }

    /// Of this node alone.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Leaf(keys) => keys.heap_bytes(),
            Self::Branch(branch) => branch.heap_bytes(),
        }
    }

    /// Loads all its keys at once, where a search would miss the cache line by line.
    #[inline]
    pub fn prefetch(&self) {
        let start = std::ptr::from_ref(self.keys()).cast::<u8>();
        (0..size_of::<Keys>()).step_by(CACHE_LINE).for_each(|at| prefetch(start.wrapping_add(at)));
    }

    /// The leaf that holds the key of this rank, and the key's index there.
    #[inline]
    pub fn leaf_at(&self, mut rank: usize) -> (&Keys, usize) {
        let mut node = self;
        while let Self::Branch(branch) = node {
            let index = branch.child_at(rank);
            (node, rank) = (&branch.children[index], rank - branch.start_of(index));
        }
        (node.keys(), rank)
    }

    /// Moves entries to or from its right neighbour, until it has `wanted` of them.
    fn share(&mut self, right: &mut Self, wanted: usize) {
        match (self, right) {
            (Self::Leaf(left), Self::Leaf(right)) => left.share(right, wanted),
            (Self::Branch(left), Self::Branch(right)) => left.share(right, wanted),
            _ => unreachable!("all leaves are at one depth"),
        }
    }
}

impl Branch {
    fn empty() -> Boxed<Self> {
        Boxed::new(Self {
            firsts: Keys::default(),
            ends: [0; WIDTH_MAX],
            children: SmallVec::new(),
        })
    }

    pub fn above(children: impl IntoIterator<Item = Node>) -> Boxed<Self> {
        let mut branch = Self::empty();
        for (index, child) in children.into_iter().enumerate() {
            branch.firsts.insert(index, child.keys().get(0));
            branch.ends[index] = (branch.start_of(index) + child.count()) as u32;
            branch.children.push(child);
        }
        branch
    }

    /// The number of keys under the children before this one.
    #[inline]
    pub fn start_of(&self, index: usize) -> usize {
        index.checked_sub(1).map_or(0, |before| self.ends[before] as usize)
    }

    /// The child that holds the key of this rank.
    #[inline]
    pub fn child_at(&self, rank: usize) -> usize {
        count_passing(&self.ends, self.firsts.len, |end| end as usize <= rank)
    }

    /// Notes that a child has gained or lost keys.
    #[inline]
    pub fn add_to_count(&mut self, index: usize, change: i32) {
        for end in &mut self.ends[index..self.firsts.len] {
            *end = end.wrapping_add_signed(change);
        }
    }

    /// Makes room in a full child, and returns the bytes allocated. This branch is not full.
    pub fn relieve(&mut self, index: usize) -> usize {
        let has_room = |child: &Node| child.width() + SPILL_ROOM <= WIDTH_MAX;
        if index > 0 && has_room(&self.children[index - 1]) {
            self.even_out(index - 1);
            0
        } else if self.children.get(index + 1).is_some_and(has_room) {
            self.even_out(index);
            0
        } else {
            self.split(index)
        }
    }

    fn split(&mut self, index: usize) -> usize {
        let right = match self.children[index] {
            Node::Leaf(_) => Node::Leaf(Boxed::default()),
            Node::Branch(_) => Node::Branch(Self::empty()),
        };
        self.ends.copy_within(index..self.firsts.len, index + 1);
        self.firsts.insert(index + 1, self.firsts.get(index));
        self.children.insert(index + 1, right);
        self.even_out(index);
        self.children[index].bytes()
    }

    /// Widens a child that is at its narrowest, and returns the bytes freed.
    pub fn replenish(&mut self, index: usize) -> usize {
        let left = index.min(self.children.len() - 2);
        let width = self.children[left].width() + self.children[left + 1].width();
        if width + SPILL_ROOM > WIDTH_MAX {
            self.even_out(left);
            return 0;
        }
        let mut right = self.children.remove(left + 1);
        self.children[left].share(&mut right, width);
        self.ends.copy_within(left + 1..self.firsts.len, left);
        self.firsts.remove(left + 1);
        right.bytes()
    }

    /// Shares entries equally between this child and the next.
    fn even_out(&mut self, index: usize) {
        let start = self.start_of(index);
        let [left, right, ..] = &mut self.children[index..] else { unreachable!("two children") };
        left.share(right, (left.width() + right.width()) / 2);
        self.ends[index] = (start + left.count()) as u32;
        self.firsts.set(index + 1, right.keys().get(0));
    }

    fn share(&mut self, right: &mut Self, wanted: usize) {
        let lens = (self.firsts.len, right.firsts.len);
        // The counts move as they would stand in one branch that had the children of both.
        right.add_to_count(0, self.start_of(lens.0) as i32);
        shift(&mut self.ends, &mut right.ends, lens, wanted);
        self.firsts.share(&mut right.firsts, wanted);
        right.add_to_count(0, (self.start_of(wanted) as i32).wrapping_neg());
        if wanted > lens.0 {
            self.children.extend(right.children.drain(..wanted - lens.0));
        } else {
            right.children.insert_many(0, self.children.drain(wanted..));
        }
    }
}
