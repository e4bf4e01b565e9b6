//! The settings of Redis that this server lacks, and why. A name here is refused with its reason
//! instead of being taken for a typo.

use ebbcache_protocol::glob;

pub const NO_SNAPSHOTS: &str = "ebbcache takes no snapshots";
pub const NO_APPEND_ONLY_FILE: &str = "ebbcache keeps no append-only file";

/// Each reason, and patterns of the names that it covers.
pub static UNSUPPORTED: &[(&str, &str)] = &[
    (
        "ebbcache has no replication",
        "replicaof slaveof masterauth masteruser repl-* replica-* slave-* min-replicas-* \
         min-slaves-* propagation-error-behavior shutdown-timeout bind-source-addr",
    ),
    ("ebbcache has no cluster mode", "cluster-*"),
    ("ebbcache is no Sentinel", "sentinel"),
    ("ebbcache loads no modules", "loadmodule enable-module-command"),
    (
        NO_SNAPSHOTS,
        "dir dbfilename rdb* stop-writes-on-bgsave-error shutdown-on-* sanitize-dump-payload",
    ),
    (
        NO_APPEND_ONLY_FILE,
        "appenddirname appendfilename appendfsync aof-* auto-aof-* no-appendfsync-on-rewrite",
    ),
    ("ebbcache has no TLS", "tls-* max-new-tls-connections-per-cycle"),
    ("ebbcache has no streams, arrays or vector sets", "stream-* array-* vset-*"),
    (
        "ebbcache's commands cannot be renamed or unlocked",
        "rename-command enable-debug-command enable-protected-configs",
    ),
    (
        "ebbcache runs in the foreground and leaves its process to a service manager",
        "daemonize pidfile supervised set-proc-title proc-title-template oom-score-adj* *cpulist",
    ),
    (
        "ebbcache has one log, on its own output",
        "logfile syslog-* crash-* always-show-logo hide-user-data-from-log ignore-warnings",
    ),
    ("every ebbcache worker does its own I/O; use threads", "io-threads*"),
    (
        "it tunes a part of Redis that ebbcache does not have",
        "activedefrag active-defrag-* activerehashing disable-thp dynamic-hz jemalloc-bg-thread \
         key-memory-histograms lazyfree-* list-compress-depth locale-collate lookahead \
         max-new-connections-per-cycle maxmemory-eviction-tenacity slowlog-entry-* socket-mark-id",
    ),
];

pub fn reason(name: &[u8]) -> Option<&'static str> {
    let covers = |pattern: &str| glob::matches_ignore_case(pattern.as_bytes(), name);
    UNSUPPORTED.iter().find(|(_, names)| names.split(' ').any(covers)).map(|(reason, _)| *reason)
}
