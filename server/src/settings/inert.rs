//! The settings of Redis and Valkey that are accepted and remembered, but have no effect.
//!
//! Each tunes something that this server lacks, and promises nothing that a client relies on.
//! Whoever gives one is told so in the log.

use std::sync::LazyLock;

use ebbcache_engine::setting::{Kind, NOT_AN_INTEGER, Setting, live, parse_bytes, words};
use ebbcache_protocol::number::parse_i64;

use super::Settings;

/// Each reason, and the names that it covers as `name=default`, with commas between them. The
/// default shows what is accepted: `yes` or `no`, a number or size, one of `a|b|c`, or any text.
static GROUPS: &[(&str, &str)] = &[
    (
        "They tune parts of Redis or Valkey that ebbcache does not have",
        "activedefrag=no,active-defrag-cycle-max=25,active-defrag-cycle-min=1,\
         active-defrag-cycle-us=500,active-defrag-ignore-bytes=104857600,\
         active-defrag-max-scan-fields=1000,active-defrag-threshold-lower=10,\
         active-defrag-threshold-upper=100,activerehashing=yes,dynamic-hz=yes,\
         hash-seed=,jemalloc-bg-thread=yes,key-memory-histograms=no,lazyfree-lazy-eviction=no,\
         lazyfree-lazy-expire=no,lazyfree-lazy-server-del=no,lazyfree-lazy-user-del=no,\
         lazyfree-lazy-user-flush=no,list-compress-depth=0,list-max-ziplist-entries=512,\
         list-max-ziplist-value=64,locale-collate=,lookahead=16,\
         lua-replicate-commands=yes,max-new-connections-per-cycle=10,\
         max-new-tls-connections-per-cycle=1,maxmemory-eviction-tenacity=10,\
         prefetch-batch-max-size=16,slowlog-entry-max-argc=32,slowlog-entry-max-string-len=128,\
         commandlog-large-reply-max-len=128,commandlog-large-request-max-len=128,\
         commandlog-reply-larger-than=1048576,commandlog-request-larger-than=1048576,\
         availability-zone=,extended-redis-compatibility=no,mptcp=no,rdma-bind=,\
         rdma-completion-vector=-1,rdma-rx-size=1048576",
    ),
    (
        "Every worker does its own I/O; `threads` says how many there are",
        "io-threads=1,io-threads-do-reads=no,events-per-io-thread=2",
    ),
    (
        "The process's title, cores and OOM score are left to whatever starts it",
        "set-proc-title=yes,proc-title-template={title} {listen-addr} {server-mode},\
         oom-score-adj=no|yes|relative|absolute,oom-score-adj-values=0 200 800,server-cpulist=,\
         server_cpulist=,bio-cpulist=,bio_cpulist=,bgsave-cpulist=,bgsave_cpulist=,\
         aof-rewrite-cpulist=,aof_rewrite_cpulist=",
    ),
    (
        "The log has one form, and no crash report",
        "always-show-logo=no,crash-log-enabled=yes,crash-memcheck-enabled=yes,\
         hide-user-data-from-log=no,ignore-warnings=,log-format=legacy,\
         log-timestamp-format=legacy",
    ),
    (
        "They unlock nothing: there are no modules, and `dir` never changes",
        "enable-debug-command=no|yes|local,enable-module-command=no|yes|local,\
         enable-protected-configs=no|yes|local",
    ),
    (
        "Snapshots are always written back as they grow, and every payload and version is checked",
        "rdb-del-sync-files=no,rdb-save-incremental-fsync=yes,rdb-version-check=strict|relaxed,\
         sanitize-dump-payload=no|yes|clients",
    ),
    (
        "Replication has one way to copy and to load, and never waits to batch replicas",
        "bind-source-addr=,dual-channel-replication-enabled=no,\
         propagation-error-behavior=ignore|panic|panic-on-replicas,repl-disable-tcp-nodelay=no,\
         repl-diskless-load=disabled,repl-diskless-sync=yes,repl-diskless-sync-delay=5,\
         repl-diskless-sync-max-replicas=0,repl-mptcp=no,replica-full-sync-buffer-limit=0,\
         replica-ignore-disk-write-errors=no,replica-ignore-maxmemory=yes,replica-lazy-flush=no,\
         slave-ignore-maxmemory=yes,slave-lazy-flush=no,\
         tls-client-key-file-pass=",
    ),
    (
        "The nodes of a cluster have no bus: `cluster-nodes` names them, and Sentinel promotes replicas",
        "cluster-allow-pubsubshard-when-down=yes,cluster-allow-reads-when-down=no,\
         cluster-allow-replica-migration=yes,cluster-announce-bus-port=0,\
         cluster-announce-client-ipv4=,cluster-announce-client-ipv6=,\
         cluster-announce-client-port=0,cluster-announce-client-tls-port=0,\
         cluster-announce-hostname=,cluster-announce-human-nodename=,cluster-announce-ip=,\
         cluster-announce-port=0,cluster-announce-tls-port=0,cluster-blacklist-ttl=60,\
         cluster-compatibility-sample-ratio=0,cluster-config-file=nodes.conf,\
         cluster-config-save-behavior=sync,cluster-databases=1,cluster-link-sendbuf-limit=0,\
         cluster-manual-failover-timeout=5000,cluster-migration-barrier=1,\
         cluster-port=0,cluster-preferred-endpoint-type=ip,\
         cluster-replica-no-failover=no,cluster-replica-validity-factor=10,\
         cluster-slave-no-failover=no,\
         cluster-slave-validity-factor=10,cluster-slot-migration-handoff-max-lag-bytes=1048576,\
         cluster-slot-migration-log-max-len=1000,cluster-slot-migration-write-pause-timeout=10000,\
         cluster-slot-stats-enabled=no|yes|cpu|net|mem,slot-migration-max-failover-repl-bytes=0,\
         tls-cluster=no",
    ),
    (
        "There are no arrays or vector sets",
        "array-slice-size=4096,array-sparse-kmax=10,\
         array-sparse-kmin=5,vset-force-single-threaded-execution=no",
    ),
];

