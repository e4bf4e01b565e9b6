//! Takes a cut, and hands its keys over step by step.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::state::Cuts;
use crate::keyspace::lock::Guard;
use crate::keyspace::{Db, Keyspace, Position, ShardSet, Ticket, Wanted};
use crate::shard::{Loan, Saved, Shard};
use crate::slots::Holdings;

/// Writers wait once the backlog is this fraction of the data set, within these bounds.
const BACKLOG_DIVISOR: usize = 20;
const BACKLOG_BOUNDS: (usize, usize) = (256 << 10, 64 << 20);
/// Under `maxmemory`, those who cannot wait may add this fraction of it, or this much at least.
const OVERSHOOT_DIVISOR: usize = 20;
const OVERSHOOT_MIN: usize = 8 << 20;
/// Tries at taking every shard, within some milliseconds.
const LOCK_TRIES: usize = 200;

/// What there was at a cut.
#[derive(Clone, Debug, Default)]
pub struct Cut {
    /// In UNIX milliseconds.
    pub at: u64,
    /// Where the log of effects goes on from.
    pub position: Position,
    /// For each database that had keys: their number, and that of those with a deadline.
    pub sizes: BTreeMap<usize, (usize, usize)>,
    pub libraries: Vec<Arc<[u8]>>,
    /// Only on a cluster node.
    pub holdings: Option<Arc<Holdings>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sweep {
    Advanced,
    /// What is left is in other hands. Ask again after a pause.
    Busy,
    Finished,
}

/// The keyspace as a thread that saves it sees it.
#[derive(Clone, Copy)]
pub struct Sweeper<'a> {
    keyspace: &'a Keyspace,
}

impl Keyspace {
    pub fn sweeper(&self) -> Sweeper<'_> {
        Sweeper { keyspace: self }
    }
}

/// Keeps its place in line from one try to the next, so that slow scripts cannot starve it.
pub struct CutRequest<'a> {
    keyspace: &'a Keyspace,
    last: bool,
    ticket: Ticket,
}

impl CutRequest<'_> {
    /// Takes the cut, unless a slow command keeps a shard. Then try again within a millisecond.
    pub fn try_cut(&mut self) -> Option<Cut> {
        let keyspace = self.keyspace;
        // A script with the token may hold no shard yet, and would write after the cut. It may
        // also have begun before the log did.
        let token = self.last || keyspace.log.is_recording();
        let wanted = Wanted::from(ShardSet::all(keyspace.shard_count())).with_token_if(token);
        let mut guard = keyspace.locks.guard();
        let is_held = (0..LOCK_TRIES).any(|_| {
            guard.take(&wanted, &mut self.ticket) || {
                std::thread::yield_now();
                false
            }
        });
        is_held.then(|| {
            keyspace.locks.leave_line(&mut self.ticket);
            keyspace.sweeper().begin_cut(&mut guard, self.last)
        })
    }
}

impl Drop for CutRequest<'_> {
    fn drop(&mut self) {
        self.keyspace.locks.leave_line(&mut self.ticket);
    }
}

