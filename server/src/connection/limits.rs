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
use crate::state::ClientFlags;
use crate::worker::buffers::BUFFER_BYTES;

const SOFT_LIMIT_CHECK: Duration = Duration::from_millis(100);
/// How long a waiting connection may keep a buffer that is much larger than its content.
const SLACK_PATIENCE: Duration = Duration::from_secs(1);
/// Charges are multiples of this, and a waiting client that holds less has none.
const CHARGE_STEP: usize = 4 << 10;
/// Nor has one between two turns that holds no more than the buffers that its worker lends.
const UNCHARGED_WHILE_BUSY: usize = 2 * BUFFER_BYTES;

const OVER_QUERY_LIMIT: &str = "ERR the input is larger than client-query-buffer-limit allows";
const OVER_BUDGET: &str = "OOM the request is larger than maxmemory-clients allows";
const OVER_UNAUTHENTICATED_LIMIT: &str = "ERR Protocol error: unauthenticated request length";
const EVICTED: &str = "OOM clients hold more than maxmemory-clients allows, and this one the most";

#[derive(Default)]
pub struct Guard {
    /// Since when its unwritten replies have been over the soft limit.
    over_soft_limit: Option<Instant>,
    /// Wakes it while it is over, since there may be nothing more to write.
    soft_limit_check: Option<Pin<Box<Sleep>>>,
    shrink_timer: Option<Pin<Box<Sleep>>>,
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

impl Guard {
    /// After a write. A client that fails here is not reading, so it cannot be told why.
    #[inline]
    pub fn check_output(&mut self, pipeline: &mut Pipeline, task: &mut Context) -> io::Result<()> {
        let unwritten = pipeline.output.len();
        if unwritten == 0 {
            self.over_soft_limit = None;
            return Ok(());
        }
        pipeline.refresh_settings();
        let (client, limits) = (&pipeline.client, &pipeline.settings.client_output_buffer_limit);
        let limit = if client.is_in_pubsub_class() { limits.pubsub } else { limits.normal };
        if limit.is_broken(unwritten, &mut self.over_soft_limit) {
            tracing::warn!(client = client.id, "closed: over client-output-buffer-limit");
        } else if unwritten >= UNAUTHENTICATED_BYTES_MAX && client.must_authenticate() {
            tracing::debug!(client = client.id, "closed: unread replies before authentication");
        } else {
            self.soft_limit_check = self.over_soft_limit.map(|_| Box::pin(sleep(SOFT_LIMIT_CHECK)));
            self.soft_limit_check.iter_mut().for_each(|timer| _ = timer.as_mut().poll(task));
            return Ok(());
        }
        client.server.output_limit_disconnections.fetch_add(1, Relaxed);
        Err(io::ErrorKind::QuotaExceeded.into())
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
