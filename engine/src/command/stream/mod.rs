//! The commands on streams.

mod access;
mod add;
mod arguments;
mod claim;
mod delete;
mod effects;
mod groups;
mod idempotence;
mod info;
mod pending;
mod range;
mod read;
mod read_group;
mod read_options;
#[cfg(test)]
mod tests;
mod trim;

use super::prelude::*;

const fn keys_after_streams(from: u8) -> Keys {
    Keys::HalfOfRest { option: "STREAMS", from, find: read_options::first_key }
}

pub const FAMILY: Family = Family {
    group: Group::Stream,
    commands: &[
        Command::grow("xadd", add::xadd).arity(AtLeast(5)).fast().key(Access::CHANGE).doc(
            "key [NOMKSTREAM] [KEEPREF | DELREF | ACKED] [IDMPAUTO pid | IDMP pid iid] \
             [<MAXLEN | MINID> [= | ~] threshold [LIMIT count]] <* | id> field value \
             [field value ...]",
            "Adds an entry to a stream, and can trim its oldest.",
        ),
        Command::write("xtrim", trim::xtrim).arity(AtLeast(4)).key(Access::REMOVE).doc(
            "key <MAXLEN | MINID> [= | ~] threshold [LIMIT count] [KEEPREF | DELREF | ACKED]",
            "Removes a stream's oldest entries.",
        ),
        Command::grow("xsetid", add::xsetid).arity(AtLeast(3)).fast().key(Access::CHANGE).doc(
            "key last-id [ENTRIESADDED entries-added] [MAXDELETEDID max-deleted-id]",
            "Sets a stream's last ID and its counts.",
        ),
        Command::write("xdel", delete::xdel)
            .arity(AtLeast(3))
            .fast()
            .key(Access::REMOVE)
            .doc("key id [id ...]", "Deletes entries from a stream."),
        Command::write("xdelex", delete::xdelex).arity(AtLeast(5)).fast().key(Access::REMOVE).doc(
            "key [KEEPREF | DELREF | ACKED] IDS numids id [id ...]",
            "Deletes entries, with a say in what that means for the groups.",
        ),
        Command::write("xackdel", delete::xackdel)
            .arity(AtLeast(6))
            .fast()
            .key(Access::CHANGE.union(Access::DELETE))
            .doc(
                "key group [KEEPREF | DELREF | ACKED] IDS numids id [id ...]",
                "Acknowledges pending entries and deletes them.",
            ),
        Command::read("xlen", range::xlen)
            .arity(Exactly(2))
            .fast()
            .key(Access::INSPECT)
            .doc("key", "Gives the number of entries in a stream."),
        Command::read("xrange", range::xrange)
            .arity(AtLeast(4))
            .key(Access::READ)
            .doc("key start end [COUNT count]", "Gives the entries between two IDs."),
        Command::read("xrevrange", range::xrevrange)
            .arity(AtLeast(4))
            .key(Access::READ)
            .doc("key end start [COUNT count]", "Gives the entries between two IDs, newest first."),
        Command::read("xread", read::xread)
            .arity(AtLeast(4))
            .flags(Flags::BLOCKING)
            .keys(keys_after_streams(1), Access::READ)
            .doc(
                "[COUNT count] [BLOCK milliseconds] STREAMS key [key ...] id [id ...]",
                "Gives the entries after an ID in each stream, and can wait for one.",
            ),
        Command::write("xreadgroup", read_group::xreadgroup)
            .arity(AtLeast(7))
            .flags(Flags::BLOCKING)
            .keys(keys_after_streams(4), Access::READ)
            .doc(
                "GROUP group consumer [COUNT count] [BLOCK milliseconds] [CLAIM min-idle-time] \
                 [NOACK] STREAMS key [key ...] id [id ...]",
                "Gives a consumer its group's next entries or its own pending ones, and can wait.",
            ),
        Command::write("xack", pending::xack)
            .arity(AtLeast(4))
            .fast()
            .key(Access::CHANGE)
            .doc("key group id [id ...]", "Marks pending entries as done."),
        Command::write("xnack", pending::xnack).arity(AtLeast(7)).fast().key(Access::CHANGE).doc(
            "key group <SILENT | FAIL | FATAL> IDS numids id [id ...] [RETRYCOUNT count] [FORCE]",
            "Gives pending entries back, for any consumer to claim at once.",
        ),
        Command::read("xpending", pending::xpending).arity(AtLeast(3)).key(Access::READ).doc(
            "key group [[IDLE min-idle-time] start end count [consumer]]",
            "Counts or lists a group's pending entries.",
        ),
        Command::write("xclaim", claim::xclaim).arity(AtLeast(6)).fast().key(Access::CHANGE).doc(
            "key group consumer min-idle-time id [id ...] [IDLE ms] \
             [TIME unix-time-milliseconds] [RETRYCOUNT count] [FORCE] [JUSTID] [LASTID lastid]",
            "Hands named pending entries to a consumer.",
        ),
        Command::write("xautoclaim", claim::xautoclaim)
            .arity(AtLeast(6))
            .fast()
            .key(Access::REMOVE)
            .doc(
                "key group consumer min-idle-time start [COUNT count] [JUSTID]",
                "Scans the pending entries, and hands the idle ones to a consumer.",
            ),
        Command::write("xcfgset", idempotence::xcfgset)
            .arity(AtLeast(2))
            .fast()
            .key(Access::CHANGE)
            .doc(
                "key [IDMP-DURATION idmp-duration] [IDMP-MAXSIZE idmp-maxsize]",
                "Sets how long, and how many of, a producer's messages are remembered.",
            ),
        Command::grow("xidmprecord", idempotence::xidmprecord)
            .arity(Exactly(5))
            .fast()
            .key(Access::CHANGE)
            .doc("key pid iid stream-id", "Remembers an entry as a producer's message."),
        Command::parent("xgroup").doc("", "Manages a stream's consumer groups."),
        Command::grow("xgroup|create", groups::create)
            .arity(AtLeast(5))
            .keys(Keys::SECOND, Access::ADD)
            .doc(
                "key group <id | $> [MKSTREAM] [ENTRIESREAD entriesread]",
                "Makes a group that reads the entries after an ID.",
            ),
        Command::write("xgroup|setid", groups::setid)
            .arity(AtLeast(5))
            .keys(Keys::SECOND, Access::CHANGE)
            .doc(
                "key group <id | $> [ENTRIESREAD entriesread]",
                "Sets the ID after which a group reads.",
            ),
        Command::write("xgroup|destroy", groups::destroy)
            .arity(Exactly(4))
            .keys(Keys::SECOND, Access::REMOVE)
            .doc("key group", "Removes a group, with its consumers and pending entries."),
        Command::grow("xgroup|createconsumer", groups::createconsumer)
            .arity(Exactly(5))
            .keys(Keys::SECOND, Access::ADD)
            .doc("key group consumer", "Adds a consumer to a group."),
        Command::write("xgroup|delconsumer", groups::delconsumer)
            .arity(Exactly(5))
            .keys(Keys::SECOND, Access::REMOVE)
            .doc("key group consumer", "Removes a consumer, and forgets its pending entries."),
        Command::parent("xinfo").doc("", "Describes a stream."),
        Command::read("xinfo|stream", info::stream)
            .arity(AtLeast(3))
            .keys(Keys::SECOND, Access::READ)
            .doc("key [FULL [COUNT count]]", "Describes a stream, in brief or in full."),
        Command::read("xinfo|groups", info::groups)
            .arity(Exactly(3))
            .keys(Keys::SECOND, Access::READ)
            .doc("key", "Describes a stream's groups, and how far each lags."),
        Command::read("xinfo|consumers", info::consumers)
            .arity(Exactly(4))
            .keys(Keys::SECOND, Access::READ)
            .doc("key group", "Describes a group's consumers."),
    ],
};
