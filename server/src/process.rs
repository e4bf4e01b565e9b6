//! The process's place in the system: its folder, log file, pid file, and whoever waits for it.

use std::fs::{self, File};
use std::io::{self, PipeWriter, Read, Write};
use std::path::PathBuf;
use std::{env, panic, process};

use nix::sys::signal::{Signal, raise};
use nix::sys::wait::waitpid;
use nix::unistd::{self, ForkResult};
use sd_notify::NotifyState;

use crate::settings::{Settings, Supervised};
use crate::{log, syslog};

pub struct Process {
    /// Never `Auto`.
    supervisor: Supervised,
    /// Leads to the process that was started, if that waits to return to its shell.
    parent: Option<PipeWriter>,
    /// Once it has been written.
    pidfile: Option<PathBuf>,
}

impl Process {
    /// Must be called before any other thread starts. With `daemonize`, only the child returns.
    pub fn start(settings: &Settings) -> io::Result<Self> {
        let (wanted, dir) = (&settings.process, settings.process.resolve(""));
        let about = |name: &str, path: &PathBuf, error: io::Error| {
            io::Error::new(error.kind(), format!("{name} {}: {error}", path.display()))
        };
        env::set_current_dir(&dir).map_err(|error| about("dir", &dir, error))?;
        if let Some(path) = &wanted.logfile {
            log::send_to(path).map_err(|error| about("logfile", path, error))?;
        }
        if wanted.uses_syslog {
            syslog::open(wanted)?;
        }
        abort_on_panic(wanted.logfile.is_some());
        log::set_level(settings.loglevel);
        let supervisor = find_supervisor(wanted.supervised);
        let parent = (wanted.daemonize && supervisor == Supervised::No).then(fork).transpose()?;
        Ok(Self { supervisor, parent, pidfile: None })
    }

    /// Nothing can stop start-up any more, so the pid file of a running server is never replaced
    /// by one that fails to get its port.
    pub fn report_ready(&mut self, settings: &Settings) -> io::Result<()> {
        if let Some(path) = &settings.process.pidfile {
            // The stock config files name a place that only root may write to.
            match fs::write(path, format!("{}\n", process::id())) {
                Ok(()) => self.pidfile = Some(path.clone()),
                Err(error) => tracing::warn!("cannot write pidfile {}: {error}", path.display()),
            }
        }
        self.notify(NotifyState::Ready);
        if self.supervisor == Supervised::Upstart {
            // A job with `expect stop` counts as started by this, and Upstart lets it go on.
            raise(Signal::SIGSTOP)?;
        }
        if let Some(mut parent) = self.parent.take() {
            let nowhere = File::options().read(true).write(true).open("/dev/null")?;
            unistd::dup2_stdin(&nowhere)?;
            unistd::dup2_stdout(&nowhere)?;
            unistd::dup2_stderr(&nowhere)?;
            // It may have been interrupted, which is no reason to stop.
            _ = parent.write_all(&[1]);
        }
        Ok(())
    }

    pub fn report_stopping(&self) {
        self.notify(NotifyState::Stopping);
    }

    fn notify(&self, state: NotifyState) {
        if self.supervisor == Supervised::Systemd
            && let Err(error) = sd_notify::notify(&[state])
        {
            tracing::warn!("cannot report to systemd: {error}");
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.pidfile.iter().for_each(|path| _ = fs::remove_file(path));
    }
}

/// Each one makes itself known by a variable.
fn find_supervisor(wanted: Supervised) -> Supervised {
    for (supervisor, name, variable) in [
        (Supervised::Upstart, "upstart", "UPSTART_JOB"),
        (Supervised::Systemd, "systemd", "NOTIFY_SOCKET"),
    ] {
        if [supervisor, Supervised::Auto].contains(&wanted) && env::var_os(variable).is_some() {
            return supervisor;
        } else if wanted == supervisor {
            tracing::warn!("supervised is {name}, but there is no {variable} to report to");
        }
    }
    Supervised::No
}

/// Goes on in a child with a session of its own. The parent stays until the child is ready or has
/// ended, so that a failed start still shows on the terminal and in the exit status.
fn fork() -> io::Result<PipeWriter> {
    let (mut from_child, to_parent) = io::pipe()?;
    // SAFETY: `Process::start` runs while there is one thread, so the child inherits no held lock.
    let ForkResult::Parent { child } = (unsafe { unistd::fork() })? else {
        unistd::setsid()?;
        return Ok(to_parent);
    };
    drop(to_parent);
    if from_child.read_exact(&mut [0]).is_ok() {
        process::exit(0);
    }
    waitpid(child, None)?;
    process::exit(1)
}

/// A half-changed shard must never serve, and a packaged crate is built without the workspace's
/// `panic = "abort"`. With a log file, standard error may lead nowhere.
fn abort_on_panic(has_logfile: bool) {
    let print = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        print(panic);
        if has_logfile {
            tracing::error!("{panic}");
        }
        process::abort();
    }));
}
