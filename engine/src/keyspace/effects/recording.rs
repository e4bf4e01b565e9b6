//! The accessor's part in the log: what stands for the running command, and its commit.

use super::pending::Pending;
use super::results::Results;
use crate::compression::Expansions;
use crate::event::Event;
use crate::keyspace::access::db::Recording;
use crate::keyspace::{Db, ShardSet};
use crate::shard::Key;
use crate::value::Kind;

impl Db<'_> {
    /// Lets a handler skip gathering what only `record` would use.
    #[inline(always)]
    pub fn is_recording(&self) -> bool {
        self.keyspace.log.is_recording() && !self.skips_log
    }

    /// While it is on, commands are not recorded. The expiry and eviction that they meet still are.
    #[inline]
    pub fn skip_log(&mut self, on: bool) {
        self.skips_log = on;
    }

    /// Records `words` in place of the running command, if that has changed anything so far.
    /// It may be called several times.
    #[inline]
    pub fn record(&mut self, words: &[impl AsRef<[u8]>]) {
        self.recording = Recording::AsTold;
        if self.has_changed && self.is_recording() {
            self.push_effect(words);
        }
    }

    /// From here on, records the running command as `Flags::RECORDS_RESULTS` would.
    pub fn record_results(&mut self) {
        self.recording = Recording::Results;
    }

    /// Has the running command recorded although it changed no key.
    #[inline]
    pub fn mark_for_log(&mut self) {
        self.has_changed = true;
        // A flush, say, holds every shard and names no key.
        if self.writes
            && self.watches_unconfirmed()
            && self.guard.held().shards == ShardSet::all(self.keyspace.shard_count())
        {
            self.local.changed.add_all();
        }
    }

    #[inline(always)]
    fn watches_unconfirmed(&self) -> bool {
        self.is_recording() && self.keyspace.unconfirmed.is_watching()
    }

    #[inline(always)]
    pub(in crate::keyspace) fn note_unconfirmed(&mut self, key: Key) {
        if self.watches_unconfirmed() {
            self.local.changed.add(key.hash);
        }
    }

    #[inline(always)]
    pub(in crate::keyspace) fn records_results(&self) -> bool {
        self.recording == Recording::Results && self.is_recording()
    }

    #[inline(never)]
    pub(in crate::keyspace) fn push_effect(&mut self, words: &[impl AsRef<[u8]>]) {
        self.local.effects.push(self.keyspace, self.index, words);
        self.has_effects = true;
    }

    /// Whoever asks records something.
    #[inline]
    pub(in crate::keyspace) fn results<'r>(&'r mut self, key: Key<'r>) -> Results<'r> {
        self.has_effects = true;
        let (keyspace, pending) = (self.keyspace, &mut self.local.effects);
        Results { keyspace, pending, database: self.index, key: key.bytes }
    }

    /// Records the key as an edit of this kind of value has left it.
    #[inline(never)]
    pub(in crate::keyspace) fn record_edit(
        &mut self,
        key: Key,
        kind: Option<Kind>,
        events: &[Event],
    ) {
        self.has_effects = true;
        let database = self.guard.shard(self.keyspace.shard_of(key.hash)).database(self.index);
        let expansions = Expansions::default();
        let left = database.and_then(|database| {
            let record = database.record(database.find(key)?);
            Some((database.stored(record).view(&expansions), record.deadline()))
        });
        let (pending, names) = (&mut self.local.effects, &self.local.changed_fields);
        let mut results =
            Results { keyspace: self.keyspace, pending, database: self.index, key: key.bytes };
        match left {
            // No names were gathered if recording began during the edit.
            _ if kind == Some(Kind::Hash) && !names.is_empty() => {
                let hash = left.and_then(|(value, _)| value.typed().ok()).unwrap_or_default();
                let is_retimed = matches!(*events, [Event::HEXPIRE | Event::HPERSIST]);
                results.fields_changed(hash, names, !is_retimed);
            }
            Some((value, deadline)) => results.edited(value, deadline),
            None => results.deleted(),
        }
    }

    /// With the shards that were changed still held. Gives the offset after the effects.
    #[inline(never)]
    pub(in crate::keyspace) fn commit_effects(&mut self, is_atomic: bool) -> u64 {
        let offset = self.keyspace.log.commit(&mut self.local.effects, is_atomic);
        self.local.effects.clear();
        // Housekeeping in the middle of a command leaves that command's keys to it.
        if is_atomic {
            self.keyspace.unconfirmed.enter(&mut self.local.changed, offset);
        }
        (self.has_effects, self.has_committed) = (false, true);
        offset
    }

    /// Runs housekeeping on a shard that the running command does not hold, and commits its
    /// effects alone.
    #[inline]
    pub(in crate::keyspace) fn commit_apart<R>(&mut self, work: impl FnOnce(&mut Self) -> R) -> R {
        let outer: Option<Pending> =
            std::mem::take(&mut self.has_effects).then(|| std::mem::take(&mut self.local.effects));
        let result = work(self);
        if self.has_effects {
            self.commit_effects(false);
        }
        if let Some(outer) = outer {
            (self.local.effects, self.has_effects) = (outer, true);
        }
        result
    }
}
