//! What a command does to a compressed value besides reading it.
//!
//! A read expands into memory of its own and leaves the record alone, so it never needs room. Each
//! read has a small chance of making the value plain, which hot values soon meet and cold ones
//! seldom. An edit works on the plain form. If there is no room for that, the result is compressed
//! again before the shard is released, so an edit needs room only for what it adds.

use std::sync::Arc;

use rand::RngExt;

use super::db::Db;
use crate::compression::{Compressed, Dictionary, Expanded, Expansions, Flat};
use crate::config::{Compression, Policy};
use crate::keyspace::probes::insight::Probe;
use crate::keyspace::reclaim::compression::limits::{LARGE_VALUE_BYTES, value_bytes_max};
use crate::memory::Handle;
use crate::shard::Key;
use crate::stats::Count;
use crate::value::Value;

/// One read in so many makes a value plain. Compressing it again would cost about three reads.
const READS_PER_PROMOTION: u32 = 32;
/// For a large value, whose every read holds up others.
const LARGE_READS_PER_PROMOTION: u32 = 4;
/// A cache that evicts has no room as a rule. Values may turn plain until it is this fraction over
/// its limit, and the next writes or housekeeping make up for that.
const OVERSHOOT_DIVISOR: usize = 512;

/// A value has been made plain without room for that, and must be compressed again.
#[must_use]
pub(super) struct Overdraft {
    /// Its own, since the current one may be for values of another kind.
    dictionary: Option<Arc<Dictionary>>,
}

impl Db<'_> {
    /// Follows the lookup of a compressed value. Gives its record, which may now be plain.
    #[cold]
    #[inline(never)]
    pub(super) fn meet_compressed(&mut self, key: Key, handle: Handle, is_use: bool) -> Handle {
        self.expansions = Expansions::default();
        let len = self.plain_len(key, handle);
        let is_eager = len >= LARGE_VALUE_BYTES || self.config().compression != Compression::On;
        let odds = if is_eager { LARGE_READS_PER_PROMOTION } else { READS_PER_PROMOTION };
        if !(is_use && self.local.rng.random_ratio(1, odds) && self.has_room_to_expand(len)) {
            return handle;
        }
        self.expand_in_place(key, handle)
    }

    #[inline(never)]
    pub(super) fn expand(&self, compressed: Compressed) -> Expanded {
        let (started, expanded) = (self.stopwatch.peek(), compressed.expand());
        self.stats().count(Count::Expansions, 1);
        self.stats().count(Count::ExpansionNanos, self.stopwatch.peek().saturating_sub(started));
        expanded
    }

    fn plain_len(&mut self, key: Key, handle: Handle) -> usize {
        let database = self.database_mut(key);
        database.compressed(database.record(handle)).map_or(0, |it| it.header().plain_len)
    }

    fn has_room_to_expand(&self, len: usize) -> bool {
        let limit = self.limit();
        self.has_room(len)
            || (matches!(self.config().policy, Policy::AllKeys(_))
                && self.keyspace.used_memory() <= limit + limit / OVERSHOOT_DIVISOR)
    }

    fn expand_in_place(&mut self, key: Key, handle: Handle) -> Handle {
        let compressed = self.database(key).and_then(|it| it.compressed(it.record(handle)));
        let value = self.expand(compressed.expect("it is compressed")).into_value();
        let (now, keyspace, database) = (self.now, self.keyspace, self.database_mut(key));
        let handle = database.store_expanded(handle, key, value, now);
        keyspace.budget.settle(database);
        Probe { db: self }.note_resize(key);
        handle
    }

    /// Comes before a value is edited or moved. Gives its record, which is plain.
    #[inline(always)]
    pub(super) fn make_plain(&mut self, key: Key, handle: Handle) -> (Handle, Option<Overdraft>) {
        match self.database_mut(key).record(handle).is_compressed() {
            true => self.make_compressed_plain(key, handle),
            false => (handle, None),
        }
    }

    #[cold]
    #[inline(never)]
    fn make_compressed_plain(&mut self, key: Key, handle: Handle) -> (Handle, Option<Overdraft>) {
        let len = self.plain_len(key, handle);
        let is_stressed = self.config().compression == Compression::Stress;
        let has_room = self.has_room_to_expand(len) && !(is_stressed && self.local.rng.random());
        let database = self.database_mut(key);
        let compressed = database.compressed(database.record(handle));
        let dictionary = compressed.and_then(|it| it.dictionary.cloned());
        (self.expand_in_place(key, handle), (!has_room).then_some(Overdraft { dictionary }))
    }

    /// Compresses the key's value, unless it has gone or has outgrown compression.
    #[cold]
    #[inline(never)]
    pub(super) fn repay(&mut self, key: Key, Overdraft { dictionary }: Overdraft) {
        let (now, keyspace, len_max) = (self.now, self.keyspace, 2 * value_bytes_max(usize::MAX));
        let (started, database, mut flat) =
            (self.stopwatch.peek(), self.database_mut(key), Flat::default());
        let Some(handle) = database.find(key) else { return };
        if !flat.fill(database.value(database.record(handle))) || flat.bytes().len() > len_max {
            return;
        }
        let bytes = keyspace.workshop.compress_at_once(&flat, dictionary.as_ref());
        database.store_compressed(handle, key, Value::string(&bytes), dictionary.as_ref(), now);
        keyspace.budget.settle(database);
        self.stats().count(Count::Compressions, 1);
        self.stats().count(Count::CompressionNanos, self.stopwatch.peek().saturating_sub(started));
        Probe { db: self }.note_resize(key);
    }
}
