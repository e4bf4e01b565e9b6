//! The clients that are blocked in `WAIT` or `WAITAOF`.

use std::sync::{Arc, Weak};
use std::time::Instant;

use ebbcache_engine::Waiter;
use ebbcache_engine::error::CommandError;
use ebbcache_protocol::Reply;
use parking_lot::Mutex;

#[derive(Clone, Copy)]
pub enum Goal {
    Applied { replicas: usize },
    Synced { needs_own: bool, replicas: usize },
}

/// How far a goal has been reached.
pub struct Tally {
    pub goal: Goal,
    /// Whether this server's append-only file has the offset.
    pub has_own: bool,
    pub replicas: usize,
}

impl Tally {
    pub fn is_enough(&self) -> bool {
        match self.goal {
            Goal::Applied { replicas } => self.replicas >= replicas,
            Goal::Synced { needs_own, replicas } => {
                self.replicas >= replicas && self.has_own >= needs_own
            }
        }
    }

    pub fn write(&self, reply: &mut Reply) {
        if let Goal::Synced { .. } = self.goal {
            reply.array(2);
            reply.count(self.has_own.into());
        }
        reply.count(self.replicas);
    }
}

pub struct Wait {
    /// Gone once its client has been answered in some other way, or has left.
    pub waiter: Weak<Waiter>,
    pub offset: u64,
    pub goal: Goal,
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

    /// Ends those that wait for this server's own file.
    pub fn refuse_own(&self, error: &CommandError) {
        let mut waits = self.0.lock();
        let is_own = |wait: &mut Wait| matches!(wait.goal, Goal::Synced { needs_own: true, .. });
        for waiter in waits.extract_if(.., is_own).filter_map(|wait| wait.waiter.upgrade()) {
            waiter.answer_with(|reply| reply.error(error.as_bytes()));
        }
    }

    /// Answers those that are satisfied or out of time, and gives the next deadline.
    pub fn settle(&self, ends_all: bool, tally: impl Fn(u64, Goal) -> Tally) -> Option<Instant> {
        let (mut waits, now) = (self.0.lock(), Instant::now());
        waits.retain(|wait| {
            let Some(waiter) = wait.waiter.upgrade() else { return false };
            let tally = tally(wait.offset, wait.goal);
            let is_late = ends_all || wait.deadline.is_some_and(|at| at <= now);
            let is_over = is_late || tally.is_enough();
            if is_over {
                waiter.answer_with(|reply| tally.write(reply));
            }
            !is_over
        });
        waits.iter().filter_map(|wait| wait.deadline).min()
    }
}
