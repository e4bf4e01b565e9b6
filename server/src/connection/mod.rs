//! Serves one client: read, run a turn of requests, write, and wait for whatever comes next.
//!
//! Reading goes on while the client is blocked or behind with its replies, so a disconnect is seen
//! at once, and a client that sends everything before it reads anything still finishes.

mod backup;
mod input;
mod limits;
mod output;
mod pipeline;
mod retry;
pub mod tls;

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};
use std::time::Duration;

use ebbcache_engine::dispatch::{Blocked, Stop};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::{Sleep, sleep, timeout};

use crate::client::{Client, ClientFlags};
use crate::worker;
use limits::Guard;
use output::Output;
use pipeline::Pipeline;
use retry::Retry;

/// How long a closing connection discards input, so that its last replies are not reset away.
const LINGER: Duration = Duration::from_secs(1);
/// No further read comes before the write, and the other clients, once this much has been read.
const READ_AT_ONCE_MAX: u64 = 512 << 10;

enum Waiting {
    No,
    /// For a lock or for room.
    Retrying(Retry),
    /// For the mailbox to ring.
    Deferred,
    Blocked(Box<(Blocked, Option<Pin<Box<Sleep>>>)>),
}

/// What the task does between two polls.
enum Next {
    /// There is more to do, after the worker's other clients.
    Yield,
    Sleep,
    RunOutside,
    Close,
}

struct Connection<S> {
    stream: S,
    waiting: Waiting,
    /// The client has sent its last byte.
    input_ended: bool,
    guard: Guard,
}

pub fn serve(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    client: Arc<Client>,
) -> impl Future<Output = ()> {
    converse(stream, client, 0)
}

/// `held_back_bytes` is the most that the stream itself buffers of what is written to it.
async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    client: Arc<Client>,
    held_back_bytes: usize,
) {
    let mut pipeline = Box::new(Pipeline::new(Arc::clone(&client), Output::new(held_back_bytes)));
    let mut connection =
        Connection { stream, waiting: Waiting::No, input_ended: false, guard: Guard::default() };
    client.mailbox.attach(&poll_fn(|task| Poll::Ready(task.waker().clone())).await);
    let mut turn = None;
    let mut ending = loop {
        match poll_fn(|task| connection.poll(&mut pipeline, turn.take(), task)).await {
            Ok(Next::Yield) => tokio::task::yield_now().await,
            Ok(Next::Sleep) => {
                client.activity.naps.add(1);
                Box::pin(sleep(Duration::from_millis(1))).await;
            }
            Ok(Next::RunOutside) => {
                let job = move || (Some(pipeline.run_turn()), pipeline);
                (turn, pipeline) = worker::run_outside(job).await;
            }
            Ok(Next::Close) => break Ok(()),
            Err(error) => break Err(error),
        }
    };
    connection.waiting = Waiting::No;
    let dismissed = pipeline.dismissed;
    drop(pipeline);
    client.server.messaging.forget(&client);
    if ending.is_ok() && !dismissed && client.is(ClientFlags::WANTS_BACKUP) {
        ending = Box::pin(backup::send(&mut connection.stream, &client)).await;
    }
    client.set(ClientFlags::KILLED, true);
    client.release_memory();
    if dismissed {
        client.server.client_memory.purge_if_tight();
    }
    match ending {
        Ok(()) => Box::pin(connection.linger(dismissed)).await,
        Err(error) => tracing::debug!(client = client.id, "connection ended: {error}"),
    }
    // Its place is free by the time that it sees the socket close.
    client.unregister();
}

