//! Starts loading what a batch of commands will read, so that their cache misses overlap.
//!
//! Each step of a lookup needs the memory of the step before, so there is one pass over the keys
//! for each: bucket, record, and for a large value the member's bucket and its entry. A pass finds
//! its addresses first and asks for them afterwards, because taking a lock waits for every address
//! translation under way. A busy shard is skipped; nothing here affects a result.

use super::Db;
use crate::memory::{CACHE_LINE, prefetch};
use crate::shard::Database;
use crate::table::KeyHash;
use crate::value::View;

/// What is loaded for more keys than this would not stay in the first-level cache.
const KEYS_MAX: usize = 256;
/// Past this many bytes of a record, the processor follows on by itself.
const RECORD_BYTES_MAX: usize = 8 * CACHE_LINE;

struct Wish {
    key: KeyHash,
    member: Option<KeyHash>,
    /// Only ever prefetched.
    address: usize,
    len: usize,
}

#[derive(Default)]
pub struct Prefetch {
    wishes: Vec<Wish>,
}

impl Prefetch {
    #[inline]
    pub fn add(&mut self, key: KeyHash, member: Option<KeyHash>) {
        if self.wishes.len() < KEYS_MAX {
            self.wishes.push(Wish { key, member, address: 0, len: 0 });
        }
    }

    /// Loads for the keys that were added, and forgets them.
    pub fn run(&mut self, db: &Db) {
        if self.wishes.len() > 1 {
            self.pass(db, find_bucket);
            if self.pass(db, find_record) {
                self.wishes.retain(|wish| wish.member.is_some());
                if self.pass(db, |database, wish| load_member(database, wish, false)) {
                    self.pass(db, |database, wish| load_member(database, wish, true));
                }
            }
        }
        self.wishes.clear();
    }

    /// Says whether `step` found a further pass worth making for some key.
    #[inline(always)]
    fn pass(&mut self, db: &Db, step: impl Fn(&Database, &mut Wish) -> bool) -> bool {
        let mut further = false;
        for wish in &mut self.wishes {
            wish.len = 0;
            if let Some(shard) = db.keyspace.locks.glance(db.keyspace.shard_of(wish.key))
                && let Some(database) = shard.database(db.index)
            {
                further |= step(database, wish);
            }
        }
        for &Wish { address, len, .. } in &self.wishes {
            let mut line = address - address % CACHE_LINE;
            while line < address + len {
                prefetch(std::ptr::without_provenance::<u8>(line));
                line += CACHE_LINE;
            }
        }
        further
    }
}

#[inline(always)]
fn find_bucket(database: &Database, wish: &mut Wish) -> bool {
    (wish.address, wish.len) = database.table().first_bucket(wish.key).map_or((0, 0), |at| (at, 1));
    true
}

#[inline(always)]
fn find_record(database: &Database, wish: &mut Wish) -> bool {
    let arena = database.arena();
    // Its length is not known until it has loaded, so the average stands in.
    let average = || (arena.live_bytes() / database.len()).min(RECORD_BYTES_MAX);
    database.table().candidates(wish.key, |handle| {
        if wish.len > 0 {
            // Two entries share the tag, and a lookup may read both.
            prefetch(std::ptr::without_provenance::<u8>(wish.address));
            prefetch(std::ptr::without_provenance::<u8>(wish.address + wish.len - 1));
        }
        (wish.address, wish.len) = (arena.bytes(handle).as_ptr().addr(), average());
    });
    database.has_large_values()
}

#[inline(always)]
fn load_member(database: &Database, wish: &mut Wish, entry: bool) -> bool {
    let handle = database.table().find(wish.key, |_| true);
    let value = handle.map(|handle| database.value(database.record(handle)).body);
    let (Some(View::Large(large)), Some(member)) = (value, wish.member) else { return false };
    large.prefetch(member, entry);
    true
}
