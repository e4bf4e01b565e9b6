//! `INFO`, `MEMORY STATS` and `WAITAOF`: the server's account of itself.

use ebbcache_engine::dispatch::Categories;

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

/// There is no append-only file, so waiting would change nothing.
fn waitaof(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let wants_local = args.integer_in(0..=1)? == 1;
    args.integer_or(0..=i64::MAX, CommandError::NOT_POSITIVE)?;
    parse_timeout(cx, &mut args)?;
    if wants_local {
        return Err(CommandError::new(
            "ERR WAITAOF cannot be used when numlocal is set but appendonly is disabled.",
        ));
    }
    reply.array(2);
    reply.integer(0);
    reply.integer(0);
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
        Command::new("waitaof", waitaof)
            .arity(Exactly(4))
            .flags(Flags::BLOCKING)
            .in_categories(Categories::CONNECTION)
            .doc(
                "numlocal numreplicas timeout",
                "Answers 0 and 0 at once, since there is no append-only file.",
            ),
    ],
};
