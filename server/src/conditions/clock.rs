//! Notices when the system clock is set. Deadlines are times on that clock, so a jump moves them all.

use std::time::{Duration, Instant, SystemTime};

use crate::phrases::span_as_text;

const JUMP_MIN: Duration = Duration::from_secs(2);

/// The system clock, read between two readings of the steady one: the thread may stall at any point.
#[derive(Clone, Copy)]
pub struct Clocks {
    before: Instant,
    system: SystemTime,
    after: Instant,
}

impl Clocks {
    pub fn read() -> Self {
        Self { before: Instant::now(), system: SystemTime::now(), after: Instant::now() }
    }

    /// What to log, if the system clock has jumped.
    pub fn jump_since(self, earlier: Self) -> Option<String> {
        let soonest = earlier.system + (self.before - earlier.after);
        let latest = earlier.system + (self.after - earlier.before);
        let (jump, way, effect) = match self.system.duration_since(latest) {
            Ok(ahead) => (ahead, "forward", "sooner"),
            Err(_) => (soonest.duration_since(self.system).ok()?, "back", "later"),
        };
        (jump >= JUMP_MIN).then(|| {
            format!(
                "The system clock has jumped {way} by {}, so keys that have a TTL expire that much \
                 {effect}. Have the time service adjust the clock gradually.",
                span_as_text(jump)
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jump_either_way_is_told_and_a_stall_is_none() {
        let (start, seconds) = (Instant::now(), Duration::from_secs);
        let clocks = |before, system, after| Clocks {
            before: start + seconds(before),
            system: SystemTime::UNIX_EPOCH + seconds(system),
            after: start + seconds(after),
        };
        let jump =
            |before, system, after| clocks(before, system, after).jump_since(clocks(0, 9000, 0));
        assert!(jump(1, 9031, 1).unwrap().contains("forward by 30 seconds"));
        assert!(jump(1, 1801, 1).unwrap().contains("back by 2 hours"));
        assert_eq!([jump(60, 9060, 60), jump(1, 9001, 60), jump(1, 9060, 60)], [None, None, None]);
    }
}
