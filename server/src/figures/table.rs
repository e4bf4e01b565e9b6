//! Every figure, by its section of `INFO`.

use std::env::{self, consts};
use std::path::Path;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;

use ebbcache_engine::stats::Count;
use nix::sys::resource::Usage;

use super::rows::{command_rows, error_rows, human_bytes, keyspace_rows, latency_rows};
use super::{Figure, Section, counter, gauge, ratio, seconds, text};
use crate::access::Reason;
use crate::messaging::Topic;
use crate::{REDIS_VERSION, VERSION};
use crate::{cluster, compression, insight, journal, missing, replication, snapshots};

pub static SECTIONS: &[Section] = &[
    Section::new("Server", SERVER),
    Section::new("Clients", CLIENTS),
    Section::new("Memory", MEMORY),
    Section {
        rows: snapshots::figures::loading_rows,
        ..Section::new("Persistence", snapshots::figures::FIGURES).and(journal::figures::FIGURES)
    },
    Section::new("Stats", STATS),
    replication::figures::SECTION,
    Section::new("CPU", CPU),
    compression::SECTION,
    insight::figures::SECTION,
    Section::of_rows("Commandstats", command_rows).on_request(),
    Section::of_rows("Errorstats", error_rows),
    missing::figures::SECTION,
    Section::of_rows("Latencystats", latency_rows).on_request(),
    cluster::figures::SECTION,
    Section::of_rows("Keyspace", keyspace_rows),
];

/// Tells one run of the server from the next.
static RUN_ID: LazyLock<String> = LazyLock::new(|| hex::encode(rand::random::<[u8; 20]>()));

static EXECUTABLE: LazyLock<String> = LazyLock::new(|| path_text(env::current_exe().ok()));

fn path_text(path: Option<impl AsRef<Path>>) -> String {
    path.map_or(String::new(), |path| path.as_ref().display().to_string())
}

const SERVER: &[Figure] = &[
    text("redis_version", |_| REDIS_VERSION.into()),
    text("ebbcache_version", |_| VERSION.into()),
    text("redis_mode", |s| s.server.mode().into()),
    text("os", |_| format!("{} {}", consts::OS, consts::ARCH)),
    gauge("arch_bits", |_| usize::BITS as usize),
    gauge("process_id", |_| std::process::id() as usize),
    text("run_id", |_| RUN_ID.clone()),
    gauge("tcp_port", |s| {
        if s.settings.port == 0 { s.settings.tls.port } else { s.settings.port }.into()
    }),
    gauge("server_time_usec", |s| s.now_micros as usize),
    gauge("uptime_in_seconds", |s| s.uptime_seconds())
        .metric("uptime_in_seconds", "Seconds since the server started."),
    gauge("uptime_in_days", |s| s.uptime_seconds() / 86_400),
    gauge("hz", |s| s.settings.engine.hz as usize),
    gauge("configured_hz", |s| s.settings.engine.hz as usize),
    gauge("threads", |s| s.settings.threads).metric("threads", "Worker threads."),
    gauge("shards", |s| s.keyspace.shard_count()).metric("shards", "Shards of the keyspace."),
    text("executable", |_| EXECUTABLE.clone()),
    text("config_file", |s| path_text(s.settings.config_file.as_ref())),
];

