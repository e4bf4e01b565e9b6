//! The `ebbcache` program.

use std::io::Write;
use std::process::ExitCode;

use ebbcache::control;
use ebbcache::settings::{Settings, Startup};

#[cfg(not(feature = "memcheck"))]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("ebbcache: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<(), Box<dyn std::error::Error>> {
    match Settings::from_args(std::env::args_os().skip(1))? {
        Startup::Run(settings) => ebbcache::serve(settings)?,
        Startup::CheckHealth(settings) => control::check_health(&settings)?,
        Startup::Reload(settings, name) => {
            std::io::stdout()
                .write_all(&[control::reload(&settings, &name)?, vec![b'\n']].concat())?;
        }
        Startup::Help(text) => write!(std::io::stdout(), "{text}")?,
        Startup::Version => writeln!(std::io::stdout(), "ebbcache {}", ebbcache::VERSION)?,
    }
    Ok(())
}
