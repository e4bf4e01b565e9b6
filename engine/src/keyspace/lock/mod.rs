//! The shard locks, and the rule that keeps them from deadlock.
//!
//! A command takes all its shards before it starts. If one stays busy for a brief spin, it lets
//! go of them all and reports contention, so nobody waits while holding a lock. The one exception
//! is the holder of the single *wide token*, which takes further shards as it discovers them.
//! Whoever holds those is running or about to give up, so that wait ends.
//!
//! A command that could write or publish, yet needs no shard, takes a lock of its worker's own. So
//! whoever takes every lock, as `CLIENT PAUSE` does, has waited for every writer.
//!
//! A command that has to wait draws a ticket and claims locks with it. A lock is only taken by a
//! ticket at least as old as its claim. `ticket.rs` has the rule that starves nobody.
//!
//! The token is for a script whose keys could not be proved when it was loaded, `SORT` with
//! patterns, and a write that may wake a `BLMOVE`. `DBSIZE`, `SCAN`, `KEYS` and the flushes take
//! every shard without it, and `EXEC` takes the shards of its queued and watched keys.

mod gate;
mod ticket;
mod wanted;

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam::utils::CachePadded;

use super::sync::AtomicU64;
use gate::{FIRST_TICKET, Gate, NO_TICKET, Tick};
pub use ticket::Ticket;
use wanted::WORKER_LOCKS;
pub use wanted::{SHARDS_MAX, ShardSet, Wanted};

#[repr(C)]
struct Slot<T> {
    gate: Gate,
    shard: UnsafeCell<T>,
}

pub struct Locks<T> {
    slots: Box<[CachePadded<Slot<T>>]>,
    /// The token, and then the workers' own locks.
    others: Box<[CachePadded<Gate>]>,
    tickets: AtomicU64,
}

// SAFETY: a shard is reached only through the one `Guard` or `ReadGuard` that has entered its gate.
unsafe impl<T: Send> Sync for Locks<T> {}

impl<T> Locks<T> {
    pub fn new(shards: impl Iterator<Item = T>) -> Self {
        let slot = |shard| Slot { gate: Gate::default(), shard: UnsafeCell::new(shard) };
        let slots: Box<[_]> = shards.map(slot).map(CachePadded::new).collect();
        assert!(slots.len() <= SHARDS_MAX);
        let others = (0..=WORKER_LOCKS).map(|_| CachePadded::default()).collect();
        Self { slots, others, tickets: AtomicU64::new(FIRST_TICKET + 1) }
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.slots.len()
    }

    #[inline]
    pub fn guard(&self) -> Guard<'_, T> {
        Guard { locks: self, held: Wanted::default(), lends: PhantomData }
    }

    /// The address of a shard's lock, to prefetch.
    #[inline(always)]
    pub fn address(&self, shard: usize) -> *const impl Sized {
        self.slots.as_ptr().wrapping_add(shard)
    }

    /// A shard to look at briefly, if it is free this instant.
    #[inline(always)]
    pub fn try_read(&self, shard: usize) -> Option<ReadGuard<'_, T>> {
        let slot = &self.slots[shard];
        if slot.gate.try_enter(NO_TICKET) { Some(ReadGuard(slot)) } else { None }
    }

    fn gate(&self, number: usize) -> &Gate {
        match number.checked_sub(SHARDS_MAX) {
            Some(other) => &self.others[other],
            None => &self.slots[number].gate,
        }
    }

    /// Renews the ticket's claims, and says whether `take` is worth trying now.
    pub fn is_turn_of(&self, ticket: &mut Ticket) -> bool {
        !ticket.is_drawn() || ticket.renew(|number| self.gate(number))
    }

    #[inline]
    pub fn leave_line(&self, ticket: &mut Ticket) {
        if ticket.is_drawn() {
            ticket.give_up(|number| self.gate(number));
        }
    }
}

/// One shard, held to be read.
pub struct ReadGuard<'a, T>(&'a Slot<T>);

impl<T> std::ops::Deref for ReadGuard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: `try_read` entered the gate, which is left only when this is dropped.
        unsafe { &*self.0.shard.get() }
    }
}

impl<T> Drop for ReadGuard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.gate.leave();
    }
}