impl<S: AsyncRead + AsyncWrite + Unpin> Connection<S> {
    /// `turn` is the outcome of a turn that has just run outside the runtime.
    fn poll(
        &mut self,
        pipeline: &mut Pipeline,
        mut turn: Option<(Stop, bool)>,
        task: &mut Context,
    ) -> Poll<io::Result<Next>> {
        if turn.is_none() {
            if self.guard.yields_to_evicted(&pipeline.client) {
                return Poll::Ready(Ok(Next::Yield));
            }
            turn = self.read_and_run(pipeline, task)?;
        }
        let next = turn.and_then(|turn| self.after_turn(pipeline, turn));
        if let Some(Next::RunOutside) = next {
            return Poll::Ready(Ok(Next::RunOutside));
        }
        self.check_waiting(pipeline, task);
        limits::check_input(pipeline);
        self.write(pipeline, task)?;
        if let Some(next) = next.or_else(|| self.unfinished(pipeline)) {
            limits::charge_while_busy(pipeline);
            return Poll::Ready(Ok(next));
        }
        // Only a read that finds nothing has the task woken when more comes.
        if self.read(pipeline, task)? {
            limits::charge_while_busy(pipeline);
            return Poll::Ready(Ok(Next::Yield));
        }
        self.guard.rest(pipeline, task);
        Poll::Pending
    }

    /// A few large requests fill a buffer, and a write costs more than running them. So it reads on
    /// while more of them have come.
    #[inline]
    fn read_and_run(
        &mut self,
        pipeline: &mut Pipeline,
        task: &mut Context,
    ) -> io::Result<Option<(Stop, bool)>> {
        let (mut turn, bytes_before) = (None, pipeline.client.activity.bytes_in.get());
        loop {
            let has_read = self.read(pipeline, task)?;
            self.check_waiting(pipeline, task);
            if self.can_run(pipeline) {
                turn = Some(self.take_turn(pipeline));
            }
            let reads_on = pipeline.input.awaits_large_request()
                && has_read
                && matches!(turn, None | Some((Stop::Done, _)))
                && pipeline.client.activity.bytes_in.get() - bytes_before < READ_AT_ONCE_MAX;
            if !reads_on {
                return Ok(turn);
            }
            limits::check_input(pipeline);
        }
    }

    #[inline]
    fn take_turn(&self, pipeline: &mut Pipeline) -> (Stop, bool) {
        match &self.waiting {
            // A long wait goes through admission again, which may now answer `BUSY`.
            Waiting::Retrying(retry) if !pipeline.session.is_its_turn() && retry.is_eager() => {
                (Stop::Retry, false)
            }
            _ => pipeline.run_turn(),
        }
    }

    fn can_run(&self, pipeline: &Pipeline) -> bool {
        matches!(self.waiting, Waiting::No | Waiting::Retrying(_)) && pipeline.can_run()
    }

    /// Whether it read anything, or the end.
    fn read(&mut self, pipeline: &mut Pipeline, task: &mut Context) -> io::Result<bool> {
        let stopped = pipeline.client.is(ClientFlags::CLOSING | ClientFlags::DRAINING);
        // What is here runs first, so a fast sender is held back by its socket.
        if self.input_ended || stopped || self.can_run(pipeline) || pipeline.is_full() {
            return Ok(false);
        }
        let Poll::Ready(len) = pipeline.input.poll_read(&mut self.stream, task)? else {
            return Ok(false);
        };
        self.input_ended = len == 0;
        let client = &pipeline.client;
        client.server.workers[client.worker].bytes_in.add(len as u64);
        client.activity.bytes_in.add(len as u64);
        limits::check_input(pipeline);
        Ok(true)
    }

    /// Ends a wait that is over, and takes in mail behind its reply.
    fn check_waiting(&mut self, pipeline: &mut Pipeline, task: &mut Context) {
        let rung = pipeline.client.mailbox.answer();
        pipeline.client.server.access.follow_change(&pipeline.client);
        match &mut self.waiting {
            Waiting::Deferred if rung => self.waiting = Waiting::No,
            Waiting::Blocked(wait) => {
                let (blocked, timer) = &mut **wait;
                if timer.as_mut().is_some_and(|timer| timer.as_mut().poll(task).is_ready()) {
                    blocked.waiter().time_out();
                }
                if let Poll::Ready(reply) = blocked.poll(task) {
                    pipeline.output.reply().raw(&reply);
                    *pipeline.client.waiter.lock() = None;
                    pipeline.blocked_bytes = 0;
                    self.waiting = Waiting::No;
                }
            }
            _ => {}
        }
        if rung {
            pipeline.client.collect_mail(pipeline.output.reply());
        }
    }

