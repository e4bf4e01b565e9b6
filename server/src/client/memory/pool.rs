//! What all clients hold together, and how much room there is for them.
//!
//! ```text
//! | data | the rest of the process | room for clients | reserve | margin |
//!                                                        capacity ^  limit ^
//! ```
//!
//! The reserve is for what cannot wait: scripts, messages and small requests.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicU64, AtomicUsize, fence};
use std::time::Instant;

use crossbeam::utils::CachePadded;
use ebbcache_engine::dispatch::Engine;
use ebbcache_engine::keyspace::{Held, Keyspace};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::line::{Ask, Line, Purpose, Space};
use crate::settings::Settings;
use crate::worker::buffers;
use crate::{allocator, resident};

/// A reply of this size never waits.
const UNASKED_REPLY_MIN: usize = 16 << 10;
/// What does not wait may take clients this fraction over `maxmemory-clients` before one is closed.
const BUDGET_SLACK_DIVISOR: usize = 8;
/// What the kernel charges a cgroup for an idle connection.
const KERNEL_BYTES_PER_CONNECTION: usize = 4 << 10;

/// What each connection reads at each turn. It changes only while clients hold much.
#[derive(Default)]
struct Outlook {
    unasked_reply_bytes: AtomicUsize,
    is_tight: AtomicBool,
    is_scarce: AtomicBool,
    /// Whether clients hold enough for closing some to be of any use.
    is_watched: AtomicBool,
}

pub struct ClientMemory {
    engine: Arc<Engine>,
    outlook: CachePadded<Outlook>,
    /// The sum of all clients' charges, apart from changes under way.
    held: CachePadded<Held>,
    work: Held,
    /// The sum of what is too little to charge to a client.
    petty: Held,
    budget: AtomicUsize,
    maxmemory: AtomicUsize,
    spare_buffer_bytes: AtomicUsize,
    reserve: usize,
    room_min: usize,
    workers: usize,
    connections: AtomicUsize,
    line: Mutex<Line>,
    has_waiters: AtomicBool,
    /// Held to close clients, so that two threads do not both do so for the same excess.
    pub(super) last_closing: Mutex<Option<Instant>>,
    /// Closed clients whose memory has not been freed yet.
    pub(super) leaving: AtomicIsize,
    /// Has the keeper look now.
    pub(super) alarm: Notify,
    pub evicted: AtomicU64,
}

impl ClientMemory {
    pub fn new(engine: &Arc<Engine>, settings: &Settings) -> Self {
        engine.keyspace.set_capacity(settings.machine.capacity());
        let memory = Self {
            engine: Arc::clone(engine),
            outlook: CachePadded::default(),
            held: engine.keyspace.new_held().into(),
            work: engine.keyspace.new_held(),
            petty: engine.keyspace.new_held(),
            budget: 0.into(),
            maxmemory: 0.into(),
            spare_buffer_bytes: 0.into(),
            reserve: settings.machine.reserve(),
            room_min: settings.machine.client_room_min(),
            workers: settings.threads,
            connections: 0.into(),
            line: Mutex::default(),
            has_waiters: false.into(),
            last_closing: Mutex::default(),
            leaving: 0.into(),
            alarm: Notify::new(),
            evicted: 0.into(),
        };
        memory.configure(settings);
        memory
    }

    pub fn configure(&self, settings: &Settings) {
        let maxmemory = Some(settings.engine.maxmemory).filter(|&bytes| bytes > 0);
        let limits = [
            (&self.budget, settings.client_bytes_max()),
            (&self.maxmemory, maxmemory.unwrap_or(usize::MAX)),
        ];
        let are_new = limits.map(|(limit, bytes)| limit.swap(bytes, Relaxed) != bytes);
        if settings.is_short_of_memory() {
            allocator::return_memory_at_once();
        }
        self.spare_buffer_bytes.store(settings.spare_buffer_bytes_max(), Relaxed);
        self.update_outlook();
        if are_new.contains(&true) {
            self.alarm.notify_one();
        }
    }

    fn keyspace(&self) -> &Keyspace {
        &self.engine.keyspace
    }

    pub fn total(&self) -> usize {
        self.held.bytes()
    }

    pub(super) fn has_waiters(&self) -> bool {
        self.has_waiters.load(Relaxed)
    }

    pub fn waiting_clients(&self) -> usize {
        self.line.lock().len()
    }

    /// The most that clients may hold as things stand.
    pub fn room(&self) -> usize {
        let all = self.keyspace().total_memory() + self.keyspace().unmeasured_slack();
        self.room_beside(all.saturating_sub(self.total()))
    }

    fn room_beside(&self, others: usize) -> usize {
        let left = self.keyspace().capacity().saturating_sub(self.reserve + others);
        left.max(self.room_min).min(self.budget.load(Relaxed))
    }

    pub(super) fn space(&self) -> Space {
        Space { held: self.total(), room: self.room(), headroom: self.keyspace().headroom() }
    }

    /// For a request that cannot wait. It leaves half of the budget's slack to small requests.
    pub(super) fn space_with_reserve(&self) -> Space {
        let space = self.space();
        let reserve = self.reserve.min(self.budget.load(Relaxed) / BUDGET_SLACK_DIVISOR / 2);
        let most = space.held.saturating_add(space.headroom).max(space.room);
        Space { room: space.room.saturating_add(reserve).min(most), ..space }
    }

