//! `INSIGHT`: the hottest keys, and usage by family of names. A user sees only what it may read.

use ebbcache_engine::insight::{HotKey, PrefixUsage};

use crate::commands::prelude::*;

const OFF: CommandError = CommandError::new("ERR insight is off. Use CONFIG SET insight yes");
const HOT_KEYS_SHOWN_BY_DEFAULT: usize = 10;

fn rows_wanted(cx: &Context, mut args: Args, by_default: usize) -> Result<usize> {
    let invalid = CommandError::new("ERR count should be greater than 0");
    let count = match args.len() {
        0 => by_default,
        1 => args.integer_or(1..=i64::MAX, invalid)?.try_into().unwrap_or(usize::MAX),
        _ => return Err(args.subcommand_error()),
    };
    if cx.config().insight { Ok(count) } else { Err(OFF) }
}

fn write_row(label: &str, name: &[u8], figures: &[(&str, u64)], reply: &mut Reply) {
    reply.map(1 + figures.len());
    reply.bulk(label);
    reply.bulk(name);
    for &(label, figure) in figures {
        reply.bulk(label);
        reply.integer(figure as i64);
    }
}

fn hot_keys(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    let count = rows_wanted(cx, args, HOT_KEYS_SHOWN_BY_DEFAULT)?;
    let (permissions, mut keys) =
        (&cx.host::<Client>().identity.account().permissions, cx.keyspace().estimates().hot_keys());
    keys.retain(|key| match key.is_truncated {
        true => permissions.may_read_all_under(&key.name),
        false => permissions.may_read_in(key.database, &key.name),
    });
    keys.truncate(count);
    reply.array(keys.len());
    for HotKey { name, is_truncated, database, accesses_per_second } in keys {
        let figures = [
            ("db", database as u64),
            ("accesses-per-second", accesses_per_second.round() as u64),
            ("truncated", is_truncated.into()),
        ];
        write_row("key", &name, &figures, reply);
    }
    Ok(())
}

fn prefixes(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    let count = rows_wanted(cx, args, usize::MAX)?;
    let (permissions, mut prefixes) =
        (&cx.host::<Client>().identity.account().permissions, cx.prefixes());
    let is_pattern = cx.config().prefixes.fixed().is_none();
    prefixes.retain(|PrefixUsage { prefix, .. }| {
        let star = prefix.iter().position(|&byte| is_pattern && byte == b'*');
        permissions.may_read_all_under(&prefix[..star.unwrap_or(prefix.len())])
    });
    prefixes.truncate(count);
    reply.array(prefixes.len());
    for PrefixUsage { prefix, keys, bytes, lookups, evictions, .. } in prefixes {
        let [expired, evicted, deleted, unknown] = lookups.misses;
        let figures = [
            ("keys", keys),
            ("bytes", bytes),
            ("hits", lookups.hits),
            ("misses", lookups.all_misses()),
            ("evictions", evictions),
            ("misses-expired", expired),
            ("misses-evicted", evicted),
            ("misses-deleted", deleted),
            ("misses-unknown", unknown),
        ];
        write_row("prefix", &prefix, &figures, reply);
    }
    Ok(())
}

pub const FAMILY: Family = Family {
    group: Group::Server,
    commands: &[
        Command::parent("insight").doc("", "Shows which keys use the cache."),
        Command::new("insight|hotkeys", hot_keys)
            .arity(AtLeast(2))
            .flags(Flags::NOSCRIPT)
            .doc("[count]", "Gives the keys read and written most of late: 10 by default."),
        Command::new("insight|prefixes", prefixes)
            .arity(AtLeast(2))
            .flags(Flags::NOSCRIPT)
            .doc("[count]", "Gives keys, bytes, hits, misses and evictions by key prefix."),
    ],
};
