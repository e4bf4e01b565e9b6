//! The latest commands that took at least `slowlog-log-slower-than`.

use std::collections::VecDeque;
use std::time::Duration;

use ebbcache_engine::dispatch::{Call, Flags, Registry};

use super::Oversight;
use super::redaction::redacted;
use crate::client::Client;
use crate::settings::Settings;

const WORDS_MAX: usize = 32;
const WORD_BYTES_MAX: usize = 128;

pub struct SlowCommand {
    pub unix_seconds: u64,
    pub duration: Duration,
    /// Redacted and abridged.
    pub words: Vec<Vec<u8>>,
    pub address: String,
    pub client_name: Vec<u8>,
}

#[derive(Default)]
pub struct SlowLog {
    /// Newest first.
    entries: VecDeque<SlowCommand>,
    capacity: usize,
    next_id: u64,
}

impl SlowLog {
    /// Newest first, each with its id.
    pub fn entries(&self) -> impl ExactSizeIterator<Item = (u64, &SlowCommand)> {
        self.entries.iter().enumerate().map(|(age, entry)| (self.next_id - 1 - age as u64, entry))
    }

    pub fn clear(&mut self) {
        self.entries = VecDeque::new();
    }

    pub(super) fn set_capacity(&mut self, capacity: usize) {
        self.capacity = capacity;
        self.entries.truncate(capacity);
    }

    fn push(&mut self, entry: SlowCommand) {
        self.next_id += 1;
        self.entries.push_front(entry);
        self.entries.truncate(self.capacity);
    }
}

pub(super) fn threshold(settings: &Settings) -> Option<Duration> {
    settings.slowlog_log_slower_than_us.try_into().ok().map(Duration::from_micros)
}

fn abridged(word: &[u8]) -> Vec<u8> {
    match word.split_at_checked(WORD_BYTES_MAX) {
        None | Some((_, [])) => word.to_vec(),
        Some((start, rest)) => {
            [start, format!("... ({} more bytes)", rest.len()).as_bytes()].concat()
        }
    }
}

fn summary(registry: &Registry, request: &[&[u8]]) -> Vec<Vec<u8>> {
    let mut words: Vec<_> = redacted(registry, request).take(WORDS_MAX).map(abridged).collect();
    if request.len() > WORDS_MAX {
        let left_out = request.len() - (WORDS_MAX - 1);
        words[WORDS_MAX - 1] = format!("... ({left_out} more arguments)").into_bytes();
    }
    words
}

impl Oversight {
    pub(super) fn log_if_slow(&self, client: &Client, call: &Call, duration: Duration) {
        let is_slow = threshold(&self.settings.get()).is_some_and(|least| duration >= least);
        if is_slow && !call.command.is(Flags::SKIP_SLOWLOG) {
            let entry = SlowCommand {
                unix_seconds: self.unix_time().as_secs(),
                duration,
                words: summary(self.engine.registry, call.request),
                address: client.address(),
                client_name: abridged(&client.labels.lock().name),
            };
            self.slowlog.lock().push(entry);
        }
    }
}
