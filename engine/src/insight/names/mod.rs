//! Finds the hottest keys and the busiest families of names, among any number of them, in fixed
//! memory. Both work on drawn events, whose weight fades.

mod grouping;
mod hot_keys;
mod prefixes;
mod shape;
mod traffic;

use super::MissReason;
use crate::config::PrefixRule;
use crate::table::KeyHash;
pub use hot_keys::HotKey;
use hot_keys::HotKeys;
pub use prefixes::{PrefixSizes, PrefixUsage};
pub use shape::kind_of;
pub use traffic::Lookups;
use traffic::Traffic;

/// Activity loses half its weight in this time.
const HALF_LIFE_MS: u64 = 10_000;
/// A name drawn less often than this may be there by chance.
const DRAWS_MIN: u32 = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Hit,
    Miss(MissReason),
    Write,
    Eviction,
}

#[derive(Default)]
pub struct NameCounts {
    pub keys: HotKeys,
    traffic: Traffic,
    halved_at: Option<u64>,
    /// The time that the weights had counted by then, weighted as they are.
    span_ms: u64,
}

impl NameCounts {
    pub fn heap_bytes(&self) -> usize {
        self.keys.heap_bytes() + self.traffic.heap_bytes()
    }

    pub fn configure(&mut self, is_on: bool, rule: PrefixRule) {
        if !is_on || rule != self.traffic.rule() {
            *self = Self { traffic: Traffic::new(rule), ..Self::default() };
        }
    }

    /// Gives the seconds that the weights count.
    fn age(&mut self, now: u64) -> f64 {
        let halved_at = self.halved_at.get_or_insert(now);
        let periods = now.saturating_sub(*halved_at) / HALF_LIFE_MS;
        if periods > 0 {
            let times = periods.min(63) as u32;
            *halved_at += periods * HALF_LIFE_MS;
            self.span_ms = HALF_LIFE_MS - ((HALF_LIFE_MS - self.span_ms) >> times);
            self.keys.halve(times);
            self.traffic.halve(times);
        }
        (self.span_ms + now.saturating_sub(*halved_at)).max(1000) as f64 / 1000.0
    }

    pub fn count(
        &mut self,
        (name, hash, database): (&[u8], KeyHash, usize),
        access: Access,
        weight: u64,
        now: u64,
    ) {
        self.age(now);
        self.traffic.count(name, hash, access, weight);
        if access != Access::Eviction {
            self.keys.count(name, hash, database, weight);
        }
    }

    pub fn hot_keys(&mut self, now: u64) -> Vec<HotKey> {
        let seconds = self.age(now);
        self.keys.list(seconds)
    }

    /// A copy, so that the work of a report is done without the lock, and the seconds that its
    /// recent counts stand for.
    pub fn traffic(&mut self, now: u64) -> (Traffic, f64) {
        let seconds = self.age(now);
        (self.traffic.clone(), seconds)
    }
}