/// The locks that one thread holds.
pub struct Guard<'a, T> {
    locks: &'a Locks<T>,
    held: Wanted,
    /// Makes it `Sync` only if `T` is, since `shard` lends through a shared reference.
    lends: PhantomData<&'a mut T>,
}

impl<T> Guard<'_, T> {
    #[inline]
    pub fn held(&self) -> Wanted {
        self.held
    }

    /// With nothing held, takes all that is wanted, or takes nothing and joins the line.
    /// After success, `leave_line` once no further lock will be asked for.
    #[inline(always)]
    pub fn take(&mut self, wanted: Wanted, ticket: &mut Ticket) -> bool {
        self.take_with(wanted, ticket.number) || self.claim(wanted, ticket)
    }

    #[cold]
    fn claim(&mut self, wanted: Wanted, ticket: &mut Ticket) -> bool {
        ticket.wait_for(wanted, || self.locks.tickets.fetch_add(1, Relaxed));
        ticket.renew(|number| self.locks.gate(number));
        self.take_with(wanted, ticket.number)
    }

    #[inline(always)]
    fn take_with(&mut self, wanted: Wanted, ticket: u64) -> bool {
        if wanted.others != 0 && !self.take_others(wanted, ticket) {
            return false;
        }
        for shard in wanted.shards {
            if !self.locks.slots[shard].gate.enter_soon(ticket) {
                self.release();
                return false;
            }
            self.held.shards.insert(shard);
        }
        true
    }

    #[inline(never)]
    fn take_others(&mut self, wanted: Wanted, ticket: u64) -> bool {
        for number in (Wanted { shards: ShardSet::default(), ..wanted }).numbers() {
            if !self.locks.gate(number).enter_soon(ticket) {
                self.release();
                return false;
            }
            self.held.insert(number);
        }
        true
    }

    /// Takes one more shard, ahead of the line, unless it stays busy for a brief spin.
    /// For short housekeeping, which skips a busy shard.
    pub fn try_add(&mut self, shard: usize) -> bool {
        let entered = self.locks.slots[shard].gate.enter_soon(FIRST_TICKET);
        if entered {
            self.held.shards.insert(shard);
        }
        entered
    }

    /// Takes one more shard, calling `meanwhile` until it is free. Only the token allows this.
    #[cold]
    pub fn discover(&mut self, shard: usize, mut meanwhile: impl FnMut()) {
        assert!(self.held.has_token(), "a command reached a key that it did not declare");
        if self.try_add(shard) {
            return;
        }
        let gate = &self.locks.slots[shard].gate;
        while !self.try_add(shard) {
            gate.claim(FIRST_TICKET, Tick::now().far_ahead());
            meanwhile();
        }
        gate.withdraw(FIRST_TICKET);
    }

    #[inline(always)]
    pub fn shard(&self, shard: usize) -> &T {
        assert!(self.held.shards.contains(shard));
        // SAFETY: this guard has entered the gate, and leaves it only through `&mut self`.
        unsafe { &*self.locks.slots[shard].shard.get() }
    }

    #[inline(always)]
    pub fn shard_mut(&mut self, shard: usize) -> &mut T {
        assert!(self.held.shards.contains(shard));
        // SAFETY: as for `shard`, and `&mut self` excludes every other borrow through this guard.
        unsafe { &mut *self.locks.slots[shard].shard.get() }
    }

    /// Lets go of a shard that `try_add` took.
    pub fn release_one(&mut self, shard: usize) {
        assert!(self.held.shards.contains(shard));
        self.held.shards.remove(shard);
        self.locks.slots[shard].gate.leave();
    }

    #[inline(always)]
    pub fn release(&mut self) {
        let held = std::mem::take(&mut self.held);
        held.shards.for_each(|shard| self.locks.slots[shard].gate.leave());
        if held.others != 0 {
            self.release_others(held);
        }
    }

    #[inline(never)]
    fn release_others(&self, held: Wanted) {
        let others = Wanted { shards: ShardSet::default(), ..held };
        others.numbers().for_each(|number| self.locks.gate(number).leave());
    }
}

impl<T> Drop for Guard<'_, T> {
    fn drop(&mut self) {
        self.release();
    }
}
