//! Tells `insight` of the accesses that it samples.
//!
//! The hooks that every command runs are inline and only decide whether to look closer.

use crate::insight::{
    Access, Departures, Experience, Forecaster, KeyId, MissReason, Samplers, Stored, Streak,
    is_witness,
};
use crate::keyspace::Db;
use crate::keyspace::reclaim::adaptive::Learner;
use crate::memory::Handle;
use crate::shard::{Class, Database, HOLE_ALLOWANCE_DIVISOR, Key, Record, Shard};
use crate::stats::Count;
use crate::table::KeyHash;
use crate::value::NEVER;

/// A key's share of the table, and of the wheel if it is timed.
const INDEX_BYTES: usize = 7;
const TIMER_BYTES: usize = 5;
const FREQUENCY_UNUSED: u8 = 5;
/// A dozen uses or so.
const FREQUENCY_POPULAR: u8 = 7;
/// Keys looked at for a flush or for the sizes of prefixes: about a millisecond's work.
pub(in crate::keyspace) const SURVEY_KEYS: usize = 16 << 10;
const SURVEY_STEP: usize = 24;
/// A flush of less than this fraction of all keys is a deletion like any other.
const FLUSH_OF_NOTE_DIVISOR: usize = 10;

/// What `maxmemory` is charged for a key of so many bytes.
#[inline]
fn charged(bytes: usize, deadline: Option<u64>) -> Stored {
    let index = INDEX_BYTES + usize::from(deadline.is_some()) * TIMER_BYTES;
    Stored { bytes: bytes + bytes / HOLE_ALLOWANCE_DIVISOR + index, deadline, class: 0 }
}

#[inline]
fn stored(database: &Database, record: Record) -> Stored {
    let deadline = Some(record.deadline()).filter(|&deadline| deadline != NEVER);
    let class = record.usage().mark().map_or(0, |mark| mark.class.index() as u8);
    Stored { class, ..charged(database.bytes_of(record), deadline) }
}

impl Experience for Learner {
    fn tick(&self) -> u16 {
        self.tick()
    }

    fn promise(&self, class: u8, age: u32, ms_to_live: Option<u64>) -> f32 {
        self.promise(Class::new(class.into()), age, ms_to_live)
    }
}

fn id_of(record: Record, database: usize) -> KeyId {
    KeyId::new(KeyHash::of(record.key()), database)
}

/// Visits keys in hash order, which is as good as at random, while `goes_on` likes the position
/// reached and the number seen. Gives that position, unless it saw them all.
pub(in crate::keyspace) fn survey<'a>(
    database: &'a Database,
    goes_on: impl Fn(u32, usize) -> bool,
    mut visit: impl FnMut(Record<'a>),
) -> Option<u32> {
    let (mut position, mut seen) = (0, 0);
    while goes_on(position, seen) {
        position = database.scan(position, SURVEY_STEP, |handle| {
            seen += 1;
            visit(database.record(handle));
        })?;
    }
    Some(position)
}

/// Whether the forecaster need not be told of this read.
#[inline(always)]
pub(in crate::keyspace) fn has_heard_enough(
    db: &Db,
    key: Key,
    database: &Database,
    record: Record,
) -> bool {
    !db.keyspace.insight.follows(key.hash) || {
        let streak = &db.guard.shard(db.keyspace.shard_of(key.hash)).streak;
        streak.has_enough_reads(KeyId::new(key.hash, db.index), stored(database, record), db.now)
    }
}

/// Reports on the keys of held shards.
pub struct Probe<'d, 'a> {
    pub(in crate::keyspace) db: &'d mut Db<'a>,
}

impl Probe<'_, '_> {
    /// For a lookup that counts as a hit or a miss.
    #[inline(always)]
    pub fn note_read(&mut self, key: Key, found: Option<Handle>) {
        if !self.db.config().insight {
            return;
        }
        if self.db.local.samplers.reads.is_due() {
            self.draw_read(key, found.is_some());
        }
        if self.db.keyspace.insight.follows(key.hash) && !self.db.guard.is_sharing() {
            self.follow_read(key, found);
        }
    }

