//! Counts drawn accesses under the shapes of their keys' names, or under fixed prefixes.
//!
//! Most applications have few shapes, and then this is all. If ids look like words, each has its own
//! shape and the table fills. Its rows are then merged by family, and the least active are dropped.

use std::ops::AddAssign;

use xxhash_rust::xxh3::xxh3_64;

use super::Access;
use super::grouping::families;
use super::shape::label_of;
use crate::config::PrefixRule;
use crate::table::KeyHash;

const ROWS_MAX: usize = 96;
pub const ROWS_KEPT: usize = 64;

/// Hits, and misses in the order of `MissReason::ALL`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Lookups<T> {
    pub hits: T,
    pub misses: [T; 4],
}

impl<T: Copy + AddAssign + std::iter::Sum> Lookups<T> {
    pub fn all_misses(&self) -> T {
        self.misses.into_iter().sum()
    }

    fn count(&mut self, access: Access, weight: T) {
        match access {
            Access::Hit => self.hits += weight,
            Access::Miss(reason) => self.misses[reason as usize] += weight,
            Access::Write | Access::Eviction => {}
        }
    }

    fn add(&mut self, other: Self) {
        self.hits += other.hits;
        self.misses.iter_mut().zip(other.misses).for_each(|(sum, misses)| *sum += misses);
    }
}

impl Lookups<f32> {
    pub(super) fn times(self, factor: f32) -> Self {
        Self { hits: self.hits * factor, misses: self.misses.map(|misses| misses * factor) }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub lookups: Lookups<u64>,
    pub evictions: u64,
    /// These two fade.
    pub recent: Lookups<f32>,
    pub activity: f32,
    pub draws: u32,
    /// A bit for each key, by its hash.
    keys_seen: u32,
}

impl Counts {
    /// At least so many different keys were drawn.
    pub fn keys(&self) -> u32 {
        self.keys_seen.count_ones()
    }

    pub fn add(&mut self, other: &Self) {
        self.lookups.add(other.lookups);
        self.evictions += other.evictions;
        self.recent.add(other.recent);
        self.activity += other.activity;
        self.draws = self.draws.saturating_add(other.draws);
        self.keys_seen |= other.keys_seen;
    }
}

#[derive(Clone, Default)]
pub struct Traffic {
    rule: PrefixRule,
    /// Beside each row, to be searched quickly.
    fingerprints: Vec<u64>,
    pub(super) rows: Vec<(Box<[u8]>, Counts)>,
    pub(super) has_dropped_rows: bool,
}

impl Traffic {
    pub(super) fn new(rule: PrefixRule) -> Self {
        Self { rule, ..Self::default() }
    }

    pub(super) fn rule(&self) -> PrefixRule {
        self.rule
    }

    pub(super) fn count(&mut self, name: &[u8], hash: KeyHash, access: Access, weight: u64) {
        if self.rows.len() == ROWS_MAX {
            self.make_room();
        }
        let counts = self.row(&label_of(name, self.rule));
        counts.lookups.count(access, weight);
        counts.evictions += if access == Access::Eviction { weight } else { 0 };
        counts.recent.count(access, weight as f32);
        counts.activity += weight as f32;
        counts.draws = counts.draws.saturating_add(1);
        counts.keys_seen |= 1 << (hash.position() >> 27);
    }

    fn row(&mut self, label: &[u8]) -> &mut Counts {
        let fingerprint = xxh3_64(label);
        let place =
            self.fingerprints.iter().position(|&it| it == fingerprint).unwrap_or_else(|| {
                if self.rows.len() == ROWS_KEPT {
                    self.rows.reserve_exact(ROWS_MAX - ROWS_KEPT);
                }
                self.fingerprints.push(fingerprint);
                self.rows.push((label.into(), Counts::default()));
                self.rows.len() - 1
            });
        &mut self.rows[place].1
    }

    #[cold]
    fn make_room(&mut self) {
        if self.rule.fixed().is_none() {
            let rows = std::mem::replace(&mut self.rows, Vec::with_capacity(ROWS_MAX));
            self.fingerprints.clear();
            let families = families(rows.iter().map(|(shape, it)| (&shape[..], it.keys())));
            for (family, (_, counts)) in families.into_iter().zip(&rows) {
                self.row(&family.finish()).add(counts);
            }
        }
        if self.rows.len() > ROWS_KEPT {
            self.rows.sort_by(|a, b| b.1.activity.total_cmp(&a.1.activity));
            self.rows.truncate(ROWS_KEPT);
            self.fingerprints.clear();
            self.fingerprints.extend(self.rows.iter().map(|(label, _)| xxh3_64(label)));
            self.has_dropped_rows = true;
        }
    }

    pub(super) fn halve(&mut self, times: u32) {
        let factor = 0.5_f32.powi(times as i32);
        for (_, counts) in &mut self.rows {
            (counts.recent, counts.activity) =
                (counts.recent.times(factor), counts.activity * factor);
        }
    }

    pub(super) fn heap_bytes(&self) -> usize {
        let labels: usize = self.rows.iter().map(|(label, _)| label.len()).sum();
        let rows = self.rows.capacity() * size_of::<(Box<[u8]>, Counts)>();
        labels + rows + self.fingerprints.capacity() * size_of::<u64>()
    }
}
