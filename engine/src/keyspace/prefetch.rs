//! Starts loading what a batch of commands will read, so that their cache misses overlap.
//!
//! Each step of a lookup needs the memory of the step before, so there is one pass over the keys
//! for each: bucket, record, and for a large value the member's bucket and its entry. A busy shard
//! is skipped; nothing here affects a result.
//!
//! Another worker has usually had a shard's lock last. So the keys are taken in groups, each of which
//! locks its shards once for all passes, and prefetches the next group's locks.

use smallvec::SmallVec;

use super::lock::{Glance, Reader, SHARDS_MAX};
use super::{Keyspace, SHARDS_MIN};
use crate::memory::{CACHE_LINE, prefetch, prefetch_to_write};
use crate::shard::{Database, Ghosts, Shard};
use crate::table::KeyHash;
use crate::value::View;

/// What is loaded for this many keys stays in the first-level cache.
const KEYS_ENOUGH: usize = 32;
/// And for this many, all of one command, in the second.
const KEYS_MAX: usize = 2048;
/// All that a lone worker has. Among several, larger groups measured no faster.
const GROUP_SHARDS: usize = SHARDS_MIN;
/// Addresses are found for this many keys and then asked for together. In longer bursts the
/// processor drops some.
const BURST: usize = 8;
/// Past this many bytes of a record, the processor follows on by itself.
const RECORD_BYTES_MAX: usize = 8 * CACHE_LINE;

struct Wish {
    database: usize,
    key: KeyHash,
    member: Option<KeyHash>,
    /// That of its shard in its group.
    place: u8,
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
            self.wishes.push(Wish { database, key, member, place: 0, address: 0, len: 0 });
        }
    }

    #[inline]
    pub fn has_enough(&self) -> bool {
        self.wishes.len() >= KEYS_ENOUGH
    }

    /// Loads for the keys that were added, and forgets them.
    pub(super) fn run(&mut self, keyspace: &Keyspace, reader: &mut Reader) {
        let mut rest = if self.wishes.len() > 1 { &mut self.wishes[..] } else { &mut [] };
        prefetch_locks(keyspace, rest, reader);
        while !rest.is_empty() {
            let mut group = Group::default();
            let len = group.gather(keyspace, rest, reader);
            let own;
            (own, rest) = rest.split_at_mut(len);
            prefetch_locks(keyspace, rest, reader);
            group.make_passes(own);
        }
        self.wishes.clear();
    }
}

#[inline(always)]
fn prefetch_locks(keyspace: &Keyspace, wishes: &[Wish], reader: &Reader) {
    for wish in wishes.iter().take(if keyspace.has_rivals() { GROUP_SHARDS } else { 0 }) {
        keyspace.prefetch_lock(keyspace.shard_of(wish.key), reader);
    }
}

/// The shards of a run of wishes, which are held through all of its passes.
#[derive(Default)]
struct Group<'a>(SmallVec<[Option<Glance<'a, Shard>>; GROUP_SHARDS]>);

impl<'a> Group<'a> {
    /// Takes the shards of the first wishes, and gives the number of those.
    #[inline(always)]
    fn gather(
        &mut self,
        keyspace: &'a Keyspace,
        wishes: &mut [Wish],
        reader: &mut Reader,
    ) -> usize {
        let mut places = [u8::MAX; SHARDS_MAX];
        for (index, wish) in wishes.iter_mut().enumerate() {
            let shard = keyspace.shard_of(wish.key);
            if places[shard] == u8::MAX {
                if self.0.len() == GROUP_SHARDS {
                    return index;
                }
                places[shard] = self.0.len() as u8;
                self.0.push(keyspace.locks.glance(shard, reader));
            }
            wish.place = places[shard];
        }
        wishes.len()
    }

    #[inline(always)]
    fn make_passes(&self, wishes: &mut [Wish]) {
        self.pass(wishes, |database, _, wish| find_bucket(database, wish));
        if self.pass(wishes, find_record)
            && self.pass(wishes, |database, _, wish| load_member(database, wish, false))
        {
            self.pass(wishes, |database, _, wish| load_member(database, wish, true));
        }
    }

    /// Says whether `step` found a further pass worth making for some key.
    #[inline(always)]
    fn pass(
        &self,
        wishes: &mut [Wish],
        step: impl Fn(&Database, &Ghosts, &mut Wish) -> bool,
    ) -> bool {
        let (shards, mut further) = (&self.0[..], false);
        for burst in wishes.chunks_mut(BURST) {
            for wish in &mut *burst {
                wish.len = 0;
                if let Some(shard) = &shards[usize::from(wish.place)]
                    && let Some(database) = shard.database(wish.database)
                {
                    further |= step(database, &shard.ghosts, wish);
                }
            }
            burst.iter().for_each(Wish::load);
        }
        further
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
    wish.member.is_some() && database.has_large_values()
}

#[inline(always)]
fn load_member(database: &Database, wish: &mut Wish, entry: bool) -> bool {
    let Some(member) = wish.member else { return false };
    let handle = database.table().find(wish.key, |_| true);
    let value = handle.map(|handle| database.body(database.record(handle)));
    let Some(View::Large(large)) = value else { return false };
    large.prefetch(member, entry);
    true
}
