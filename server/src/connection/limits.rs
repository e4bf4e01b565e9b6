//! Holds one connection to the limits on its input and its unread replies.
//!
//! For a client that holds little, each check is a few comparisons and writes nothing shared.

use std::io;
use std::pin::Pin;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Context;
use std::time::{Duration, Instant};

use tokio::time::{Sleep, sleep};

use super::memory;
use super::state::{State, UNAUTHENTICATED_BYTES_MAX};
use crate::client::memory::EVICTED;
use crate::client::{Client, ClientFlags};
use crate::settings::OutputLimit;

const SOFT_LIMIT_CHECK: Duration = Duration::from_millis(100);
/// How long a waiting connection may keep a buffer that is much larger than its content.
const SLACK_PATIENCE: Duration = Duration::from_secs(1);

/// As in Redis, a hard limit below this does not keep ordinary replies from being sent.
const ALWAYS_OFFERED: usize = 16 << 10;

const OVER_QUERY_LIMIT: &str = "ERR the input is larger than client-query-buffer-limit allows";
const OVER_UNAUTHENTICATED_LIMIT: &str = "ERR Protocol error: unauthenticated request length";

#[derive(Default)]
pub struct Guard {
    /// Since when its unwritten replies have been over the soft limit.
    over_soft_limit: Option<Instant>,
    /// Wakes it while it is over, since there may be nothing more to write.
    soft_limit_check: Option<Pin<Box<Sleep>>>,
    shrink_timer: Option<Pin<Box<Sleep>>>,
}

impl Guard {
    pub fn is_over_soft_limit(&self) -> bool {
        self.over_soft_limit.is_some()
    }
}

/// Dismisses a client that has been evicted, or whose input is or is declared to be too large.
#[inline]
pub fn check_input(state: &mut State) {
    let queued = state.session.queued().map_or(0, |(_, bytes)| bytes);
    let input = state.input.declared_len();
    if input.saturating_add(queued) > UNAUTHENTICATED_BYTES_MAX {
        check_large_input(state, input, queued);
    }
    if state.client.is(ClientFlags::EVICTED) {
        state.dismiss(EVICTED);
    }
}

fn check_large_input(state: &mut State, input: usize, queued: usize) {
    if state.client.is(ClientFlags::CLOSING) {
        return;
    }
    state.refresh_settings();
    let (client, declared) = (&state.client, state.input.wanted);
    if input.saturating_add(queued) > state.settings.client_query_buffer_limit {
        client.server.input_limit_disconnections.fetch_add(1, Relaxed);
        tracing::warn!(client = client.id, "closed: over client-query-buffer-limit");
        state.dismiss(OVER_QUERY_LIMIT);
    } else if declared > UNAUTHENTICATED_BYTES_MAX && client.must_authenticate() {
        tracing::debug!(client = client.id, "closed: a large request before authentication");
        state.dismiss(OVER_UNAUTHENTICATED_LIMIT);
    }
}

/// Before a write, so that the outcome does not depend on how much the socket takes.
#[inline]
pub fn check_hard_limit(state: &mut State) -> io::Result<()> {
    let unwritten = state.output.len();
    if unwritten > ALWAYS_OFFERED && output_limit(state).is_over_hard(unwritten) {
        return Err(over_output_limit(&state.client));
    }
    Ok(())
}

fn output_limit(state: &mut State) -> OutputLimit {
    state.refresh_settings();
    let limits = &state.settings.client_output_buffer_limit;
    if state.client.is_in_pubsub_class() { limits.pubsub } else { limits.normal }
}

#[cold]
fn over_output_limit(client: &Client) -> io::Error {
    if client.must_authenticate() {
        tracing::debug!(client = client.id, "closed: unread replies before authentication");
    } else {
        tracing::warn!(client = client.id, "closed: over client-output-buffer-limit");
    }
    client.server.output_limit_disconnections.fetch_add(1, Relaxed);
    io::ErrorKind::QuotaExceeded.into()
}

impl Guard {
    /// After a write. A client that fails here is not reading, so it cannot be told why.
    #[inline]
    pub fn check_output(&mut self, state: &mut State, task: &mut Context) -> io::Result<()> {
        let unwritten = state.output.len();
        if unwritten == 0 {
            self.over_soft_limit = None;
            return Ok(());
        }
        if output_limit(state).is_broken(unwritten, &mut self.over_soft_limit)
            || (unwritten >= UNAUTHENTICATED_BYTES_MAX && state.client.must_authenticate())
        {
            return Err(over_output_limit(&state.client));
        }
        self.soft_limit_check = self.over_soft_limit.map(|_| Box::pin(sleep(SOFT_LIMIT_CHECK)));
        self.soft_limit_check.iter_mut().for_each(|timer| _ = timer.as_mut().poll(task));
        Ok(())
    }

    /// For a connection that is about to wait. Unless memory is tight, a large buffer is not shrunk
    /// at once, since a busy client would only have it grow again.
    #[inline]
    pub fn rest(&mut self, state: &mut State, task: &mut Context) {
        state.input.rest();
        if (state.input.is_slack() || state.output.is_slack())
            && self.is_time_to_shrink(state, task)
        {
            self.shrink_timer = None;
            state.input.shrink();
            state.output.shrink();
        }
        state.client.activity.input_bytes.store(state.input.len(), Relaxed);
        memory::charge_at_rest(state);
    }

    fn is_time_to_shrink(&mut self, state: &State, task: &mut Context) -> bool {
        state.client.server.client_memory.is_tight() || {
            let timer = self.shrink_timer.get_or_insert_with(|| Box::pin(sleep(SLACK_PATIENCE)));
            timer.as_mut().poll(task).is_ready()
        }
    }
}
