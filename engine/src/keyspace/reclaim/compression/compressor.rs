//! Runs compression for each of those who ask: housekeeping, a write with no room, a load, and stress.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::job::Jobs;
use super::kit::Kit;
use super::limits::{
    HEADROOM_DIVISOR, IDLE_MS, LEAST_PLAIN_SHARE_DIVISOR, PLAIN_SHARE_DIVISOR, WRITE_PATIENCE_MS,
};
use super::pace::Activity;
use super::search::Search;
use crate::clock::Clock;
use crate::config::Compression;
use crate::keyspace::Db;
use crate::keyspace::reclaim::compaction::Compactor;
use crate::stats::Count;

/// Housekeeping rests until about this fraction of the limit has been written.
const BACKLOG_DIVISOR: usize = 128;
/// A writer frees this fraction of the limit beyond its need, so that the next ones need not.
const SURPLUS_DIVISOR: usize = 1024;
const WRITER_SLICE_NANOS: u64 = 500_000;
/// While cold values are wanted, one search in so many is a step of the round.
const SEARCHES_PER_ROUND_STEP: usize = 4;
/// So few plain bytes are not worth a round, however idle.
const IDLE_BYTES_MIN: usize = 1 << 20;
/// Steps after each batch of commands under stress: enough for a small keyspace to be done whole.
const STRESS_STEPS: usize = 256;

/// Which values are wanted, besides those that a round picks.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Wanted {
    None,
    Cold,
    All,
}

/// Why a spell of work has ended.
#[derive(Clone, Copy, PartialEq, Eq)]
enum End {
    /// The caller had enough.
    Stopped,
    /// For a dictionary, or for another thread.
    Waiting,
    Done,
}

/// What compression can do for a write that nothing else makes room for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Relief {
    Given,
    /// Ask again after a pause.
    NotYet,
    None,
}

/// What the shards hold, judged by those that were not busy.
#[derive(Default)]
struct Stock {
    keys: usize,
    untried_bytes: usize,
    any_compressed: bool,
    is_exact: bool,
}

/// Compresses values in shards that are not held.
pub struct Compressor<'d, 'a> {
    pub(in crate::keyspace) db: &'d mut Db<'a>,
}

impl Compressor<'_, '_> {
    fn memory(&self) -> usize {
        match self.db.limit() {
            usize::MAX => self.db.keyspace.used_memory(),
            limit => limit,
        }
    }

    fn is_on(&self) -> bool {
        self.db.keyspace.workshop.is_on(self.db.config(), self.memory())
    }

    fn take_stock(&mut self) -> Stock {
        let (shards, mut stock) = (self.db.keyspace.shard_count(), Stock::default());
        let count = |db: &mut Db, shard, stock: &mut Stock| {
            let summary = db.guard.shard_mut(shard).databases.summary();
            stock.keys += summary.keys;
            stock.untried_bytes += summary.untried_bytes;
            stock.any_compressed |= summary.any_compressed;
        };
        let visit = |shard| self.db.visit(shard, |db| count(db, shard, &mut stock));
        let seen = (0..shards).filter_map(visit).count();
        let untried_bytes = stock.untried_bytes * shards / seen.max(1);
        Stock { untried_bytes, is_exact: seen == shards, ..stock }
    }

    /// Works until `has_enough`, which is asked after each step. Also gives the bytes saved.
    fn work(
        &mut self,
        wanted: Wanted,
        mut stock: Stock,
        mut has_enough: impl FnMut(&mut Db) -> bool,
    ) -> (End, usize) {
        let keyspace = self.db.keyspace;
        let Some((mut kit, generation)) = keyspace.workshop.lend_kit(self.memory()) else {
            return (End::Waiting, 0);
        };
        let (started, mut saved) = (self.db.stopwatch.read(), 0);
        self.tend_training(false);
        let end = loop {
            match (Jobs { db: self.db, kit: &mut kit }).step() {
                Some(gain) => {
                    stock.untried_bytes = stock.untried_bytes.saturating_sub(gain.tried);
                    saved += gain.saved;
                }
                None if self.search(&mut kit, wanted, &stock) => {}
                // Cold values keep coming, and will bring enough samples.
                None if self.tend_training(wanted != Wanted::Cold) => break End::Waiting,
                None if self.search(&mut kit, wanted, &stock) => {}
                None => {
                    kit.looked_in_vain = 0;
                    break End::Done;
                }
            }
            if has_enough(self.db) {
                break End::Stopped;
            }
        };
        keyspace.workshop.return_kit(kit, generation, &keyspace.budget);
        let nanos = self.db.stopwatch.read() - started;
        self.db.stats().count(Count::CompressionNanos, nanos);
        (end, saved)
    }