    /// Whether `ask` would not fit beside `held` and the data, with nothing else in memory.
    pub(super) fn could_never_give(&self, held: usize, ask: Ask) -> bool {
        let data = self.keyspace().used_memory().min(self.maxmemory.load(Relaxed));
        held.saturating_add(ask.bytes)
            > match ask.purpose {
                Purpose::Work => self.keyspace().capacity().saturating_sub(data),
                Purpose::Input | Purpose::Buffer => self.room_beside(data),
            }
    }

    /// The longest reply that may be built without asking. Each worker may be building one.
    #[inline]
    pub fn unasked_reply_bytes(&self) -> usize {
        self.outlook.unasked_reply_bytes.load(Relaxed)
    }

    /// Whether unused room in a buffer is worth giving back at once.
    #[inline]
    pub fn is_tight(&self) -> bool {
        self.outlook.is_tight.load(Relaxed)
    }

    /// Whether even a buffer for each connection is too much. Memory is tight then, too.
    #[inline]
    pub fn is_scarce(&self) -> bool {
        self.outlook.is_scarce.load(Relaxed)
    }

    #[inline]
    pub(super) fn is_watched(&self) -> bool {
        self.outlook.is_watched.load(Relaxed)
    }

    fn update_outlook(&self) {
        let (total, room) = (self.total(), self.room());
        let petty = self.petty.bytes();
        let is_scarce = petty > self.room_min
            || (total + petty > self.room_min && self.keyspace().headroom() < self.reserve / 2);
        let is_tight = total > room / 4 || self.has_waiters() || is_scarce;
        let is_watched = total > self.room_min.min(self.budget.load(Relaxed));
        // Rounded, so that it seldom changes. An eighth allows for data that has grown since.
        let share = match self.has_waiters() || is_scarce {
            true => 0,
            false => room.saturating_sub(total) / (8 * self.workers),
        };
        // A small request would be charged for all of a stretched buffer that it is lent.
        buffers::set_spare_bytes_max(if is_tight {
            0
        } else {
            self.spare_buffer_bytes.load(Relaxed)
        });
        let unasked = 1 << share.max(UNASKED_REPLY_MIN).ilog2();
        if (unasked, is_tight, is_scarce, is_watched)
            != (self.unasked_reply_bytes(), self.is_tight(), self.is_scarce(), self.is_watched())
        {
            self.outlook.unasked_reply_bytes.store(unasked, Relaxed);
            self.outlook.is_tight.store(is_tight, Relaxed);
            self.outlook.is_scarce.store(is_scarce, Relaxed);
            self.outlook.is_watched.store(is_watched, Relaxed);
        }
    }

    /// Sets one of a client's charges, whether or not it fits. Says whether it fell.
    pub(super) fn set(&self, purpose: Purpose, charge: &AtomicUsize, bytes: usize) -> bool {
        let before = charge.swap(bytes, Relaxed);
        let account = if purpose == Purpose::Work { &self.work } else { &self.held };
        if bytes != before {
            account.add(bytes.wrapping_sub(before).cast_signed());
        }
        bytes < before
    }

    #[cold]
    pub(super) fn add_petty(&self, bytes: isize) {
        self.petty.add(bytes);
        self.note_change(bytes < 0);
    }

    /// Follows `set`, outside `with_line`.
    pub(super) fn note_change(&self, has_fallen: bool) {
        // With the one in `with_line`: either the waiter sees the room, or this sees the waiter.
        fence(SeqCst);
        if has_fallen && self.has_waiters() {
            self.with_line(|_| {});
        } else {
            self.update_outlook();
        }
    }

    /// Wakes whoever can go on after `change`.
    pub(super) fn with_line<R>(&self, change: impl FnOnce(&mut Line) -> R) -> R {
        let mut line = self.line.lock();
        let outcome = change(&mut line);
        self.has_waiters.store(line.len() > 0, Relaxed);
        fence(SeqCst);
        if line.len() > 0 {
            line.wake(self.space());
        }
        self.update_outlook();
        outcome
    }

    fn resident_bytes(&self) -> usize {
        resident::unreclaimable_bytes()
            + self.connections.load(Relaxed) * KERNEL_BYTES_PER_CONNECTION
    }

    /// Brings the process's total in line with what is really resident.
    pub(super) fn measure(&self, connections: usize) {
        self.connections.store(connections, Relaxed);
        self.keyspace().note_resident(self.resident_bytes());
    }

    /// How much clients must give up for the process to survive, with `incoming` bytes that have
    /// been charged and are about to be written. The total also counts room that has only been
    /// promised, so it is believed only if the system agrees.
    pub(super) fn excess_for_process(&self, incoming: usize) -> usize {
        let capacity = self.keyspace().capacity();
        if self.keyspace().total_memory() <= capacity {
            return 0;
        }
        let excess = (self.resident_bytes() + incoming).saturating_sub(capacity);
        excess.min(self.total().saturating_sub(self.room_min))
    }

    pub(super) fn excess_for_budget(&self) -> usize {
        let budget = self.budget.load(Relaxed);
        self.total().saturating_sub(budget.saturating_add(budget / BUDGET_SLACK_DIVISOR))
    }

    /// Whether even the excess that is tolerated while the keeper is on its way has been used up.
    pub(super) fn is_overrun(&self, incoming: usize) -> bool {
        self.excess_for_budget() > self.budget.load(Relaxed) / BUDGET_SLACK_DIVISOR
            || self.excess_for_process(incoming) > self.reserve / 2
    }
}
