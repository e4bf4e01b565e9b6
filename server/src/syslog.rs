//! `syslog-enabled`: a copy of each line of the log goes to syslog, which adds the time itself.

use std::ffi::CString;
use std::io::{self, Write};
use std::sync::OnceLock;

use nix::syslog::{LogFlags, Severity, openlog, syslog};
use tracing::{Level, Metadata, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::fmt::{self, MakeWriter};
use tracing_subscriber::registry::LookupSpan;

use crate::settings::Process;

/// Set once syslog is in use. The C library keeps a pointer to it.
static IDENT: OnceLock<CString> = OnceLock::new();

/// Must come before the log starts.
pub fn open(settings: &Process) -> io::Result<()> {
    let ident = CString::new(settings.syslog_ident.clone())?;
    let flags = LogFlags::LOG_PID | LogFlags::LOG_NDELAY;
    Ok(openlog(Some(IDENT.get_or_init(|| ident)), flags, settings.syslog_facility)?)
}

pub fn layer<S: Subscriber + for<'a> LookupSpan<'a>>() -> Option<impl Layer<S>> {
    let messages = fmt::layer().without_time().with_level(false).with_target(false);
    IDENT.get().map(|_| messages.with_writer(Syslog(Severity::LOG_NOTICE)))
}

struct Syslog(Severity);

impl MakeWriter<'_> for Syslog {
    type Writer = Self;

    fn make_writer(&self) -> Self {
        Self(self.0)
    }

    /// By the names that `loglevel` has for the levels.
    fn make_writer_for(&self, event: &Metadata) -> Self {
        Self(match *event.level() {
            Level::ERROR => Severity::LOG_ERR,
            Level::WARN => Severity::LOG_WARNING,
            Level::INFO => Severity::LOG_NOTICE,
            Level::DEBUG => Severity::LOG_INFO,
            Level::TRACE => Severity::LOG_DEBUG,
        })
    }
}

/// Each write is a whole line.
impl Write for Syslog {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        syslog(self.0, String::from_utf8_lossy(line).trim())?;
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
