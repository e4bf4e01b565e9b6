//! A shard: the keys of every database that hash to it. Single-threaded; the keyspace locks it.

mod by_slot;
mod cut;
mod database;
mod databases;
mod directory;
mod footprint;
mod forms;
mod history;
mod interest;
mod ledger;
mod loan;
mod metadata;
mod outside;
mod recode;
mod record;
mod saved;
mod shared;
mod slot_index;
mod summary;
mod usage;
mod wheel;

pub use database::{Database, Key};
pub use databases::{Databases, Overview};
pub use footprint::{Footprint, HOLE_ALLOWANCE_DIVISOR};
pub use forms::{CompressedTotals, RoundProgress, Stored};
pub use history::{Class, Ghost, Ghosts, Mark, part_of};
pub use interest::{Awaited, Condition, Interests, Waiter, Watch};
pub use ledger::{Charge, Ledger};
pub use loan::{Loan, Step};
pub use metadata::Metadata;
pub use record::{Form, Record};
pub use saved::{HugeValues, Saved};
pub use summary::Summary;
pub use usage::{COARSEN_PERIOD_MS, Usage};

use crate::insight::{Departures, Streak};
use crate::memory::{Movable, Mover};

#[derive(Default)]
#[repr(C)] // What every command reads comes first, to share the lock's cache line.
pub struct Shard {
    /// The latest time that a command here has seen.
    pub now: u64,
    pub databases: Databases,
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
        self.databases.get(index)
    }

    #[inline(always)]
    pub fn database_mut(&mut self, index: usize) -> &mut Database {
        self.databases.get_or_create(index)
    }

    /// The databases that have been written to, with their numbers.
    pub fn databases(&self) -> impl Iterator<Item = (usize, &Database)> + Clone {
        self.databases.iter_from(0)
    }

    pub fn databases_mut(&mut self) -> impl Iterator<Item = (usize, &mut Database)> {
        self.databases.iter_mut()
    }
}

impl Movable for Shard {
    fn relocate(&mut self, mover: &mut Mover) {
        mover.each(&mut [&mut self.databases as &mut dyn Movable, &mut self.ghosts]);
    }
}
