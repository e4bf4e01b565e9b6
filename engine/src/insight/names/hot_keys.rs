//! The hottest keys, by the Space-Saving algorithm (Metwally et al., 2005): a newcomer replaces the
//! least active of a few keys and inherits its rank, so a key with a large share stays.

use super::DRAWS_MIN;
use crate::table::KeyHash;

const TRACKED: usize = 128;
const LEN_SHOWN: usize = 128;
/// The keys that a newcomer is compared with. It divides `TRACKED`.
const RIVALS: usize = 16;
/// A key with less than this fraction of all accesses does not stand out.
const SHARE_DIVISOR: u64 = 500;

#[derive(Clone, Debug, PartialEq)]
pub struct HotKey {
    /// Its first 128 bytes.
    pub name: Vec<u8>,
    pub is_truncated: bool,
    pub database: usize,
    /// Recent reads and writes.
    pub accesses_per_second: f64,
}

#[derive(Default)]
struct Contender {
    name: Vec<u8>,
    /// The part of its rank that it took over from the key that it replaced.
    inherited: u64,
    /// They fade as the rank does, or one heavy draw could rest on others from long ago.
    draws: u32,
    database: u32,
    is_truncated: bool,
}

/// Fingerprints and ranks lie apart, to be searched quickly.
#[derive(Default)]
pub struct HotKeys {
    fingerprints: Vec<u64>,
    ranks: Vec<u64>,
    contenders: Vec<Contender>,
    /// The first of the last newcomer's rivals.
    hand: usize,
}

impl HotKeys {
    pub(super) fn count(&mut self, name: &[u8], hash: KeyHash, database: usize, weight: u64) {
        let fingerprint = hash.spread() ^ database as u64;
        let found = self.fingerprints.iter().position(|&it| it == fingerprint);
        let place = found.unwrap_or_else(|| self.admit(fingerprint, name, database));
        self.ranks[place] += weight;
        let key = &mut self.contenders[place];
        key.draws = key.draws.saturating_add(1);
    }

    fn admit(&mut self, fingerprint: u64, name: &[u8], database: usize) -> usize {
        let place = if self.ranks.len() < TRACKED {
            self.fingerprints.push(0);
            self.ranks.push(0);
            self.contenders.push(Contender::default());
            self.ranks.len() - 1
        } else {
            self.hand = (self.hand + RIVALS) % TRACKED;
            (self.hand..self.hand + RIVALS).min_by_key(|&place| self.ranks[place]).unwrap_or(0)
        };
        let mut buffer = std::mem::take(&mut self.contenders[place].name);
        name[..name.len().min(LEN_SHOWN)].clone_into(&mut buffer);
        self.contenders[place] = Contender {
            name: buffer,
            inherited: self.ranks[place],
            draws: 0,
            database: database as u32,
            is_truncated: name.len() > LEN_SHOWN,
        };
        self.fingerprints[place] = fingerprint;
        place
    }

    pub(super) fn halve(&mut self, times: u32) {
        for (rank, key) in self.ranks.iter_mut().zip(&mut self.contenders) {
            (*rank, key.inherited) = (*rank >> times, key.inherited >> times);
            key.draws = key.draws.unbounded_shr(times);
        }
    }

    /// Hides the keys that are not known to be kept, until they are drawn anew.
    pub fn doubt(&mut self, is_kept: impl Fn(&[u8]) -> bool) {
        for key in &mut self.contenders {
            if key.is_truncated || !is_kept(&key.name) {
                key.draws = 0;
            }
        }
    }

    /// The hottest first, each with the activity that is certainly its own.
    pub(super) fn list(&self, seconds: f64) -> Vec<HotKey> {
        let least = self.ranks.iter().sum::<u64>() / SHARE_DIVISOR;
        let own =
            self.contenders.iter().zip(&self.ranks).map(|(it, rank)| (it, rank - it.inherited));
        let mut hot: Vec<_> = own
            .filter(|&(key, recent)| key.draws >= DRAWS_MIN && recent > least)
            .map(|(key, recent)| HotKey {
                name: key.name.clone(),
                is_truncated: key.is_truncated,
                database: key.database as usize,
                accesses_per_second: recent as f64 / seconds,
            })
            .collect();
        hot.sort_by(|a, b| b.accesses_per_second.total_cmp(&a.accesses_per_second));
        hot
    }

    pub(super) fn heap_bytes(&self) -> usize {
        let names: usize = self.contenders.iter().map(|it| it.name.capacity()).sum();
        names + self.ranks.capacity() * (2 * size_of::<u64>() + size_of::<Contender>())
    }
}
