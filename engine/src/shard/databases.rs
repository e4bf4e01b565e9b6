//! A shard's databases, and a tree that tells housekeeping which of them have work for it.
//!
//! Each database in use has a leaf with its `Summary`, and each node sums up its two children.
//! Lending a database out to be changed marks its leaf as stale, and `overview` renews the stale
//! ones. So a question costs by the databases that have changed since the last, and by the
//! logarithm of those in use, however many there are.

use super::Database;
use super::directory::Directory;
use super::summary::Summary;
use crate::memory::{Boxed, Movable, Mover, movable};

const ROOT: usize = 1;

struct Entry {
    is_stale: bool,
    number: u32,
    leaf: usize,
    database: Database,
}

#[derive(Default)]
pub struct Databases {
    /// At the places that the directory gives. Each is made on its first write.
    entries: Vec<Option<Boxed<Entry>>>,
    /// Apart, so that what a command reads shares a cache line with the shard's lock.
    tree: Box<Tree>,
}

movable!(Entry { database } plain { is_stale, number, leaf });

/// Moving changes no summary.
impl Movable for Databases {
    fn relocate(&mut self, mover: &mut Mover) {
        mover.each(&mut self.entries);
    }
}

struct Tree {
    /// The database of each leaf.
    numbers: Vec<usize>,
    /// The children of node `n` are `2n` and `2n + 1`. The second half are the leaves.
    nodes: Vec<Summary>,
    stale: Vec<usize>,
    directory: Directory,
}

impl Default for Tree {
    fn default() -> Self {
        Self {
            numbers: Vec::new(),
            nodes: vec![Summary::OF_NONE; 2],
            stale: Vec::new(),
            directory: Directory::default(),
        }
    }
}

impl Tree {
    fn width(&self) -> usize {
        self.nodes.len() / 2
    }

    #[inline]
    fn set(&mut self, leaf: usize, summary: Summary) {
        let mut node = self.width() + leaf;
        self.nodes[node] = summary;
        while node > ROOT {
            node /= 2;
            self.nodes[node] = self.nodes[2 * node].and(&self.nodes[2 * node + 1]);
        }
    }

    /// Makes it wide enough for its leaves, and not four times as wide.
    fn fit(&mut self) {
        let (old_width, width) = (self.width(), self.numbers.len().next_power_of_two());
        if width > old_width || width <= old_width / 4 {
            let old = std::mem::replace(&mut self.nodes, vec![Summary::OF_NONE; 2 * width]);
            (0..width.min(old_width)).for_each(|leaf| self.set(leaf, old[old_width + leaf]));
        }
    }
}

impl Databases {
    #[inline(always)]
    fn entry(&self, number: usize) -> Option<&Entry> {
        self.entries.get(self.tree.directory.place_of(number)?)?.as_deref()
    }

    #[inline(always)]
    fn place(&mut self, number: usize) -> Option<&mut Option<Boxed<Entry>>> {
        self.entries.get_mut(self.tree.directory.place_of(number)?)
    }

    #[inline(always)]
    fn entry_mut(&mut self, number: usize) -> &mut Entry {
        self.place(number).and_then(|it| it.as_deref_mut()).expect("the database is in use")
    }

    fn make_place(&mut self, number: usize) -> usize {
        let place = self.tree.directory.place_or_assign(number);
        self.entries.resize_with(self.entries.len().max(place + 1), || None);
        place
    }

    #[inline(always)]
    pub fn get(&self, number: usize) -> Option<&Database> {
        Some(&self.entry(number)?.database)
    }

    #[inline(always)]
    pub fn get_or_create(&mut self, number: usize) -> &mut Database {
        if !self.entry(number).is_some_and(|entry| entry.is_stale) {
            self.mark_stale(number);
        }
        &mut self.entry_mut(number).database
    }

    pub fn get_mut(&mut self, number: usize) -> Option<&mut Database> {
        self.get(number).is_some().then(|| self.get_or_create(number))
    }

