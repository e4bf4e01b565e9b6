//! Starts loading what a batch of commands will read, so that their cache misses overlap.
//!
//! Each step of a lookup needs the memory of the step before, so there is one pass over the keys
//! for each: bucket, record, and for a large value the member's bucket and its entry. A busy shard
//! is skipped; nothing here affects a result.
//!
//! Another worker has usually had a shard's lock last, so locks are prefetched too, just early
//! enough that it seldom takes them back.

use super::lock::{Glance, Reader};
use super::{Keyspace, SHARDS_MIN};
use crate::memory::{CACHE_LINE, prefetch, prefetch_to_write};
use crate::shard::{Database, Ghosts, Shard};
use crate::table::KeyHash;
use crate::value::View;

/// What is loaded for this many keys stays in the first-level cache.
const KEYS_ENOUGH: usize = 32;
/// And for this many, all of one command, in the second.
const KEYS_MAX: usize = 2048;
/// Addresses are found for this many keys and then asked for together. Singly, each lock waits for
/// the last address's translation; in longer bursts the processor drops some.
const BURST: usize = 8;
/// Past this many bytes of a record, the processor follows on by itself.
const RECORD_BYTES_MAX: usize = 8 * CACHE_LINE;

struct Wish {
    database: usize,
    key: KeyHash,
    member: Option<KeyHash>,
    /// Only ever prefetched.
    address: usize,
    len: usize,
}

impl Wish {
    #[inline(always)]
    fn load(&self) {
        let Some(last) = self.len.checked_sub(1) else { return };
        let load = |offset| prefetch(std::ptr::without_provenance::<u8>(self.address + offset));
        // Asking for both ends spares short records a branch that cannot be predicted.
        load(0);
        load(last);
        (1..=last / CACHE_LINE).for_each(|line| load(line * CACHE_LINE));
    }
}

#[derive(Default)]
pub struct Prefetch {
    wishes: Vec<Wish>,
}

impl Prefetch {
    #[inline]
    pub fn add(&mut self, database: usize, key: KeyHash, member: Option<KeyHash>) {
        if self.wishes.len() < KEYS_MAX {
            self.wishes.push(Wish { database, key, member, address: 0, len: 0 });
        }
    }

    #[inline]
    pub fn has_enough(&self) -> bool {
        self.wishes.len() >= KEYS_ENOUGH
    }

    /// Loads for the keys that were added, and forgets them.
    pub(super) fn run(&mut self, keyspace: &Keyspace, reader: &mut Reader) {
        if self.wishes.len() >= SHARDS_MIN && !keyspace.has_rivals() {
            let all = std::array::from_fn(|shard| keyspace.locks.glance(shard, reader));
            self.make_passes(&mut AllAtOnce(all));
        } else if self.wishes.len() > 1 {
            self.make_passes(&mut OneByOne { keyspace, reader, held: None });
        }
        self.wishes.clear();
    }

    #[inline(always)]
    fn make_passes(&mut self, shards: &mut impl Shards) {
        self.pass(shards, |database, _, wish| find_bucket(database, wish));
        if self.pass(shards, find_record) {
            self.wishes.retain(|wish| wish.member.is_some());
            if self.pass(shards, |database, _, wish| load_member(database, wish, false)) {
                self.pass(shards, |database, _, wish| load_member(database, wish, true));
            }
        }
    }

    /// Says whether `step` found a further pass worth making for some key.
    #[inline(always)]
    fn pass(
        &mut self,
        shards: &mut impl Shards,
        step: impl Fn(&Database, &Ghosts, &mut Wish) -> bool,
    ) -> bool {
        let mut further = false;
        let mut rest = &mut self.wishes[..];
        shards.expect(rest);
        while !rest.is_empty() {
            let burst;
            (burst, rest) = rest.split_at_mut(rest.len().min(BURST));
            shards.expect(rest);
            for wish in &mut *burst {
                wish.len = 0;
                if let Some(shard) = shards.of(wish.key)
                    && let Some(database) = shard.database(wish.database)
                {
                    further |= step(database, &shard.ghosts, wish);
                }
            }
            shards.end_burst();
            burst.iter().for_each(Wish::load);
        }
        further
    }
}

/// How the passes come by their shards.
trait Shards {
    fn of(&mut self, key: KeyHash) -> Option<&Shard>;

    /// The next burst begins these.
    fn expect(&self, _wishes: &[Wish]) {}

    fn end_burst(&mut self) {}
}

/// For a lone worker, which keeps nobody waiting.
struct AllAtOnce<'a>([Option<Glance<'a, Shard>>; SHARDS_MIN]);

impl Shards for AllAtOnce<'_> {
    #[inline(always)]
    fn of(&mut self, key: KeyHash) -> Option<&Shard> {
        self.0[key.shard(SHARDS_MIN)].as_deref()
    }
}

struct OneByOne<'a> {
    keyspace: &'a Keyspace,
    reader: &'a mut Reader,
    held: Option<(usize, Glance<'a, Shard>)>,
}

impl Shards for OneByOne<'_> {
    #[inline(always)]
    fn of(&mut self, key: KeyHash) -> Option<&Shard> {
        // The members of one large value come in runs, which need only one lock.
        let index = self.keyspace.shard_of(key);
        if !matches!(self.held, Some((held, _)) if held == index) {
            self.held = None;
            self.held = Some((index, self.keyspace.locks.glance(index, self.reader)?));
        }
        self.held.as_ref().map(|held| &*held.1)
    }

    #[inline(always)]
    fn expect(&self, wishes: &[Wish]) {
        for wish in wishes.iter().take(if self.keyspace.has_rivals() { BURST } else { 0 }) {
            self.keyspace.prefetch_lock(self.keyspace.shard_of(wish.key), self.reader);
        }
    }

    #[inline(always)]
    fn end_burst(&mut self) {
        self.held = None;
    }
}

impl Keyspace {
    /// Whether there are several workers, and so locks are worth prefetching.
    #[inline(always)]
    pub(crate) fn has_rivals(&self) -> bool {
        self.shard_count() > SHARDS_MIN
    }

    #[inline(always)]
    pub(super) fn prefetch_lock(&self, shard: usize, reader: &Reader) {
        if !reader.expects_to_share(shard) {
            prefetch_to_write(self.locks.address(shard));
        }
    }
}

#[inline(always)]
fn find_bucket(database: &Database, wish: &mut Wish) -> bool {
    (wish.address, wish.len) = database.table().first_bucket(wish.key).map_or((0, 0), |at| (at, 1));
    true
}

#[inline(always)]
fn find_record(database: &Database, ghosts: &Ghosts, wish: &mut Wish) -> bool {
    let arena = database.arena();
    // Its length is not known until it has loaded, so the average stands in.
    let average = || (arena.live_bytes() / database.len()).min(RECORD_BYTES_MAX);
    database.table().candidates(wish.key, |handle| {
        // If two entries share the tag, a lookup may read both.
        wish.load();
        (wish.address, wish.len) = (arena.bytes(handle).as_ptr().addr(), average());
    });
    if wish.len == 0
        && let Some(ghost) = ghosts.address(wish.key)
    {
        (wish.address, wish.len) = (ghost.addr(), 1);
    }
    database.has_large_values()
}

#[inline(always)]
fn load_member(database: &Database, wish: &mut Wish, entry: bool) -> bool {
    let handle = database.table().find(wish.key, |_| true);
    let value = handle.map(|handle| database.body(database.record(handle)));
    let (Some(View::Large(large)), Some(member)) = (value, wish.member) else { return false };
    large.prefetch(member, entry);
    true
}
