//! The sharded keyspace of ebbcache.

pub mod config;
