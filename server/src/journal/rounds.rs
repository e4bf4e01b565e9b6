//! Counts the writer's rounds, each of which takes to the file all that was logged before it began.
//!
//! Whoever needs the file to have what is logged now waits for the next round. A worker's clients
//! wait in a line of its own, behind one task. That runs after the clients that are ready, so the
//! writer is woken once for them all, and it wakes the worker once.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::task::{Poll, Waker};
use std::thread::{self, Thread};
use std::time::Instant;

use parking_lot::Mutex;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Round(u64);

#[derive(Default)]
pub struct Rounds {
    begun: AtomicU64,
    kept: AtomicU64,
    failed: AtomicU64,
    /// The clients that have come to wait since the last one began.
    waiting: AtomicUsize,
    /// While the writer waits for more of them, it is not woken for fewer than this.
    awaited: AtomicUsize,
    sleepers: Mutex<Vec<Waker>>,
    pub(super) writer: OnceLock<Thread>,
}

#[derive(Default)]
struct Line {
    clients: VecDeque<(Round, Waker)>,
    /// How many of them the writer has not been told of.
    newcomers: usize,
    is_tended: bool,
    tender: Option<Waker>,
}

thread_local! {
    static LINE: RefCell<Line> = RefCell::default();
}

impl Rounds {
    /// On a worker: gives the round that will have all that is logged, and wakes `task` after it.
    pub fn join(&'static self, task: &Waker) -> Round {
        let round = Round(self.begun.load(SeqCst) + 1);
        LINE.with_borrow_mut(|line| {
            line.clients.push_back((round, task.clone()));
            line.newcomers += 1;
            if !std::mem::replace(&mut line.is_tended, true) {
                tokio::task::spawn_local(poll_fn(|task| self.tend_line(task.waker())));
            }
            line.tender.take().into_iter().for_each(Waker::wake);
        });
        round
    }

    fn tend_line(&self, task: &Waker) -> Poll<()> {
        LINE.with_borrow_mut(|line| {
            line.tender = Some(task.clone());
            // Under the lock, so that a round which ends after this look finds the task listed.
            let mut sleepers = self.sleepers.lock();
            let ended = Round(self.kept.load(SeqCst).max(self.failed.load(SeqCst)));
            let waits_on = line.clients.back().is_some_and(|(round, _)| *round > ended);
            if waits_on && !sleepers.iter().any(|it| it.will_wake(task)) {
                sleepers.push(task.clone());
            }
            drop(sleepers);
            while let Some((_, client)) = line.clients.pop_front_if(|(round, _)| *round <= ended) {
                client.wake();
            }
            if line.newcomers > 0 {
                let newcomers = std::mem::take(&mut line.newcomers);
                if self.waiting.fetch_add(newcomers, SeqCst) + newcomers
                    >= self.awaited.load(SeqCst)
                {
                    self.wake_writer();
                }
            }
        });
        Poll::Pending
    }

    /// Once it has ended: whether the file has what it was to take.
    #[inline]
    pub fn poll(&self, Round(round): Round) -> Poll<bool> {
        match (self.kept.load(SeqCst) >= round, self.failed.load(SeqCst) >= round) {
            (false, false) => Poll::Pending,
            (is_kept, _) => Poll::Ready(is_kept),
        }
    }

    pub fn wake_writer(&self) {
        self.writer.get().into_iter().for_each(Thread::unpark);
    }

    pub(super) fn waiting(&self) -> usize {
        self.waiting.load(SeqCst)
    }

    /// On the writer: sleeps until so many clients wait, or until that time.
    pub(super) fn gather(&self, clients: usize, until: Instant) {
        self.awaited.store(clients, SeqCst);
        while self.waiting() < clients
            && let Some(left) = until.checked_duration_since(Instant::now())
        {
            thread::park_timeout(left);
        }
        self.awaited.store(0, SeqCst);
    }

    /// Also gives the number of clients that it is for.
    pub(super) fn begin(&self) -> (Round, usize) {
        let clients = self.waiting.swap(0, SeqCst);
        (Round(self.begun.fetch_add(1, SeqCst) + 1), clients)
    }

    /// Ends the earlier ones too.
    pub(super) fn end(&self, Round(round): Round, is_kept: bool) {
        if is_kept { &self.kept } else { &self.failed }.store(round, SeqCst);
        let sleepers = std::mem::take(&mut *self.sleepers.lock());
        sleepers.into_iter().for_each(Waker::wake);
    }
}
