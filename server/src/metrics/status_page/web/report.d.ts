// The shape of /status.json, which report.rs writes.

export interface Report {
  info: {
    ebbcache_version: string;
    run_id: string;
    tcp_port: number;
    uptime_in_seconds: number;
    connected_clients: number;
    used_memory: number;
    used_memory_rss: number;
    maxmemory: number;
    maxmemory_policy: string;
    compressed_keys: number;
    compression_ratio: number;
    compression_saved_bytes: number;
    compression_dictionaries: number;
    compression_cpu_seconds: number;
    expansion_cpu_seconds: number;
    insight_enabled: number;
    rdb_saves: number;
    rdb_changes_since_last_save: number;
    rdb_bgsave_in_progress: number;
    rdb_last_save_age_sec: number;
    rdb_last_save_failed: number;
    current_save_keys_processed: number;
    current_save_keys_total: number;
  };
  /** The most urgent thing to say, and the rest. */
  advice: Advice;
  further_advice: Advice[];
  /** The traffic that the advice follows from. */
  recent: { ms: number; misses: Record<Reason, number>; evictions: number; expirations: number };
  /** The oldest first. */
  history: Step[];
  curve: Curve;
  never_read_ratio: number | null;
  shard_keys: number[];
  saving: "periodic" | "on-stop" | "off";
  /** Null unless a snapshot is being loaded. */
  loaded_ratio: number | null;
  replication: { primary: Link | null; replicas: Replica[] };
  cluster: ClusterNode[] | null;
  names: Names | { withheld_by: "metrics-key-names" | "insight" | "metrics-hostnames" };
}

export interface ClusterNode {
  address: string;
  is_this: boolean;
  is_primary: boolean;
  /** Those that it serves; null if there is no link to it. */
  slots: number | null;
  has_another_list: boolean;
}

export interface Advice {
  tone: "problem" | "suggestion" | "neutral" | "good";
  sentence: string;
}

export interface Curve {
  /** By ascending multiple of maxmemory. Empty if there were no reads. */
  points: { factor: number; hit_ratio: number }[];
  /** The time whose reads it is for. */
  ms: number;
  /** Few of those reads were sampled. */
  is_rough: boolean;
  /** The larger sizes have yet to fill. */
  may_rise: boolean;
}

export type Reason = "expired" | "evicted" | "deleted" | "unknown";

/** What happened in about a second. */
export interface Step {
  ms: number;
  commands: number;
  hits: number;
  misses: number;
  memory: number;
  /** The maxmemory of that time. */
  limit: number;
  /** The median and the 99th percentile, if a key expired. */
  lag_ms: [number, number] | null;
}

/** A replica's link to its primary. */
export interface Link {
  address: string;
  is_up: boolean;
}

export interface Replica {
  address: string;
  /** Null until it has loaded its copy. */
  behind_bytes: number | null;
  silent_seconds: number;
}

export interface Names {
  hot_keys: { name: string; db: number; per_second: number }[];
  prefixes: Family[];
}

export interface Family {
  name: string;
  keys: number;
  bytes: number;
  /** Both in a second, of late. */
  hits: number;
  misses: Record<Reason, number>;
}
