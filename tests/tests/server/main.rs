//! The built server, seen through its sockets and files. Each module is one area.
//!
//! The areas share one program, since every further one would be linked and run by itself.

mod acl;
mod cluster;
mod command;
mod compression;
mod conditions;
mod config;
mod connections;
mod control;
mod imports;
mod info;
mod insight;
mod journal;
mod limits;
mod linearizability;
mod metrics;
mod migrate;
mod missing;
mod notifications;
mod operations;
mod preflight;
mod primary;
mod process;
mod pubsub;
mod renames;
mod replica;
mod scripting;
mod snapshots;
mod soak;
mod status_page;
mod streams;
mod tls;
mod tracking;
