//! Where a command's keys are among its arguments, and what it does to them.

use bitflags::bitflags;
use ebbcache_protocol::number::parse_i64;

/// Positions count from the command's name, which is 0.
#[derive(Clone, Copy)]
pub enum Keys {
    /// From `first` to `last`; a negative `last` counts from the end, -1 being the final argument.
    Range { first: usize, last: isize, step: usize },
    /// The argument at `count_at` says how many follow it.
    Counted { count_at: usize, step: usize },
    /// One key whose position depends on the options.
    Found(fn(&[&[u8]]) -> Option<usize>),
    /// As `Found`, for a key that follows the word `option`, which is at `from` or later.
    Named { option: &'static str, from: u8, find: fn(&[&[u8]]) -> Option<usize> },
    /// As `Named`, for the first half of all that follows the word.
    HalfOfRest { option: &'static str, from: u8, find: fn(&[&[u8]]) -> Option<usize> },
    /// As `Named`, for all that follows the word.
    Rest { option: &'static str, from: u8, find: fn(&[&[u8]]) -> Option<usize> },
}

impl Keys {
    pub const FIRST: Self = Self::at(1);
    pub const SECOND: Self = Self::at(2);
    pub const ALL: Self = Self::from(1);
    /// Keys alternate with values.
    pub const PAIRS: Self = Self::Range { first: 1, last: -1, step: 2 };
    pub const ALL_BUT_LAST: Self = Self::Range { first: 1, last: -2, step: 1 };

    pub const fn at(position: usize) -> Self {
        Self::Range { first: position, last: position as isize, step: 1 }
    }

    pub const fn from(first: usize) -> Self {
        Self::Range { first, last: -1, step: 1 }
    }

    pub const fn counted_at(count_at: usize) -> Self {
        Self::Counted { count_at, step: 1 }
    }

    /// False if the request counts its keys, and the count is not from 1 to what follows it.
    pub fn fit(self, request: &[&[u8]]) -> bool {
        let Self::Counted { count_at, .. } = self else { return true };
        let count = request.get(count_at).and_then(|count| parse_i64(count));
        count.is_some_and(|count| count > 0 && self.positions(request).count() as i64 == count)
    }

    /// Never past the end of the request, however malformed.
    #[inline]
    pub fn positions(self, request: &[&[u8]]) -> impl Iterator<Item = usize> + use<> {
        let (first, end, step) = match self {
            Self::Range { first, last: last @ 0.., step } => (first, last as usize + 1, step),
            Self::Range { first, last, step } => {
                (first, (request.len() + 1).saturating_add_signed(last), step)
            }
            Self::Counted { count_at, step } => {
                let count = request.get(count_at).and_then(|count| parse_i64(count));
                let count = count.unwrap_or(0).clamp(0, request.len() as i64) as usize;
                (count_at + 1, count_at + 1 + count * step, step)
            }
            Self::Found(find) | Self::Named { find, .. } => {
                find(request).map_or((0, 0, 1), |at| (at, at + 1, 1))
            }
            Self::HalfOfRest { find, .. } => {
                find(request).map_or((0, 0, 1), |at| (at, at.midpoint(request.len()), 1))
            }
            Self::Rest { find, .. } => find(request).map_or((0, 0, 1), |at| (at, request.len(), 1)),
        };
        // `step_by` would divide, to know its length.
        let end = end.min(request.len());
        std::iter::successors(Some(first), move |at| Some(at + step))
            .take_while(move |&at| at < end)
    }
}

bitflags! {
    /// Redis's key-specification flags, by its names.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Access: u16 {
        const RO = 1;
        const RW = 1 << 1;
        const OW = 1 << 2;
        const RM = 1 << 3;
        const ACCESS = 1 << 4;
        const UPDATE = 1 << 5;
        const INSERT = 1 << 6;
        const DELETE = 1 << 7;
        const VARIABLE_FLAGS = 1 << 8;
    }
}

impl Access {
    /// Reads the value.
    pub const READ: Self = Self::RO.union(Self::ACCESS);
    /// Reads only its length, type or existence.
    pub const INSPECT: Self = Self::RO;
    /// Changes the value and returns nothing of it.
    pub const CHANGE: Self = Self::RW.union(Self::UPDATE);
    pub const READ_AND_CHANGE: Self = Self::CHANGE.union(Self::ACCESS);
    /// Only adds to the value.
    pub const ADD: Self = Self::RW.union(Self::INSERT);
    /// Removes part of the value.
    pub const REMOVE: Self = Self::RW.union(Self::DELETE);
    /// Removes part of the value and returns it.
    pub const POP: Self = Self::REMOVE.union(Self::ACCESS);
    pub const OVERWRITE: Self = Self::OW.union(Self::UPDATE);
    /// Writes only a key that is absent.
    pub const CREATE: Self = Self::OW.union(Self::INSERT);
    pub const DROP: Self = Self::RM.union(Self::DELETE);
}

#[derive(Clone, Copy)]
pub struct KeySpec {
    pub keys: Keys,
    pub access: Access,
}
