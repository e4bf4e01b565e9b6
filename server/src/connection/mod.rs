//! Serves one client: read, run a turn of requests, write, and wait for whatever comes next.
//!
//! Reading goes on while the client is blocked or behind with its replies, so a disconnect is seen
//! at once, and a client that sends everything before it reads anything still finishes.

mod batched;
mod hold;
mod input;
mod limits;
mod linger;
mod memory;
mod output;
mod pipeline;
mod retry;
mod state;
mod step;
mod stream;
pub mod tls;
mod waiting;

use std::future::poll_fn;
use std::io;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use ebbcache_engine::dispatch::Stop;
use tokio::time::sleep;

use crate::client::memory::must_pause;
use crate::client::{Client, ClientFlags};
use crate::replication::primary::link;
use crate::worker::batch::{self, Slip};
use crate::worker::lull::{self, Attendance};
use crate::worker::{self, round};
use batched::{Inflow, Source};
use limits::Guard;
use linger::linger;
use output::{Output, WRITE_BYTES_MAX};
use pipeline::run_turn;
use state::State;
use step::Step;
use stream::Stream;
use waiting::{Next, Waiting};

struct Connection<S> {
    stream: S,
    waiting: Waiting,
    step: Step,
    /// Its read or write in the worker's batch, which the next poll begins by finishing.
    posted: Option<Slip>,
    inflow: Inflow,
    attendance: Attendance,
    /// The client has sent its last byte.
    input_ended: bool,
    guard: Guard,
}

pub fn serve(stream: impl Stream, client: Arc<Client>) -> impl Future<Output = ()> {
    converse(stream, new_state(client, 0))
}

/// `held_back_bytes` is the most that the stream itself buffers of what is written to it.
fn new_state(client: Arc<Client>, held_back_bytes: usize) -> Box<State> {
    let output =
        Output::new(held_back_bytes + client.server.settings().socket_buffer_bytes().unwrap_or(0));
    Box::new(State::new(client, output))
}

/// Goes on as a new task on that worker.
fn move_to(worker: usize, stream: impl Stream, state: Box<State>) {
    state.client.set_worker(worker);
    state.client.server.crew.hand_to(worker, || match stream.watch_here() {
        Ok(stream) => drop(tokio::task::spawn_local(converse(stream, state))),
        Err(error) => {
            tracing::warn!("cannot serve a connection: {error}");
            let client = Arc::clone(&state.client);
            drop(state);
            client.server.messaging.forget(&client);
            abandon(&client);
        }
    });
}

/// For a client whose stream has gone.
fn abandon(client: &Client) {
    // Another client may have redirected its invalidations here.
    client.set(ClientFlags::KILLED, true);
    client.account().close();
    client.unregister();
}

#[inline]
fn note_read(state: &mut State, len: usize) {
    let client = &state.client;
    client.server.workers[client.worker()].bytes_in.add(len as u64);
    client.activity.bytes_in.add(len as u64);
    limits::check_input(state);
}

async fn converse(stream: impl Stream, mut state: Box<State>) {
    let client = Arc::clone(&state.client);
    let mut connection = Connection {
        stream,
        waiting: Waiting::No,
        step: Step::Read,
        posted: None,
        inflow: Inflow::default(),
        attendance: Attendance::default(),
        input_ended: false,
        guard: Guard::default(),
    };
    client.mailbox.attach(&poll_fn(|task| Poll::Ready(task.waker().clone())).await);
    let mut turn = None;
    let mut ending = loop {
        match poll_fn(|task| connection.poll(&mut state, turn.take(), task)).await {
            Ok(Next::Yield) => tokio::task::yield_now().await,
            Ok(Next::Sleep) => {
                client.activity.naps.add(1);
                Box::pin(sleep(Duration::from_millis(1))).await;
            }
            Ok(Next::RunOutside) => {
                let job = move || (Some(run_turn(&mut state)), state);
                (turn, state) = worker::run_outside(job).await;
            }
            Ok(Next::MoveTo(worker)) => return move_to(worker, connection.stream, state),
            Ok(Next::Close) => break Ok(()),
            Err(error) => break Err(error),
        }
    };
    connection.waiting = Waiting::No;
    let dismissed = state.dismissed;
    drop(state);
    client.server.messaging.forget(&client);
    if client.is(ClientFlags::REPLICA) {
        if ending.is_ok() && !dismissed {
            ending = Box::pin(link::serve(&mut connection.stream, &client)).await;
        }
        client.server.replication.primary.detach(&client);
    }
    client.set(ClientFlags::KILLED, true);
    client.account().close();
    match ending {
        Ok(()) => Box::pin(linger(connection.source(), dismissed)).await,
        Err(error) => tracing::debug!(client = client.id, "connection ended: {error}"),
    }
    // Its place is free by the time that it sees the socket close.
    client.unregister();
}

