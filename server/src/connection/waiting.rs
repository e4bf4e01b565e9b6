//! What a connection's next request waits for, as its last turn left it.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use ebbcache_engine::dispatch::{Blocked, Stop};
use tokio::time::{Sleep, sleep};

use super::pipeline::run_turn;
use super::retry::{self, Retry};
use super::state::State;
use crate::client::ClientFlags;
use crate::journal::oversight::note_answer;

pub enum Waiting {
    No,
    /// For a lock or for room.
    Retrying(Retry),
    /// In line, to run a request that needs much.
    ForMemory,
    /// For the mailbox to ring.
    Deferred,
    Blocked(Box<(Blocked, Option<Pin<Box<Sleep>>>)>),
}

/// What the task does between two polls.
pub enum Next {
    /// There is more to do, after the worker's other clients.
    Yield,
    Sleep,
    RunOutside,
    MoveTo(usize),
    Close,
}

impl Waiting {
    #[inline]
    pub fn take_turn(&mut self, state: &mut State) -> (Stop, bool) {
        if let Self::Retrying(retry) = self
            && !state.session.is_its_turn()
            && !retry.is_review_due()
        {
            return (Stop::Retry, false);
        }
        run_turn(state)
    }

    /// Ends a wait that is over, and takes in mail behind its reply.
    pub fn check(&mut self, state: &mut State, task: &mut Context) {
        let rung = state.client.mailbox.answer();
        state.client.server.access.follow_change(&state.client);
        match self {
            Self::Deferred if rung => {
                state.client.set(ClientFlags::AWAITS_RING, false);
                *self = Self::No;
            }
            Self::ForMemory if !state.client.account().is_still_waiting() => {
                *self = Self::No;
            }
            Self::Blocked(wait) => {
                let (blocked, timer) = &mut **wait;
                if timer.as_mut().is_some_and(|timer| timer.as_mut().poll(task).is_ready()) {
                    blocked.waiter().time_out();
                }
                let logged_to = state.session.logged_to;
                if let Poll::Ready(reply) = blocked.poll(task, &mut state.session.logged_to) {
                    if state.client.is(ClientFlags::JOURNALED) {
                        let was_served = state.session.logged_to != logged_to;
                        note_answer(&state.client, blocked.waiter(), &reply, was_served);
                    }
                    state.output.reply().raw_owned(reply.into());
                    *state.client.waiter.lock() = None;
                    state.blocked_bytes = 0;
                    *self = Self::No;
                }
            }
            _ => {}
        }
        if rung {
            state.client.collect_mail(state.output.reply());
        }
    }

    pub fn after_turn(&mut self, state: &mut State, turn: (Stop, bool)) -> Option<Next> {
        let (stop, got_somewhere) = turn;
        if got_somewhere {
            retry::note_progress();
        }
        match (stop, std::mem::replace(self, Self::No)) {
            (Stop::Done, _) => {}
            (Stop::Retry, _) if state.client.is(ClientFlags::AWAITS_RING) => {
                *self = Self::Deferred;
            }
            (Stop::Retry, _) if state.client.account().is_in_line() => {
                state.session.stand_down();
                *self = Self::ForMemory;
            }
            (Stop::Retry, Self::Retrying(mut retry)) if !got_somewhere => {
                let next = if retry.is_eager() { Next::Yield } else { Next::Sleep };
                if let Next::Yield = next {
                    retry.give_way();
                }
                *self = Self::Retrying(retry);
                return Some(next);
            }
            (Stop::Retry, _) => {
                *self = Self::Retrying(Retry::new());
                return Some(Next::Yield);
            }
            (Stop::Deferred, waiting) if state.client.is(ClientFlags::NEEDS_OUTSIDE) => {
                state.client.set(ClientFlags::NEEDS_OUTSIDE, false);
                *self = waiting;
                return Some(Next::RunOutside);
            }
            (Stop::Deferred, _) => {
                state.session.stand_down();
                *self = Self::Deferred;
            }
            (Stop::Blocked, _) => {
                let blocked = state.session.take_blocked().expect("the batch stopped on it");
                *state.client.waiter.lock() = Some(Arc::clone(blocked.waiter()));
                state.blocked_bytes = blocked.held_bytes();
                let timer = blocked.timeout.map(|timeout| Box::pin(sleep(timeout)));
                *self = Self::Blocked(Box::new((blocked, timer)));
            }
        }
        None
    }
}
