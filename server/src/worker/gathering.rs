//! Decides when to *gather* the busy clients on few workers.
//!
//! A worker that sleeps between requests pays for each wake-up, and so does whoever wakes it. Many
//! small requests are therefore cheaper on as few workers as have time for them. Few clients, or
//! rare requests, would save nothing that way and only get in each other's way, so they stay apart.

/// A worker that is awake for this share of the time is full.
pub const FULL: f64 = 0.85;
/// Clients are gathered on workers that they would keep awake for less than this share.
const ROOMY: f64 = 0.7;
/// It takes this many busy clients, and turns a second, for each such worker. Half keep it going.
const CLIENTS_MIN: f64 = 16.0;
const TURNS_MIN: f64 = 20_000.0;
/// Once clients have been spread, they stay so for this many periods.
const SPREAD_PERIODS: u32 = 20;

/// What all the workers met in one period.
#[derive(Clone, Copy, Default)]
pub struct Demand {
    /// The sum of the shares of it for which they were awake.
    pub load: f64,
    pub is_any_full: bool,
    pub clients: f64,
    pub turns_per_second: f64,
}

#[derive(Default)]
pub struct Gathering {
    workers: Option<usize>,
    spread_periods: u32,
}

impl Gathering {
    /// After a period: the number of workers to gather on, if any. It may be more than there are.
    pub fn follow(&mut self, demand: Demand) -> Option<usize> {
        let needed = (demand.load / ROOMY) as usize + 1;
        let workers = needed.min(self.workers.unwrap_or(needed));
        let crowds = (demand.clients / CLIENTS_MIN).min(demand.turns_per_second / TURNS_MIN);
        let crowding = crowds / workers as f64;
        if demand.is_any_full || (self.workers.is_some() && crowding < 0.5) {
            *self = Self { workers: None, spread_periods: SPREAD_PERIODS };
        } else if self.spread_periods > 0 {
            self.spread_periods -= 1;
        } else if self.workers.is_some() || crowding >= 1.0 {
            self.workers = Some(workers);
        }
        self.workers
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CROWD: Demand =
        Demand { load: 0.6, is_any_full: false, clients: 50.0, turns_per_second: 60_000.0 };

    #[test]
    fn only_many_clients_with_many_small_requests_are_gathered() {
        for (demand, workers) in [
            (CROWD, Some(1)),
            (Demand { load: 1.2, ..CROWD }, Some(2)),
            (Demand { load: 2.5, ..CROWD }, None),
            (Demand { clients: 4.0, ..CROWD }, None),
            (Demand { turns_per_second: 5000.0, ..CROWD }, None),
            (Demand { is_any_full: true, ..CROWD }, None),
            (Demand::default(), None),
        ] {
            assert_eq!(Gathering::default().follow(demand), workers);
        }
    }

    #[test]
    fn demand_that_wavers_around_a_threshold_moves_nobody() {
        let mut gathering = Gathering::default();
        for demand in [CROWD, Demand { load: 0.8, ..CROWD }, Demand { clients: 10.0, ..CROWD }] {
            assert_eq!(gathering.follow(demand), Some(1));
        }
    }

    #[test]
    fn a_full_worker_or_a_lull_spreads_them_at_once_and_for_a_while() {
        for cause in [Demand { is_any_full: true, ..CROWD }, Demand::default()] {
            let mut gathering = Gathering::default();
            assert_eq!([CROWD, cause].map(|demand| gathering.follow(demand)), [Some(1), None]);
            assert!((0..SPREAD_PERIODS).all(|_| gathering.follow(CROWD).is_none()));
            assert_eq!(gathering.follow(CROWD), Some(1));
        }
    }
}
