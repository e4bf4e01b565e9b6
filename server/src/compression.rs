//! The figures of compression, which itself is the engine's.

use ebbcache_engine::stats::Count;

use crate::figures::{Sample, Section, counter, gauge, ratio, seconds};

fn plain_bytes(sample: &Sample) -> usize {
    sample.over_shards(|shard| shard.compressed.plain_bytes)
}

fn stored_bytes(sample: &Sample) -> usize {
    sample.over_shards(|shard| shard.compressed.stored_bytes)
}

fn overhead_bytes(sample: &Sample) -> usize {
    sample.keyspace.compression_figures().overhead_bytes
}

pub const SECTION: Section = Section::new(
    "Compression",
    &[
        gauge("compressed_keys", |s| s.over_shards(|shard| shard.compressed.values))
            .metric("compressed_keys", "Keys whose values are stored compressed."),
        gauge("compressed_plain_bytes", plain_bytes)
            .metric("compressed_plain_bytes", "The length of those values when expanded."),
        gauge("compressed_stored_bytes", stored_bytes)
            .metric("compressed_stored_bytes", "Their length as they are stored, rounded up."),
        ratio("compression_ratio", |s| {
            (plain_bytes(s) as f64 / stored_bytes(s).max(1) as f64).max(1.0)
        })
        .metric("compression_ratio", "Their plain length divided by their stored length."),
        gauge("compression_saved_bytes", |s| {
            plain_bytes(s).saturating_sub(stored_bytes(s) + overhead_bytes(s))
        })
        .metric("compression_saved_bytes", "Memory that compression saves, less what it needs."),
        gauge("compression_overhead_bytes", overhead_bytes).metric(
            "compression_overhead_bytes",
            "Memory in dictionaries, samples and buffers, which counts toward maxmemory.",
        ),
        gauge("compression_dictionaries", |s| s.keyspace.compression_figures().dictionaries)
            .metric("compression_dictionaries", "Dictionaries that are in memory."),
        counter("compression_trainings", |s| s.keyspace.compression_figures().trainings)
            .metric("compression_trainings_total", "Times that a dictionary was trained."),
        counter("total_compressions", |s| s.count(Count::Compressions))
            .metric("compressions_total", "Times that a value was compressed."),
        counter("total_expansions", |s| s.count(Count::Expansions))
            .metric("expansions_total", "Times that a compressed value was expanded."),
        seconds("compression_cpu_seconds", |s| {
            let training = s.keyspace.compression_figures().training_nanos;
            (training + s.count(Count::CompressionNanos)) as f64 / 1e9
        })
        .metric("compression_cpu_seconds_total", "Time spent compressing and training."),
        seconds("expansion_cpu_seconds", |s| s.count(Count::ExpansionNanos) as f64 / 1e9)
            .metric("expansion_cpu_seconds_total", "Time that commands spent expanding values."),
    ],
);