impl<S: Stream> Connection<S> {
    /// `turn` is the outcome of a turn that has just run outside the runtime.
    fn poll(
        &mut self,
        state: &mut State,
        mut turn: Option<(Stop, bool)>,
        task: &mut Context,
    ) -> Poll<io::Result<Next>> {
        lull::count(&mut self.attendance);
        let (step, crew) = (std::mem::take(&mut self.step), &state.client.server.crew);
        let mut read = self.posted.take().and_then(|slip| self.finish_posted(slip, step, state));
        let was_held = state.hold.is_waiting();
        let batches = batch::is_open() && self.stream.plain_socket().is_some();
        // The scripts of a round run together, and come back together.
        let comes_with_others = was_held || (turn.is_some() && batches && round::is_crowded());
        if turn.is_none() && step != Step::Write && !was_held {
            if must_pause(&state.client) {
                return Poll::Ready(Ok(Next::Sleep));
            }
            if step == Step::Read {
                if let Some(worker) = crew.place_for_turn(&mut state.seat, state.client.worker())
                    && self.may_move(state)
                {
                    return Poll::Ready(Ok(Next::MoveTo(worker)));
                }
                if self.inflow == Inflow::Small
                    && matches!(self.waiting, Waiting::No)
                    && let Some(slip) = batched::post_read(&self.stream, state)
                {
                    (self.step, self.posted) = (Step::Collect, Some(slip));
                    return step::let_others_catch_up(state, task);
                }
                read = self.read(state, task)?;
            }
            if read.is_some() && self.can_run(state) && step::runs_in_step(state, batches) {
                self.step = Step::Run;
                return step::let_others_catch_up(state, task);
            }
            turn = self.run_and_read_on(state, read, task)?;
        }
        let next = turn.and_then(|turn| self.waiting.after_turn(state, turn));
        if let Some(Next::RunOutside) = next {
            let place = crew.place_for_script(&mut state.seat, state.client.worker());
            let place = place.filter(|_| self.may_move(state));
            return Poll::Ready(Ok(place.map_or(Next::RunOutside, Next::MoveTo)));
        }
        let is_in_step = (step == Step::Run || comes_with_others) && next.is_none();
        if is_in_step && !was_held && !batches && step::writes_in_step(state) {
            self.step = Step::Write;
            return step::let_others_catch_up(state, task);
        }
        self.waiting.check(state, task);
        limits::check_input(state);
        ready!(hold::poll(state, task));
        if is_in_step && let Some(slip) = batched::post_write(&self.stream, state) {
            (self.step, self.posted) = (Step::Write, Some(slip));
            return step::let_others_catch_up(state, task);
        }
        let writes_on = self.write(state, task)?.then_some(Next::Yield);
        if let Some(next) = next.or_else(|| self.unfinished(state)).or(writes_on) {
            memory::charge_while_busy(state);
            return Poll::Ready(Ok(next));
        }
        // Only a read that finds nothing has the task woken when more comes.
        if self.read(state, task)?.is_some() || state.dismissed {
            memory::charge_while_busy(state);
            return Poll::Ready(Ok(Next::Yield));
        }
        self.guard.rest(state, task);
        Poll::Pending
    }

    /// Gives the number of bytes, if it was a read that found any.
    #[inline]
    fn finish_posted(&mut self, slip: Slip, step: Step, state: &mut State) -> Option<usize> {
        state.client.server.workers[state.client.worker()].batched_calls.add(1);
        if step == Step::Write {
            let written = batched::finish_write(slip, state);
            state.note_written(written);
            return None;
        }
        let read;
        (read, self.inflow) = batched::finish_read(slip, state);
        read.inspect(|&len| note_read(state, len))
    }

