//! What writers and sweepers share while there is a cut.

use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use parking_lot::Mutex;

use crate::keyspace::reclaim::budget::Budget;
use crate::shard::{Charge, Database, HugeValues, Ledger, Saved, Shard};

/// What one step takes from a shard: some tens of microseconds of copying.
const STEP_BYTES: usize = if cfg!(test) { 1 << 10 } else { 128 << 10 };

/// The keyspace's side of the snapshot under way.
#[derive(Default)]
pub struct Cuts {
    /// From a cut until its end, or for ever if it was the last.
    pub(super) is_open: AtomicBool,
    /// No write may follow the cut.
    pub(super) is_sealed: AtomicBool,
    pub(super) ledger: Arc<Ledger>,
    pub(super) huge: Arc<HugeValues>,
    pub(super) backlog_limit: AtomicUsize,
    /// The databases, in all shards or flushed, that have more to hand over.
    pub(super) parts_left: AtomicUsize,
    pub(super) next_shard: AtomicUsize,
    flushed: Mutex<Vec<(Box<Database>, Charge)>>,
}

impl Cuts {
    pub fn new(budget: &Budget) -> Self {
        Self { ledger: Arc::new(Ledger::new(budget.awaiting_free_total())), ..Self::default() }
    }

    /// Whether a snapshot may hold up a command whose shards are held.
    #[inline(always)]
    pub fn is_open(&self) -> bool {
        self.is_open.load(Relaxed)
    }

    pub fn is_backlog_full(&self) -> bool {
        self.ledger.backlog() > self.backlog_limit.load(Relaxed) && !self.ledger.is_abandoned()
    }

    /// Takes over a flushed database that is in the cut.
    pub fn adopt(&self, database: Box<Database>) {
        let charge = self.ledger.retain(database.footprint().committed);
        self.flushed.lock().push((database, charge));
    }

    /// Hands over what writers have saved, and what a sweep adds while `output` has room.
    fn sweep(&self, database: &mut Database, room: &mut usize, output: &mut Vec<Saved>) {
        let saved = database.sweep(*room);
        let bytes =
            if database.is_in_cut() { *room } else { saved.as_ref().map_or(0, Saved::bytes) };
        *room = room.saturating_sub(bytes);
        output.extend(saved);
        if !database.is_in_cut() {
            self.parts_left.fetch_sub(1, AcqRel);
        }
    }

    pub(super) fn sweep_flushed(&self, output: &mut Vec<Saved>) -> bool {
        let Some((mut database, charge)) = self.flushed.lock().pop() else { return false };
        self.sweep(&mut database, &mut { STEP_BYTES }, output);
        if database.is_in_cut() {
            self.flushed.lock().push((database, charge));
        }
        true
    }

    pub(super) fn take_flushed_copies(&self, output: &mut Vec<Saved>) -> bool {
        let mut flushed = self.flushed.lock();
        output.extend(flushed.iter_mut().filter_map(|(database, _)| database.take_copies()));
        !output.is_empty()
    }

    /// False if the shard has nothing more.
    pub(super) fn sweep_shard(&self, shard: &mut Shard, output: &mut Vec<Saved>) -> bool {
        let mut any = false;
        for mut room in [0, STEP_BYTES] {
            for (_, database) in shard.databases_mut().filter(|(_, it)| it.is_in_cut()) {
                self.sweep(database, &mut room, output);
                any = true;
            }
            // Copies that writers may soon wait for go out on their own.
            if self.is_pressed() && !output.is_empty() {
                break;
            }
        }
        any
    }

    pub(super) fn is_pressed(&self) -> bool {
        self.ledger.backlog() > self.backlog_limit.load(Relaxed) / 4
    }
}
