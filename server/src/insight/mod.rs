//! What explains the hit ratio, as a command, as fields of `INFO` and as metrics. The engine
//! gathers it.

pub mod commands;
pub mod figures;
pub mod metrics;

pub use figures::{Insight, name_as_text};
