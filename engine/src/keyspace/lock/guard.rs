//! The locks that one thread holds, and its way to their shards.

use std::marker::PhantomData;
use std::sync::atomic::Ordering::Relaxed;

use super::gate::{FIRST_TICKET, Tick};
use super::locks::Locks;
use super::readers::{Mark, Reader};
use super::shard_set::ShardSet;
use super::ticket::Ticket;
use super::wanted::{Wanted, other_numbers};

pub struct Guard<'a, T> {
    locks: &'a Locks<T>,
    held: Wanted,
    /// A shard that it may read, beside others.
    shared: Option<(usize, Mark<'a>)>,
    /// Makes it `Sync` only if `T` is, since `shard` lends through a shared reference.
    lends: PhantomData<&'a mut T>,
}

impl<T> Locks<T> {
    #[inline]
    pub fn guard(&self) -> Guard<'_, T> {
        Guard { locks: self, held: Wanted::default(), shared: None, lends: PhantomData }
    }
}

impl<T> Guard<'_, T> {
    #[inline]
    pub fn held(&self) -> &Wanted {
        &self.held
    }

    #[inline(always)]
    pub fn is_sharing(&self) -> bool {
        self.shared.is_some()
    }

    /// With nothing held, joins the shard's readers if its lock is shared.
    #[inline(always)]
    pub fn try_share(&mut self, shard: usize, reader: &mut Reader) -> bool {
        reader.expects_to_share(shard) && {
            self.shared = self.locks.shard_gate(shard).try_share(reader).map(|mark| (shard, mark));
            self.is_sharing()
        }
    }

    /// Notes a command that only reads the shard, shared or held. These decide which locks are shared.
    #[inline(always)]
    pub fn count_read(&mut self, shard: usize, reader: &mut Reader) {
        if let Some((_, mark)) = &mut self.shared {
            return mark.count_read();
        }
        assert!(self.held.shards.contains(shard) && self.locks.may_be_shared());
        let gate = self.locks.shard_gate(shard);
        gate.count_lone_read(self.locks.trial_period);
        gate.inform(reader);
    }

    /// With nothing held, takes all that is wanted, or takes nothing and joins the line.
    /// After success, `leave_line` once no further lock will be asked for.
    #[inline(always)]
    pub fn take(&mut self, wanted: &Wanted, ticket: &mut Ticket) -> bool {
        debug_assert!(self.held.is_empty() && !self.is_sharing());
        self.take_with(wanted, ticket.number) || self.claim(*wanted, ticket)
    }

    #[cold]
    fn claim(&mut self, wanted: Wanted, ticket: &mut Ticket) -> bool {
        ticket.wait_for(wanted, || self.locks.tickets.fetch_add(1, Relaxed));
        ticket.renew(|number| self.locks.gate(number));
        self.take_with(&wanted, ticket.number)
    }

    #[inline(always)]
    fn take_with(&mut self, wanted: &Wanted, ticket: u64) -> bool {
        if wanted.others != 0 && !self.take_others(wanted.others, ticket) {
            return false;
        }
        let (locks, mut busy) = (self.locks, 0);
        let enter = |shard| {
            busy = shard;
            locks.shard_gate(shard).enter_soon(ticket)
        };
        if wanted.shards.all_pass(enter) {
            self.held.shards = wanted.shards;
            return true;
        }
        self.back_out(wanted.shards, busy);
        false
    }

    #[cold]
    fn back_out(&mut self, wanted: ShardSet, busy: usize) {
        let entered = wanted.iter().take_while(|&shard| shard != busy);
        entered.for_each(|shard| self.locks.shard_gate(shard).leave());
        self.release();
    }

    #[inline(never)]
    fn take_others(&mut self, others: u64, ticket: u64) -> bool {
        for number in other_numbers(others) {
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
        let entered = self.locks.shard_gate(shard).enter_soon(FIRST_TICKET);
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
        let gate = self.locks.shard_gate(shard);
        while !self.try_add(shard) {
            gate.claim(FIRST_TICKET, Tick::now().far_ahead());
            meanwhile();
        }
        gate.withdraw(FIRST_TICKET);
    }

    #[inline(always)]
    pub fn shard(&self, shard: usize) -> &T {
        let is_shared = matches!(self.shared, Some((shared, _)) if shared == shard);
        assert!(is_shared || self.held.shards.contains(shard));
        // SAFETY: this guard has entered the gate or has a mark, and gives up either only through
        // `&mut self`.
        unsafe { &*self.locks.slots[shard].shard.get() }
    }

    #[inline(always)]
    pub fn shard_mut(&mut self, shard: usize) -> &mut T {
        assert!(self.held.shards.contains(shard));
        // SAFETY: this guard has entered the gate, and `&mut self` excludes its other borrows.
        unsafe { &mut *self.locks.slots[shard].shard.get() }
    }

    /// Lets go of a shard that `try_add` took.
    pub fn release_one(&mut self, shard: usize) {
        assert!(self.held.shards.contains(shard));
        self.held.shards.remove(shard);
        self.locks.shard_gate(shard).leave();
    }

    #[inline(always)]
    pub fn release(&mut self) {
        self.held.shards.for_each(|shard| self.locks.shard_gate(shard).leave());
        if self.held.others != 0 {
            self.release_others();
        }
        (self.held, self.shared) = (Wanted::default(), None);
    }

    #[inline(never)]
    fn release_others(&self) {
        other_numbers(self.held.others).for_each(|number| self.locks.gate(number).leave());
    }
}

impl<T> Drop for Guard<'_, T> {
    fn drop(&mut self) {
        self.release();
    }
}