    fn after_turn(&mut self, pipeline: &mut Pipeline, turn: (Stop, bool)) -> Option<Next> {
        let (stop, got_somewhere) = turn;
        if got_somewhere {
            retry::note_progress();
        }
        match (stop, std::mem::replace(&mut self.waiting, Waiting::No)) {
            (Stop::Done, _) => {}
            (Stop::Retry, Waiting::Retrying(mut retry)) if !got_somewhere => {
                let next = if retry.is_eager() { Next::Yield } else { Next::Sleep };
                if let Next::Yield = next {
                    retry.give_way();
                }
                self.waiting = Waiting::Retrying(retry);
                return Some(next);
            }
            (Stop::Retry, _) => {
                self.waiting = Waiting::Retrying(Retry::new());
                return Some(Next::Yield);
            }
            (Stop::Deferred, waiting) if pipeline.client.is(ClientFlags::NEEDS_OUTSIDE) => {
                pipeline.client.set(ClientFlags::NEEDS_OUTSIDE, false);
                self.waiting = waiting;
                return Some(Next::RunOutside);
            }
            (Stop::Deferred, _) => {
                pipeline.session.stand_down();
                self.waiting = Waiting::Deferred;
            }
            (Stop::Blocked, _) => {
                let blocked = pipeline.session.take_blocked().expect("the batch stopped on it");
                *pipeline.client.waiter.lock() = Some(Arc::clone(blocked.waiter()));
                pipeline.blocked_bytes = blocked.held_bytes();
                let timer = blocked.timeout.map(|timeout| Box::pin(sleep(timeout)));
                self.waiting = Waiting::Blocked(Box::new((blocked, timer)));
            }
        }
        None
    }

    fn write(&mut self, pipeline: &mut Pipeline, task: &mut Context) -> io::Result<()> {
        if pipeline.client.is(ClientFlags::KILLED) {
            return Err(io::ErrorKind::ConnectionAborted.into());
        }
        limits::check_hard_limit(pipeline)?;
        let written = pipeline.output.write(&mut self.stream, task)?;
        let (client, unwritten) = (&pipeline.client, pipeline.output.len());
        client.server.workers[client.worker].bytes_out.add(written as u64);
        client.activity.bytes_out.add(written as u64);
        client.activity.output_bytes.store(unwritten, Relaxed);
        client.note_unwritten(unwritten);
        if unwritten > 0 && !pipeline.can_run() {
            // It may be long before the request that was being retried runs again.
            pipeline.session.stand_down();
        }
        self.guard.check_output(pipeline, task)
    }

    /// What to do at once, if there is more to run or nothing left to wait for.
    fn unfinished(&mut self, pipeline: &Pipeline) -> Option<Next> {
        if self.can_run(pipeline) {
            return Some(Next::Yield);
        }
        let ending =
            self.input_ended || pipeline.client.is(ClientFlags::CLOSING | ClientFlags::DRAINING);
        if ending && let Waiting::Blocked(wait) = &self.waiting {
            // A client that has gone must not be given an element.
            if !wait.0.waiter().answer_with(|_| {}) {
                return Some(Next::Yield);
            }
            pipeline.client.set(ClientFlags::CLOSING, true);
        }
        (pipeline.dismissed || ending && pipeline.output.is_sent()).then_some(Next::Close)
    }

    /// Closing a socket with unread input resets it, which can destroy replies still on their way.
    /// A client that was `dismissed` may be in the middle of a request, and reads only after it.
    async fn linger(&mut self, dismissed: bool) {
        let has_unread = matches!(timeout(Duration::ZERO, self.stream.read_u8()).await, Ok(Ok(_)));
        if (has_unread || dismissed)
            && matches!(timeout(LINGER, self.stream.shutdown()).await, Ok(Ok(())))
        {
            _ = timeout(LINGER, tokio::io::copy(&mut self.stream, &mut tokio::io::sink())).await;
        }
    }
}
