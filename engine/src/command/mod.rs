//! The commands that work on keys: a module to a family, each closing with its declarations.

mod bitmap;
mod common;
mod database;
mod deadline;
mod dump;
mod geo;
mod hash;
mod hyperloglog;
mod key;
mod list;
mod random;
mod set;
mod sort;
mod sorted_set;
mod stream;
mod string;
mod transaction;

use crate::dispatch::Family;
pub use sort::sort_option_needing_all_keys;

/// What a handler module needs.
pub mod prelude {
    pub use ebbcache_protocol::Reply;

    pub use crate::dispatch::Arity::{AtLeast, Exactly};
    pub use crate::dispatch::{
        Access, Args, Command, Context, Family, Flags, Group, Keys, Locking,
    };
    pub use crate::error::{CommandError, Result};
    pub use crate::event::Event;
    pub use crate::keyspace::{Lookup, Ttl};
}

#[rustfmt::skip]
pub static FAMILIES: &[Family] = &[
    bitmap::FAMILY,
    database::FAMILY,
    database::SELECTING,
    dump::FAMILY,
    hyperloglog::FAMILY,
    key::FAMILY,
    key::expiry::FAMILY,
    key::inspect::MEMORY,
    key::inspect::OBJECT,
    string::FAMILY,
    list::FAMILY,
    sort::FAMILY,
    sorted_set::FAMILY,
    geo::FAMILY,
    hash::FAMILY,
    set::FAMILY,
    stream::FAMILY,
    transaction::FAMILY,
];