    /// Says whether a training is under way. Under a test's clock none takes any time.
    fn tend_training(&self, hurries: bool) -> bool {
        let keyspace = self.db.keyspace;
        keyspace.workshop.tend_training(hurries, matches!(keyspace.clock, Clock::Manual(_)))
    }

    /// False if there is nothing to search for.
    fn search(&mut self, kit: &mut Kit, wanted: Wanted, stock: &Stock) -> bool {
        let plain_bytes_kept = match wanted {
            Wanted::None => usize::MAX,
            Wanted::Cold => self.db.limit() / PLAIN_SHARE_DIVISOR,
            Wanted::All => self.db.limit() / LEAST_PLAIN_SHARE_DIVISOR,
        };
        // Twice through all keys finds any value that is not sheltered.
        let wants_more = stock.untried_bytes > plain_bytes_kept
            && kit.looked_in_vain < 2 * (stock.keys + self.db.keyspace.shard_count());
        kit.searches += 1;
        let is_turn_of_round = !wants_more || kit.searches.is_multiple_of(SEARCHES_PER_ROUND_STEP);
        let mut search = Search { db: self.db, kit };
        if is_turn_of_round && search.in_round() {
            return true;
        }
        if wants_more {
            search.for_cold(wanted == Wanted::All);
        }
        wants_more
    }

    /// Does one slice of housekeeping, and returns how long to pause before the next.
    pub fn run_slice(&mut self) -> Duration {
        let (keyspace, db) = (self.db.keyspace, &mut *self.db);
        let now = db.stopwatch.micros_at(db.stopwatch.last()) * 1000;
        let activity = || Activity::new(now, keyspace.clock.thread_cpu_nanos(), &db.local.stats);
        db.local.pace.advance(now, activity);
        let (pause, is_gaining) = self.work_in_spare_time();
        let stalled_under = if is_gaining { 0 } else { self.db.config().maxmemory };
        keyspace.workshop.stalled_under.store(stalled_under, Relaxed);
        pause
    }

    /// Also says whether memory is about to fall by it.
    fn work_in_spare_time(&mut self) -> (Duration, bool) {
        let (workshop, limit) = (&self.db.keyspace.workshop, self.db.limit());
        let is_resuming = self.db.local.pace.is_resuming();
        let slice_nanos = match self.db.local.pace.next_slice() {
            Ok(nanos) => nanos,
            Err(pause) => return (pause, !self.db.local.pace.is_held_back()),
        };
        if !is_resuming {
            self.tidy();
        }
        let (used, threshold) = (self.db.keyspace.used_memory(), limit - limit / HEADROOM_DIVISOR);
        let is_pressed = used > threshold;
        let is_in_round = workshop.round.load(Relaxed) != workshop.ended_round.load(Relaxed);
        let is_on = self.is_on();
        if !(is_on && (is_pressed || is_in_round || is_resuming)) {
            let distance = threshold.saturating_sub(used) + limit / BACKLOG_DIVISOR;
            self.db.local.pace.note_growth(used, if is_on { distance } else { usize::MAX });
            return (self.db.local.pace.rest(), false);
        }
        let stock = self.take_stock();
        let pace = &mut self.db.local.pace;
        pace.bytes_per_key = self.db.keyspace.used_memory() / stock.keys.max(1);
        if is_pressed && !is_resuming {
            let backlog = stock.untried_bytes.saturating_sub(limit / PLAIN_SHARE_DIVISOR);
            pace.note_backlog(backlog, limit / BACKLOG_DIVISOR);
        }
        let wanted = if is_pressed { Wanted::Cold } else { Wanted::None };
        let (end, saved) = self.work(wanted, stock, |db| db.stopwatch.read() >= slice_nanos);
        let pace = &mut self.db.local.pace;
        pace.note_slice(slice_nanos, self.db.stopwatch.last(), saved, end == End::Stopped);
        match end {
            End::Stopped => (Duration::ZERO, !pace.is_held_back()),
            End::Waiting | End::Done => (pace.rest(), false),
        }
    }

