//! Draws the keys of a shard that eviction looks at.
//!
//! Draws step through hash order by the golden ratio. That spreads them more evenly than chance
//! would, and tells which keys come next, so they are loaded by the time of the next visit.

use rand::RngExt;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use smallvec::SmallVec;

use crate::config::{Policy, Ranking};
use crate::memory::Handle;
use crate::shard::{Database, Overview, Summary};

/// The fractions of the golden ratio and of the root of two, which keep out of step.
const STRIDE: u64 = 0x9E37_79B9_6A09_E667;
/// About the draws of one visit. Records are loaded so far ahead, and buckets twice as far.
const DRAWS_AHEAD: u64 = 4;
/// Keys drawn from a wheel at once, so that their cache misses overlap.
const WHEEL_DRAW_LEN: usize = 8;
/// Added to each draw under `volatile-ttl`, from the keys that expire first.
const SOONEST_DRAW_LEN: usize = 2;

/// The high half picks a position in hash order, and the low half a database.
#[derive(Clone, Copy)]
pub struct Cursor(u64);

impl Cursor {
    pub fn random(rng: &mut SmallRng) -> Self {
        Self(rng.random())
    }

    #[inline]
    fn after(self, draws: u64) -> Self {
        Self(self.0.wrapping_add(STRIDE.wrapping_mul(draws)))
    }

    #[inline]
    fn position(self) -> u32 {
        (self.0 >> 32) as u32
    }
}

pub struct Sampler<'a> {
    databases: Overview<'a>,
    policy: Policy,
    eligible: usize,
}

#[inline]
fn eligible_among(keys: usize, expiring: usize, policy: Policy) -> usize {
    match policy {
        Policy::NoEviction => 0,
        Policy::AllKeys(_) => keys,
        Policy::Volatile(_) => expiring,
    }
}

#[inline]
fn eligible_in(summary: &Summary, policy: Policy) -> usize {
    eligible_among(summary.keys, summary.expiring, policy)
}

impl<'a> Sampler<'a> {
    /// `None` if the policy may evict nothing here.
    #[inline]
    pub fn of(databases: Overview<'a>, policy: Policy) -> Option<Self> {
        let eligible = eligible_in(databases.total(), policy);
        (eligible > 0).then_some(Self { databases, policy, eligible })
    }

    /// The number of keys that the policy may evict.
    #[inline]
    pub fn eligible(&self) -> usize {
        self.eligible
    }

    /// A database with its number, and some of its keys, which need not all be eligible.
    #[inline(always)]
    pub fn draw(
        &self,
        cursor: &mut Cursor,
        rng: &mut SmallRng,
    ) -> (usize, &'a Database, SmallVec<[Handle; 16]>) {
        *cursor = cursor.after(1);
        let (number, database) = self.database_at(*cursor);
        let eligible = eligible_among(database.len(), database.expiring().0, self.policy);
        let mut handles = SmallVec::new();
        // The table is far cheaper to sample than the wheel, unless most of its keys must stay.
        if eligible >= database.len() / 2 {
            self.load_ahead(*cursor);
            database.table().sample(cursor.position()).for_each(|handle| handles.push(handle));
        } else {
            let draws = 0..WHEEL_DRAW_LEN.min(eligible);
            handles.extend(draws.filter_map(|_| database.wheel().random(rng)));
            handles.iter().for_each(|&handle| database.arena().prefetch(handle, 0));
        }
        if self.policy == Policy::Volatile(Ranking::SoonestDeadline) {
            let soonest = database.wheel().soonest();
            handles.extend((0..SOONEST_DRAW_LEN).filter_map(|_| soonest.choose(rng).copied()));
        }
        (number, database, handles)
    }

    /// Each database comes up in proportion to its eligible keys.
    #[inline(always)]
    fn database_at(&self, cursor: Cursor) -> (usize, &'a Database) {
        let rank = ((u128::from(cursor.0 as u32) * self.eligible as u128) >> 32) as usize;
        self.databases.holder_of(rank, |summary| eligible_in(summary, self.policy))
    }

    #[inline(always)]
    fn load_ahead(&self, cursor: Cursor) {
        let (near, far) = (cursor.after(DRAWS_AHEAD), cursor.after(2 * DRAWS_AHEAD));
        self.database_at(far).1.table().prefetch_sample(far.position());
        let (_, database) = self.database_at(near);
        let load = |handle| database.arena().prefetch(handle, 0);
        database.table().sample(near.position()).for_each(load);
    }
}
