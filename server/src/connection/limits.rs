//! Holds one connection to its limits, and tells the client budget what it holds.
//!
//! For a client that holds little, each check is a few comparisons and writes nothing shared.

use std::io;
use std::pin::Pin;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Context;
use std::time::{Duration, Instant};

use tokio::time::{Sleep, sleep};

use super::pipeline::{Pipeline, UNAUTHENTICATED_BYTES_MAX};
use crate::client::{Client, ClientFlags, EVICTED};
use crate::settings::OutputLimit;
use crate::worker::buffers::BUFFER_BYTES;

const SOFT_LIMIT_CHECK: Duration = Duration::from_millis(100);
/// How long a waiting connection may keep a buffer that is much larger than its content.
const SLACK_PATIENCE: Duration = Duration::from_secs(1);
/// Charges are multiples of this, and a waiting client that holds less has none.
const CHARGE_STEP: usize = 4 << 10;
/// Nor has one between two turns that holds no more than the buffers that its worker lends.
const UNCHARGED_WHILE_BUSY: usize = 2 * BUFFER_BYTES;

/// As in Redis, a hard limit below this does not keep ordinary replies from being sent.
const ALWAYS_OFFERED: usize = 16 << 10;

const OVER_QUERY_LIMIT: &str = "ERR the input is larger than client-query-buffer-limit allows";
const OVER_BUDGET: &str = "OOM the request is larger than maxmemory-clients allows";
const OVER_UNAUTHENTICATED_LIMIT: &str = "ERR Protocol error: unauthenticated request length";

#[derive(Default)]
pub struct Guard {
    /// Since when its unwritten replies have been over the soft limit.
    over_soft_limit: Option<Instant>,
    /// Wakes it while it is over, since there may be nothing more to write.
    soft_limit_check: Option<Pin<Box<Sleep>>>,
    shrink_timer: Option<Pin<Box<Sleep>>>,
    evictions_seen: u64,
    /// Turns in a row that it has left to evicted clients.
    turns_yielded: usize,
}

/// Dismisses a client that has been evicted, or whose input is or is declared to be too large.
#[inline]
pub fn check_input(pipeline: &mut Pipeline) {
    let queued = pipeline.session.queued().map_or(0, |(_, bytes)| bytes);
    let input = pipeline.input.bytes().len().max(pipeline.input.wanted);
    if input.saturating_add(queued) > UNAUTHENTICATED_BYTES_MAX {
        check_large_input(pipeline, input, queued);
    }
    if pipeline.client.is(ClientFlags::EVICTED) {
        pipeline.dismiss(EVICTED);
    }
}

fn check_large_input(pipeline: &mut Pipeline, input: usize, queued: usize) {
    if std::mem::take(&mut pipeline.input.has_grown) {
        pipeline.client.server.client_memory.purge_if_tight();
    }
    if pipeline.client.is(ClientFlags::CLOSING) {
        return;
    }
    pipeline.refresh_settings();
    let (client, declared) = (&pipeline.client, pipeline.input.wanted);
    if input.saturating_add(queued) > pipeline.settings.client_query_buffer_limit {
        client.server.input_limit_disconnections.fetch_add(1, Relaxed);
        tracing::warn!(client = client.id, "closed: over client-query-buffer-limit");
        pipeline.dismiss(OVER_QUERY_LIMIT);
    } else if declared > pipeline.budget() {
        client.server.client_memory.evicted.fetch_add(1, Relaxed);
        tracing::warn!(client = client.id, declared, "closed: over maxmemory-clients");
        pipeline.dismiss(OVER_BUDGET);
    } else if declared > UNAUTHENTICATED_BYTES_MAX && client.must_authenticate() {
        tracing::debug!(client = client.id, "closed: a large request before authentication");
        pipeline.dismiss(OVER_UNAUTHENTICATED_LIMIT);
    }
}

/// For a connection that has more to do after the worker's other clients.
#[inline]
pub fn charge_while_busy(pipeline: &Pipeline) {
    charge(pipeline, UNCHARGED_WHILE_BUSY);
}

#[inline]
fn charge(pipeline: &Pipeline, uncharged: usize) {
    let held = pipeline.held_bytes();
    pipeline.client.charge(if held < uncharged { 0 } else { held - held % CHARGE_STEP });
}

/// Before a write, so that the outcome does not depend on how much the socket takes.
#[inline]
pub fn check_hard_limit(pipeline: &mut Pipeline) -> io::Result<()> {
    let unwritten = pipeline.output.len();
    if unwritten > ALWAYS_OFFERED && output_limit(pipeline).is_over_hard(unwritten) {
        return Err(over_output_limit(&pipeline.client));
    }
    Ok(())
}

fn output_limit(pipeline: &mut Pipeline) -> OutputLimit {
    pipeline.refresh_settings();
    let limits = &pipeline.settings.client_output_buffer_limit;
    if pipeline.client.is_in_pubsub_class() { limits.pubsub } else { limits.normal }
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
    /// Whether it lets others go first. An evicted client's charge ends at once, but its buffers
    /// are freed only at its next turn.
    #[inline]
    pub fn yields_to_evicted(&mut self, client: &Client) -> bool {
        let evictions = client.server.client_memory.evicted.load(Relaxed);
        // So it waits no longer than if each of the worker's clients had a turn before it.
        let yields = std::mem::replace(&mut self.evictions_seen, evictions) != evictions
            && !client.is(ClientFlags::CLOSING | ClientFlags::KILLED)
            && self.turns_yielded < client.server.workers[client.worker].connections.load(Relaxed);
        self.turns_yielded = if yields { self.turns_yielded + 1 } else { 0 };
        yields
    }

    /// After a write. A client that fails here is not reading, so it cannot be told why.
    #[inline]
    pub fn check_output(&mut self, pipeline: &mut Pipeline, task: &mut Context) -> io::Result<()> {
        let unwritten = pipeline.output.len();
        if unwritten == 0 {
            self.over_soft_limit = None;
            return Ok(());
        }
        if output_limit(pipeline).is_broken(unwritten, &mut self.over_soft_limit)
            || (unwritten >= UNAUTHENTICATED_BYTES_MAX && pipeline.client.must_authenticate())
        {
            return Err(over_output_limit(&pipeline.client));
        }
        self.soft_limit_check = self.over_soft_limit.map(|_| Box::pin(sleep(SOFT_LIMIT_CHECK)));
        self.soft_limit_check.iter_mut().for_each(|timer| _ = timer.as_mut().poll(task));
        Ok(())
    }

    /// For a connection that is about to wait. A large buffer is not shrunk at once, since a busy
    /// client would only have it grow again.
    #[inline]
    pub fn rest(&mut self, pipeline: &mut Pipeline, task: &mut Context) {
        pipeline.input.rest();
        if pipeline.input.is_slack() || pipeline.output.is_slack() {
            let timer = self.shrink_timer.get_or_insert_with(|| Box::pin(sleep(SLACK_PATIENCE)));
            if timer.as_mut().poll(task).is_ready() {
                self.shrink_timer = None;
                pipeline.input.shrink();
                pipeline.output.shrink();
            }
        }
        pipeline.client.activity.input_bytes.store(pipeline.input.bytes().len(), Relaxed);
        charge(pipeline, CHARGE_STEP);
    }
}
