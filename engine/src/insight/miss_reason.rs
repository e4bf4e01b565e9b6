//! Why a key is missing.

use crate::config::EventClasses;
use crate::event::Event;
use crate::stats::Count;

/// How a missing key last left the cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MissReason {
    Expired,
    Evicted,
    Deleted,
    /// It was never stored, or left too long ago.
    #[default]
    Unknown,
}

impl MissReason {
    pub const ALL: [Self; 4] = [Self::Expired, Self::Evicted, Self::Deleted, Self::Unknown];

    /// For a key that `event` removed.
    #[inline]
    pub(crate) fn after(event: Option<Event>) -> Self {
        match event {
            Some(Event { class: EventClasses::EVICTED, .. }) => Self::Evicted,
            Some(Event { class: EventClasses::EXPIRED, .. } | Event::FIELDS_EXPIRED) => {
                Self::Expired
            }
            _ => Self::Deleted,
        }
    }

    pub fn name(self) -> &'static str {
        ["expired", "evicted", "deleted", "unknown"][self as usize]
    }

    #[inline]
    pub fn count(self) -> Count {
        Count::MISSES_BY_REASON[self as usize]
    }
}