    #[cold]
    fn mark_stale(&mut self, number: usize) {
        let place = self.make_place(number);
        let tree = &mut *self.tree;
        let create = || {
            tree.numbers.push(number);
            tree.fit();
            let leaf = tree.numbers.len() - 1;
            Boxed::new(Entry {
                is_stale: true,
                number: number as u32,
                leaf,
                database: Database::default(),
            })
        };
        self.entries[place].get_or_insert_with(create).is_stale = true;
        self.tree.stale.push(number);
    }

    /// In order of their numbers, from `first` on.
    pub fn iter_from(&self, first: usize) -> impl Iterator<Item = (usize, &Database)> + Clone {
        let places = self.tree.directory.places(first, self.entries.len());
        places.filter_map(|(number, at)| Some((number, &self.entries[at].as_deref()?.database)))
    }

    /// In no order.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (usize, &mut Database)> {
        self.entries.iter_mut().filter_map(|entry| {
            let entry = entry.as_deref_mut()?;
            let number = entry.number as usize;
            if !std::mem::replace(&mut entry.is_stale, true) {
                self.tree.stale.push(number);
            }
            Some((number, &mut entry.database))
        })
    }

    /// About what going through them all costs, in databases.
    pub fn cost_of_iterating(&self) -> usize {
        self.tree.numbers.len() + self.entries.len() / 64
    }

    pub fn take(&mut self, number: usize) -> Option<Database> {
        self.refresh();
        let Entry { leaf, database, .. } = *self.place(number)?.take()?.into_box();
        let tree = &mut *self.tree;
        tree.numbers.swap_remove(leaf);
        let last = tree.numbers.len();
        tree.set(leaf, tree.nodes[tree.width() + last]);
        tree.set(last, Summary::OF_NONE);
        tree.fit();
        if let Some(&moved) = tree.numbers.get(leaf) {
            self.entry_mut(moved).leaf = leaf;
        }
        Some(database)
    }

    pub fn swap(&mut self, first: usize, second: usize) {
        if self.get(first).or(self.get(second)).is_none() {
            return;
        }
        self.refresh();
        let places = [first, second].map(|number| (number, self.make_place(number)));
        self.entries.swap(places[0].1, places[1].1);
        for (number, place) in places {
            if let Some(entry) = &mut self.entries[place] {
                (entry.number, self.tree.numbers[entry.leaf]) = (number as u32, number);
            }
        }
    }

    /// Frees the database if it has no keys, so that many of them cost nothing once emptied.
    #[inline]
    pub fn discard_if_empty(&mut self, number: usize) {
        if self.get(number).is_some_and(|it| it.len() == 0 && !it.is_in_cut()) {
            self.take(number);
        }
    }

    pub fn discard_all_empty(&mut self) {
        while let Some(number) = self.overview().find(0, |summary| summary.any_to_discard) {
            self.take(number);
        }
    }

    #[inline]
    fn refresh(&mut self) {
        while let Some(number) = self.tree.stale.pop() {
            let entry = self.entry_mut(number);
            entry.is_stale = false;
            let (leaf, summary) = (entry.leaf, Summary::of(&entry.database));
            self.tree.set(leaf, summary);
        }
    }

    #[inline]
    pub fn overview(&mut self) -> Overview<'_> {
        self.refresh();
        self.last_overview()
    }

    /// For a reader that has called `overview` and changed nothing since.
    #[inline]
    pub fn last_overview(&self) -> Overview<'_> {
        debug_assert!(self.tree.stale.is_empty());
        Overview(self)
    }

    /// Of all the databases together.
    #[inline]
    pub fn summary(&mut self) -> &Summary {
        self.overview().total()
    }

    pub fn keys_at_last_summary(&self) -> usize {
        self.tree.nodes[ROOT].keys
    }

    pub fn validate(&mut self) {
        let all =
            self.iter_from(0).fold(Summary::OF_NONE, |all, (_, it)| all.and(&Summary::of(it)));
        assert_eq!(*self.summary(), all);
        assert_eq!(self.iter_from(0).count(), self.tree.numbers.len());
        for (leaf, &number) in self.tree.numbers.iter().enumerate() {
            assert_eq!(
                self.entry(number).map(|it| (it.leaf, it.number as usize)),
                Some((leaf, number))
            );
        }
    }
}

