//! All the locks, and the shards behind them.

use std::cell::UnsafeCell;

use crossbeam::utils::CachePadded;

use super::super::sync::AtomicU64;
use super::gate::{FIRST_TICKET, Gate, Latch, NO_TICKET};
use super::readers::{Mark, Reader, Rows};
use super::shard_set::SHARDS_MAX;
use super::ticket::Ticket;
use super::wanted::WORKER_LOCKS;

#[repr(C)]
pub(super) struct Slot<T> {
    latch: Latch,
    pub(super) shard: UnsafeCell<T>,
}

/// How locks are shared among readers.
#[derive(Clone, Copy)]
pub struct Sharing {
    /// With none, they never are.
    pub readers: usize,
    /// A lock is shared on trial after so many reads have held it alone.
    pub trial_period: u16,
}

pub struct Locks<T> {
    pub(super) slots: Box<[CachePadded<Slot<T>>]>,
    /// The token, and then the workers' own locks.
    others: Box<[CachePadded<Latch>]>,
    rows: Rows,
    pub(super) trial_period: u16,
    pub(super) tickets: CachePadded<AtomicU64>,
}

// SAFETY: a shard is changed only through the one `Guard` that has entered its gate, and read only
// through that, a `Glance` that has entered it, or any number that have a `Mark` while none has.
unsafe impl<T: Send + Sync> Sync for Locks<T> {}

impl<T> Locks<T> {
    pub fn new(shards: impl Iterator<Item = T>, sharing: Sharing) -> Self {
        let slot = |shard| Slot { latch: Latch::default(), shard: UnsafeCell::new(shard) };
        let slots: Box<[_]> = shards.map(slot).map(CachePadded::new).collect();
        assert!(slots.len() <= SHARDS_MAX);
        Self {
            slots,
            others: (0..=WORKER_LOCKS).map(|_| CachePadded::default()).collect(),
            rows: Rows::new(sharing.readers),
            trial_period: sharing.trial_period,
            tickets: AtomicU64::new(FIRST_TICKET + 1).into(),
        }
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.slots.len()
    }

    #[inline(always)]
    pub fn may_be_shared(&self) -> bool {
        self.rows.count() > 0
    }

    /// The address of a shard's lock, to prefetch.
    #[inline(always)]
    pub fn address(&self, shard: usize) -> *const impl Sized {
        self.slots.as_ptr().wrapping_add(shard)
    }

    /// A shard to look at briefly, if it is free or shared this instant.
    #[inline(always)]
    pub fn glance(&self, shard: usize, reader: &mut Reader) -> Option<Glance<'_, T>> {
        let (gate, slot) = (self.shard_gate(shard), &*self.slots[shard]);
        if reader.expects_to_share(shard) {
            let mark = gate.try_share(reader)?;
            return Some(Glance { slot, _right: Right::Shared { _mark: mark } });
        }
        if !gate.try_enter(NO_TICKET) {
            return None;
        }
        gate.inform(reader);
        Some(Glance { slot, _right: Right::Alone(gate) })
    }

    #[inline(always)]
    pub(super) fn shard_gate(&self, shard: usize) -> Gate<'_> {
        Gate { latch: &self.slots[shard].latch, rows: &self.rows, number: shard }
    }

    pub(super) fn gate(&self, number: usize) -> Gate<'_> {
        match number.checked_sub(SHARDS_MAX) {
            Some(other) => Gate { latch: &self.others[other], rows: &self.rows, number },
            None => self.shard_gate(number),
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

/// One shard, which does not change while this lasts.
pub struct Glance<'a, T> {
    slot: &'a Slot<T>,
    _right: Right<'a>,
}

enum Right<'a> {
    Alone(Gate<'a>),
    Shared { _mark: Mark<'a> },
}

impl<T> std::ops::Deref for Glance<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: nobody else can enter the gate until `_right` is dropped.
        unsafe { &*self.slot.shard.get() }
    }
}

impl Drop for Right<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Self::Alone(gate) = self {
            gate.leave();
        }
    }
}
