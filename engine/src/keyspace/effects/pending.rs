//! The effects of one command, transaction or step of housekeeping, until they are committed.
//!
//! They count toward the total. A script can make them far larger than the data, by writing one key
//! again and again, and it must not be cut short for that. So effects that cost too much are given
//! up, all of them, and their commit leaves a gap in the log. No reader gets past a gap: each has
//! the state from before the command, and starts again from a snapshot.

use ebbcache_protocol::encode_request;

use crate::keyspace::{Held, Keyspace};

/// A worker's buffer gives back what it has beyond this.
const KEPT_BYTES: usize = 64 << 10;
/// This fraction of the capacity is taken without asking, so that clients who hold all the rest for
/// a moment cause no gap.
const UNASKED_DIVISOR: usize = 64;
/// Once they are longer than both this and the data set, a snapshot is the cheaper way.
const WORTH_KEEPING_BYTES: usize = 64 << 20;
/// At least what frames a word, or a request, and what a `SELECT` takes.
const FRAMING_BYTES: usize = 32;

#[derive(Default)]
pub struct Pending {
    /// With a `SELECT` wherever the database changes, but none in front.
    pub bytes: Vec<u8>,
    pub count: usize,
    pub first_database: usize,
    pub last_database: usize,
    pub is_given_up: bool,
    /// While the buffer is larger than what is kept.
    held: Option<Held>,
}

impl Pending {
    #[inline]
    pub fn push(&mut self, keyspace: &Keyspace, database: usize, words: &[impl AsRef<[u8]>]) {
        let text: usize = words.iter().map(|word| word.as_ref().len()).sum();
        let wanted = text + (words.len() + 2) * FRAMING_BYTES;
        if wanted > self.bytes.capacity() - self.bytes.len() && !self.grow(keyspace, wanted) {
            return;
        }
        if self.count == 0 {
            self.first_database = database;
        } else if database != self.last_database {
            encode_select(&mut self.bytes, database);
        }
        (self.last_database, self.count) = (database, self.count + 1);
        encode_request(&mut self.bytes, words);
    }

    /// Makes room for `wanted` more bytes, unless the effects are given up.
    #[cold]
    fn grow(&mut self, keyspace: &Keyspace, wanted: usize) -> bool {
        let len = self.bytes.len();
        let capacity = len + wanted.max(len / 2);
        if self.is_given_up || (capacity > KEPT_BYTES && !is_affordable(keyspace, len, capacity)) {
            *self = Self { is_given_up: true, ..Self::default() };
            return false;
        }
        if capacity > KEPT_BYTES {
            self.held.get_or_insert_with(|| keyspace.new_held()).set(capacity);
        }
        self.bytes.reserve_exact(capacity - len);
        true
    }

    #[inline]
    pub fn clear(&mut self) {
        (self.count, self.is_given_up, self.held) = (0, false, None);
        self.bytes.clear();
        self.bytes.shrink_to(KEPT_BYTES);
    }
}

/// Whether a buffer that holds `len` bytes may grow to `capacity`.
fn is_affordable(keyspace: &Keyspace, len: usize, capacity: usize) -> bool {
    // A replica with as much memory holds a transaction three times over until it has applied it.
    let fits = capacity <= keyspace.capacity() / UNASKED_DIVISOR
        || keyspace.can_survive(capacity + 2 * len);
    fits && len <= WORTH_KEEPING_BYTES.max(keyspace.used_memory())
}

pub fn encode_select(out: &mut Vec<u8>, database: usize) {
    encode_request(out, &["SELECT", itoa::Buffer::new().format(database)]);
}