const CLIENTS: &[Figure] = &[
    gauge("connected_clients", |s| s.clients().connected)
        .metric("connected_clients", "Open client connections."),
    gauge("maxclients", |s| s.settings.maxclients)
        .metric("config_maxclients", "The limit on client connections."),
    gauge("clients_waiting_for_memory", |s| s.server.client_memory.waiting_clients())
        .metric("clients_waiting_for_memory", "Clients whose large request or reply has to wait."),
    gauge("blocked_clients", |s| s.clients().blocked).metric(
        "blocked_clients",
        "Clients that wait in a blocking command, or for a pause to end.",
    ),
    gauge("watching_clients", |s| s.clients().watching),
    gauge("total_watched_keys", |s| s.over_shards(|shard| shard.watched_keys)),
    gauge("total_blocking_keys", |s| s.over_shards(|shard| shard.awaited_keys)),
    gauge("total_blocking_keys_on_nokey", |s| s.over_shards(|shard| shard.awaited_keys_needed)),
    gauge("tracking_clients", |s| s.server.messaging.tracking.client_count())
        .metric("tracking_clients", "Clients that have CLIENT TRACKING on."),
    gauge("pubsub_clients", |s| s.server.messaging.channels.clients.load(Relaxed))
        .metric("pubsub_clients", "Clients that have a subscription."),
];

const MEMORY: &[Figure] = &[
    gauge("used_memory", |s| s.used_memory)
        .metric("memory_used_bytes", "Memory that counts toward maxmemory."),
    text("used_memory_human", |s| human_bytes(s.used_memory)),
    gauge("used_memory_rss", |s| s.resident_bytes())
        .metric("memory_used_rss_bytes", "Resident memory of the process."),
    text("used_memory_rss_human", |s| human_bytes(s.resident_bytes())),
    gauge("used_memory_peak", |s| s.peak_memory())
        .metric("memory_used_peak_bytes", "The most memory used, read ten times a second."),
    text("used_memory_peak_human", |s| human_bytes(s.peak_memory())),
    gauge("used_memory_dataset", |s| s.dataset_bytes())
        .metric("memory_used_dataset_bytes", "Memory in keys and values."),
    gauge("used_memory_committed", |s| s.keyspace.committed_memory()).metric(
        "memory_committed_bytes",
        "Memory allocated for the data set, with holes and what awaits freeing.",
    ),
    gauge("used_memory_tracking", |s| s.server.messaging.tracking.read_keys.bytes.load(Relaxed))
        .metric("memory_tracking_bytes", "Memory charged to tracking-table-max-memory."),
    gauge("used_memory_lua", |s| s.server.scripting.lua_bytes())
        .metric("memory_used_lua_bytes", "Memory in the Lua interpreters."),
    gauge("used_memory_scripts", |s| s.server.scripting.scripts.bytes())
        .metric("memory_used_scripts_bytes", "Memory in the sources of the known scripts."),
    gauge("number_of_cached_scripts", |s| s.server.scripting.scripts.count())
        .metric("number_of_cached_scripts", "Scripts that EVALSHA can run."),
    gauge("used_memory_functions", |s| s.server.scripting.functions.totals().bytes)
        .metric("memory_used_functions_bytes", "Memory in the code of the function libraries."),
    gauge("number_of_functions", |s| s.server.scripting.functions.totals().functions)
        .metric("number_of_functions", "Functions that FCALL can run."),
    gauge("number_of_libraries", |s| s.server.scripting.functions.totals().libraries)
        .metric("number_of_libraries", "Libraries of functions."),
    gauge("used_memory_index", |s| s.over_shards(|shard| shard.index_bytes))
        .metric("memory_index_bytes", "Memory in the tables that find keys and deadlines."),
    gauge("used_memory_holes", |s| s.over_shards(|shard| shard.hole_bytes))
        .metric("memory_holes_bytes", "Memory between records that compaction could give back."),
    gauge("total_system_memory", |s| s.settings.machine.physical_bytes as usize),
    text("total_system_memory_human", |s| human_bytes(s.settings.machine.physical_bytes as usize)),
    gauge("maxmemory", |s| s.settings.engine.maxmemory)
        .metric("memory_max_bytes", "The maxmemory setting; 0 for no limit."),
    text("maxmemory_human", |s| human_bytes(s.settings.engine.maxmemory)),
    text("maxmemory_policy", |s| s.policy_name().into()),
    ratio("mem_fragmentation_ratio", |s| s.resident_bytes() as f64 / s.used_memory as f64)
        .metric("mem_fragmentation_ratio", "Resident memory divided by used memory."),
    gauge("mem_clients_normal", |s| s.clients().buffered_bytes)
        .metric("mem_clients_normal", "Bytes of requests not yet run and replies not yet sent."),
    gauge("mem_clients_charged", |s| s.server.client_memory.total())
        .metric("mem_clients_charged", "Memory that clients hold or have been promised."),
    gauge("mem_clients_limit", |s| s.server.client_memory.room())
        .metric("mem_clients_limit", "The most that clients may hold, beside today's data."),
    text("mem_allocator", |_| "mimalloc".into()),
    gauge("lazyfree_pending_objects", |s| s.keyspace.objects_awaiting_free()).metric(
        "lazyfree_pending_objects",
        "Large values and flushed shards that the background thread has yet to free.",
    ),
    gauge("mem_total_replication_buffers", |s| s.keyspace.log().held_bytes())
        .metric("mem_total_replication_buffers_bytes", "Memory that holds changes for replicas."),
];

