//! What the check has found, and how it is printed.

use std::fmt;
use std::io::{self, IsTerminal, Write};

#[derive(Default)]
pub struct Report {
    pub heading: String,
    /// Each says what stands in the way, and what to do.
    pub blockers: Vec<String>,
    pub warnings: Vec<String>,
    unseen: Vec<String>,
    pub memory: Vec<String>,
}

impl Report {
    pub fn could_not_see(&mut self, what: &str, request: &str) {
        let line = format!("{what}, because {request} was refused.");
        if !self.unseen.contains(&line) {
            self.unseen.push(line);
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{}", self.heading)?;
        for (title, lines) in [
            ("Blockers", &self.blockers),
            ("Worth a look", &self.warnings),
            ("Not seen", &self.unseen),
            ("Memory", &self.memory),
        ] {
            if !lines.is_empty() {
                writeln!(f, "\n{title}:")?;
                lines.iter().try_for_each(|line| writeln!(f, "- {line}"))?;
            }
        }
        match self.blockers.len() {
            0 if self.unseen.is_empty() => writeln!(f, "\nNo blocker was found."),
            0 => writeln!(f, "\nNo blocker was found in what could be seen."),
            1 => writeln!(f, "\n1 blocker was found."),
            count => writeln!(f, "\n{count} blockers were found."),
        }
    }
}

/// A step of the check on standard error. A terminal also shows how far it has got.
pub struct Progress(&'static str);

impl Progress {
    pub fn begin(step: &'static str) -> Self {
        _ = write!(io::stderr(), "{step}...");
        Self(step)
    }

    pub fn show(&self, done: usize, total: usize) {
        if io::stderr().is_terminal() {
            _ = write!(io::stderr(), "\r{}... {done} of {total}", self.0);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        _ = writeln!(io::stderr());
    }
}
