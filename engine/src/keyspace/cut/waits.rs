//! Tells a command whose shards are held whether it must let go and wait for the snapshot.

use std::sync::atomic::Ordering::Relaxed;

use crate::keyspace::Db;

/// The reasons for which a snapshot holds up a command.
pub struct SnapshotWaits<'d, 'a> {
    pub(in crate::keyspace) db: &'d mut Db<'a>,
}

impl SnapshotWaits<'_, '_> {
    #[inline(always)]
    pub fn are_possible(&self) -> bool {
        self.db.keyspace.cuts.is_open()
    }

    /// Whether a write must wait, whatever keys it names.
    pub fn stop_any_write(&self) -> bool {
        let cuts = &self.db.keyspace.cuts;
        // With the token it may reach keys that it does not name.
        cuts.is_sealed.load(Relaxed) || (self.db.guard.held().has_token() && cuts.is_backlog_full())
    }

    /// Whether a command must wait before it reads or `writes` a key in a held shard.
    pub fn stop_at_key(&mut self, key: &[u8], writes: bool) -> bool {
        let key = self.db.key(key);
        let Some(database) = self.db.database(key) else { return false };
        let may_wait =
            database.has_large_values() || (writes && self.db.keyspace.cuts.is_backlog_full());
        let Some(handle) = may_wait.then(|| database.find(key)).flatten() else { return false };
        let record = database.record(handle);
        // A read changes a hash if it finds expired fields.
        let changes = writes || database.field_deadline(record) < self.db.now;
        if changes && self.db.keyspace.cuts.is_too_large_to_copy(database, record) {
            // That puts it at the head of the sweep.
            self.db.database_mut(key).preserve(handle);
            return true;
        }
        writes && database.is_needed_as_it_is(record) && self.db.keyspace.cuts.is_backlog_full()
    }
}
