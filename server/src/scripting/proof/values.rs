//! Sets of possible values. Each is stored once and known by its number.

use std::rc::Rc;

use indexmap::IndexSet;
use smallvec::SmallVec;

use crate::scripting::lua::Table;

/// Storing an atom costs as many steps as it takes words.
const STEPS_PER_ATOM: usize = 8;

/// One possibility. Nil and the booleans have none, since nothing can be done with them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Atom<'o> {
    /// Anything that is not followed, or that has escaped.
    Plain,
    /// A string that could be the name of a command or a field.
    Name(&'o [u8]),
    /// An element of `Keys`.
    Key,
    Keys,
    Arguments,
    Builtin(Builtin),
    /// One that the library made while it loaded.
    Table(Table<'o>),
    /// By its place in `Analysis::routines`.
    Function(usize),
}

/// The parts of the sandbox whose behaviour is known.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Builtin {
    /// `redis` or `server`.
    Api,
    /// `redis.call` or `redis.pcall`.
    Caller,
    /// `table`, `cjson` or `cmsgpack`, each of which has a `Reader`.
    Library,
    /// Neither changes its arguments nor gives any part of them back.
    Reader,
    Unpack,
    /// `pairs` or `ipairs`.
    Pairs,
    Next,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Set(u32);

impl Set {
    pub const NOTHING: Self = Self(0);
    pub const PLAIN: Self = Self(1);
}

/// The arguments or the results of a call.
#[derive(Clone, Default)]
pub struct List {
    pub fixed: SmallVec<[Set; 8]>,
    /// Each of any number of further values.
    pub rest: Set,
}

impl List {
    pub fn of(fixed: impl IntoIterator<Item = Set>) -> Self {
        Self { fixed: fixed.into_iter().collect(), rest: Set::NOTHING }
    }

    pub fn repeating(rest: Set) -> Self {
        Self { rest, ..Self::default() }
    }

    pub fn get(&self, position: usize) -> Set {
        self.fixed.get(position).copied().unwrap_or(self.rest)
    }

    pub fn from(&self, first: usize) -> impl Iterator<Item = Set> {
        self.fixed.iter().skip(first).copied().chain([self.rest])
    }
}

pub struct Sets<'o> {
    /// Each is sorted.
    known: IndexSet<Rc<[Atom<'o>]>, ahash::RandomState>,
    pub steps_left: usize,
}

impl<'o> Sets<'o> {
    pub fn new(steps_left: usize) -> Self {
        Self { known: [Rc::from([]), Rc::from([Atom::Plain])].into_iter().collect(), steps_left }
    }

    pub fn spend(&mut self, steps: usize) {
        self.steps_left = self.steps_left.saturating_sub(steps);
    }

    pub fn atoms(&mut self, set: Set) -> Rc<[Atom<'o>]> {
        let atoms = Rc::clone(&self.known[set.0 as usize]);
        self.spend(atoms.len());
        atoms
    }

    pub fn single(&mut self, atom: Atom<'o>) -> Set {
        self.number(&[atom])
    }

    pub fn collect(&mut self, mut atoms: Vec<Atom<'o>>) -> Set {
        atoms.sort_unstable();
        atoms.dedup();
        self.number(&atoms)
    }

    fn number(&mut self, atoms: &[Atom<'o>]) -> Set {
        let number = self.known.get_index_of(atoms).unwrap_or_else(|| {
            self.spend(atoms.len() * STEPS_PER_ATOM);
            self.known.insert_full(atoms.into()).0
        });
        Set(number as u32)
    }

    pub fn union(&mut self, a: Set, b: Set) -> Set {
        match (a, b) {
            // With no steps left the answer no longer matters.
            _ if a == b || b == Set::NOTHING || self.steps_left == 0 => a,
            (Set::NOTHING, _) => b,
            _ => {
                let atoms = [&self.atoms(a)[..], &self.atoms(b)].concat();
                self.collect(atoms)
            }
        }
    }
}
