//! States that call for an operator, such as a full memory, and that begin and end.
//!
//! A feature declares a `Condition` and adds it to `list`. That is all: the status page shows those
//! that hold, and `watch` tells the log. A condition is found by looking at the server as it is, so
//! none can outlast its cause.

mod clock;
mod condition;
mod episode;
mod list;
mod memory;
mod refusals;
mod service;
mod throttle;
mod watch;

pub use condition::{Condition, Finding, Severity};
pub use list::findings;
pub use refusals::{Circumstances, Refusals};
pub use throttle::Throttle;
pub use watch::watch;
