//! What the log says about one condition: that it has begun, got worse or better, lasts, or is over.
//!
//! One that keeps coming and going gets a line a minute, and the last line is soon true.

use std::time::{Duration, Instant};

use super::throttle::Pace;
use super::{Finding, Severity};
use crate::phrases::span_as_text;

const LINES_AT_ONCE: u32 = 6;
const REMINDER_PERIOD: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct Episodes {
    /// While it holds.
    began: Option<Instant>,
    last_length: Duration,
    /// Beginnings since the last line.
    beginnings: u32,
    /// The last line, unless that was an ending.
    said: Option<(Severity, Instant)>,
    pace: Pace<LINES_AT_ONCE>,
}

impl Episodes {
    /// Takes what a look has found, and gives the line that is due.
    pub fn follow(&mut self, found: Option<Finding>, ending: &str, now: Instant) -> Option<String> {
        match (&found, self.began) {
            (Some(_), None) => (self.began, self.beginnings) = (Some(now), self.beginnings + 1),
            (None, Some(began)) => (self.began, self.last_length) = (None, now - began),
            _ => {}
        }
        let severity = found.as_ref().map(|finding| finding.severity);
        let is_news = self.beginnings > 0 || severity != self.said.map(|(said, _)| said);
        let is_due = self.said.is_some_and(|(_, at)| now - at >= REMINDER_PERIOD);
        if !(is_news || is_due) || !self.pace.allows(now) {
            return None;
        }
        self.said = severity.map(|severity| (severity, now));
        let remark = match (std::mem::take(&mut self.beginnings), self.began) {
            (0, Some(began)) => format!(" This has lasted {}.", span_as_text(now - began)),
            (0, None) | (1, Some(_)) => String::new(),
            (1, None) => " It had begun again since the last line about it.".into(),
            (times, _) => format!(" It has begun {times} times since the last line about it."),
        };
        Some(match found {
            Some(finding) => finding.sentence + &remark,
            None => format!("{ending}, after {}.{remark}", span_as_text(self.last_length)),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Looks once a second, and gives each line with its second.
    fn lines(seconds: u64, found: impl Fn(u64) -> Option<Finding>) -> Vec<(u64, String)> {
        let (mut episodes, start) = (Episodes::default(), Instant::now());
        let look = |second| {
            let now = start + Duration::from_secs(second);
            Some((second, episodes.follow(found(second), "Fine", now)?))
        };
        (0..seconds).filter_map(look).collect()
    }

    #[test]
    fn an_episode_has_its_beginning_its_turns_rare_reminders_and_its_end() {
        let found = |second| match second {
            10..20 => Some(Finding::warning("Tight.")),
            20..1000 => Some(Finding::problem("Full.")),
            _ => None,
        };
        let expected = [
            (10, "Tight."),
            (20, "Full. This has lasted 10 seconds."),
            (620, "Full. This has lasted 10 minutes."),
            (1000, "Fine, after 16 minutes."),
        ];
        assert_eq!(lines(5000, found), expected.map(|(second, line)| (second, line.to_owned())));
    }

    #[test]
    fn one_that_flaps_gets_a_line_a_minute_and_the_last_is_true() {
        let lines = lines(4000, |at| (at < 3600 && at % 2 == 0).then(|| Finding::problem("Full.")));
        assert_eq!(lines.len(), LINES_AT_ONCE as usize + 60);
        let counted = "Full. It has begun 30 times since the last line about it.";
        assert_eq!(lines[30].1, counted);
        assert!(
            matches!(lines.last(), Some((3600, last)) if last.starts_with("Fine")),
            "{lines:?}"
        );
    }
}
