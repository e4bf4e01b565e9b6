//! Compresses cold strings and hashes, so that memory holds more of them before any is evicted.
//!
//! ```text
//! a worker's spare time (pace.rs) --\
//! a write that has no room ---------+-> Compressor -> search.rs picks keys, by heat.rs
//! a load at the limit --------------/              -> job.rs copies, compresses, installs
//! ```
//!
//! Each database counts the bytes that have yet to be tried, so nothing runs unless there is work.
//! Near the limit, all but a small share of them are compressed. A *round* is a slower look at
//! every key: for values that have long been idle, and for those that want another dictionary.
//! Commands meet the outcome in `access/expansion.rs`.

pub(in crate::keyspace) mod compressor;
mod heat;
mod job;
mod kit;
pub(in crate::keyspace) mod limits;
pub(in crate::keyspace) mod pace;
mod search;
pub(in crate::keyspace) mod workshop;
