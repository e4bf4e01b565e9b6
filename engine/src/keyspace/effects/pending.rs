//! The effects of one command, transaction or step of housekeeping, until they are committed.

use ebbcache_protocol::encode_request;

/// A worker's buffer gives back what it has beyond this.
const KEPT_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct Pending {
    /// With a `SELECT` wherever the database changes, but none in front.
    pub bytes: Vec<u8>,
    pub count: usize,
    pub first_database: usize,
    pub last_database: usize,
}

impl Pending {
    #[inline]
    pub fn push(&mut self, database: usize, words: &[impl AsRef<[u8]>]) {
        if self.count == 0 {
            self.first_database = database;
        } else if database != self.last_database {
            encode_select(&mut self.bytes, database);
        }
        (self.last_database, self.count) = (database, self.count + 1);
        // Room for the framing too, or a huge value's buffer would double for its last two bytes.
        self.bytes.reserve(words.iter().map(|word| word.as_ref().len() + 32).sum());
        encode_request(&mut self.bytes, words);
    }

    #[inline]
    pub fn clear(&mut self) {
        self.count = 0;
        self.bytes.clear();
        self.bytes.shrink_to(KEPT_BYTES);
    }
}

pub fn encode_select(out: &mut Vec<u8>, database: usize) {
    encode_request(out, &["SELECT", itoa::Buffer::new().format(database)]);
}