/// The databases while their summaries are up to date.
#[derive(Clone, Copy)]
pub struct Overview<'a>(&'a Databases);

impl<'a> Overview<'a> {
    #[inline]
    pub fn total(self) -> &'a Summary {
        &self.0.tree.nodes[ROOT]
    }

    /// The number of a database that passes `test`, which a group must pass if and only if one
    /// of its members does. The bits of `path` choose among several.
    pub fn find(self, mut path: u64, test: impl Fn(&Summary) -> bool) -> Option<usize> {
        test(self.total()).then(|| {
            self.descend(|left, right| {
                path = path.rotate_right(1);
                !test(left) || (path & 1 == 1 && test(right))
            })
        })
    }

    /// The database that has the key of this rank, if the keys that `count` counts are laid end to
    /// end. A random rank thus picks one in proportion to them.
    #[inline(always)]
    pub fn holder_of(
        self,
        mut rank: usize,
        count: impl Fn(&Summary) -> usize,
    ) -> (usize, &'a Database) {
        let number =
            self.descend(|left, _| rank.checked_sub(count(left)).map(|it| rank = it).is_some());
        (number, self.0.get(number).expect("a leaf has a database"))
    }

    #[inline(always)]
    fn descend(self, mut goes_right: impl FnMut(&Summary, &Summary) -> bool) -> usize {
        let (tree, mut node) = (&*self.0.tree, ROOT);
        while node < tree.width() {
            node = 2 * node
                + usize::from(goes_right(&tree.nodes[2 * node], &tree.nodes[2 * node + 1]));
        }
        tree.numbers[node - tree.width()]
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::shard::{Key, Metadata, Usage};
    use crate::value::Value;

    fn add_key(databases: &mut Databases, number: usize, deadline: u64) {
        let (name, metadata) =
            (deadline.to_le_bytes(), Metadata { deadline, usage: Usage::new(0) });
        databases.get_or_create(number).put(
            None,
            Key::new(&name),
            Value::string(b"v"),
            metadata,
            0,
        );
    }

    #[test]
    fn the_tree_follows_databases_that_come_go_and_trade_places() {
        let (mut databases, mut rng) = (Databases::default(), SmallRng::seed_from_u64(1));
        for step in 1..2000 {
            let (number, other) = (rng.random_range(0..40) * 50, rng.random_range(65_530..65_540));
            match rng.random_range(0..6) {
                0 => databases.swap(number, other),
                1 => _ = databases.get_or_create(number),
                2 => databases.discard_all_empty(),
                // Growing and shrinking take turns.
                _ if step / 250 % 2 == 0 => add_key(&mut databases, number, step),
                _ => _ = (databases.take(number), databases.take(other)),
            }
            if step % 3 == 0 {
                databases.validate();
            }
        }
    }

    #[test]
    fn high_numbers_take_few_places_and_come_in_order() {
        let mut databases = Databases::default();
        [65_535, 3, 700, 256].into_iter().for_each(|number| add_key(&mut databases, number, 1));
        let from = |first| databases.iter_from(first).map(|it| it.0).collect::<Vec<_>>();
        assert_eq!((from(0), from(257)), (vec![3, 256, 700, 65_535], vec![700, 65_535]));
        assert!(databases.entries.len() <= 1024 && databases.get(65_534).is_none());
    }

    #[test]
    fn a_question_looks_at_one_path_and_each_key_has_one_rank() {
        let mut databases = Databases::default();
        (0..1000).for_each(|number| add_key(&mut databases, number * 16, 1_000_000));
        add_key(&mut databases, 4000, 20);
        let (overview, looks) = (databases.overview(), std::cell::Cell::new(0));
        let is_due = |summary: &Summary| {
            looks.set(looks.get() + 1);
            summary.next_timer <= 100
        };
        assert_eq!(overview.find(u64::MAX, is_due), Some(4000));
        assert!(looks.get() <= 21, "{}", looks.get());
        let mut ranks = vec![0; 1000];
        (0..1001).for_each(|rank| ranks[overview.holder_of(rank, |it| it.keys).0 / 16] += 1);
        assert!(ranks.iter().enumerate().all(|(at, &count)| count == 1 + u32::from(at == 250)));
    }
}
