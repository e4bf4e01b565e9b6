//! Chooses keys to evict, by sampling.
//!
//! A worker samples the shards in turn, each shard's databases in proportion to their size, into
//! one pool of best candidates. So keys compete across shards, and no shard is emptied for a large
//! value that happens to land in it. A candidate is checked again before it goes.

use std::sync::atomic::Ordering::Relaxed;

use rand::RngExt;
use smallvec::SmallVec;

use super::candidates::Candidate;
use super::expiry::Expirer;
use super::sampling::{Cursor, Sampler};
use crate::config::{Policy, Ranking};
use crate::event::Event;
use crate::keyspace::Db;
use crate::memory::prefetch;
use crate::shard::{Database, Key, Record, Summary};
use crate::stats::Count;
use crate::table::KeyHash;
use crate::value::NEVER;

const POOL_LEN: usize = 48;
/// Keys sampled in one visit to a shard.
const SAMPLE_LEN: usize = 32;
/// The adaptive policies sample more where that is cheap beside the other work: for each of up to
/// this many reads since the last eviction, and for each so many bytes that it freed.
const READS_REWARDED: usize = 3;
const BYTES_PER_SAMPLE: usize = 256;

/// The result of one try at freeing memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reclaimed {
    /// About this many bytes; none if the candidate had changed.
    Bytes(usize),
    /// A shard that might have something was busy.
    Unknown,
    Nothing,
}

/// Frees memory by removing keys.
pub struct Evictor<'d, 'a> {
    pub(in crate::keyspace) db: &'d mut Db<'a>,
}

impl Evictor<'_, '_> {
    /// Removes some expired keys, or else evicts one.
    pub fn reclaim(&mut self) -> Reclaimed {
        // A pause ends, so there the visits below have the writer wait instead.
        if self.db.keyspace.holds_removals.load(Relaxed) {
            return Reclaimed::Nothing;
        }
        // Where nothing is evicted, a busy shard is not worth waiting for.
        let may_evict = self.db.config().policy != Policy::NoEviction;
        if !may_evict && self.db.local.eviction.nothing_expired_at == Some(self.db.now) {
            return Reclaimed::Nothing;
        }
        let (mut none_found, mut has_seen_all) = (Reclaimed::Nothing, true);
        for _ in 0..self.db.keyspace.shard_count() {
            let state = &self.db.local.eviction;
            if !state.pool.is_empty() && state.samples_in_hand >= self.samples_per_eviction() {
                break;
            }
            let shard = self.db.local.eviction.next_shard(self.db.keyspace.shard_count());
            match self.db.visit_to_reclaim(shard, |db| Evictor { db }.expire_or_sample(shard)) {
                Some(Some(bytes)) => return Reclaimed::Bytes(bytes),
                None if may_evict && !self.db.guard.held().shards.contains(shard) => {
                    none_found = Reclaimed::Unknown;
                }
                None => has_seen_all = false,
                Some(None) => {}
            }
        }
        let Some(candidate) = self.db.local.eviction.pool.pop() else {
            self.db.local.eviction.nothing_expired_at =
                (has_seen_all && !may_evict).then_some(self.db.now);
            return none_found;
        };
        let shard = self.db.keyspace.shard_of(candidate.hash);
        Reclaimed::Bytes(
            self.db
                .visit_to_reclaim(shard, |db| Evictor { db }.evict(shard, candidate))
                .flatten()
                .unwrap_or(0),
        )
    }

    fn samples_per_eviction(&self) -> usize {
        (self.db.config().eviction_samples + self.db.local.eviction.extra_samples)
            .min(2 * SAMPLE_LEN)
    }

    /// Returns the bytes freed, if the shard had timers to handle.
    fn expire_or_sample(&mut self, shard: usize) -> Option<usize> {
        let summary = self.db.guard.shard_mut(shard).databases.summary();
        let Summary { next_timer, charged, all_have_many_holes, .. } = *summary;
        if next_timer <= self.db.now {
            let any_handled = Expirer { db: self.db }.step(shard);
            let after = self.db.guard.shard_mut(shard).databases.summary();
            if any_handled {
                return Some(charged.saturating_sub(after.charged));
            }
        }
        if self.db.config().policy != Policy::NoEviction && !self.spares(all_have_many_holes) {
            self.sample(shard);
        }
        None
    }

    /// A shard with many holes is passed over half of the time, so that its new keys fill them.
    /// Otherwise the shards' sizes drift apart by chance, and compaction has to follow.
    fn spares(&mut self, has_many_holes: bool) -> bool {
        !self.db.local.eviction.pool.is_empty() && has_many_holes && self.db.local.rng.random()
    }

