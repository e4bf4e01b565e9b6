//! What operators ask of the command path: to pause it, to watch it and to time it.
//!
//! Unused, these cost a test of the client's own flags and one comparison for each command. So
//! starting a pause or a monitor sets a flag on every client, and no command asks the server.

pub mod commands;
mod idle;
mod latency;
mod monitor;
mod pause;
mod redaction;
mod slowlog;

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ebbcache_engine::dispatch::{Admission, Call, Flags};
use ebbcache_engine::error::CommandError;
use parking_lot::Mutex;

use crate::client::{Client, ClientFlags};
use crate::server::Server;
use crate::settings::Settings;
pub use idle::close_idle_clients;
pub use latency::{LatencyEvent, Spike, Spikes};
pub use pause::{Paused, end_pauses};
pub use slowlog::SlowCommand;

#[derive(Default)]
pub struct Oversight {
    /// A quicker command concerns neither the slow log nor the latency monitor.
    notable_nanos: AtomicU64,
    pub slowlog: Mutex<slowlog::SlowLog>,
    pub latency: Mutex<latency::LatencyLog>,
    monitors: monitor::Monitors,
    pause: pause::Pause,
}

impl Oversight {
    pub fn new(settings: &Settings) -> Self {
        let oversight = Self::default();
        oversight.configure(settings);
        oversight
    }

    pub fn configure(&self, settings: &Settings) {
        let thresholds = [slowlog::threshold(settings), latency::threshold(settings)];
        let least = thresholds.into_iter().flatten().min().unwrap_or(Duration::MAX);
        self.notable_nanos.store(least.as_nanos().try_into().unwrap_or(u64::MAX), Relaxed);
        self.slowlog.lock().set_capacity(settings.slowlog_max_len);
    }
}

impl Server {
    fn unix_time(&self) -> Duration {
        Duration::from_nanos(self.engine.keyspace.clock().now_nanos())
    }
}

/// Whether the call may change a key or publish a message.
fn has_effects(call: &Call) -> bool {
    let command = call.command;
    command.is(Flags::WRITE | Flags::SIDE_EFFECTS)
        || (command.is(Flags::RUNS_SCRIPT) && !command.is(Flags::READONLY))
        || call.nested_flags.intersects(Flags::WRITE | Flags::RUNS_SCRIPT | Flags::SIDE_EFFECTS)
}

impl Client {
    /// Why a request from a monitor, or during a pause, does not run now.
    #[inline]
    pub(crate) fn restraint(&self, call: &Call) -> Option<Admission> {
        self.is(ClientFlags::MONITOR | ClientFlags::PAUSED).then(|| self.find_restraint(call))?
    }

    #[cold]
    fn find_restraint(&self, call: &Call) -> Option<Admission> {
        if !self.is(ClientFlags::MONITOR) {
            return self.postpone(has_effects(call)).then_some(Admission::Defer);
        }
        // Redis counts a monitor among its replicas, hence the wording.
        let refusal = CommandError::new("ERR Replica can't interact with the keyspace");
        (has_effects(call) || call.command.is(Flags::READONLY))
            .then_some(Admission::Refuse(refusal))
    }

    /// Takes note of a command that has run.
    #[inline]
    pub(crate) fn oversee(&self, call: &Call, nanos: u64, database: usize) {
        if nanos >= self.server.oversight.notable_nanos.load(Relaxed) {
            self.note_duration(call, Duration::from_nanos(nanos));
        }
        if self.is(ClientFlags::MONITORED) && !call.command.is(Flags::ADMIN | Flags::SKIP_MONITOR) {
            self.show_monitors(call.request, database, call.origin);
        }
    }

    #[cold]
    fn note_duration(&self, call: &Call, duration: Duration) {
        let is_fast = call.command.is(Flags::FAST);
        let event = if is_fast { LatencyEvent::FastCommand } else { LatencyEvent::Command };
        self.server.note_latency(event, duration);
        self.log_if_slow(call, duration);
    }
}
