//! Keeps the class and the tick of each key as it is used, and reports a sample to the learner.

use rand::rngs::SmallRng;

use super::learner::{Learner, Situation};
use super::model::{Sighting, age_of};
use crate::keyspace::Db;
use crate::keyspace::access::db::Touch;
use crate::keyspace::access::stamp::restamp;
use crate::memory::Handle;
use crate::shard::{Class, Database, Footprint, Ghost, Ghosts, Key, Mark, Record, Summary, Usage};
use crate::table::KeyHash;
use crate::value::NEVER;

/// Reads closer than this many ticks are one burst.
const BURST_TICKS: u16 = 4;
/// A key this young goes only if the sample has no older one, so its writer can read it back.
const SHELTERED_TICKS: u32 = 2;
const GHOSTS_PER_KEY: usize = 4;
/// Ghosts take at most this fraction of their shard's data, which decides for small values.
const GHOST_MEMORY_DIVISOR: usize = 32;
/// The upper bound keeps a resize near a millisecond.
const GHOST_BYTES: (usize, usize) = (128, 4 << 20);
/// Ghosts grow by this fraction of `maxmemory` at a time, since no room is made for them first.
const GHOST_STEP_DIVISOR: usize = 512;

/// An edit needs the old value, so it is a hit like a read.
#[inline]
pub fn mark_after(old: Usage, touch: Touch, tick: u16, rng: &mut SmallRng) -> Mark {
    let class = if touch == Touch::Overwrite {
        old.class().after_overwrite(rng)
    } else {
        let in_burst = old.mark().is_some_and(|old| age_of(old.tick, tick) < BURST_TICKS);
        old.class().after_read(in_burst, rng)
    };
    Mark { class, tick }
}

/// Marks the keys of held shards with what the adaptive policies know of them.
pub struct Marker<'d, 'a> {
    pub(in crate::keyspace) db: &'d mut Db<'a>,
}

impl Marker<'_, '_> {
    fn ghosts(&mut self, hash: KeyHash) -> &mut Ghosts {
        &mut self.db.guard.shard_mut(self.db.keyspace.shard_of(hash)).ghosts
    }

    /// As `stamp`, for the first use of a key in a command.
    #[inline(never)]
    pub fn mark_use(&mut self, key: Key, handle: Handle, touch: Touch) -> Usage {
        if touch != Touch::Read {
            self.count_writes(key.hash, 0);
        }
        let Db { keyspace, guard, local, index, now, .. } = self.db;
        let (place, mut before) = ((keyspace.shard_of(key.hash), *index), None);
        let usage = restamp(guard, place, handle, |old| {
            before = Some(old.class());
            let mark = mark_after(old, touch, keyspace.learner.tick(), &mut local.usage_rng);
            Usage::marked(mark, *now)
        });
        let (mark, is_read) = (usage.mark().expect("it was marked"), touch != Touch::Overwrite);
        self.tally(before, Sighting { hash: key.hash, mark, is_read });
        usage
    }

    /// A miss is a read like any other, and is credited to the key's ghost.
    #[inline(never)]
    pub fn mark_miss(&mut self, hash: KeyHash) {
        let ghost = self.ghosts(hash).take(hash);
        let class = match ghost {
            Some(Ghost { class, missed }) => class.after_read(missed, &mut self.db.local.rng),
            None => Class::READ_ONCE,
        };
        self.ghosts(hash).add(hash, Ghost { class, missed: true });
        let mark = Mark { class, tick: self.db.keyspace.learner.tick() };
        self.tally(ghost.map(|it| it.class), Sighting { hash, mark, is_read: true });
    }

    /// The usage of a key that is about to be created, with a value of about so many `bytes`.
    #[inline(always)]
    pub fn first_usage(&mut self, key: Key, bytes: impl FnOnce() -> usize) -> Usage {
        if self.db.config().adapts() {
            self.mark_birth(key.hash, bytes())
        } else {
            Usage::new(self.db.now)
        }
    }

    #[inline(never)]
    fn mark_birth(&mut self, hash: KeyHash, bytes: usize) -> Usage {
        self.count_writes(hash, bytes);
        let ghost = self.ghosts(hash).take(hash);
        let class = ghost.map_or(Class::UNREAD, |ghost| ghost.class);
        let mark = Mark { class, tick: self.db.keyspace.learner.tick() };
        if !ghost.is_some_and(|ghost| ghost.missed) {
            self.tally(None, Sighting { hash, mark, is_read: false });
        }
        self.count_change(hash);
        Usage::marked(mark, self.db.now)
    }

