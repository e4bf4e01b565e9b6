//! `INFO` and `MEMORY STATS`: the server's account of itself.

use super::prelude::*;
use crate::figures::{self, Sample};

fn info(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    let census = cx.census();
    let text = figures::render_info(cx.host::<Client>().server, &census, args.rest());
    reply.verbatim("txt", text.as_bytes());
    Ok(())
}

fn memory_stats(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
    let census = cx.census();
    let sample = Sample::new(cx.host::<Client>().server, &census);
    let (used, peak, resident) =
        (sample.used_memory, sample.peak_memory(), sample.resident_bytes());
    let (keys, dataset) = (sample.over_shards(|shard| shard.keys()), sample.dataset_bytes());
    let sizes = [
        ("peak.allocated", peak),
        ("total.allocated", used),
        ("clients.normal", sample.clients().buffered_bytes),
        ("overhead.total", used - dataset),
        ("overhead.index", sample.over_shards(|shard| shard.index_bytes)),
        ("keys.count", keys),
        ("keys.bytes-per-key", used.checked_div(keys).unwrap_or(0)),
        ("dataset.bytes", dataset),
        ("allocator.active", sample.keyspace.committed_memory()),
        ("allocator-fragmentation.bytes", sample.over_shards(|shard| shard.hole_bytes)),
        ("fragmentation.bytes", resident.saturating_sub(used)),
    ];
    let ratios = [
        ("dataset.percentage", 100.0 * dataset as f64 / used as f64),
        ("peak.percentage", 100.0 * used as f64 / peak as f64),
        ("fragmentation", resident as f64 / used as f64),
    ];
    reply.map(sizes.len() + ratios.len());
    for (name, size) in sizes {
        reply.bulk(name);
        reply.count(size);
    }
    for (name, ratio) in ratios {
        reply.bulk(name);
        reply.double(ratio);
    }
    Ok(())
}

pub const FAMILY: Family = Family {
    group: Group::Server,
    commands: &[
        Command::new("info", info)
            .arity(AtLeast(1))
            .flags(ANY_TIME.union(Flags::DANGEROUS))
            .doc("[section [section ...]]", "Gives the server's figures, as lines of text."),
        Command::new("memory|stats", memory_stats)
            .arity(Exactly(2))
            .doc("", "Tells what the memory in use is spent on."),
    ],
};
