//! The `ebbcache` program.

use std::io::Write;
use std::process::ExitCode;

use ebbcache::settings::{Settings, Startup};
use ebbcache::{control, preflight};

#[cfg(not(feature = "memcheck"))]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The status of a preflight check that was carried out, and found a blocker.
const BLOCKED: u8 = 2;

fn main() -> ExitCode {
    match run() {
        Ok(status) => status,
        Err(error) => {
            error.to_string().lines().for_each(|line| eprintln!("ebbcache: {line}"));
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<ExitCode, Box<dyn std::error::Error>> {
    match Settings::from_args(std::env::args_os().skip(1))? {
        Startup::Run(settings) => ebbcache::serve(settings)?,
        Startup::CheckConfig(settings) => {
            let warnings = settings.warnings().into_iter().map(|it| format!("warning: {it}\n"));
            writeln!(std::io::stdout(), "{}The settings are sound.", String::from_iter(warnings))?;
        }
        Startup::CheckHealth(settings) => control::check_health(&settings)?,
        Startup::Reload(settings, name) => {
            std::io::stdout()
                .write_all(&[control::reload(&settings, &name)?, vec![b'\n']].concat())?;
        }
        Startup::Preflight(settings, url) => {
            let report = preflight::run(&url, &settings)?;
            write!(std::io::stdout(), "{report}")?;
            if !report.blockers.is_empty() {
                return Ok(ExitCode::from(BLOCKED));
            }
        }
        Startup::Help(text) => write!(std::io::stdout(), "{text}")?,
        Startup::Version => writeln!(std::io::stdout(), "ebbcache {}", ebbcache::VERSION)?,
    }
    Ok(ExitCode::SUCCESS)
}
