//! The accessor's read side: lazy expiry, hit and miss counts, and the access stamp.

use bitflags::bitflags;

use super::db::{Db, Touch};
use super::stamp::{restamp, usage_after};
use crate::compression::{Expanded, Expansions};
use crate::error::{CommandError, Result};
use crate::event::Event;
use crate::keyspace::Local;
use crate::keyspace::probes::insight::Probe;
use crate::keyspace::reclaim::adaptive::Marker;
use crate::memory::Handle;
use crate::shard::{Database, Key, Record, Stored, Usage};
use crate::stats::Count;
use crate::value::hash::Hash;
use crate::value::string::ByteString;
use crate::value::{AnyView, Kind, NEVER, Value, ValueType, View};

bitflags! {
    /// What a lookup does besides finding the key.
    #[derive(Clone, Copy)]
    pub struct Lookup: u8 {
        /// Counts a hit or a miss, and announces a miss.
        const COUNT = 1;
        /// Marks the key as used.
        const STAMP = 2;
        /// Both: an ordinary read.
        const READ = 3;
        /// With `COUNT`, does not announce a miss.
        const UNANNOUNCED = 4;
    }
}

/// A key that exists.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    db: &'a Db<'a>,
    database: &'a Database,
    record: Record<'a>,
}

impl<'a> Entry<'a> {
    #[inline]
    pub(in crate::keyspace) fn new(db: &'a Db, database: &'a Database, handle: Handle) -> Self {
        Self { db, database, record: database.record(handle) }
    }

    pub fn key(self) -> &'a [u8] {
        self.record.key()
    }

    #[inline(always)]
    pub fn kind(self) -> Kind {
        self.record.kind()
    }

    /// A compressed value is expanded by each call, into memory that is kept until the accessor
    /// next looks one up exclusively. To go through many with `again`, see `expanded`.
    #[inline(always)]
    pub fn value(self) -> AnyView<'a> {
        if self.record.is_compressed() {
            return Self::expand_and_keep(self.db, self.database, self.record);
        }
        self.database.value(self.record)
    }

    #[cold]
    #[inline(never)]
    fn expand_and_keep(db: &'a Db, database: &'a Database, record: Record<'a>) -> AnyView<'a> {
        db.expansions.keep(Self { db, database, record }.expanded().expect("it is compressed"))
    }

    /// If the value is compressed, its plain form, for the caller to drop when it likes.
    #[inline]
    pub fn expanded(self) -> Option<Expanded> {
        Some(self.db.expand(self.database.compressed(self.record)?))
    }

    pub(crate) fn to_value(self) -> Value<'static> {
        self.expanded().map_or_else(|| self.value().to_value(), Expanded::into_value)
    }

    /// The length of a string, which is known without expanding it.
    #[inline(always)]
    pub fn string_len(self) -> Result<usize> {
        match self.database.stored(self.record) {
            _ if self.kind() != Kind::String => Err(CommandError::WRONG_TYPE),
            Stored::Plain(value) => Ok(value.typed::<ByteString>()?.bytes().len()),
            Stored::Compressed(compressed) => Ok(compressed.header().plain_len),
        }
    }

    /// In UNIX milliseconds. The key is there up to and including it.
    #[inline]
    pub fn deadline(self) -> Option<u64> {
        Some(self.record.deadline()).filter(|&deadline| deadline != NEVER)
    }

    /// Whether anything in it has yet to expire.
    #[cold]
    pub(super) fn outlives(self, now: u64) -> bool {
        let has_fields_left = |hash: View<Hash>| hash.expired_fields(now) < hash.len();
        let (expansions, stored) = (Expansions::default(), self.database.stored(self.record));
        self.record.deadline() >= now
            && (self.database.field_deadline(self.record) >= now
                || stored.view(&expansions).typed().map_or(true, has_fields_left))
    }

    pub fn usage(self) -> Usage {
        self.record.usage()
    }

    /// What removing it would free, which no reply may tell.
    pub(crate) fn stored_bytes(self) -> usize {
        self.database.bytes_of(self.record)
    }

    /// Its record, its large value, and its share of the table and the wheel. A compressed value
    /// counts as if it were plain: its real size would tell of what others have stored.
    pub fn bytes(self) -> usize {
        let wheel = self.record.timer().map_or(0, |_| size_of::<Handle>());
        let table = self.database.table().heap_bytes() / self.database.len();
        let bytes = match self.expanded() {
            Some(plain) => Database::bytes_with(self.record, &plain.into_value()),
            None => self.database.bytes_of(self.record),
        };
        bytes + table.min(8) + wheel
    }
}

