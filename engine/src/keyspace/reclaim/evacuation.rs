//! Keeps the pool's slack within its tolerance, so that resident memory follows `maxmemory`.
//!
//! A *pass* has the pool choose its sparsest pages, and then walks every shard to move the blocks
//! that lie there. One worker at a time takes it a step further. Near the limit, writers do so in
//! proportion to what they write, and wait for it only if the slack has grown all the same.
//! Housekeeping ends the passes that they leave, and starts one when much has been freed.
//!
//! No key is evicted for slack, so this works alike under every policy.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::budget::Pressure;
use crate::keyspace::Db;
use crate::memory::{Mover, Survey, gap_bytes, slack_bytes};

/// About 0.1 ms; see `Mover` for the unit.
const STEP_WORK: usize = 128 << 10;
/// At this pace a pass ends before 1% of the limit has been written.
const WORK_PER_BYTE_WRITTEN: usize = 32;
/// How long a writer works before its worker serves the other clients.
const SLICE_NANOS: u64 = 500_000;
/// A pass moves this fraction of the limit, or up to the second of the data if there is room.
const MOVED_DIVISOR: usize = 100;
const MOVED_AT_EASE_DIVISOR: usize = 16;
/// Below the limit, gaps are closed once they pass both this size and this fraction of the data.
const GAPS_TOLERATED_MIN: usize = 2 << 20;
const GAPS_TOLERATED_DIVISOR: usize = 8;
/// Shards that stay busy for longer, as under a slow script, are left to the next pass.
const PATIENCE: Duration = Duration::from_millis(20);
const PAUSE_BETWEEN_LOOKS: Duration = Duration::from_millis(50);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(2);

enum Stage {
    Idle,
    Surveying(Survey),
    Moving { mover: Mover, shard: usize, busy_since: Option<Instant> },
}

struct Pass {
    stage: Stage,
    resident_at_start: usize,
    /// When housekeeping may next start one.
    next_look: Instant,
}

pub struct Passes(Mutex<Pass>);

impl Default for Passes {
    fn default() -> Self {
        Self(Mutex::new(Pass {
            stage: Stage::Idle,
            resident_at_start: 0,
            next_look: Instant::now(),
        }))
    }
}

/// Gives back the memory in the pool's gaps.
pub struct Evacuator<'d, 'a> {
    pub(in crate::keyspace) db: &'d mut Db<'a>,
}

impl Evacuator<'_, '_> {
    fn pressure(&self, need: usize) -> Pressure {
        self.db.keyspace.budget.pressure(self.db.limit(), need)
    }

    /// Does the share of a write of `need` bytes. False if the write must wait for more.
    #[inline]
    pub fn make_way(&mut self, need: usize) -> bool {
        if self.pressure(need) == Pressure::None {
            return true;
        }
        if let Some(mut pass) = self.db.keyspace.passes.0.try_lock() {
            let started = self.db.stopwatch.read();
            let mut owed = need.saturating_mul(WORK_PER_BYTE_WRITTEN);
            loop {
                let work = match self.pressure(need) {
                    Pressure::Some if owed > 0 => owed.min(STEP_WORK),
                    Pressure::Full => STEP_WORK,
                    _ => break,
                };
                owed = owed.saturating_sub(work);
                if !self.step(&mut pass, work) || self.db.stopwatch.read() - started > SLICE_NANOS {
                    break;
                }
            }
        }
        self.pressure(need) != Pressure::Full
    }

    /// A step of housekeeping. Says whether there was any.
    pub fn tend(&mut self) -> bool {
        let Some(mut pass) = self.db.keyspace.passes.0.try_lock() else { return false };
        if matches!(pass.stage, Stage::Idle) && !self.is_due(&mut pass) {
            return false;
        }
        self.step(&mut pass, STEP_WORK)
    }

    fn is_due(&self, pass: &mut Pass) -> bool {
        let (budget, now) = (&self.db.keyspace.budget, Instant::now());
        if now < pass.next_look {
            return false;
        }
        budget.excuse(0);
        let tolerated =
            (budget.footprint().committed / GAPS_TOLERATED_DIVISOR).max(GAPS_TOLERATED_MIN);
        let is_due = self.pressure(0) != Pressure::None
            || (slack_bytes() > tolerated && gap_bytes() > tolerated);
        pass.next_look = now + if is_due { Duration::ZERO } else { PAUSE_BETWEEN_LOOKS };
        is_due
    }

    /// False if a shard was busy.
    fn step(&mut self, pass: &mut Pass, work: usize) -> bool {
        let keyspace = self.db.keyspace;
        match &mut pass.stage {
            Stage::Idle => {
                let (resident, limit) = (keyspace.budget.resident(), self.db.limit());
                let at_ease =
                    (limit.saturating_sub(resident) / 2).min(resident / MOVED_AT_EASE_DIVISOR);
                let to_move = at_ease.max(resident.min(limit) / MOVED_DIVISOR);
                (pass.stage, pass.resident_at_start) =
                    (Stage::Surveying(Survey::new(to_move)), resident);
            }
            Stage::Surveying(survey) => {
                if let Some(evacuation) = survey.step() {
                    let mover = Mover::new(evacuation);
                    pass.stage = Stage::Moving { mover, shard: 0, busy_since: None };
                }
            }
            Stage::Moving { shard, .. } if *shard == keyspace.shard_count() => self.finish(pass),
            Stage::Moving { mover, shard, busy_since } => {
                match self
                    .db
                    .visit_to_reclaim(*shard, |db| mover.step(db.guard.shard_mut(*shard), work))
                {
                    Some(is_done) => (*shard, *busy_since) = (*shard + usize::from(is_done), None),
                    None if busy_since.get_or_insert_with(Instant::now).elapsed() < PATIENCE => {
                        return false;
                    }
                    None => {
                        mover.rewind();
                        *shard += 1;
                    }
                }
            }
        }
        true
    }

    /// What a snapshot or a reply is reading cannot move, so a pass may free nothing. Writers then
    /// go on until memory has grown a little, and try again.
    fn finish(&self, pass: &mut Pass) {
        pass.stage = Stage::Idle;
        let budget = &self.db.keyspace.budget;
        let resident = budget.resident();
        if resident < pass.resident_at_start {
            return budget.excuse(0);
        }
        budget.excuse(resident + resident / 1024);
        pass.next_look = Instant::now() + PAUSE_AFTER_FAILURE;
    }
}
