//! The settings of replication.

use ebbcache_engine::setting::{
    INT, Kind, LONG, Text, YesNo, at_start, decimal, live, size, words,
};
use ebbcache_engine::settings;
use ebbcache_protocol::number::parse_i64;

settings! {
    #[derive(Clone, Debug, PartialEq)]
    pub struct ReplicationSettings {
        /// The primary to follow; empty for none. The `REPLICAOF` command changes it.
        pub primary: Option<Address> = None => at_start("replicaof", HostAndPort).alias("slaveof");
        /// The password with which a replica logs in to its primary.
        pub primary_password: Vec<u8> = Vec::new() => live("masterauth", Text).alias("primaryauth");
        /// The user as whom a replica logs in; empty for the default user.
        pub primary_user: Vec<u8> = Vec::new() => live("masteruser", Text).alias("primaryuser");
        /// Has a replica connect to its primary with TLS.
        pub uses_tls: bool = false => live("tls-replication", YesNo);
        /// Has a replica refuse writes from clients.
        pub is_read_only: bool = true => live("replica-read-only", YesNo).alias("slave-read-only");
        /// Has a replica answer reads while its link is down.
        pub serves_stale_data: bool = true
            => live("replica-serve-stale-data", YesNo).alias("slave-serve-stale-data");
        /// Sentinel promotes the replica with the lowest; 0 for never.
        pub priority: u32 = 100
            => live("replica-priority", decimal(0..=INT)).alias("slave-priority");
        /// Lets Sentinel name this replica to clients.
        pub is_announced: bool = true => live("replica-announced", YesNo);
        /// The address that a replica gives its primary; empty for that of its connection.
        pub announce_ip: Vec<u8> = Vec::new()
            => live("replica-announce-ip", Text).alias("slave-announce-ip");
        /// The port that a replica gives its primary; 0 for the one that it listens on.
        pub announce_port: u16 = 0
            => live("replica-announce-port", decimal(0..=65535)).alias("slave-announce-port");
        /// Seconds of silence after which either side closes a link.
        pub timeout_seconds: u32 = 60 => live("repl-timeout", decimal(1..=INT));
        /// Seconds between a primary's pings to its replicas.
        pub ping_period_seconds: u32 = 10
            => live("repl-ping-replica-period", decimal(1..=INT)).alias("repl-ping-slave-period");
        /// The latest changes that are kept, so that a replica can return without a full copy.
        pub backlog_bytes: usize = 1 << 20 => live("repl-backlog-size", size(1..=LONG));
        /// Seconds for which a primary keeps them after its last replica has gone; 0 for ever.
        pub backlog_ttl_seconds: u32 = 3600 => live("repl-backlog-ttl", decimal(0..=INT));
        /// A primary refuses writes while it has fewer replicas that keep up.
        pub min_replicas: usize = 0
            => live("min-replicas-to-write", decimal(0..=INT)).alias("min-slaves-to-write");
        /// Seconds within which a replica must have answered to count as keeping up.
        pub min_replicas_lag_seconds: u32 = 10
            => live("min-replicas-max-lag", decimal(0..=INT)).alias("min-slaves-max-lag");
        /// Seconds for which a primary that restarts without its data waits for Sentinel to
        /// replace it, before it serves empty.
        pub empty_primary_timeout_seconds: u32 = 120
            => at_start("empty-primary-timeout", decimal(0..=INT));
        /// Seconds for which a stopping primary waits for its replicas to catch up.
        pub shutdown_timeout_seconds: u32 = 10 => live("shutdown-timeout", decimal(0..=INT));
    }
}

impl ReplicationSettings {
    /// As in Redis, a lag of 0 turns `min-replicas-to-write` off.
    pub fn replicas_needed(&self) -> usize {
        if self.min_replicas_lag_seconds == 0 { 0 } else { self.min_replicas }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

struct HostAndPort;

impl Kind<Option<Address>> for HostAndPort {
    fn set(&self, target: &mut Option<Address>, value: &[u8]) -> Result<(), String> {
        *target = match words(value).collect::<Vec<_>>()[..] {
            [] => None,
            [no, one] if no.eq_ignore_ascii_case(b"no") && one.eq_ignore_ascii_case(b"one") => None,
            [host, port] => Some(Address {
                host: String::from_utf8_lossy(host).into(),
                port: (parse_i64(port).and_then(|port| port.try_into().ok()))
                    .ok_or("Invalid master port")?,
            }),
            _ => return Err(format!("argument must be {}", self.describe())),
        };
        Ok(())
    }

    fn get(&self, target: &Option<Address>) -> Vec<u8> {
        target.as_ref().map_or(Vec::new(), |Address { host, port }| format!("{host} {port}").into())
    }

    /// Redis refuses an empty value, and a rewritten file may go back to it.
    fn saved(&self, target: &Option<Address>) -> Vec<u8> {
        if target.is_some() { self.get(target) } else { "no one".into() }
    }

    fn describe(&self) -> String {
        "a host and a port".into()
    }

    fn is_list(&self) -> bool {
        true
    }
}
