//! The states of the append-only file that call for an operator.

use crate::conditions::{Condition, Finding};
use crate::server::Server;

pub const WRITES_FAILING: Condition =
    Condition::new(writes_failing, "The append-only file is being written again");
pub const REWRITES_FAILING: Condition = Condition::unlogged(rewrites_failing);

fn writes_failing(server: &Server) -> Option<Finding> {
    let cause = server.journal.status().failure.clone()?;
    Some(Finding::problem(format!(
        "Writes are being refused with MISCONF because the append-only file cannot be written \
         ({cause}): make room in dir or mend its disk, or set appendonly to no."
    )))
}

fn rewrites_failing(server: &Server) -> Option<Finding> {
    let status = server.journal.status();
    let why = "the log says why, which is often a disk with no room for a second copy";
    (status.is_on && status.consecutive_failures > 0).then(|| match status.is_current {
        true => Finding::warning(format!(
            "The append-only file cannot be rewritten, so it keeps growing: {why}."
        )),
        false => Finding::problem(format!(
            "The append-only file cannot be begun, so a crash would lose keys: {why}."
        )),
    })
}
