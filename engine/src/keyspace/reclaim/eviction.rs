//! Chooses keys to evict, by sampling.
//!
//! A worker samples the shards in turn, each shard's databases in proportion to their size, into
//! one pool of best candidates. So keys compete across shards, and no shard is emptied for a large
//! value that happens to land in it. A candidate is checked again before it goes.

use rand::RngExt;
use smallvec::SmallVec;

use super::adaptive::Tally;
use super::sampling::{Cursor, Sampler};
use crate::config::{Policy, Ranking};
use crate::event::Event;
use crate::keyspace::Db;
use crate::memory::{Handle, prefetch};
use crate::shard::{Database, Key, Record};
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

#[derive(Clone, Copy)]
struct Candidate {
    /// The highest goes first. Only an adaptive one changes with time alone.
    score: u64,
    hash: KeyHash,
    handle: Handle,
    database: u32,
}

#[derive(Default)]
pub struct Evictor {
    /// By ascending score.
    pool: Vec<Candidate>,
    /// Keys sampled and not yet spent on an eviction.
    samples_in_hand: usize,
    /// What the next eviction costs beyond `maxmemory-samples`.
    extra_samples: usize,
    /// The size of the largest recent victim, which fades with each eviction.
    victim_bytes: usize,
    /// Counted under the adaptive policies, and spent on extra samples.
    pub(in crate::keyspace) reads: usize,
    pub(in crate::keyspace) tally: Tally,
    next_shard: usize,
    /// One for each shard, made when first needed.
    cursors: Vec<Cursor>,
    /// What scripts and transactions have taken from the reserve, for the next one to free.
    pub(in crate::keyspace) debt: usize,
}

/// The result of one try at freeing memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reclaimed {
    /// About this many bytes; none if the candidate had changed.
    Bytes(usize),
    /// A shard that might have something was busy.
    Unknown,
    Nothing,
}

