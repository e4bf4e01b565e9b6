//! One consistent cut across all shards and databases, taken without a fork while writes go on.
//!
//! With every shard held, each database begins its part (`shard/cut.rs`). Any threads then `sweep`
//! the shards in turn until all is handed over. A flushed database passes to the snapshot whole.
//!
//! A writer that would add to a full backlog, or copy a huge value, waits with empty hands. A
//! transaction or script waits so for its declared keys before it starts, and then copies what it
//! must; if that takes the backlog far past its bound, the snapshot is abandoned. An abandoned one
//! is still swept to its end, without output, or its unswept records would look saved to the next.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use parking_lot::Mutex;

use super::lock::Hand;
use super::reclaim::budget::Budget;
use super::{Db, Keyspace, Place, ShardSet, Wanted};
use crate::shard::{COPY_IN_PASSING_MAX, Charge, Database, Ledger, Record, Saved, Shard};

/// What one step takes from a shard: some tens of microseconds of copying.
const STEP_BYTES: usize = if cfg!(test) { 1 << 10 } else { 128 << 10 };
/// Writers wait once the backlog is this fraction of the data set, within these bounds.
const BACKLOG_DIVISOR: usize = 20;
const BACKLOG_BOUNDS: (usize, usize) = (256 << 10, 64 << 20);
/// Under `maxmemory`, those who cannot wait may add this fraction of it, or this much at least.
const OVERSHOOT_DIVISOR: usize = 20;
const OVERSHOOT_MIN: usize = 8 << 20;
/// Tries at taking every shard, within some milliseconds.
const LOCK_TRIES: usize = 200;

/// The keyspace's side of the snapshot under way.
#[derive(Default)]
pub struct Cuts {
    /// From a cut until its end, or for ever if it was the last.
    is_open: AtomicBool,
    /// No write may follow the cut.
    is_sealed: AtomicBool,
    ledger: Arc<Ledger>,
    backlog_limit: AtomicUsize,
    /// The databases, in all shards or flushed, that have more to hand over.
    parts_left: AtomicUsize,
    next_shard: AtomicUsize,
    flushed: Mutex<Vec<(Box<Database>, Charge)>>,
}

/// What there was at a cut.
#[derive(Clone, Debug, Default)]
pub struct Cut {
    /// In UNIX milliseconds.
    pub at: u64,
    /// For each database that had keys: their number, and that of those with a deadline.
    pub sizes: BTreeMap<usize, (usize, usize)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sweep {
    Advanced,
    /// What is left is in other hands. Ask again after a pause.
    Busy,
    Finished,
}

impl Cuts {
    pub(super) fn new(budget: &Budget) -> Self {
        Self { ledger: Arc::new(Ledger::new(budget.awaiting_free_total())), ..Self::default() }
    }

