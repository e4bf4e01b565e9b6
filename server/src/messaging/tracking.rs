//! Client-side caching: tells a client when a key that it may have cached stops being current.
//!
//! A read is remembered, and a change is told, while the key's shard is held. So every change after
//! a read finds its reader, and the message is queued behind that read's reply.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64};

use bitflags::bitflags;
use ebbcache_engine::dispatch::{Call, Command, Flags, Session};
use ebbcache_engine::error::{CommandError, Result};
use ebbcache_protocol::Resp;
use parking_lot::Mutex;

use super::prefixes::{PrefixMap, Prefixes};
use super::read_keys::{ReadKeys, Readers};
use super::with_encoder;
use crate::client::{Client, ClientFlags};
use crate::server::Server;

/// About 500 keys: what housekeeping sheds at a time after a bound has been lowered.
const SHED_BYTES_MAX: usize = 80 << 10;

bitflags! {
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub struct TrackingMode: u8 {
        const BCAST = 1;
        const OPTIN = 1 << 1;
        const OPTOUT = 1 << 2;
        /// `CLIENT CACHING` has made an exception of the next command.
        const CACHING = 1 << 3;
        const NOLOOP = 1 << 4;
        const BROKEN_REDIRECT = 1 << 5;
    }
}

/// One client's options, while it is `ClientFlags::TRACKING`.
#[derive(Default)]
pub struct Tracker {
    mode: AtomicU8,
    /// The id of the client that gets its invalidations, or 0.
    redirect: AtomicU64,
    prefixes: Mutex<PrefixMap<()>>,
}

impl Tracker {
    pub fn mode(&self) -> TrackingMode {
        TrackingMode::from_bits_retain(self.mode.load(Relaxed))
    }

    pub fn set(&self, mode: TrackingMode, on: bool) {
        if on {
            self.mode.fetch_or(mode.bits(), Relaxed);
        } else if self.mode().intersects(mode) {
            self.mode.fetch_and(!mode.bits(), Relaxed);
        }
    }

    pub fn prefixes(&self) -> Vec<Box<[u8]>> {
        self.prefixes.lock().0.keys().cloned().collect()
    }

    /// Refuses prefixes that would tell it of one key twice.
    pub fn check_prefixes(&self, added: &[&[u8]]) -> Result {
        let overlap = |first: &[u8], which: &str, second: &[u8]| {
            let end = b"'. Prefixes for a single client must not overlap.";
            let which = format!("' overlaps with {which} prefix '");
            Err(CommandError::text(
                [b"ERR Prefix '", first, which.as_bytes(), second, end].concat(),
            ))
        };
        let (existing, mut earlier) = (self.prefixes.lock(), PrefixMap::default());
        for &prefix in added {
            if let Some(other) = earlier.overlapping(prefix) {
                return overlap(other, "another provided", prefix);
            }
            if let Some(other) = existing.overlapping(prefix) {
                return overlap(prefix, "an existing", other);
            }
            earlier.0.insert(prefix.into(), ());
        }
        Ok(())
    }
}

#[derive(Default)]
pub struct Tracking {
    /// The ids of the clients that track. The engine reports changes while there are any.
    clients: Mutex<BTreeSet<u64>>,
    pub read_keys: ReadKeys,
    pub prefixes: Prefixes,
}

impl Tracking {
    pub fn client_count(&self) -> usize {
        self.clients.lock().len()
    }
}

/// Gives `send` the keys as an encoded array, if there are any.
pub(super) fn with_key_list<'k>(keys: impl Iterator<Item = &'k [u8]>, send: impl FnOnce(&[u8])) {
    with_encoder(|list| {
        let header = list.defer();
        let count = keys.map(|key| list.bulk(key)).count();
        list.close_array(header, count);
        if count > 0 {
            send(list.as_bytes());
        }
    });
}

impl Server {
    /// `writer` is the client whose own command made the change.
    pub(crate) fn invalidate_key(&self, key: &[u8], writer: Option<u64>) {
        let tracking = &self.messaging.tracking;
        tracking.prefixes.gather(key, writer);
        if let Some(readers) = tracking.read_keys.forget(key) {
            self.tell_readers(key, &readers, writer);
        }
    }

    fn tell_readers(&self, key: &[u8], readers: &[u64], writer: Option<u64>) {
        with_key_list(std::iter::once(key), |keys| {
            for client in readers.iter().filter_map(|&id| self.client(id as i64)) {
                let mode = client.tracker.mode();
                let is_own = mode.contains(TrackingMode::NOLOOP) && writer == Some(client.id);
                if !is_own && !mode.contains(TrackingMode::BCAST) {
                    client.invalidate(Some(keys));
                }
            }
        });
    }

    /// Every shard is held, so no read is remembered meanwhile.
    pub(crate) fn invalidate_all(&self) {
        let tracking = &self.messaging.tracking;
        let ids = tracking.clients.lock();
        ids.iter()
            .filter_map(|&id| self.client(id as i64))
            .for_each(|client| client.invalidate(None));
        tracking.read_keys.clear();
    }

