//! A stream's layouts. Each revision adds to the one before:
//!
//! ```text
//! stream    | nodes | length | last ID | 2: first ID, highest deleted, added | groups | 4: producers |
//! node      | first ID, as a string | listpack: live, deleted, count, names, 0, entries |
//! entry     | flags | ms, sequence: from the node's | count, names: unless the node's | values | length |
//! group     | name | last ID | 2: read | pending: ID, time, deliveries | consumers | 5: released IDs |
//! consumer  | name | seen | 3: active | IDs |
//! ```
//! An entry's own names alternate with its values.

pub(super) mod read;
pub(super) mod write;

/// The flags of an entry.
mod flag {
    pub const DELETED: i64 = 1;
    pub const NODE_NAMES: i64 = 2;
}