    /// Takes over a flushed database that is in the cut.
    pub(super) fn adopt(&self, database: Box<Database>) {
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

    fn sweep_flushed(&self, output: &mut Vec<Saved>) -> bool {
        let Some((mut database, charge)) = self.flushed.lock().pop() else { return false };
        self.sweep(&mut database, &mut { STEP_BYTES }, output);
        if database.is_in_cut() {
            self.flushed.lock().push((database, charge));
        }
        true
    }

    fn take_flushed_copies(&self, output: &mut Vec<Saved>) -> bool {
        let mut flushed = self.flushed.lock();
        output.extend(flushed.iter_mut().filter_map(|(database, _)| database.take_copies()));
        !output.is_empty()
    }

    /// False if the shard has nothing more.
    fn sweep_shard(&self, shard: &mut Shard, output: &mut Vec<Saved>) -> bool {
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

    fn is_pressed(&self) -> bool {
        self.ledger.backlog() > self.backlog_limit.load(Relaxed) / 4
    }
}

impl Keyspace {
    /// Takes a cut from a thread that holds no shard, unless a slow command keeps one.
    /// After a `last` one, writes wait for ever. The cut before must have ended.
    pub fn try_cut(&self, last: bool) -> Option<Cut> {
        // A script with the token may hold no shard yet, and would write after the cut.
        let wanted = Wanted { shards: ShardSet::all(self.shard_count()), token: last };
        let (mut hand, mut place) = (self.locks.hand(), Place::default());
        let is_held = (0..LOCK_TRIES).any(|_| {
            hand.take(wanted, &mut place) || {
                std::thread::yield_now();
                false
            }
        });
        self.locks.leave_line(&mut place);
        is_held.then(|| self.begin_cut(&mut hand, last))
    }

    fn begin_cut(&self, hand: &mut Hand<Shard>, last: bool) -> Cut {
        let cuts = &self.cuts;
        assert!(!cuts.is_open.swap(true, AcqRel), "the cut before has ended");
        cuts.is_sealed.store(last, Relaxed);
        let limit =
            (self.used_memory() / BACKLOG_DIVISOR).clamp(BACKLOG_BOUNDS.0, BACKLOG_BOUNDS.1);
        cuts.backlog_limit.store(limit, Relaxed);
        cuts.ledger.open(match self.config().maxmemory {
            0 => usize::MAX,
            maxmemory => limit + (maxmemory / OVERSHOOT_DIVISOR).max(OVERSHOOT_MIN),
        });
        let mut cut = Cut { at: self.clock.now_ms(), ..Cut::default() };
        for shard in 0..self.shard_count() {
            let databases = hand.shard_mut(shard).databases_mut();
            for (number, database) in databases.filter(|(_, database)| database.len() > 0) {
                database.begin_cut(number, &cuts.ledger);
                cuts.parts_left.fetch_add(1, AcqRel);
                let (keys, expiring) = cut.sizes.entry(number).or_default();
                (*keys, *expiring) = (*keys + database.len(), *expiring + database.expiring().0);
            }
        }
        cut
    }

    /// Adds a step's worth of the cut's keys to `output`, which is empty.
    pub fn sweep(&self, output: &mut Vec<Saved>) -> Sweep {
        let cuts = &self.cuts;
        let flushed =
            if cuts.is_pressed() { Cuts::take_flushed_copies } else { Cuts::sweep_flushed };
        if flushed(cuts, output) {
            return Sweep::Advanced;
        }
        let first = cuts.next_shard.fetch_add(1, Relaxed);
        let advanced = (first..first + self.shard_count()).any(|shard| {
            let (shard, mut hand) = (shard % self.shard_count(), self.locks.hand());
            hand.try_add(shard) && cuts.sweep_shard(hand.shard_mut(shard), output)
        });
        match advanced || cuts.sweep_flushed(output) {
            true => Sweep::Advanced,
            false if cuts.parts_left.load(Acquire) == 0 => Sweep::Finished,
            false => Sweep::Busy,
        }
    }

    /// The copies that writers may soon wait for, to a thread that is too busy to sweep.
    pub fn take_backlog(&self) -> Vec<Saved> {
        let mut output = Vec::new();
        if self.cuts.is_pressed() {
            self.cuts.take_flushed_copies(&mut output);
            for shard in 0..self.shard_count() {
                let mut hand = self.locks.hand();
                if hand.try_add(shard) {
                    let databases = hand.shard_mut(shard).databases_mut();
                    output.extend(databases.filter_map(|(_, database)| database.take_copies()));
                }
            }
        }
        output
    }

    /// Stops the copying and releases the writers. The sweep must still be finished.
    pub fn abandon_cut(&self) {
        self.cuts.ledger.abandon();
    }

    /// If so, what the sweep has handed over is incomplete.
    pub fn is_cut_abandoned(&self) -> bool {
        self.cuts.ledger.is_abandoned()
    }

    /// Once the sweep has finished and all that it handed over is dropped.
    pub fn end_cut(&self) {
        assert_eq!(self.cuts.parts_left.load(Acquire), 0, "the sweep has finished");
        self.cuts.is_open.store(self.cuts.is_sealed.load(Relaxed), Release);
    }

    /// The copies that writes have made for the snapshot and that it has yet to write.
    pub fn snapshot_backlog(&self) -> usize {
        self.cuts.ledger.backlog()
    }
}

impl Db<'_> {
    /// Takes a cut for a command that holds every shard. The cut before must have ended.
    pub fn cut(&mut self) -> Cut {
        self.keyspace.begin_cut(&mut self.hand, false)
    }

    /// Whether a snapshot may hold up a command whose shards are held.
    #[inline(always)]
    pub(crate) fn is_cutting(&self) -> bool {
        self.keyspace.cuts.is_open.load(Relaxed)
    }

    pub(crate) fn is_sealed(&self) -> bool {
        self.keyspace.cuts.is_sealed.load(Relaxed)
    }

    pub(crate) fn is_backlog_full(&self) -> bool {
        let cuts = &self.keyspace.cuts;
        cuts.ledger.backlog() > cuts.backlog_limit.load(Relaxed) && !cuts.ledger.is_abandoned()
    }

    /// Whether a command must wait before it reads or `writes` a key in a held shard.
    pub(crate) fn waits_for_snapshot(&mut self, key: &[u8], writes: bool) -> bool {
        let key = self.key(key);
        let Some(database) = self.database(key) else { return false };
        let may_wait = database.has_large_values() || (writes && self.is_backlog_full());
        let Some(handle) = may_wait.then(|| database.find(key)).flatten() else { return false };
        let record = database.record(handle);
        // A read changes a hash if it finds expired fields.
        let changes = writes || database.value(record).field_deadline() < self.now;
        if changes && self.is_too_large_to_copy(database, record) {
            // That puts it at the head of the sweep.
            self.database_mut(key).preserve(handle);
            return true;
        }
        writes && database.is_needed_as_it_is(record) && self.is_backlog_full()
    }

    /// Whether the snapshot has yet to write the value, and a change had better wait for that.
    pub(super) fn is_too_large_to_copy(&self, database: &Database, record: Record) -> bool {
        database.is_needed_as_it_is(record)
            && database.bytes_of(record) > COPY_IN_PASSING_MAX
            && !self.keyspace.is_cut_abandoned()
    }
}
