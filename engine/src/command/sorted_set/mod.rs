//! The sorted-set commands.

mod algebra;
mod combine;
mod interval;
mod members;
mod output;
mod pop;
mod ranges;
mod spelling;
#[cfg(test)]
mod tests;

pub(super) use self::members::Adding;
pub(super) use self::output::store;
use super::prelude::*;

pub const FAMILY: Family = Family {
    group: Group::SortedSet,
    commands: &[
        Command::grow("zadd", members::zadd)
            .arity(AtLeast(4))
            .fast()
            .flags(Flags::ENDS_WITH_MEMBER)
            .key(Access::CHANGE)
            .doc(
                "key [NX | XX] [GT | LT] [CH] [INCR] score member [score member ...]",
                "Adds members, or changes their scores.",
            ),
        Command::grow("zincrby", members::zincrby)
            .arity(Exactly(4))
            .fast()
            .flags(Flags::ENDS_WITH_MEMBER)
            .key(Access::READ_AND_CHANGE)
            .doc("key increment member", "Adds to a member's score."),
        Command::write("zrem", members::zrem)
            .arity(AtLeast(3))
            .fast()
            .flags(Flags::NAMES_MEMBER)
            .key(Access::REMOVE)
            .doc("key member [member ...]", "Removes members."),
        Command::read("zcard", members::zcard)
            .arity(Exactly(2))
            .fast()
            .key(Access::INSPECT)
            .doc("key", "Counts the members."),
        Command::read("zscore", members::zscore)
            .arity(Exactly(3))
            .fast()
            .flags(Flags::NAMES_MEMBER)
            .key(Access::READ)
            .doc("key member", "Returns a member's score."),
        Command::read("zmscore", members::zmscore)
            .arity(AtLeast(3))
            .fast()
            .flags(Flags::NAMES_MEMBER)
            .key(Access::READ)
            .doc("key member [member ...]", "Returns the scores of several members."),
        Command::read("zrank", members::zrank)
            .arity(AtLeast(3))
            .fast()
            .flags(Flags::NAMES_MEMBER)
            .key(Access::READ)
            .doc("key member [WITHSCORE]", "Returns a member's position, counted from the lowest."),
        Command::read("zrevrank", members::zrevrank)
            .arity(AtLeast(3))
            .fast()
            .flags(Flags::NAMES_MEMBER)
            .key(Access::READ)
            .doc(
                "key member [WITHSCORE]",
                "Returns a member's position, counted from the highest.",
            ),
        Command::read("zrandmember", members::zrandmember)
            .arity(AtLeast(2))
            .key(Access::READ)
            .doc("key [count [WITHSCORES]]", "Picks members at random."),
        Command::read("zscan", members::zscan).arity(AtLeast(3)).key(Access::READ).doc(
            "key cursor [MATCH pattern] [COUNT count]",
            "Walks the members and scores, a few at a time.",
        ),
        Command::read("zrange", ranges::zrange).arity(AtLeast(4)).key(Access::READ).doc(
            "key start stop [BYSCORE | BYLEX] [REV] [LIMIT offset count] [WITHSCORES]",
            "Returns a range of positions, scores or names.",
        ),
        Command::read("zrevrange", ranges::zrevrange).arity(AtLeast(4)).key(Access::READ).doc(
            "key start stop [WITHSCORES]",
            "Returns a range of positions, counted from the highest.",
        ),
        Command::read("zrangebyscore", ranges::zrangebyscore)
            .arity(AtLeast(4))
            .key(Access::READ)
            .doc("key min max [WITHSCORES] [LIMIT offset count]", "Returns a range of scores."),
        Command::read("zrevrangebyscore", ranges::zrevrangebyscore)
            .arity(AtLeast(4))
            .key(Access::READ)
            .doc(
                "key max min [WITHSCORES] [LIMIT offset count]",
                "Returns a range of scores, highest first.",
            ),
        Command::read("zrangebylex", ranges::zrangebylex).arity(AtLeast(4)).key(Access::READ).doc(
            "key min max [LIMIT offset count]",
            "Returns a range of names, where all scores are equal.",
        ),
        Command::read("zrevrangebylex", ranges::zrevrangebylex)
            .arity(AtLeast(4))
            .key(Access::READ)
            .doc("key max min [LIMIT offset count]", "Returns a range of names, last first."),
        Command::grow("zrangestore", ranges::zrangestore)
            .arity(AtLeast(5))
            .key(Access::OVERWRITE)
            .keys(Keys::SECOND, Access::READ)
            .doc(
                "dst src min max [BYSCORE | BYLEX] [REV] [LIMIT offset count]",
                "Copies a range to another key.",
            ),
        Command::read("zcount", ranges::zcount)
            .arity(Exactly(4))
            .fast()
            .key(Access::READ)
            .doc("key min max", "Counts the members in a range of scores."),
        Command::read("zlexcount", ranges::zlexcount)
            .arity(Exactly(4))
            .fast()
            .key(Access::READ)
            .doc("key min max", "Counts the members in a range of names."),
        Command::write("zremrangebyrank", ranges::zremrangebyrank)
            .arity(Exactly(4))
            .key(Access::REMOVE)
            .doc("key start stop", "Removes a range of positions."),
        Command::write("zremrangebyscore", ranges::zremrangebyscore)
            .arity(Exactly(4))
            .key(Access::REMOVE)
            .doc("key min max", "Removes a range of scores."),
        Command::write("zremrangebylex", ranges::zremrangebylex)
            .arity(Exactly(4))
            .key(Access::REMOVE)
            .doc("key min max", "Removes a range of names."),
        Command::write("zpopmin", pop::zpopmin)
            .arity(AtLeast(2))
            .fast()
            .key(Access::POP)
            .doc("key [count]", "Takes the lowest members."),
        Command::write("zpopmax", pop::zpopmax)
            .arity(AtLeast(2))
            .fast()
            .key(Access::POP)
            .doc("key [count]", "Takes the highest members."),
        Command::write("zmpop", pop::zmpop)
            .arity(AtLeast(4))
            .keys(Keys::counted_at(1), Access::POP)
            .doc(
                "numkeys key [key ...] <MIN | MAX> [COUNT count]",
                "Takes members from the first of the keys that exists.",
            ),
        Command::write("bzpopmin", pop::bzpopmin)
            .arity(AtLeast(3))
            .fast()
            .flags(Flags::BLOCKING)
            .keys(Keys::ALL_BUT_LAST, Access::POP)
            .doc("key [key ...] timeout", "Takes the lowest member, waiting for one if need be."),
        Command::write("bzpopmax", pop::bzpopmax)
            .arity(AtLeast(3))
            .fast()
            .flags(Flags::BLOCKING)
            .keys(Keys::ALL_BUT_LAST, Access::POP)
            .doc("key [key ...] timeout", "Takes the highest member, waiting for one if need be."),
        Command::write("bzmpop", pop::bzmpop)
            .arity(AtLeast(5))
            .flags(Flags::BLOCKING)
            .keys(Keys::counted_at(2), Access::POP)
            .doc(
                "timeout numkeys key [key ...] <MIN | MAX> [COUNT count]",
                "As ZMPOP, but waits for one of the keys to exist.",
            ),
        Command::read("zunion", algebra::zunion)
            .arity(AtLeast(3))
            .keys(Keys::counted_at(1), Access::READ)
            .doc(
                "numkeys key [key ...] [WEIGHTS weight [weight ...]] \
                 [AGGREGATE <SUM | MIN | MAX | COUNT>] [WITHSCORES]",
                "Returns the members that any of the keys has.",
            ),
        Command::read("zinter", algebra::zinter)
            .arity(AtLeast(3))
            .keys(Keys::counted_at(1), Access::READ)
            .doc(
                "numkeys key [key ...] [WEIGHTS weight [weight ...]] \
                 [AGGREGATE <SUM | MIN | MAX | COUNT>] [WITHSCORES]",
                "Returns the members that all of the keys have.",
            ),
        Command::read("zdiff", algebra::zdiff)
            .arity(AtLeast(3))
            .keys(Keys::counted_at(1), Access::READ)
            .doc(
                "numkeys key [key ...] [WITHSCORES]",
                "Returns the members that only the first key has.",
            ),
        Command::read("zintercard", algebra::zintercard)
            .arity(AtLeast(3))
            .keys(Keys::counted_at(1), Access::READ)
            .doc(
                "numkeys key [key ...] [LIMIT limit]",
                "Counts the members that all of the keys have.",
            ),
        Command::grow("zunionstore", algebra::zunionstore)
            .arity(AtLeast(4))
            .key(Access::OVERWRITE)
            .keys(Keys::counted_at(2), Access::READ)
            .doc(
                "destination numkeys key [key ...] [WEIGHTS weight [weight ...]] \
                 [AGGREGATE <SUM | MIN | MAX | COUNT>]",
                "Stores the result of ZUNION.",
            ),
        Command::grow("zinterstore", algebra::zinterstore)
            .arity(AtLeast(4))
            .key(Access::OVERWRITE)
            .keys(Keys::counted_at(2), Access::READ)
            .doc(
                "destination numkeys key [key ...] [WEIGHTS weight [weight ...]] \
                 [AGGREGATE <SUM | MIN | MAX | COUNT>]",
                "Stores the result of ZINTER.",
            ),
        Command::grow("zdiffstore", algebra::zdiffstore)
            .arity(AtLeast(4))
            .key(Access::OVERWRITE)
            .keys(Keys::counted_at(2), Access::READ)
            .doc("destination numkeys key [key ...]", "Stores the result of ZDIFF."),
    ],
};
