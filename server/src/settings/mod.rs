//! The server's settings: from a `redis.conf`, the environment, the command line and `CONFIG`.
//!
//! Each setting is declared once, in `table`. Parsing, `CONFIG GET|SET|REWRITE`, `--help` and the
//! manual's table all come from there. [`Settings`] is a plain value: a change makes a new one,
//! which the server then puts into effect.

mod arguments;
mod bind;
mod buffer_limits;
mod client_budget;
pub mod cluster;
mod environment;
mod errors;
mod events;
mod file;
mod help;
mod hostnames;
mod inert;
mod kinds;
mod maxmemory;
mod password;
mod process;
mod rewrite;
mod runtime;
mod shares;
mod snapshots;
mod table;
#[cfg(test)]
mod tests;
mod tls;
mod unsupported;
mod users;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use ebbcache_engine::config::Config;

use crate::access::rules::{NewChannels, Users};
pub use arguments::Startup;
pub use bind::BindAddress;
pub use buffer_limits::{OutputLimit, OutputLimits};
pub use client_budget::ClientBudget;
pub use errors::{ChangeError, LoadError, RewriteError};
pub use events::{EventLetters, SubkeyChannels};
pub use maxmemory::MachineMemory;
pub use process::{Process, Supervised};
pub use snapshots::{Save, Snapshots, Stop};
pub use tls::Tls;
pub use users::write_acl_file;

const THREADS_MAX: usize = 256;

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub port: u16,
    pub bind: Vec<BindAddress>,
    pub unixsocket: Option<PathBuf>,
    /// 0 leaves the socket's mode to the umask.
    pub unixsocketperm: u32,
    pub tcp_backlog: u32,
    pub tcp_keepalive_seconds: u32,
    pub timeout_seconds: u32,
    pub maxclients: usize,
    /// The most clients that the limit on open files has room for.
    pub clients_possible: usize,
    pub protected_mode: bool,
    /// Empty for no password.
    pub requirepass: Vec<u8>,
    /// Where `requirepass` was read from, unless it was given directly.
    pub requirepass_file: Option<PathBuf>,
    pub tls: Tls,
    pub cluster: cluster::Cluster,
    pub process: Process,
    pub snapshots: Snapshots,
    /// Those of the `user` lines. The running server keeps its own.
    pub users: Users,
    pub aclfile: Option<PathBuf>,
    pub acl_pubsub_default: NewChannels,
    pub acllog_max_len: usize,
    pub threads: usize,
    pub databases: usize,
    pub metrics_port: u16,
    /// Whether the user named the port, and so must be told if it is taken.
    pub metrics_port_chosen: bool,
    pub metrics_bind: BindAddress,
    /// Whether the metrics port may show key names and prefixes.
    pub metrics_key_names: bool,
    pub metrics_hostnames: Vec<String>,
    pub loglevel: LogLevel,
    /// The share of memory that `engine.maxmemory` stands for, if it was given as one.
    pub maxmemory_percent: Option<u8>,
    pub maxmemory_clients: ClientBudget,
    pub client_query_buffer_limit: usize,
    pub client_output_buffer_limit: OutputLimits,
    /// `K` in `notify-keyspace-events`.
    pub notify_keyspace: bool,
    /// `E` in `notify-keyspace-events`.
    pub notify_keyevent: bool,
    pub notify_subkeys: SubkeyChannels,
    /// All of `notify-keyspace-events`. `engine.events` has the classes that take effect.
    pub notify_letters: EventLetters,
    /// Negative turns the slow log off.
    pub slowlog_log_slower_than_us: i64,
    pub slowlog_max_len: usize,
    pub latency_monitor_threshold_ms: u64,
    pub latency_tracking_info_percentiles: Vec<f64>,
    pub busy_reply_threshold_ms: u64,
    /// 0 leaves it to [`Settings::lua_bytes_max`].
    pub lua_memory_limit: usize,
    pub tracking_table_max_keys: usize,
    pub tracking_table_max_bytes: usize,
    pub engine: Config,
    /// The absolute path of the file that the server was started with.
    pub config_file: Option<PathBuf>,
    pub machine: MachineMemory,
    /// The `EBBCACHE_*` variables that name nothing like a setting.
    pub stray_variables: Vec<String>,
    /// The values given for settings that have no effect.
    pub inert: BTreeMap<&'static str, Vec<u8>>,
    /// The settings whose values are still those of environment variables.
    pub from_environment: BTreeSet<&'static str>,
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

impl Default for Settings {
    fn default() -> Self {
        Self::defaults_for(MachineMemory::detect())
    }
}

impl Settings {
    fn defaults_for(machine: MachineMemory) -> Self {
        let maxmemory_percent = machine.default_percent();
        let maxmemory = maxmemory_percent.map_or(0, |percent| machine.share(percent));
        Self {
            port: 6379,
            bind: BindAddress::loopbacks(),
            unixsocket: None,
            unixsocketperm: 0,
            tcp_backlog: 511,
            tcp_keepalive_seconds: 300,
            timeout_seconds: 0,
            maxclients: 10_000,
            clients_possible: usize::MAX,
            protected_mode: true,
            requirepass: Vec::new(),
            requirepass_file: None,
            tls: Tls::default(),
            cluster: cluster::Cluster::default(),
            process: Process::default(),
            snapshots: Snapshots::default(),
            users: Users::new(),
            aclfile: None,
            acl_pubsub_default: NewChannels::None,
            acllog_max_len: 128,
            threads: std::thread::available_parallelism().map_or(1, usize::from).min(THREADS_MAX),
            databases: 16,
            metrics_port: 9379,
            metrics_port_chosen: false,
            metrics_key_names: false,
            metrics_hostnames: Vec::new(),
            metrics_bind: BindAddress::LOOPBACK,
            loglevel: LogLevel::Notice,
            maxmemory_percent,
            maxmemory_clients: ClientBudget::Bytes(machine.default_client_bytes()),
            client_query_buffer_limit: 1 << 30,
            client_output_buffer_limit: OutputLimits::default(),
            notify_keyspace: false,
            notify_keyevent: false,
            notify_subkeys: SubkeyChannels::default(),
            notify_letters: EventLetters::default(),
            slowlog_log_slower_than_us: 10_000,
            slowlog_max_len: 128,
            latency_monitor_threshold_ms: 0,
            latency_tracking_info_percentiles: vec![50.0, 99.0, 99.9],
            busy_reply_threshold_ms: 5000,
            lua_memory_limit: 0,
            tracking_table_max_keys: 1_000_000,
            tracking_table_max_bytes: machine.default_tracking_bytes(),
            engine: Config { maxmemory, ..Config::default() },
            config_file: None,
            machine,
            stray_variables: Vec::new(),
            inert: BTreeMap::new(),
            from_environment: BTreeSet::new(),
        }
    }
}
