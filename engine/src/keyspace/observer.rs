//! How the keyspace tells the server of what happens to keys.

use crate::event::Event;

/// Hears what happens to keys, while their shards are still held.
pub trait Observer {
    /// Called for the classes in `Config::events`.
    fn key_event(&self, _database: usize, _event: Event, _key: &[u8]) {}
    /// Follows the `key_event` of a hash, while `Config::field_events` is on. A field that the
    /// command changed twice is named twice.
    fn field_event(&self, _database: usize, _event: Event, _key: &[u8], _fields: &[&[u8]]) {}
    /// Called for every write, expiry and eviction, while `Keyspace::report_changes` is on.
    /// `by_command` is false for the last two, and for another client's blocked command.
    fn key_changed(&self, _key: &[u8], _by_command: bool) {}
    /// Follows the `key_changed` calls of one outermost command, or of one step of housekeeping.
    fn changes_ended(&self) {}
    /// A database was flushed, two were swapped, or slots were lost.
    fn keys_replaced(&self) {}
    /// Follows `keys_replaced` if every database was flushed.
    fn flushed_all(&self) {}
    /// Called again and again while the holder of the wide token waits for a shard.
    fn while_waiting(&self) {
        std::thread::yield_now();
    }
}