/// The `help` of each is the reason why it has no effect.
pub static INERT: LazyLock<Vec<Setting<Settings>>> = LazyLock::new(|| {
    let group = |&(reason, entries): &(&'static str, &'static str)| {
        entries.split(',').map(move |entry| {
            let (name, form) = entry.split_once('=').expect("each entry has a default");
            live(name, Inert { name, form }).help(reason)
        })
    };
    GROUPS.iter().flat_map(group).collect()
});

struct Inert {
    name: &'static str,
    form: &'static str,
}

impl Inert {
    /// The value as Redis would give it back.
    fn normal_form(&self, value: &[u8]) -> Result<Vec<u8>, String> {
        let lower = value.to_ascii_lowercase();
        let is_choice = |word| self.form.split('|').any(|choice| choice.as_bytes() == word);
        match self.form {
            "yes" | "no" if matches!(&lower[..], b"yes" | b"no") => Ok(lower),
            "yes" | "no" => Err("argument must be 'yes' or 'no'".into()),
            form if form.contains('|') && words(&lower).all(is_choice) => Ok(lower),
            form if form.contains('|') => {
                Err(format!("argument(s) must be one of the following: {}", self.describe()))
            }
            form if form.parse::<i64>().is_ok() => (parse_bytes(value).map(|n| n.to_string()))
                .or_else(|| parse_i64(value).map(|n| n.to_string()))
                .map(String::into_bytes)
                .ok_or(NOT_AN_INTEGER.into()),
            _ => Ok(value.into()),
        }
    }
}

impl Kind<Settings> for Inert {
    fn set(&self, settings: &mut Settings, value: &[u8]) -> Result<(), String> {
        settings.inert.insert(self.name, self.normal_form(value)?);
        Ok(())
    }

    fn get(&self, settings: &Settings) -> Vec<u8> {
        let default = self.form.split('|').next().unwrap_or_default();
        settings.inert.get(self.name).cloned().unwrap_or_else(|| default.into())
    }

    fn describe(&self) -> String {
        self.form.replace('|', ", ")
    }

    fn is_list(&self) -> bool {
        self.form.contains(['|', ' ']) || matches!(self.name, "ignore-warnings" | "rdma-bind")
    }
}

impl Settings {
    /// Names the settings without effect that were given or changed since `before`.
    pub fn inert_warning(&self, before: Option<&Self>) -> Option<String> {
        let is_new = |name, value| before.and_then(|before| before.inert.get(name)) != Some(value);
        let given = self.inert.iter().filter(|&(name, value)| is_new(*name, value));
        let names: Vec<_> = given.map(|(name, _)| *name).collect();
        (!names.is_empty())
            .then(|| format!("these settings have no effect in ebbcache: {}", names.join(", ")))
    }
}
