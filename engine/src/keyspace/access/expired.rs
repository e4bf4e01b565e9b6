//! Removes what has expired in one key, for a lookup that meets it or a timer that has fired.

use super::db::Db;
use super::read::Entry;
use crate::event::Event;
use crate::memory::Handle;
use crate::shard::Key;
use crate::stats::Count;
use crate::value::hash::Hash;

/// Removing this many fields takes under a millisecond.
pub(in crate::keyspace) const FIELDS_IN_PASSING_MAX: usize = 4096;

impl Db<'_> {
    /// Removes a key that is past its deadline, or else up to `most_fields` fields that are past
    /// theirs. Returns the record that is left, or that may be seen where nothing is removed.
    #[cold]
    pub(in crate::keyspace) fn expire(
        &mut self,
        key: Key,
        handle: Handle,
        most_fields: usize,
    ) -> Option<Handle> {
        let (now, deadline) = (self.now, self.database_mut(key).record(handle).deadline());
        if self.replays {
            return Some(handle);
        }
        if self.keyspace.holds_removals() && !self.writes {
            return Entry::new(self, self.database(key)?, handle).outlives(now).then_some(handle);
        }
        if deadline < now {
            self.stats().count(Count::ExpiredKeys, 1);
            self.stats().expiry_lag_ms.record(now - deadline);
            self.remove_record(key, handle, Event::EXPIRED);
            return None;
        }
        let (handle, overdraft) = self.make_plain(key, handle);
        let (removed, _, edit) =
            self.run_editor::<Hash, _>(key, handle, self.keyspace.log.is_recording(), |hash| {
                hash.remove_expired(now, most_fields)
            });
        self.stats().count(Count::ExpiredFields, removed as u64);
        self.store_edit::<Hash>(key, Some(handle), edit, &[Event::FIELDS_EXPIRED]);
        overdraft.into_iter().for_each(|overdraft| self.repay(key, overdraft));
        self.database_mut(key).find(key)
    }
}