    /// Leaves a ghost for a key that is about to be evicted, expired or deleted.
    #[inline(never)]
    pub fn mark_removal(&mut self, key: Key, handle: Handle) {
        let class = self.db.database_mut(key).record(handle).usage().class();
        self.ghosts(key.hash).add(key.hash, Ghost { class, missed: false });
        self.count_change(key.hash);
    }

    #[inline(always)]
    fn tally(&mut self, before: Option<Class>, sighting: Sighting) {
        self.db.local.eviction.reads += usize::from(sighting.is_read);
        if self.db.local.eviction.tally.add(before, sighting) {
            self.report(self.db.keyspace.shard_of(sighting.hash), self.db.keyspace.used_memory());
        }
    }

    /// Moves the clock for the bytes written so far, before another write is marked by it. Those
    /// `coming` with that write count already, or a large value would be aged by its own size.
    #[inline]
    fn count_writes(&mut self, hash: KeyHash, coming: usize) {
        let used = self.db.keyspace.used_memory() + coming;
        if self.db.local.eviction.tally.has_written_much(used, self.db.limit()) {
            self.report(self.db.keyspace.shard_of(hash), used);
        }
    }

    #[cold]
    fn report(&mut self, shard: usize, used: usize) {
        let keys = self.db.estimate_keys(shard);
        let situation = Situation { now: self.db.now, limit: self.db.limit(), used, keys };
        let keyspace = self.db.keyspace;
        keyspace.learner.report(&mut self.db.local.eviction.tally, &situation, &keyspace.budget);
    }

    #[inline]
    fn count_change(&mut self, hash: KeyHash) {
        let ghosts = self.ghosts(hash);
        match ghosts.changes_until_fitting.checked_sub(1) {
            Some(left) => ghosts.changes_until_fitting = left,
            None => self.fit_history(self.db.keyspace.shard_of(hash)),
        }
    }

    /// Sizes a held shard's ghosts for its keys. Under another policy, frees them and the model.
    pub fn fit_history(&mut self, shard: usize) {
        let (adapts, limit, budget) =
            (self.db.config().adapts(), self.db.limit(), &self.db.keyspace.budget);
        let shard = self.db.guard.shard_mut(shard);
        let &Summary { keys, data_bytes: data, .. } = shard.databases.summary();
        let ghosts = &mut shard.ghosts;
        ghosts.changes_until_fitting = (keys / 16).min(64);
        let wanted = if adapts && keys > 0 {
            (keys * GHOSTS_PER_KEY * Ghosts::BYTES_EACH)
                .min(data / GHOST_MEMORY_DIVISOR)
                .clamp(GHOST_BYTES.0, GHOST_BYTES.1)
        } else {
            0
        };
        let bytes = ghosts.bytes();
        if wanted < bytes - bytes / 3 {
            ghosts.resize(wanted);
        } else if wanted > bytes + bytes / 4 && budget.footprint().charged <= limit {
            ghosts.resize(wanted.min(bytes + (limit / GHOST_STEP_DIVISOR).max(GHOST_BYTES.0)));
        }
        if ghosts.bytes() != bytes {
            let bytes = ghosts.bytes();
            budget.exchange(&mut ghosts.credit, Footprint { charged: bytes, committed: bytes });
        }
        if !adapts {
            self.db.keyspace.learner.forget(budget);
        }
    }
}

impl Learner {
    /// Higher for a key that promises fewer hits per byte; among equals, for the older.
    #[inline(always)]
    pub fn worthlessness(&self, database: &Database, record: Record, now: u64) -> u64 {
        const INDEX_BYTES: usize = 8;
        let usage = record.usage();
        let age = self.age(usage, now);
        let deadline = Some(record.deadline()).filter(|&deadline| deadline != NEVER);
        let ms_to_live = deadline.map(|deadline| deadline.saturating_sub(now));
        let density = self.promise(usage.class(), age, ms_to_live);
        let worth = density / (database.bytes_of(record) + INDEX_BYTES) as f32;
        // Positive floats are in the order of their bits, and leave the highest one free.
        let rank = worth.to_bits() | u32::from(age < SHELTERED_TICKS) << 31;
        u64::from(!rank) << 32 | u64::from(age)
    }
}
