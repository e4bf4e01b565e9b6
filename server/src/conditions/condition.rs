//! How a feature declares a condition.

use crate::server::Server;

/// Runs several times a second on the main thread, so it must be quick and take no shard.
type Check = fn(&Server) -> Option<Finding>;

pub struct Condition {
    pub(super) check: Check,
    /// What the log says once it is over. `None` keeps the condition out of the log.
    pub(super) ending: Option<&'static str>,
}

impl Condition {
    pub const fn new(check: Check, ending: &'static str) -> Self {
        Self { check, ending: Some(ending) }
    }

    /// For the status page alone, where the feature has log lines of its own.
    pub const fn unlogged(check: Check) -> Self {
        Self { check, ending: None }
    }
}

/// A condition that holds.
#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub severity: Severity,
    /// What is wrong, and the setting or command that mends it. It never has a key's name.
    pub sentence: String,
}

/// The worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// Requests are refused, or data is at risk.
    Problem,
    Warning,
}

impl Finding {
    pub fn problem(sentence: impl Into<String>) -> Self {
        Self { severity: Severity::Problem, sentence: sentence.into() }
    }

    pub fn warning(sentence: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, sentence: sentence.into() }
    }
}
