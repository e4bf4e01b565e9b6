//! The clients that are blocked in `WAIT`.

use std::sync::{Arc, Weak};
use std::time::Instant;

use ebbcache_engine::Waiter;
use parking_lot::Mutex;

pub struct Wait {
    /// Gone once its client has been answered in some other way, or has left.
    pub waiter: Weak<Waiter>,
    pub offset: u64,
    pub replicas: usize,
    pub deadline: Option<Instant>,
}

#[derive(Default)]
pub struct Waits(Mutex<Vec<Wait>>);

impl Waits {
    pub fn add(&self, wait: Wait) {
        self.0.lock().push(wait);
    }

    /// Has the next `settle` answer the waiter as if its time were up. False if it is not here.
    pub fn cut_short(&self, waiter: &Arc<Waiter>) -> bool {
        let mut waits = self.0.lock();
        let wait = waits.iter_mut().find(|wait| wait.waiter.as_ptr() == Arc::as_ptr(waiter));
        wait.map(|wait| wait.deadline = Some(Instant::now())).is_some()
    }

    /// Answers those that are satisfied or out of time, and gives the next deadline. `count` tells
    /// how many replicas have applied an offset.
    pub fn settle(&self, ends_all: bool, count: impl Fn(u64) -> usize) -> Option<Instant> {
        let (mut waits, now) = (self.0.lock(), Instant::now());
        waits.retain(|wait| {
            let Some(waiter) = wait.waiter.upgrade() else { return false };
            let count = count(wait.offset);
            let is_late = ends_all || wait.deadline.is_some_and(|at| at <= now);
            let is_over = is_late || count >= wait.replicas;
            if is_over {
                waiter.answer_with(|reply| reply.count(count));
            }
            !is_over
        });
        waits.iter().filter_map(|wait| wait.deadline).min()
    }
}