    /// Calls a round for idle values when one is due, and frees what is no longer needed.
    fn tidy(&mut self) {
        let (keyspace, now) = (self.db.keyspace, self.db.now);
        let workshop = &keyspace.workshop;
        self.tend_training(false);
        workshop.spent_at_bytes.store(0, Relaxed);
        let is_idle = workshop.tidy(now, &keyspace.budget);
        if now.abs_diff(workshop.idle_round_at.load(Relaxed)) < IDLE_MS / 4 {
            return;
        }
        workshop.idle_round_at.store(now, Relaxed);
        let stock = self.take_stock();
        if is_idle && stock.is_exact && !stock.any_compressed {
            workshop.forget(&keyspace.budget);
        }
        if stock.untried_bytes >= IDLE_BYTES_MIN {
            workshop.call_round(false);
        }
    }

    /// Compresses hot values too, for a slice or until `need` more bytes fit.
    fn make_room(&mut self, need: usize) -> Relief {
        let (keyspace, limit) = (self.db.keyspace, self.db.limit());
        let fits = |spare: usize| keyspace.used_memory().saturating_add(need + spare) <= limit;
        let spent_at_bytes = &keyspace.workshop.spent_at_bytes;
        if !self.is_on() || spent_at_bytes.load(Relaxed) == keyspace.used_memory() {
            return Relief::None;
        }
        let (stock, until) = (self.take_stock(), self.db.stopwatch.read() + WRITER_SLICE_NANOS);
        let is_exact = stock.is_exact;
        let has_enough =
            |db: &mut Db| fits(limit / SURPLUS_DIVISOR) || db.stopwatch.read() >= until;
        let (end, saved) = self.work(Wanted::All, stock, has_enough);
        match end {
            _ if fits(0) => Relief::Given,
            // A review may have given values another chance since the stock was taken.
            End::Done if saved == 0 && is_exact && !self.has_untried_values() => {
                spent_at_bytes.store(keyspace.used_memory(), Relaxed);
                Relief::None
            }
            _ => Relief::NotYet,
        }
    }

    fn has_untried_values(&mut self) -> bool {
        self.take_stock().untried_bytes > self.db.limit() / LEAST_PLAIN_SHARE_DIVISOR
    }

    /// For a write that would be refused otherwise. `waiting_since` belongs to that write.
    pub fn relieve_writer(&mut self, need: usize, waiting_since: &mut Option<u64>) -> Relief {
        let now = self.db.stopwatch.now_ms();
        let waited_ms = now.abs_diff(*waiting_since.get_or_insert(now));
        match self.make_room(need) {
            Relief::NotYet if waited_ms >= WRITE_PATIENCE_MS => Relief::None,
            relief => relief,
        }
    }

    /// For a thread that may wait: compresses until `need` more bytes fit, or nothing is left.
    /// If it `may_squeeze`, all values are then compressed again, slowly, for as long as need be:
    /// the dictionaries that they fitted with before may have suited them better.
    pub fn compress_to_fit(&mut self, need: usize, may_squeeze: bool) {
        let workshop = &self.db.keyspace.workshop;
        while self.db.keyspace.used_memory().saturating_add(need) > self.db.limit() {
            match self.make_room(need) {
                Relief::Given | Relief::NotYet => std::thread::yield_now(),
                Relief::None if may_squeeze && !workshop.is_squeezing.swap(true, Relaxed) => {
                    workshop.call_round(false);
                    workshop.spent_at_bytes.store(0, Relaxed);
                }
                Relief::None => break,
            }
        }
        // What compression frees lies in holes, and a load is too fast for housekeeping.
        while !self.db.has_room(need) && (Compactor { db: self.db }).compact_somewhere().is_some() {
        }
    }

    pub fn begin_load(&mut self) {
        self.db.keyspace.workshop.is_loading.store(true, Relaxed);
    }

    pub fn end_load(&mut self) {
        self.db.keyspace.workshop.end_load(&self.db.keyspace.budget);
    }

    /// Follows each batch of commands.
    #[inline(always)]
    pub fn after_batch(&mut self) {
        if self.db.config().compression == Compression::Stress {
            self.stress();
        }
    }

    #[cold]
    fn stress(&mut self) {
        self.db.keyspace.workshop.call_round(false);
        let mut steps = 0..STRESS_STEPS;
        self.work(Wanted::None, Stock::default(), |_| steps.next().is_none());
    }
}