    #[inline(never)]
    fn sample(&mut self, index: usize) {
        let (mut rng, shard) = (self.db.rng(), self.db.guard.shard(index));
        let Some(sampler) = Sampler::of(shard.databases.last_overview(), self.db.config().policy)
        else {
            return;
        };
        let cursors = &mut self.db.local.eviction.cursors;
        cursors.resize_with(self.db.keyspace.shard_count(), || Cursor::random(&mut rng));
        let mut cursor = cursors[index];
        let pool = &self.db.local.eviction.pool;
        let threshold = if pool.len() < POOL_LEN / 3 { 0 } else { pool[0].score };
        let (mut candidates, mut sampled) = (SmallVec::<[Candidate; 2 * SAMPLE_LEN]>::new(), 0);
        while sampled < SAMPLE_LEN.min(sampler.eligible()) {
            let (number, database, handles) = sampler.draw(&mut cursor, &mut rng);
            for &handle in handles.iter() {
                let record = database.record(handle);
                if !self.is_eligible(record) {
                    continue;
                }
                sampled += 1;
                // Weighting chance by the shard's size keeps the shards level.
                let score = self
                    .score(database, record)
                    .unwrap_or_else(|| rng.random_range(0..sampler.eligible() as u64) << 8);
                if score >= threshold {
                    let hash = KeyHash::of(record.key());
                    if self.db.local.pinned.contains(hash) {
                        continue;
                    }
                    candidates.push(Candidate { score, hash, handle, database: number as u32 });
                    // Evicting it will look at what follows its record, and leave a ghost.
                    database.arena().prefetch(handle, record.len());
                    shard.ghosts.address(hash).into_iter().for_each(prefetch);
                }
            }
        }
        let state = &mut self.db.local.eviction;
        state.cursors[index] = cursor;
        state.samples_in_hand = state.samples_in_hand.min(SAMPLE_LEN * 2) + sampled;
        for candidate in candidates {
            let place = state.pool.partition_point(|other| other.score < candidate.score);
            state.pool.insert(place, candidate);
        }
        state.pool.drain(..state.pool.len().saturating_sub(POOL_LEN));
    }

    #[inline(always)]
    fn is_eligible(&self, record: Record) -> bool {
        matches!(self.db.config().policy, Policy::AllKeys(_)) || record.deadline() != NEVER
    }

    /// `None` if the policy picks at random.
    #[inline(always)]
    fn score(&self, database: &Database, record: Record) -> Option<u64> {
        const TIME_BITS: u32 = 48;
        let usage = record.usage();
        let oldness = (1 << TIME_BITS) - 1 - self.db.now.saturating_sub(usage.idle_ms(self.db.now));
        match self.db.config().policy.ranking()? {
            Ranking::LeastRecentlyUsed | Ranking::LeastRecentlyModified => Some(oldness),
            Ranking::LeastFrequentlyUsed => Some(
                u64::from(!usage.frequency(self.db.now, self.db.config())) << TIME_BITS | oldness,
            ),
            Ranking::SoonestDeadline => Some(NEVER - record.deadline()),
            Ranking::Random => None,
            Ranking::Adaptive => {
                Some(self.db.keyspace.learner.worthlessness(database, record, self.db.now))
            }
        }
    }

    /// Returns the room made, unless the candidate has gone or been used since it was sampled.
    fn evict(&mut self, shard: usize, candidate: Candidate) -> Option<usize> {
        self.db.index = candidate.database as usize;
        let database = self.db.guard.shard(shard).database(self.db.index)?;
        let handle = database.table().find(candidate.hash, |found| found == candidate.handle)?;
        let record = database.record(handle);
        if self.score(database, record).is_some_and(|score| score < candidate.score)
            || !self.is_eligible(record)
            || self.db.local.pinned.contains(candidate.hash)
        {
            return None;
        }
        let (bytes, name) =
            (database.bytes_of(record), SmallVec::<[u8; 128]>::from_slice(record.key()));
        let room = self.db.guard.shard_mut(shard).database_mut(self.db.index).note_eviction(bytes);
        self.db.remove_record(Key::new(&name), handle, Event::EVICTED);
        self.db.guard.shard_mut(shard).databases.discard_if_empty(self.db.index);
        self.db.stats().count(Count::EvictedKeys, 1);
        self.spend_samples(bytes);
        Some(room)
    }

    fn spend_samples(&mut self, freed_bytes: usize) {
        let (spent, config) = (self.samples_per_eviction(), self.db.config());
        let (adapts, samples) = (config.adapts(), config.eviction_samples);
        let state = &mut self.db.local.eviction;
        state.samples_in_hand = state.samples_in_hand.saturating_sub(spent);
        if adapts {
            state.tally.evicted_bytes += freed_bytes;
            // Reads and evictions come in runs, so some reads are carried over.
            let reads = state.reads.min(READS_REWARDED);
            state.reads = (state.reads - reads).min(SAMPLE_LEN * READS_REWARDED);
            // A few large keys among many small ones take a long search, whatever went last.
            state.victim_bytes = freed_bytes.max(state.victim_bytes - state.victim_bytes / 8);
            state.extra_samples = reads * samples + state.victim_bytes / BYTES_PER_SAMPLE;
        }
    }
}
