//! Tests of the engine as a whole, through its commands.

mod adaptive;
mod admission;
mod collections;
mod compression;
mod eviction;
mod expiry;
mod holes;
mod limit;
mod model;
mod sharing;
mod slot_indexes;
mod threads;
mod transactions;
mod whole;

use std::ops::Range;

use ebbcache_protocol::Resp;

use crate::config::{Compression, Policy};
use crate::testing::TestCache;

const OK: &str = "+OK\r\n";
const OUT_OF_MEMORY: &str = "-OOM command not allowed when used memory > 'maxmemory'.\r\n";
pub const MIB: usize = 1 << 20;

/// Without compression, so that a value takes as much memory as it is long.
pub fn limited(maxmemory: usize, policy: &str) -> TestCache {
    let (_, policy) = Policy::NAMES.into_iter().find(|&(name, _)| name == policy).unwrap();
    let mut cache = TestCache::new(Resp::V2);
    cache.configure(|config| (config.maxmemory, config.policy) = (maxmemory, policy));
    cache.configure(|config| config.compression = Compression::Off);
    cache
}

/// The reply to `SET` of a value of `len` bytes.
fn set(cache: &mut TestCache, key: &str, len: usize, options: &[&str]) -> String {
    let value = "v".repeat(len);
    String::from_utf8(cache.run(&[&["SET", key, &value], options].concat())).unwrap()
}

/// Sets the keys `prefix0`, `prefix1` and so on.
#[track_caller]
fn fill(cache: &mut TestCache, prefix: &str, numbers: Range<usize>, len: usize, options: &[&str]) {
    for n in numbers {
        assert_eq!(set(cache, &format!("{prefix}{n}"), len, options), OK, "{prefix}{n}");
    }
}

/// Sets keys until one is refused, and gives their number.
fn fill_up(cache: &mut TestCache, prefix: &str, len: usize) -> usize {
    (0..).find(|n| set(cache, &format!("{prefix}{n}"), len, &[]) == OUT_OF_MEMORY).unwrap()
}

/// How many of the keys exist, found without using them.
fn existing(cache: &mut TestCache, prefix: &str, numbers: Range<usize>) -> usize {
    numbers.filter(|n| cache.run(&["EXISTS", &format!("{prefix}{n}")]) == b":1\r\n").count()
}
