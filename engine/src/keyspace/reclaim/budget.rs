//! The process's memory totals, and the thread that does memory's slow chores.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use crossbeam::channel::{self, RecvTimeoutError, Sender};
use crossbeam::utils::CachePadded;

use crate::config::Config;
use crate::memory::{slack_bytes, tend_pages};
use crate::shard::{Database, Footprint};

/// Freeing this much takes about 0.1 ms.
const FREE_IN_PASSING_MAX: usize = 2 << 20;
/// And this much is still freed in passing while the freeing thread has work, as when it gets no core.
const FREE_WHILE_BEHIND_MAX: usize = 16 << 20;
/// The pool's slack may take resident memory this fraction over the limit, and a quarter more
/// while it is being evacuated.
const SLACK_DIVISOR: usize = 32;
/// That fraction also covers what a busy server has in its heap, such as a table being rebuilt.
const WORKING_BYTES: usize = 640 << 10;
/// Even an empty pool has partly used slabs and spare runs.
const SLACK_MIN: usize = 640 << 10;

/// How far the pool's slack has taken resident memory over the limit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pressure {
    None,
    /// Writers help to evacuate.
    Some,
    /// Writers wait for that.
    Full,
}

pub struct Budget {
    charged: CachePadded<AtomicUsize>,
    committed: CachePadded<AtomicUsize>,
    /// Stands in for `maxmemory` while some arena can address no more.
    ceiling: AtomicUsize,
    excused: AtomicUsize,
    awaiting_free: Arc<AtomicUsize>,
    /// The objects that have been sent and are not freed yet.
    unfreed: Arc<AtomicUsize>,
    to_free: Sender<(Box<dyn Send>, usize)>,
}

impl Budget {
    pub fn new(base_bytes: usize) -> Self {
        let (to_free, garbage) = channel::unbounded::<(Box<dyn Send>, usize)>();
        let (awaiting_free, unfreed): (Arc<AtomicUsize>, Arc<AtomicUsize>) = Default::default();
        let (awaiting, objects) = (Arc::clone(&awaiting_free), Arc::clone(&unfreed));
        let tend = move || {
            let tend_pages_and_plan = || {
                let pause = tend_pages();
                Instant::now() + pause
            };
            let mut next_tending = tend_pages_and_plan();
            loop {
                match garbage.recv_deadline(next_tending) {
                    Ok((garbage, bytes)) => {
                        drop(garbage);
                        awaiting.fetch_sub(bytes, Relaxed);
                        objects.fetch_sub(1, Relaxed);
                    }
                    Err(RecvTimeoutError::Timeout) => next_tending = tend_pages_and_plan(),
                    Err(RecvTimeoutError::Disconnected) => return,
                }
            }
        };
        std::thread::Builder::new().name("memory".into()).spawn(tend).expect("a thread starts");
        Self {
            charged: AtomicUsize::new(base_bytes).into(),
            committed: AtomicUsize::new(base_bytes).into(),
            ceiling: AtomicUsize::new(usize::MAX),
            excused: AtomicUsize::new(0),
            awaiting_free,
            unfreed,
            to_free,
        }
    }

    /// At least the sum over all databases, and at most 0.2% more.
    #[inline]
    pub fn footprint(&self) -> Footprint {
        Footprint { charged: self.charged.load(Relaxed), committed: self.committed.load(Relaxed) }
    }

    #[inline]
    pub fn awaiting_free(&self) -> usize {
        self.awaiting_free.load(Relaxed)
    }

    pub fn awaiting_free_total(&self) -> Arc<AtomicUsize> {
        Arc::clone(&self.awaiting_free)
    }

    /// The one being freed has left the queue, but its bytes still count.
    pub fn objects_awaiting_free(&self) -> usize {
        self.to_free.len() + usize::from(self.awaiting_free() > 0)
    }

    #[inline]
    pub fn limit(&self, maxmemory: usize) -> usize {
        self.ceiling.load(Relaxed).min(if maxmemory == 0 { usize::MAX } else { maxmemory })
    }

    /// What the data set keeps resident.
    pub fn resident(&self) -> usize {
        self.footprint().committed + self.awaiting_free() + slack_bytes()
    }

    /// How the pool's slack stands, if `need` more bytes are to be stored under `limit`.
    #[inline]
    pub fn pressure(&self, limit: usize, need: usize) -> Pressure {
        let (slack, tolerated) =
            (slack_bytes(), (limit / SLACK_DIVISOR).saturating_sub(WORKING_BYTES).max(SLACK_MIN));
        if slack <= tolerated || self.resident() < self.excused.load(Relaxed) {
            return Pressure::None;
        }
        // Slack does no harm in the room that data leaves unused.
        match slack.min(self.resident().saturating_add(need).saturating_sub(limit)) {
            excess if excess <= tolerated => Pressure::None,
            excess if excess <= tolerated + tolerated / 4 => Pressure::Some,
            _ => Pressure::Full,
        }
    }

    /// There is no pressure while less than this is resident.
    pub fn excuse(&self, resident: usize) {
        self.excused.store(resident, Relaxed);
    }

    /// Whether `need` more bytes fit as things stand.
    #[inline]
    pub fn has_room(&self, config: &Config, need: usize) -> bool {
        let limit = self.limit(config.maxmemory);
        limit == usize::MAX || {
            let used = self.footprint();
            let most = used.charged.max(used.committed + self.awaiting_free());
            most.saturating_add(need) <= limit && self.pressure(limit, need) == Pressure::None
        }
    }

    /// Lets memory grow no further.
    pub fn cap(&self) {
        self.ceiling.fetch_min(self.footprint().charged, Relaxed);
    }

    pub fn is_capped(&self) -> bool {
        self.ceiling.load(Relaxed) != usize::MAX
    }

    pub fn uncap(&self) {
        self.ceiling.store(usize::MAX, Relaxed);
    }

    /// Brings the totals up to date after a change to `database`.
    #[inline]
    pub fn settle(&self, database: &mut Database) {
        let actual = database.footprint();
        if !database.credit.covers(actual) {
            self.exchange(&mut database.credit, actual.rounded_up());
        }
    }

    /// Makes `credit`, which the totals include, `new`.
    pub fn exchange(&self, credit: &mut Footprint, new: Footprint) {
        self.charged.fetch_add(new.charged.wrapping_sub(credit.charged), Relaxed);
        self.committed.fetch_add(new.committed.wrapping_sub(credit.committed), Relaxed);
        *credit = new;
    }

    pub fn is_freeing(&self) -> bool {
        self.unfreed.load(Relaxed) > 0
    }

    /// Frees `garbage`, which takes up `bytes`, without holding up the caller for long.
    pub fn free(&self, garbage: Box<dyn Send>, bytes: usize) {
        if bytes > FREE_IN_PASSING_MAX && (bytes > FREE_WHILE_BEHIND_MAX || !self.is_freeing()) {
            self.unfreed.fetch_add(1, Relaxed);
            self.awaiting_free.fetch_add(bytes, Relaxed);
            self.to_free.send((garbage, bytes)).expect("the freeing thread outlives the budget");
        }
    }
}
