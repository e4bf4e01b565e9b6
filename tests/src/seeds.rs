//! Which seeds a random test runs.

use std::env;
use std::ops::Range;

/// The range in `EBBCACHE_SEEDS`, if that is set.
pub fn seeds_or(default: Range<u64>) -> Range<u64> {
    let Ok(range) = env::var("EBBCACHE_SEEDS") else { return default };
    let parse = || {
        let (start, end) = range.split_once("..")?;
        Some(start.parse().ok()?..end.parse().ok()?)
    };
    parse().expect("EBBCACHE_SEEDS is a range such as 0..5000")
}
