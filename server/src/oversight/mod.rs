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

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ebbcache_engine::dispatch::{Admission, Call, Effect, Engine, Flags};
use ebbcache_engine::error::CommandError;
use parking_lot::Mutex;

use crate::client::{Client, ClientFlags, Roster};
use crate::settings::{CurrentSettings, Settings};
pub use idle::close_idle_clients;
pub use latency::{LatencyEvent, Spike, Spikes};
pub use pause::Paused;
pub use slowlog::SlowCommand;

pub struct Oversight {
    engine: Arc<Engine>,
    settings: Arc<CurrentSettings>,
    /// A quicker command concerns neither the slow log nor the latency monitor.
    notable_nanos: AtomicU64,
    pub slowlog: Mutex<slowlog::SlowLog>,
    pub latency: Mutex<latency::LatencyLog>,
    pub monitors: monitor::Monitors,
    pub pause: pause::Pause,
}

impl Oversight {
    pub fn new(
        engine: &Arc<Engine>,
        settings: &Arc<CurrentSettings>,
        clients: &Arc<Roster>,
    ) -> Self {
        let oversight = Self {
            engine: Arc::clone(engine),
            settings: Arc::clone(settings),
            notable_nanos: AtomicU64::default(),
            slowlog: Mutex::default(),
            latency: Mutex::default(),
            monitors: monitor::Monitors::default(),
            pause: pause::Pause::new(engine, clients),
        };
        oversight.configure(&settings.get());
        oversight
    }

    pub fn configure(&self, settings: &Settings) {
        let thresholds = [slowlog::threshold(settings), latency::threshold(settings)];
        let least = thresholds.into_iter().flatten().min().unwrap_or(Duration::MAX);
        self.notable_nanos.store(least.as_nanos().try_into().unwrap_or(u64::MAX), Relaxed);
        self.slowlog.lock().set_capacity(settings.slowlog_max_len);
    }

    fn unix_time(&self) -> Duration {
        Duration::from_nanos(self.engine.keyspace.clock().now_nanos())
    }

    /// Why a request from a monitor, or during a pause, does not run now.
    #[inline]
    pub fn restraint(&self, client: &Client, call: &Call) -> Option<Admission> {
        client
            .is(ClientFlags::MONITOR | ClientFlags::PAUSED)
            .then(|| self.find_restraint(client, call))?
    }

    #[cold]
    fn find_restraint(&self, client: &Client, call: &Call) -> Option<Admission> {
        let has_effects = call.effect(client) != Effect::None;
        if !client.is(ClientFlags::MONITOR) {
            return self.pause.postpone(client, has_effects).then_some(Admission::Defer);
        }
        // Redis counts a monitor among its replicas, hence the wording.
        let refusal = CommandError::new("ERR Replica can't interact with the keyspace");
        (has_effects || call.command.is(Flags::READONLY)).then_some(Admission::Refuse(refusal))
    }

    /// Takes note of a command that has run.
    #[inline]
    pub fn oversee(&self, client: &Client, call: &Call, nanos: u64, database: usize) {
        if nanos >= self.notable_nanos.load(Relaxed) {
            self.note_duration(client, call, Duration::from_nanos(nanos));
        }
        if client.is(ClientFlags::MONITORED) && !call.command.is(Flags::ADMIN | Flags::SKIP_MONITOR)
        {
            self.monitors.show(client, call.request, database, call.origin);
        }
    }

    #[cold]
    fn note_duration(&self, client: &Client, call: &Call, duration: Duration) {
        let is_fast = call.command.is(Flags::FAST);
        let event = if is_fast { LatencyEvent::FastCommand } else { LatencyEvent::Command };
        self.note_latency(event, duration);
        self.log_if_slow(client, call, duration);
    }
}
