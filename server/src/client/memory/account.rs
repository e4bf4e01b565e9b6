//! One client's dealings with the pool. All but `charge_mail` are for the client's own thread.
//!
//! While a client holds little, its charges stay at 0, and it is never closed for its memory.
//! Thousands of such *petty* amounts would fill a container, so each worker adds them up, and tells
//! the pool when the sum has moved by a step.

use std::cell::Cell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use ebbcache_engine::dispatch::{Grant, Origin};
use ebbcache_engine::error::{CommandError, Result};

use super::closing;
use super::holdings::{Fate, Holdings, cost_of_names};
use super::line::{Ask, Asker, Purpose};
use super::pool::ClientMemory;
use crate::client::{Client, ClientFlags};

/// Names that cost less than this in all are charged only after they have been added.
const UNASKED_NAME_BYTES: usize = 16 << 10;
const PETTY_STEP: usize = 128 << 10;
const TOO_MANY_NAMES: CommandError =
    CommandError::new("OOM the names would take more memory than clients may hold");

thread_local! {
    static UNTOLD_PETTY_BYTES: Cell<isize> = const { Cell::new(0) };
}

pub struct Account<'c> {
    client: &'c Client,
    holdings: &'c Holdings,
    memory: &'c ClientMemory,
}

impl<'c> Account<'c> {
    #[inline]
    pub fn of(client: &'c Client) -> Self {
        Self { client, holdings: &client.holdings, memory: &client.server.client_memory }
    }

    #[inline]
    fn is_exempt(&self) -> bool {
        self.client.is(ClientFlags::NO_EVICT)
    }

    /// The longest reply that may be built without asking.
    #[inline]
    pub fn reply_budget(&self) -> usize {
        let promised = self.holdings.promised.load(Relaxed);
        if self.is_exempt() { usize::MAX } else { self.memory.unasked_reply_bytes().max(promised) }
    }

    /// Says what the connection holds now. That may have this very client evicted.
    #[inline]
    pub fn charge(&self, bytes: usize) {
        let bytes = if self.is_exempt() { 0 } else { bytes };
        if bytes != self.holdings.own.load(Relaxed) {
            self.change_charge(bytes);
        }
    }

    /// Says what the connection holds without being charged for it.
    #[inline]
    pub fn note_petty(&self, bytes: usize) {
        let before = self.holdings.petty_bytes();
        if bytes == before {
            return;
        }
        self.holdings.petty.store(bytes, Relaxed);
        UNTOLD_PETTY_BYTES.set(UNTOLD_PETTY_BYTES.get() + bytes.wrapping_sub(before).cast_signed());
        if UNTOLD_PETTY_BYTES.get().unsigned_abs() >= PETTY_STEP {
            self.memory.add_petty(UNTOLD_PETTY_BYTES.take());
        }
    }

    #[cold]
    fn change_charge(&self, bytes: usize) {
        self.holdings.note_names_charged();
        let has_fallen = self.memory.set(Purpose::Buffer, &self.holdings.own, bytes);
        self.memory.note_change(has_fallen);
        if !has_fallen && self.memory.is_watched() {
            closing::relieve(self.client.server);
        }
    }

    /// Charges for `bytes` of waiting mail, of which `incoming` have yet to be added, from any
    /// thread. False if the client has been evicted instead.
    #[inline]
    pub fn charge_mail(&self, bytes: usize, incoming: usize) -> bool {
        let bytes = if self.is_exempt() { 0 } else { bytes };
        bytes == self.holdings.mail.load(Relaxed) || self.change_mail_charge(bytes, incoming)
    }

    /// The sender may hold any lock, so choosing among all clients is left to the keeper.
    #[cold]
    fn change_mail_charge(&self, bytes: usize, incoming: usize) -> bool {
        let memory = self.memory;
        let has_fallen = memory.set(Purpose::Buffer, &self.holdings.mail, bytes);
        memory.note_change(has_fallen);
        if has_fallen || !memory.is_watched() {
            return true;
        }
        if memory.is_overrun(incoming) {
            closing::evict(self.client, closing::TOO_MUCH);
            return false;
        }
        if memory.excess_for_budget() > 0 || memory.excess_for_process(incoming) > 0 {
            memory.alarm.notify_one();
        }
        true
    }

    /// Asks for memory beyond what has been charged, in place of any earlier promise of its kind.
    /// The promise lasts until `settle`. After `Later`, the connection's task is woken to ask again.
    #[cold]
    pub fn ask(&self, ask: Ask, may_wait: bool) -> Grant {
        let beside = self.promise(ask.purpose.other()).load(Relaxed);
        self.ask_with(ask, beside, may_wait)
    }

    fn promise(&self, purpose: Purpose) -> &AtomicUsize {
        if purpose == Purpose::Work { &self.holdings.work } else { &self.holdings.promised }
    }

    /// Promises so much for `purpose`, and so much `beside` it.
    fn set_promises(&self, purpose: Purpose, bytes: usize, beside: usize) {
        for (purpose, bytes) in [(purpose, bytes), (purpose.other(), beside)] {
            self.memory.set(purpose, self.promise(purpose), bytes);
        }
    }