impl<'a> Sweeper<'a> {
    /// Asks for a cut, from a thread that holds no shard. After a `last` one, writes wait for ever.
    /// The cut before must have ended.
    pub fn request_cut(self, last: bool) -> CutRequest<'a> {
        CutRequest { keyspace: self.keyspace, last, ticket: Ticket::default() }
    }

    /// As `request_cut`, with a single try.
    pub fn try_cut(self, last: bool) -> Option<Cut> {
        self.request_cut(last).try_cut()
    }

    fn begin_cut(&self, guard: &mut Guard<Shard>, last: bool) -> Cut {
        let cuts = &self.keyspace.cuts;
        assert!(!cuts.is_open.swap(true, AcqRel), "the cut before has ended");
        cuts.is_sealed.store(last, Relaxed);
        let limit = (self.keyspace.used_memory() / BACKLOG_DIVISOR)
            .clamp(BACKLOG_BOUNDS.0, BACKLOG_BOUNDS.1);
        cuts.backlog_limit.store(limit, Relaxed);
        cuts.ledger.open(match self.keyspace.config().maxmemory {
            0 => usize::MAX,
            maxmemory => limit + (maxmemory / OVERSHOOT_DIVISOR).max(OVERSHOOT_MIN),
        });
        let (at, libraries) = (self.keyspace.clock.now_ms(), self.keyspace.libraries());
        let mut cut = Cut { at, libraries, ..Cut::default() };
        cut.holdings = self.keyspace.ownership().map(|it| it.holdings());
        cut.position = self.keyspace.log.mark();
        for shard in 0..self.keyspace.shard_count() {
            let databases = guard.shard_mut(shard).databases_mut();
            for (number, database) in databases.filter(|(_, database)| database.len() > 0) {
                database.begin_cut(number, &cuts.ledger, &cuts.huge);
                cuts.parts_left.fetch_add(1, AcqRel);
                let (keys, expiring) = cut.sizes.entry(number).or_default();
                (*keys, *expiring) = (*keys + database.len(), *expiring + database.expiring().0);
            }
        }
        cut
    }

    /// Adds a step's worth of the cut's keys to `output`, which is empty.
    pub fn sweep(&self, output: &mut Vec<Saved>) -> Sweep {
        let cuts = &self.keyspace.cuts;
        // Asked first, since a part may add a huge value just before it ends.
        let is_swept = cuts.parts_left.load(Acquire) == 0;
        if let Some(huge) = cuts.huge.take_next() {
            output.push(huge);
            return Sweep::Advanced;
        } else if is_swept {
            return Sweep::Finished;
        }
        let flushed =
            if cuts.is_pressed() { Cuts::take_flushed_copies } else { Cuts::sweep_flushed };
        if flushed(cuts, output) {
            return Sweep::Advanced;
        }
        let first = cuts.next_shard.fetch_add(1, Relaxed);
        let advanced = (first..first + self.keyspace.shard_count()).any(|shard| {
            let (shard, mut guard) =
                (shard % self.keyspace.shard_count(), self.keyspace.locks.guard());
            guard.try_add(shard) && cuts.sweep_shard(guard.shard_mut(shard), output)
        });
        if advanced || cuts.sweep_flushed(output) { Sweep::Advanced } else { Sweep::Busy }
    }

    /// The copies that writers may soon wait for, to a thread that is too busy to sweep.
    pub fn take_backlog(&self) -> Vec<Saved> {
        let mut output = Vec::new();
        if self.keyspace.cuts.is_pressed() {
            self.keyspace.cuts.take_flushed_copies(&mut output);
            for shard in 0..self.keyspace.shard_count() {
                let mut guard = self.keyspace.locks.guard();
                if guard.try_add(shard) {
                    let databases = guard.shard_mut(shard).databases_mut();
                    output.extend(databases.filter_map(|(_, database)| database.take_copies()));
                }
            }
        }
        output
    }

    /// The loans whose trails writers may soon wait for.
    pub(crate) fn pressing_loans(&self) -> Vec<Arc<Loan>> {
        let cuts = &self.keyspace.cuts;
        if cuts.is_pressed() { cuts.huge.loans() } else { Vec::new() }
    }

    /// Has small values count as huge, and the backlog of this cut be full sooner.
    #[cfg(test)]
    pub(crate) fn scale_down(&self, huge_bytes: usize, backlog_limit: usize) {
        self.keyspace.cuts.ledger.copy_in_passing_max.store(huge_bytes, Relaxed);
        self.keyspace.cuts.backlog_limit.store(backlog_limit, Relaxed);
    }

    /// Stops the copying and releases the writers. The sweep must still be finished.
    pub fn abandon(&self) {
        self.keyspace.cuts.ledger.abandon();
    }

    /// If so, what the sweep has handed over is incomplete.
    pub fn is_abandoned(&self) -> bool {
        self.keyspace.cuts.ledger.is_abandoned()
    }

    /// Once the sweep has finished and all that it handed over is dropped.
    pub fn end(&self) {
        assert_eq!(self.keyspace.cuts.parts_left.load(Acquire), 0, "the sweep has finished");
        self.keyspace.cuts.huge.clear();
        self.keyspace.cuts.is_open.store(self.keyspace.cuts.is_sealed.load(Relaxed), Release);
    }

    /// The copies that writes have made for the snapshot and that it has yet to write.
    pub fn backlog_bytes(&self) -> usize {
        self.keyspace.cuts.ledger.backlog()
    }
}

impl Db<'_> {
    /// Takes a cut for a command that holds every shard. The cut before must have ended.
    pub fn cut(&mut self) -> Cut {
        self.keyspace.sweeper().begin_cut(&mut self.guard, false)
    }
}
