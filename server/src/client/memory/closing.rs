//! Closes clients for their memory, the largest first.

use std::cmp::Reverse;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::holdings::Fate;
use crate::client::{Client, ClientFlags};
use crate::server::Server;

/// The last reply of a client that is closed.
pub const EVICTED: &str = "OOM clients hold more than memory allows, and this one the most";
pub(super) const TOO_MUCH: &str = "clients hold too much memory";
const MODEST_BYTES_MAX: usize = 128 << 10;
/// The longest that other clients pause for a closed one's worker to free its memory.
const PAUSE_MAX: Duration = Duration::from_secs(1);

/// Its charge stands until its worker has freed the memory.
pub(super) fn evict(client: &Client, reason: &str) {
    if client.holdings.fate.compare_exchange(Fate::Open, Fate::Evicted).is_ok() {
        let (memory, bytes) = (&client.server.client_memory, client.holdings.charged());
        tracing::warn!(client = client.id, address = client.address(), bytes, "closed: {reason}");
        memory.evicted.fetch_add(1, Relaxed);
        memory.leaving.fetch_add(1, Relaxed);
        client.signal(ClientFlags::EVICTED | ClientFlags::CLOSING);
    }
}

pub(super) fn has_hung_up(client: &Client) -> bool {
    let mut watched = libc::pollfd { fd: client.fd, events: libc::POLLRDHUP, revents: 0 };
    // SAFETY: the list has one entry. If the socket has just been closed, so has the client.
    unsafe { libc::poll(&mut watched, 1, 0) > 0 }
}

/// Whether it holds no more than a pipeline of small requests does, and asks for no more.
pub(super) fn is_modest(client: &Client) -> bool {
    client.holdings.charged() <= MODEST_BYTES_MAX && !client.holdings.is_in_line.load(Relaxed)
}

pub(super) fn holders(server: &Server) -> Vec<Arc<Client>> {
    server.clients.matching(|client| client.holdings.charged() > 0)
}

/// Closes the largest `candidates` until they, with those who are leaving already, free `bytes`.
pub(super) fn close_largest(mut candidates: Vec<Arc<Client>>, mut bytes: usize, reason: &str) {
    candidates.sort_by_cached_key(|client| {
        let is_leaving = client.holdings.fate.load() != Fate::Open;
        Reverse((is_leaving, !is_modest(client), client.holdings.charged()))
    });
    for client in candidates {
        if bytes == 0 {
            break;
        }
        bytes = bytes.saturating_sub(client.holdings.charged());
        evict(&client, reason);
        client.discard_mail();
    }
}

/// Closes clients if they are past a bound. The caller holds no mailbox.
pub(super) fn close_excess(server: &Server) {
    let memory = &server.client_memory;
    let Some(mut last_closing) = memory.last_closing.try_lock() else { return };
    let excess = memory.excess_for_budget().max(memory.excess_for_process(0));
    if excess > 0 {
        let before = memory.evicted.load(Relaxed);
        close_largest(holders(server), excess, TOO_MUCH);
        if memory.evicted.load(Relaxed) != before {
            *last_closing = Some(Instant::now());
        }
    }
}

/// As `close_excess`, unless memory is about to be freed anyway.
#[cold]
pub(super) fn relieve(server: &Server) {
    if server.client_memory.leaving.load(Relaxed) <= 0 {
        close_excess(server);
    }
}

/// Asked before each turn, since small writes can fill the room that data had lent to clients. True
/// while the process could not survive more, and a client that has been closed still holds memory.
#[inline]
pub fn must_pause(client: &Client) -> bool {
    client.server.client_memory.is_watched() && is_awaiting_relief(client)
}

#[cold]
fn is_awaiting_relief(client: &Client) -> bool {
    let memory = &client.server.client_memory;
    if memory.excess_for_process(0) == 0 {
        return false;
    }
    relieve(client.server);
    memory.leaving.load(Relaxed) > 0
        && !client.is(ClientFlags::CLOSING | ClientFlags::KILLED)
        && memory.last_closing.lock().is_some_and(|when| when.elapsed() < PAUSE_MAX)
}
