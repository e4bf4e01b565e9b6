//! Hashes, and the TTLs of their fields.

mod deadlines;
mod fields;
#[cfg(test)]
mod model_tests;
mod options;
#[cfg(test)]
mod tests;

use super::deadline::TimeForm::{Milliseconds, Seconds, UnixMilliseconds, UnixSeconds};
use super::prelude::*;
use crate::value::Editor;
use crate::value::element::Element;
use crate::value::hash::Hash;
use deadlines::{expire, time_left};

const HSET: Event = Event::hash("hset");
const HDEL: Event = Event::hash("hdel");

#[inline]
fn reply_value(value: Option<Element>, reply: &mut Reply) {
    match value {
        Some(value) => value.reply(reply),
        None => reply.null(),
    }
}

/// Gives the number of new fields. Without a `deadline`, fields keep their own.
#[inline]
fn put_pairs(hash: &mut Editor<Hash>, pairs: &[[&[u8]; 2]], deadline: Option<u64>) -> usize {
    let mut added = 0;
    hash.add_each(
        pairs,
        |[name, _]| name,
        |hash, [name, value]| {
            added += usize::from(hash.insert(name, value, deadline));
        },
    );
    added
}

pub const FAMILY: Family = Family {
    group: Group::Hash,
    commands: &[
Command::read("hget", fields::hget).arity(Exactly(3)).fast().flags(Flags::NAMES_MEMBER).key(Access::READ).doc("key field", "Returns the value of a field."),
Command::read("hmget", fields::hmget).arity(AtLeast(3)).fast().flags(Flags::NAMES_MEMBER).key(Access::READ).doc("key field [field ...]", "Returns the values of several fields."),
Command::read("hexists", fields::hexists).arity(Exactly(3)).fast().flags(Flags::NAMES_MEMBER).key(Access::INSPECT).doc("key field", "Says whether a field exists."),
Command::read("hstrlen", fields::hstrlen).arity(Exactly(3)).fast().flags(Flags::NAMES_MEMBER).key(Access::INSPECT).doc("key field", "Returns the length of a field's value."),
Command::read("hlen", fields::hlen).arity(Exactly(2)).fast().key(Access::INSPECT).doc("key", "Counts the fields of a hash."),
Command::read("hgetall", fields::hgetall).arity(Exactly(2)).flags(Flags::ENDS_WITH_MEMBER).key(Access::READ).doc("key", "Returns every field with its value."),
Command::read("hkeys", fields::hkeys).arity(Exactly(2)).flags(Flags::ENDS_WITH_MEMBER).key(Access::READ).doc("key", "Returns the name of every field."),
Command::read("hvals", fields::hvals).arity(Exactly(2)).flags(Flags::ENDS_WITH_MEMBER).key(Access::READ).doc("key", "Returns the value of every field."),
Command::read("hrandfield", fields::hrandfield).arity(AtLeast(2)).flags(Flags::ENDS_WITH_MEMBER).key(Access::READ).doc("key [count [WITHVALUES]]", "Picks random fields; a negative count allows repeats."),
Command::read("hscan", fields::hscan).arity(AtLeast(3)).key(Access::READ).doc("key cursor [MATCH pattern] [COUNT count] [NOVALUES]", "Walks through a hash, a few fields at a time."),
Command::grow("hset", fields::hset).arity(AtLeast(4)).fast().flags(Flags::NAMES_MEMBER).key(Access::CHANGE).doc("key field value [field value ...]", "Sets fields, clearing their TTLs, and counts the new ones."),
Command::grow("hmset", fields::hmset).arity(AtLeast(4)).fast().flags(Flags::NAMES_MEMBER).key(Access::CHANGE).doc("key field value [field value ...]", "Sets fields, clearing their TTLs."),
Command::grow("hsetnx", fields::hsetnx).arity(Exactly(4)).fast().flags(Flags::NAMES_MEMBER).key(Access::ADD).doc("key field value", "Sets a field unless it exists."),
Command::grow("hincrby", fields::hincrby).arity(Exactly(4)).fast().flags(Flags::NAMES_MEMBER).key(Access::READ_AND_CHANGE).doc("key field increment", "Adds an integer to a field."),
Command::grow("hincrbyfloat", fields::hincrbyfloat).by_results().arity(Exactly(4)).fast().flags(Flags::NAMES_MEMBER).key(Access::READ_AND_CHANGE).doc("key field increment", "Adds a decimal number to a field."),
Command::write("hdel", fields::hdel).arity(AtLeast(3)).fast().flags(Flags::NAMES_MEMBER).key(Access::REMOVE).doc("key field [field ...]", "Deletes fields."),
Command::write("hgetdel", fields::hgetdel).by_results().arity(AtLeast(5)).fast().flags(Flags::ENDS_WITH_MEMBER).key(Access::POP).doc("key FIELDS numfields field [field ...]", "Deletes fields and returns their values."),
Command::write("hgetex", deadlines::hgetex).by_results().arity(AtLeast(5)).fast().flags(Flags::ENDS_WITH_MEMBER).key(Access::READ_AND_CHANGE).doc("key [EX seconds | PX milliseconds | EXAT unix-time-seconds | PXAT unix-time-milliseconds | \
                 PERSIST] FIELDS numfields field [field ...]", "Returns the values of fields, and may change their TTLs."),
Command::grow("hsetex", deadlines::hsetex).by_results().arity(AtLeast(6)).fast().flags(Flags::NAMES_MEMBER).key(Access::CHANGE).doc("key [FNX | FXX] [EX seconds | PX milliseconds | EXAT unix-time-seconds | \
                 PXAT unix-time-milliseconds | KEEPTTL] \
                 FIELDS numfields field value [field value ...]", "Sets fields together with their TTLs."),
Command::write("hpersist", deadlines::hpersist).arity(AtLeast(5)).fast().flags(Flags::ENDS_WITH_MEMBER).key(Access::CHANGE).doc("key FIELDS numfields field [field ...]", "Takes away the TTLs of fields."),
Command::write("hexpire", |cx, args, reply| expire(cx, args, reply, Seconds)).by_results().arity(AtLeast(6)).fast().flags(Flags::ENDS_WITH_MEMBER).key(Access::CHANGE).doc("key seconds [NX | XX | GT | LT] FIELDS numfields field [field ...]", "Gives fields a TTL in seconds."),
Command::read("httl", |cx, args, reply| time_left(cx, args, reply, Seconds)).arity(AtLeast(5)).fast().flags(Flags::ENDS_WITH_MEMBER).key(Access::READ).doc("key FIELDS numfields field [field ...]", "Returns the TTLs of fields in seconds."),
Command::write("hpexpire", |cx, args, reply| expire(cx, args, reply, Milliseconds)).by_results().arity(AtLeast(6)).fast().flags(Flags::ENDS_WITH_MEMBER).key(Access::CHANGE).doc("key milliseconds [NX | XX | GT | LT] FIELDS numfields field [field ...]", "Gives fields a TTL in milliseconds."),
Command::read("hpttl", |cx, args, reply| time_left(cx, args, reply, Milliseconds)).arity(AtLeast(5)).fast().flags(Flags::ENDS_WITH_MEMBER).key(Access::READ).doc("key FIELDS numfields field [field ...]", "Returns the TTLs of fields in milliseconds."),
Command::write("hexpireat", |cx, args, reply| expire(cx, args, reply, UnixSeconds)).by_results().arity(AtLeast(6)).fast().flags(Flags::ENDS_WITH_MEMBER).key(Access::CHANGE).doc("key unix-time-seconds [NX | XX | GT | LT] \
                 FIELDS numfields field [field ...]", "Makes fields expire at a UNIX time in seconds."),
Command::read("hexpiretime", |cx, args, reply| time_left(cx, args, reply, UnixSeconds)).arity(AtLeast(5)).fast().flags(Flags::ENDS_WITH_MEMBER).key(Access::READ).doc("key FIELDS numfields field [field ...]", "Returns when fields expire, as UNIX times in seconds."),
Command::write("hpexpireat", |cx, args, reply| expire(cx, args, reply, UnixMilliseconds)).by_results().arity(AtLeast(6)).fast().flags(Flags::ENDS_WITH_MEMBER).key(Access::CHANGE).doc("key unix-time-milliseconds [NX | XX | GT | LT] \
                 FIELDS numfields field [field ...]", "Makes fields expire at a UNIX time in milliseconds."),
Command::read("hpexpiretime", |cx, args, reply| time_left(cx, args, reply, UnixMilliseconds)).arity(AtLeast(5)).fast().flags(Flags::ENDS_WITH_MEMBER).key(Access::READ).doc("key FIELDS numfields field [field ...]", "Returns when fields expire, as UNIX times in milliseconds."),
],
};
