//! The estimates against a truth that each test knows, through the engine's commands.

mod families;
mod names;
mod predictions;
mod reasons;

use rand::RngExt;
use rand::rngs::SmallRng;

use crate::testing::TestCache;
use crate::tests::{MIB, limited};

fn is_hit(cache: &mut TestCache, key: &str) -> bool {
    cache.run(&["STRLEN", key]) != b":0\r\n"
}

/// A rank below `count`, each about as likely as its reciprocal.
fn zipf(count: usize, rng: &mut SmallRng) -> usize {
    (count as f64 + 1.0).powf(rng.random()) as usize - 1
}