const STATS: &[Figure] = &[
    counter("total_connections_received", |s| s.server.connections_received.load(Relaxed))
        .metric("connections_received_total", "Connections accepted."),
    counter("total_commands_processed", |s| s.totals.calls())
        .metric("commands_processed_total", "Commands run."),
    gauge("instantaneous_ops_per_sec", |s| s.server.history.rate(|it| it.commands) as usize),
    counter("total_net_input_bytes", |s| s.server.bytes_in())
        .metric("net_input_bytes_total", "Bytes read from clients."),
    counter("total_batched_calls", |s| {
        s.server.workers.iter().map(|it| it.batched_calls.get()).sum::<u64>()
    })
    .metric("batched_calls_total", "Reads and writes of clients that went through io_uring."),
    counter("total_net_output_bytes", |s| s.server.bytes_out())
        .metric("net_output_bytes_total", "Bytes written to clients."),
    ratio("instantaneous_input_kbps", |s| s.server.history.rate(|it| it.bytes_in) / 1024.0),
    ratio("instantaneous_output_kbps", |s| s.server.history.rate(|it| it.bytes_out) / 1024.0),
    counter("rejected_connections", |s| s.server.connections_rejected.load(Relaxed)).metric(
        "rejected_connections_total",
        "Connections refused by maxclients or protected mode.",
    ),
    counter("expired_subkeys", |s| s.count(Count::ExpiredFields))
        .metric("expired_subkeys_total", "Hash fields removed at their deadline."),
    counter("sync_full", |s| s.server.replication.primary.counts.full_copies.load(Relaxed))
        .metric("replica_resyncs_full_total", "Full copies sent to replicas."),
    counter("sync_partial_ok", |s| s.server.replication.primary.counts.resumptions.load(Relaxed))
        .metric("replica_partial_resync_accepted_total", "Replicas that resumed without a copy."),
    counter("sync_partial_err", |s| {
        s.server.replication.primary.counts.resumptions_refused.load(Relaxed)
    }),
    counter("total_net_repl_output_bytes", |s| {
        s.server.replication.primary.counts.bytes_out.load(Relaxed)
    }),
    counter("expired_keys", |s| s.count(Count::ExpiredKeys))
        .metric("expired_keys_total", "Keys removed at their deadline."),
    counter("expire_cycle_cpu_milliseconds", |s| {
        s.census.shards.iter().map(|shard| shard.cycle_nanos).sum::<u64>() / 1_000_000
    }),
    counter("evicted_keys", |s| s.count(Count::EvictedKeys))
        .metric("evicted_keys_total", "Keys removed to stay within maxmemory."),
    counter("evicted_clients", |s| s.server.client_memory.evicted.load(Relaxed)).metric(
        "evicted_clients_total",
        "Clients closed for the memory that they held or asked for.",
    ),
    counter("evicted_scripts", |s| s.server.scripting.scripts.evicted())
        .metric("evicted_scripts_total", "Scripts from EVAL that made way for newer ones."),
    counter("keyspace_hits", |s| s.count(Count::Hits))
        .metric("keyspace_hits_total", "Reads that found their key."),
    counter("keyspace_misses", |s| s.count(Count::Misses))
        .metric("keyspace_misses_total", "Reads that did not find their key."),
    gauge("pubsub_channels", |s| s.server.messaging.channels.count(Topic::Channel))
        .metric("pubsub_channels", "Channels that have subscribers."),
    gauge("pubsub_patterns", |s| s.server.messaging.channels.count(Topic::Pattern))
        .metric("pubsub_patterns", "Patterns that have subscribers."),
    gauge("pubsubshard_channels", |s| s.server.messaging.channels.count(Topic::ShardChannel))
        .metric("pubsubshard_channels", "Shard channels that have subscribers."),
    gauge("tracking_total_keys", |s| s.server.messaging.tracking.read_keys.keys.load(Relaxed))
        .metric("tracking_total_keys", "Keys remembered for client-side caching."),
    gauge("tracking_total_items", |s| s.server.messaging.tracking.read_keys.items.load(Relaxed))
        .metric("tracking_total_items", "Pairs of a remembered key and a client that read it."),
    gauge("tracking_total_prefixes", |s| s.server.messaging.tracking.prefixes.count.load(Relaxed))
        .metric("tracking_total_prefixes", "Prefixes that clients track in BCAST mode."),
    counter("client_query_buffer_limit_disconnections", |s| {
        s.server.input_limit_disconnections.load(Relaxed)
    })
    .metric("client_query_buffer_limit_disconnections_total", "Clients closed for too much input."),
    counter("client_output_buffer_limit_disconnections", |s| {
        s.server.output_limit_disconnections.load(Relaxed)
    })
    .metric("client_output_buffer_limit_disconnections_total", "Clients closed for not reading."),
    counter("total_error_replies", |s| s.totals.errors().values().sum())
        .metric("error_replies_total", "Error replies."),
    counter("acl_access_denied_auth", |s| s.server.access.denials.lock().total(Reason::Auth))
        .metric("acl_access_denied_auth_total", "Failed logins."),
    counter("acl_access_denied_cmd", |s| s.server.access.denials.lock().total(Reason::Command))
        .metric("acl_access_denied_cmd_total", "Requests for a command that the user may not run."),
    counter("acl_access_denied_key", |s| s.server.access.denials.lock().total(Reason::Key))
        .metric("acl_access_denied_key_total", "Requests for a key that the user may not touch."),
    counter("acl_access_denied_channel", |s| s.server.access.denials.lock().total(Reason::Channel))
        .metric(
            "acl_access_denied_channel_total",
            "Requests for a channel that the user may not use.",
        ),
    counter("acl_access_denied_db", |s| s.server.access.denials.lock().total(Reason::Database))
        .metric("acl_access_denied_db_total", "Requests for a database that the user may not use."),
    counter("compacted_pages", |s| s.count(Count::CompactedPages))
        .metric("compacted_pages_total", "Pages that compaction emptied."),
    counter("shard_shared_reads", |s| s.count(Count::SharedReads))
        .metric("shard_shared_reads_total", "Reads that ran beside others, without a lock."),
    counter("shard_lock_waits", |s| s.count(Count::LockWaits)).metric(
        "shard_lock_waits_total",
        "Times that a command found a shard busy and stood back.",
    ),
];

const CPU: &[Figure] = &[
    seconds("used_cpu_sys", |s| s.cpu_seconds(Usage::system_time))
        .metric("cpu_sys_seconds_total", "Processor time in the kernel, over all threads."),
    seconds("used_cpu_user", |s| s.cpu_seconds(Usage::user_time))
        .metric("cpu_user_seconds_total", "Processor time in the program, over all threads."),
];