    fn shed_read_keys(&self, bytes: usize) -> bool {
        let tell = |key: &[u8], readers: &Readers| self.tell_readers(key, readers, None);
        self.messaging.tracking.read_keys.shed(bytes, tell)
    }

    /// A slice of housekeeping. Says whether there is more to do.
    pub fn trim_tracking_table(&self) -> bool {
        self.shed_read_keys(SHED_BYTES_MAX)
    }
}

impl Client {
    /// Turns tracking on, or changes its options and adds to its prefixes.
    pub fn track(&self, mode: TrackingMode, redirect: u64, prefixes: &[&[u8]]) {
        let tracking = &self.server.messaging.tracking;
        self.tracker.mode.store(mode.bits(), Relaxed);
        self.tracker.redirect.store(redirect, Relaxed);
        self.set(ClientFlags::TRACKING, true);
        for &prefix in prefixes {
            if self.tracker.prefixes.lock().0.insert(prefix.into(), ()).is_none() {
                self.holdings.add_name(prefix);
            }
            tracking.prefixes.add(prefix, self.shared());
        }
        let mut clients = tracking.clients.lock();
        clients.insert(self.id);
        self.server.engine.keyspace.report_changes(true);
    }

    pub fn stop_tracking(&self) {
        if !self.is(ClientFlags::TRACKING) {
            return;
        }
        let tracking = &self.server.messaging.tracking;
        self.set(ClientFlags::TRACKING, false);
        self.tracker.mode.store(0, Relaxed);
        let prefixes = std::mem::take(&mut self.tracker.prefixes.lock().0);
        for prefix in prefixes.keys() {
            tracking.prefixes.remove(prefix, self);
            self.holdings.remove_name(prefix);
        }
        let mut clients = tracking.clients.lock();
        clients.remove(&self.id);
        if clients.is_empty() {
            self.server.engine.keyspace.report_changes(false);
            tracking.read_keys.clear();
        }
    }

    /// As `CLIENT GETREDIR` has it: -1 without tracking, 0 without redirection.
    pub fn tracking_redirect(&self) -> i64 {
        if self.is(ClientFlags::TRACKING) { self.tracker.redirect.load(Relaxed) as i64 } else { -1 }
    }

    /// After each command of a tracking client. A script counts by the commands that it calls.
    pub(crate) fn remember_reads(&self, call: &Call) {
        let mode = self.tracker.mode();
        let is_wanted = !mode.contains(TrackingMode::BCAST)
            && mode.contains(TrackingMode::OPTIN) == mode.contains(TrackingMode::CACHING);
        if !is_wanted || !call.command.is(Flags::READONLY) || call.command.is(Flags::RUNS_SCRIPT) {
            return;
        }
        call.command.for_each_key(call.request, |key, _| {
            match self.server.messaging.tracking.read_keys.remember(key, self.id) {
                Some(added) => _ = self.server.shed_read_keys(added),
                None => self.server.tell_readers(key, &[self.id], None),
            }
        });
    }

    /// `CLIENT CACHING` covers one command or transaction, not counting `CLIENT` subcommands.
    pub(crate) fn end_caching_exception(&self, after: Option<&Command>, session: &Session) {
        if session.queued().is_none() && !after.is_some_and(|it| it.name.starts_with("client|")) {
            self.tracker.set(TrackingMode::CACHING, false);
        }
    }

    /// `keys` is an encoded array; `None` stands for all keys.
    pub(super) fn invalidate(&self, keys: Option<&[u8]>) {
        match self.tracking_redirect() {
            -1 => {}
            0 => self.post_invalidation(keys, false),
            id => match self.server.client(id) {
                Some(target) if !target.is(ClientFlags::CLOSING | ClientFlags::KILLED) => {
                    target.post_invalidation(keys, true);
                }
                _ => self.report_broken_redirect(id),
            },
        }
    }

    fn post_invalidation(&self, keys: Option<&[u8]>, redirected: bool) {
        self.post_with(|version| match version {
            Resp::V3 => Some([b">2\r\n$10\r\ninvalidate\r\n", keys.unwrap_or(b"_\r\n")]),
            // Only a subscriber expects what it has not asked for.
            Resp::V2 if redirected && self.is(ClientFlags::SUBSCRIBED) => Some([
                b"*3\r\n$7\r\nmessage\r\n$20\r\n__redis__:invalidate\r\n",
                keys.unwrap_or(b"$-1\r\n"),
            ]),
            Resp::V2 => None,
        });
    }

    fn report_broken_redirect(&self, target: i64) {
        self.tracker.set(TrackingMode::BROKEN_REDIRECT, true);
        with_encoder(|push| {
            push.push(2);
            push.bulk("tracking-redir-broken");
            push.integer(target);
            self.post_with(|version| (version == Resp::V3).then_some([push.as_bytes()]));
        });
    }
}
