//! The table of all commands, and those that belong to no one feature. A feature's commands are
//! in its own folder, and those on keys are the engine's.

mod about;
mod catalog;
mod config;
mod info;
mod lifecycle;
mod memory;
pub mod prelude;

use std::sync::LazyLock;

pub use catalog::syntax;
use ebbcache_engine::dispatch::{Family, Registry};

use crate::{
    access, client, cluster, insight, journal, messaging, migrate, oversight, replication,
    scripting, snapshots,
};

#[rustfmt::skip]
static FAMILIES: &[Family] = &[
    about::FAMILY,
    access::commands::FAMILY,
    catalog::FAMILY,
    client::commands::FAMILY,
    oversight::commands::pause::FAMILY,
    cluster::commands::FAMILY,
    client::commands::connection::FAMILY,
    scripting::commands::functions::FAMILY,
    config::FAMILY,
    info::FAMILY,
    insight::commands::FAMILY,
    oversight::commands::latency::FAMILY,
    lifecycle::FAMILY,
    memory::FAMILY,
    migrate::FAMILY,
    oversight::commands::FAMILY,
    messaging::commands::pubsub::FAMILY,
    messaging::commands::tracking::FAMILY,
    scripting::commands::scripts::FAMILY,
    snapshots::commands::FAMILY,
    journal::commands::FAMILY,
    replication::commands::FAMILY,
    replication::replica::commands::FAMILY,
    replication::primary::commands::FAMILY,
];

pub static REGISTRY: LazyLock<Registry> =
    LazyLock::new(|| Registry::new(&[ebbcache_engine::command::FAMILIES, FAMILIES]));
