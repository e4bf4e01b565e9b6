//! The server's settings: from a `redis.conf`, the environment, the command line and `CONFIG`.
//!
//! Each setting is declared once, as a field of [`Settings`] or of a group in it. Parsing,
//! `CONFIG GET|SET|REWRITE`, `--help` and the manual's table all come from there. [`Settings`] is a
//! plain value: a change makes a new one, which the server then puts into effect.

mod arguments;
mod bind;
mod buffer_limits;
mod cgroup;
mod client_budget;
mod complaints;
mod current;
mod defaults;
mod environment;
mod errors;
mod events;
mod file;
mod help;
mod hostnames;
mod inert;
mod maxmemory;
mod password;
mod process;
mod renames;
mod rewrite;
mod runtime;
mod shares;
mod table;
#[cfg(test)]
mod tests;
pub mod text;
mod tls;
mod unsupported;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use ebbcache_engine::config::Config;
use ebbcache_engine::setting::{
    INT, LONG, MIB, OneOf, OptionalPath, Percentiles, Text, YesNo, at_start, decimal, live, octal,
    size,
};
use ebbcache_engine::settings;

use crate::access::rules::{NewChannels, Users};
use crate::cluster::settings::ClusterSettings;
use crate::journal::settings::JournalSettings;
use crate::replication::settings::ReplicationSettings;
use crate::snapshots::settings::SnapshotSettings;
pub use arguments::Startup;
pub use bind::BindAddress;
use bind::{Address, Addresses};
use buffer_limits::BufferLimits;
pub use buffer_limits::{OutputLimit, OutputLimits};
pub use cgroup::memory_limit as cgroup_memory_limit;
pub use client_budget::ClientBudget;
use client_budget::MaxMemoryClients;
pub use current::CurrentSettings;
pub use errors::{COMMAND_LINE, ChangeError, LoadError, Problems, RewriteError};
use events::Events;
pub use events::{EventLetters, SubkeyChannels};
use hostnames::Hostnames;
pub use maxmemory::MachineMemory;
use maxmemory::MaxMemory;
pub use process::{Process, Supervised};
use renames::Renames;
pub use tls::{Tls, Validity};

const THREADS_MAX: usize = 256;

