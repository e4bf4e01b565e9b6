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

    /// Whether a write to a key in a held shard must wait.
    pub fn stop_write_to(&self, key: &[u8]) -> bool {
        self.db.keyspace.cuts.is_backlog_full() && {
            let key = self.db.key(key);
            self.db.database(key).is_some_and(|database| {
                database.find(key).is_some_and(|it| database.adds_to_backlog(database.record(it)))
            })
        }
    }
}
