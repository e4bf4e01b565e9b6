//! All the workers: what each has to do, and so where a busy connection belongs.
//!
//! That is its *home*, the worker that it was first given to, unless clients are being gathered.
//! Nobody is sent anywhere: a connection asks for its place now and then, and moves by itself.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::time::{Duration, Instant};

use crossbeam::utils::CachePadded;
use tokio::runtime::Handle;

use super::gathering::{Demand, FULL, Gathering};
use super::timesheet::Timesheet;

/// Demand is measured over this long.
const PERIOD: Duration = Duration::from_millis(50);
/// A connection asks for its place once in this many turns, so a brief or idle one never moves.
const REVIEW_TURNS: u32 = 16;

#[derive(Default)]
pub struct Member {
    pub(super) runtime: OnceLock<Handle>,
    pub(super) timesheet: Timesheet,
    /// The connections that have asked for their place in this period, and their turns.
    clients: AtomicU32,
    turns: AtomicU32,
}

/// What a connection keeps to find its place.
pub struct Seat {
    id: usize,
    home: usize,
    runs_scripts: bool,
    turns: u32,
    /// In which it last asked.
    period: u32,
}

impl Seat {
    pub fn new(id: u64, home: usize) -> Self {
        Self { id: id as usize, home, runs_scripts: false, turns: 0, period: 0 }
    }
}

pub struct Crew {
    members: Box<[CachePadded<Member>]>,
    /// Apart from the members, since all read these and none writes them.
    are_full: Box<[AtomicBool]>,
    /// How many workers, from the first on, serve the busy connections.
    active: AtomicUsize,
    period: AtomicU32,
}

impl Crew {
    pub fn new(workers: usize) -> Self {
        Self {
            members: (0..workers).map(|_| CachePadded::default()).collect(),
            are_full: (0..workers).map(|_| AtomicBool::new(false)).collect(),
            active: workers.into(),
            period: 1.into(),
        }
    }

    pub fn member(&self, worker: usize) -> &Member {
        &self.members[worker]
    }

    /// Has a worker call `job` inside its runtime.
    pub fn hand_to(&self, worker: usize, job: impl FnOnce() + Send + 'static) {
        self.members[worker].runtime.wait().spawn(async { job() });
    }

    /// Before a connection's turn on `worker`: another that it should move to.
    #[inline]
    pub fn place_for_turn(&self, seat: &mut Seat, worker: usize) -> Option<usize> {
        seat.turns = (seat.turns + 1) % REVIEW_TURNS;
        if seat.turns > 0 {
            return None;
        }
        if !seat.runs_scripts {
            let (member, period) = (&self.members[worker], self.period.load(Relaxed));
            let is_new = std::mem::replace(&mut seat.period, period) != period;
            member.clients.fetch_add(is_new.into(), Relaxed);
            member.turns.fetch_add(REVIEW_TURNS, Relaxed);
        }
        self.better_place(seat, worker)
    }

    /// The same before a script, which may hold its worker for seconds. So from now on this
    /// connection keeps away from the gathered ones.
    pub fn place_for_script(&self, seat: &mut Seat, worker: usize) -> Option<usize> {
        seat.runs_scripts = true;
        self.better_place(seat, worker)
    }

    fn better_place(&self, seat: &Seat, worker: usize) -> Option<usize> {
        let active = self.active.load(Relaxed);
        let place = match self.members.len() - active {
            0 => seat.home,
            spare if seat.runs_scripts => active + seat.id % spare,
            _ => seat.id % active,
        };
        (place != worker && !self.are_full[place].load(Relaxed)).then_some(place)
    }

    /// Runs for ever. `fixed` gives `active-threads`, if that is set.
    pub async fn follow_demand(&self, fixed: impl Fn() -> Option<usize>) {
        let (mut gathering, all) = (Gathering::default(), self.members.len());
        let (mut since, mut were_awake) = (Instant::now(), vec![Duration::ZERO; all]);
        loop {
            tokio::time::sleep(PERIOD).await;
            self.period.fetch_add(1, Relaxed);
            let period = std::mem::replace(&mut since, Instant::now()).elapsed();
            let (mut demand, fixed) = (Demand::default(), fixed());
            for (worker, member) in self.members.iter().enumerate() {
                let awake = member.timesheet.awake();
                let spent = awake.saturating_sub(std::mem::replace(&mut were_awake[worker], awake));
                let load = spent.div_duration_f64(period);
                let rate = f64::from(member.turns.swap(0, Relaxed)) / period.as_secs_f64();
                let clients = f64::from(member.clients.swap(0, Relaxed));
                let is_full = fixed.is_none() && load >= FULL;
                self.are_full[worker].store(is_full, Relaxed);
                demand.is_any_full |= is_full;
                demand.load += load;
                demand.clients += clients;
                demand.turns_per_second += rate;
            }
            let active = fixed.or_else(|| gathering.follow(demand));
            self.active.store(active.unwrap_or(all).min(all), Relaxed);
        }
    }
}