    #[inline(always)]
    pub fn explain_miss(&mut self, key: Key) -> MissReason {
        if !self.db.config().insight {
            return MissReason::Unknown;
        }
        let is_drawn = self.db.local.samplers.misses.is_due();
        if is_drawn || is_witness(key.hash) {
            self.examine_miss(key, is_drawn);
        }
        self.db.local.samplers.reason
    }

    /// Follows every change that a command makes to a key.
    #[inline(always)]
    pub fn note_write(&mut self, key: Key) {
        if !self.db.config().insight {
            return;
        }
        if self.db.local.samplers.writes.is_due() {
            self.draw(key, Access::Write);
        }
        if self.db.keyspace.insight.follows(key.hash) {
            self.follow_write(key);
        }
    }

    /// Follows the compression or expansion of a key's value.
    pub fn note_resize(&mut self, key: Key) {
        if self.db.config().insight
            && self.db.keyspace.insight.follows(key.hash)
            && let Some(database) = self.db.database(key)
            && let Some(handle) = database.find(key)
        {
            let (id, bytes) = (self.id(key), stored(database, database.record(handle)).bytes);
            self.tell_forecaster(key, |forecaster| forecaster.resize(id, bytes));
        }
    }

    /// Comes before the key is removed.
    pub fn note_departure(&mut self, key: Key, handle: Handle, reason: MissReason) {
        if !self.db.config().insight {
            return;
        }
        let (id, insight, now) = (self.id(key), &self.db.keyspace.insight, self.db.now);
        let usage = self.db.database_mut(key).record(handle).usage();
        let was_popular = usage.frequency(now, self.db.config()) >= FREQUENCY_POPULAR;
        self.departures(self.db.keyspace.shard_of(key.hash)).record(id, reason, was_popular);
        insight.precedents.note_departure(id, key.bytes, reason);
        self.db.local.stats.count(Count::DeletedKeys, (reason == MissReason::Deleted).into());
        if reason == MissReason::Evicted && self.db.local.samplers.evictions.is_due() {
            self.draw(key, Access::Eviction);
        }
        if insight.follows(key.hash) {
            self.shard_mut(key).streak = Streak::default();
            self.tell_forecaster(key, |forecaster| match reason {
                MissReason::Evicted => forecaster.evict(id, now),
                MissReason::Expired => forecaster.expire(id),
                MissReason::Deleted | MissReason::Unknown => forecaster.delete(id),
            });
        }
    }

    /// A larger cache might have had the key, and would have lost it now.
    pub fn note_deletion_of_missing(&mut self, key: Key) {
        if self.db.keyspace.insight.follows(key.hash) {
            self.shard_mut(key).streak = Streak::default();
            self.db.keyspace.insight.with_forecaster(|it| it.delete(self.id(key)));
        }
    }

    /// A larger cache might have taken the write.
    pub fn note_refusal(&self, key: &[u8], bytes: usize) {
        let key = self.db.key(key);
        if self.db.keyspace.insight.follows(key.hash) {
            let (id, stored) = (self.id(key), charged(bytes, None));
            self.db.keyspace.insight.with_forecaster(|it| it.write(id, stored, false, self.db.now));
        }
    }

