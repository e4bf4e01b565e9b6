//! The string commands.

mod bounded;
mod counter;
mod lcs;
mod options;
mod range;
#[cfg(test)]
mod tests;
mod whole;

use super::prelude::*;

const fn counting(command: Command, words: usize) -> Command {
    command.arity(Exactly(words)).fast().key(Access::READ_AND_CHANGE)
}

fn set_access(request: &[&[u8]]) -> Access {
    let gets = request[3..].iter().any(|word| word.eq_ignore_ascii_case(b"get"));
    if gets { Access::READ_AND_CHANGE } else { Access::OVERWRITE }
}

fn delex_access(request: &[&[u8]]) -> Access {
    if request.len() > 2 { Access::REMOVE } else { Access::DROP }
}

pub const FAMILY: Family = Family {
    group: Group::String,
    commands: &[
        Command::read("get", whole::get)
            .arity(Exactly(2))
            .fast()
            .key(Access::READ)
            .doc("key", "Gives a key's string."),
        Command::read("mget", whole::mget)
            .arity(AtLeast(2))
            .fast()
            .keys(Keys::ALL, Access::READ)
            .doc("key [key ...]", "Gives the strings of several keys."),
        Command::read("digest", whole::digest)
            .arity(Exactly(2))
            .fast()
            .key(Access::READ)
            .doc("key", "Gives the XXH3 hash of a string, for IFDEQ and IFDNE."),
        Command::write("getdel", whole::getdel)
            .by_results()
            .arity(Exactly(2))
            .fast()
            .key(Access::POP)
            .doc("key", "Gives a key's string and deletes the key."),
        Command::write("getex", whole::getex)
            .by_results()
            .arity(AtLeast(2))
            .fast()
            .key(Access::READ_AND_CHANGE)
            .doc(
                "key [EX seconds | PX milliseconds | EXAT unix-time-seconds | \
                 PXAT unix-time-milliseconds | PERSIST]",
                "Gives a key's string and changes its deadline.",
            ),
        Command::write("delifeq", whole::delifeq)
            .by_results()
            .arity(Exactly(3))
            .fast()
            .key(Access::DROP)
            .doc("key value", "Deletes a key if it holds this string. It is Valkey's command."),
        Command::write("delex", whole::delex)
            .by_results()
            .arity(AtLeast(2))
            .fast()
            .key_by_options(Access::REMOVE, delex_access)
            .doc(
                "key [IFEQ ifeq-value | IFNE ifne-value | IFDEQ ifdeq-digest | IFDNE ifdne-digest]",
                "Deletes a key if its string passes a comparison.",
            ),
        Command::grow("set", whole::set)
            .by_results()
            .arity(AtLeast(3))
            .key_by_options(Access::READ_AND_CHANGE, set_access)
            .doc(
                "key value [NX | XX | IFEQ ifeq-value | IFNE ifne-value | IFDEQ ifdeq-digest | \
                 IFDNE ifdne-digest] [GET] [EX seconds | PX milliseconds | \
                 EXAT unix-time-seconds | PXAT unix-time-milliseconds | KEEPTTL]",
                "Stores a string in place of whatever the key held.",
            ),
        Command::grow("getset", whole::getset)
            .arity(Exactly(3))
            .fast()
            .key(Access::READ_AND_CHANGE)
            .doc("key value", "Stores a string and gives the one it replaced."),
        Command::grow("setnx", whole::msetnx)
            .arity(Exactly(3))
            .fast()
            .key(Access::CREATE)
            .doc("key value", "Stores a string if the key does not exist."),
        Command::grow("setex", whole::setex)
            .by_results()
            .arity(Exactly(4))
            .key(Access::OVERWRITE)
            .doc("key seconds value", "Stores a string for some seconds."),
        Command::grow("psetex", whole::psetex)
            .by_results()
            .arity(Exactly(4))
            .key(Access::OVERWRITE)
            .doc("key milliseconds value", "Stores a string for some milliseconds."),
        Command::grow("mset", whole::mset)
            .arity(AtLeast(3))
            .keys(Keys::PAIRS, Access::OVERWRITE)
            .doc("key value [key value ...]", "Stores several strings at once."),
        Command::grow("msetnx", whole::msetnx)
            .arity(AtLeast(3))
            .keys(Keys::PAIRS, Access::CREATE)
            .doc("key value [key value ...]", "Stores several strings if none of the keys exists."),
        Command::grow("msetex", whole::msetex)
            .by_results()
            .arity(AtLeast(4))
            .keys(Keys::Counted { count_at: 1, step: 2 }, Access::OVERWRITE)
            .doc(
                "numkeys key value [key value ...] [NX | XX] [EX seconds | PX milliseconds | \
                 EXAT unix-time-seconds | PXAT unix-time-milliseconds | KEEPTTL]",
                "Stores several strings at once, with one deadline.",
            ),
        Command::read("strlen", range::strlen)
            .arity(Exactly(2))
            .fast()
            .key(Access::INSPECT)
            .doc("key", "Gives the length of a string."),
        Command::read("getrange", range::getrange)
            .arity(Exactly(4))
            .key(Access::READ)
            .doc("key start end", "Gives a part of a string."),
        Command::read("substr", range::getrange)
            .arity(Exactly(4))
            .key(Access::READ)
            .doc("key start end", "Gives a part of a string, as GETRANGE does."),
        Command::grow("append", range::append)
            .arity(Exactly(3))
            .fast()
            .key(Access::ADD)
            .doc("key value", "Adds bytes to the end of a string."),
        Command::grow("setrange", range::setrange)
            .arity(Exactly(4))
            .key(Access::CHANGE)
            .doc("key offset value", "Overwrites a part of a string, padding it with zeros."),
        counting(Command::grow("incr", counter::incr), 2).doc("key", "Adds one to an integer."),
        counting(Command::grow("decr", counter::decr), 2).doc("key", "Takes one from an integer."),
        counting(Command::grow("incrby", counter::incrby), 3)
            .doc("key increment", "Adds to an integer."),
        counting(Command::grow("decrby", counter::decrby), 3)
            .doc("key decrement", "Subtracts from an integer."),
        counting(Command::grow("incrbyfloat", counter::incrbyfloat).by_results(), 3)
            .doc("key increment", "Adds to a decimal number."),
        Command::grow("increx", bounded::increx)
            .by_results()
            .arity(AtLeast(2))
            .fast()
            .key(Access::READ_AND_CHANGE)
            .doc(
                "key [BYFLOAT float | BYINT integer] [SATURATE] [LBOUND lowerbound] \
                 [UBOUND upperbound] [EX seconds | PX milliseconds | EXAT unix-time-seconds | \
                 PXAT unix-time-milliseconds | PERSIST] [ENX]",
                "Adds to a number within bounds, and changes its deadline.",
            ),
        Command::read("lcs", lcs::lcs)
            .arity(AtLeast(3))
            .keys(Keys::Range { first: 1, last: 2, step: 1 }, Access::READ)
            .doc(
                "key1 key2 [LEN] [IDX] [MINMATCHLEN min-match-len] [WITHMATCHLEN]",
                "Finds the longest common subsequence of two strings.",
            ),
    ],
};
