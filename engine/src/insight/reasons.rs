//! Gives a miss its reason: from what is remembered of its key, or else from misses like it.
//!
//! Scaling up the misses of sampled keys would fail under skew, since one hot key would count a
//! thousandfold or not at all. So misses are drawn whatever their keys, and a sampled key only
//! lends its reason to keys that are, like itself, seldom missed, and if it can to those of its
//! own *family* of names. A key that is missed again and again with nothing remembered of it
//! borrows from its family alone.

use std::sync::atomic::AtomicU16;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam::atomic::AtomicCell;
use rand::RngExt;
use rand::rngs::SmallRng;

use super::names::kind_of;
use super::{Departures, KeyId, MissReason};
use crate::table::KeyHash;

const FAMILIES: usize = 1 << u8::BITS;
/// Few, so that estimates follow a change at once; the noise averages out in the totals.
const HISTORY_LEN: u32 = 4;
const RECENT_LEN: usize = 32;

/// Whether all the key's misses are examined, to set precedents.
#[inline(always)]
pub fn is_witness(hash: KeyHash) -> bool {
    hash.position() < 1 << 28
}

/// The last few reasons, two bits each, below a leading one. A lost update costs one of them.
#[derive(Default)]
struct History(AtomicU16);

impl History {
    fn push(&self, reason: MissReason) {
        const FULL: u16 = 1 << (2 * HISTORY_LEN);
        let old = self.0.load(Relaxed);
        let new = old.max(1) << 2 | reason as u16;
        let new = if new > FULL { new % FULL + FULL } else { new };
        if new != old {
            self.0.store(new, Relaxed);
        }
    }

    fn pick(&self, rng: &mut SmallRng) -> Option<MissReason> {
        let bits = self.0.load(Relaxed);
        let chosen = rng.random_range(0..bits.checked_ilog2()? / 2);
        Some(MissReason::ALL[usize::from(bits >> (2 * chosen) & 3)])
    }
}

/// The last misses of sampled keys, the newest first. Each is a family, flags and a reason.
///
/// A family with none here is a *stranger*, and borrows from misses that came as strangers. So rare
/// names are not given the reasons of common ones, and no family goes by an outdated reason.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Recent([u16; RECENT_LEN]);

impl Recent {
    const TAKEN: u16 = 1 << 2;
    const STRANGER: u16 = 1 << 3;
    const FAMILY: u16 = 0xff << 8 | Self::TAKEN;

    fn mark(family: u8) -> u16 {
        u16::from(family) << 8 | Self::TAKEN
    }

    fn matching(&self, mask: u16, bits: u16) -> impl Iterator<Item = u16> + Clone {
        self.0.iter().copied().filter(move |miss| miss & mask == bits).take(HISTORY_LEN as usize)
    }

    fn is_stranger(&self, family: u8) -> bool {
        self.matching(Self::FAMILY, Self::mark(family)).next().is_none()
    }

    fn with(mut self, family: u8, reason: MissReason) -> Self {
        let flag = if self.is_stranger(family) { Self::STRANGER } else { 0 };
        self.0.copy_within(..RECENT_LEN - 1, 1);
        self.0[0] = Self::mark(family) | flag | reason as u16;
        self
    }

    fn pick(&self, family: u8, rng: &mut SmallRng) -> Option<MissReason> {
        let mut alike = match self.is_stranger(family) {
            true => self.matching(Self::STRANGER, Self::STRANGER),
            false => self.matching(Self::FAMILY, Self::mark(family)),
        };
        let miss = alike.nth(rng.random_range(0..alike.clone().count().max(1)))?;
        Some(MissReason::ALL[usize::from(miss & 3)])
    }
}

#[derive(Default)]
struct Family {
    misses: History,
    departures: History,
}

/// The reasons that held lately for sampled keys.
pub struct Precedents {
    recent: AtomicCell<Recent>,
    families: [Family; FAMILIES],
}

impl Default for Precedents {
    fn default() -> Self {
        Self { recent: AtomicCell::default(), families: std::array::from_fn(|_| Family::default()) }
    }
}

fn family_of(name: &[u8]) -> u8 {
    kind_of(name) as u8
}

impl Precedents {
    fn family(&self, family: u8) -> &Family {
        &self.families[usize::from(family)]
    }

    #[inline]
    pub fn note_departure(&self, id: KeyId, name: &[u8], reason: MissReason) {
        if id.0 < 1 << 25 {
            self.family(family_of(name)).departures.push(reason);
        }
    }

    /// For a miss of a witness.
    #[inline]
    pub fn note_miss(&self, departures: &Departures, id: KeyId, name: &[u8]) {
        if departures.is_thinned()
            && let Some(reason) = departures.sampled(id)
            && departures.latest(id).is_none()
        {
            let (family, before) = (family_of(name), self.recent.load());
            let after = before.with(family, reason);
            if after != before {
                self.recent.store(after);
            }
            self.family(family).misses.push(reason);
        }
    }

    /// For a miss that was drawn.
    pub fn judge(
        &self,
        departures: &mut Departures,
        id: KeyId,
        name: &[u8],
        rng: &mut SmallRng,
    ) -> MissReason {
        let latest = departures.latest(id);
        departures.seek(id);
        let known = latest.filter(|&it| it != MissReason::Unknown);
        let reason = known.or_else(|| departures.sampled(id)).or_else(|| {
            let family = family_of(name);
            let Family { misses, departures } = self.family(family);
            let lent = if latest.is_none() { self.recent.load().pick(family, rng) } else { None };
            lent.or_else(|| misses.pick(rng)).or_else(|| departures.pick(rng))
        });
        reason.unwrap_or_default()
    }
}