    /// Comes before the chosen databases lose their keys, with every shard held.
    pub fn note_flush(&mut self, chosen: &impl Fn(usize) -> bool) {
        if !self.db.config().insight {
            return;
        }
        let shards = 0..self.db.keyspace.shard_count();
        shards.clone().for_each(|shard| self.record_flushed(shard, chosen));
        let slices = shards.flat_map(|shard| self.db.guard.shard(shard).databases());
        self.db.keyspace.insight.with_forecaster(|forecaster| {
            let (flushed, kept): (Vec<_>, Vec<_>) = slices.partition(|&(it, _)| chosen(it));
            let keys = |slices: &[(usize, &Database)]| slices.iter().map(|it| it.1.len()).sum();
            let (lost, left): (usize, usize) = (keys(&flushed), keys(&kept));
            match lost * FLUSH_OF_NOTE_DIVISOR >= lost + left {
                true => forecaster.note_flush(lost),
                false => self.db.local.stats.count(Count::DeletedKeys, lost as u64),
            }
            if lost > left {
                return forecaster.stop();
            }
            let bound = forecaster.bound();
            for (number, database) in flushed {
                let delete = |record| forecaster.delete(id_of(record, number));
                survey(database, |position, _| position < bound, delete);
            }
        });
    }

    /// Follows two databases' trade of keys. None has left, so none is recorded.
    pub fn note_swap(&self) {
        self.db.keyspace.insight.with_forecaster(Forecaster::note_upheaval);
    }

    /// Follows a cluster node's loss of slots, whose keys leave without a word.
    pub fn note_lost_slots(&self) {
        self.db.keyspace.insight.names.lock().keys.doubt(|key| self.db.keyspace.serves_key(key));
        self.db.keyspace.insight.with_forecaster(Forecaster::note_upheaval);
    }

    /// Records as many of the keys as can be looked at in passing.
    fn record_flushed(&mut self, shard: usize, chosen: &impl Fn(usize) -> bool) {
        let mut departures = std::mem::take(self.departures(shard));
        let shard = self.db.guard.shard_mut(shard);
        let flushed = shard.databases().filter(|&(number, _)| chosen(number));
        let keys: usize = flushed.clone().map(|(_, database)| database.len()).sum();
        let (quota, (floor, bound)) =
            (SURVEY_KEYS / self.db.keyspace.shard_count(), departures.span());
        let end = ((quota << 32) / keys.max(1)).max(floor as usize).min(bound as usize) as u32;
        let mut is_partial = false;
        for (number, database) in flushed {
            let record = |record: Record| {
                let (id, is_past) = (id_of(record, number), record.deadline() < self.db.now);
                let reason = if is_past { MissReason::Expired } else { MissReason::Deleted };
                departures.record(id, reason, false);
                self.db.keyspace.insight.precedents.note_departure(id, record.key(), reason);
            };
            let goes_on = |position, _| position < end || keys <= quota;
            is_partial |= survey(database, goes_on, record).is_some();
        }
        if is_partial {
            departures.give_up_from(end);
        }
        (shard.departures, shard.streak) = (departures, Streak::default());
    }

    /// Once in each cycle of housekeeping.
    pub fn tend(&mut self, home_shards: impl Iterator<Item = usize>) {
        self.db.local.samplers.replenish();
        if !self.db.config().insight {
            for shard in home_shards {
                self.db.visit(shard, |db| {
                    db.guard.shard_mut(shard).departures = Departures::default()
                });
            }
        }
    }

    #[inline]
    fn id(&self, key: Key) -> KeyId {
        KeyId::new(key.hash, self.db.index)
    }

    #[inline]
    fn shard_mut(&mut self, key: Key) -> &mut Shard {
        self.db.guard.shard_mut(self.db.keyspace.shard_of(key.hash))
    }

    #[inline]
    fn departures(&mut self, shard: usize) -> &mut Departures {
        let departures = &mut self.db.guard.shard_mut(shard).departures;
        departures.fit(self.db.local.config.maxmemory, self.db.keyspace.shard_count());
        departures
    }

    #[cold]
    #[inline(never)]
    fn draw_read(&mut self, key: Key, is_hit: bool) {
        let (id, Samplers { reason, judged, .. }) = (self.id(key), &self.db.local.samplers);
        let access = match is_hit {
            true => Access::Hit,
            false if *judged == id => Access::Miss(*reason),
            // It was counted under the reason of another key, perhaps of another family.
            false => Access::Miss(self.judge(key)),
        };
        self.draw(key, access);
    }

