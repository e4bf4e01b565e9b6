//! The ebbcache server.

pub mod settings;
