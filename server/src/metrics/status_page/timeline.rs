//! The moments of the last few minutes, so that the page opens with a history, and those of the
//! last hour and of the latest changes, from which the advice picks its evidence.

use std::collections::VecDeque;
use std::time::Duration;

use super::moment::{Change, Moment};

const SECONDS_KEPT: usize = 301;
const MINUTES_KEPT: usize = 60;
const MINUTE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub struct Step {
    /// At its end.
    pub moment: Moment,
    /// The median and the 99th percentile, if a key expired.
    pub expiry_lag_ms: Option<[u64; 2]>,
}

/// A change, between the moments on either side of it.
#[derive(Clone, Copy)]
pub struct Mark {
    pub change: Change,
    pub before: Moment,
    pub after: Moment,
}

/// Each list has the oldest first, and none is empty.
#[derive(Clone)]
pub struct Timeline {
    pub(super) steps: VecDeque<Step>,
    pub(super) minutes: VecDeque<Moment>,
    /// The latest change of each kind.
    pub(super) marks: Vec<Mark>,
}

fn push_within<T>(list: &mut VecDeque<T>, len_max: usize, item: T) {
    if list.len() == len_max {
        list.pop_front();
    }
    list.push_back(item);
}

impl Timeline {
    pub fn new(first: Moment) -> Self {
        Self {
            steps: [Step { moment: first, expiry_lag_ms: None }].into(),
            minutes: [first].into(),
            marks: vec![Mark { change: Change::Start, before: first, after: first }],
        }
    }

    fn last(&self) -> &Moment {
        &self.steps[self.steps.len() - 1].moment
    }

    pub fn push(&mut self, step: Step) {
        let (before, after) = (*self.last(), step.moment);
        for change in after.changes_since(&before) {
            self.marks.retain(|mark| mark.change != change);
            self.marks.push(Mark { change, before, after });
        }
        if self.minutes.back().is_some_and(|last| after.at - last.at >= MINUTE) {
            push_within(&mut self.minutes, MINUTES_KEPT, after);
        }
        push_within(&mut self.steps, SECONDS_KEPT, step);
    }

    /// Ends the present step early if something has changed, so that no report overlooks that.
    pub fn catch_up(&mut self, now: Moment) {
        if now.changes_since(self.last()).next().is_some() {
            self.push(Step { moment: now, expiry_lag_ms: None });
        }
    }
}