settings! {
    #[derive(Clone, Debug, PartialEq)]
    pub struct Settings(machine: MachineMemory) {
        /// The TCP port for clients.
        pub port: u16 = 6379 => at_start("port", decimal(0..=65535));
        /// The addresses to listen on. One with a leading `-` is skipped if the machine lacks it.
        pub bind: Vec<BindAddress> = BindAddress::loopbacks() => at_start("bind", Addresses);
        /// A Unix socket to listen on as well.
        pub unixsocket: Option<PathBuf> = None => at_start("unixsocket", OptionalPath);
        /// The Unix socket's mode; 0 leaves it to the umask.
        pub unixsocketperm: u32 = 0 => at_start("unixsocketperm", octal(0..=0o777));
        /// Connections that may wait to be accepted.
        pub tcp_backlog: u32 = 511 => at_start("tcp-backlog", decimal(0..=INT));
        /// Seconds of silence before TCP probes a client; 0 for never.
        pub tcp_keepalive_seconds: u32 = 300 => live("tcp-keepalive", decimal(0..=INT));
        /// Seconds after which an idle client is disconnected; 0 for never.
        pub timeout_seconds: u32 = 0 => live("timeout", decimal(0..=INT));
        /// Clients that may be connected at once.
        pub maxclients: usize = machine.default_maxclients()
            => live("maxclients", decimal(1..=u32::MAX as i64))
                .default_rule("10000, or if less, one for each 64 KiB of a cgroup's limit");
        /// Refuses clients on other machines while there is no password.
        pub protected_mode: bool = true => live("protected-mode", YesNo);
        /// The default user's password; empty for none.
        pub requirepass: Vec<u8> = Vec::new()
            => live("requirepass", Text).then(|it: &mut Self| it.requirepass_file = None);
        /// A file that holds the password, read at start-up.
        pub requirepass_file: Option<PathBuf> = None
            => at_start("requirepass-file", OptionalPath).then(Self::prefer_password_file);
        /// A file of users, which `ACL LOAD` reads again and `ACL SAVE` writes.
        pub aclfile: Option<PathBuf> = None => at_start("aclfile", OptionalPath);
        /// The channels that a new user starts with: all or none.
        pub acl_pubsub_default: NewChannels = NewChannels::None
            => live("acl-pubsub-default", OneOf(&NewChannels::NAMES));
        /// Entries that `ACL LOG` keeps.
        pub acllog_max_len: usize = 128 => live("acllog-max-len", decimal(0..=LONG));
        /// Worker threads.
        pub threads: usize = machine.default_threads()
            => at_start("threads", decimal(1..=THREADS_MAX as i64))
                .default_rule("the available cores, but at most one for each 32 MiB of a cgroup's limit");
        /// Workers that serve the busy clients; 0 to follow the load.
        pub active_threads: usize = 0 => live("active-threads", decimal(0..=THREADS_MAX as i64));
        /// Reads and writes for many clients with one system call, where the system allows it.
        pub io_uring: bool = true => at_start("io-uring", YesNo);
        /// Databases that `SELECT` chooses from.
        pub databases: usize = 16 => at_start("databases", decimal(1..=1 << 20));
        /// The HTTP port of the metrics, the health checks and the status page; 0 for off.
        pub metrics_port: u16 = 9379
            => at_start("metrics-port", decimal(0..=65535))
                .then(|it: &mut Self| it.metrics_port_chosen = true);
        /// The address that the metrics port listens on.
        pub metrics_bind: BindAddress = BindAddress::LOOPBACK => at_start("metrics-bind", Address);
        /// Shows hot keys and key prefixes on the metrics port, which has no password.
        pub metrics_key_names: bool = false => live("metrics-key-names", YesNo);
        /// The DNS names, with dots, under which the metrics port may show key names.
        pub metrics_hostnames: Vec<String> = Vec::new() => live("metrics-hostnames", Hostnames);
        /// A config file for the settings that nothing else gives. The container images have one.
        pub defaults_file: Option<PathBuf> = None => at_start("defaults-file", OptionalPath);
        /// The least severe messages that are logged.
        pub loglevel: LogLevel = LogLevel::Notice => live("loglevel", OneOf(&LogLevel::NAMES));
        pub process: Process = Process::default() => Process::declarations();
        pub snapshots: SnapshotSettings = SnapshotSettings::default()
            => SnapshotSettings::declarations();
        pub journal: JournalSettings = JournalSettings::default() => JournalSettings::declarations();
        /// The memory that data may take; 0 for no limit.
        pub maxmemory_percent: Option<u8> = machine.default_percent()
            => live("maxmemory", MaxMemory)
                .default_rule("0, or 70% of a cgroup memory limit (65% below 128 MiB)")
                .of_whole();
        /// The memory that all clients together may hold; 0 for whatever the process has left.
        pub maxmemory_clients: ClientBudget = ClientBudget::Bytes(machine.default_client_bytes())
            => live("maxmemory-clients", MaxMemoryClients)
                .default_rule("0 under a cgroup memory limit, or else 25% of the machine's memory");
        pub engine: Config = Config { maxmemory: machine.default_data_bytes(), ..Config::default() }
            => Config::declarations();
        /// Unprocessed input at which a client is disconnected.
        pub client_query_buffer_limit: usize = 1 << 30
            => live("client-query-buffer-limit", size(MIB..=LONG));
        /// Unsent output at which a client is disconnected; 0 for no limit.
        pub client_output_buffer_limit: OutputLimits = OutputLimits::default()
            => live("client-output-buffer-limit", BufferLimits);
        /// The keyspace events that are published, and their channels.
        pub notify_letters: EventLetters = EventLetters::default()
            => live("notify-keyspace-events", Events).of_whole();
        /// Microseconds from which a command enters the slow log; -1 for never.
        pub slowlog_log_slower_than_us: i64 = 10_000
            => live("slowlog-log-slower-than", decimal(-1..=LONG))
                .alias("commandlog-execution-slower-than");
        /// Entries that the slow log keeps.
        pub slowlog_max_len: usize = 128
            => live("slowlog-max-len", decimal(0..=LONG))
                .alias("commandlog-slow-execution-max-len");
        /// Milliseconds from which `LATENCY` records an event; 0 for never.
        pub latency_monitor_threshold_ms: u64 = 0
            => live("latency-monitor-threshold", decimal(0..=LONG));
        /// The percentiles in `INFO latencystats`.
        pub latency_tracking_info_percentiles: Vec<f64> = vec![50.0, 99.0, 99.9]
            => live("latency-tracking-info-percentiles", Percentiles);
        /// Milliseconds that a script runs before waiting clients get `BUSY`.
        pub busy_reply_threshold_ms: u64 = 5000
            => live("busy-reply-threshold", decimal(0..=LONG)).alias("lua-time-limit");
        /// Memory for each worker's scripts; 0 for a share of the machine's.
        pub lua_memory_limit: usize = 0 => live("lua-memory-limit", size(0..=1 << 30));
        /// Keys remembered for client-side caching; 0 for no limit.
        pub tracking_table_max_keys: usize = 1_000_000
            => live("tracking-table-max-keys", decimal(0..=LONG));
        /// Memory for the keys remembered for client-side caching; 0 for no limit.
        pub tracking_table_max_bytes: usize = machine.default_tracking_bytes()
            => live("tracking-table-max-memory", size(0..=LONG))
                .default_rule("`256mb`, or 3% of a cgroup's limit if that is less");
        pub replication: ReplicationSettings = ReplicationSettings::default()
            => ReplicationSettings::declarations();
        pub cluster: ClusterSettings = ClusterSettings::default() => ClusterSettings::declarations();
        pub tls: Tls = Tls::default() => Tls::declarations();
        /// The most clients that the limit on open files has room for.
        pub clients_possible: usize = usize::MAX;
        /// Those of the `user` lines. The running server keeps its own.
        pub users: Users = Users::new();
        pub renames: Renames = Renames::default();
        /// Whether the user named the port, and so must be told if it is taken.
        pub metrics_port_chosen: bool = false;
        /// `K` in `notify-keyspace-events`.
        pub notify_keyspace: bool = false;
        /// `E` in `notify-keyspace-events`.
        pub notify_keyevent: bool = false;
        pub notify_subkeys: SubkeyChannels = SubkeyChannels::default();
        /// The absolute path of the file that the server was started with.
        pub config_file: Option<PathBuf> = None;
        pub machine: MachineMemory = machine;
        /// The `EBBCACHE_*` variables that name nothing like a setting.
        pub stray_variables: Vec<String> = Vec::new();
        /// The values given for settings that have no effect.
        pub inert: BTreeMap<&'static str, Vec<u8>> = BTreeMap::new();
        /// The settings whose values are still those of environment variables.
        pub from_environment: BTreeSet<&'static str> = BTreeSet::new();
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogLevel {
    Debug,
    Verbose,
    Notice,
    Warning,
    Nothing,
}

impl LogLevel {
    const NAMES: [(&str, Self); 5] = [
        ("debug", Self::Debug),
        ("verbose", Self::Verbose),
        ("notice", Self::Notice),
        ("warning", Self::Warning),
        ("nothing", Self::Nothing),
    ];
}

impl Settings {
    /// What was accepted at start-up, but may not do what was meant.
    pub fn warnings(&self) -> Vec<String> {
        let stray =
            self.stray_variables.iter().map(|it| format!("{it} is not a setting, and is ignored"));
        self.inert_warning(None).into_iter().chain(stray).chain(self.renames.warnings()).collect()
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self::defaults_for(MachineMemory::detect())
    }
}