    fn ask_with(&self, ask: Ask, beside: usize, may_wait: bool) -> Grant {
        let (holdings, memory) = (self.holdings, self.memory);
        let [before, beside_before] =
            [ask.purpose, ask.purpose.other()].map(|it| self.promise(it).load(Relaxed));
        if self.is_exempt() || (ask.purpose != Purpose::Work && ask.bytes <= before) {
            return Grant::Given;
        }
        // Building long replies for those who have gone would keep the line from ever emptying.
        let is_in_the_way = may_wait && ask.purpose == Purpose::Buffer && memory.has_waiters();
        if is_in_the_way && closing::has_hung_up(self.client) {
            self.client.signal(ClientFlags::KILLED);
            return Grant::Later;
        }
        holdings.has_asked.store(true, Relaxed);
        let held = holdings.own.load(Relaxed) + holdings.mail.load(Relaxed);
        // One that cannot wait keeps what it has, and asks only for the rest.
        let kept = if may_wait { 0 } else { beside };
        let asker = Asker { id: self.client.id, held, beside: beside - kept };
        let task = self.client.mailbox.task();
        let task = task.as_ref().filter(|_| may_wait);
        let grant = memory.with_line(|line| {
            // Each waiter has a buffer already, so the line cannot be allowed to grow without end.
            if ask.purpose == Purpose::Input && line.is_full(asker, memory.room()) {
                closing::evict(self.client, "too many clients wait for memory");
                return Grant::Later;
            }
            let has_waited_in_vain = may_wait && holdings.is_refused.load(Relaxed);
            if has_waited_in_vain || memory.could_never_give(held, ask) {
                line.withdraw(asker.id);
                return Grant::Never;
            }
            self.set_promises(ask.purpose, 0, kept);
            let space = if may_wait { memory.space() } else { memory.space_with_reserve() };
            let grant = line.ask(asker, ask, space, task);
            match grant {
                Grant::Given => self.set_promises(ask.purpose, ask.bytes, beside),
                Grant::Never => self.set_promises(ask.purpose, before, beside_before),
                // It starts again from the beginning, so it need hold nothing meanwhile.
                Grant::Later => {}
            }
            grant
        });
        holdings.is_in_line.store(grant == Grant::Later, Relaxed);
        *holdings.awaited.lock() = (grant == Grant::Later).then_some((ask, beside));
        grant
    }

    pub fn could_never_hold(&self, bytes: usize) -> bool {
        !self.is_exempt() && self.memory.could_never_give(0, Ask { purpose: Purpose::Input, bytes })
    }

    #[inline]
    pub fn is_in_line(&self) -> bool {
        self.holdings.is_in_line.load(Relaxed)
    }

    /// For a request that was told to wait. If the wait is over, it gets its answer when it runs.
    pub fn is_still_waiting(&self) -> bool {
        let awaited = *self.holdings.awaited.lock();
        let grant = awaited.map(|(ask, beside)| self.ask_with(ask, beside, true));
        self.holdings.is_refused.store(grant == Some(Grant::Never), Relaxed);
        grant == Some(Grant::Later)
    }

    #[inline]
    pub fn leave_line(&self) {
        if self.is_in_line() {
            self.holdings.is_in_line.store(false, Relaxed);
            self.memory.with_line(|line| line.withdraw(self.client.id));
        }
    }

    /// Whether `settle` has anything to do.
    #[inline]
    pub fn has_asked(&self) -> bool {
        self.holdings.has_asked.load(Relaxed)
    }

    /// Exchanges its promises for a charge of `bytes`, in one step. A client that `is_midway` through
    /// a request or a transaction keeps the lead.
    #[cold]
    pub fn settle(&self, bytes: usize, is_midway: bool) {
        let keeps_lead = is_midway || self.is_in_line();
        self.holdings.has_asked.store(keeps_lead, Relaxed);
        self.holdings.is_refused.store(false, Relaxed);
        let Holdings { own, promised, work, .. } = self.holdings;
        if keeps_lead && promised.load(Relaxed) + work.load(Relaxed) == 0 {
            return self.charge(bytes);
        }
        self.holdings.note_names_charged();
        self.memory.with_line(|line| {
            self.set_promises(Purpose::Buffer, 0, 0);
            self.memory.set(Purpose::Buffer, own, if self.is_exempt() { 0 } else { bytes });
            if !keeps_lead {
                line.resign(self.client.id);
            }
        });
    }

    /// Asks before names are added, since each takes many times its size in a request.
    pub fn afford_names(&self, names: &[&[u8]], origin: Origin) -> Result {
        let bytes = self.holdings.uncharged_name_bytes() + cost_of_names(names);
        if bytes < UNASKED_NAME_BYTES {
            return Ok(());
        }
        match self.ask(Ask { purpose: Purpose::Buffer, bytes }, origin == Origin::Client) {
            Grant::Given => Ok(()),
            Grant::Later => Err(CommandError::NotYet),
            Grant::Never => Err(TOO_MANY_NAMES),
        }
    }

    /// For a client whose buffers have been freed, and that gets no more mail.
    pub fn close(&self) {
        self.client.discard_mail();
        self.charge(0);
        self.note_petty(0);
        self.leave_line();
        if self.has_asked() {
            self.settle(0, false);
        }
        if self.holdings.fate.swap(Fate::Gone) == Fate::Evicted {
            self.memory.leaving.fetch_sub(1, Relaxed);
        }
    }
}