    /// A few large requests fill a buffer, and a write costs more than running them. So it reads on
    /// while more of them have come.
    #[inline]
    fn run_and_read_on(
        &mut self,
        state: &mut State,
        mut read: Option<usize>,
        task: &mut Context,
    ) -> io::Result<Option<(Stop, bool)>> {
        let (mut turn, mut read_bytes) = (None, 0);
        loop {
            self.waiting.check(state, task);
            let runs = self.can_run(state);
            if runs {
                turn = Some(self.waiting.take_turn(state));
            }
            read_bytes += read.unwrap_or(0);
            let reads_on = state.input.awaits_large_request()
                // What has run may have been read at the end of the last poll.
                && (runs || read.is_some())
                && matches!(turn, None | Some((Stop::Done, _)))
                && read_bytes < state.input.turn_bytes_max();
            if !reads_on {
                return Ok(turn);
            }
            limits::check_input(state);
            read = self.read(state, task)?;
        }
    }

    /// Whether nothing but its socket and its mailbox would wake this task, and it is not ending.
    fn may_move(&self, state: &State) -> bool {
        matches!(self.waiting, Waiting::No)
            && !self.guard.is_over_soft_limit()
            && !state.client.account().is_in_line()
            && !state.client.is(ClientFlags::CLOSING | ClientFlags::KILLED | ClientFlags::REPLICA)
    }

    fn can_run(&self, state: &State) -> bool {
        matches!(self.waiting, Waiting::No | Waiting::Retrying(_)) && state.can_run()
    }

    #[inline]
    fn source(&mut self) -> Source<'_, S> {
        Source { stream: &mut self.stream, inflow: &mut self.inflow }
    }

    /// Gives the number of bytes, if it read any, and 0 for the end.
    fn read(&mut self, state: &mut State, task: &mut Context) -> io::Result<Option<usize>> {
        let stopped = state.client.is(ClientFlags::CLOSING | ClientFlags::DRAINING);
        let may_ask = !matches!(self.waiting, Waiting::ForMemory);
        // What is here runs first, so a fast sender is held back by its socket.
        if self.input_ended || stopped || self.can_run(state) || state.is_full() {
            if may_ask {
                state.client.account().leave_line();
            }
            return Ok(None);
        }
        if !memory::make_room_to_read(state, may_ask) {
            return Ok(None);
        }
        let is_sparing = state.client.server.client_memory.is_scarce();
        let Poll::Ready(len) = state.input.poll_read(&mut self.source(), is_sparing, task)? else {
            return Ok(None);
        };
        self.input_ended = len == 0;
        note_read(state, len);
        Ok(Some(len))
    }

    /// Says whether the stream would have taken more.
    fn write(&mut self, state: &mut State, task: &mut Context) -> io::Result<bool> {
        if state.client.is(ClientFlags::KILLED) {
            return Err(io::ErrorKind::ConnectionAborted.into());
        }
        limits::check_hard_limit(state)?;
        let written = state.output.write(&mut self.stream, task)?;
        state.note_written(written);
        let unwritten = state.output.len();
        if unwritten > 0 && !state.can_run() {
            // It may be long before the request that was being retried runs again.
            state.session.stand_down();
        }
        self.guard.check_output(state, task)?;
        Ok(unwritten > 0 && written >= WRITE_BYTES_MAX)
    }

    /// What to do at once, if there is more to run or nothing left to wait for.
    fn unfinished(&mut self, state: &State) -> Option<Next> {
        if self.can_run(state) {
            return Some(Next::Yield);
        }
        let ending =
            self.input_ended || state.client.is(ClientFlags::CLOSING | ClientFlags::DRAINING);
        if ending && let Waiting::Blocked(wait) = &self.waiting {
            // A client that has gone must not be given an element.
            if !wait.0.waiter().answer_with(|_| {}) {
                return Some(Next::Yield);
            }
            state.client.set(ClientFlags::CLOSING, true);
        }
        let is_answered = || state.output.is_sent() && !state.client.is(ClientFlags::AWAITS_RING);
        (state.dismissed || ending && is_answered()).then_some(Next::Close)
    }
}
