//! Clients that watch keys or wait on them. They stay with the database's number when databases
//! are flushed or swapped.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::task::{Context, Poll, Waker};

use ebbcache_protocol::Resp;
use hashbrown::HashTable;
use parking_lot::Mutex;

use super::database::Key;
use crate::table::KeyHash;
use crate::value::{AnyView, Kind};

/// Shared by a client and the keys that it watches.
#[derive(Default)]
pub struct Watch {
    is_spoiled: AtomicBool,
    is_written: AtomicBool,
}

impl Watch {
    /// Expiry and eviction are not `by_command`.
    pub fn spoil(&self, by_command: bool) {
        self.is_spoiled.store(true, Ordering::Relaxed);
        self.is_written.fetch_or(by_command, Ordering::Relaxed);
    }

    /// Exact while the shards of the watched keys are held.
    pub fn is_spoiled(&self) -> bool {
        self.is_spoiled.load(Ordering::Relaxed)
    }

    /// Whether a command has spoiled it.
    pub fn is_written(&self) -> bool {
        self.is_written.load(Ordering::Relaxed)
    }
}

/// What must be true of one of a waiter's keys for its command to have something to reply.
pub trait Condition: Send + Sync {
    fn holds(&self, request: &[Vec<u8>], key: &[u8], value: Option<AnyView>, now: u64) -> bool;

    /// Whether it can come to hold with no change to a key.
    fn depends_on_time(&self) -> bool {
        false
    }
}

pub enum Awaited {
    /// Any value of this type.
    Kind(Kind),
    Condition(Box<dyn Condition>),
}

/// A blocked command. Whoever moves it out of `Waiting` decides its fate, so a reply, a timeout
/// and a disconnect never both happen.
pub struct Waiter {
    pub request: Vec<Vec<u8>>,
    pub(crate) version: Resp,
    pub(crate) awaited: Awaited,
    /// Whether serving it writes to a second key.
    pub(crate) moves: bool,
    /// The log's offset after the effects of serving it, or 0. It is set before the answer is.
    pub(crate) logged_to: AtomicU64,
    state: Mutex<WaiterState>,
}

enum WaiterState {
    Waiting(Option<Waker>),
    Answered(Vec<u8>),
    Gone,
}

impl Waiter {
    pub(crate) fn new(request: Vec<Vec<u8>>, version: Resp, awaited: Awaited, moves: bool) -> Self {
        let state = Mutex::new(WaiterState::Waiting(None));
        Self { request, version, awaited, moves, logged_to: AtomicU64::new(0), state }
    }

    /// Whether it can be served while `key` has `value`.
    pub(crate) fn is_ready(&self, key: &[u8], value: Option<AnyView>, now: u64) -> bool {
        match &self.awaited {
            Awaited::Kind(kind) => value.is_some_and(|value| value.kind == *kind),
            Awaited::Condition(condition) => condition.holds(&self.request, key, value, now),
        }
    }

    pub(crate) fn depends_on_time(&self) -> bool {
        matches!(&self.awaited, Awaited::Condition(condition) if condition.depends_on_time())
    }

    /// If it still waits, ends the wait with the encoded reply that `answer` makes.
    pub fn answer(&self, answer: impl FnOnce(Resp) -> Vec<u8>) -> bool {
        let mut state = self.state.lock();
        let WaiterState::Waiting(waker) = &mut *state else { return false };
        let waker = waker.take();
        *state = WaiterState::Answered(answer(self.version));
        drop(state);
        waker.into_iter().for_each(Waker::wake);
        true
    }

    /// The encoded reply, once there is one.
    pub(crate) fn poll(&self, task: &Context) -> Poll<Vec<u8>> {
        let mut state = self.state.lock();
        match std::mem::replace(&mut *state, WaiterState::Gone) {
            WaiterState::Answered(reply) => Poll::Ready(reply),
            _ => {
                *state = WaiterState::Waiting(Some(task.waker().clone()));
                Poll::Pending
            }
        }
    }

    pub(crate) fn abandon(&self) {
        *self.state.lock() = WaiterState::Gone;
    }
}

struct Line<T> {
    database: usize,
    key: Box<[u8]>,
    clients: VecDeque<Arc<T>>,
}

/// For each key, the interested clients in order of arrival.
pub struct Interests<T> {
    lines: HashTable<Line<T>>,
}

impl<T> Default for Interests<T> {
    fn default() -> Self {
        Self { lines: HashTable::new() }
    }
}

fn is_for<T>(database: usize, key: Key) -> impl Fn(&Line<T>) -> bool {
    move |line| line.database == database && *line.key == *key.bytes
}

impl<T> Interests<T> {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    pub fn key_count(&self) -> usize {
        self.lines.len()
    }

    /// The number of keys that have such a client.
    pub fn keys_with(&self, is_such: impl Fn(&T) -> bool) -> usize {
        self.lines.iter().filter(|line| line.clients.iter().any(|client| is_such(client))).count()
    }

    pub fn add(&mut self, database: usize, key: Key, client: Arc<T>) {
        let rehash = |line: &Line<T>| KeyHash::of(&line.key).spread();
        let line = self.lines.entry(key.hash.spread(), is_for(database, key), rehash);
        let new = || Line { database, key: key.bytes.into(), clients: VecDeque::new() };
        line.or_insert_with(new).into_mut().clients.push_back(client);
    }

    /// Whether the client was there.
    pub fn remove(&mut self, database: usize, key: Key, client: &Arc<T>) -> bool {
        let Ok(mut line) = self.lines.find_entry(key.hash.spread(), is_for(database, key)) else {
            return false;
        };
        let clients = &mut line.get_mut().clients;
        let place = clients.iter().position(|other| Arc::ptr_eq(other, client));
        let removed = place.and_then(|place| clients.remove(place)).is_some();
        if clients.is_empty() {
            line.remove();
        }
        removed
    }

    pub fn of(&self, database: usize, key: Key) -> impl Iterator<Item = &Arc<T>> {
        let line = self.lines.find(key.hash.spread(), is_for(database, key));
        line.into_iter().flat_map(|line| &line.clients)
    }

    /// Every key of interest, with its database.
    pub fn keys(&self) -> impl Iterator<Item = (usize, &[u8])> {
        self.lines.iter().map(|line| (line.database, &*line.key))
    }
}
