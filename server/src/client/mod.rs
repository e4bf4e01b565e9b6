//! One client, as its own commands and other threads see it.

mod activity;
pub mod commands;
mod description;
mod mailbox;
pub mod memory;
mod roster;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};

use bitflags::bitflags;
use ebbcache_engine::Waiter;
use parking_lot::Mutex;

use self::activity::Activity;
use self::mailbox::Mailbox;
use self::memory::{Account, Holdings};
use crate::access::Identity;
use crate::journal::debt::Debts;
use crate::messaging::{Subscriptions, Tracker};
use crate::replication::primary::Handshake;
use crate::server::Server;
pub use description::Description;
pub use roster::Roster;

bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct ClientFlags: u32 {
        const UNAUTHENTICATED = 1;
        const RESP3 = 1 << 1;
        /// Runs nothing more, and closes once its replies are written.
        const CLOSING = 1 << 2;
        /// Closes at once.
        const KILLED = 1 << 3;
        /// The server is stopping: runs what it has received, then closes.
        const DRAINING = 1 << 4;
        /// Its next request runs a script or may wait for one, so must run outside the runtime.
        const NEEDS_OUTSIDE = 1 << 5;
        /// Has sent `SYNC` or `PSYNC`.
        const REPLICA = 1 << 6;
        /// On every client while `min-replicas-to-write` is not met.
        const TOO_FEW_REPLICAS = 1 << 7;
        /// To at least one channel or pattern.
        const SUBSCRIBED = 1 << 8;
        const TRACKING = 1 << 9;
        /// Its mail must stay behind the reply to the transaction that is running.
        const MAIL_PINNED = 1 << 10;
        /// It is this replica's link to its primary.
        const PRIMARY = 1 << 11;
        /// On every client of a replica, by `replica-read-only`.
        const READ_ONLY = 1 << 12;
        const WRITES_LOCALLY = 1 << 13;
        /// On every client while replication says that the keys must not be served.
        const OUT_OF_SERVICE = 1 << 14;
        /// Is being closed for the memory that it holds.
        const EVICTED = 1 << 15;
        const NO_EVICT = 1 << 16;
        /// Has sent `MONITOR`.
        const MONITOR = 1 << 17;
        /// On every client while there is a monitor.
        const MONITORED = 1 << 18;
        /// On every client during `CLIENT PAUSE`.
        const PAUSED = 1 << 19;
        /// Its next request waits for the pause to end.
        const POSTPONED = 1 << 20;
        /// Its request is half done, and has nothing to do until the mailbox rings.
        const AWAITS_RING = 1 << 21;
        /// On every client while the snapshot is being loaded.
        const LOADING = 1 << 24;
        /// On every client while `stop-writes-on-bgsave-error` applies.
        const WRITES_STOPPED = 1 << 25;
        /// On every client while the append-only file is on.
        const JOURNALED = 1 << 26;
        /// On every client from a snapshot until the first write after it.
        const WATCHED_FOR_WRITES = 1 << 27;
        /// Its user may not do everything.
        const RESTRICTED = 1 << 28;
        /// Its waits and subscriptions have yet to be held against its user's new rules.
        const USER_CHANGED = 1 << 29;
    }
}

#[derive(Clone, Copy)]
pub enum Endpoints {
    Tcp { peer: SocketAddr, local: SocketAddr },
    Unix,
}

/// What a client has said about itself; each is empty until set.
#[derive(Default)]
pub struct Labels {
    pub name: Vec<u8>,
    pub library: Vec<u8>,
    pub library_version: Vec<u8>,
}

pub struct Client {
    pub server: &'static Server,
    pub id: u64,
    pub endpoints: Endpoints,
    pub fd: i32,
    /// The index of the worker that it was first given to.
    pub home: usize,
    worker: AtomicUsize,
    /// UNIX milliseconds.
    pub connected_ms: u64,
    flags: AtomicU32,
    pub(crate) identity: Identity,
    pub mailbox: Mailbox,
    pub(crate) subscriptions: Subscriptions,
    pub tracker: Tracker,
    pub labels: Mutex<Labels>,
    /// What it has said with `REPLCONF`.
    pub handshake: Mutex<Option<Box<Handshake>>>,
    pub activity: Activity,
    pub holdings: Holdings,
    /// What its replies must wait for of the append-only file.
    pub debts: Debts,
    /// The blocking command that it waits in.
    pub waiter: Mutex<Option<Arc<Waiter>>>,
}