impl Db<'_> {
    /// Reads a value, counting a hit or a miss and stamping the key.
    #[inline(always)]
    pub fn get<T: ValueType>(&mut self, key: &[u8]) -> Result<Option<View<'_, T>>> {
        self.get_with(key, Lookup::READ)
    }

    /// Reads a value on the way to a write, which Redis counts as neither hit nor miss.
    #[inline(always)]
    pub fn peek<T: ValueType>(&mut self, key: &[u8]) -> Result<Option<View<'_, T>>> {
        self.get_with(key, Lookup::STAMP)
    }

    #[inline(always)]
    pub fn get_with<T: ValueType>(
        &mut self,
        key: &[u8],
        lookup: Lookup,
    ) -> Result<Option<View<'_, T>>> {
        let Some(entry) = self.entry(key, lookup) else { return Ok(None) };
        Ok(Some(entry.value().typed()?))
    }

    #[inline(always)]
    pub fn get_string(&mut self, key: &[u8]) -> Result<Option<&[u8]>> {
        Ok(self.get::<ByteString>(key)?.map(View::<ByteString>::bytes))
    }

    /// 0 for a missing key.
    #[inline(always)]
    pub fn string_len(&mut self, key: &[u8], lookup: Lookup) -> Result<usize> {
        self.entry(key, lookup).map_or(Ok(0), Entry::string_len)
    }

    /// Finds a key of any type.
    #[inline(always)]
    pub fn entry(&mut self, key: &[u8], lookup: Lookup) -> Option<Entry<'_>> {
        let key = self.key(key);
        let found = self.find(key);
        if lookup.contains(Lookup::COUNT) {
            let count = if found.is_some() {
                Count::Hits
            } else {
                Probe { db: self }.explain_miss(key).count()
            };
            self.stats().count(count, 1);
            if found.is_none() && !lookup.contains(Lookup::UNANNOUNCED) {
                self.announce(Event::MISS, key.bytes);
            }
        }
        if found.is_none()
            && self.config().adapts()
            && lookup.contains(Lookup::STAMP)
            && self.touches
        {
            Marker { db: self }.mark_miss(key.hash);
        }
        if let Some(handle) = found
            && lookup.contains(Lookup::STAMP)
        {
            self.stamp(key, handle, Touch::Read);
        }
        if lookup.contains(Lookup::COUNT) {
            Probe { db: self }.note_read(key, found);
        }
        let mut handle = found?;
        if self.database(key)?.record(handle).is_compressed() {
            handle = self.meet_compressed(key, handle, lookup.contains(Lookup::STAMP));
        }
        Some(Entry::new(self, self.database(key)?, handle))
    }

    /// Finds a key that this command has already looked up, without borrowing exclusively.
    pub fn again(&self, key: &[u8]) -> Option<Entry<'_>> {
        let key = self.key(key);
        let database = self.database(key)?;
        let entry = Entry::new(self, database, database.find(key)?);
        // Where removals are held, the lookup has left an expired key in place.
        (database.due(entry.record) >= self.expiry_time() || entry.outlives(self.now))
            .then_some(entry)
    }

    /// The key's record, once whatever has expired in it is gone.
    #[inline(always)]
    pub(in crate::keyspace) fn find(&mut self, key: Key) -> Option<Handle> {
        if self.guard.is_sharing() {
            let foreseen = self.foreseen.filter(|&(hash, _)| hash == key.hash);
            return Some(foreseen.expect("a command reached a key that it did not declare").1);
        }
        if self.pins_keys {
            self.local.pinned.add(key.hash);
        }
        let (index, now) = (self.index, self.now);
        let database = self.hold(self.keyspace.shard_of(key.hash)).database(index)?;
        let handle = database.find(key)?;
        if database.due(database.record(handle)) >= now {
            return Some(handle);
        }
        self.expire(key, handle, usize::MAX)
    }

    /// Marks the key as used, and returns its usage.
    #[inline(always)]
    pub(in crate::keyspace) fn stamp(&mut self, key: Key, handle: Handle, touch: Touch) -> Usage {
        let first_use = std::mem::replace(&mut self.stamped, key.hash) != key.hash;
        let used = self.touches && first_use;
        if self.config().adapts() && used {
            return Marker { db: self }.mark_use(key, handle, touch);
        }
        let Local { config, usage_rng, .. } = &mut *self.local;
        let (now, shard) = (self.now, self.keyspace.shard_of(key.hash));
        let change = |old| usage_after(old, (touch, used), now, config, usage_rng);
        restamp(&mut self.guard, (shard, self.index), handle, change)
    }
}
