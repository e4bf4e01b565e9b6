//! What each worker thread has to itself: an event loop, a handle on the engine, spare buffers.
//!
//! A connection starts on the worker that has the fewest, and may move as a whole to follow the
//! load. Its commands run where it is: passing one to another thread would cost as much as a lock,
//! and make atomicity and order hard. The main thread accepts connections and serves metrics. One
//! more frees large values and tends the pool, and a save or a load starts threads of its own.

pub mod batch;
pub mod buffers;
mod crew;
mod event_loop;
mod gathering;
pub mod lull;
pub mod round;
mod timesheet;

use std::cell::RefCell;
use std::sync::Arc;

use ebbcache_engine::dispatch::{Engine, Worker};

pub use crew::{Crew, Seat};
pub use event_loop::{is_outside, run, run_outside, serve_others};

thread_local! {
    /// One, and a second once a slow script has let the loop run beneath it.
    #[expect(clippy::vec_box, reason = "a worker is large, and moves in and out for each batch")]
    static IDLE_WORKERS: RefCell<Vec<Box<Worker>>> = const { RefCell::new(Vec::new()) };
}

/// Lends out this thread's handle on the engine.
#[inline]
pub fn with_engine<R>(engine: &Arc<Engine>, work: impl FnOnce(&mut Worker) -> R) -> R {
    let idle = IDLE_WORKERS.with_borrow_mut(Vec::pop);
    let mut worker = idle.unwrap_or_else(|| Box::new(Worker::new(Arc::clone(engine))));
    let result = work(&mut worker);
    IDLE_WORKERS.with_borrow_mut(|idle| idle.push(worker));
    result
}
