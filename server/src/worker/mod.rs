//! What each worker thread has to itself: an event loop, a handle on the engine, spare buffers.
//!
//! A connection stays on the worker that had the fewest when it arrived, and its commands run
//! there: passing one to another thread would cost as much as a lock, and make atomicity and order
//! hard. The main thread accepts connections and serves metrics. One more frees large values and
//! tends the pool, and a save or a load starts threads of its own.

pub mod buffers;
mod event_loop;

use std::cell::RefCell;
use std::sync::Arc;

use ebbcache_engine::dispatch::{Engine, Worker};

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
