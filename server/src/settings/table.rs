//! Every setting, declared once. The defaults are in `Settings::defaults_for`.

use std::sync::LazyLock;

use ebbcache_engine::config::Policy;
use ebbcache_engine::snapshot::FieldTtls;
use indexmap::IndexMap;

use super::bind::{Address, Addresses};
use super::buffer_limits::BufferLimits;
use super::client_budget::MaxMemoryClients;
use super::cluster::{self, NodeList, OwnNode};
use super::events::Events;
use super::hostnames::Hostnames;
use super::inert::INERT;
use super::kinds::Notation::{Bytes, Decimal, Octal};
use super::kinds::{Field, Kind, Number, OneOf, OptionalPath, Percentiles, Text, Then, YesNo};
use super::maxmemory::MaxMemory;
use super::process::{Dir, Supervised};
use super::snapshots::{FileName, SavePoints, StopOptions};
use super::tls::{Algorithms, AuthClients, Family};
use super::unsupported::SWITCHES;
use super::{LogLevel, THREADS_MAX};
use crate::access::rules::NewChannels;

pub struct Setting {
    pub name: &'static str,
    pub alias: Option<&'static str>,
    pub kind: &'static dyn Kind,
    /// Whether `CONFIG SET` may change it.
    pub live: bool,
    pub help: &'static str,
    /// Describes a default that depends on the machine.
    pub default_rule: Option<&'static str>,
}

static BY_NAME: LazyLock<IndexMap<&str, &Setting, ahash::RandomState>> = LazyLock::new(|| {
    let with_names = |setting: &'static Setting| {
        [setting.name].into_iter().chain(setting.alias).map(move |name| (name, setting))
    };
    let mut by_name = IndexMap::default();
    for (name, setting) in all().flat_map(with_names) {
        assert!(by_name.insert(name, setting).is_none(), "{name} is declared twice");
    }
    by_name
});

/// The setting with this name or alias, in any letter case, and the name that matched.
pub fn find(wanted: &[u8]) -> Option<(&'static str, &'static Setting)> {
    locate(wanted).map(|(_, name, setting)| (name, setting))
}

/// As `find`, with its place among `names` first.
pub fn locate(wanted: &[u8]) -> Option<(usize, &'static str, &'static Setting)> {
    let wanted = str::from_utf8(wanted).ok()?.to_ascii_lowercase();
    BY_NAME.get_full(&*wanted).map(|(place, &name, &setting)| (place, name, setting))
}

/// The settings that take effect, the switches that stay off, and those that have no effect.
pub fn all() -> impl Iterator<Item = &'static Setting> {
    SETTINGS.iter().chain(SWITCHES).chain(INERT.iter())
}

/// Every name and alias.
pub fn names() -> impl Iterator<Item = (&'static str, &'static Setting)> {
    BY_NAME.iter().map(|(&name, &setting)| (name, setting))
}

pub const fn live(name: &'static str, kind: &'static dyn Kind) -> Setting {
    Setting { name, alias: None, kind, live: true, help: "", default_rule: None }
}

const fn at_start(name: &'static str, kind: &'static dyn Kind) -> Setting {
    Setting { live: false, ..live(name, kind) }
}

impl Setting {
    pub const fn alias(self, alias: &'static str) -> Self {
        Self { alias: Some(alias), ..self }
    }

    pub const fn help(self, help: &'static str) -> Self {
        Self { help, ..self }
    }

    const fn default_rule(self, rule: &'static str) -> Self {
        Self { default_rule: Some(rule), ..self }
    }
}

macro_rules! field {
    ($($path:ident).+) => {
        Field { read: |settings| &settings.$($path).+, write: |settings| &mut settings.$($path).+ }
    };
}

const INT: i64 = i32::MAX as i64;
const LONG: i64 = i64::MAX;
const MIB: i64 = 1 << 20;
const SEPARATORS: [(&str, u8); 5] =
    [(":", b':'), ("/", b'/'), (".", b'.'), ("_", b'_'), ("-", b'-')];

