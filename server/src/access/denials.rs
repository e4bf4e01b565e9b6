//! What was refused: the entries of `ACL LOG`, and the counts in `INFO`.

use std::collections::VecDeque;

use ebbcache_engine::dispatch::Origin;

use super::UserTable;
use crate::client::{Client, Description};

/// A refusal joins an equal one among this many of the latest, if that is as recent as this.
const GROUPED_AMONG: usize = 10;
const GROUPED_WITHIN_MS: u64 = 60_000;
/// Of a key, a channel or a user's name.
const KEPT_BYTES_MAX: usize = 1024;
const DESCRIPTION_BYTES_MAX: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    Auth,
    Command,
    Key,
    Channel,
    Database,
}

impl Reason {
    pub fn name(self) -> &'static str {
        ["auth", "command", "key", "channel", "database"][self as usize]
    }
}

#[derive(PartialEq, Eq)]
pub struct Refusal {
    pub reason: Reason,
    pub context: &'static str,
    pub object: Vec<u8>,
    pub username: Vec<u8>,
}

fn clipped(text: &[u8], most: usize) -> Vec<u8> {
    text[..text.len().min(most)].into()
}

impl Refusal {
    pub(super) fn new(reason: Reason, origin: Origin, object: &[u8], username: &[u8]) -> Self {
        let context = match origin {
            Origin::Client => "toplevel",
            Origin::Queueing | Origin::Exec => "multi",
            Origin::Script => "lua",
        };
        let [object, username] = [object, username].map(|text| clipped(text, KEPT_BYTES_MAX));
        Self { reason, context, object, username }
    }
}

pub struct Entry {
    pub id: u64,
    pub refusal: Refusal,
    pub count: u64,
    /// The latest client, as `CLIENT INFO` has it.
    pub client: Vec<u8>,
    /// UNIX milliseconds.
    pub created_ms: u64,
    pub updated_ms: u64,
}

#[derive(Default)]
pub struct Denials {
    /// Newest first.
    pub entries: VecDeque<Entry>,
    next_id: u64,
    totals: [u64; 5],
}

impl Denials {
    pub fn total(&self, reason: Reason) -> u64 {
        self.totals[reason as usize]
    }

    fn add(&mut self, refusal: Refusal, client: Vec<u8>, now_ms: u64) {
        self.totals[refusal.reason as usize] += 1;
        let is_like = |entry: &Entry| {
            entry.refusal == refusal && now_ms.abs_diff(entry.updated_ms) <= GROUPED_WITHIN_MS
        };
        let like = self.entries.iter().take(GROUPED_AMONG).position(is_like);
        let (id, count, created_ms) = match like.and_then(|at| self.entries.remove(at)) {
            Some(earlier) => (earlier.id, earlier.count + 1, earlier.created_ms),
            None => (self.next_id, 1, now_ms),
        };
        self.next_id = self.next_id.max(id + 1);
        self.entries.push_front(Entry {
            id,
            refusal,
            count,
            client,
            created_ms,
            updated_ms: now_ms,
        });
    }
}

impl UserTable {
    /// `command` is the one that the client is running.
    pub(super) fn record_refusal(&self, client: &Client, refusal: Refusal, command: &str) {
        let now_ms = client.server.engine.keyspace.clock().now_ms();
        let mut line = String::new();
        Description { client, now_ms, running: Some(command) }.add_to(&mut line);
        let capacity = self.settings.get().acllog_max_len;
        let mut denials = self.denials.lock();
        denials.add(refusal, clipped(line.trim_end().as_bytes(), DESCRIPTION_BYTES_MAX), now_ms);
        denials.entries.truncate(capacity);
    }
}