impl Client {
    /// Lists a new client with the server, on the worker that has the fewest.
    pub fn register(server: &'static Server, endpoints: Endpoints, fd: i32) -> Arc<Self> {
        let load = |worker: &usize| server.workers[*worker].connections.load(Relaxed);
        let worker = (0..server.workers.len()).min_by_key(load).expect("there is a worker");
        server.workers[worker].connections.fetch_add(1, Relaxed);
        let connected_ms = server.engine.keyspace.clock().now_ms();
        let client = Arc::new(Self {
            server,
            id: server.connections_received.fetch_add(1, Relaxed) + 1,
            endpoints,
            fd,
            home: worker,
            worker: worker.into(),
            connected_ms,
            flags: AtomicU32::new(0),
            identity: server.access.anonymous(),
            mailbox: Mailbox::default(),
            subscriptions: Subscriptions::default(),
            tracker: Tracker::default(),
            labels: Mutex::default(),
            handshake: Mutex::default(),
            activity: Activity::since(connected_ms),
            holdings: Holdings::default(),
            debts: Debts::default(),
            waiter: Mutex::default(),
        });
        // Listed first, so that it misses no change to the default user.
        server.clients.enrol(Arc::clone(&client));
        server.access.log_out(&client);
        client
    }

    pub fn unregister(&self) {
        self.server.oversight.monitors.remove(self);
        self.server.workers[self.home].connections.fetch_sub(1, Relaxed);
        self.server.clients.remove(self);
    }

    /// The index of the worker that serves it now.
    #[inline]
    pub fn worker(&self) -> usize {
        self.worker.load(Relaxed)
    }

    /// For its connection, which is on its way there.
    pub fn set_worker(&self, worker: usize) {
        self.worker.store(worker, Relaxed);
    }

    #[inline]
    pub fn flags(&self) -> ClientFlags {
        ClientFlags::from_bits_retain(self.flags.load(Relaxed))
    }

    #[inline]
    pub fn is(&self, any_of: ClientFlags) -> bool {
        self.flags().intersects(any_of)
    }

    pub fn set(&self, flags: ClientFlags, on: bool) {
        if on {
            self.flags.fetch_or(flags.bits(), Relaxed);
        } else {
            self.flags.fetch_and(!flags.bits(), Relaxed);
        }
    }

    #[inline]
    pub fn account(&self) -> Account<'_> {
        Account::of(self)
    }

    /// Changes its labels, which count toward `maxmemory-clients`.
    pub fn relabel<R>(&self, change: impl FnOnce(&mut Labels) -> R) -> R {
        let mut labels = self.labels.lock();
        let outcome = change(&mut labels);
        let Labels { name, library, library_version } = &*labels;
        self.holdings.set_label_bytes(name.len() + library.len() + library_version.len());
        outcome
    }

    /// Sets flags from any thread, and has the connection act on them.
    pub fn signal(&self, flags: ClientFlags) {
        self.set(flags, true);
        self.mailbox.ring();
    }

    /// Whether it is a RESP2 subscriber, which could not tell an ordinary reply from a message.
    #[inline]
    pub fn only_listens(&self) -> bool {
        self.flags() & (ClientFlags::SUBSCRIBED | ClientFlags::RESP3) == ClientFlags::SUBSCRIBED
    }

    /// Whether it has yet to give a password that is still required.
    #[inline]
    pub fn must_authenticate(&self) -> bool {
        self.is(ClientFlags::UNAUTHENTICATED) && !self.server.access.is_open()
    }

    /// Closes it from any thread. From here on it is given no element.
    pub fn kill(&self) {
        self.signal(ClientFlags::KILLED);
        let waiter = self.waiter.lock().clone();
        waiter.inspect(|waiter| _ = waiter.answer_with(|_| {}));
    }

    /// Whether it waits in a blocking command, for another server, or for a pause to end.
    pub fn is_blocked(&self) -> bool {
        self.is(ClientFlags::POSTPONED | ClientFlags::AWAITS_RING) || self.waiter.lock().is_some()
    }

    /// The path that it connected to, unless it is on TCP.
    pub fn unix_socket(&self) -> Option<String> {
        let Endpoints::Unix = self.endpoints else { return None };
        Some(self.server.settings().unixsocket.as_ref()?.display().to_string())
    }

    /// The peer's `ip:port`, or `path:0` on a Unix socket.
    pub fn address(&self) -> String {
        match self.endpoints {
            Endpoints::Tcp { peer, .. } => peer.to_string(),
            Endpoints::Unix => self.local_address(),
        }
    }

    pub fn local_address(&self) -> String {
        match self.endpoints {
            Endpoints::Tcp { local, .. } => local.to_string(),
            Endpoints::Unix => self.unix_socket().unwrap_or_default() + ":0",
        }
    }
}

#[cfg(test)]
mod tests {
    use ebbcache_engine::dispatch::Flags;

    use super::*;
    use crate::messaging::TrackingMode;

    fn check_distinct<F: bitflags::Flags>() {
        for (at, flag) in F::FLAGS.iter().enumerate() {
            for earlier in &F::FLAGS[..at] {
                let overlaps = flag.value().intersects(F::from_bits_retain(earlier.value().bits()));
                assert!(!overlaps, "{} shares a bit with {}", flag.name(), earlier.name());
            }
        }
    }

    #[test]
    fn no_two_flags_share_a_bit() {
        check_distinct::<ClientFlags>();
        check_distinct::<TrackingMode>();
        check_distinct::<Flags>();
    }
}