pub static SETTINGS: &[Setting] = &[
    at_start("port", &Number(field!(port), Decimal, 0..=65535)).help("The TCP port for clients."),
    at_start("bind", &Addresses(field!(bind))).help(
        "The addresses to listen on. One with a leading `-` is skipped if the machine lacks it.",
    ),
    at_start("unixsocket", &OptionalPath(field!(unixsocket)))
        .help("A Unix socket to listen on as well."),
    at_start("unixsocketperm", &Number(field!(unixsocketperm), Octal, 0..=0o777))
        .help("The Unix socket's mode; 0 leaves it to the umask."),
    at_start("tcp-backlog", &Number(field!(tcp_backlog), Decimal, 0..=INT))
        .help("Connections that may wait to be accepted."),
    live("tcp-keepalive", &Number(field!(tcp_keepalive_seconds), Decimal, 0..=INT))
        .help("Seconds of silence before TCP probes a client; 0 for never."),
    live("timeout", &Number(field!(timeout_seconds), Decimal, 0..=INT))
        .help("Seconds after which an idle client is disconnected; 0 for never."),
    live("maxclients", &Number(field!(maxclients), Decimal, 1..=u32::MAX as i64))
        .help("Clients that may be connected at once."),
    live("protected-mode", &YesNo(field!(protected_mode)))
        .help("Refuses clients on other machines while there is no password."),
    live("requirepass", &Then(Text(field!(requirepass)), |s| s.requirepass_file = None))
        .help("The default user's password; empty for none."),
    at_start(
        "requirepass-file",
        &Then(OptionalPath(field!(requirepass_file)), |s| {
            s.requirepass_file.iter().for_each(|_| s.requirepass.clear());
        }),
    )
    .help("A file that holds the password, read at start-up."),
    at_start("aclfile", &OptionalPath(field!(aclfile)))
        .help("A file of users, which `ACL LOAD` reads again and `ACL SAVE` writes."),
    live("acl-pubsub-default", &OneOf(field!(acl_pubsub_default), &NewChannels::NAMES))
        .help("The channels that a new user starts with: all or none."),
    live("acllog-max-len", &Number(field!(acllog_max_len), Decimal, 0..=LONG))
        .help("Entries that `ACL LOG` keeps."),
    at_start("threads", &Number(field!(threads), Decimal, 1..=THREADS_MAX as i64))
        .default_rule("the available cores")
        .help("Worker threads."),
    at_start("databases", &Number(field!(databases), Decimal, 1..=16384))
        .help("Databases that `SELECT` chooses from."),
    at_start(
        "metrics-port",
        &Then(Number(field!(metrics_port), Decimal, 0..=65535), |s| s.metrics_port_chosen = true),
    )
    .help("The HTTP port of the metrics, the health checks and the status page; 0 for off."),
    at_start("metrics-bind", &Address(field!(metrics_bind)))
        .help("The address that the metrics port listens on."),
    live("metrics-key-names", &YesNo(field!(metrics_key_names)))
        .help("Shows hot keys and key prefixes on the metrics port, which has no password."),
    live("metrics-hostnames", &Hostnames)
        .help("The DNS names, with dots, under which the metrics port may show key names."),
    live("insight", &YesNo(field!(engine.insight)))
        .help("Samples keys and accesses, for miss reasons, predictions, hot keys and prefixes."),
    live("insight-prefix-separator", &OneOf(field!(engine.prefixes.separator), &SEPARATORS))
        .help("The character that ends a key's prefix."),
    live("insight-prefix-depth", &Number(field!(engine.prefixes.depth), Decimal, 1..=8))
        .help("The separators that a prefix takes in."),
    live("loglevel", &OneOf(field!(loglevel), &LogLevel::NAMES))
        .help("The least severe messages that are logged."),
    at_start("logfile", &OptionalPath(field!(process.logfile)))
        .help("The file that the log is added to; empty for standard output."),
    at_start("daemonize", &YesNo(field!(process.daemonize)))
        .help("Goes into the background once the server is ready."),
    at_start("supervised", &OneOf(field!(process.supervised), &Supervised::NAMES))
        .help("Tells systemd when the server is ready and when it stops."),
    at_start("pidfile", &OptionalPath(field!(process.pidfile)))
        .help("A file that holds the process's id while it runs."),
    at_start("dir", &Dir)
        .default_rule("where the server was started")
        .help("The working directory, where the snapshot is and relative paths start."),
    at_start("dbfilename", &FileName).help("The name of the snapshot."),
    live("save", &SavePoints).help(
        "When snapshots are taken: at a clean stop for one restart, never, or also at save points.",
    ),
    live("shutdown-on-sigterm", &StopOptions(field!(snapshots.on_sigterm)))
        .help("The options of `SHUTDOWN` that SIGTERM stands for."),
    live("shutdown-on-sigint", &StopOptions(field!(snapshots.on_sigint)))
        .help("The options of `SHUTDOWN` that SIGINT stands for."),
    live("stop-writes-on-bgsave-error", &YesNo(field!(snapshots.stop_writes_on_error)))
        .help("Refuses writes after a failed save, until one succeeds."),
    live("rdbcompression", &YesNo(field!(engine.rdb_compression)))
        .help("Compresses the long strings in a snapshot and in what `DUMP` gives."),
    at_start("rdbchecksum", &YesNo(field!(snapshots.checksum)))
        .help("Gives a snapshot a checksum, and checks it at a load."),
    live("rdb-field-ttls", &OneOf(field!(snapshots.field_ttls), &FieldTtls::NAMES))
        .help("Whose format a snapshot with field TTLs has; both load `expire-key`."),
    at_start("rdb-load-partial", &YesNo(field!(snapshots.load_partial)))
        .help("Loads what it can of a snapshot that would stop start-up."),
    live("maxmemory", &MaxMemory)
        .default_rule("0, or 65% under a cgroup memory limit")
        .help("The memory that data may take; 0 for no limit."),
    live("maxmemory-clients", &MaxMemoryClients)
        .default_rule("7% of a cgroup's limit, or else 25% of the machine's memory")
        .help("The memory that all clients together may hold; 0 for no limit."),
    live("maxmemory-policy", &OneOf(field!(engine.policy), &Policy::NAMES))
        .help("Which keys are evicted when memory is full."),
    live("maxmemory-samples", &Number(field!(engine.eviction_samples), Decimal, 1..=64))
        .help("Keys sampled for each one evicted."),
    live("lfu-log-factor", &Number(field!(engine.lfu_log_factor), Decimal, 0..=INT))
        .help("The higher it is, the more hits raise a key's frequency by one."),
    live("lfu-decay-time", &Number(field!(engine.lfu_decay_minutes), Decimal, 0..=INT))
        .help("Idle minutes that lower a key's frequency by one; 0 for never."),
    live(
        "hz",
        &Then(Number(field!(engine.hz), Decimal, 0..=INT), |s| {
            s.engine.hz = s.engine.hz.clamp(1, 500);
        }),
    )
    .help("Expiry cycles a second, brought within 1 to 500."),
    live("active-expire-effort", &Number(field!(engine.expire_effort), Decimal, 1..=10))
        .help("How much of a worker's time expiry may take while it is behind."),
    // A field and its value together must fit a page's 32-bit lengths.
    live("proto-max-bulk-len", &Number(field!(engine.max_string_bytes), Bytes, MIB..=2047 * MIB))
        .help("The longest argument or string value."),
    live(
        "client-query-buffer-limit",
        &Number(field!(client_query_buffer_limit), Bytes, MIB..=LONG),
    )
    .help("Unprocessed input at which a client is disconnected."),
    live("client-output-buffer-limit", &BufferLimits)
        .help("Unsent output at which a client is disconnected; 0 for no limit."),
    live(
        "hash-max-listpack-entries",
        &Number(field!(engine.packing.hash_entries), Decimal, 0..=LONG),
    )
    .alias("hash-max-ziplist-entries")
    .help("The most fields of a packed hash."),
    live(
        "hash-max-listpack-value",
        &Number(field!(engine.packing.hash_value_bytes), Bytes, 0..=LONG),
    )
    .alias("hash-max-ziplist-value")
    .help("The longest field or value of a packed hash."),
    live(
        "list-max-listpack-size",
        &Number(field!(engine.packing.list_size), Decimal, -INT - 1..=INT),
    )
    .alias("list-max-ziplist-size")
    .help("The most elements of a packed list; -1 to -5 stand for 4, 8, 16, 32 and 64 KiB."),
    live(
        "set-max-intset-entries",
        &Number(field!(engine.packing.intset_entries), Decimal, 0..=LONG),
    )
    .help("The most members of a packed set of integers."),
    live(
        "set-max-listpack-entries",
        &Number(field!(engine.packing.set_entries), Decimal, 0..=LONG),
    )
    .help("The most members of any other packed set."),
    live(
        "set-max-listpack-value",
        &Number(field!(engine.packing.set_value_bytes), Decimal, 0..=LONG),
    )
    .help("The longest member of a packed set, in bytes."),
    live(
        "zset-max-listpack-entries",
        &Number(field!(engine.packing.zset_entries), Decimal, 0..=LONG),
    )
    .alias("zset-max-ziplist-entries")
    .help("The most members of a packed sorted set."),
    live(
        "zset-max-listpack-value",
        &Number(field!(engine.packing.zset_value_bytes), Bytes, 0..=LONG),
    )
    .alias("zset-max-ziplist-value")
    .help("The longest member of a packed sorted set."),
    live("hll-sparse-max-bytes", &Number(field!(engine.hll_sparse_max_bytes), Bytes, 0..=LONG))
        .help("The size past which a HyperLogLog turns dense."),
    live("notify-keyspace-events", &Events)
        .help("The keyspace events that are published, and their channels."),
    live(
        "slowlog-log-slower-than",
        &Number(field!(slowlog_log_slower_than_us), Decimal, -1..=LONG),
    )
    .alias("commandlog-execution-slower-than")
    .help("Microseconds from which a command enters the slow log; -1 for never."),
    live("slowlog-max-len", &Number(field!(slowlog_max_len), Decimal, 0..=LONG))
        .alias("commandlog-slow-execution-max-len")
        .help("Entries that the slow log keeps."),
    live(
        "latency-monitor-threshold",
        &Number(field!(latency_monitor_threshold_ms), Decimal, 0..=LONG),
    )
    .help("Milliseconds from which `LATENCY` records an event; 0 for never."),
    live("latency-tracking", &YesNo(field!(engine.latency_tracking)))
        .help("Keeps a latency histogram for each command."),
    live(
        "latency-tracking-info-percentiles",
        &Percentiles(field!(latency_tracking_info_percentiles)),
    )
    .help("The percentiles in `INFO latencystats`."),
    live("busy-reply-threshold", &Number(field!(busy_reply_threshold_ms), Decimal, 0..=LONG))
        .alias("lua-time-limit")
        .help("Milliseconds that a script runs before waiting clients get `BUSY`."),
    live("lua-memory-limit", &Number(field!(lua_memory_limit), Bytes, 0..=1 << 30))
        .help("Memory for each worker's scripts; 0 for a share of the machine's."),
    live("tracking-table-max-keys", &Number(field!(tracking_table_max_keys), Decimal, 0..=LONG))
        .help("Keys remembered for client-side caching; 0 for no limit."),
    live("tracking-table-max-memory", &Number(field!(tracking_table_max_bytes), Bytes, 0..=LONG))
        .default_rule("`256mb`, or 3% of a cgroup's limit if that is less")
        .help("Memory for the keys remembered for client-side caching; 0 for no limit."),
    live(cluster::NODES, &NodeList)
        .help("Every node of the cluster, in the same order on each; empty for no cluster."),
    live(cluster::SELF, &OwnNode)
        .help("This node's entry in the list; empty to find it by address and port."),
    at_start(cluster::ENABLED, &YesNo(field!(cluster.enabled)))
        .default_rule("whether there is a list")
        .help("Says whether `cluster-nodes` is set, and stops start-up if it is wrong."),
    at_start("tls-port", &Number(field!(tls.port), Decimal, 0..=65535))
        .help("The TCP port for clients that speak TLS; 0 for off."),
    live("tls-cert-file", &OptionalPath(field!(tls.cert_file)))
        .help("The server's certificate and then its intermediates, in PEM."),
    live("tls-key-file", &OptionalPath(field!(tls.key_file)))
        .help("The server's private key, in PEM."),
    live("tls-ca-cert-file", &OptionalPath(field!(tls.ca_cert_file)))
        .help("The authorities that clients' certificates may come from, in PEM."),
    live("tls-ca-cert-dir", &OptionalPath(field!(tls.ca_cert_dir)))
        .help("A folder of more such files."),
    live("tls-auth-clients", &OneOf(field!(tls.auth_clients), &AuthClients::NAMES))
        .help("Whether a client must show a certificate."),
    live("tls-protocols", &Algorithms(field!(tls.protocols), Family::Versions))
        .help("The versions of TLS that are allowed; empty for both."),
    live("tls-ciphers", &Algorithms(field!(tls.ciphers), Family::Tls12Suites))
        .help("The cipher suites of TLS 1.2; empty for all."),
    live("tls-ciphersuites", &Algorithms(field!(tls.ciphersuites), Family::Tls13Suites))
        .help("The cipher suites of TLS 1.3; empty for all."),
    live("tls-prefer-server-ciphers", &YesNo(field!(tls.prefer_server_ciphers)))
        .help("Chooses a suite by the server's order instead of the client's."),
    live("tls-session-caching", &YesNo(field!(tls.session_caching)))
        .help("Lets clients resume sessions."),
    live("tls-session-cache-size", &Number(field!(tls.session_cache_size), Decimal, 1..=1_000_000))
        .help("Sessions that are kept."),
    live(
        "tls-session-cache-timeout",
        &Number(field!(tls.session_cache_timeout_seconds), Decimal, 0..=INT),
    )
    .help("Seconds for which a session is kept."),
    live(
        "tls-handshake-timeout",
        &Number(field!(tls.handshake_timeout_seconds), Decimal, 1..=3600),
    )
    .help("Seconds in which a client must finish its handshake."),
];
