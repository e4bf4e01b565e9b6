//! A waiting command's place in line: which locks it claims, and for how long.
//!
//! A claim keeps younger commands from a lock, so it must not last while the waiter cannot use it.
//!
//! 1. A *try* claims all the locks, for a moment. Ordinary holders are gone within it.
//! 2. What is still shut after that is an *obstacle*, such as a slow script's shard. The waiter
//!    claims only its obstacles, each until it opens, and then makes another try.
//! 3. Slow holders could take turns and shut it out for ever. So after a few setbacks, each further
//!    one makes an obstacle's claim permanent. There are only so many locks, so the oldest waiter
//!    gets through, and meanwhile holds up only shards on which it has met a slow holder.
//!
//! Every other claim runs out unless it is renewed, because the waiter's own worker may be stuck
//! in a script. Missing a renewal counts as a setback.

use super::gate::{Gate, NO_TICKET, Tick};
use super::wanted::Wanted;

/// In ticks: long enough for many ordinary commands.
const FIRST_TRY: u32 = 5;
/// In ticks: a long wait is renewed about every millisecond, so this spans a few renewals.
const LEASE: u32 = 50;
const SETBACKS_BORNE: u32 = 2;

/// Once it has had to wait, it must be renewed promptly or given up.
pub struct Ticket {
    pub(super) number: u64,
    wanted: Wanted,
    obstacles: Wanted,
    permanent: Wanted,
    try_ends: Tick,
    renewal_due: Tick,
    setbacks: u32,
}

impl Default for Ticket {
    fn default() -> Self {
        let (none, never) = (Wanted::default(), Tick::default());
        Self {
            number: NO_TICKET,
            wanted: none,
            obstacles: none,
            permanent: none,
            try_ends: never,
            renewal_due: never,
            setbacks: 0,
        }
    }
}

impl Ticket {
    #[inline(always)]
    pub(super) fn is_drawn(&self) -> bool {
        self.number != NO_TICKET
    }

    /// Draws a number, unless it has one, and waits for `wanted` too.
    pub(super) fn wait_for(&mut self, wanted: Wanted, draw: impl FnOnce() -> u64) {
        if !self.is_drawn() {
            let now = Tick::now();
            self.number = draw();
            (self.try_ends, self.renewal_due) = (now.after(FIRST_TRY), now.after(LEASE));
        }
        self.wanted = self.wanted.union(wanted);
    }

    /// Renews the claims, and says whether all the locks look open.
    pub(super) fn renew<'g>(&mut self, gate: impl Fn(usize) -> Gate<'g> + Copy) -> bool {
        let (number, now) = (self.number, Tick::now());
        if now.is_past(self.try_ends) {
            self.review_obstacles(now, gate);
        }
        let claim = |locks: Wanted, end| locks.numbers().for_each(|it| gate(it).claim(number, end));
        if !now.is_past(self.try_ends) {
            claim(self.wanted, self.try_ends);
            self.obstacles = self.wanted.filter(|lock| !gate(lock).is_open_to(number));
        }
        self.renewal_due = now.after(LEASE);
        claim(self.obstacles, self.renewal_due);
        claim(self.permanent, now.far_ahead());
        self.obstacles.is_empty()
    }

    fn review_obstacles<'g>(&mut self, now: Tick, gate: impl Fn(usize) -> Gate<'g>) {
        let left = self.obstacles.filter(|lock| !gate(lock).is_open_to(self.number));
        if left.is_empty() || now.is_past(self.renewal_due) {
            self.setbacks = self.setbacks.saturating_add(1);
            let worst = left.numbers().chain(self.obstacles.numbers()).next();
            if let Some(lock) = worst.filter(|_| self.setbacks > SETBACKS_BORNE) {
                self.permanent.insert(lock);
            }
        }
        if left.is_empty() {
            self.try_ends = now.after(LEASE);
        } else {
            let kept = left.union(self.permanent);
            let opened = self.obstacles.numbers().filter(|&lock| !kept.contains(lock));
            opened.for_each(|lock| gate(lock).withdraw(self.number));
        }
        self.obstacles = left;
    }

    #[cold]
    pub(super) fn give_up<'g>(&mut self, gate: impl Fn(usize) -> Gate<'g>) {
        let Self { number, wanted, .. } = std::mem::take(self);
        wanted.numbers().for_each(|lock| gate(lock).withdraw(number));
    }
}
