//! Turns strings and hashes into compressed bytes and back, and trains the dictionaries for that.
//!
//! ```text
//! value -> Flat (flat.rs) -> Encoder (encoder.rs) -> stored bytes (format.rs) -> Flat -> value
//!             \-> Samples -> training thread (training.rs) -> Dictionary <- Library (library.rs)
//! ```
//!
//! It knows nothing of keys. `keyspace/reclaim/compression` decides what is compressed and when.

mod dictionary;
mod encoder;
mod flat;
mod format;
mod library;
#[cfg(test)]
mod tests;
mod training;

pub use dictionary::Dictionary;
pub use encoder::{Encoder, looks_random};
pub use flat::{Expanded, Expansions, Flat};
pub use format::{Compressed, EXPANDER_BYTES, Header};
pub use library::Library;
