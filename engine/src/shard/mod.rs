//! A shard: the keys of every database that hash to it. Single-threaded; the keyspace locks it.

mod cut;
mod database;
mod footprint;
mod history;
mod interest;
mod ledger;
mod metadata;
mod outside;
mod record;
mod saved;
mod usage;
mod wheel;

pub use database::{Database, Key};
pub use footprint::{Footprint, HOLE_ALLOWANCE_DIVISOR};
pub use history::{Class, Ghost, Ghosts, Mark, part_of};
pub use interest::{Interests, Waiter, Watch};
pub use ledger::{Charge, Ledger};
pub use metadata::Metadata;
pub use outside::COPY_IN_PASSING_MAX;
pub use record::Record;
pub use saved::Saved;
pub use usage::{COARSEN_PERIOD_MS, Usage};

use crate::insight::{Departures, Streak};
use crate::memory::{Movable, Mover};

#[derive(Default)]
#[repr(C)] // What every command reads comes first, to share the lock's cache line.
pub struct Shard {
    /// The latest time that a command here has seen.
    pub now: u64,
    /// Made on first write.
    databases: Vec<Option<Box<Database>>>,
    /// The number of waiting `BLMOVE`s, whose destinations may be in any shard.
    pub movers: usize,
    pub watchers: Interests<Watch>,
    pub waiters: Interests<Waiter>,
    pub(crate) departures: Departures,
    pub(crate) streak: Streak,
    pub ghosts: Ghosts,
    /// The position in hash order from which it may hold keys of slots that the node has lost.
    pub leftovers_from: Option<u32>,
}

impl Shard {
    #[inline(always)]
    pub fn database(&self, index: usize) -> Option<&Database> {
        self.databases.get(index)?.as_deref()
    }

    #[inline(always)]
    pub fn database_mut(&mut self, index: usize) -> &mut Database {
        if self.database(index).is_none() {
            self.create(index);
        }
        self.databases[index].as_deref_mut().expect("it exists or was just made")
    }

    #[cold]
    fn create(&mut self, index: usize) {
        *self.slot(index) = Some(Box::default());
    }

    /// Frees the database if it has no keys, so that many of them cost nothing once emptied.
    pub fn discard_if_empty(&mut self, index: usize) {
        self.slot(index).take_if(|database| database.len() == 0 && !database.is_in_cut());
    }

    pub fn discard_all_empty(&mut self) {
        (0..self.databases.len()).for_each(|index| self.discard_if_empty(index));
    }

    pub fn slot(&mut self, index: usize) -> &mut Option<Box<Database>> {
        if index >= self.databases.len() {
            self.databases.resize_with(index + 1, || None);
        }
        &mut self.databases[index]
    }

    /// Of all databases. Expired keys count until they are reclaimed.
    pub fn key_count(&self) -> usize {
        self.databases().map(|(_, database)| database.len()).sum()
    }

    /// The databases that have been written to, with their numbers.
    pub fn databases(&self) -> impl Iterator<Item = (usize, &Database)> + Clone {
        let slots = self.databases.iter().enumerate();
        slots.filter_map(|(index, slot)| Some((index, slot.as_deref()?)))
    }

    pub fn databases_mut(&mut self) -> impl Iterator<Item = (usize, &mut Database)> {
        let slots = self.databases.iter_mut().enumerate();
        slots.filter_map(|(index, slot)| Some((index, slot.as_deref_mut()?)))
    }
}

impl Movable for Shard {
    fn relocate(&mut self, mover: &mut Mover) {
        let mut ghosts = std::mem::take(&mut self.ghosts);
        let databases = self.databases_mut().map(|(_, database)| database as &mut dyn Movable);
        mover.each(&mut databases.chain([&mut ghosts as _]).collect::<Vec<_>>());
        self.ghosts = ghosts;
    }
}
