//! The shard locks, and the rule that keeps them from deadlock.
//!
//! A command takes all its shards before it starts. If one stays busy for a brief spin, it lets
//! go of them all and reports contention, so nobody waits while holding a lock. The one exception
//! is the holder of the single *wide token*, which takes further shards as it discovers them.
//! Whoever holds those is running or about to give up, so that wait ends.
//!
//! Fairness: a command that has to wait draws a ticket and claims its locks with it. A lock is
//! only taken by a ticket at least as old as its claim, so the oldest waiter always gets through.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crossbeam::utils::CachePadded;

use super::sync::{AtomicBool, AtomicU64, SPINS, spin_loop};

/// A set of shards fits one register.
pub const SHARDS_MAX: usize = 64;
/// As a claim, nobody's. As a ticket, that of a command that has not waited.
const NO_TICKET: u64 = u64::MAX;
/// Older than every ticket drawn.
const FIRST_TICKET: u64 = 0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ShardSet(u64);

impl ShardSet {
    pub fn all(count: usize) -> Self {
        Self(u64::MAX >> (SHARDS_MAX - count))
    }

    #[inline]
    pub fn insert(&mut self, shard: usize) {
        self.0 |= 1 << (shard % SHARDS_MAX);
    }

    #[inline]
    pub fn contains(self, shard: usize) -> bool {
        self.0 & 1 << (shard % SHARDS_MAX) != 0
    }

    #[inline]
    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// Ascending.
impl Iterator for ShardSet {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        let shard = std::num::NonZero::new(self.0)?.trailing_zeros() as usize;
        self.0 &= self.0 - 1;
        Some(shard)
    }
}

/// The locks that a command needs before it starts.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wanted {
    pub shards: ShardSet,
    pub token: bool,
}

/// A client's place in line. It must try again promptly, or `leave_line`.
#[derive(Default)]
pub struct Ticket {
    number: Option<u64>,
    claimed: Wanted,
}

struct Gate {
    locked: AtomicBool,
    claim: AtomicU64,
}

impl Gate {
    fn new() -> Self {
        Self { locked: AtomicBool::new(false), claim: AtomicU64::new(NO_TICKET) }
    }

    #[inline]
    fn try_enter(&self, ticket: u64) -> bool {
        ticket <= self.claim.load(Relaxed) && !self.locked.swap(true, Acquire)
    }

    #[inline(always)]
    fn enter_soon(&self, ticket: u64) -> bool {
        self.try_enter(ticket) || self.spin(ticket)
    }

    #[cold]
    fn spin(&self, ticket: u64) -> bool {
        (0..SPINS).any(|_| {
            spin_loop();
            !self.locked.load(Relaxed) && self.try_enter(ticket)
        })
    }

    #[inline]
    fn leave(&self) {
        self.locked.store(false, Release);
    }

    fn withdraw(&self, ticket: u64) {
        _ = self.claim.compare_exchange(ticket, NO_TICKET, Relaxed, Relaxed);
    }
}

#[repr(C)]
struct Slot<T> {
    gate: Gate,
    shard: UnsafeCell<T>,
}

pub struct Locks<T> {
    slots: Box<[CachePadded<Slot<T>>]>,
    token: CachePadded<Gate>,
    tickets: AtomicU64,
}

// SAFETY: a shard is reached only through the one `Guard` or `ReadGuard` that has entered its gate.
unsafe impl<T: Send> Sync for Locks<T> {}

impl<T> Locks<T> {
    pub fn new(shards: impl Iterator<Item = T>) -> Self {
        let slot = |shard| Slot { gate: Gate::new(), shard: UnsafeCell::new(shard) };
        let slots: Box<[_]> = shards.map(slot).map(CachePadded::new).collect();
        assert!(slots.len() <= SHARDS_MAX);
        Self { slots, token: Gate::new().into(), tickets: AtomicU64::new(FIRST_TICKET + 1) }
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

    fn gates(&self, wanted: Wanted) -> impl Iterator<Item = &Gate> {
        let shards = wanted.shards.map(|shard| &self.slots[shard].gate);
        wanted.token.then_some(&*self.token).into_iter().chain(shards)
    }

    /// Renews the ticket's claims, and says whether `take` is worth trying now.
    pub fn is_turn_of(&self, ticket: &Ticket) -> bool {
        let Some(number) = ticket.number else { return true };
        let is_open = |gate: &Gate| {
            gate.claim.fetch_min(number, Relaxed) >= number && !gate.locked.load(Relaxed)
        };
        self.gates(ticket.claimed).filter(|gate| !is_open(gate)).count() == 0
    }

    #[inline]
    pub fn leave_line(&self, ticket: &mut Ticket) {
        if let Some(number) = ticket.number.take() {
            self.gates(std::mem::take(&mut ticket.claimed)).for_each(|gate| gate.withdraw(number));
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
        self.take_with(wanted, ticket.number.unwrap_or(NO_TICKET)) || self.claim(wanted, ticket)
    }

    #[cold]
    fn claim(&mut self, wanted: Wanted, ticket: &mut Ticket) -> bool {
        let number = *ticket.number.get_or_insert_with(|| self.locks.tickets.fetch_add(1, Relaxed));
        ticket.claimed.shards = ticket.claimed.shards.union(wanted.shards);
        ticket.claimed.token |= wanted.token;
        self.locks.gates(wanted).for_each(|gate| _ = gate.claim.fetch_min(number, Relaxed));
        self.take_with(wanted, number)
    }

    #[inline(always)]
    fn take_with(&mut self, wanted: Wanted, ticket: u64) -> bool {
        if wanted.token && !self.locks.token.enter_soon(ticket) {
            return false;
        }
        self.held.token = wanted.token;
        for shard in wanted.shards {
            if !self.locks.slots[shard].gate.enter_soon(ticket) {
                self.release();
                return false;
            }
            self.held.shards.insert(shard);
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
        assert!(self.held.token, "a command reached a key that it did not declare");
        if self.try_add(shard) {
            return;
        }
        let gate = &self.locks.slots[shard].gate;
        gate.claim.store(FIRST_TICKET, Relaxed);
        while !self.try_add(shard) {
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
        self.held.shards.0 &= !(1 << shard);
        self.locks.slots[shard].gate.leave();
    }

    #[inline(always)]
    pub fn release(&mut self) {
        let held = std::mem::take(&mut self.held);
        held.shards.for_each(|shard| self.locks.slots[shard].gate.leave());
        if held.token {
            self.locks.token.leave();
        }
    }
}

impl<T> Drop for Guard<'_, T> {
    fn drop(&mut self) {
        self.release();
    }
}
