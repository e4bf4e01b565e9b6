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
    let index = parse_database(cx, &mut args)?;
    cx.select(index);
    reply.ok();
    Ok(())
}

fn dbsize(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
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
    reply.ok();
    Ok(())
}

fn flushall(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    eat_flush_mode(&mut args);
    args.finish()?;
    cx.flush(|_| true);
    reply.ok();
    Ok(())
}

fn swapdb(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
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
