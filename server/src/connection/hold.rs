//! Keeps a connection's replies back until the append-only file has the changes behind them.
//!
//! Meanwhile it neither reads nor runs. If the disk fails first, a write has been made but may not
//! last, so its client gets an error in place of the reply.

use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};

use super::memory;
use super::state::State;
use crate::client::ClientFlags;
use crate::journal::debt::Debt;
use crate::worker::lull;

/// Comes before every write. Ready once the replies may go.
#[inline]
pub fn poll(state: &mut State, task: &Context) -> Poll<()> {
    let is_free = state.client.debts.is_empty() && !state.hold.is_waiting();
    if !is_free && wait(state, task).is_pending() {
        return Poll::Pending;
    }
    let is_blocked = state.blocked_bytes > 0;
    state.hold.answered = state.client.activity.commands.get() - u64::from(is_blocked);
    Poll::Ready(())
}

#[inline(never)]
fn wait(state: &mut State, task: &Context) -> Poll<()> {
    let journal = &state.client.server.journal;
    if let Some(debt) = state.client.debts.take() {
        journal.review_lag();
        if debt != Debt::Logged {
            let has_written = debt == Debt::Wrote || matches!(state.hold.waiting, Some((_, true)));
            state.hold.waiting = Some((journal.rounds.join(task.waker()), has_written));
            // It must keep nobody from a lock while it waits.
            state.session.stand_down();
            lull::forgo_nap();
            state.input.rest();
            memory::charge_at_rest(state);
        }
    }
    let Some((round, has_written)) = state.hold.waiting else { return Poll::Ready(()) };
    match journal.rounds.poll(round) {
        Poll::Pending if state.client.is(ClientFlags::KILLED | ClientFlags::EVICTED) => {
            state.client.kill()
        }
        Poll::Pending => return Poll::Pending,
        Poll::Ready(false) if has_written => withdraw_replies(state),
        Poll::Ready(_) => {}
    }
    state.hold.waiting = None;
    Poll::Ready(())
}

/// Only the reply to a lone command can be told from the rest. Otherwise the connection ends.
#[cold]
fn withdraw_replies(state: &mut State) {
    let client = &state.client;
    let is_between_replies =
        client.activity.output_bytes.load(Relaxed) == 0 && !client.is_blocked();
    let Some(refusal) = client.server.journal.refusal().filter(|_| is_between_replies) else {
        return client.kill();
    };
    let is_lone = client.activity.commands.get() == state.hold.answered + 1
        && state.output.len() > 0
        && !state.session.receives_pushes;
    let reply = state.output.reply();
    reply.clear();
    reply.error([refusal.as_bytes(), b". The write was made, but a crash may undo it"].concat());
    if !is_lone {
        client.set(ClientFlags::CLOSING, true);
    }
}
