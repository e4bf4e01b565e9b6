//! The log: lines on standard output or in a file, at a level that can change while the server runs.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use parking_lot::Mutex;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Registry, fmt, reload};

use crate::settings::LogLevel;
use crate::syslog;

static LEVEL: OnceLock<reload::Handle<LevelFilter, Registry>> = OnceLock::new();

static FILE: OnceLock<(PathBuf, Mutex<File>)> = OnceLock::new();

/// From now on, lines are added to the file at `path`.
pub fn send_to(path: &Path) -> io::Result<()> {
    let file = open(path)?;
    FILE.get_or_init(|| (path.into(), Mutex::new(file)));
    Ok(())
}

fn open(path: &Path) -> io::Result<File> {
    File::options().append(true).create(true).open(path)
}

/// The file is opened anew for each line, so it can be rotated without a word to the server.
fn destination() -> Box<dyn Write> {
    let Some((path, last)) = FILE.get() else { return Box::new(io::stdout()) };
    // With no descriptor to spare, the one from before will do.
    if let Ok(file) = open(path) {
        *last.lock() = file;
    }
    Box::new(Shared(last))
}

struct Shared(&'static Mutex<File>);

impl Write for Shared {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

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
        let lines =
            fmt::layer().with_writer(destination).with_target(false).log_internal_errors(false);
        tracing_subscriber::registry().with(layer).with(lines).with(syslog::layer()).init();
        handle
    });
    if handle.clone_current() != Some(filter) {
        handle.reload(filter).expect("the subscriber lives as long as the process");
    }
}
