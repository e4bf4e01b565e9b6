//! The one total that data, clients, scripts and buffers draw on: what the process can survive.
//!
//! `maxmemory` bounds the data set alone. The total bounds the process, and never evicts a key.
//! It has three parts: the data set, what is [`Held`] beside it, and whatever else the host finds
//! resident, such as threads, connections and the allocator's slack.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicIsize, AtomicUsize};

use crossbeam::utils::CachePadded;

use super::Keyspace;
use crate::memory::slack_bytes;

pub(super) struct Total {
    capacity: AtomicUsize,
    /// Signed, since one thread may take bytes off before another has added them.
    held: Arc<CachePadded<AtomicIsize>>,
    unaccounted: AtomicUsize,
    /// The pool's slack when `unaccounted` was found.
    measured_slack: AtomicUsize,
}

impl Default for Total {
    fn default() -> Self {
        Self {
            capacity: usize::MAX.into(),
            held: Arc::default(),
            unaccounted: 0.into(),
            measured_slack: 0.into(),
        }
    }
}

impl Total {
    pub fn new_held(&self) -> Held {
        Held { bytes: 0.into(), total: Arc::clone(&self.held) }
    }

    fn held(&self) -> usize {
        self.held.load(Relaxed).try_into().unwrap_or(0)
    }
}

/// Memory outside the data set that counts toward the total until this is dropped.
pub struct Held {
    bytes: AtomicIsize,
    total: Arc<CachePadded<AtomicIsize>>,
}

impl Held {
    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes.load(Relaxed).try_into().unwrap_or(0)
    }

    /// Counts more, whether or not it fits, or less.
    pub fn add(&self, bytes: isize) {
        self.bytes.fetch_add(bytes, Relaxed);
        self.total.fetch_add(bytes, Relaxed);
    }

    pub fn set(&self, bytes: usize) {
        let before = self.bytes.swap(bytes.cast_signed(), Relaxed);
        self.total.fetch_add(bytes.cast_signed() - before, Relaxed);
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.set(0);
    }
}

impl Keyspace {
    /// The most that the process may have resident. Until it is set there is no bound.
    pub fn set_capacity(&self, bytes: usize) {
        self.total.capacity.store(bytes, Relaxed);
    }

    pub fn capacity(&self) -> usize {
        self.total.capacity.load(Relaxed)
    }

    /// All that counts toward the capacity.
    pub fn total_memory(&self) -> usize {
        self.committed_memory() + self.total.held() + self.total.unaccounted.load(Relaxed)
    }

    /// What data has freed since the last measurement, and is resident all the same. The total
    /// leaves it out, since new data can use it, but nothing else can.
    pub fn unmeasured_slack(&self) -> usize {
        slack_bytes().saturating_sub(self.total.measured_slack.load(Relaxed))
    }

    /// How many more bytes the process can survive, for any purpose.
    pub fn headroom(&self) -> usize {
        self.capacity().saturating_sub(self.total_memory())
    }

    pub fn can_survive(&self, bytes: usize) -> bool {
        bytes <= self.headroom()
    }

    /// An account for memory outside the data set, with nothing in it.
    pub fn new_held(&self) -> Held {
        self.total.new_held()
    }

    /// Adds `bytes` to `held` if the process can survive them. Ask before allocating.
    pub fn try_hold(&self, held: &Held, bytes: usize) -> bool {
        let Ok(bytes) = isize::try_from(bytes) else { return false };
        // Added first, so that two threads cannot both be given the last of the room.
        held.add(bytes);
        let fits = self.total_memory() <= self.capacity();
        if !fits {
            held.add(-bytes);
        }
        fits
    }

    /// Frees `bytes` that a client held. Nobody is charged for them any more, so they must not pile
    /// up behind a freeing thread that gets no core: while it has work, the caller frees them.
    pub(crate) fn free_uncharged(&self, garbage: Box<dyn Send>, bytes: usize) {
        if !self.budget.is_freeing() {
            self.budget.free(garbage, bytes);
        }
    }

    /// Told now and then what the process really has resident. What is held may not have been
    /// touched yet, so the estimate of the rest moves only as far as the measurement forces it to.
    pub fn note_resident(&self, bytes: usize) {
        self.total.measured_slack.store(slack_bytes(), Relaxed);
        let most = bytes.saturating_sub(self.committed_memory());
        let least = most.saturating_sub(self.total.held());
        let unaccounted = &self.total.unaccounted;
        unaccounted.store(unaccounted.load(Relaxed).clamp(least, most), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::{Receiver, channel};

    use super::*;
    use crate::clock::Clock;
    use crate::config::Config;

    fn with_headroom(bytes: usize) -> Keyspace {
        let keyspace = Keyspace::new(1, 1, Config::default(), Clock::system());
        keyspace.set_capacity(keyspace.committed_memory() + bytes);
        keyspace
    }

    #[test]
    fn what_is_held_takes_headroom_until_it_is_dropped() {
        let keyspace = with_headroom(1000);
        let held = keyspace.new_held();
        assert!(keyspace.try_hold(&held, 600));
        assert!(!keyspace.try_hold(&held, 401));
        assert_eq!((held.bytes(), keyspace.headroom()), (600, 400));
        drop(held);
        assert!(keyspace.can_survive(1000) && !keyspace.can_survive(1001));
    }

    #[test]
    fn garbage_does_not_pile_up_behind_a_stalled_freeing_thread() {
        struct Stall(Receiver<()>);
        impl Drop for Stall {
            fn drop(&mut self) {
                _ = self.0.recv();
            }
        }
        const BYTES: usize = 4 << 20;
        let (keyspace, (_release, stall)) = (with_headroom(0), channel());
        let (data, garbage) = (keyspace.committed_memory(), Arc::new(()));
        keyspace.budget.free(Box::new(Stall(stall)), BYTES);
        for _ in 0..10 {
            keyspace.budget.free(Box::new(Arc::clone(&garbage)), BYTES);
            keyspace.free_uncharged(Box::new(Arc::clone(&garbage)), 100 * BYTES);
        }
        assert_eq!((keyspace.committed_memory() - data, Arc::strong_count(&garbage)), (BYTES, 1));
    }

    #[test]
    fn held_bytes_that_are_not_resident_yet_hide_nothing_else() {
        let keyspace = with_headroom(1000);
        let (data, held) = (keyspace.committed_memory(), keyspace.new_held());
        keyspace.note_resident(data + 100);
        held.set(500);
        for (beside_data, headroom) in [(100, 400), (600, 400), (700, 300), (50, 450)] {
            keyspace.note_resident(data + beside_data);
            assert_eq!(keyspace.headroom(), headroom);
        }
    }
}
