//! What explains the hit ratio, as a command, as fields of `INFO` and as metrics. The engine
//! gathers it.

pub mod commands;
pub mod figures;
pub mod metrics;
mod names;
mod summary;

pub use names::name_for_people;
pub use summary::{Insight, Names};
