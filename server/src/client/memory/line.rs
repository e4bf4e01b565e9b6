//! Who may take memory now, and who waits for it.
//!
//! Clients that each hold part of a request and wait for the rest would deadlock. So together they
//! may fill only a quarter of the room, and one of them, the *lead*, may use all of it until its
//! request has run. The lead then passes to the client that has waited longest. While the lead waits,
//! nobody else is given a buffer, so it cannot starve.
//!
//! Invariant: while anyone waits, there is a lead.

use std::collections::VecDeque;
use std::task::Waker;

use ebbcache_engine::dispatch::Grant;

const SHARED_DIVISOR: usize = 4;
/// The buffers of 64 waiters.
const FULL_BYTES_MIN: usize = 2 << 20;
/// A waiter is refused once it has been found this often in a row not to fit even on its own.
const HOPELESS_CHECKS_MAX: u8 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// For part of a request, after which the client may come back for more.
    Input,
    /// For a buffer that the client needs nothing more to be done with.
    Buffer,
    /// For a running command, which only the process's total bounds.
    Work,
}

impl Purpose {
    /// What a request may need at the same time.
    pub(super) fn other(self) -> Self {
        if self == Self::Work { Self::Buffer } else { Self::Work }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ask {
    pub purpose: Purpose,
    pub bytes: usize,
}

/// How things stand.
#[derive(Clone, Copy)]
pub struct Space {
    /// What all clients hold.
    pub held: usize,
    /// The most that they may hold.
    pub room: usize,
    /// What the process can survive beyond all that.
    pub headroom: usize,
}

impl Space {
    /// The bytes that must be freed before `ask` fits, with what the asker needs beside it.
    pub fn shortfall(self, asker: Asker, ask: Ask) -> usize {
        let of_room = |buffer: usize| self.held.saturating_add(buffer).saturating_sub(self.room);
        let of_headroom = ask.bytes.saturating_add(asker.beside).saturating_sub(self.headroom);
        match (ask.purpose, asker.beside) {
            (Purpose::Work, 0) => of_headroom,
            (Purpose::Work, buffer) => of_headroom.max(of_room(buffer)),
            (_, 0) => of_room(ask.bytes),
            _ => of_headroom.max(of_room(ask.bytes)),
        }
    }
}

/// A client, and what it holds beside what it asks for.
#[derive(Clone, Copy)]
pub struct Asker {
    pub id: u64,
    pub held: usize,
    /// What the same request needs of the other kind: a buffer beside work, or work beside a buffer.
    /// Were it to wait for each by itself, it could give up one for the other for ever.
    pub beside: usize,
}

struct Waiter {
    asker: Asker,
    ask: Ask,
    task: Waker,
    /// Tells this wait from the client's others.
    ticket: u64,
    hopeless_checks: u8,
}

/// The waiter that is served next.
#[derive(Clone, Copy)]
pub struct First {
    pub asker: Asker,
    pub ask: Ask,
    pub ticket: u64,
}

#[derive(Default)]
pub struct Line {
    waiters: VecDeque<Waiter>,
    lead: Option<Asker>,
    tickets: u64,
}

impl Line {
    pub fn len(&self) -> usize {
        self.waiters.len()
    }

    /// Whether those who wait behind the lead hold so much that one more would leave it no room.
    pub fn is_full(&self, newcomer: Asker, room: usize) -> bool {
        let behind = self.waiters.iter().filter(|waiter| !self.leads(waiter.asker.id));
        behind.map(|waiter| waiter.asker.held).sum::<usize>() > (room / 2).max(FULL_BYTES_MIN)
            && !self.leads(newcomer.id)
            && self.position(newcomer.id).is_none()
    }

    fn position(&self, id: u64) -> Option<usize> {
        self.waiters.iter().position(|waiter| waiter.asker.id == id)
    }

    fn leads(&self, id: u64) -> bool {
        self.lead.is_some_and(|lead| lead.id == id)
    }

    pub fn ids(&self) -> Vec<u64> {
        self.waiters.iter().map(|waiter| waiter.asker.id).collect()
    }

    fn is_lead_waiting(&self) -> bool {
        self.lead.is_some_and(|lead| self.position(lead.id).is_some())
    }

    pub fn first(&self) -> Option<First> {
        let at = self.lead.and_then(|lead| self.position(lead.id)).unwrap_or(0);
        self.waiters.get(at).map(|it| First { asker: it.asker, ask: it.ask, ticket: it.ticket })
    }

    fn admits(&self, asker: Asker, ask: Ask, space: Space, is_lead_waiting: bool) -> bool {
        let shared = space.held.saturating_sub(self.lead.map_or(0, |lead| lead.held));
        space.shortfall(asker, ask) == 0
            && match ask.purpose {
                _ if self.leads(asker.id) => true,
                Purpose::Input => {
                    !is_lead_waiting && shared + ask.bytes <= space.room / SHARED_DIVISOR
                }
                Purpose::Buffer => !is_lead_waiting,
                Purpose::Work => true,
            }
    }

    /// After `Later`, `task` is woken when it is worth asking again. One that has none cannot wait,
    /// and takes whatever is free.
    pub fn ask(&mut self, asker: Asker, ask: Ask, space: Space, task: Option<&Waker>) -> Grant {
        let Some(task) = task else {
            return if space.shortfall(asker, ask) == 0 { Grant::Given } else { Grant::Never };
        };
        let mut is_given = self.admits(asker, ask, space, self.is_lead_waiting());
        if self.leads(asker.id) || (!is_given && self.lead.is_none()) {
            is_given = space.shortfall(asker, ask) == 0;
            let taken = if is_given && ask.purpose != Purpose::Work { ask.bytes } else { 0 };
            self.lead = Some(Asker { held: asker.held + taken, ..asker });
        }
        let waiter = self.position(asker.id).map(|at| &mut self.waiters[at]);
        match waiter {
            _ if is_given => {}
            Some(waiter) if waiter.hopeless_checks >= HOPELESS_CHECKS_MAX => {}
            Some(waiter) => {
                (waiter.asker, waiter.ask) = (asker, ask);
                return Grant::Later;
            }
            None => {
                self.tickets += 1;
                let (task, ticket) = (task.clone(), self.tickets);
                self.waiters.push_back(Waiter { asker, ask, task, ticket, hopeless_checks: 0 });
                return Grant::Later;
            }
        }
        self.withdraw(asker.id);
        if is_given { Grant::Given } else { Grant::Never }
    }

    pub fn withdraw(&mut self, id: u64) {
        self.position(id).and_then(|at| self.waiters.remove(at));
    }

    /// For a client that neither waits nor holds part of a request.
    pub fn resign(&mut self, id: u64) {
        if self.leads(id) {
            self.lead = self.waiters.front().map(|waiter| waiter.asker);
        }
    }

    pub fn lead(&self) -> Option<u64> {
        self.lead.map(|lead| lead.id)
    }

    /// Takes the lead from a client that does nothing with it.
    pub fn promote(&mut self, asker: Asker) {
        self.lead = Some(asker);
    }

    /// Wakes as many waiters as would be given their memory.
    pub fn wake(&self, mut space: Space) {
        let is_lead_waiting = self.is_lead_waiting();
        for Waiter { asker, ask, task, .. } in &self.waiters {
            if self.admits(*asker, *ask, space, is_lead_waiting) {
                task.wake_by_ref();
                space.headroom = space.headroom.saturating_sub(ask.bytes + asker.beside);
                space.held += if ask.purpose == Purpose::Work { 0 } else { ask.bytes };
            }
        }
    }

    /// Called at intervals, since the room moves with scripts, eviction and freeing.
    pub fn check_for_hopeless(&mut self, space: Space) {
        for waiter in &mut self.waiters {
            let others = space.held.saturating_sub(waiter.asker.held);
            let is_hopeless = space.shortfall(waiter.asker, waiter.ask) > others;
            waiter.hopeless_checks =
                if is_hopeless { waiter.hopeless_checks.saturating_add(1) } else { 0 };
            if waiter.hopeless_checks >= HOPELESS_CHECKS_MAX {
                waiter.task.wake_by_ref();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    const ROOM: usize = 1000;

    fn ask(
        line: &mut Line,
        held: &mut [usize],
        id: usize,
        purpose: Purpose,
        bytes: usize,
    ) -> Grant {
        let space = Space { held: held.iter().sum(), room: ROOM, headroom: 0 };
        let asker = Asker { id: id as u64, held: held[id], beside: 0 };
        let grant = line.ask(asker, Ask { purpose, bytes }, space, Some(Waker::noop()));
        held[id] += if grant == Grant::Given { bytes } else { 0 };
        grant
    }

    #[test]
    fn requests_of_three_quarters_of_the_room_all_finish_in_any_order_of_their_parts() {
        for seed in 0..200 {
            let (mut rng, mut line) = (SmallRng::seed_from_u64(seed), Line::default());
            let mut missing: Vec<usize> = (0..8).map(|_| rng.random_range(1..=750)).collect();
            let mut held = [0; 8];
            for _ in 0..20_000 {
                let id = rng.random_range(0..8);
                let part = rng.random_range(1..300).min(missing[id]);
                if part > 0 && ask(&mut line, &mut held, id, Purpose::Input, part) == Grant::Given {
                    missing[id] -= part;
                }
                assert!(held.iter().sum::<usize>() <= ROOM);
                if missing[id] == 0 {
                    held[id] = 0;
                    line.resign(id as u64);
                }
                if missing.iter().all(|&bytes| bytes == 0) {
                    break;
                }
            }
            assert_eq!(missing, [0; 8], "seed {seed}");
        }
    }

    #[test]
    fn a_request_waits_until_its_work_and_its_reply_fit_together() {
        for purpose in [Purpose::Buffer, Purpose::Work] {
            let (asker, ask) = (Asker { id: 0, held: 0, beside: 700 }, Ask { purpose, bytes: 700 });
            let grants = [1399, 1400].map(|headroom| {
                let space = Space { held: 0, room: ROOM, headroom };
                Line::default().ask(asker, ask, space, Some(Waker::noop()))
            });
            assert_eq!(grants, [Grant::Later, Grant::Given], "{purpose:?}");
        }
    }

    #[test]
    fn nobody_overtakes_a_lead_that_waits() {
        let (mut line, mut held) = (Line::default(), [600, 0, 0]);
        assert_eq!(ask(&mut line, &mut held, 1, Purpose::Buffer, 900), Grant::Later);
        assert_eq!(ask(&mut line, &mut held, 2, Purpose::Buffer, 50), Grant::Later);
        held[0] = 0;
        assert_eq!(ask(&mut line, &mut held, 2, Purpose::Buffer, 50), Grant::Later);
        assert_eq!(ask(&mut line, &mut held, 1, Purpose::Buffer, 900), Grant::Given);
        assert_eq!(ask(&mut line, &mut held, 2, Purpose::Buffer, 50), Grant::Given);
    }

    #[test]
    fn a_waiter_that_would_not_fit_on_its_own_is_refused_in_the_end() {
        let (mut line, mut held) = (Line::default(), [600, 0]);
        for _ in 0..HOPELESS_CHECKS_MAX {
            assert_eq!(ask(&mut line, &mut held, 0, Purpose::Input, 500), Grant::Later);
            assert_eq!(ask(&mut line, &mut held, 1, Purpose::Input, 500), Grant::Later);
            line.check_for_hopeless(Space { held: 600, room: ROOM, headroom: 0 });
        }
        assert_eq!(ask(&mut line, &mut held, 0, Purpose::Input, 500), Grant::Never);
        assert_eq!(ask(&mut line, &mut held, 1, Purpose::Input, 500), Grant::Later);
    }
}
