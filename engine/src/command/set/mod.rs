//! Sets.

mod algebra;
mod members;
#[cfg(test)]
mod model_tests;
#[cfg(test)]
mod tests;

use super::prelude::*;
use algebra::Operation::{Difference, Intersection, Union};

pub const FAMILY: Family = Family {
    group: Group::Set,
    commands: &[
        Command::grow("sadd", members::sadd)
            .arity(AtLeast(3))
            .fast()
            .flags(Flags::NAMES_MEMBER)
            .key(Access::ADD)
            .doc("key member [member ...]", "Adds members, and counts the new ones."),
        Command::write("srem", members::srem)
            .arity(AtLeast(3))
            .fast()
            .flags(Flags::NAMES_MEMBER)
            .key(Access::REMOVE)
            .doc("key member [member ...]", "Removes members."),
        Command::write("smove", members::smove)
            .arity(Exactly(4))
            .fast()
            .key(Access::POP)
            .keys(Keys::SECOND, Access::ADD)
            .doc("source destination member", "Moves a member from one set to another."),
        Command::write("spop", members::spop)
            .arity(AtLeast(2))
            .fast()
            .flags(Flags::ENDS_WITH_MEMBER)
            .key(Access::POP)
            .doc("key [count]", "Removes random members and returns them."),
        Command::read("scard", members::scard)
            .arity(Exactly(2))
            .fast()
            .key(Access::INSPECT)
            .doc("key", "Counts the members of a set."),
        Command::read("sismember", members::sismember)
            .arity(Exactly(3))
            .fast()
            .flags(Flags::NAMES_MEMBER)
            .key(Access::INSPECT)
            .doc("key member", "Says whether a set has a member."),
        Command::read("smismember", members::smismember)
            .arity(AtLeast(3))
            .fast()
            .flags(Flags::NAMES_MEMBER)
            .key(Access::READ)
            .doc("key member [member ...]", "Says which of several members a set has."),
        Command::read("smembers", members::smembers)
            .arity(Exactly(2))
            .flags(Flags::ENDS_WITH_MEMBER)
            .key(Access::READ)
            .doc("key", "Returns every member."),
        Command::read("srandmember", members::srandmember)
            .arity(AtLeast(2))
            .flags(Flags::ENDS_WITH_MEMBER)
            .key(Access::READ)
            .doc("key [count]", "Picks random members; a negative count allows repeats."),
        Command::read("sscan", members::sscan).arity(AtLeast(3)).key(Access::READ).doc(
            "key cursor [MATCH pattern] [COUNT count]",
            "Walks through a set, a few members at a time.",
        ),
        Command::read("sinter", |cx, args, reply| Intersection.reply(cx, args, reply))
            .arity(AtLeast(2))
            .keys(Keys::ALL, Access::READ)
            .doc("key [key ...]", "Returns the members that all the sets have."),
        Command::grow("sinterstore", |cx, args, reply| Intersection.store(cx, args, reply))
            .arity(AtLeast(3))
            .key(Access::OVERWRITE)
            .keys(Keys::from(2), Access::READ)
            .doc("destination key [key ...]", "Stores the members that all the sets have."),
        Command::read("sunion", |cx, args, reply| Union.reply(cx, args, reply))
            .arity(AtLeast(2))
            .keys(Keys::ALL, Access::READ)
            .doc("key [key ...]", "Returns the members that any of the sets has."),
        Command::grow("sunionstore", |cx, args, reply| Union.store(cx, args, reply))
            .arity(AtLeast(3))
            .key(Access::OVERWRITE)
            .keys(Keys::from(2), Access::READ)
            .doc("destination key [key ...]", "Stores the members that any of the sets has."),
        Command::read("sdiff", |cx, args, reply| Difference.reply(cx, args, reply))
            .arity(AtLeast(2))
            .keys(Keys::ALL, Access::READ)
            .doc("key [key ...]", "Returns the members that only the first set has."),
        Command::grow("sdiffstore", |cx, args, reply| Difference.store(cx, args, reply))
            .arity(AtLeast(3))
            .key(Access::OVERWRITE)
            .keys(Keys::from(2), Access::READ)
            .doc("destination key [key ...]", "Stores the members that only the first set has."),
        Command::read("sintercard", algebra::sintercard)
            .arity(AtLeast(3))
            .keys(Keys::counted_at(1), Access::READ)
            .doc(
                "numkeys key [key ...] [LIMIT limit]",
                "Counts the members that all the sets have, up to a limit.",
            ),
    ],
};
