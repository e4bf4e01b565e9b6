//! The log: lines on standard output, at a level that can change while the server runs.

use std::sync::OnceLock;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Registry, fmt, reload};

use crate::settings::LogLevel;

static LEVEL: OnceLock<reload::Handle<LevelFilter, Registry>> = OnceLock::new();

/// The first call starts the log.
pub fn set_level(level: LogLevel) {
    let filter = match level {
        LogLevel::Debug => LevelFilter::TRACE,
        LogLevel::Verbose => LevelFilter::DEBUG,
        LogLevel::Notice => LevelFilter::INFO,
        LogLevel::Warning => LevelFilter::WARN,
        LogLevel::Nothing => LevelFilter::OFF,
    };
    let handle = LEVEL.get_or_init(|| {
        let (layer, handle) = reload::Layer::new(filter);
        let lines = fmt::layer().with_target(false).log_internal_errors(false);
        tracing_subscriber::registry().with(layer).with(lines).init();
        handle
    });
    handle.reload(filter).expect("the subscriber lives as long as the process");
}