    #[cold]
    #[inline(never)]
    fn draw(&mut self, key: Key, access: Access) {
        let (samplers, rng) = (&mut self.db.local.samplers, &mut self.db.local.rng);
        let weight = match access {
            Access::Hit | Access::Miss(_) => samplers.reads.draw(rng),
            Access::Write => samplers.writes.draw(rng),
            Access::Eviction => samplers.evictions.draw(rng),
        };
        let (insight, used) = (&self.db.keyspace.insight, self.db.keyspace.used_memory());
        insight.names.lock().count(
            (key.bytes, key.hash, self.db.index),
            access,
            weight,
            self.db.now,
        );
        if insight.follows_none() && Forecaster::should_start(self.db.config(), used) {
            let keys = self.db.estimate_keys(self.db.keyspace.shard_of(key.hash));
            let learner = self.db.keyspace.learner.clone();
            insight.with_forecaster(|it| it.start(learner, used, keys, self.db.now));
        }
    }

    #[inline(never)]
    fn examine_miss(&mut self, key: Key, is_drawn: bool) {
        let (id, precedents) = (self.id(key), &self.db.keyspace.insight.precedents);
        if is_witness(key.hash) {
            precedents.note_miss(&self.shard_mut(key).departures, id, key.bytes);
        }
        if is_drawn {
            let (reason, local) = (self.judge(key), &mut *self.db.local);
            local.samplers.misses.draw(&mut local.rng);
            (local.samplers.reason, local.samplers.judged) = (reason, id);
        }
    }

    fn judge(&mut self, key: Key) -> MissReason {
        let (id, keyspace) = (self.id(key), self.db.keyspace);
        let departures = &mut self.db.guard.shard_mut(keyspace.shard_of(key.hash)).departures;
        keyspace.insight.precedents.judge(departures, id, key.bytes, &mut self.db.local.rng)
    }

    #[cold]
    #[inline(never)]
    fn follow_read(&mut self, key: Key, found: Option<Handle>) {
        let (id, now) = (self.id(key), self.db.now);
        let found =
            self.db.database(key).zip(found).map(|(it, handle)| stored(it, it.record(handle)));
        if self.shard_mut(key).streak.admits(id, found, now, true) {
            self.tell_forecaster(key, |forecaster| forecaster.read(id, found, now));
        }
    }

    #[cold]
    #[inline(never)]
    fn follow_write(&mut self, key: Key) {
        let (id, now) = (self.id(key), self.db.now);
        let Some(database) = self.db.database(key) else { return };
        let Some(handle) = database.find(key) else { return };
        let stored = stored(database, database.record(handle));
        if self.shard_mut(key).streak.admits(id, Some(stored), now, false) {
            self.tell_forecaster(key, |forecaster| forecaster.write(id, stored, true, now));
        }
    }

    #[inline]
    fn tell_forecaster(&self, key: Key, tell: impl FnOnce(&mut Forecaster)) {
        let shard = self.db.keyspace.shard_of(key.hash);
        self.db.keyspace.insight.with_forecaster(|forecaster| {
            if forecaster.meets(shard) {
                self.introduce(shard, forecaster);
            }
            tell(forecaster);
        });
    }

    /// Shows a new simulation the followed keys that a shard already has.
    #[cold]
    fn introduce(&self, shard: usize, forecaster: &mut Forecaster) {
        let (bound, now) = (forecaster.bound(), self.db.now);
        for (number, database) in self.db.guard.shard(shard).databases() {
            let adopt = |record: Record| {
                if !self.db.keyspace.serves_key(record.key()) {
                    return;
                }
                let (id, usage) = (id_of(record, number), record.usage());
                let was_read = usage.frequency(now, self.db.config()) > FREQUENCY_UNUSED;
                forecaster.adopt(id, stored(database, record), usage.idle_ms(now), was_read, now);
            };
            survey(database, |position, _| position < bound, adopt);
        }
    }
}
