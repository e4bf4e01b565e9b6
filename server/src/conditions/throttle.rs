//! Bounds how often the log speaks of one thing.

use std::fmt::Display;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const PERIOD: Duration = Duration::from_secs(60);

/// Allows `BURST` lines at once, and from then on one a minute.
#[derive(Default)]
pub struct Pace<const BURST: u32> {
    /// When the lines so far would have been through, at one a minute.
    paid_off: Option<Instant>,
}

impl<const BURST: u32> Pace<BURST> {
    /// Counts the line if it is allowed.
    pub fn allows(&mut self, now: Instant) -> bool {
        let paid_off = self.paid_off.map_or(now, |at| at.max(now)) + PERIOD;
        let is_allowed = paid_off <= now + BURST * PERIOD;
        if is_allowed {
            self.paid_off = Some(paid_off);
        }
        is_allowed
    }
}

/// For a warning that may come again and again. It is logged at most once a minute.
#[derive(Default)]
pub struct Throttle(Mutex<(Pace<1>, u64)>);

impl Throttle {
    pub const fn new() -> Self {
        Self(Mutex::new((Pace { paid_off: None }, 0)))
    }

    pub fn warn(&self, line: impl Display) {
        match self.admit(Instant::now()) {
            None => {}
            Some(0) => tracing::warn!("{line}"),
            Some(left_out) => tracing::warn!("{line} ({left_out} more since the last such line)"),
        }
    }

    /// If the line is to be logged: how many have been left out before it.
    fn admit(&self, now: Instant) -> Option<u64> {
        let (pace, left_out) = &mut *self.0.lock();
        if pace.allows(now) {
            return Some(std::mem::take(left_out));
        }
        *left_out += 1;
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeated_warning_is_logged_once_a_minute_with_a_count() {
        let (throttle, start) = (Throttle::new(), Instant::now());
        let admit = |second| Some((second, throttle.admit(start + Duration::from_secs(second))?));
        let lines: Vec<_> = (0..130).chain([9000, 9001]).filter_map(admit).collect();
        assert_eq!(lines, [(0, 0), (60, 59), (120, 59), (9000, 9)]);
    }
}
