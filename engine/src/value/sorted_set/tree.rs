//! A counted B+tree of scores and handles: the order of a large sorted set.
//!
//! It compares nothing itself. A search turns the caller's test into a rank, and every change is
//! addressed by rank. A change fixes full or narrow nodes on its way down, so it never climbs back.
//!
//! Invariants (see `validate`): a branch holds the first key and the count of each child, so every
//! handle in the tree is live; `heap_bytes` is the sum over the nodes.
//! Cost: logarithmic. Counts are 32 bits, which is more members than an arena can address.

use std::ops::Range;

use super::node::{Branch, Key, Keys, Node, WIDTH_MAX, WIDTH_MIN};
use crate::memory::{Boxed, movable};

const WIDTH_BUILT: usize = WIDTH_MAX - 2;

#[derive(Clone)]
pub struct Tree {
    root: Node,
    heap_bytes: usize,
}

movable!(Tree { root } plain { heap_bytes });

impl Default for Tree {
    fn default() -> Self {
        let root = Node::Leaf(Boxed::default());
        Self { heap_bytes: root.bytes(), root }
    }
}

/// The widths of the fewest nodes that hold `count` entries and have a little room, all alike.
fn widths(count: usize) -> impl Iterator<Item = usize> {
    let nodes = count.div_ceil(WIDTH_BUILT).max(1);
    (0..nodes).map(move |node| (count + node) / nodes)
}

impl Tree {
    /// `keys` are in order.
    pub fn of(mut keys: &[Key]) -> Self {
        let count = keys.len();
        let leaf = |width| Node::Leaf(Keys::of(keys.split_off(..width).expect("widths add up")));
        let (mut level, mut heap_bytes): (Vec<_>, _) = (widths(count).map(leaf).collect(), 0);
        loop {
            heap_bytes += level.iter().map(Node::bytes).sum::<usize>();
            if level.len() == 1 {
                return Self { root: level.remove(0), heap_bytes };
            }
            let (count, mut children) = (level.len(), level.into_iter());
            let branch = |width| Node::Branch(Branch::above(children.by_ref().take(width)));
            level = widths(count).map(branch).collect();
        }
    }

    pub fn heap_bytes(&self) -> usize {
        self.heap_bytes
    }

    /// The leaf with the last key that passes a test, or else the first leaf, and the number of
    /// keys before that leaf. `passing` says how many of a node's keys pass; those come first.
    #[inline]
    pub fn seek(&self, passing: impl Fn(&Keys) -> usize) -> (&Keys, usize) {
        let (mut node, mut before) = (&self.root, 0);
        while let Node::Branch(branch) = node {
            let index = passing(&branch.firsts).saturating_sub(1);
            node = &branch.children[index];
            node.prefetch();
            before += branch.start_of(index);
        }
        (node.keys(), before)
    }

    /// The number of keys that pass a test, given as for `seek`.
    #[inline]
    pub fn count_passing(&self, passing: impl Fn(&Keys) -> usize) -> usize {
        let (leaf, before) = self.seek(&passing);
        before + passing(leaf)
    }

    /// The leaf that holds the key of this rank, and the indexes there of the keys in `within`.
    #[inline]
    pub fn run_at(&self, rank: usize, within: &Range<usize>) -> (&Keys, Range<usize>) {
        let (leaf, index) = self.root.leaf_at(rank);
        let start = index.saturating_sub(rank - within.start);
        (leaf, start..leaf.scores().len().min(index + (within.end - rank)))
    }

    pub fn insert(&mut self, mut rank: usize, key: Key) {
        if self.root.width() == WIDTH_MAX {
            self.add_level();
        }
        let mut node = &mut self.root;
        loop {
            let branch = match node {
                Node::Leaf(keys) => return keys.insert(rank, key),
                Node::Branch(branch) => branch,
            };
            // A key joins the child of the one before it, so only rank 0 changes a first key.
            let before = rank.saturating_sub(1);
            let mut index = branch.child_at(before);
            if branch.children[index].width() == WIDTH_MAX {
                self.heap_bytes += branch.relieve(index);
                index = branch.child_at(before);
            }
            if rank == 0 {
                branch.firsts.set(0, key);
            }
            rank -= branch.start_of(index);
            branch.add_to_count(index, 1);
            node = &mut branch.children[index];
        }
    }

    #[cold]
    fn add_level(&mut self) {
        let child = std::mem::replace(&mut self.root, Node::Leaf(Boxed::default()));
        self.root = Node::Branch(Branch::above([child]));
        self.heap_bytes += self.root.bytes();
    }

    pub fn remove(&mut self, mut rank: usize) {
        let mut node = &mut self.root;
        loop {
            let branch = match node {
                Node::Leaf(keys) => break keys.remove(rank),
                Node::Branch(branch) => branch,
            };
            let mut index = branch.child_at(rank);
            if branch.children[index].width() == WIDTH_MIN {
                self.heap_bytes -= branch.replenish(index);
                index = branch.child_at(rank);
            }
            rank -= branch.start_of(index);
            if rank == 0 {
                let (leaf, second) = branch.children[index].leaf_at(1);
                let first = leaf.get(second);
                branch.firsts.set(index, first);
            }
            branch.add_to_count(index, -1);
            node = &mut branch.children[index];
        }
        if let Node::Branch(root) = &mut self.root
            && root.children.len() == 1
        {
            self.heap_bytes -= root.heap_bytes();
            self.root = root.children.remove(0);
        }
    }

    /// Replaces a key with one that belongs in the same place.
    pub fn replace(&mut self, mut rank: usize, key: Key) {
        let mut node = &mut self.root;
        loop {
            let branch = match node {
                Node::Leaf(keys) => return keys.set(rank, key),
                Node::Branch(branch) => branch,
            };
            let index = branch.child_at(rank);
            rank -= branch.start_of(index);
            if rank == 0 {
                branch.firsts.set(index, key);
            }
            node = &mut branch.children[index];
        }
    }

    /// Recounts every total, and returns the number of keys.
    pub fn validate(&self) -> usize {
        let (mut pending, mut bytes) = (vec![&self.root], 0);
        while let Some(node) = pending.pop() {
            bytes += node.bytes();
            let Node::Branch(branch) = node else { continue };
            assert_eq!(branch.children.len(), node.width());
            for (index, child) in branch.children.iter().enumerate() {
                assert!(child.width() >= WIDTH_MIN);
                assert_eq!(branch.firsts.get(index), child.keys().get(0));
                assert_eq!(branch.start_of(index + 1) - branch.start_of(index), child.count());
            }
            pending.extend(&branch.children);
        }
        assert_eq!(self.heap_bytes, bytes);
        self.root.count()
    }
}
