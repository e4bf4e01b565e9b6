//! Removes the keys of the slots that a cluster node has lost.
//!
//! Those keys are *leftovers*: no request is routed to them, steps over the whole database skip
//! them, and a sweep drops them a few at a time.
//!
//! Invariant: a slot that is kept has no leftovers, because none is gained until the sweep is over.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::error::{CommandError, Result};
use crate::keyspace::Db;
use crate::keyspace::ownership::DATABASE;
use crate::keyspace::probes::insight::Probe;
use crate::shard::{Key, Waiter};
use crate::slots::{Holdings, Slot, slot_of};

const STEP_KEYS: usize = 128;
/// The longest that a command which waits for the sweep holds every shard to help it along.
const HELP_NANOS: u64 = 300_000;

/// Changes the slots that are held, and sweeps up after that.
pub struct Leftovers<'d, 'a> {
    pub(in crate::keyspace) db: &'d mut Db<'a>,
}

impl Leftovers<'_, '_> {
    /// With every shard held and no leftovers in the slots that it gains, switches to `holdings`.
    /// Gives the waiters on lost keys, each with its slot.
    pub fn switch_holdings(&mut self, holdings: Holdings) -> Vec<(Slot, Arc<Waiter>)> {
        let (keyspace, mut stranded) = (self.db.keyspace, Vec::new());
        let Some(ownership) = keyspace.ownership() else { return stranded };
        let old = ownership.holdings();
        let (drops, loses) = (&old.kept() - &holdings.kept(), &old.held - &holdings.held);
        ownership.set_holdings(holdings);
        for shard in (0..keyspace.shard_count()).filter(|_| !drops.is_empty()) {
            self.db.guard.shard_mut(shard).leftovers_from = Some(0);
        }
        if loses.is_empty() {
            return stranded;
        }
        let is_lost = |&(_, key): &(usize, &[u8])| !keyspace.serves_key(key);
        for shard in 0..keyspace.shard_count() {
            let shard = self.db.guard.shard(shard);
            // Missing keys too, since the new owner may create them.
            for (index, key) in shard.watchers.keys().filter(is_lost) {
                shard.watchers.of(index, Key::new(key)).for_each(|watch| watch.spoil(true));
            }
            for (index, key) in shard.waiters.keys().filter(is_lost) {
                let waiters = shard.waiters.of(index, Key::new(key));
                stranded.extend(waiters.map(|waiter| (slot_of(key), Arc::clone(waiter))));
            }
        }
        Probe { db: self.db }.note_lost_slots();
        self.db.observer.keys_replaced();
        stranded
    }

    /// With every shard held, sweeps for a moment. Fails with `NotYet` if leftovers remain.
    pub fn help_sweep(&mut self) -> Result {
        let until = self.db.stopwatch.last() + HELP_NANOS;
        for shard in 0..self.db.keyspace.shard_count() {
            while self.db.guard.shard(shard).leftovers_from.is_some() {
                if !self.step(shard) || self.db.stopwatch.read() > until {
                    return Err(CommandError::NotYet);
                }
            }
        }
        Ok(())
    }

    /// Sweeps a few keys of a held shard. False if it has no leftovers, or if a snapshot has no
    /// room for copies of them.
    ///
    /// Nothing is announced: the keys live on elsewhere, for all that this node knows.
    pub fn step(&mut self, shard: usize) -> bool {
        let from = self.db.guard.shard(shard).leftovers_from;
        let Some(position) = from.filter(|_| !self.db.keyspace.cuts.is_backlog_full()) else {
            return false;
        };
        let (keyspace, shard) = (self.db.keyspace, self.db.guard.shard_mut(shard));
        shard.leftovers_from = None;
        let Some(database) = shard.databases.get_mut(DATABASE) else { return true };
        let mut lost = SmallVec::<[_; STEP_KEYS]>::new();
        let next = database.scan(position, STEP_KEYS, |handle| {
            let key = database.record(handle).key();
            lost.extend((!keyspace.keeps_key(key)).then(|| (handle, Key::new(key).hash)));
        });
        for (handle, hash) in lost {
            if let Some(large) = database.remove(handle, hash) {
                let bytes = large.total_bytes();
                keyspace.budget.free(large, bytes);
            }
        }
        keyspace.budget.settle(database);
        shard.leftovers_from = next;
        true
    }
}
