//! How recently and how often a key was used, in 32 bits: `| recency: 24 | frequency: 8 |`.
//!
//! Recency counts milliseconds, which a cache that turns over quickly needs, but wraps after
//! 2.3 hours. So a slow sweep `coarsen`s older stamps to whole seconds, good for 97 days.
//! Frequency is Redis's logarithmic counter, and decays from the same stamp.
//! The `lrm` policies share the stamp: under them only writes renew it.
//!
//! The adaptive policies write a *marked* form, `| second: 12 | tick: 16 | class: 4 |`, which a
//! flag in the record tells apart. Its class stands for the frequency, and the sweep coarsens it
//! like any other. Every policy reads both forms, so a switch converts keys as they are used.

use rand::RngExt;
use rand::rngs::SmallRng;

use super::history::{Class, Mark};
use crate::config::Config;

const STAMP_MASK: u64 = (1 << 23) - 1;
const COARSE: u32 = 1 << 31;
/// The seconds of the marked form wrap after 68 minutes, more than two periods of the sweep.
const SECOND_MASK: u64 = (1 << (u32::BITS - Mark::BITS)) - 1;
const FREQUENCY_AT_BIRTH: u8 = 5;
const MINUTE_MS: u64 = 60_000;
/// A stamp may lie this many ticks ahead, when another thread read the clock later.
const SKEW: u64 = 1000;
const IDLE_MS_MAX: u64 = (STAMP_MASK - 100_000) * 1000;
/// Every key must be offered to `coarsen` at least this often.
pub const COARSEN_PERIOD_MS: u64 = 30 * MINUTE_MS;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Usage {
    pub(super) word: u32,
    pub(super) is_marked: bool,
}

impl Usage {
    #[inline]
    pub fn new(now: u64) -> Self {
        Self::at(now, FREQUENCY_AT_BIRTH)
    }

    /// The usage of a key from elsewhere, which reads as these figures at `now`.
    #[inline]
    pub fn restored(
        idle_seconds: Option<u64>,
        frequency: Option<u8>,
        now: u64,
        config: &Config,
    ) -> Self {
        let idle_ms = idle_seconds.unwrap_or(0).saturating_mul(1000).min(IDLE_MS_MAX);
        let stamped = Self::idle_for(idle_ms, now, u8::MAX);
        // The counter decays from the stamp, and a given one has decayed already.
        let decay = u8::MAX - stamped.frequency(now, config);
        let counter = frequency.map_or(FREQUENCY_AT_BIRTH, |given| given.saturating_add(decay));
        Self::idle_for(idle_ms, now, counter)
    }

    #[inline]
    fn idle_for(idle_ms: u64, now: u64, frequency: u8) -> Self {
        match now.saturating_sub(idle_ms) {
            used if idle_ms < COARSEN_PERIOD_MS => Self::at(used, frequency),
            used => Self { word: Self::at(used / 1000, frequency).word | COARSE, is_marked: false },
        }
    }

    #[inline]
    fn at(now: u64, frequency: u8) -> Self {
        Self { word: ((now & STAMP_MASK) as u32) << 8 | u32::from(frequency), is_marked: false }
    }

    #[inline]
    pub fn marked(mark: Mark, now: u64) -> Self {
        Self { word: ((now / 1000) as u32) << Mark::BITS | mark.pack(), is_marked: true }
    }

    #[inline]
    pub fn mark(self) -> Option<Mark> {
        self.is_marked.then(|| Mark::unpack(self.word))
    }

    #[inline]
    pub fn class(self) -> Class {
        Class::new(self.counter().saturating_sub(FREQUENCY_AT_BIRTH).into())
    }

    #[inline]
    fn counter(self) -> u8 {
        self.mark().map_or(self.word as u8, |mark| FREQUENCY_AT_BIRTH + mark.class.index() as u8)
    }

    #[inline]
    pub fn has_counter_of(self, other: Self) -> bool {
        self.counter() == other.counter()
    }

    #[inline]
    pub fn idle_ms(self, now: u64) -> u64 {
        if self.is_marked {
            let ahead = (now / 1000 + 1).wrapping_sub((self.word >> Mark::BITS).into());
            return ((ahead & SECOND_MASK) * 1000 + now % 1000).saturating_sub(1000);
        }
        let since = |ticks: u64| {
            ((ticks + SKEW).wrapping_sub(u64::from(self.word >> 8)) & STAMP_MASK)
                .saturating_sub(SKEW)
        };
        if self.word & COARSE == 0 { since(now) } else { since(now / 1000) * 1000 + now % 1000 }
    }

    /// The counter, less one for each `lfu_decay_minutes` begun since the stamp.
    #[inline]
    pub fn frequency(self, now: u64, config: &Config) -> u8 {
        let idle_ms = self.idle_ms(now);
        if idle_ms <= now % MINUTE_MS {
            return self.counter();
        }
        let minutes = now / MINUTE_MS - now.saturating_sub(idle_ms) / MINUTE_MS;
        let decay = minutes.checked_div(config.lfu_decay_minutes.into()).unwrap_or(0);
        u64::from(self.counter()).saturating_sub(decay) as u8
    }

    /// Stamped with `now`.
    #[inline]
    pub fn renewed(self, now: u64, config: &Config) -> Self {
        Self::at(now, self.frequency(now, config))
    }

    /// With one more use counted.
    #[inline]
    pub fn counted(self, config: &Config, rng: &mut SmallRng) -> Self {
        let frequency = self.word as u8;
        let steps = u64::from(frequency.saturating_sub(FREQUENCY_AT_BIRTH));
        let odds = steps * u64::from(config.lfu_log_factor) + 1;
        let lucky = u128::from(rng.random::<u64>()) * u128::from(odds) < 1 << 64;
        let step = lucky && frequency < u8::MAX && !self.is_marked;
        Self { word: self.word + u32::from(step), ..self }
    }

    /// The same usage in a form that will not wrap before the next sweep.
    pub fn coarsen(self, now: u64) -> Self {
        let idle_ms = self.idle_ms(now).min(IDLE_MS_MAX);
        if idle_ms < COARSEN_PERIOD_MS {
            return self;
        }
        Self::idle_for(idle_ms, now, self.counter())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn idle_time_stays_right_for_months_under_the_sweep_and_then_stops_growing() {
        let born = 1_800_000_000_000;
        check_idle_time(Usage::new(born), born);
        check_idle_time(Usage::marked(Mark { class: Class::new(7), tick: 99 }, born), born);
    }

    fn check_idle_time(mut usage: Usage, born: u64) {
        let class = usage.class();
        assert_eq!((usage.idle_ms(born - 3), usage.idle_ms(born + 7)), (0, 7));
        for sweep in 1..200 * 48 {
            let now = born + sweep * COARSEN_PERIOD_MS;
            usage = usage.coarsen(now);
            assert_eq!(usage.idle_ms(now), (now - born).min(8_288_607_000));
        }
        assert_eq!(usage.class(), class);
    }

    #[test]
    fn a_restored_frequency_does_not_decay_a_second_time_for_its_idle_time() {
        let (now, config) = (1_800_000_030_000, Config::default());
        for idle_seconds in [0, 45, 1799, 7200] {
            let usage = Usage::restored(Some(idle_seconds), Some(40), now, &config);
            assert_eq!(
                (usage.idle_ms(now) / 1000, usage.frequency(now, &config)),
                (idle_seconds, 40)
            );
            assert_eq!(usage.frequency(now + MINUTE_MS, &config), 39);
        }
    }
}
