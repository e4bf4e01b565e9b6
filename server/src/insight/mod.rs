//! What explains the hit ratio, as a command, as fields of `INFO` and as metrics. The engine
//! gathers it.

pub mod commands;
pub mod figures;
pub mod metrics;
mod summary;

pub use summary::{Insight, name_as_text};
