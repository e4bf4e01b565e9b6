//! Runs on the main thread: measures the process, and keeps the line for memory moving.

use std::time::{Duration, Instant};

use ahash::AHashMap;
use tokio::time::{MissedTickBehavior, interval};

use super::closing;
use super::line::First;
use crate::client::Client;
use crate::server::Server;
use crate::worker::buffers::BUFFER_BYTES;

const PERIOD: Duration = Duration::from_millis(100);
/// A client has stalled if it sends and reads less than `PROGRESS_BYTES` in this time.
const PATIENCE: Duration = Duration::from_secs(2);
const PROGRESS_BYTES: u64 = 256 << 10;
/// Once a client has been first in line for this long, no progress of the others excuses them.
const WAIT_MAX: Duration = Duration::from_secs(30);

/// The wait of the client that is first in line.
struct Wait {
    ticket: u64,
    since: Instant,
    /// When `transferred` was taken.
    marked: Instant,
    /// For each client that held memory then.
    transferred: AHashMap<u64, u64>,
}

fn transferred(client: &Client) -> u64 {
    client.activity.bytes_in.get() + client.activity.bytes_out.get()
}

impl Wait {
    fn new(server: &Server, ticket: u64, since: Instant) -> Self {
        let holders = closing::holders(server);
        let transferred = holders.iter().map(|client| (client.id, transferred(client))).collect();
        Self { ticket, since, marked: Instant::now(), transferred }
    }

    fn has_stalled(&self, client: &Client) -> bool {
        let before = self.transferred.get(&client.id);
        self.since.elapsed() >= WAIT_MAX
            || (!closing::is_modest(client)
                && before.is_some_and(|before| transferred(client) - before < PROGRESS_BYTES))
    }

    /// Closes stalled clients, as far as those who are getting on will not make enough room.
    fn clear_way(&self, server: &Server, first: First) {
        let memory = &server.client_memory;
        let (stalled, moving): (Vec<_>, Vec<_>) = closing::holders(server)
            .into_iter()
            .filter(|client| client.id != first.asker.id)
            .partition(|client| self.has_stalled(client));
        let is_next = memory.with_line(|line| {
            let is_next = !moving.iter().any(|client| line.lead() == Some(client.id))
                && line.first().is_some_and(|now| now.ticket == first.ticket);
            if is_next {
                line.promote(first.asker);
            }
            is_next
        });
        let coming: usize = moving.iter().map(|client| client.holdings.charged()).sum();
        let missing = memory.space().shortfall(first.asker, first.ask).saturating_sub(coming);
        if is_next && missing <= stalled.iter().map(|client| client.holdings.charged()).sum() {
            closing::close_largest(stalled, missing, "stalled while others wait for memory");
        }
    }
}

/// Never returns.
pub async fn keep_within_bounds(server: &Server) {
    let (memory, mut ticks) = (&server.client_memory, interval(PERIOD));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut wait: Option<Wait> = None;
    loop {
        tokio::select! {
            _ = ticks.tick() => {
                memory.measure(server.clients.len());
                wait = tend_line(server, wait);
            }
            () = memory.alarm.notified() => {}
        }
        closing::close_excess(server);
    }
}

fn tend_line(server: &Server, wait: Option<Wait>) -> Option<Wait> {
    let memory = &server.client_memory;
    let (first, waiting) = memory.with_line(|line| {
        line.check_for_hopeless(memory.space());
        Some((line.first()?, line.ids()))
    })?;
    // A waiter's socket is not read, so it would not notice. Those who give up and come back
    // would pile up, each with a buffer, until nothing large could fit.
    let mut suspects: Vec<_> =
        waiting.into_iter().filter_map(|id| server.clients.find(id.cast_signed())).collect();
    if memory.is_scarce() {
        // Nor is the socket of one that waits for a lock.
        suspects.extend(server.clients.matching(|it| it.holdings.charged() >= BUFFER_BYTES));
    }
    suspects.iter().filter(|client| closing::has_hung_up(client)).for_each(|client| client.kill());
    Some(match wait.filter(|wait| wait.ticket == first.ticket) {
        None => Wait::new(server, first.ticket, Instant::now()),
        Some(wait) if wait.marked.elapsed() < PATIENCE => wait,
        Some(wait) => {
            wait.clear_way(server, first);
            Wait::new(server, first.ticket, wait.since)
        }
    })
}
