//! `maxmemory-clients`: one budget for all that clients hold. Over it, the largest are closed.
//!
//! Each client has two charges, one set by its connection and one by whoever leaves it mail.
//! Both stay at 0 while it holds little, so an ordinary request never writes to the shared total.
//!
//! Invariant: the total is the sum of all charges, apart from changes under way.

use std::cmp::Reverse;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicIsize, AtomicU64, AtomicUsize};

use crossbeam::utils::CachePadded;
use ebbcache_engine::error::{CommandError, Result};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Client, ClientFlags};
use crate::server::Server;
use crate::settings::Settings;

/// What the tables of the client and of the server spend on a subscription or a prefix, beyond
/// their two copies of its name.
const BYTES_PER_NAME: usize = 192;
/// Names that cost less than this in all are charged only after they have been added.
const NAMES_UNCHECKED_BYTES: usize = 64 << 10;
pub const EVICTED: &str =
    "OOM clients hold more than maxmemory-clients allows, and this one the most";
/// Those who are exempt, or about to give everything back.
const UNCHARGED: ClientFlags =
    ClientFlags::NO_EVICT.union(ClientFlags::EVICTED).union(ClientFlags::KILLED);

fn name_cost(name: &[u8]) -> usize {
    2 * name.len() + BYTES_PER_NAME
}

#[derive(Default)]
pub struct ClientMemory {
    /// Signed, since a charge may be taken off by one thread before another has added it.
    total: CachePadded<AtomicIsize>,
    limit: AtomicUsize,
    /// Keeps two threads from each closing clients for the same excess.
    evicting: Mutex<()>,
    exceeded: Notify,
    pub evicted: AtomicU64,
}

impl ClientMemory {
    pub(crate) fn new(settings: &Settings) -> Self {
        Self { limit: settings.client_bytes_max().into(), ..Self::default() }
    }

    pub(crate) fn configure(&self, settings: &Settings) {
        let limit = settings.client_bytes_max();
        if self.limit.swap(limit, Relaxed) > limit {
            self.exceeded.notify_one();
        }
    }

    pub fn total(&self) -> usize {
        self.total.load(Relaxed).try_into().unwrap_or(0)
    }

    /// After a large buffer has been freed. The allocator would keep it resident for seconds, which
    /// is faster, but lets clients take several times a budget that they are close to.
    #[cold]
    pub fn purge_if_tight(&self) {
        if self.total() > self.limit.load(Relaxed) / 4 {
            mimalloc::collect(true);
        }
    }

    fn is_exceeded(&self) -> bool {
        self.total() > self.limit.load(Relaxed)
    }

    fn set(&self, charge: &AtomicUsize, bytes: usize) {
        let before = charge.swap(bytes, Relaxed);
        self.total.fetch_add(bytes.wrapping_sub(before).cast_signed(), Relaxed);
    }
}

/// One client's part.
#[derive(Default)]
pub struct Holdings {
    own: AtomicUsize,
    mail: AtomicUsize,
    /// Subscriptions and tracked prefixes, which the connection includes in its charge.
    names: AtomicUsize,
    /// Likewise, what it has said about itself.
    labels: AtomicUsize,
}

impl Holdings {
    pub fn charged(&self) -> usize {
        self.own.load(Relaxed) + self.mail.load(Relaxed)
    }

    #[inline]
    pub fn name_bytes(&self) -> usize {
        self.names.load(Relaxed) + self.labels.load(Relaxed)
    }

    pub(crate) fn add_name(&self, name: &[u8]) {
        self.names.fetch_add(name_cost(name), Relaxed);
    }

    pub(crate) fn remove_name(&self, name: &[u8]) {
        self.names.fetch_sub(name_cost(name), Relaxed);
    }

    pub(crate) fn set_label_bytes(&self, bytes: usize) {
        self.labels.store(bytes, Relaxed);
    }
}

impl Client {
    /// Told on its own thread, which holds no mailbox. It may evict this very client.
    #[inline]
    pub fn charge(&self, bytes: usize) {
        if self.set_charge(&self.holdings.own, bytes) {
            self.server.evict_clients();
        }
    }

    /// Charges for names before they are added, since each takes many times its size in a request.
    /// Fails if that had this client evicted.
    pub fn afford_names(&self, names: &[&[u8]]) -> Result {
        let added: usize = names.iter().map(|name| name_cost(name)).sum();
        let held = self.holdings.name_bytes();
        if held + added >= NAMES_UNCHECKED_BYTES {
            self.charge(held.max(self.holdings.own.load(Relaxed)) + added);
        }
        if self.is(ClientFlags::EVICTED) { Err(CommandError::new(EVICTED)) } else { Ok(()) }
    }

    /// The sender may hold any lock, so eviction is left to the main thread.
    #[inline]
    pub(crate) fn charge_mail(&self, bytes: usize) {
        if self.set_charge(&self.holdings.mail, bytes) {
            self.server.client_memory.exceeded.notify_one();
        }
    }

    /// Whether that changed it and left the budget exceeded.
    #[inline]
    fn set_charge(&self, charge: &AtomicUsize, bytes: usize) -> bool {
        let bytes = if self.is(UNCHARGED) { 0 } else { bytes };
        bytes != charge.load(Relaxed) && {
            self.server.client_memory.set(charge, bytes);
            self.server.client_memory.is_exceeded()
        }
    }

    /// For a client that has been marked as gone, and so gets no more mail.
    pub fn release_memory(&self) {
        self.discard_mail();
        self.set_charge(&self.holdings.own, 0);
    }
}

impl Server {
    /// Closes the largest clients until the rest fit.
    #[cold]
    fn evict_clients(&self) {
        let memory = &self.client_memory;
        let _alone = memory.evicting.lock();
        if !memory.is_exceeded() {
            return;
        }
        let mut holders = self.clients.matching(|client| client.holdings.charged() > 0);
        holders.sort_by_cached_key(|client| Reverse(client.holdings.charged()));
        for client in holders.iter().take_while(|_| memory.is_exceeded()) {
            let bytes = client.holdings.charged();
            if bytes == 0 || client.is(UNCHARGED) {
                continue;
            }
            let address = client.address();
            tracing::warn!(client = client.id, address, bytes, "closed: over maxmemory-clients");
            memory.evicted.fetch_add(1, Relaxed);
            client.signal(ClientFlags::EVICTED | ClientFlags::CLOSING);
            client.release_memory();
        }
    }

    /// Runs on the main thread for ever.
    pub async fn keep_clients_within_budget(&self) {
        loop {
            self.client_memory.exceeded.notified().await;
            self.evict_clients();
        }
    }
}
