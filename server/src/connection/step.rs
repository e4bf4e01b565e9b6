//! Keeps the clients of a crowded round in step: all read, then all run, and then all write.
//!
//! A lone request waits for memory twice, and finds the engine's code driven from the processor's
//! caches by the last write. In step, the requests share both costs, as those of a pipeline do.
//! A connection lets the others catch up by going to the back of the worker's queue. It takes only
//! its few bytes there, so that the round still shares the worker's buffers.

use std::task::{Context, Poll};

use super::state::State;
use super::{memory, pipeline};
use crate::worker::batch::ROOM_BYTES;
use crate::worker::round;

/// A longer input or output has enough work of its own, and is dear to copy. Only a batch pays for that.
const CARRIED_BYTES_MAX: usize = 2 << 10;

/// Where a connection goes on from.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Step {
    #[default]
    Read,
    /// Its read is in the worker's batch.
    Collect,
    Run,
    Write,
}

/// After a read: whether its requests should run with those of the rest of the round.
#[inline]
pub fn runs_in_step(state: &State, batches: bool) -> bool {
    state.input.len() <= if batches { ROOM_BYTES } else { CARRIED_BYTES_MAX }
        && round::join()
        && !state.client.server.client_memory.is_scarce()
        && pipeline::announce_request(state)
}

/// After a turn in step: whether its replies should be written with the others.
#[inline]
pub fn writes_in_step(state: &State) -> bool {
    (1..=CARRIED_BYTES_MAX).contains(&state.output.len())
}

/// Unlike `yield_now`, this does not wait for the next round.
#[inline]
pub fn let_others_catch_up<T>(state: &mut State, task: &mut Context) -> Poll<T> {
    state.input.shrink();
    state.output.shrink();
    memory::charge_while_busy(state);
    task.waker().wake_by_ref();
    Poll::Pending
}
