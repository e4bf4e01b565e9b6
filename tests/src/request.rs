//! The ways to spell a command in a test.

use ebbcache_protocol::encode_request;
use ebbcache_protocol::quoting::split_words;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

/// A value that does not compress, and so takes as much memory as it is long.
pub fn noise(len: usize) -> Vec<u8> {
    SmallRng::seed_from_u64(0).random_iter().take(len).collect()
}

/// A line of words, quoted as in `redis-cli` (`r#"SET k "a b\x00""#`), or a list of words that are
/// taken as they are (`["SET", key, value]`). Either is sent as an array of bulk strings.
pub trait Request {
    fn encode(&self, out: &mut Vec<u8>);
}

impl Request for str {
    fn encode(&self, out: &mut Vec<u8>) {
        split_words(self.as_bytes()).expect("balanced quotes").encode(out);
    }
}

impl Request for String {
    fn encode(&self, out: &mut Vec<u8>) {
        self.as_str().encode(out);
    }
}

impl<Word: AsRef<[u8]>> Request for [Word] {
    fn encode(&self, out: &mut Vec<u8>) {
        encode_request(out, self);
    }
}

impl<Word: AsRef<[u8]>, const N: usize> Request for [Word; N] {
    fn encode(&self, out: &mut Vec<u8>) {
        encode_request(out, self);
    }
}

impl<Word: AsRef<[u8]>> Request for Vec<Word> {
    fn encode(&self, out: &mut Vec<u8>) {
        encode_request(out, self);
    }
}

impl<R: Request + ?Sized> Request for &R {
    fn encode(&self, out: &mut Vec<u8>) {
        (**self).encode(out);
    }
}