impl Db<'_> {
    /// Removes some expired keys, or else evicts one, from shards that are not held.
    pub(in crate::keyspace) fn reclaim(&mut self) -> Reclaimed {
        let mut none_found = Reclaimed::Nothing;
        for _ in 0..self.keyspace.shard_count() {
            let evictor = &self.local.evictor;
            if !evictor.pool.is_empty() && evictor.samples_in_hand >= self.samples_per_eviction() {
                break;
            }
            let shard = self.next_shard();
            match self.visit(shard, |db| db.expire_or_sample(shard)) {
                Some(Some(bytes)) => return Reclaimed::Bytes(bytes),
                None if !self.hand.held().shards.contains(shard) => none_found = Reclaimed::Unknown,
                _ => {}
            }
        }
        let Some(candidate) = self.local.evictor.pool.pop() else { return none_found };
        let shard = self.keyspace.shard_of(candidate.hash);
        Reclaimed::Bytes(self.visit(shard, |db| db.evict(shard, candidate)).flatten().unwrap_or(0))
    }

    fn samples_per_eviction(&self) -> usize {
        (self.config().eviction_samples + self.local.evictor.extra_samples).min(2 * SAMPLE_LEN)
    }

    pub(in crate::keyspace) fn next_shard(&mut self) -> usize {
        let next = &mut self.local.evictor.next_shard;
        *next = (*next + 1) % self.keyspace.shard_count();
        *next
    }

    /// Returns the bytes freed, if the shard had timers to handle.
    fn expire_or_sample(&mut self, shard: usize) -> Option<usize> {
        let charged = |db: &Self| -> usize {
            db.hand.shard(shard).databases().map(|(_, it)| it.footprint().charged).sum()
        };
        if self.hand.shard(shard).databases().any(|(_, it)| !it.fired(self.now).is_empty()) {
            let before = charged(self);
            if self.expire_step(shard) {
                return Some(before.saturating_sub(charged(self)));
            }
        }
        if !self.spares(shard) {
            self.sample(shard);
        }
        None
    }

    /// A shard with many holes is passed over half of the time, so that its new keys fill them.
    /// Otherwise the shards' sizes drift apart by chance, and compaction has to follow.
    fn spares(&mut self, shard: usize) -> bool {
        !self.local.evictor.pool.is_empty()
            && self.hand.shard(shard).databases().all(|(_, database)| database.has_many_holes())
            && self.local.rng.random()
    }

    fn sample(&mut self, index: usize) {
        let (mut rng, shard) = (self.rng(), self.hand.shard(index));
        let Some(sampler) = Sampler::of(shard, self.config().policy) else { return };
        let cursors = &mut self.local.evictor.cursors;
        cursors.resize_with(self.keyspace.shard_count(), || Cursor::random(&mut rng));
        let mut cursor = cursors[index];
        let pool = &self.local.evictor.pool;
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
                    candidates.push(Candidate { score, hash, handle, database: number as u32 });
                    // Evicting it will look at what follows its record, and leave a ghost.
                    database.arena().prefetch(handle, record.len());
                    shard.ghosts.address(hash).into_iter().for_each(prefetch);
                }
            }
        }
        let evictor = &mut self.local.evictor;
        evictor.cursors[index] = cursor;
        evictor.samples_in_hand = evictor.samples_in_hand.min(SAMPLE_LEN * 2) + sampled;
        for candidate in candidates {
            let place = evictor.pool.partition_point(|other| other.score < candidate.score);
            evictor.pool.insert(place, candidate);
        }
        evictor.pool.drain(..evictor.pool.len().saturating_sub(POOL_LEN));
    }

    #[inline(always)]
    fn is_eligible(&self, record: Record) -> bool {
        matches!(self.config().policy, Policy::AllKeys(_)) || record.deadline() != NEVER
    }

    /// `None` if the policy picks at random.
    #[inline(always)]
    fn score(&self, database: &Database, record: Record) -> Option<u64> {
        const TIME_BITS: u32 = 48;
        let usage = record.usage();
        let oldness = (1 << TIME_BITS) - 1 - self.now.saturating_sub(usage.idle_ms(self.now));
        match self.config().policy.ranking()? {
            Ranking::LeastRecentlyUsed | Ranking::LeastRecentlyModified => Some(oldness),
            Ranking::LeastFrequentlyUsed => {
                Some(u64::from(!usage.frequency(self.now, self.config())) << TIME_BITS | oldness)
            }
            Ranking::SoonestDeadline => Some(NEVER - record.deadline()),
            Ranking::Random => None,
            Ranking::Adaptive => Some(self.worthlessness(database, record)),
        }
    }

    /// Returns the room made, unless the candidate has gone or been used since it was sampled.
    fn evict(&mut self, shard: usize, candidate: Candidate) -> Option<usize> {
        self.index = candidate.database as usize;
        let database = self.hand.shard(shard).database(self.index)?;
        let handle = database.table().find(candidate.hash, |found| found == candidate.handle)?;
        let record = database.record(handle);
        if self.score(database, record).is_some_and(|score| score < candidate.score)
            || !self.is_eligible(record)
        {
            return None;
        }
        let (bytes, name) =
            (database.bytes_of(record), SmallVec::<[u8; 128]>::from_slice(record.key()));
        let room = self.hand.shard_mut(shard).database_mut(self.index).note_eviction(bytes);
        self.remove_record(Key::new(&name), handle, Event::EVICTED);
        self.hand.shard_mut(shard).discard_if_empty(self.index);
        self.stats().count(Count::EvictedKeys, 1);
        self.spend_samples(bytes);
        Some(room)
    }

    fn spend_samples(&mut self, freed_bytes: usize) {
        let (spent, config) = (self.samples_per_eviction(), self.config());
        let (adapts, samples) = (config.adapts(), config.eviction_samples);
        let evictor = &mut self.local.evictor;
        evictor.samples_in_hand = evictor.samples_in_hand.saturating_sub(spent);
        if adapts {
            evictor.tally.evicted_bytes += freed_bytes;
            // Reads and evictions come in runs, so some reads are carried over.
            let reads = evictor.reads.min(READS_REWARDED);
            evictor.reads = (evictor.reads - reads).min(SAMPLE_LEN * READS_REWARDED);
            // A few large keys among many small ones take a long search, whatever went last.
            evictor.victim_bytes = freed_bytes.max(evictor.victim_bytes - evictor.victim_bytes / 8);
            evictor.extra_samples = reads * samples + evictor.victim_bytes / BYTES_PER_SAMPLE;
        }
    }
}
