//! One look at the server. The costly parts are read when a figure first asks for them.

use std::cell::OnceCell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ebbcache_engine::keyspace::{Census, Keyspace, ShardCensus};
use ebbcache_engine::stats::{Count, Totals};
use nix::sys::resource::{Usage, UsageWho, getrusage};
use nix::sys::time::{TimeVal, TimeValLike};

use super::Baseline;
use crate::client::ClientFlags;
use crate::insight::Insight;
use crate::resident;
use crate::server::Server;
use crate::settings::Settings;

pub struct Sample<'a> {
    pub server: &'static Server,
    pub keyspace: &'static Keyspace,
    pub settings: Arc<Settings>,
    pub census: &'a Census,
    /// What counts toward `maxmemory`.
    pub used_memory: usize,
    pub now_micros: u64,
    /// Whether it is taken on a thread that holds no shard and may wait for one.
    is_for_http: bool,
    /// Where `CONFIG RESETSTAT` found the counts.
    pub(super) baseline: Arc<Baseline>,
    /// Since the start.
    pub totals: Totals,
    clients: OnceCell<ClientCounts>,
    usage: OnceCell<Usage>,
    insight: OnceCell<Insight>,
    resident_bytes: OnceCell<usize>,
}

#[derive(Default)]
pub struct ClientCounts {
    pub connected: usize,
    pub blocked: usize,
    pub watching: usize,
    /// Requests received but not run, and replies not yet written.
    pub buffered_bytes: usize,
}

impl ClientCounts {
    fn of(server: &Server) -> Self {
        let mut counts = Self::default();
        for client in server.clients.iter() {
            let activity = &client.activity;
            counts.connected += usize::from(!client.is(ClientFlags::KILLED));
            counts.blocked += usize::from(client.is_blocked());
            counts.watching += usize::from(activity.watched_keys.load(Relaxed) > 0);
            counts.buffered_bytes +=
                activity.input_bytes.load(Relaxed) + activity.output_bytes.load(Relaxed);
        }
        counts
    }
}

impl<'a> Sample<'a> {
    pub fn new(server: &'static Server, census: &'a Census) -> Self {
        let keyspace = &server.engine.keyspace;
        Self {
            server,
            keyspace,
            settings: server.settings(),
            census,
            used_memory: keyspace.used_memory(),
            now_micros: keyspace.clock().now_nanos() / 1000,
            is_for_http: false,
            baseline: server.history.baseline(),
            totals: server.engine.totals(),
            clients: OnceCell::new(),
            usage: OnceCell::new(),
            insight: OnceCell::new(),
            resident_bytes: OnceCell::new(),
        }
    }

    /// For the metrics port, which also gets key names if the operator has allowed it.
    pub fn for_http(server: &'static Server, census: &'a Census) -> Self {
        Self { is_for_http: true, ..Self::new(server, census) }
    }

    pub fn insight(&self) -> &Insight {
        self.insight.get_or_init(|| {
            Insight::of(&self.server.engine, &self.settings, &self.totals, self.is_for_http)
        })
    }

    pub fn count(&self, count: Count) -> u64 {
        self.totals.get(count)
    }

    pub fn command_name(&self, id: usize) -> &'static str {
        self.server.engine.registry.commands()[id].name
    }

    pub fn clients(&self) -> &ClientCounts {
        self.clients.get_or_init(|| ClientCounts::of(self.server))
    }

    pub fn over_shards(&self, amount: impl Fn(&ShardCensus) -> usize) -> usize {
        self.census.shards.iter().map(amount).sum()
    }

    pub fn uptime_seconds(&self) -> usize {
        self.server.started.elapsed().as_secs() as usize
    }

    pub fn policy_name(&self) -> &'static str {
        self.settings.engine.policy.name()
    }

    pub fn peak_memory(&self) -> usize {
        self.server.history.peak_memory(self.used_memory)
    }

    /// Keys and values: what is used, less the indexes and the allowance for holes.
    pub fn dataset_bytes(&self) -> usize {
        self.over_shards(|shard| shard.data_bytes).min(self.used_memory)
    }

    /// 0 if the system does not tell.
    pub fn resident_bytes(&self) -> usize {
        *self.resident_bytes.get_or_init(resident::bytes)
    }

    pub fn cpu_seconds(&self, kind: fn(&Usage) -> TimeVal) -> f64 {
        let ask = || getrusage(UsageWho::RUSAGE_SELF).expect("a process may ask about itself");
        kind(self.usage.get_or_init(ask)).num_microseconds() as f64 / 1e6
    }
}
