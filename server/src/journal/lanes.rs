//! Runs a batch of the file's commands on several threads.
//!
//! Each shard belongs to one *lane*, so the commands on one key keep their order. A command that has
//! no key, or keys in two lanes, runs alone, after all before it and before all after it.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use ebbcache_engine::dispatch::Engine;

use super::requests::{Batch, Flaw};
use crate::replication::replica::Applier;

/// With more, the one thread that parses would set the pace.
pub const LANES_MAX: usize = 4;
/// Fewer commands in a row do not repay the start of a thread.
const STRETCH_MIN: usize = 512;
/// A script may keep changes from the log, and a writable replica's own are only in its base. So
/// these can come of a sound file, which Redis loads too.
const MISFITS: [&str; 6] =
    ["WRONGTYPE", "ERR no such key", "ERR index out of range", "NOGROUP", "BUSYGROUP", "BUSYKEY"];

pub struct Lanes<'w> {
    /// Also runs whatever is not shared out.
    pub first: Applier<'w>,
    others: Vec<Applier<'w>>,
    has_warned: AtomicBool,
}

impl<'w> Lanes<'w> {
    pub fn new(first: Applier<'w>, others: Vec<Applier<'w>>) -> Self {
        Self { first, others, has_warned: AtomicBool::new(false) }
    }

    pub fn run(&mut self, engine: &Engine, batch: &Batch) -> Result<(), Flaw> {
        let (count, mut done, mut start) = (1 + self.others.len(), 0, 0);
        if count > 1 {
            let lane_of = |at| engine.lane_of(batch.request(at), count);
            let lanes: Vec<_> = (0..batch.ends.len()).map(lane_of).collect();
            for stretch in lanes.split(Option::is_none) {
                let end = start + stretch.len();
                if stretch.len() >= STRETCH_MIN {
                    run_in_order(&mut self.first, batch, done..start, &self.has_warned)?;
                    self.share_out(batch, &lanes, start..end)?;
                    done = end;
                }
                start = end + 1;
            }
        }
        run_in_order(&mut self.first, batch, done..batch.ends.len(), &self.has_warned)
    }

    /// Gives the earliest flaw.
    fn share_out(
        &mut self,
        batch: &Batch,
        lanes: &[Option<usize>],
        stretch: Range<usize>,
    ) -> Result<(), Flaw> {
        let (database, has_warned) = (self.first.database(), &self.has_warned);
        let run_lane = &|lane, applier: &mut Applier| {
            applier.select(database).map_err(|it| Flaw::at(batch.offsets[stretch.start], it))?;
            let own = stretch.clone().filter(|&at| lanes[at] == Some(lane));
            run_in_order(applier, batch, own, has_warned)
        };
        thread::scope(|scope| {
            let start = |(lane, applier)| scope.spawn(move || run_lane(lane, applier));
            let others: Vec<_> = (1..).zip(&mut self.others).map(start).collect();
            let own = run_lane(0, &mut self.first);
            let outcomes = others.into_iter().map(|it| it.join().expect("a panic aborts"));
            outcomes
                .chain([own])
                .filter_map(Result::err)
                .min_by_key(|it| it.offset)
                .map_or(Ok(()), Err)
        })
    }
}

fn run_in_order(
    applier: &mut Applier,
    batch: &Batch,
    mut chosen: impl Iterator<Item = usize> + Clone,
    has_warned: &AtomicBool,
) -> Result<(), Flaw> {
    let (mut words, mut ends) = (Vec::new(), Vec::new());
    loop {
        words.clear();
        ends.clear();
        for at in chosen.clone().take(STRETCH_MIN) {
            words.extend_from_slice(batch.request(at));
            ends.push(words.len());
        }
        let Some(last) = ends.len().checked_sub(1) else { return Ok(()) };
        let Err((index, error)) = applier.replay(&words, &mut ends) else {
            chosen.nth(last);
            continue;
        };
        let at = chosen.nth(index).expect("it has been run");
        let (offset, name) = (batch.offsets[at], batch.request(at)[0]);
        let name = name[..name.len().min(40)].escape_ascii();
        // An unknown command's error quotes its arguments, which are users' data.
        let error = error.split(", with args").next().unwrap_or_default();
        if !MISFITS.iter().any(|misfit| error.starts_with(misfit)) {
            return Err(Flaw::at(offset, format!("{name} failed: {error}")));
        }
        if !has_warned.swap(true, Relaxed) {
            tracing::warn!("passed over {name} at offset {offset}, and any like it: {error}");
        }
    }
}
