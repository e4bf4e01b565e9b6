//! A worker's single-threaded runtime, and jobs that run outside it.
//!
//! A script cannot pause, yet while it runs long its worker's other clients must get `BUSY` and
//! be able to send `SCRIPT KILL`. A runtime cannot be entered twice, so scripts run as jobs between
//! two entries, from where `serve_others` can turn the loop.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::rc::Rc;
use std::task::{Poll, Waker};

use tokio::runtime::{Builder, LocalOptions, LocalRuntime};

use super::crew::Member;
use super::{lull, round};

type Job = Box<dyn FnOnce()>;

#[derive(Default)]
struct EventLoop {
    runtime: OnceCell<LocalRuntime>,
    jobs: RefCell<VecDeque<(Job, Waker)>>,
    /// The tasks whose jobs are done. Waking them from inside the runtime saves a system call.
    to_wake: RefCell<Vec<Waker>>,
    /// Woken to leave the runtime.
    exit: Cell<Option<Waker>>,
    outside: Cell<bool>,
}

thread_local! {
    static LOOP: EventLoop = EventLoop::default();
}

impl EventLoop {
    fn enter(&self, until: impl Future<Output = ()>) {
        let was_outside = self.outside.replace(false);
        self.runtime.get().expect("this is a worker thread").block_on(async {
            self.to_wake.borrow_mut().drain(..).for_each(Waker::wake);
            until.await;
        });
        self.outside.set(true);
        let next_job = || self.jobs.borrow_mut().pop_front();
        while let Some((job, task)) = next_job() {
            job();
            self.to_wake.borrow_mut().push(task);
        }
        self.outside.set(was_outside);
    }
}

/// Makes this thread a worker that runs `main`, and the tasks that it spawns, for ever.
pub fn run(member: &'static Member, main: impl Future<Output = ()> + 'static) -> io::Result<()> {
    let runtime = Builder::new_current_thread()
        .enable_all()
        .max_io_events_per_tick(round::CLIENTS_MAX)
        .event_interval(round::POLLS_MAX)
        .on_thread_park(|| {
            member.timesheet.sleep();
            lull::before_waiting();
        })
        .on_thread_unpark(|| {
            member.timesheet.wake();
            lull::after_waiting();
            round::begin();
        })
        .build_local(LocalOptions::default())?;
    member.runtime.get_or_init(|| runtime.handle().clone());
    LOOP.with(|event_loop| {
        event_loop.runtime.get_or_init(|| runtime).spawn_local(main);
        loop {
            event_loop.enter(poll_fn(|task| {
                event_loop.exit.set(Some(task.waker().clone()));
                if event_loop.jobs.borrow().is_empty() { Poll::Pending } else { Poll::Ready(()) }
            }));
        }
    })
}

/// Whether the caller is a job of `run_outside`.
pub fn is_outside() -> bool {
    LOOP.with(|event_loop| event_loop.outside.get())
}

/// Runs `job` on this thread, outside the runtime.
pub async fn run_outside<R: 'static>(job: impl FnOnce() -> R + 'static) -> R {
    let result = Rc::new(Cell::new(None));
    let outcome = Rc::clone(&result);
    let mut job = Some(Box::new(move || outcome.set(Some(job()))));
    poll_fn(|task| {
        if let Some(job) = job.take() {
            LOOP.with(|event_loop| {
                event_loop.jobs.borrow_mut().push_back((job, task.waker().clone()));
                event_loop.exit.take().into_iter().for_each(Waker::wake);
            });
        }
        result.take().map_or(Poll::Pending, Poll::Ready)
    })
    .await
}

/// From a job that is taking long: gives the worker's other clients one turn.
pub fn serve_others() {
    LOOP.with(|event_loop| event_loop.enter(tokio::task::yield_now()));
}
