//! What housekeeping needs to know of one database, or of many together.

use super::Database;
use crate::value::NEVER;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Summary {
    /// Expired keys count until they are reclaimed.
    pub keys: usize,
    /// The keys with a deadline of their own, and what removing them would free.
    pub expiring: usize,
    pub expiring_bytes: usize,
    pub data_bytes: usize,
    pub charged: usize,
    /// In the values that compression has yet to try.
    pub untried_bytes: usize,
    /// The latest of compression's rounds that all have been through.
    pub round_ended: u64,
    pub any_compressed: bool,
    /// When the first timer fires.
    pub next_timer: u64,
    /// The most that one database has in holes beyond its allowance.
    pub most_excess: usize,
    pub any_to_discard: bool,
    pub any_full: bool,
    pub all_have_many_holes: bool,
}

impl Summary {
    pub(super) const OF_NONE: Self = Self {
        keys: 0,
        expiring: 0,
        expiring_bytes: 0,
        data_bytes: 0,
        charged: 0,
        untried_bytes: 0,
        round_ended: u64::MAX,
        any_compressed: false,
        next_timer: NEVER,
        most_excess: 0,
        any_to_discard: false,
        any_full: false,
        all_have_many_holes: true,
    };

    #[inline]
    pub(super) fn of(database: &Database) -> Self {
        let footprint = database.footprint();
        Self {
            keys: database.len(),
            expiring: database.expiring().0,
            expiring_bytes: database.expiring_bytes(),
            data_bytes: database.data_bytes(),
            charged: footprint.charged,
            untried_bytes: database.forms.untried_bytes,
            round_ended: database.forms.round.ended,
            any_compressed: database.forms.compressed.values > 0,
            next_timer: database.next_timer(),
            most_excess: footprint.excess(),
            any_to_discard: database.len() == 0 && !database.is_in_cut(),
            any_full: database.arena().is_full(),
            all_have_many_holes: database.has_many_holes(),
        }
    }

    pub(super) fn and(&self, other: &Self) -> Self {
        Self {
            keys: self.keys + other.keys,
            expiring: self.expiring + other.expiring,
            expiring_bytes: self.expiring_bytes + other.expiring_bytes,
            data_bytes: self.data_bytes + other.data_bytes,
            charged: self.charged + other.charged,
            untried_bytes: self.untried_bytes + other.untried_bytes,
            round_ended: self.round_ended.min(other.round_ended),
            any_compressed: self.any_compressed || other.any_compressed,
            next_timer: self.next_timer.min(other.next_timer),
            most_excess: self.most_excess.max(other.most_excess),
            any_to_discard: self.any_to_discard || other.any_to_discard,
            any_full: self.any_full || other.any_full,
            all_have_many_holes: self.all_have_many_holes && other.all_have_many_holes,
        }
    }
}
