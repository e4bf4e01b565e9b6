//! Commands on whole databases.

use super::prelude::*;

/// The number of a database that exists.
fn existing_database(cx: &Context, number: i64) -> Result<usize> {
    let exists = |index: &usize| *index < cx.keyspace().database_count();
    usize::try_from(number).ok().filter(exists).ok_or(CommandError::NO_SUCH_DATABASE)
}

const INT_RANGE: std::ops::RangeInclusive<i64> = i32::MIN as i64..=i32::MAX as i64;

pub(super) fn parse_database(cx: &Context, args: &mut Args) -> Result<usize> {
    existing_database(cx, args.integer_in(INT_RANGE)?)
}

fn select(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let number = args.integer_in(INT_RANGE)?;
    if number != 0 {
        cx.forbid_in_cluster("SELECT")?;
    }
    let index = existing_database(cx, number)?;
    cx.select(index);
    reply.ok();
    Ok(())
}

fn dbsize(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
    cx.await_sweep()?;
    reply.count(cx.key_count());
    Ok(())
}

/// Both modes empty the database at once and free its memory in the background.
fn eat_flush_mode(args: &mut Args) -> bool {
    args.eat("async") || args.eat("sync")
}

fn flushdb(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let has_mode = eat_flush_mode(&mut args);
    let expected = args.eat("ifdb").then(|| args.integer()).transpose()?;
    if !has_mode {
        eat_flush_mode(&mut args);
    }
    args.finish()?;
    let selected = cx.selected();
    if let Some(expected) = expected.filter(|&expected| expected != selected as i64) {
        return Err(CommandError::text(format!(
            "ERR the selected database is {selected}, not {expected}; nothing was flushed"
        )));
    }
    cx.flush(|index| index == selected);
    if expected.is_some() {
        // Redis and Valkey lack the option.
        cx.record(&["FLUSHDB"]);
    }
    reply.ok();
    Ok(())
}

fn flushall(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    eat_flush_mode(&mut args);
    args.finish()?;
    cx.flush_all();
    reply.ok();
    Ok(())
}

fn swapdb(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    cx.forbid_in_cluster("SWAPDB")?;
    let first = args.integer_or(INT_RANGE, CommandError::new("ERR invalid first DB index"))?;
    let second = args.integer_or(INT_RANGE, CommandError::new("ERR invalid second DB index"))?;
    let (first, second) = (existing_database(cx, first)?, existing_database(cx, second)?);
    cx.swap_databases(first, second);
    reply.ok();
    Ok(())
}

pub const FAMILY: Family = Family {
    group: Group::Server,
    commands: &[
        Command::read("dbsize", dbsize)
            .fast()
            .locking(Locking::All)
            .doc("", "Counts the keys of the selected database."),
        Command::write("flushdb", flushdb)
            .arity(AtLeast(1))
            .flags(Flags::DANGEROUS)
            .locking(Locking::All)
            .doc(
                "[ASYNC | SYNC] [IFDB index]",
                "Empties the selected database; with IFDB, only if it is that one.",
            ),
        Command::write("flushall", flushall)
            .arity(AtLeast(1))
            .flags(Flags::DANGEROUS)
            .locking(Locking::All)
            .doc("[ASYNC | SYNC]", "Empties every database."),
        Command::write("swapdb", swapdb)
            .arity(Exactly(3))
            .flags(Flags::FAST.union(Flags::DANGEROUS))
            .locking(Locking::All)
            .doc("index1 index2", "Exchanges the contents of two databases."),
    ],
};

pub const SELECTING: Family = Family {
    group: Group::Connection,
    commands: &[Command::new("select", select)
        .arity(Exactly(2))
        .flags(Flags::LOADING.union(Flags::STALE).union(Flags::FAST))
        .doc("index", "Chooses the database for this connection.")],
};

#[cfg(test)]
mod tests {
    use ebbcache_protocol::Resp;

    use crate::testing::TestCache;

    const OK: &str = "+OK\r\n";

    #[test]
    fn a_failed_select_leaves_the_client_where_it_was() {
        let mut cache = TestCache::new(Resp::V2);
        cache.check("SELECT 15", OK);
        cache.check("SET k v", OK);
        cache.check("SELECT 16", "-ERR DB index is out of range\r\n");
        cache.check("SELECT -1", "-ERR DB index is out of range\r\n");
        cache.check("SELECT x", "-ERR value is not an integer or out of range\r\n");
        cache.check("DBSIZE", ":1\r\n");
        cache.connect().check("DBSIZE", ":0\r\n");
    }

    #[test]
    fn flushdb_ifdb_flushes_only_the_database_that_it_names() {
        let mut cache = TestCache::new(Resp::V2);
        cache.check("SET k v", OK);
        cache.check("COPY k k DB 3", ":1\r\n");
        cache.check(
            "FLUSHDB IFDB 3",
            "-ERR the selected database is 0, not 3; nothing was flushed\r\n",
        );
        cache.check("FLUSHDB IFDB", "-ERR syntax error\r\n");
        cache.check("FLUSHDB SYNC IFDB 0 ASYNC", "-ERR syntax error\r\n");
        cache.check("DBSIZE", ":1\r\n");
        cache.check("FLUSHDB IFDB 0 ASYNC", OK);
        cache.check("DBSIZE", ":0\r\n");
        cache.check("SELECT 3", OK);
        cache.check("DBSIZE", ":1\r\n");
        cache.validate();
    }

    #[test]
    fn swapdb_shows_each_client_the_other_database() {
        let mut cache = TestCache::new(Resp::V2);
        cache.check("SET k v", OK);
        cache.check("SWAPDB 0 x", "-ERR invalid second DB index\r\n");
        cache.check("SWAPDB 0 16", "-ERR DB index is out of range\r\n");
        cache.connect().check("SWAPDB 0 1", OK);
        cache.check("EXISTS k", ":0\r\n");
        cache.check("SELECT 1", OK);
        cache.check("EXISTS k", ":1\r\n");
    }
}
