//! Lets requests gather for a moment when a worker has caught up with a crowd.
//!
//! A worker that keeps up with a burst serves its requests one by one, and is woken for many of them,
//! which costs it and the sender more than the request does. One that sleeps by the clock finds them
//! together. A nap is no longer than the spell of work that earned it. A few clients, light load and
//! full load earn none.

use std::cell::RefCell;
use std::time::{Duration, Instant};

/// Linux adds its timer slack of 50 µs.
const NAP: Duration = Duration::from_micros(1);
/// Serving this many takes as long as a nap.
const CLIENTS_MIN: u32 = 8;
/// The worker has caught up once so many rounds in a row are short.
const SHORT_ROUNDS_MIN: u32 = 2;
const SHORT_ROUND_MAX: Duration = Duration::from_micros(50);
/// A shorter wait on the sockets found one of them ready.
const REST_MIN: Duration = Duration::from_micros(5);
/// After a longer nap, as a coarse clock or a busy core gives, there is none for a multiple of it.
const NAP_MAX: Duration = Duration::from_micros(250);
const OVERSLEEPING_PENALTY: u32 = 50;

thread_local! {
    static LULL: RefCell<Lull> = RefCell::new(Lull::new(Instant::now()));
}

/// The work since the worker last rested.
#[derive(Default)]
struct Spell {
    number: u32,
    clients: u32,
    short_rounds: u32,
    /// Some replies wait for another thread, and a nap would delay them.
    owes_replies: bool,
}

struct Lull {
    spell: Spell,
    /// When the worker last began or ceased to wait.
    since: Instant,
    no_nap_until: Instant,
}

/// The last spell in which a connection was counted.
#[derive(Default)]
pub struct Attendance(Option<u32>);

impl Lull {
    fn new(now: Instant) -> Self {
        Self { spell: Spell::default(), since: now, no_nap_until: now }
    }

    #[inline]
    fn count(&mut self, attendance: &mut Attendance) {
        if attendance.0.replace(self.spell.number) != Some(self.spell.number) {
            self.spell.clients = self.spell.clients.saturating_add(1);
        }
    }

    /// Says whether to nap.
    fn end_round(&mut self, now: Instant) -> bool {
        let is_short = now - std::mem::replace(&mut self.since, now) < SHORT_ROUND_MAX;
        let Spell { clients, short_rounds, owes_replies, .. } = &mut self.spell;
        *short_rounds = if is_short { short_rounds.saturating_add(1) } else { 0 };
        *clients >= CLIENTS_MIN
            && *short_rounds >= SHORT_ROUNDS_MIN
            && !*owes_replies
            && now >= self.no_nap_until
    }

    fn end_nap(&mut self, now: Instant) {
        if now - self.since > NAP_MAX {
            self.no_nap_until = now + (now - self.since) * OVERSLEEPING_PENALTY;
        }
    }

    fn begin_round(&mut self, now: Instant) {
        if now - std::mem::replace(&mut self.since, now) > REST_MIN {
            self.spell = Spell { number: self.spell.number.wrapping_add(1), ..Spell::default() };
        }
    }
}

#[inline]
pub fn count(attendance: &mut Attendance) {
    LULL.with_borrow_mut(|lull| lull.count(attendance));
}

pub fn forgo_nap() {
    LULL.with_borrow_mut(|lull| lull.spell.owes_replies = true);
}

pub(super) fn before_waiting() {
    LULL.with_borrow_mut(|lull| {
        if lull.end_round(Instant::now()) {
            std::thread::sleep(NAP);
            lull.end_nap(Instant::now());
        }
    });
}

pub(super) fn after_waiting() {
    LULL.with_borrow_mut(|lull| lull.begin_round(Instant::now()));
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The naps in 100 rounds of clients that take turns, each of whom costs 8 µs.
    fn naps(clients: usize, in_a_round: usize, wait_us: u64, nap_us: u64) -> usize {
        let (micros, mut now) = (Duration::from_micros, Instant::now());
        let mut lull = Lull::new(now);
        let mut attendances: Vec<_> = (0..clients).map(|_| Attendance::default()).collect();
        let naps_after = |round: &usize| {
            now += micros(wait_us);
            lull.begin_round(now);
            for turn in round * in_a_round..(round + 1) * in_a_round {
                lull.count(&mut attendances[turn % clients]);
                now += micros(8);
            }
            let naps = lull.end_round(now);
            if naps {
                now += micros(nap_us);
                lull.end_nap(now);
            }
            naps
        };
        (0..100).filter(naps_after).count()
    }

    #[test]
    fn only_a_worker_that_just_keeps_up_with_many_clients_naps() {
        assert_eq!(naps(50, 1, 1, 55), 12);
        assert_eq!(naps(7, 1, 1, 55), 0, "few clients");
        assert_eq!(naps(50, 1, 20, 55), 0, "light load");
        assert_eq!(naps(50, 10, 1, 55), 0, "full load");
    }

    #[test]
    fn a_worker_that_oversleeps_does_without_naps() {
        assert_eq!(naps(50, 1, 1, 1000), 1);
    }
}
