//! Cluster mode: the node list, the commands that report it, and changes to it.

pub mod change;
pub mod commands;
pub mod settings;
