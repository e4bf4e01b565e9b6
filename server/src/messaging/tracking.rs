//! Client-side caching: tells a client when a key that it may have cached stops being current.
//!
//! A read is remembered, and a change is told, while the key's shard is held. So every change after
//! a read finds its reader, and the message is queued behind that read's reply.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ebbcache_engine::dispatch::{Call, Flags};
use parking_lot::Mutex;

use super::invalidation::{invalidate, with_key_list};
use super::prefixes::Prefixes;
use super::read_keys::{ReadKeys, Readers};
use super::tracker::TrackingMode;
use crate::client::{Client, ClientFlags, Roster};

/// About 500 keys: what housekeeping sheds at a time after a bound has been lowered.
const SHED_BYTES_MAX: usize = 80 << 10;

pub struct Tracking {
    roster: Arc<Roster>,
    /// The ids of the clients that track. The engine reports changes while there are any.
    clients: Mutex<BTreeSet<u64>>,
    pub read_keys: ReadKeys,
    pub prefixes: Prefixes,
}

impl Tracking {
    pub(super) fn new(roster: &Arc<Roster>) -> Self {
        Self {
            roster: Arc::clone(roster),
            clients: Mutex::default(),
            read_keys: ReadKeys::default(),
            prefixes: Prefixes::default(),
        }
    }

    pub fn client_count(&self) -> usize {
        self.clients.lock().len()
    }

    /// `writer` is the client whose own command made the change.
    pub fn invalidate_key(&self, key: &[u8], writer: Option<u64>) {
        self.prefixes.gather(key, writer);
        if let Some(readers) = self.read_keys.forget(key) {
            self.tell_readers(key, &readers, writer);
        }
    }

    fn tell_readers(&self, key: &[u8], readers: &[u64], writer: Option<u64>) {
        with_key_list(std::iter::once(key), |keys| {
            for client in readers.iter().filter_map(|&id| self.roster.find(id as i64)) {
                let mode = client.tracker.mode();
                let is_own = mode.contains(TrackingMode::NOLOOP) && writer == Some(client.id);
                if !is_own && !mode.contains(TrackingMode::BCAST) {
                    invalidate(&client, Some(keys));
                }
            }
        });
    }

    /// Every shard is held, so no read is remembered meanwhile.
    pub fn invalidate_all(&self) {
        let ids = self.clients.lock();
        ids.iter()
            .filter_map(|&id| self.roster.find(id as i64))
            .for_each(|client| invalidate(&client, None));
        self.read_keys.clear();
    }

    fn shed_read_keys(&self, bytes: usize) -> bool {
        let tell = |key: &[u8], readers: &Readers| self.tell_readers(key, readers, None);
        self.read_keys.shed(bytes, tell)
    }

    /// A slice of housekeeping. Says whether there is more to do.
    pub fn trim(&self) -> bool {
        self.shed_read_keys(SHED_BYTES_MAX)
    }

    /// Turns tracking on, or changes its options and adds to its prefixes.
    pub fn start(&self, client: &Client, mode: TrackingMode, redirect: u64, prefixes: &[&[u8]]) {
        client.tracker.mode.store(mode.bits(), Relaxed);
        client.tracker.redirect.store(redirect, Relaxed);
        client.set(ClientFlags::TRACKING, true);
        for &prefix in prefixes {
            if client.tracker.prefixes.lock().0.insert(prefix.into(), ()).is_none() {
                client.holdings.add_name(prefix);
            }
            self.prefixes.add(prefix, self.roster.share(client));
        }
        let mut clients = self.clients.lock();
        clients.insert(client.id);
        client.server.engine.keyspace.report_changes(true);
    }

    pub fn stop(&self, client: &Client) {
        if !client.is(ClientFlags::TRACKING) {
            return;
        }
        client.set(ClientFlags::TRACKING, false);
        client.tracker.mode.store(0, Relaxed);
        let prefixes = std::mem::take(&mut client.tracker.prefixes.lock().0);
        for prefix in prefixes.keys() {
            self.prefixes.remove(prefix, client);
            client.holdings.remove_name(prefix);
        }
        let mut clients = self.clients.lock();
        clients.remove(&client.id);
        if clients.is_empty() {
            client.server.engine.keyspace.report_changes(false);
            self.read_keys.clear();
        }
    }

    /// After each command of a tracking client. A script counts by the commands that it calls.
    pub fn remember_reads(&self, client: &Client, call: &Call) {
        let mode = client.tracker.mode();
        let is_wanted = !mode.contains(TrackingMode::BCAST)
            && mode.contains(TrackingMode::OPTIN) == mode.contains(TrackingMode::CACHING);
        if !is_wanted || !call.command.is(Flags::READONLY) || call.command.is(Flags::RUNS_SCRIPT) {
            return;
        }
        call.command.for_each_key(call.request, |key, _| {
            match self.read_keys.remember(key, client.id) {
                Some(added) => _ = self.shed_read_keys(added),
                None => self.tell_readers(key, &[client.id], None),
            }
        });
    }
}
