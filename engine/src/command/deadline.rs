//! The four ways to write a deadline, which all become UNIX milliseconds, and the conditions under
//! which one deadline replaces another. Keys and hash fields share them.

use bitflags::bitflags;
use ebbcache_protocol::number::parse_i64;

use crate::error::{CommandError, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeForm {
    Seconds,
    Milliseconds,
    UnixSeconds,
    UnixMilliseconds,
}

impl TimeForm {
    /// The form that `ex`, `px`, `exat` or `pxat`, in lower case, introduces.
    #[inline]
    pub fn named(option: &[u8]) -> Option<Self> {
        match option {
            b"ex" => Some(Self::Seconds),
            b"px" => Some(Self::Milliseconds),
            b"exat" => Some(Self::UnixSeconds),
            b"pxat" => Some(Self::UnixMilliseconds),
            _ => None,
        }
    }

    /// The time that the form counts from, and the length of its unit, in milliseconds.
    #[inline]
    pub fn origin_and_unit(self, now: u64) -> (u64, u64) {
        match self {
            Self::Seconds => (now, 1000),
            Self::Milliseconds => (now, 1),
            Self::UnixSeconds => (0, 1000),
            Self::UnixMilliseconds => (0, 1),
        }
    }

    /// The deadline that `amount` stands for; 0 if it is before 1970. One that overflows is
    /// refused in the name of `command`.
    #[inline]
    pub fn deadline(self, amount: i64, now: u64, command: &str) -> Result<u64> {
        let (origin, unit) = self.origin_and_unit(now);
        let deadline = amount.checked_mul(unit as i64).and_then(|ms| ms.checked_add(origin as i64));
        Ok(deadline.ok_or_else(|| invalid_expire_time(command))?.max(0) as u64)
    }

    /// As `deadline`, for the text of an amount that must be positive, as in `SET`.
    #[inline]
    pub fn parse_positive(self, amount: &[u8], now: u64, command: &str) -> Result<u64> {
        match parse_i64(amount).ok_or(CommandError::NOT_AN_INTEGER)? {
            amount @ 1.. => self.deadline(amount, now, command),
            _ => Err(invalid_expire_time(command)),
        }
    }
}

#[cold]
pub fn invalid_expire_time(command: &str) -> CommandError {
    CommandError::text(format!("ERR invalid expire time in '{command}' command"))
}

bitflags! {
    /// What must hold for a new deadline to be set. None of them is no condition.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Conditions: u8 {
        /// There is no deadline yet.
        const NX = 1;
        /// There is one.
        const XX = 1 << 1;
        /// The new one is later. No deadline counts as the latest.
        const GT = 1 << 2;
        /// The new one is earlier.
        const LT = 1 << 3;
    }
}

impl Conditions {
    /// The condition that `nx`, `xx`, `gt` or `lt`, in lower case, stands for.
    pub fn named(option: &[u8]) -> Option<Self> {
        match option {
            b"nx" => Some(Self::NX),
            b"xx" => Some(Self::XX),
            b"gt" => Some(Self::GT),
            b"lt" => Some(Self::LT),
            _ => None,
        }
    }

    #[inline]
    pub fn allow(self, current: Option<u64>, new: u64) -> bool {
        let mut holding = if current.is_some() { Self::XX } else { Self::NX };
        holding.set(Self::GT, current.is_some_and(|current| new > current));
        holding.set(Self::LT, current.is_none_or(|current| new < current));
        holding.contains(self)
    }
}
