//! The adaptive policies: a key's worth is the hits that it promises for each byte and tick.
//!
//! ```text
//! reads, misses, writes -> class and tick, in the record or its ghost    (shard/history.rs)
//!                       -> a sample of keys -> hits by class and age     (learner.rs, model.rs)
//! eviction samples keys -> that figure, by size and time to live -> the least goes
//! ```
//!
//! The idea of hit density is from LHD (Beckmann, Chen and Cidon, NSDI 2018). None of this runs
//! under another policy, or without `maxmemory`.

mod learner;
mod marker;
mod model;
mod scans;

pub use learner::{Learner, Tally};
pub use marker::{Marker, mark_after};
